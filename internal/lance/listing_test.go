package lance

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"lancekeeper/internal/store"
)

// A long history is listed from a mirror, which must follow every change at once.
func TestListingsOfALongHistoryAreExact(t *testing.T) {
	for _, scheme := range []naming{descending, ascending} {
		root, r := filepath.Join(t.TempDir(), "t"), rand.New(rand.NewPCG(1, uint64(scheme)))
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		var versions []uint64
		file := func(version uint64) string { return filepath.Join(root, scheme.manifestPath(version)) }
		add := func(version uint64) {
			must(os.WriteFile(file(version)+"#1", nil, 0o666))
			must(os.Rename(file(version)+"#1", file(version)))
			versions = append(versions, version)
		}
		for _, first := range []uint64{700, 1} { // the second is a table made anew
			must(os.MkdirAll(filepath.Join(root, VersionsDir), 0o777))
			for versions = nil; len(versions) < 290; {
				add(first + uint64(len(versions)))
			}
			for range 200 {
				if at := len(versions) - 1 - r.IntN(1<<r.IntN(8)); r.IntN(3) == 0 {
					must(os.Remove(file(versions[at])))
					versions = slices.Delete(versions, at, at+1)
				} else {
					add(versions[len(versions)-1] + 1 + r.Uint64N(2))
				}
				wanted := versions[len(versions)-1-r.IntN(1<<r.IntN(7)):]
				table := NewTable(store.NewLocal(root))
				l, err := table.list(t.Context(), wanted[0])
				must(err)
				if left, _, _ := table.CountVersions(); !slices.Equal(l.versions[len(l.versions)-len(wanted):], wanted) || left != uint64(len(versions)) {
					t.Fatalf("listed %v of %d, want %v of %d", l.versions, left, wanted, len(versions))
				}
			}
			must(os.Rename(root, filepath.Join(t.TempDir(), "gone")))
		}
		if _, err := NewTable(store.NewLocal(root)).HeadVersion(t.Context()); !errors.Is(err, ErrNoTable) {
			t.Errorf("a table that is gone gave %v", err)
		}
	}
}
