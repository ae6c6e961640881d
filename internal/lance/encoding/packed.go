package encoding

import (
	"math"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
)

// A packed struct stores a row's members side by side, without nulls:
//
//	| fixed member | length | bytes of a variable member | ... |
//
// In a Batch each row is one Variable value of that form, with u32 lengths and
// nothing compressed. The row of a null struct may be empty.

// checkFixedMembers returns the size of a row whose members have these widths.
func checkFixedMembers(s *Shape, bits []uint64) (rowBytes int, err error) {
	if len(bits) != len(s.Members) {
		return 0, fault.Corruptf("%d packed members in a field of %d", len(bits), len(s.Members))
	}
	for i, size := range s.Members {
		if size == 0 || bits[i] != uint64(8*size) {
			return 0, fault.Corruptf("a packed member of %d bits does not fit its type", bits[i])
		}
		rowBytes += size
	}
	return rowBytes, nil
}

func appendFixedRows(dst *Values, src []byte, rowBytes, n int) error {
	if len(src) != n*rowBytes {
		return fault.Corruptf("%d packed rows take %d bytes, not %d", n, n*rowBytes, len(src))
	}
	for i := range n {
		dst.Data = append(dst.Data, src[i*rowBytes:][:rowBytes]...)
		dst.endValue()
	}
	return nil
}

func newPackedChunkDecoder(codec *pb.Codec_PackedStruct, s *Shape) (chunkDecoder, error) {
	rowBytes, err := checkFixedMembers(s, codec.GetMemberBits())
	if err == nil {
		_, err = flatBits(codec.GetValues())
	}
	return chunkDecoder{1, 1, func(dst *Values, buffers [][]byte, n int) error {
		return appendFixedRows(dst, buffers[0], rowBytes, n)
	}}, err
}

// storedMember is a member of a zipped row. It has a size or a length.
type storedMember struct {
	size, lengthBytes int
	expand            expander
}

// newPackedExpander returns what turns a zipped row into a Batch's.
func newPackedExpander(codec *pb.Codec_VariablePackedStruct, s *Shape) (expander, error) {
	if len(codec.GetMembers()) != len(s.Members) {
		return nil, fault.Corruptf("%d packed members in a field of %d", len(codec.GetMembers()), len(s.Members))
	}
	members := make([]storedMember, len(s.Members))
	for i, m := range codec.GetMembers() {
		var err error
		if members[i], err = parseMember(m, s.Members[i]); err != nil {
			return nil, err
		}
	}
	return func(dst, src []byte) (_ []byte, err error) {
		for _, m := range members {
			size := uint64(m.size)
			if m.lengthBytes > 0 && len(src) >= m.lengthBytes {
				size, src = uintAt(src, m.lengthBytes, 0), src[m.lengthBytes:]
			} else if m.lengthBytes > 0 {
				size = math.MaxUint64
			}
			if size > uint64(len(src)) {
				return nil, fault.Corruptf("a packed row is cut short")
			}
			if at := len(dst); m.lengthBytes == 0 {
				dst = append(dst, src[:size]...)
			} else if dst, err = m.expand(le.AppendUint32(dst, 0), src[:size]); err != nil {
				return nil, err
			} else {
				le.PutUint32(dst[at:], uint32(len(dst)-at-4))
			}
			src = src[size:]
		}
		if len(src) > 0 {
			return nil, fault.Corruptf("a packed row is longer than its members")
		}
		return dst, nil
	}, nil
}

func parseMember(m *pb.Codec_VariablePackedStruct_Member, size int) (member storedMember, err error) {
	codec := m.GetCodec()
	if size > 0 {
		for codec.GetFixedSizeList() != nil && !codec.GetFixedSizeList().GetHasValidity() {
			codec = codec.GetFixedSizeList().GetValues()
		}
		if _, err = flatBits(codec); err == nil && m.GetValueBits() != uint64(8*size) {
			err = fault.Corruptf("a packed member of %d bits does not fit its type", m.GetValueBits())
		}
		return storedMember{size: size}, err
	}
	if bits := m.GetLengthBits(); bits != 32 && bits != 64 {
		return member, fault.Corruptf("a packed member with lengths of %d bits", bits)
	}
	member.lengthBytes = int(m.GetLengthBits() / 8)
	member.expand, _, err = newStringExpander(codec, &Shape{Kind: Variable})
	return member, err
}

func packedCodec(s *Shape) *pb.Codec {
	packed := &pb.Codec_VariablePackedStruct{}
	for _, size := range s.Members {
		member := &pb.Codec_VariablePackedStruct_Member{
			Codec: flatCodec(8 * size), Width: &pb.Codec_VariablePackedStruct_Member_ValueBits{ValueBits: uint64(8 * size)},
		}
		if size == 0 {
			member.Codec, member.Width = variableCodec(&Shape{OffsetBytes: 4}), &pb.Codec_VariablePackedStruct_Member_LengthBits{LengthBits: 32}
		}
		packed.Members = append(packed.Members, member)
	}
	return &pb.Codec{Kind: &pb.Codec_VariablePackedStruct_{VariablePackedStruct: packed}}
}

// Unpack splits the rows of a packed struct into the values of its members.
func Unpack(s *Shape, rows *Values) []Values {
	members := make([]Values, len(s.Members))
	for i := range rows.Len {
		row := rows.bytesAt(i)
		for m, size := range s.Members {
			member := &members[m]
			switch {
			case len(row) == 0:
				member.Data = padTo(member.Data, len(member.Data)+size)
			case size == 0:
				end := 4 + int(le.Uint32(row))
				member.Data, row = append(member.Data, row[4:end]...), row[end:]
			default:
				member.Data, row = append(member.Data, row[:size]...), row[size:]
			}
			if member.Len++; size == 0 {
				member.Ends = append(member.Ends, int64(len(member.Data)))
			}
		}
	}
	return members
}
