package engine

import (
	"slices"
	"testing"
)

func TestRowSetsAgreeWithBitMasks(t *testing.T) {
	const rows = 6
	setOf := func(mask int) (s rowSet) {
		for row := range int32(rows) {
			if mask>>row&1 == 1 {
				s = append(s, row)
			}
		}
		return s
	}
	for a := range 1 << rows {
		for b := range 1 << rows {
			x, y := setOf(a), setOf(b)
			if !slices.Equal(x.union(y), setOf(a|b)) || !slices.Equal(x.intersect(y), setOf(a&b)) || !slices.Equal(x.minus(y), setOf(a&^b)) {
				t.Fatalf("%v and %v give %v, %v, %v", x, y, x.union(y), x.intersect(y), x.minus(y))
			}
		}
	}
}
