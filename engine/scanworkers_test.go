package engine

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"lancekeeper/engine/internal/report"
	"lancekeeper/internal/store/storetest"
)

// newLargeFixture has one fragment of many batches, in which every 10,000th row
// from 5,000 on fails, and four workers.
func newLargeFixture(t *testing.T) *fixture {
	f := newFixture(t)
	open := f.engine.open
	f.engine = New(Options{Workers: 4, Memory: 32 << 20})
	f.engine.open = open
	f.lancedb(`
import numpy as np
ids = np.arange(600_000)
t = db.create_table("t", pa.table({"id": ids, "x": (ids + 5000) % 10_000, "s": pa.array(ids).cast(pa.string())}), mode="overwrite")
t.delete("id % 7 = 3 and x != 0")
t.add_columns(computed={"a": "100000 / x", "b": "concat('row ', s, ' has ', cast(a as string))"})`)
	return f
}

func TestWorkersShareOneLargeFragment(t *testing.T) {
	f := newLargeFixture(t)
	var readers atomic.Int64
	f.around = func(op storetest.Op, name string, call func() error) error {
		if op == storetest.Open && strings.HasPrefix(name, "data/") && !strings.Contains(name, "-lk") {
			readers.Add(1)
		}
		return call()
	}
	r := f.catchUp(FailedRows)
	if readers.Load() != 4 {
		t.Errorf("the fragment had %d readers", readers.Load())
	}
	var got, want []uint32
	for i, row := range r.Columns[0].Failures {
		got, want = append(got, row.Offset), append(want, uint32(5000+10_000*i))
	}
	if a, b := r.Columns[0], r.Columns[1]; a.RowsFailed != 60 || b.RowsWaiting != 60 || len(got) != report.MostRowsNamed || !slices.Equal(got, want) {
		t.Errorf("%d rows failed and %d wait; named are %v", a.RowsFailed, b.RowsWaiting, got)
	}
	f.lancedb(`
got = t.to_arrow().to_pydict()
a = [100000 // x if x else None for x in got["x"]]
assert got["a"] == a
assert got["b"] == [None if a is None else f"row {i} has {a}" for i, a in zip(got["id"], a)]`)
}

func TestStopNamesTheFirstBadRowWhicheverWorkerFindsIt(t *testing.T) {
	f := newLargeFixture(t)
	f.lancedb(`t.delete("id < 300000")`)
	r := f.engine.CatchUp(t.Context(), Request{Table: f.path, Rules: f.rules("defaults: {on_error: stop}")})
	if a := r.Columns[0]; a.State != Blocked || r.Commits != 0 || len(a.Failures) == 0 || a.Failures[0].Offset != 305_000 {
		t.Errorf("%+v", r)
	}
	if slices.ContainsFunc(f.files("data"), func(name string) bool { return strings.Contains(name, "-lk") }) {
		t.Errorf("a file of ours is left: %v", f.files("data"))
	}
}
