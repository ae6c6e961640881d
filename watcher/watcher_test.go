package watcher

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"
)

func write(t *testing.T, path ...string) {
	t.Helper()
	name := filepath.Join(path...)
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, nil, 0o666); err != nil {
		t.Fatal(err)
	}
}

// watched is a database with the tables a and b under a running watcher.
type watched struct {
	db      string
	changed chan string
	log     bytes.Buffer
	stop    func()
}

func watch(t *testing.T, poll time.Duration, prepare func(*folderEvents), otherPaths ...string) *watched {
	w := &watched{db: t.TempDir(), changed: make(chan string, 1000)}
	write(t, w.db, "a.lance/_versions/1.manifest")
	write(t, w.db, "b.lance/_versions/1.manifest")
	events := newFolderEvents(false)
	prepare(events)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer events.close()
		(&watcher{
			Options:  Options{Paths: append(otherPaths, w.db), Poll: poll, Log: slog.New(slog.NewTextHandler(&w.log, nil))},
			Listener: Listener{Changed: func(table string) { w.changed <- filepath.Base(table) }, Searched: func([]string) {}},
			events:   events,
		}).run(ctx)
	}()
	w.stop = func() { cancel(); <-done }
	t.Cleanup(w.stop)
	w.expect(t, "a.lance", "b.lance")
	return w
}

func (w *watched) expect(t *testing.T, tables ...string) {
	t.Helper()
	for _, want := range tables {
		select {
		case got := <-w.changed:
			if got != want {
				t.Fatalf("heard of %s, want %s", got, want)
			}
		case <-time.After(time.Minute):
			t.Fatalf("never heard of %s", want)
		}
	}
}

func TestOnlyAWholeManifestNameIsACommit(t *testing.T) {
	w := watch(t, time.Hour, func(*folderEvents) {})
	for _, name := range []string{"2.manifest#1", ".tmpA1b2C3", "latest_version_hint.json", "d9223372036854775809.manifest", "2.manifest-0a1b"} {
		write(t, w.db, "a.lance/_versions", name)
	}
	if err := os.Link(filepath.Join(w.db, "a.lance/_versions/2.manifest#1"), filepath.Join(w.db, "b.lance/_versions/2.manifest")); err != nil {
		t.Fatal(err)
	}
	w.expect(t, "b.lance") // events keep their order, so a's would have come first
}

func TestAnOverflowChecksEveryTable(t *testing.T) {
	failures := make(chan error)
	w := watch(t, time.Hour, func(e *folderEvents) { e.errors = failures })
	failures <- fsnotify.ErrEventOverflow
	w.expect(t, "a.lance", "b.lance")
	write(t, w.db, "b.lance/_versions/2.manifest")
	w.expect(t, "b.lance")
}

type noWatchesLeft struct{ notifier }

func (noWatchesLeft) Add(string) error { return syscall.ENOSPC }

func TestBeyondTheWatchLimitTablesArePolled(t *testing.T) {
	w := watch(t, 5*time.Millisecond, func(e *folderEvents) { e.notify = noWatchesLeft{e.notify} })
	write(t, w.db, "b.lance/_versions/2.manifest")
	w.expect(t, "b.lance")
	w.stop()
	if log := w.log.String(); strings.Count(log, "max_user_watches") != 1 {
		t.Errorf("log:\n%s", log)
	}
}

func TestAFolderThatCannotBeListedKeepsItsTables(t *testing.T) {
	for _, path := range []string{"db", "db/*.lance"} {
		root := t.TempDir()
		db := filepath.Join(root, "db")
		write(t, db, "a.lance/_versions/1.manifest")
		var log bytes.Buffer
		var tables []string
		w := &watcher{
			Options:  Options{Paths: []string{filepath.Join(root, path)}, Log: slog.New(slog.NewTextHandler(&log, nil))},
			Listener: Listener{Changed: func(string) {}, Searched: func(found []string) { tables = found }},
			events:   newFolderEvents(true),
		}
		w.search(t.Context())
		// Unlike a mode, a link to itself stops root too.
		if err := errors.Join(os.Rename(db, db+".moved"), os.Symlink(db, db)); err != nil {
			t.Fatal(err)
		}
		w.search(t.Context())
		w.search(t.Context())
		if len(tables) != 1 || strings.Count(log.String(), "cannot list a folder") != 1 {
			t.Errorf("%s: tables %q, log:\n%s", path, tables, &log)
		}
		if err := os.Remove(db); err != nil {
			t.Fatal(err)
		}
		if w.search(t.Context()); len(tables) != 0 {
			t.Errorf("%s: %q outlive their folder", path, tables)
		}
	}
}

func TestFind(t *testing.T) {
	root := t.TempDir()
	for _, table := range []string{"db/a.lance", "db/a.lance/tree/dev", "db/a.lance/_mem_wal/s/1_gen_1", "db/plain", "odd[1]/b.lance", "x.lance/c.lance"} {
		write(t, root, table, "_versions/1.manifest")
	}
	write(t, root, "db/file.lance")
	for path, want := range map[string][]string{
		"db":           {"db/a.lance"},
		"db/plain":     {"db/plain"},
		"db/*":         {"db/a.lance", "db/plain"},
		"*":            {"db/a.lance", "odd[1]/b.lance", "x.lance/c.lance"},
		"odd[1]":       {"odd[1]/b.lance"},
		"db/*/*/*":     nil,
		"db/*/*/*/*_1": nil,
	} {
		found, err := Find(t.Context(), filepath.Join(root, path))
		for i, table := range found.Tables {
			found.Tables[i] = strings.TrimPrefix(table, root+"/")
		}
		if err != nil || !slices.Equal(found.Tables, want) {
			t.Errorf("%s: %q, %v", path, found.Tables, err)
		}
	}
}
