package encoding

import (
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
)

// A mini-block page may keep its distinct values in a block of their own. Its
// chunks then hold unsigned indices into that block.
type dictionary struct {
	buffer    Buffer
	decode    blockDecoder
	items     int
	indexSize int
}

func openDictionary(d *pb.MiniBlockLayout, s *Shape, buffer Buffer) (*dictionary, error) {
	if items := d.GetDictionaryItems(); items > maxEntries || !plausibleCount(items, buffer.Size) {
		return nil, fault.Corruptf("a dictionary of %d items in %d bytes", items, buffer.Size)
	}
	indices := d.GetValues()
	if general := indices.GetGeneral(); general != nil {
		indices = general.GetValues()
	}
	bits := max(indices.GetFlat().GetBits(), indices.GetInlineBitpacking().GetBits(),
		indices.GetByteStreamSplit().GetValues().GetFlat().GetBits(),
		indices.GetRle().GetValues().GetFlat().GetBits())
	if bits > 64 || !isWordSize(int(bits/8)) {
		return nil, refuse(indices)
	}
	decode, err := newBlockDecoder(d.GetDictionary(), s)
	return &dictionary{buffer, decode, int(d.GetDictionaryItems()), int(bits / 8)}, err
}

func (d *dictionary) load() (*Values, error) {
	src, err := d.buffer.ReadAll()
	if err != nil {
		return nil, err
	}
	items := &Values{}
	return items, d.decode(items, src, d.items)
}

// gather appends the items that indices name.
func (d *dictionary) gather(dst *Values, s *Shape, items *Values, indices []byte) error {
	n, width := len(indices)/d.indexSize, s.ValueBytes()
	for i := range n {
		index := uintAt(indices, d.indexSize, i)
		switch {
		case index >= uint64(items.Len):
			return fault.Corruptf("index %d into a dictionary of %d items", index, items.Len)
		case len(dst.Data) > maxRepeatedBytes:
			return errHugeRow
		case s.Kind == Variable:
			dst.Data = append(dst.Data, items.bytesAt(int(index))...)
			dst.Ends = append(dst.Ends, int64(len(dst.Data)))
		case width == 8:
			dst.Data = le.AppendUint64(dst.Data, le.Uint64(items.Data[8*index:]))
		default:
			dst.Data = append(dst.Data, items.Data[int(index)*width:][:width]...)
		}
	}
	dst.Len += n
	return nil
}

// splitDictionary returns the distinct values, and for each value its index in s.KeyBytes.
func splitDictionary(s *Shape, v *Values) (items, indices *Values) {
	items, indices = &Values{}, &Values{Len: v.Len, Data: make([]byte, 0, v.Len*s.KeyBytes+8)}
	known := map[string]int{}
	for i := range v.Len {
		index, ok := known[string(v.At(s, i))]
		if !ok {
			index, known[string(v.At(s, i))] = items.Len, items.Len
			items.appendRange(s, v, i, i+1)
		}
		indices.Data = appendUint(indices.Data, s.KeyBytes, uint64(index))
	}
	return items, indices
}

func encodeBlock(s *Shape, v *Values) (*pb.Codec, []byte) {
	if s.Kind != Variable {
		return flatCodec(8 * s.ItemBytes), v.Data
	}
	size := s.OffsetBytes
	block := appendUint(appendUint(nil, size, uint64(8*size)), size, uint64((2+v.Len+1)*size))
	for i := range v.Len + 1 {
		block = appendUint(block, size, uint64(v.start(i)))
	}
	return variableCodec(s), append(block, v.Data...)
}
