package engine

import (
	"context"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"lancekeeper/internal/judge"
	"lancekeeper/internal/store"
	"lancekeeper/internal/store/storetest"
)

const zoneMapPrelude = `
import lance
from lance.indices import IndexConfig
path = sys.argv[1] + "/t.lance"
def zone_map(column, **parameters):
    config = IndexConfig(index_type="zonemap", parameters={"rows_per_zone": 2, "use_seeds": True} | parameters)
    lance.dataset(path).create_scalar_index(column, config)
def check(column):
    data = lance.dataset(path)
    values = set(data.to_table()[column].drop_null().to_pylist())
    for test in ["IS NULL", "IS NOT NULL", *(f"= {v}" for v in values)]:
        scan, indexed = (data.to_table(["id"], f"{column} {test}", use_scalar_index=use) for use in (False, True))
        assert scan.sort_by("id") == indexed.sort_by("id"), test
    named = {s.uuid for v in data.versions() for i in data.checkout_version(v["version"]).describe_indices() for s in i.segments}
    assert set(os.listdir(path + "/_indices")) == named
    print([sorted(s.fragment_ids) for i in data.describe_indices() if i.name == column + "_idx" for s in i.segments])
`

// withZoneMaps runs source under the main judge, whose zone maps have version 1.
func (f *fixture) withZoneMaps(source string) string {
	f.t.Helper()
	return strings.TrimSpace(judge.Run(f.t, judge.LanceDB42, prelude+zoneMapPrelude+source, filepath.Dir(f.path)))
}

// wantCovered checks a zone map's segments and answers, and that no index file is left over.
func (f *fixture) wantCovered(column, want string) {
	f.t.Helper()
	if got := f.withZoneMaps(`check("` + column + `")`); got != want {
		f.t.Errorf("the segments cover %s, want %s", got, want)
	}
}

func TestWriterWinsTheRaceWithAnIndexCommit(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ write, covered string }{
		"drop the index":       {`t.drop_index("y_idx")`, "[]"},
		"drop the column":      {`t.drop_columns(["y"]); t.add_columns({"y": "id + 7"})`, "[]"},
		"compact":              {`lance.dataset(path).optimize.compact_files()`, "[[2, 3]]"},
		"rewrite the column":   {`t.create_scalar_index("id"); t.merge_insert("id").when_matched_update_all().execute(pa.table({"id": [5], "y": [50]}))`, "[[0, 1, 2]]"},
		"delete the fragments": {`t.delete("id > 2")`, "[[0]]"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.withZoneMaps(`zone_map("y"); t.checkout_latest(); t.add(rows(5, 6))`)
			f.before(storetest.Create, "_indices", func() { f.withZoneMaps(c.write) })
			if r := f.catchUp(Current); r.Conflicts == 0 {
				t.Error("there was no race")
			}
			f.wantCovered("y", c.covered)
		})
	}
}

func TestNullsIndexedAgainBetweenEvictionAndFill(t *testing.T) {
	f := newFixture(t)
	f.withZoneMaps(`zone_map("a")`)
	puts := 0
	f.around = func(op storetest.Op, name string, call func() error) error {
		if op == storetest.Put && strings.HasPrefix(name, "_versions") {
			switch puts++; puts {
			case 2:
				f.withZoneMaps(`lance.dataset(path).optimize.optimize_indices()`)
			case 5: // after the second eviction and the fill, and before we index it
				f.withZoneMaps(`assert t.to_arrow()["a"].null_count == 0
lance.dataset(path).optimize.optimize_indices()
assert lance.dataset(path).count_rows("a IS NULL") == 0`)
			}
		}
		return call()
	}
	f.catchUp(Current)
	if puts < 5 {
		t.Errorf("only %d commits were tried", puts)
	}
	f.wantCovered("a", "[[0, 1]]")
}

// countingStore adds up the bytes read from data files.
type countingStore struct {
	store.Store
	bytes *atomic.Int64
}

type countingFile struct {
	store.File
	bytes *atomic.Int64
}

func (s countingStore) Open(ctx context.Context, name string) (store.File, error) {
	opened, err := s.Store.Open(ctx, name)
	if err == nil && strings.HasPrefix(name, "data/") {
		opened = countingFile{opened, s.bytes}
	}
	return opened, err
}

func (f countingFile) ReadAt(p []byte, offset int64) (int, error) {
	f.bytes.Add(int64(len(p)))
	return f.File.ReadAt(p, offset)
}

func TestHarvestReadsNoColumnData(t *testing.T) {
	f := newFixture(t)
	const fragments, columnBytes = 4, 1 << 20
	f.withZoneMaps(`
def noise(): return pa.table({"s": [os.urandom(32) for _ in range(1 << 15)]})
t = db.create_table("t", noise(), mode="overwrite")
zone_map("s", rows_per_zone=8192); t.checkout_latest()
for _ in range(4): t.add(noise())`)
	var read atomic.Int64
	f.engine.open = func(location string) (store.Store, error) { return countingStore{store.NewLocal(location), &read}, nil }

	// Of each file, its last 4 KiB and a seed of about 2.
	if work := f.catchUp(Current).Indexes[0]; work.FragmentsHarvested != fragments || read.Load() > fragments*8<<10 {
		t.Errorf("read %d bytes for %+v", read.Load(), work)
	}
	t.Logf("%d bytes a fragment", read.Load()/fragments)

	// Before Lance 14, an upsert writes no seed.
	judge.Run(t, judge.LanceDB40, prelude+`t.merge_insert("s").when_not_matched_insert_all().execute(pa.table({"s": [os.urandom(32) for _ in range(1 << 15)]}))`, filepath.Dir(f.path))
	read.Store(0)
	if work := f.catchUp(Current).Indexes[0]; work.FragmentsScanned != 1 || read.Load() < columnBytes || read.Load() > 2*columnBytes {
		t.Errorf("read %d bytes for %+v", read.Load(), work)
	}
}

func TestNewerSeedBlocksOnlyItsZoneMap(t *testing.T) {
	f := newFixture(t)
	// Keys and values are strings of a flatbuffer: a length, the bytes and a zero.
	f.withZoneMaps(`
zone_map("y"); zone_map("x", use_seeds=False); t.checkout_latest(); t.add(rows(5, 6))
name = path + "/data/" + lance.dataset(path).get_fragment(2).data_files()[0].path
data = open(name, "rb").read()
open(name, "wb").write(data.replace(b"\x10\0\0\0seed_null_bitmap", b"\x07\0\0\0version".ljust(20, b"\0")))`)
	for _, index := range f.catchUp(Blocked).Indexes {
		if blocked := index.State == Blocked && strings.Contains(index.Reason, "a seed of version"); blocked != (index.Name == "y_idx") {
			t.Errorf("%+v", index)
		}
	}
	f.wantCovered("x", "[[0, 1, 2]]")
}
