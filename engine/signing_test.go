package engine

import (
	"testing"
	"testing/synctest"
	"time"

	"lancekeeper/internal/store"
)

// ticking runs a test on a fake clock, with a table that has been filled and signed.
func ticking(t *testing.T, test func(f *fixture, tick func() Report)) *fixture {
	f := newFixture(t)
	f.catchUp(Current)
	synctest.Test(t, func(t *testing.T) {
		e := New(Options{Workers: 1})
		defer e.Close()
		test(f, func() Report {
			r := e.Tick(t.Context(), Request{Table: f.path})
			if r.State != Current {
				t.Fatalf("got %+v", r)
			}
			return r
		})
	})
	return f
}

func TestAStreamIsSignedOnceAMinuteAndWhenItPauses(t *testing.T) {
	f := ticking(t, func(f *fixture, tick func() Report) {
		var r Report
		for i, commits := range []int{1, 1, 1, 1, 1, 1, 1, 2, 1} {
			time.Sleep(9 * time.Second)
			f.lancedb(`t.add(rows(5))`)
			if r = tick(); r.Commits != commits || r.Columns[0].RowsComputed != 1 {
				t.Errorf("append %d: got %+v", i, r)
			}
		}
		if r = tick(); r.Commits != 0 || r.Columns[0].RowsComputed != 0 || time.Until(r.Wake) != 10*time.Second {
			t.Errorf("before the pause: got %+v", r)
		}
		time.Sleep(time.Until(r.Wake))
		release, _ := store.NewLocal(f.path).Hold(t.Context(), func() {})
		r = tick()
		if release(); r.Commits != 0 || r.Wake.IsZero() {
			t.Errorf("under a hold: got %+v", r)
		}
		if r = tick(); r.Commits != 1 || r.LateSignings != 1 || r.Columns[0].RowsComputed != 0 || !r.Wake.IsZero() {
			t.Errorf("after the pause: got %+v", r)
		}
		f.lancedb(`t.delete("id = 5")`)
	})
	f.wantSettled("[2, 4, 6, 8]", "[3, 5, 7, 9]")
}

func TestAnInputThatChangesBeforeItsSigningIsNotSigned(t *testing.T) {
	f := ticking(t, func(f *fixture, tick func() Report) {
		f.lancedb(`t.add(rows(5)); t.add(rows(6))`)
		tick()
		f.lancedb(`
t.create_scalar_index("id")
t.merge_insert("id").when_matched_update_all().execute(pa.table({"id": [5], "x": [50]}))`)
	})
	if got := f.lancedb(`print(t.refresh_column("a").rows_filled)`); got != "1" {
		t.Errorf("LanceDB refreshed %s rows after Close, want the changed one", got)
	}
}
