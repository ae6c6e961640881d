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
