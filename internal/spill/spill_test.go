package spill

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

func TestSorterOrdersMoreThanItsBudget(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := NewSorter(t.TempDir(), 1<<(8+seed%10))
		defer s.Close()
		var want, got []uint64
		span := uint64(1) << (2 + 2*seed)
		for range 30 {
			positions, doubled := make([]uint64, random.IntN(100)), []uint64{}
			for i := range positions {
				positions[i] = random.Uint64N(span)
				doubled = append(doubled, 2*positions[i])
			}
			if want = append(want, positions...); s.Add(Rows{positions, []arrow.Array{Uint64s(doubled)}}) != nil {
				t.Fatal("cannot add")
			}
		}
		for _, end := range []uint64{span / 3, span} {
			for {
				rows, reached, err := s.Next(end)
				if err != nil || reached > end {
					t.Fatal(reached, err)
				}
				if len(rows.Positions) == 0 {
					break
				}
				for i, position := range rows.Positions {
					if position >= reached || rows.Columns[0].(*array.Uint64).Value(i) != 2*position {
						t.Fatalf("seed %d: position %d lost its row", seed, position)
					}
				}
				got = append(got, rows.Positions...)
			}
		}
		if slices.Sort(want); !slices.Equal(got, want) {
			t.Errorf("seed %d: out of order", seed)
		}
	}
}

func TestSorterHoldsLittleOfManyRuns(t *testing.T) {
	const rowBytes, budget = 1 << 10, 2 << 10
	for _, count := range []int{3 * chunksPerRun, 9 * chunksPerRun} {
		s := NewSorter(t.TempDir(), budget)
		defer s.Close()
		text := func(position int) string { return fmt.Sprintf("%0*d", rowBytes, position) }
		for _, position := range rand.New(rand.NewPCG(1, 0)).Perm(count) {
			b := array.NewStringBuilder(memory.DefaultAllocator)
			b.Append(text(position))
			if err := s.Add(Rows{[]uint64{uint64(position)}, []arrow.Array{b.NewArray()}}); err != nil {
				t.Fatal(err)
			}
		}
		for want := range count {
			rows, _, err := s.Next(uint64(count))
			if err != nil || len(rows.Positions) != 1 || rows.Columns[0].ValueStr(0) != text(want) {
				t.Fatalf("got %v for position %d: %v", rows.Positions, want, err)
			}
			if len(s.runs) > 4*chunksPerRun || slices.ContainsFunc(s.runs, func(r *run) bool { return r.loaded.Columns != nil }) {
				t.Fatalf("at position %d there are %d runs, or rows in memory that are not due", want, len(s.runs))
			}
		}
	}
}

func TestEveryKeyIsFoundInOneGroupAndDuplicatesAreNamed(t *testing.T) {
	const keys = 20_000
	p, err := NewPartitions(t.TempDir(), 3)
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	key := func(i uint64) []byte { return fmt.Appendf(nil, "%.0d", i) } // empty for 0
	for i := range uint64(keys) {
		if err := p.Add(key(i), i); err != nil {
			t.Fatal(err)
		}
	}
	var index Index
	duplicate := func(first, second uint64) error { return fmt.Errorf("%d and %d", first, second) }
	found := 0
	for n := range p.Len() {
		if err := index.Load(p, n, duplicate); err != nil {
			t.Fatal(err)
		}
		for i := range uint64(keys + 100) {
			if id, ok := index.Find(key(i)); ok && id == i {
				found++
			} else if ok {
				t.Fatalf("key %d has id %d", i, id)
			}
		}
	}
	err = p.Add(key(7), keys)
	for n := range p.Len() {
		err = errors.Join(err, index.Load(p, n, duplicate))
	}
	if found != keys || err == nil || err.Error() != "7 and 20000" {
		t.Errorf("found %d keys; %v", found, err)
	}
}
