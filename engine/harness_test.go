package engine

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"lancekeeper/internal/judge"
	"lancekeeper/internal/store"
	"lancekeeper/internal/store/storetest"
	"lancekeeper/policy"
)

// fixture is a table that real LanceDB writes and reads, and an engine whose
// store calls a test can intercept.
type fixture struct {
	t      *testing.T
	path   string
	engine *Engine
	around func(op storetest.Op, name string, call func() error) error
}

const prelude = `
import os, sys, datetime, warnings
os.environ["LANCEDB_LOG"] = "error"
warnings.simplefilter("ignore")
import lancedb, pyarrow as pa
db = lancedb.connect(sys.argv[1])
def rows(*ids): return pa.table({"id": ids, "x": ids, "y": ids})
def cleanup(**options):
    import lance
    lance.dataset(sys.argv[1] + "/t.lance").cleanup_old_versions(datetime.timedelta(0), **options)
t = db.open_table("t") if os.path.exists(sys.argv[1] + "/t.lance") else None
`

// newFixture has x = 1, 2 in fragment 0 and x = 3, 4 in fragment 1, with
// a = x * 2 and b = coalesce(a, 0) + 1 declared.
func newFixture(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{t: t, path: filepath.Join(t.TempDir(), "t.lance"), engine: New(Options{Workers: 1})}
	f.engine.open = func(location string) (store.Store, error) {
		return storetest.Hooked{Store: store.NewLocal(location), Around: func(op storetest.Op, name string, call func() error) error {
			if f.around == nil {
				return call()
			}
			return f.around(op, name, call)
		}}, nil
	}
	f.lancedb(`
t = db.create_table("t", rows(1, 2)); t.add(rows(3, 4))
t.add_columns(computed={"a": "x * 2", "b": "coalesce(a, 0) + 1"})`)
	return f
}

func (f *fixture) lancedb(source string) string {
	f.t.Helper()
	return strings.TrimSpace(judge.Run(f.t, judge.LanceDB40, prelude+source, filepath.Dir(f.path)))
}

func (f *fixture) rules(config string) policy.Rules {
	f.t.Helper()
	path := filepath.Join(f.t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		f.t.Fatal(err)
	}
	loaded, err := policy.Load(path)
	if err != nil {
		f.t.Fatal(err)
	}
	rules, _ := loaded.Rules(f.path)
	return rules
}

// before runs act once, just before the first such call.
func (f *fixture) before(op storetest.Op, folder string, act func()) {
	var once sync.Once
	f.around = func(o storetest.Op, name string, call func() error) error {
		if o == op && strings.HasPrefix(name, folder) {
			once.Do(act)
		}
		return call()
	}
}

func (f *fixture) catchUp(want State) Report {
	f.t.Helper()
	r := f.engine.CatchUp(f.t.Context(), Request{Table: f.path})
	if r.State != want {
		f.t.Fatalf("state %s, want %s: %+v", r.State, want, r)
	}
	return r
}

// wantSettled checks the values, that LanceDB's refresh and our next pass have
// nothing to do, and that every file of ours belongs to some version.
func (f *fixture) wantSettled(a, b string) {
	f.t.Helper()
	got := f.lancedb(`
import glob, lance
data = t.to_arrow().sort_by("id")
print(data["a"].to_pylist(), data["b"].to_pylist())
version = t.version
assert [t.refresh_column(c).rows_filled for c in "ab"] == [0, 0] and t.version == version
path = sys.argv[1] + "/t.lance"
lance.dataset(path).validate()
versions = [lance.dataset(path, version=v["version"]) for v in lance.dataset(path).versions()]
named = {f.path for v in versions for fragment in v.get_fragments() for f in fragment.data_files()}
ours = {os.path.basename(f) for f in glob.glob(path + "/data/*-lk.lance")}
assert ours <= named, ours - named`)
	if want := fmt.Sprint(a, " ", b); got != want {
		f.t.Errorf("LanceDB reads %s, want %s", got, want)
	}
	if r := f.catchUp(Current); r.Commits != 0 {
		f.t.Errorf("a second pass made %d commits", r.Commits)
	}
}

func (f *fixture) files(folder string) (names []string) {
	entries, _ := os.ReadDir(filepath.Join(f.path, folder))
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names
}
