package encoding

import (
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

// decodeStrings appends n strings of data, which must begin at first. Each is
// passed through expand, unless that is nil.
func decodeStrings(dst *Values, offsets, data []byte, size, first, n int, expand expander) (err error) {
	if len(offsets)/size <= n || uintAt(offsets, size, 0) != uint64(first) || first > len(data) {
		return fault.Corruptf("the offsets of %d strings are malformed", n)
	}
	var ends []int64
	dst.Ends, ends = extend(dst.Ends, n)
	start, shift := uint64(first), int64(len(dst.Data)-first)
	for i := range ends {
		end := uintAt(offsets, size, i+1)
		if end < start || end > uint64(len(data)) {
			return fault.Corruptf("a string spans bytes %d to %d of %d", start, end, len(data))
		}
		if expand == nil {
			ends[i] = int64(end) + shift
		} else {
			if dst.Data, err = expand(dst.Data, data[start:end]); err != nil {
				return err
			}
			ends[i] = int64(len(dst.Data))
		}
		start = end
	}
	if expand == nil {
		dst.Data = append(dst.Data, data[first:start]...)
	}
	dst.Len += n
	return nil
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
	dst = appendUint(dst, size, uint64(v.start(from)+shift))
	for _, end := range v.Ends[from:to] {
		dst = appendUint(dst, size, uint64(end+shift))
	}
	dst = append(dst, v.Data[v.start(from):v.start(to)]...)
	return padTo(dst, begin+roundUp(len(dst)-begin, size))
}
