package encoding

import "golang.org/x/sys/cpu"

// The routines in vector_amd64.s check no bounds: their callers do.

var hasAVX2 = cpu.X86.HasAVX2

//go:noescape
func unpackAVX2(dst, src *byte, rowOffsets *[64]uint16, wordBits, width int)

//go:noescape
func packAVX2(dst, src *byte, rowOffsets *[64]uint16, wordBits, width int)

//go:noescape
func advanceLanesAMD64(e *fsstEncoder, lanes *[fsstLanes]fsstLane, out, in *byte, outEnds, inEnds *int64, steps int)

// expandSymbols is expandSymbolsPortably. It relies on expandAll for the room in out and places.
//
//go:noescape
func expandSymbols(t *fsstTable, out []byte, at int, codes []byte, places []int64) (taken, end int)

// rowOffsets has, for each size of word, the byte at which each row of a group starts.
var rowOffsets = func() (offsets [9][64]uint16) {
	for size := range offsets {
		for row := range 8 * size {
			offsets[size][row] = uint16(rowStart(row) * size)
		}
	}
	return offsets
}()

func unpackGroup(dst, src []byte, size, width int) {
	if !hasAVX2 || size == 1 || width == 0 {
		unpackPortably(dst, src, size, width)
		return
	}
	_, _ = dst[groupLen*size-1], src[packedBytes(width)-1]
	unpackAVX2(&dst[0], &src[0], &rowOffsets[size], 8*size, width)
}

func packGroup(dst, src []byte, size, width int) {
	if !hasAVX2 || size == 1 || width == 0 {
		packPortably(dst, src, size, width)
		return
	}
	_, _ = dst[packedBytes(width)-1], src[groupLen*size-1]
	packAVX2(&dst[0], &src[0], &rowOffsets[size], 8*size, width)
}

// advanceLanes relies on compress for the room, and on runLanes for the steps.
func advanceLanes(e *fsstEncoder, lanes []fsstLane, steps int, out, in []byte, outEnds, inEnds []int64) {
	// The routine always runs three. Copies of a lane write the same bytes to the same places.
	three := [fsstLanes]fsstLane{lanes[0], lanes[0], lanes[0]}
	copy(three[:], lanes)
	advanceLanesAMD64(e, &three, &out[0], &in[0], &outEnds[0], &inEnds[0], steps)
	copy(lanes, three[:])
}
