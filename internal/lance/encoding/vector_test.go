package encoding

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func randomWords(random *rand.Rand, n, size, width int) (words []byte) {
	for range n {
		words = appendUint(words, size, random.Uint64()>>(64-width))
	}
	return words
}

func TestBitPackingAgreesWithItsPortableTwin(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, size := range []int{1, 2, 4, 8} {
		for width := range 8*size + 1 {
			words := randomWords(random, groupLen, size, width)
			// Junk, and a guard beyond the end.
			fast, portable := bytes.Repeat([]byte{0xaa}, packedBytes(width)+128), bytes.Repeat([]byte{0xaa}, packedBytes(width)+128)
			packGroup(fast[:packedBytes(width)], words, size, width)
			packPortably(portable[:packedBytes(width)], words, size, width)
			if !bytes.Equal(fast, portable) {
				t.Errorf("packing %d of %d bits differs", width, 8*size)
			}
			for _, unpack := range []func(dst, src []byte, size, width int){unpackGroup, unpackPortably} {
				back := bytes.Repeat([]byte{0xaa}, len(words))
				if unpack(back, portable[:packedBytes(width)], size, width); !bytes.Equal(back, words) {
					t.Errorf("unpacking %d of %d bits differs", width, 8*size)
				}
			}
		}
	}
}

// randomText has empty values, rare bytes, and symbols that would span two values.
func randomText(random *rand.Rand, n, mostWords int) *Values {
	words := append(strings.Fields("a the lance keeper größe columns 0 17 \xff \x00\x00\x00"), " ", "\x00")
	v := &Values{}
	for range n {
		for range random.IntN(mostWords + 1) {
			if v.Data = append(v.Data, words[random.IntN(len(words))]...); random.IntN(50) == 0 {
				v.Data = append(v.Data, byte(random.Uint32()))
			}
		}
		v.endValue()
	}
	v.Data = slices.Clip(v.Data)
	return v
}

func TestFSSTAgreesWithItsPortableTwinAndExpands(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, shape := range [][2]int{{3, 50}, {20_000, 1}, {9000, 12}, {40, 9000}} {
		// Trained on other text, as a table that is kept from page to page is.
		e, plain := trainFSST(sampleText(randomText(random, 2000, 12), fsstSampleBytes)), randomText(random, shape[0], shape[1])
		var fast Values
		e.compress(&fast, plain)

		lane, portable := []fsstLane{{endValue: plain.Len}}, Values{Data: make([]byte, 2*len(plain.Data)+2), Ends: make([]int64, plain.Len)}
		for in := append(slices.Clone(plain.Data), "overhang"...); lane[0].value < plain.Len; {
			advanceLanesPortably(e, lane, 1, portable.Data, in, portable.Ends, plain.Ends)
		}
		if !bytes.Equal(fast.Data, portable.Data[:lane[0].out]) || !slices.Equal(fast.Ends, portable.Ends) {
			t.Fatalf("%v: the twins differ", shape)
		}

		table, err := parseFSST(e.codec(nil).GetFsst().GetSymbolTable())
		if err != nil {
			t.Fatal(err)
		}
		back, err := table.expandAll(nil, fast.Data, fast.Ends)
		if err != nil || !bytes.Equal(back, plain.Data) || !slices.Equal(fast.Ends, plain.Ends) {
			t.Errorf("%v: expanded to other values: %v", shape, err)
		}
	}
}

func TestExpandingAgreesWithItsPortableTwin(t *testing.T) {
	random, table := rand.New(rand.NewPCG(5, 6)), &fsstTable{on: true}
	for code := range 240 {
		table.symbols[code], table.lengths[code] = random.Uint64(), uint8(1+random.IntN(fsstSymbolSize))
	}
	for n := range 2000 {
		codes := randomWords(random, n%23, 1, 8)
		run := func(expand func(*fsstTable, []byte, int, []byte, []int64) (int, int)) string {
			out, places := make([]byte, 3+fsstSymbolSize*(len(codes)+1)), make([]int64, len(codes)+1)
			taken, end := expand(table, out, 3, codes, places)
			return fmt.Sprintf("%d %d %x %d", taken, end, out, places)
		}
		if fast, portable := run(expandSymbols), run(expandSymbolsPortably); fast != portable {
			t.Fatalf("%v: got %s, want %s", codes, fast, portable)
		}
	}
}

func TestAValueMayNotEndInsideAnEscape(t *testing.T) {
	if _, err := (&fsstTable{on: true}).expandAll(nil, []byte{fsstEscape, 'a'}, []int64{1, 2}); err == nil {
		t.Error("it was accepted")
	}
}

func BenchmarkBitPacking(b *testing.B) {
	for name, run := range map[string]func(dst, src []byte, size, width int){
		"pack": packGroup, "pack portably": packPortably, "unpack": unpackGroup, "unpack portably": unpackPortably,
	} {
		for _, size := range []int{4, 8} {
			b.Run(fmt.Sprintf("%s/%d bytes", name, size), func(b *testing.B) {
				src, dst := randomWords(rand.New(rand.NewPCG(1, 2)), groupLen, size, 17), make([]byte, groupLen*size)
				b.SetBytes(int64(len(src)))
				for b.Loop() {
					run(dst, src, size, 17)
				}
			})
		}
	}
}
