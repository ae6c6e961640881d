package encoding

import (
	"slices"
	"sync"

	"lancekeeper/internal/lance/fault"
)

// FSST replaces frequent strings of up to 8 bytes by one-byte codes. Code 255
// says that the next byte stands for itself. The table is:
//
//	| n: u8 | 2 bytes | on: u8 | "TSSF" | n symbols of 8 bytes | n lengths: u8 | padding |
//
// When it is not on, values are stored as they are.

const (
	fsstEscape     = 255
	fsstSymbolSize = 8
)

type fsstTable struct {
	on      bool
	symbols [256]uint64
	lengths [256]uint8 // 0 for a code without a symbol
}

func parseFSST(src []byte) (*fsstTable, error) {
	if len(src) < 8 || string(src[4:8]) != "TSSF" || len(src) < 8+int(src[0])*(fsstSymbolSize+1) {
		return nil, fault.Corruptf("the FSST table is malformed")
	}
	t, n := &fsstTable{on: src[3]&1 != 0}, int(src[0])
	if !t.on {
		return t, nil
	}
	for code := range n {
		t.symbols[code] = uintAt(src[8:], fsstSymbolSize, code)
		t.lengths[code] = src[8+n*fsstSymbolSize+code]
		if t.lengths[code] > fsstSymbolSize {
			return nil, fault.Corruptf("an FSST symbol of %d bytes", t.lengths[code])
		}
	}
	return t, nil
}

// expansion is the most bytes that one code yields.
func (t *fsstTable) expansion() int { return max(1, int(slices.Max(t.lengths[:]))) }

// expand appends the value that codes stand for.
func (t *fsstTable) expand(dst, codes []byte) ([]byte, error) {
	if !t.on {
		return append(dst, codes...), nil
	}
	// Each symbol is stored whole and the next overwrites its excess.
	at := len(dst)
	dst, _ = extend(dst, fsstSymbolSize*len(codes))
	for i := 0; i < len(codes); i++ {
		code := codes[i]
		if length := t.lengths[code]; length > 0 {
			le.PutUint64(dst[at:], t.symbols[code])
			at += int(length)
			continue
		}
		if i++; code != fsstEscape || i == len(codes) {
			return nil, fault.Corruptf("FSST code %d has no meaning here", code)
		}
		dst[at] = codes[i]
		at++
	}
	return dst[:at], nil
}

var fsstPlaces = sync.Pool{New: func() any { return new([]int64) }}

// expandAll appends values that lie back to back in codes, and turns their ends
// there into their ends in dst. One loop over all the codes spares a
// mispredicted branch for each value.
func (t *fsstTable) expandAll(dst, codes []byte, ends []int64) ([]byte, error) {
	scratch := fsstPlaces.Get().(*[]int64)
	defer fsstPlaces.Put(scratch)
	*scratch, _ = extend((*scratch)[:0], len(codes)+1)
	places := *scratch // where each code's bytes start; -1 inside an escape
	if room := fsstSymbolSize * len(codes); cap(dst)-len(dst) < room {
		room = fsstSymbolSize
		for _, code := range codes {
			room += max(1, int(t.lengths[code]))
		}
		dst = slices.Grow(dst, room)
	}
	out, at := dst[:cap(dst)], len(dst)
	for i := 0; ; i += 2 {
		var taken int
		taken, at = expandSymbols(t, out, at, codes[i:], places[i:])
		i += taken
		if places[i] = int64(at); i == len(codes) {
			break
		}
		if codes[i] != fsstEscape || i+1 == len(codes) {
			return nil, fault.Corruptf("FSST code %d has no meaning here", codes[i])
		}
		out[at], places[i+1] = codes[i+1], -1
		at++
	}
	for i, end := range ends {
		if ends[i] = places[end]; ends[i] < 0 {
			return nil, fault.Corruptf("a value ends inside an FSST escape")
		}
	}
	return out[:at], nil
}

// expandSymbolsPortably stops at the first code without a symbol.
func expandSymbolsPortably(t *fsstTable, out []byte, at int, codes []byte, places []int64) (taken, end int) {
	places = places[:len(codes)]
	for i, code := range codes {
		length := t.lengths[code]
		if length == 0 {
			return i, at
		}
		places[i] = int64(at)
		le.PutUint64(out[at:at+fsstSymbolSize:len(out)], t.symbols[code])
		at += int(length)
	}
	return len(codes), at
}
