package rows

import (
	"slices"
	"testing"
)

func TestRowSetsAgreeWithBitMasks(t *testing.T) {
	const rows = 6
	setOf := func(mask int) (s Set) {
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
			if !slices.Equal(x.Union(y), setOf(a|b)) || !slices.Equal(x.Intersect(y), setOf(a&b)) || !slices.Equal(x.Minus(y), setOf(a&^b)) {
				t.Fatalf("%v and %v give %v, %v, %v", x, y, x.Union(y), x.Intersect(y), x.Minus(y))
			}
		}
	}
}
