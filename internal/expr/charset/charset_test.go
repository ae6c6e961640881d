package charset

import (
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"lancekeeper/internal/judge"
)

var properties = flag.Int("properties", 4, "number of random lines of tables.txt to measure again")

func TestTablesAreLanceDBs(t *testing.T) {
	script, err := os.ReadFile("testdata/measure.py")
	if err != nil {
		t.Fatal(err)
	}
	lines := slices.DeleteFunc(strings.Split(tables, "\n"), func(line string) bool { return line == "" || line[0] == '#' })
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
	lines = lines[:min(*properties, len(lines))]
	path := filepath.Join(t.TempDir(), "tables.txt")
	if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	measured := strings.Split(judge.Run(t, judge.LanceDB40, string(script), path), "\n")
	for _, line := range lines {
		if names, _, _ := strings.Cut(line, ":"); !slices.Contains(measured, line) {
			t.Errorf("%s in tables.txt is not what testdata/measure.py prints", names)
		}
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
