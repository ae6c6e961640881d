package engine

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/store"
	"lancekeeper/internal/store/s3test"
	"lancekeeper/internal/store/storetest"
)

// newSignedFixture has signed both columns three times.
func newSignedFixture(t *testing.T) *fixture {
	f := newFixture(t)
	for _, id := range []int{5, 6} {
		f.catchUp(Current)
		f.lancedb(fmt.Sprintf("t.add(rows(%d))", id))
	}
	f.catchUp(Current)
	f.wantSignatureFiles(6)
	return f
}

func (f *fixture) ageSignatureFiles() {
	then := time.Now().Add(-2 * time.Hour)
	for _, name := range f.files(computed.SignaturesDir) {
		if err := os.Chtimes(filepath.Join(f.path, computed.SignaturesDir, name), then, then); err != nil {
			f.t.Fatal(err)
		}
	}
}

// wantSignatureFiles also checks that no manifest names a missing one.
func (f *fixture) wantSignatureFiles(count int) {
	f.t.Helper()
	if left := f.files(computed.SignaturesDir); len(left) != count {
		f.t.Errorf("%d signature files are left, want %d", len(left), count)
	}
	image := storetest.Capture(f.path)
	for name, data := range image {
		for digest := range computed.SignatureDigestsIn([]byte(data)) {
			if _, ok := image[computed.SignaturePath(digest)]; !ok && filepath.Ext(name) == ".manifest" {
				f.t.Errorf("%s names %s, which is gone", name, digest)
			}
		}
	}
}

func TestSignatureFilesGoOnceTheyAreUnnamedAndOld(t *testing.T) {
	f := newSignedFixture(t)
	f.lancedb("cleanup()")
	r := f.engine.Tick(t.Context(), Request{Table: f.path})
	if f.wantSignatureFiles(6); time.Until(r.Wake).Round(time.Hour) != time.Hour {
		t.Errorf("the next pass is at %v, want it in an hour", r.Wake)
	}

	f.ageSignatureFiles()
	kept, _ := f.engine.tables.Load(f.path)
	kept.(*tableState).cache.Pruning.RetryAt = time.Now()
	f.catchUp(Current)
	f.wantSignatureFiles(2)
	f.wantSettled("[2, 4, 6, 8, 10, 12]", "[3, 5, 7, 9, 11, 13]")

	f.around = func(op storetest.Op, name string, call func() error) error {
		if op == storetest.List && name == computed.SignaturesDir {
			t.Error("a pass searched again without a cleanup")
		}
		return call()
	}
	f.lancedb("t.add(rows(7))")
	f.catchUp(Current)
}

func TestTagsAndBranchesKeepTheirSignatureFiles(t *testing.T) {
	f := newFixture(t)
	for _, keep := range []string{`d.tags.create("kept", d.version)`, `d.create_branch("a/b", d.version)`, ""} {
		f.catchUp(Current)
		f.lancedb("import lance; d = lance.dataset(sys.argv[1] + '/t.lance')\n" + keep + "\nt.add(rows(t.version + 10))")
	}
	f.catchUp(Current)
	// Without the version that it began from, only the branch names its two files.
	f.lancedb(`
import lance
cleanup(error_if_tagged_old_versions=False)
versions = lance.dataset(sys.argv[1] + "/t.lance").versions()
assert len(versions) == 3
os.remove(f"{sys.argv[1]}/t.lance/_versions/{2**64 - 1 - versions[1]['version']}.manifest")`)
	f.ageSignatureFiles()
	f.catchUp(Current)
	f.wantSignatureFiles(6)
}

func TestNoSignatureFileGoesPastAnUnreadableVersion(t *testing.T) {
	f := newSignedFixture(t)
	f.lancedb(`cleanup(); open(f"{sys.argv[1]}/t.lance/_versions/d9.manifest", "w").close()`)
	f.ageSignatureFiles()
	f.catchUp(Current)
	f.wantSignatureFiles(6)
}

// newErasedFixture has lost its newest signatures, whose old files the next signing takes up again.
func newErasedFixture(t *testing.T) *fixture {
	f := newFixture(t)
	f.catchUp(Current)
	f.lancedb(`
import lance
lance.dataset(sys.argv[1] + "/t.lance").update_field_metadata({c: {"computed_refresh.source_signature": "{}"} for c in "ab"})
cleanup()`)
	f.ageSignatureFiles()
	return f
}

func TestASignatureFileThatACommitTakesUpIsPutBack(t *testing.T) {
	f := newErasedFixture(t)
	f.before(storetest.Remove, computed.SignaturesDir, func() { f.lancedb(`t.refresh_column("a")`) })
	f.engine.Tick(t.Context(), Request{Table: f.path, Rules: f.rules("defaults: {on_input_change: keep}")})
	f.wantSignatureFiles(1)
}

func TestASignatureFileThatIsPrunedBeforeOurCommitIsWrittenAgain(t *testing.T) {
	f := newErasedFixture(t)
	f.before(storetest.Put, lance.VersionsDir, func() {
		New(Options{}).Tick(t.Context(), Request{Table: f.path, Rules: f.rules("defaults: {on_input_change: keep}")})
		f.wantSignatureFiles(0)
	})
	f.engine.Forget(f.path)
	f.catchUp(Current)
	f.wantSignatureFiles(2)
}

func TestSignatureFilesGoFromABucket(t *testing.T) {
	for _, left := range []int{1, 140} { // a pass sees the first in its short listing, and must count the others
		t.Run(fmt.Sprint(left, " versions left"), func(t *testing.T) {
			f := newSignedFixture(t)
			f.lancedb(fmt.Sprintf(`
import lance
d = lance.dataset(sys.argv[1] + "/t.lance")
for i in range(%d): d.update_config({"i": str(i)})
d.cleanup_old_versions(retain_versions=%d)`, 2*left, left))
			server := s3test.Start()
			t.Cleanup(server.Close)
			server.Age.Store(int64(2 * time.Hour))
			for name, data := range storetest.Capture(f.path) {
				if !strings.HasSuffix(name, "/") && name != hintFile {
					server.Put("t.lance/"+name, data)
				}
			}
			e, service := New(Options{Workers: 1}), server.Service()
			e.open = func(location string) (store.Store, error) { return service.At(location) }
			request := Request{Table: bucketTable}
			request.Rules.URL = f.path
			if r := e.CatchUp(t.Context(), request); r.State != Current || len(server.Objects("t.lance/_computed/")) != 2 {
				t.Errorf("%d signature files are left: %+v", len(server.Objects("t.lance/_computed/")), r)
			}
			server.Requests()
			e.Tick(t.Context(), request)
			if requests := fmt.Sprint(server.Requests()); strings.Count(requests, "LIST t.lance/_versions/") != 1 || strings.Contains(requests, "LIST t.lance/_computed/") {
				t.Errorf("the next pass searched again: %s", requests)
			}
		})
	}
}
