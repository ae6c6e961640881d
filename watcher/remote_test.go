package watcher

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"lancekeeper/internal/store/s3test"
)

// A process reads the S3 settings once, so the tests share one server.
var server *s3test.Server

func TestMain(m *testing.M) {
	server = s3test.Start()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			_ = os.Unsetenv(name)
		}
	}
	environment := server.Environment()
	environment["AWS_CONFIG_FILE"], environment["AWS_SHARED_CREDENTIALS_FILE"] = os.DevNull, os.DevNull
	for name, value := range environment {
		_ = os.Setenv(name, value)
	}
	goleak.VerifyTestMain(thenClose{m})
}

// thenClose closes the server, and so the client's idle connections, before the leak check.
type thenClose struct{ *testing.M }

func (m thenClose) Run() int {
	defer server.Close()
	return m.M.Run()
}

func commit(table string, version uint64, contents string) {
	server.Put(fmt.Sprintf("%s/_versions/%020d.manifest", table, math.MaxUint64-version), contents)
}

func newPoller(t *testing.T, paths ...string) *objectPoller {
	t.Cleanup(func() { server.SetHook(nil); server.Clear("") })
	return &objectPoller{Options: Options{Paths: paths}, found: map[string]Found{}}
}

func names(locations []string) string {
	var all []string
	for _, location := range locations {
		all = append(all, strings.TrimSuffix(path.Base(location), tableSuffix))
	}
	return strings.Join(all, " ")
}

// wantPoll returns the requests of the poll.
func wantPoll(t *testing.T, r *objectPoller, tables, changed string) []string {
	t.Helper()
	server.Requests()
	if news := r.poll(t.Context()); names(news.tables) != tables || names(news.changed) != changed {
		t.Fatalf("got %+v, want %q of %q changed", news, changed, tables)
	}
	return server.Requests()
}

func TestAnIdleTableOnS3CostsNoListing(t *testing.T) {
	r := newPoller(t, "s3://bucket/db", "s3://bucket/c.lance")
	for version := range uint64(2500) {
		commit("c.lance", version+1, "")
		server.Put(fmt.Sprintf("db/a.lance/_versions/%d.manifest", version+1), "")
	}
	server.Put("db/b.lance/_versions/1.manifest", "")
	server.Put("db/unborn.lance/data/x", "")
	wantPoll(t, r, "c a b", "c a b")
	wantPoll(t, r, "c a b", "")
	requests := wantPoll(t, r, "c a b", "")
	if slices.Sort(requests); !slices.Equal(requests, []string{
		"HEAD c.lance/_versions/18446744073709549114.manifest", "HEAD c.lance/_versions/18446744073709549115.manifest",
		"HEAD db/a.lance/_versions/2500.manifest", "HEAD db/a.lance/_versions/2501.manifest",
		"HEAD db/b.lance/_versions/1.manifest", "HEAD db/b.lance/_versions/2.manifest", "LIST db/", "LIST db/unborn.lance/_versions/",
	}) {
		t.Errorf("the requests were %q", requests)
	}
	server.Put("db/a.lance/_versions/2501.manifest", "")
	commit("c.lance", 2501, "")
	wantPoll(t, r, "c a b", "c a")
}

func TestAnIdleTableOnS3ShowsChangesThatLeaveNoNextVersion(t *testing.T) {
	r := newPoller(t, "s3://bucket/a.lance")
	change := func(version uint64, contents string) {
		server.Clear("a.lance/")
		commit("a.lance", version, contents)
		wantPoll(t, r, "a", "a")
		wantPoll(t, r, "a", "")
	}
	change(1, "first")
	change(1, "made anew")
	change(5, "cleaned up")

	commit("a.lance", 9, "cleaned up, but for a tag")
	for range 59 {
		wantPoll(t, r, "a", "")
	}
	wantPoll(t, r, "a", "a")
}

func TestTablesOnS3ComeAndGoButOutliveAnOutage(t *testing.T) {
	r := newPoller(t, "s3://bucket/db")
	wantPoll(t, r, "", "")
	commit("db/a.lance", 1, "first")
	commit("db/b.lance", 1, "")
	wantPoll(t, r, "a b", "a b")
	commit("db/a.lance", 1, "made anew")
	server.Clear("db/b.lance/")
	wantPoll(t, r, "a", "a")
	server.SetHook(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		s3test.Refuse(w, r, 403, "AccessDenied", "")
	})
	wantPoll(t, r, "a", "a")
	wantPoll(t, r, "a", "")
	server.SetHook(nil)
	wantPoll(t, r, "a", "a")
}

func TestADamagedCatalogOnS3HidesNoPlainTable(t *testing.T) {
	r := newPoller(t, "s3://bucket/db")
	commit("db/__manifest", 1, "damaged")
	commit("db/a.lance", 1, "")
	if news := r.poll(t.Context()); names(news.tables) != "a" || len(news.problems) != 1 {
		t.Errorf("got %+v", news)
	}
}

func TestOtherFoldersOnS3AreSeldomChecked(t *testing.T) {
	r := newPoller(t, "s3://bucket/db")
	commit("db/backup", 1, "")
	server.Put("db/notes/x", "")
	wantPoll(t, r, "", "")
	commit("db/notes", 1, "")
	for range pollsPerCheck - 1 {
		if news := r.poll(t.Context()); len(news.passedOver) != 1 || !slices.Equal(server.Requests(), []string{"LIST db/"}) {
			t.Fatalf("got %+v, or too many requests", news)
		}
	}
	if news := r.poll(t.Context()); len(news.passedOver) != 2 {
		t.Errorf("got %+v", news)
	}
}

func TestFindOnS3(t *testing.T) {
	newPoller(t)
	for _, table := range []string{"x/db/a.lance", "x/db/b.lance", "x/db/b.lance/tree/branch", "y/db/c.lance"} {
		commit(table, 1, "")
	}
	for location, want := range map[string]string{
		"x/db": "a b", "x/db/a.lance": "a", "*/db": "a b c", "x/db/[b-z].lance": "b", "x/db/*/*/*": "", "x/nothing": "", "z*": "",
	} {
		found, err := Find(t.Context(), "s3://bucket/"+location)
		if names(found.Tables) != want || errors.Is(err, fs.ErrNotExist) != (want == "") || want != "" && err != nil {
			t.Errorf("%s: got %v, %v", location, found.Tables, err)
		}
	}
}

func TestAStalledStoreHoldsUpNoFileEvent(t *testing.T) {
	newPoller(t)
	server.SetHook(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() })
	w := watch(t, time.Hour, func(*folderEvents) {}, "s3://bucket/db")
	write(t, w.db, "a.lance/_versions/2.manifest")
	w.expect(t, "a.lance")
}
