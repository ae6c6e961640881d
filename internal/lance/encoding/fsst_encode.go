package encoding

import (
	"slices"

	"lancekeeper/internal/lance/pb"
)

const (
	// fsstTableBytes is the one size of table that Lance reads.
	fsstTableBytes = 8 + 256*(fsstSymbolSize+1)
	fsstSlotBits   = 10
)

// fsstEncoder finds the longest symbol at a place with two look-ups and no
// search. It is safe for concurrent use once it is trained.
type fsstEncoder struct {
	symbols []symbol
	// long has symbols of three bytes and more, by a hash of the first three.
	// Of two that share a slot, the lesser gets no code.
	long   [1 << fsstSlotBits]fsstSlot
	pairs  [1 << 16]fsstStep // by the next two bytes: their symbol, else as singles
	single [1 << 8]fsstStep
}

// fsstSlot takes 32 bytes, and its step may be read as 32 bits.
type fsstSlot struct {
	mask, bytes uint64
	length      int
	step        fsstStep
	_           [3]uint16
}

// fsstStep is | bytes consumed: 8 bits | code: 8 bits |.
type fsstStep uint16

func newStep(code, consumed int) fsstStep { return fsstStep(consumed<<8 | code) }

func (s fsstStep) code() byte    { return byte(s) }
func (s fsstStep) consumed() int { return int(s >> 8) }

// written is 2 for the escape, and 0 for the step over an empty value.
func (s fsstStep) written() int { return min(s.consumed(), 1) + (int(s.code())+1)>>8 }

const fsstHashFactor = 0x9e3779b1 << 8 & (1<<32 - 1) // the shift drops the fourth byte

func slotOf(word uint64) uint32 { return uint32(word) * fsstHashFactor >> (32 - fsstSlotBits) }

// setSymbols gives codes to the first of the candidates that can have one.
func (e *fsstEncoder) setSymbols(candidates []symbol) {
	e.symbols = e.symbols[:0]
	for i := range e.long {
		e.long[i] = fsstSlot{bytes: 1} // matches nothing
	}
	for i := range e.single {
		e.single[i] = newStep(fsstEscape, 1)
	}
	for _, s := range candidates {
		step := newStep(len(e.symbols), s.length)
		switch slot := &e.long[slotOf(s.bytes)]; {
		case s.length == 1:
			e.single[s.bytes] = step
		case s.length == 2:
		case slot.mask != 0:
			continue
		default:
			*slot = fsstSlot{mask: ^uint64(0) >> (64 - 8*s.length), bytes: s.bytes, length: s.length, step: step}
		}
		if e.symbols = append(e.symbols, s); len(e.symbols) == fsstEscape {
			break
		}
	}
	for second := range 256 {
		copy(e.pairs[second<<8:], e.single[:])
	}
	for code, s := range e.symbols {
		if s.length == 2 {
			e.pairs[s.bytes] = newStep(code, 2)
		}
	}
}

// match returns the step for a word of which the first left bytes belong to the value.
func (e *fsstEncoder) match(word uint64, left int) fsstStep {
	step, slot := e.pairs[uint16(word)], &e.long[slotOf(word)]
	if step.consumed() > left {
		step = e.single[byte(word)] * fsstStep(left) // left is 1, or 0 in an empty value
	}
	if word&slot.mask == slot.bytes && slot.length <= left {
		step = slot.step
	}
	return step
}

func (e *fsstEncoder) codec(values *pb.Codec) *pb.Codec {
	table := append(make([]byte, 0, fsstTableBytes), byte(len(e.symbols)), 0, 0, 1, 'T', 'S', 'S', 'F')
	for _, s := range e.symbols {
		table = le.AppendUint64(table, s.bytes)
	}
	for _, s := range e.symbols {
		table = append(table, byte(s.length))
	}
	return &pb.Codec{Kind: &pb.Codec_Fsst_{Fsst: &pb.Codec_Fsst{SymbolTable: table[:fsstTableBytes], Values: values}}}
}

// readableByWords returns data with room to read a word at any of its bytes, and at its end.
func readableByWords(data []byte) []byte { return slices.Grow(data, fsstSymbolSize) }

// fsstLane is a range of values being compressed. Each step waits for the one
// before it, so several lanes advance in turn and the processor overlaps them.
type fsstLane struct{ value, in, out, endValue int }

const (
	fsstLanes = 3
	// fsstLaneBytes keeps the lanes' input and output in the processor's cache.
	fsstLaneBytes = 16 << 10
)

// compress sets dst to the compressed values of src.
func (e *fsstEncoder) compress(dst, src *Values) {
	dst.reset()
	// Room for the usual case at once: growing by steps would allocate five times as much.
	dst.Data, dst.Ends = withRoom(dst.Data, len(src.Data)/2), withRoom(dst.Ends, src.Len+src.Len/8)
	dst.Ends, _ = extend(dst.Ends, src.Len)
	dst.Len = src.Len
	in := readableByWords(src.Data)[:len(src.Data)+fsstSymbolSize]
	for value := 0; value < src.Len; {
		// Each lane gets the room for its worst case; the gaps are closed afterwards.
		var starts [fsstLanes]fsstLane
		room := len(dst.Data)
		for i := range starts {
			from := src.start(value)
			more, _ := slices.BinarySearch(src.Ends[value:], from+fsstLaneBytes)
			end := min(value+more+1, src.Len)
			starts[i] = fsstLane{value, int(from), room, end}
			value, room = end, room+2*int(src.start(end)-from)+2
		}
		out := slices.Grow(dst.Data, room-len(dst.Data))[:room]
		e.runLanes(starts, out, in, dst.Ends, src.Ends)
		dst.Data = out[:len(dst.Data)]
		for _, lane := range starts {
			if ends := dst.Ends[lane.value:lane.endValue]; len(ends) > 0 {
				gap := int64(lane.out - len(dst.Data))
				dst.Data = append(dst.Data, out[lane.out:ends[len(ends)-1]]...)
				for i := range ends {
					ends[i] -= gap
				}
			}
		}
	}
}

func (e *fsstEncoder) runLanes(all [fsstLanes]fsstLane, out, in []byte, outEnds, inEnds []int64) {
	for lanes := all[:]; ; {
		lanes = slices.DeleteFunc(lanes, func(l fsstLane) bool { return l.value == l.endValue })
		if len(lanes) == 0 {
			return
		}
		// A step ends at most one value and takes at most one symbol.
		steps := len(in) + len(inEnds)
		for _, l := range lanes {
			steps = min(steps, max(l.endValue-l.value, (int(inEnds[l.endValue-1])-l.in)/fsstSymbolSize))
		}
		advanceLanes(e, lanes, steps, out, in, outEnds, inEnds)
	}
}

func advanceLanesPortably(e *fsstEncoder, lanes []fsstLane, steps int, out, in []byte, outEnds, inEnds []int64) {
	for range steps {
		for i := range lanes {
			l := &lanes[i]
			word, left := le.Uint64(in[l.in:]), int(inEnds[l.value])-l.in
			step := e.match(word, left)
			// The byte after the code counts only if that is the escape.
			le.PutUint16(out[l.out:], uint16(step.code())|uint16(word)<<8)
			l.in, l.out = l.in+step.consumed(), l.out+step.written()
			outEnds[l.value] = int64(l.out)
			if step.consumed() == left {
				l.value++
			}
		}
	}
}
