package engine

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"lancekeeper/internal/store/storetest"
)

func (f *fixture) backfill(csv string, request Backfill) error {
	request.Table, request.From = f.path, filepath.Join(f.t.TempDir(), "source.csv")
	if err := os.WriteFile(request.From, []byte(csv), 0o600); err != nil {
		f.t.Fatal(err)
	}
	_, err := f.engine.Backfill(f.t.Context(), request)
	return err
}

// wantColumn also checks that no file of ours is left without a version.
func (f *fixture) wantColumn(name, want string) {
	f.t.Helper()
	got := f.lancedb(`
import glob, lance
data = t.to_arrow().sort_by("id")
print(data["` + name + `"].to_pylist())
path = sys.argv[1] + "/t.lance"
lance.dataset(path).validate()
versions = [lance.dataset(path, version=v["version"]) for v in lance.dataset(path).versions()]
named = {f.path for v in versions for fragment in v.get_fragments() for f in fragment.data_files()}
assert {os.path.basename(f) for f in glob.glob(path + "/data/*-lk.lance")} <= named`)
	if got != want {
		f.t.Errorf("LanceDB reads %s, want %s", got, want)
	}
}

// Each writer commits after we have matched, and just before our manifest.
func TestABackfillOverwritesNoWriter(t *testing.T) {
	const (
		update    = "id,y\n1,10\n3,30\n"
		add       = "id,n\n1,10\n3,30\n"
		inPlace   = `t.create_scalar_index("id"); t.merge_insert("id").when_matched_update_all().execute(pa.table({"id": [2], "y": [200]}))`
		moveMatch = `t.update(where="id = 1", values={"x": 5})`
	)
	for name, c := range map[string]struct{ source, writer, column, want string }{
		"update, a neighbour rewritten in place": {update, inPlace, "y", "[10, 200, 30, 4]"},
		"update, a neighbour moved":              {update, `t.update(where="id = 2", values={"y": 200})`, "y", "[10, 200, 30, 4]"},
		"update, a matched row moved":            {update, moveMatch, "y", "[10, 2, 30, 4]"},
		"update, a matched row deleted":          {update, `t.delete("id = 1")`, "y", "[2, 30, 4]"},
		"update, compaction":                     {update, `t.add(rows(5)); t.optimize()`, "y", "[10, 2, 30, 4, 5]"},
		"add, an append":                         {add, `t.add(rows(5))`, "n", "[10, None, 30, None, None]"},
		"add, a matched row moved":               {add, moveMatch, "n", "[10, None, 30, None]"},
		"add, another column rewritten":          {add, inPlace, "y", "[1, 200, 3, 4]"},
		"add, another column takes our id":       {add, `t.add_columns({"m": "id"})`, "n", "[10, None, 30, None]"},
		"add, cleanup takes our files":           {add, `t.add(rows(5)); cleanup(delete_unverified=True)`, "n", "[10, None, 30, None, None]"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.before(storetest.Put, "_versions", func() { f.lancedb(c.writer) })
			if err := f.backfill(c.source, Backfill{Key: "id", Update: c.source == update}); err != nil {
				t.Fatal(err)
			}
			f.wantColumn(c.column, c.want)
		})
	}
}

func TestABackfillByAddressStopsWhenItsRowsMove(t *testing.T) {
	f := newFixture(t)
	f.before(storetest.Put, "_versions", func() { f.lancedb(`t.optimize()`) })
	err := f.backfill("_rowaddr,y\n0,10\n", Backfill{Update: true})
	if !errors.Is(err, ErrBackfill) || !strings.Contains(err.Error(), "compacted") {
		t.Errorf("got %v", err)
	}
	f.wantColumn("y", "[1, 2, 3, 4]")
}

func TestANonNullableColumnMissesNoAppendedRow(t *testing.T) {
	f := newFixture(t)
	f.before(storetest.Put, "_versions", func() { f.lancedb(`t.add(rows(5))`) })
	if err := f.backfill("id,n\n1,1\n2,2\n3,3\n4,4\n5,5\n", Backfill{Key: "id", NotNull: []string{"n"}}); err != nil {
		t.Fatal(err)
	}
	f.wantColumn("n", "[1, 2, 3, 4, 5]")
}

func TestABackfillReadsOnlyTheKey(t *testing.T) {
	f := newFixture(t)
	keyFiles := f.files("data")
	f.lancedb(`t.add_columns({"image": "repeat('x', 100)"})`)
	f.around = func(op storetest.Op, name string, call func() error) error {
		if base := filepath.Base(name); op == storetest.Open && strings.HasPrefix(name, "data/") &&
			!strings.HasSuffix(name, "-lk.lance") && base != keyFiles[0] && base != keyFiles[1] {
			t.Errorf("%s was opened", name)
		}
		return call()
	}
	if err := f.backfill("id,n\n2,20\n", Backfill{Key: "id"}); err != nil {
		t.Fatal(err)
	}
	f.wantColumn("n", "[None, 20, None, None]")
}
