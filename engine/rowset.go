package engine

import (
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
)

// rowSet is ascending positions in a batch. Sets are shared, never edited.
type rowSet []int32

var everyRow = sync.OnceValue(func() rowSet {
	rows := make(rowSet, mostBatchRows)
	for i := range rows {
		rows[i] = int32(i)
	}
	return rows
})

func allRows(n int) rowSet { return everyRow()[:n:n] }

// covers reports, without looking inside, that s is a run from 0 past the end
// of other. Whole batches are the usual case, and stay free this way.
func (s rowSet) covers(other rowSet) bool {
	return len(other) == 0 || len(s) > 0 && int(s[len(s)-1]) == len(s)-1 && int(other[len(other)-1]) < len(s)
}

func nullRows(a arrow.Array) rowSet {
	switch nulls := a.NullN(); nulls {
	case 0:
		return nil
	case a.Len():
		return allRows(nulls)
	default:
		rows := make(rowSet, 0, nulls)
		for i := range a.Len() {
			if a.IsNull(i) {
				rows = append(rows, int32(i))
			}
		}
		return rows
	}
}

func (s rowSet) union(other rowSet) rowSet {
	switch {
	case s.covers(other):
		return s
	case other.covers(s):
		return other
	}
	rows := make(rowSet, 0, len(s)+len(other))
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

func (s rowSet) intersect(other rowSet) rowSet {
	switch {
	case s.covers(other):
		return other
	case other.covers(s):
		return s
	}
	return s.minus(s.minus(other))
}

func (s rowSet) minus(other rowSet) rowSet {
	switch {
	case len(other) == 0:
		return s
	case other.covers(s):
		return nil
	}
	rows := make(rowSet, 0, len(s))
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

// positionsIn returns where each row stands in a subset of s, or -1.
func (s rowSet) positionsIn(subset rowSet) []int32 {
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

// at returns the rows at some positions in s.
func (s rowSet) at(positions rowSet) rowSet {
	if len(positions) == len(s) {
		return s
	}
	rows := make(rowSet, len(positions))
	for i, position := range positions {
		rows[i] = s[position]
	}
	return rows
}
