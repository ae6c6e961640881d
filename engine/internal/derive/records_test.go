package derive

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"lancekeeper/internal/spill"
)

type countingReader struct {
	*bytes.Reader
	read int
}

func (c *countingReader) ReadAt(p []byte, at int64) (int, error) {
	c.read += len(p)
	return c.Reader.ReadAt(p, at)
}

// sortedFile spills often, as its budget is tiny.
func sortedFile(t *testing.T, records []record) []byte {
	t.Helper()
	s := &sorter{spilled: spill.NewSorter(t.TempDir(), 1<<14)}
	defer s.spilled.Close()
	for _, r := range records {
		if err := s.addByKey(r); err != nil {
			t.Fatal(err)
		}
	}
	var out bytes.Buffer
	if count, err := s.writeTo(&out, nil); err != nil || count != int64(len(records)) {
		t.Fatalf("wrote %d of %d records: %v", count, len(records), err)
	}
	return out.Bytes()
}

func TestFindRecordsFindsExactlyTheKeys(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 60 {
		// Few distinct keys, or a narrow range of them, defeat the guess of where a key lies.
		distinct := make([]uint64, 1+rng.IntN(1<<rng.IntN(14)))
		shift := rng.IntN(2) * rng.IntN(60)
		for i := range distinct {
			distinct[i] = rng.Uint64() >> shift
		}
		records := make([]record, rng.IntN(1<<rng.IntN(14)))
		for i := range records {
			records[i] = record{key: hash{Hi: distinct[rng.IntN(len(distinct))], Lo: rng.Uint64N(2)}, address: uint64(i), kind: ready}
		}
		keys := append(slices.Clone(distinct[:rng.IntN(len(distinct)+1)]), rng.Uint64())
		slices.Sort(keys)
		keys = slices.Compact(keys)

		var got, want []uint64
		for _, r := range records {
			if _, isWanted := slices.BinarySearch(keys, r.key.Hi); isWanted {
				want = append(want, r.address)
			}
		}
		err := findRecords(bytes.NewReader(sortedFile(t, records)), int64(len(records)), keys, func(at int, r record) {
			if got = append(got, r.address); keys[at] != r.key.Hi || r != records[r.address] {
				t.Fatalf("key %d got %+v", keys[at], r)
			}
		})
		if slices.Sort(got); err != nil || !slices.Equal(got, want) {
			t.Fatalf("found %d records, want %d: %v", len(got), len(want), err)
		}
	}
}

func TestFindingOneKeyReadsLittle(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	records := make([]record, 50_000)
	for i := range records {
		records[i].key.Hi = rng.Uint64()
	}
	data := sortedFile(t, records)
	f, found := &countingReader{Reader: bytes.NewReader(data)}, 0
	const lookups = 100
	for _, r := range records[:lookups] {
		if err := findRecords(f, int64(len(records)), []uint64{r.key.Hi}, func(int, record) { found++ }); err != nil {
			t.Fatal(err)
		}
	}
	if each := f.read / recordSize / lookups; found != lookups || each > 16 {
		t.Errorf("found %d of %d keys, and read %d records for each", found, lookups, each)
	}

	for _, damaged := range [][]byte{data[:len(data)/2], make([]byte, len(data))} {
		if err := readRecords(bytes.NewReader(damaged), 0, int64(len(records)), func(record) error { return nil }); !errors.Is(err, errDamaged) {
			t.Errorf("a damaged file gave %v", err)
		}
	}
}
