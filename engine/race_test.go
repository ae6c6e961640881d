package engine

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"lancekeeper/internal/store/storetest"
)

// Each writer commits after we have read, and just before our manifest.
func TestAWriterGetsInFirst(t *testing.T) {
	for name, c := range map[string]struct {
		setUp, writer, a, b string
		wasted              bool
	}{
		"append": {writer: `t.add(rows(5))`, a: "[2, 4, 6, 8, 10]", b: "[3, 5, 7, 9, 11]"},
		"update moves a row": {
			writer: `t.update(where="id = 1", values={"x": 10})`, a: "[20, 4, 6, 8]", b: "[21, 5, 7, 9]",
		},
		"delete removes a fragment": {writer: `t.delete("id < 3")`, a: "[6, 8]", b: "[7, 9]", wasted: true},
		"upsert rewrites an input in place": {
			setUp:  `t.create_scalar_index("id")`,
			writer: `t.merge_insert("id").when_matched_update_all().execute(pa.table({"id": [1], "x": [10]}))`,
			a:      "[20, 4, 6, 8]", b: "[21, 5, 7, 9]", wasted: true,
		},
		"compaction": {writer: `t.optimize()`, a: "[2, 4, 6, 8]", b: "[3, 5, 7, 9]", wasted: true},
		"columns declared anew under the same ids": {
			writer: `t.drop_columns(["b"]); t.drop_columns(["a"]); t.add_columns(computed={"a": "x * 3", "b": "a + 1"})`,
			a:      "[3, 6, 9, 12]", b: "[4, 7, 10, 13]", wasted: true,
		},
		"restore brings a deleted row back": {
			setUp: `t.delete("id = 1")`, writer: `t.restore(t.version - 1)`,
			a: "[2, 4, 6, 8]", b: "[3, 5, 7, 9]", wasted: true,
		},
		"LanceDB's own refresh": {
			writer: `t.refresh_column("a"); t.refresh_column("b")`, a: "[2, 4, 6, 8]", b: "[3, 5, 7, 9]", wasted: true,
		},
		"cleanup frees the name of our version": {
			writer: `t.add(rows(5)); t.add(rows(6)); t.add(rows(7)); cleanup()`,
			a:      "[2, 4, 6, 8, 10, 12, 14]", b: "[3, 5, 7, 9, 11, 13, 15]",
		},
		"cleanup takes our staged files": {
			writer: `t.add(rows(5)); cleanup(delete_unverified=True)`,
			a:      "[2, 4, 6, 8, 10]", b: "[3, 5, 7, 9, 11]", wasted: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			if c.setUp != "" {
				f.lancedb(c.setUp)
			}
			f.before(storetest.Put, "_versions", func() { f.lancedb(c.writer) })
			r := f.catchUp(Current)
			if r.Conflicts != 1 || (r.RowsWasted > 0) != c.wasted {
				t.Errorf("%d conflicts and %d rows wasted", r.Conflicts, r.RowsWasted)
			}
			f.wantSettled(c.a, c.b)
		})
	}
}

func TestWorkThatIsDoneAgainWaitsForNoGap(t *testing.T) {
	f := newFixture(t)
	f.before(storetest.Put, "_versions", func() { f.lancedb(`t.optimize()`) })
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	r := f.engine.CatchUp(ctx, Request{Table: f.path, Rules: f.rules("defaults: {commit_gap: 1h}")})
	if r.State != Current || r.RowsWasted == 0 {
		t.Fatalf("got %+v", r)
	}
	f.wantSettled("[2, 4, 6, 8]", "[3, 5, 7, 9]")
}

func TestAnInputChangesBetweenFillAndSignature(t *testing.T) {
	f := newFixture(t)
	f.lancedb(`t.create_scalar_index("id")`)
	f.before(storetest.Put, "_computed", func() {
		f.lancedb(`t.merge_insert("id").when_matched_update_all().execute(pa.table({"id": [1], "x": [10]}))`)
	})
	f.catchUp(Current)
	f.wantSettled("[20, 4, 6, 8]", "[21, 5, 7, 9]")
}

func TestCleanupRemovesAnInputDuringAFill(t *testing.T) {
	f := newFixture(t)
	f.before(storetest.Open, "data", func() { f.lancedb(`t.optimize(); cleanup()`) })
	f.catchUp(Current)
	f.wantSettled("[2, 4, 6, 8]", "[3, 5, 7, 9]")
}

func TestALostReplyIsACommit(t *testing.T) {
	f := newFixture(t)
	f.around = func(op storetest.Op, name string, call func() error) error {
		if err := call(); err != nil || op != storetest.Put || !strings.HasPrefix(name, "_versions") {
			return err
		}
		return errors.New("connection reset")
	}
	if r := f.catchUp(Current); r.Commits != 2 || r.Conflicts != 0 {
		t.Errorf("%d commits and %d conflicts", r.Commits, r.Conflicts)
	}
	f.wantSettled("[2, 4, 6, 8]", "[3, 5, 7, 9]")
}

func TestALoserLeavesNothingBehind(t *testing.T) {
	f := newFixture(t)
	listing := func() []string {
		names := slices.Concat(f.files("data"), f.files("_transactions"), f.files("_versions"), f.files("_computed"))
		return slices.DeleteFunc(names, func(name string) bool { return name == path.Base(hintFile) }) // a real winner writes it again
	}
	before := listing()
	synctest.Test(t, func(t *testing.T) { // so that the pauses take no time
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		losses := 0
		f.around = func(op storetest.Op, name string, call func() error) error {
			if op != storetest.Put {
				return call()
			}
			if losses++; losses == 100 {
				cancel()
			}
			return fs.ErrExist
		}
		if r := f.engine.CatchUp(ctx, Request{Table: f.path}); !errors.Is(r.Err, context.Canceled) || r.Conflicts != 100 {
			t.Errorf("got %+v", r)
		}
	})
	if after := listing(); !slices.Equal(before, after) {
		t.Errorf("files before: %v\nafter: %v", before, after)
	}
}

func TestABrokenPassKeepsItsPublishedGroups(t *testing.T) {
	f := newFixture(t)
	f.engine.group.Fragments = 1
	manifests := 0
	f.around = func(op storetest.Op, name string, call func() error) error {
		if op == storetest.Put && strings.HasPrefix(name, "_versions") {
			if manifests++; manifests == 3 { // after one fill and its signatures
				return errors.New("disk full")
			}
		}
		return call()
	}
	f.catchUp(Error)
	f.engine.Forget(f.path)
	if r := f.catchUp(Current); r.Columns[0].RowsComputed != 2 {
		t.Errorf("computed %d rows, want only the second fragment's 2", r.Columns[0].RowsComputed)
	}
	f.wantSettled("[2, 4, 6, 8]", "[3, 5, 7, 9]")
}

func TestAPanicIsOneTablesError(t *testing.T) {
	f := newFixture(t)
	f.before(storetest.Open, "data", func() { panic("boom") })
	if r := f.catchUp(Error); !strings.Contains(r.Reason, "boom") {
		t.Errorf("reason %q", r.Reason)
	}
	f.catchUp(Current)
	f.wantSettled("[2, 4, 6, 8]", "[3, 5, 7, 9]")
}

func TestASettledTableCostsNoDataFile(t *testing.T) {
	f := newFixture(t)
	f.catchUp(Current)
	f.lancedb(`t.delete("id = 1")`)
	f.before(storetest.Open, "data", func() { t.Error("opened a data file") })
	f.catchUp(Current)
}

func TestALostCacheCostsNoInputFile(t *testing.T) {
	f := newFixture(t)
	f.catchUp(Current)
	f.engine.Forget(f.path)
	opened := 0
	f.around = func(op storetest.Op, name string, call func() error) error {
		if op == storetest.Open && strings.HasPrefix(name, "data") {
			if opened++; !strings.HasSuffix(name, "-lk.lance") {
				t.Errorf("opened the input %s", name)
			}
		}
		return call()
	}
	if r := f.catchUp(Current); r.Commits != 0 || opened != 2 {
		t.Errorf("%d commits, and %d files opened for 2 fragments", r.Commits, opened)
	}
}

func TestABlockedColumnKeepsItsScheduledTurn(t *testing.T) {
	f := newFixture(t)
	request := Request{Table: f.path, Rules: f.rules(`tables: [{path: ` + f.path + `, columns: {a: {schedule: "@every 99h"}}}]`)}
	f.around = func(op storetest.Op, name string, call func() error) error {
		if op == storetest.Open && strings.HasPrefix(name, "data/") {
			return fs.ErrNotExist
		}
		return call()
	}
	if r := f.engine.Tick(t.Context(), request); r.State != Blocked {
		t.Fatalf("%+v", r)
	}
	f.around = nil
	if r := f.engine.Tick(t.Context(), request); r.State != Current {
		t.Fatalf("%+v", r)
	}
}
