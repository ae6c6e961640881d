package engine

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"lancekeeper/engine/internal/commit"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/store"
	"lancekeeper/internal/store/storetest"
)

// givesWay catches up, and reports whether a commit waited.
func (f *fixture) givesWay() bool {
	f.t.Helper()
	var log bytes.Buffer
	f.engine.log = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	if r := f.engine.CatchUp(f.t.Context(), Request{Table: f.path, Rules: f.rules("defaults: {commit_gap: 0s, index_gap: 0s}")}); r.State != Current {
		f.t.Fatalf("%+v", r)
	}
	return strings.Contains(log.String(), "giving way")
}

func TestALostRaceDoesNotWaitForOurOwnIndexFile(t *testing.T) {
	f := newFixture(t)
	f.lancedb(zoneMapPrelude + `zone_map("y"); t.checkout_latest(); t.add(rows(5, 6)); t.drop_columns(["b"]); t.drop_columns(["a"])`)
	raced := false
	f.around = func(op storetest.Op, name string, call func() error) error {
		if op == storetest.Put && strings.HasPrefix(name, "_versions") && !raced {
			raced = true
			f.lancedb(`
import glob
t.delete("id = 1")
os.utime(max(glob.glob(sys.argv[1] + "/t.lance/_indices/*"), key=os.path.getmtime)) # as if that took no time`)
		}
		return call()
	}
	if f.givesWay() || !raced {
		t.Errorf("it waited, or there was no race (%t)", raced)
	}
	f.wantCovered("y", "[[0, 1, 2]]")
}

func TestWhatAnOptimizeHasLeftToCommit(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		before, after string // the compaction
		fill, index   bool   // whether such a commit is in its way
	}{
		"no index":                   {"", "", false, false},
		"an index that is complete":  {`t.create_scalar_index("a")`, "", false, false},
		"an append after it":         {`t.create_scalar_index("a")`, "t.add(rows(5))", false, false},
		"an index on another column": {`t.create_scalar_index("y"); t.add(rows(5))`, "", false, true},
		"an index on our column":     {`t.create_scalar_index("a"); t.add(rows(5))`, "", true, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.lancedb(c.before + "\nimport lance; lance.dataset(t.uri).optimize.compact_files()")
			table := lance.NewTable(store.NewLocal(f.path))
			compacted, err := table.Head(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			f.lancedb(c.after)
			head, err := table.Head(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			const a = 3 // the field's id
			last, files := compacted.MaxFragmentID(), lance.ReplaceData{0: &pb.DataFile{Fields: []int32{a}}}
			if fill, index := commit.HasIndexToExtend(head, last, files), commit.HasIndexToExtend(head, last, nil); fill != c.fill || index != c.index {
				t.Errorf("a fill waits: %t; an index commit waits: %t", fill, index)
			}
			// Lance is the judge of whether our fill would have failed its last step.
			if c.after == "" {
				version := fmt.Sprint(head.Version())
				f.catchUp(Current)
				failed := f.lancedb(`
import lance
try: lance.dataset(t.uri, version=` + version + `).optimize.optimize_indices()
except (OSError, RuntimeError) as error: print("conflict" in str(error))`)
				if (failed == "True") != c.fill {
					t.Errorf("after a fill, the last step of optimize fails: %q", failed)
				}
			}
		})
	}
}
