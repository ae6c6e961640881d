package encoding

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync"
)

// Training follows the FSST paper (Boncz, Neumann and Leis, 2020): compress a
// sample, count the symbols used and their adjacent pairs, keep the 255 that
// cover the most bytes, and repeat. Symbols double in length each round.

const (
	fsstRounds      = 5
	fsstSampleBytes = 32 << 10
	// fsstLeastCount is how often a candidate must be seen in the sample.
	fsstLeastCount = 3
	// fsstProbeBytes is enough to tell how well a table does.
	fsstProbeBytes = 4 << 10
	fsstPieceBytes = 256 // of one value in the sample
	// A token is a code, or 256 plus an escaped byte.
	fsstTokens = 512
)

type symbol struct {
	bytes  uint64
	length int
}

func (s symbol) followedBy(next symbol) symbol {
	return symbol{s.bytes | next.bytes<<(8*s.length), min(s.length+next.length, fsstSymbolSize)}
}

// sampleText picks pieces of values all over a page, weighted by their size.
// The pieces have room for a whole word to be read at their last byte.
func sampleText(v *Values, bytes int) (sample [][]byte) {
	random := rand.NewPCG(uint64(v.Len), uint64(bytes))
	data := readableByWords(v.Data)
	for size := 0; size < min(bytes, len(v.Data)/4); {
		at := int64(random.Uint64() % uint64(len(v.Data)))
		i, _ := slices.BinarySearch(v.Ends, at+1)
		from := at - (at-v.start(i))%fsstPieceBytes
		piece := data[from:min(v.Ends[i], from+fsstPieceBytes)]
		sample, size = append(sample, piece), size+len(piece)
	}
	return sample
}

type fsstCounts struct {
	singles [fsstTokens]int
	pairs   [fsstTokens * fsstTokens]uint16
	seen    []int32 // the pairs above zero
}

var fsstCounters = sync.Pool{New: func() any { return new(fsstCounts) }}

func trainFSST(sample [][]byte) *fsstEncoder {
	counts := fsstCounters.Get().(*fsstCounts)
	defer fsstCounters.Put(counts)
	e := &fsstEncoder{}
	e.setSymbols(nil)
	gains := make(map[symbol]int, 2*fsstTokens)
	for round := 1; round <= fsstRounds; round++ {
		// The early rounds only find candidates, so a part of the sample will do.
		for _, piece := range sample[:ceilDiv(len(sample)*round, fsstRounds)] {
			counts.add(e, piece, round < fsstRounds)
		}
		clear(gains)
		counts.drainInto(gains, e)
		e.setSymbols(byGain(gains))
	}
	return e
}

func (c *fsstCounts) add(e *fsstEncoder, piece []byte, withPairs bool) {
	for previous := -1; len(piece) > 0; {
		step := e.match(le.Uint64(piece[:fsstSymbolSize]), len(piece))
		token, firstByte := int(step.code()), 256+int(piece[0])
		if token == fsstEscape {
			token = firstByte
		} else if step.consumed() > 1 {
			c.singles[firstByte]++ // so that a symbol can lose its place to its parts
		}
		c.singles[token]++
		if pair := previous*fsstTokens + token; withPairs && previous >= 0 {
			if c.pairs[pair]++; c.pairs[pair] == 1 {
				c.seen = append(c.seen, int32(pair))
			}
		}
		previous, piece = token, piece[step.consumed():]
	}
}

// drainInto credits each candidate seen often enough with the bytes that
// it would cover, and resets the counts.
func (c *fsstCounts) drainInto(gains map[symbol]int, e *fsstEncoder) {
	symbolOf := func(token int) symbol {
		if token >= 256 {
			return symbol{uint64(token - 256), 1}
		}
		return e.symbols[token]
	}
	for token, count := range c.singles {
		if count == 0 {
			continue
		}
		s := symbolOf(token)
		if s.length == 1 {
			count *= 8 // a byte without a code costs two
		}
		if count >= fsstLeastCount {
			gains[s] += count * s.length
		}
	}
	for _, pair := range c.seen {
		if count := int(c.pairs[pair]); count >= fsstLeastCount {
			if first := symbolOf(int(pair / fsstTokens)); first.length < fsstSymbolSize {
				joined := first.followedBy(symbolOf(int(pair % fsstTokens)))
				gains[joined] += count * joined.length
			}
		}
		c.pairs[pair] = 0
	}
	c.singles, c.seen = [fsstTokens]int{}, c.seen[:0]
}

func byGain(gains map[symbol]int) []symbol {
	type candidate struct {
		symbol
		gain int
	}
	ranked := make([]candidate, 0, len(gains))
	for s, gain := range gains {
		ranked = append(ranked, candidate{s, gain})
	}
	slices.SortFunc(ranked, func(a, b candidate) int {
		if a.gain != b.gain {
			return b.gain - a.gain
		}
		return cmp.Or(cmp.Compare(a.bytes, b.bytes), a.length-b.length)
	})
	symbols := make([]symbol, len(ranked))
	for i, c := range ranked {
		symbols[i] = c.symbol
	}
	return symbols
}

// ratioOn returns the compressed size of a sample over its plain size.
func (e *fsstEncoder) ratioOn(sample [][]byte) float64 {
	plain, compressed := 0, 0
	for _, piece := range sample {
		for plain += len(piece); len(piece) > 0; {
			step := e.match(le.Uint64(piece[:fsstSymbolSize]), len(piece))
			compressed, piece = compressed+step.written(), piece[step.consumed():]
		}
	}
	return float64(compressed) / float64(plain)
}

// isNoise reports whether all bytes are about as common, as in digests and compressed data.
func isNoise(sample [][]byte) bool {
	var counts [256]int
	total := 0
	for _, piece := range sample {
		for _, b := range piece {
			counts[b]++
		}
		total += len(piece)
	}
	return slices.Max(counts[:]) < 4*total/len(counts)
}
