package encoding

import (
	"math"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
)

// Byte strings are stored behind n+1 offsets of 4 or 8 bytes:
//
//	in a chunk:  | offsets from the buffer's start | bytes | padding to an offset |
//	as a block:  | bits an offset | start of the bytes | offsets from 0 | bytes |
//
// The two header words of a block are as wide as an offset.

// offsetSize returns the bytes of one offset.
func offsetSize(codec *pb.Codec, s *Shape) (int, error) {
	variable := codec.GetVariable()
	switch {
	case variable == nil:
		return 0, refuse(codec)
	case variable.GetCompression() != nil:
		return 0, fault.Unsupportedf("buffer compression inside the variable encoding")
	case s.Kind != Variable || s.Members != nil:
		return 0, fault.Corruptf("byte strings in a column of fixed width")
	}
	bits, err := flatBits(variable.GetOffsets())
	if err == nil && bits != 32 && bits != 64 {
		err = fault.Corruptf("offsets of %d bits", bits)
	}
	return int(bits / 8), err
}

func variableCodec(s *Shape) *pb.Codec {
	return &pb.Codec{Kind: &pb.Codec_Variable_{Variable: &pb.Codec_Variable{Offsets: flatCodec(8 * s.OffsetBytes)}}}
}

// decodeStrings appends n strings of data, which must begin at first. They are
// expanded by table, unless that is nil.
func decodeStrings(dst *Values, offsets, data []byte, size, first, n int, table *fsstTable) (err error) {
	if len(offsets)/size <= n || uintAt(offsets, size, 0) != uint64(first) || first > len(data) {
		return fault.Corruptf("the offsets of %d strings are malformed", n)
	}
	shift := int64(-first)
	if table == nil {
		shift += int64(len(dst.Data))
	}
	var ends []int64
	var last uint64
	if dst.Ends, ends = extend(dst.Ends, n); size == 4 {
		last = readOffsets(ends, wordsOf[uint32](offsets), shift)
	} else {
		last = readOffsets(ends, wordsOf[uint64](offsets), shift)
	}
	if last > uint64(len(data)) {
		return fault.Corruptf("the offsets of %d strings are out of order or beyond their %d bytes", n, len(data))
	}
	if dst.Len += n; table == nil {
		dst.Data = append(dst.Data, data[first:last]...)
		return nil
	}
	dst.Data, err = table.expandAll(dst.Data, data[first:last], ends)
	return err
}

// readOffsets shifts the offsets after the first into ends. It returns the last
// of them as it is, or the largest number if one is below the one before.
func readOffsets[T word](ends []int64, offsets []T, shift int64) uint64 {
	last := offsets[0]
	for i, end := range offsets[1:][:len(ends)] {
		if end < last {
			return math.MaxUint64
		}
		ends[i], last = int64(end)+shift, end
	}
	return uint64(last)
}

func decodeStringBlock(dst *Values, src []byte, size, n int) error {
	start := (2 + n + 1) * size
	if len(src) < start || uintAt(src, size, 0) != uint64(8*size) || uintAt(src, size, 1) != uint64(start) {
		return fault.Corruptf("the header of a block of %d strings is malformed", n)
	}
	return decodeStrings(dst, src[2*size:start], src[start:], size, 0, n, nil)
}

func appendStringChunk(dst []byte, v *Values, size, from, to int) []byte {
	begin := len(dst)
	shift := int64((to-from+1)*size) - v.start(from)
	dst, offsets := extend(appendUint(dst, size, uint64(v.start(from)+shift)), (to-from)*size)
	if size == 4 {
		putOffsets(wordsOf[uint32](offsets), v.Ends[from:to], shift)
	} else {
		putOffsets(wordsOf[uint64](offsets), v.Ends[from:to], shift)
	}
	dst = append(dst, v.Data[v.start(from):v.start(to)]...)
	return padTo(dst, begin+roundUp(len(dst)-begin, size))
}

func putOffsets[T word](dst []T, ends []int64, shift int64) {
	for i, end := range ends[:len(dst)] {
		dst[i] = T(end + shift)
	}
}
