package charset

import (
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"lancekeeper/internal/judge"
)

func TestTablesAreLanceDBs(t *testing.T) {
	script, err := os.ReadFile("testdata/measure.py")
	if err != nil {
		t.Fatal(err)
	}
	measured := judge.Run(t, judge.LanceDB40, string(script), "tables.txt")
	if strings.TrimSpace(measured) != strings.TrimSpace(tables) {
		t.Error("tables.txt is not what testdata/measure.py prints")
	}
}

func TestSetAlgebra(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	const base, span = lastBeforeSurrogates - 30, 40
	draw := func() Set {
		ranges := make([]Range, random.IntN(5))
		for i := range ranges {
			lo := base + random.Int32N(span)
			ranges[i] = Range{lo, lo + random.Int32N(6)}
		}
		return Of(ranges...)
	}
	for range 500 {
		a, b := draw(), draw()
		for c := rune(base - 1); c < base+2*span; c++ {
			x, y := a.Has(c), b.Has(c)
			if a.Union(b).Has(c) != (x || y) || a.Intersect(b).Has(c) != (x && y) || a.Without(b).Has(c) != (x && !y) ||
				x && c > lastBeforeSurrogates {
				t.Fatalf("%v and %v are combined wrongly at %U", a, b, c)
			}
		}
	}
}
