// Package tidy decides which fragments to merge and which indexes to update. It is
// pure: a description of a table goes in, and steps with their reasons come out.
//
// A compaction never remaps an index. The merged fragment is indexed like an appended
// one, and the old segments keep entries for fragments that are gone, as after a
// delete. So fragments and segments have separate tiers, and a step costs what it moves.
package tidy

import (
	"slices"
	"strconv"
)

// Table is all that a plan depends on.
type Table struct {
	Fragments []Fragment // by ascending id
	Indexes   []Index    // without zone maps
	// StableRowIDs means that indexes know a row by an id, which it keeps when it moves.
	StableRowIDs bool
	// Compact allows fragments to be rewritten.
	Compact bool
	// Idle asks for a tidy table, as writes have stopped. Overdue asks only that all rows be indexed.
	Idle, Overdue bool
	// Contended means that writers change existing rows, so a compaction should be as brief as it can be.
	Contended bool
	// MostBytes, if above 0, limits what a step may write.
	MostBytes int64
	// Allowance, if above 0, limits an index update that is out of proportion to its new rows.
	Allowance int64
}

// Fragment describes one. Rows and Bytes include the deleted rows.
type Fragment struct {
	ID                   uint64
	Rows, Deleted, Bytes int64
	// FirstRowID is at most its lowest stable row id.
	FirstRowID uint64
	// Merged means that we wrote it.
	Merged bool
	// Busy means that a writer or a fill is likely to change it soon.
	Busy bool
}

func (f Fragment) liveRows() int64 { return f.Rows - f.Deleted }

func (f Fragment) liveBytes() int64 {
	return int64(float64(f.Bytes) * float64(f.liveRows()) / float64(max(f.Rows, 1)))
}

// Index describes one that exists or is declared.
type Index struct {
	Name     string
	Segments []Segment // none if it is yet to be created
	// Kept is false for an index that only follows the rows that we move.
	Kept bool
	// Frozen means that it cannot be updated now, so its rows must stay where they are.
	Frozen bool
	// Unfilled are the fragments in which its column awaits a fill.
	Unfilled map[uint64]bool

	// These are for vector indexes. LeastRows is how many it takes to train one. Capacity is the rows that
	// its partitions are meant for, and Trained the rows at our last training; either is 0 if unknown.
	LeastRows, Capacity, Trained int64
	// Outdated means that it was trained on an earlier version of its column's function.
	Outdated bool
}

// Segment is a part of an index.
type Segment struct {
	ID        string
	Bytes     int64
	Fragments []uint64 // those that it covers and that still exist
	// Rows is how many it was built with.
	Rows int64
	// Saw are the fragments that the index lacks, though this segment may have entries
	// for them. With stable row ids, it may have entries for any row below NextRowID.
	Saw       []uint64
	NextRowID uint64
}

// Action is what an update does to an index.
type Action string

// The actions. All but Extend replace every segment.
const (
	Extend  Action = "extend"
	Create  Action = "create"
	Retrain Action = "retrain"
)

// Step is one unit of work: an optional compaction, and the index updates that go with it.
type Step struct {
	// Rewrite are the fragments that become one, by ascending id.
	Rewrite []uint64
	Updates []Update
	Reason  string
	// Bytes is about how much it writes.
	Bytes int64
}

// Update gives an index one new segment. In a compaction, that also covers the new fragment.
type Update struct {
	Index  string
	Action Action
	// Add are fragments that the index lacks, and Merge the segments that the new one replaces.
	Add   []uint64
	Merge []string
}

// After predicts the table that a step leaves.
func (t Table) After(step Step) Table {
	merged := Fragment{ID: t.Fragments[len(t.Fragments)-1].ID + 1, FirstRowID: ^uint64(0), Merged: true}
	var nextRowID uint64
	t.Fragments = slices.DeleteFunc(slices.Clone(t.Fragments), func(f Fragment) bool {
		nextRowID = max(nextRowID, f.FirstRowID+uint64(f.Rows))
		if has(step.Rewrite, f.ID) {
			merged.Rows, merged.Bytes = merged.Rows+f.liveRows(), merged.Bytes+f.liveBytes()
			merged.FirstRowID = min(merged.FirstRowID, f.FirstRowID)
		}
		return has(step.Rewrite, f.ID)
	})
	if step.Rewrite != nil {
		t.Fragments = append(t.Fragments, merged)
	}
	t.Indexes = slices.Clone(t.Indexes)
	for i := range t.Indexes {
		index := &t.Indexes[i]
		index.Segments = slices.Clone(index.Segments)
		for j, s := range index.Segments {
			index.Segments[j].Fragments = slices.DeleteFunc(slices.Clone(s.Fragments), func(id uint64) bool { return has(step.Rewrite, id) })
		}
		if slices.ContainsFunc(step.Rewrite, func(id uint64) bool { return index.Unfilled[id] }) {
			index.Unfilled = with(index.Unfilled, merged.ID)
		}
		for _, u := range step.Updates {
			if u.Index != index.Name {
				continue
			}
			if step.Rewrite != nil {
				u.Add = append(slices.Clone(u.Add), merged.ID)
			}
			t.update(index, u, nextRowID)
		}
	}
	return t
}

func (t Table) update(index *Index, u Update, nextRowID uint64) {
	bytesPerRow := index.bytesPerRow()
	added := Segment{Fragments: slices.Clone(u.Add), NextRowID: nextRowID}
	index.Segments = slices.DeleteFunc(index.Segments, func(s Segment) bool {
		if slices.Contains(u.Merge, s.ID) {
			added.Fragments = append(added.Fragments, s.Fragments...)
		}
		return slices.Contains(u.Merge, s.ID) || len(s.Fragments) == 0
	})
	slices.Sort(added.Fragments)
	added.Rows = t.rowsIn(added.Fragments)
	added.ID, added.Bytes = "from "+strconv.FormatUint(added.Fragments[0], 10), added.Rows*bytesPerRow
	index.Segments = append(index.Segments, added)
	if u.Action == Retrain || u.Action == Create && index.LeastRows > 0 {
		index.Trained, index.Outdated = added.Rows, false
	}
}

func (t Table) fragment(id uint64) Fragment {
	at, _ := slices.BinarySearchFunc(t.Fragments, id, func(f Fragment, id uint64) int { return int(f.ID) - int(id) })
	return t.Fragments[at]
}

func (t Table) rowsIn(ids []uint64) (rows int64) {
	for _, id := range ids {
		rows += t.fragment(id).liveRows()
	}
	return rows
}

// bytesPerRow goes by the largest segment, as small ones are mostly overhead.
func (i Index) bytesPerRow() int64 {
	largest := Segment{Rows: 1, Bytes: 64}
	for _, s := range i.Segments {
		if s.Rows > largest.Rows {
			largest = s
		}
	}
	return max(largest.Bytes/largest.Rows, 1)
}

func has(sorted []uint64, id uint64) bool {
	_, found := slices.BinarySearch(sorted, id)
	return found
}

func with(set map[uint64]bool, id uint64) map[uint64]bool {
	more := map[uint64]bool{id: true}
	for id := range set {
		more[id] = true
	}
	return more
}
