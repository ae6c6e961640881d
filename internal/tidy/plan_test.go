package tidy

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// world is a table under simulated writes. It checks every step against what Lance needs.
type world struct {
	*testing.T
	Table
	nextRow           uint64
	appended, written int64
	mostFragments     int
}

func newWorld(t *testing.T, stable bool, rows, rowBytes int64) *world {
	w := &world{T: t, Table: Table{Compact: true, StableRowIDs: stable}}
	w.append(rows, rowBytes)
	for _, name := range []string{"a", "b"} {
		first := Segment{ID: "first", Fragments: []uint64{0}, Rows: rows, Bytes: rows * rowBytes / 10, NextRowID: w.nextRow}
		w.Indexes = append(w.Indexes, Index{Name: name, Kept: true, Segments: []Segment{first}})
	}
	w.appended = 0
	return w
}

func (w *world) append(rows, rowBytes int64) {
	f := Fragment{Rows: rows, Bytes: rows * rowBytes, FirstRowID: w.nextRow}
	if len(w.Fragments) > 0 {
		f.ID = w.Fragments[len(w.Fragments)-1].ID + 1
	}
	w.Fragments, w.nextRow, w.appended = append(w.Fragments, f), w.nextRow+uint64(rows), w.appended+f.Bytes
}

// refill takes a fragment out of an index, as a change of its column in place does.
func (w *world) refill(index int, id uint64) {
	for i, s := range w.Indexes[index].Segments {
		if has(s.Fragments, id) {
			s.Fragments, s.Saw = slices.DeleteFunc(slices.Clone(s.Fragments), func(other uint64) bool { return other == id }), append(s.Saw, id)
			slices.Sort(s.Saw)
			w.Indexes[index].Segments[i] = s
		}
	}
}

func (w *world) settle(idle bool) {
	w.Idle, w.mostFragments = idle, max(w.mostFragments, len(w.Fragments))
	for steps := 0; ; steps++ {
		step, due := Next(w.Table)
		if !due {
			return
		} else if steps > 200 {
			w.Fatalf("it does not come to rest: %+v", step)
		}
		w.check(step)
		w.Table, w.written = w.After(step), w.written+step.Bytes
	}
}

func (w *world) check(step Step) {
	if step.Reason == "" || !w.fits(step) {
		w.Fatalf("a step without a reason, or over the limit: %+v", step)
	}
	for _, index := range w.Indexes {
		at := slices.IndexFunc(step.Updates, func(u Update) bool { return u.Index == index.Name })
		for _, s := range index.Segments {
			left := slices.DeleteFunc(slices.Clone(s.Fragments), func(id uint64) bool { return has(step.Rewrite, id) })
			if at < 0 {
				if len(left) < len(s.Fragments) {
					w.Fatalf("index %s loses rows to %+v", index.Name, step)
				}
				continue
			}
			for _, id := range slices.Concat(step.Rewrite, step.Updates[at].Add) {
				isStale := has(s.Saw, id) || w.StableRowIDs && w.fragment(id).FirstRowID < s.NextRowID
				if isStale && len(left) > 0 && !slices.Contains(step.Updates[at].Merge, s.ID) {
					w.Fatalf("segment %+v keeps stale entries for fragment %d beside %+v", s, id, step)
				}
			}
		}
	}
	for _, id := range step.Rewrite {
		if f := w.fragment(id); f.Busy || weight(f) >= targetBytes/4 && f.Deleted <= f.liveRows() {
			w.Fatalf("it rewrites %+v", f)
		}
	}
}

func (w *world) fits(step Step) bool { return w.MostBytes == 0 || step.Bytes <= w.MostBytes }

func (w *world) checkIndexed(mostSegments int) {
	for _, index := range w.Indexes {
		var covered []uint64
		for _, s := range index.Segments {
			covered = append(covered, s.Fragments...)
		}
		slices.Sort(covered)
		if !slices.EqualFunc(covered, w.Fragments, func(id uint64, f Fragment) bool { return id == f.ID }) || len(index.Segments) > mostSegments {
			w.Fatalf("index %s has %d segments for %v, of %d fragments", index.Name, len(index.Segments), covered, len(w.Fragments))
		}
	}
}

func (w *world) smallFragments() (n int) {
	for _, f := range w.Fragments {
		if weight(f) < targetBytes/4 {
			n++
		}
	}
	return n
}

func TestAppendsCostALogarithmAndLeaveFewFragments(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 1))
			rowBytes, mostRows, idleOdds := int64(64)<<r.IntN(12), 1<<(2+r.IntN(12)), []int{1, 10, 1000}[seed%3]
			w := newWorld(t, seed%2 == 0, 1+r.Int64N(1<<20), rowBytes)
			const appends = 1000
			for range appends {
				w.append(1+r.Int64N(int64(mostRows)), rowBytes)
				w.settle(r.IntN(idleOdds) == 0)
				if n := w.smallFragments(); n > 48 {
					t.Fatalf("%d small fragments while writes go on", n)
				}
			}
			w.settle(true)
			w.checkIndexed(12 + int(w.appended/mostSegmentBytes))
			if n := w.smallFragments(); n > 20 {
				t.Errorf("%d small fragments at rest", n)
			}
			// Each tier writes the data once. The indexes are a fifth of it, and have twice the tiers.
			tiers := 1 + math.Log(appends)/math.Log(idleFragments.growth)
			if most := int64(1.6*tiers*float64(w.appended)) + appends*4*leastFragmentBytes; w.written > most {
				t.Errorf("it wrote %d bytes for %d appended; at most %d are expected", w.written, w.appended, most)
			}
		})
	}
}

func TestTheCostOfAppendsDoesNotFollowTheTable(t *testing.T) {
	for _, stable := range []bool{false, true} {
		var costs []int64
		for _, rows := range []int64{100_000, 1_000_000, 10_000_000} {
			w := newWorld(t, stable, rows, 610)
			for range 300 {
				w.append(100, 610)
				w.settle(false)
			}
			w.settle(true)
			w.checkIndexed(6)
			if costs = append(costs, w.written); len(w.Fragments) > 16 || w.mostFragments > 32 || w.written > 3*w.appended {
				t.Errorf("%d fragments, %d at most, and %d bytes for %d", len(w.Fragments), w.mostFragments, w.written, w.appended)
			}
		}
		if slices.Min(costs) != slices.Max(costs) {
			t.Errorf("the costs are %v", costs)
		}
	}
}

func TestAnyHistoryComesToRestWithEveryRowIndexedOnce(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 2))
			w := newWorld(t, seed%2 == 0, 1+r.Int64N(1<<19), 1000)
			for range 400 {
				f := &w.Fragments[r.IntN(len(w.Fragments))]
				switch r.IntN(10) {
				case 0:
					f.Deleted += r.Int64N(f.liveRows())
				case 1: // an update
					moved, first := r.Int64N(min(f.liveRows(), 100)), f.FirstRowID
					if f.Deleted += moved; moved > 0 {
						w.append(moved, 1000)
						w.Fragments[len(w.Fragments)-1].FirstRowID = first
					}
				case 2:
					w.refill(r.IntN(2), f.ID)
				case 3:
					f.Busy = !f.Busy
				case 4:
					w.Indexes[0].Frozen, w.MostBytes, w.Allowance = r.IntN(4) == 0, HeavyBytes*r.Int64N(2), r.Int64N(1<<20)
				default:
					w.append(1+r.Int64N(1<<r.IntN(16)), 1000)
				}
				w.Overdue, w.Contended = r.IntN(20) == 0, r.IntN(2) == 0
				w.settle(r.IntN(20) == 0)
			}
			w.Indexes[0].Frozen, w.MostBytes, w.Allowance = false, 0, 0
			for i := range w.Fragments {
				w.Fragments[i].Busy = false
			}
			w.settle(true)
			w.checkIndexed(12)
			if n := w.smallFragments(); n > manyFragments+16 {
				t.Errorf("%d small fragments at rest", n)
			}
		})
	}
}

func TestTheIndexThatLacksMostGoesFirst(t *testing.T) {
	w := newWorld(t, false, 1_000_000, 1000)
	w.append(10, 1000)
	w.refill(1, 0)
	w.Idle = true
	if step, _ := Next(w.Table); step.Updates[0].Index != "b" {
		t.Errorf("got %+v", step)
	}
}

func TestSingleDecisions(t *testing.T) {
	for _, c := range []struct {
		name   string
		change func(*world)
		want   string
	}{
		{"a small append beside a large fragment", func(w *world) { w.append(10, 1000) }, "it lacks 10 rows"},
		{"the same while writes go on", func(w *world) { w.append(10, 1000); w.Idle = false }, ""},
		{"the same after a minute", func(w *world) { w.append(10, 1000); w.Idle, w.Overdue = false, true }, "it lacks 10 rows"},
		{"an unfilled append", func(w *world) { w.append(10, 1000); w.Indexes[0].Unfilled = map[uint64]bool{1: true} }, ""},
		{"half deleted", func(w *world) { w.Fragments[0].Deleted = 500_000 }, ""},
		{"mostly deleted", func(w *world) { w.Fragments[0].Deleted = 600_000 }, "600,000 of a fragment's 1,000,000 rows are deleted"},
		{"outside the schedule", func(w *world) { w.Fragments[0].Deleted, w.MostBytes = 600_000, HeavyBytes }, ""},
		{"under an index that fails", func(w *world) { w.Fragments[0].Deleted, w.Indexes[0].Frozen = 600_000, true }, ""},
		{"grown a little", func(w *world) { w.Indexes[0].Capacity = 300_000 }, ""},
		{"outgrown", func(w *world) { w.Indexes[0].Capacity = 8192 }, "its partitions are meant for 8,192 rows, and the table has 1,000,000"},
		{"outgrown, but just trained", func(w *world) { w.Indexes[0].Capacity, w.Indexes[0].Trained = 8192, 900_000 }, ""},
		{"trained on few", func(w *world) { w.Indexes[0].Trained = 300 }, "it was trained on 300 rows, and the table has 1,000,000"},
		{"a new function", func(w *world) { w.Indexes[0].Outdated = true }, "its column's function has a new version"},
		{"declared", func(w *world) { w.Indexes[0].Segments = nil }, "it is declared, and does not exist yet"},
		{"declared too early", func(w *world) { w.Indexes[0].Segments, w.Indexes[0].LeastRows = nil, 2_000_000 }, ""},
	} {
		w := newWorld(t, false, 1_000_000, 1000)
		w.Indexes, w.Idle = w.Indexes[:1], true
		c.change(w)
		if step, _ := Next(w.Table); step.Reason != c.want {
			t.Errorf("%s: got %q, want %q", c.name, step.Reason, c.want)
		}
	}
}
