// Package rows cuts a fragment into batches, and reads a column's stored values for them.
package rows

import (
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// Batches start small, until we have seen how large the results are.
const (
	InFirstBatch = 1 << 10
	MostInBatch  = 1 << 16
)

// Batch is consecutive rows of a fragment. Its sets count from Start.
type Batch struct {
	Start int64
	Rows  int
	Live  Set
}

// Set is ascending positions in a batch. Sets are shared, never edited.
type Set []int32

var everyRow = sync.OnceValue(func() Set {
	rows := make(Set, MostInBatch)
	for i := range rows {
		rows[i] = int32(i)
	}
	return rows
})

// All returns the first n positions.
func All(n int) Set { return everyRow()[:n:n] }

// covers reports in constant time whether s holds every row up to the last of
// other. That makes operations on whole batches, the usual case, cost nothing.
func (s Set) covers(other Set) bool {
	return len(other) == 0 || len(s) > 0 && int(s[len(s)-1]) == len(s)-1 && int(other[len(other)-1]) < len(s)
}

// Nulls returns the positions of an array's nulls.
func Nulls(a arrow.Array) Set {
	switch nulls := a.NullN(); nulls {
	case 0:
		return nil
	case a.Len():
		return All(nulls)
	default:
		rows := make(Set, 0, nulls)
		for i := range a.Len() {
			if a.IsNull(i) {
				rows = append(rows, int32(i))
			}
		}
		return rows
	}
}

// True returns the positions at which a boolean array is true.
func True(verdicts arrow.Array) (set Set) {
	values := verdicts.(*array.Boolean)
	for i := range values.Len() {
		if values.IsValid(i) && values.Value(i) {
			set = append(set, int32(i))
		}
	}
	return set
}

// Union returns the rows in either set.
func (s Set) Union(other Set) Set {
	switch {
	case s.covers(other):
		return s
	case other.covers(s):
		return other
	}
	rows := make(Set, 0, len(s)+len(other))
	for _, row := range s {
		for len(other) > 0 && other[0] <= row {
			if other[0] < row {
				rows = append(rows, other[0])
			}
			other = other[1:]
		}
		rows = append(rows, row)
	}
	return append(rows, other...)
}

// Intersect returns the rows in both sets.
func (s Set) Intersect(other Set) Set {
	switch {
	case s.covers(other):
		return other
	case other.covers(s):
		return s
	}
	return s.Minus(s.Minus(other))
}

// Minus returns the rows that are not in other.
func (s Set) Minus(other Set) Set {
	switch {
	case len(other) == 0:
		return s
	case other.covers(s):
		return nil
	}
	rows := make(Set, 0, len(s))
	for _, row := range s {
		for len(other) > 0 && other[0] < row {
			other = other[1:]
		}
		if len(other) == 0 || other[0] != row {
			rows = append(rows, row)
		}
	}
	return rows
}

// PositionsIn returns where each row stands in a subset of s, or -1.
func (s Set) PositionsIn(subset Set) []int32 {
	positions := make([]int32, len(s))
	next := 0
	for i, row := range s {
		positions[i] = -1
		if next < len(subset) && subset[next] == row {
			positions[i] = int32(next)
			next++
		}
	}
	return positions
}

// At returns the rows at some positions in s.
func (s Set) At(positions Set) Set {
	if len(positions) == len(s) {
		return s
	}
	rows := make(Set, len(positions))
	for i, position := range positions {
		rows[i] = s[position]
	}
	return rows
}
