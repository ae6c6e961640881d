package encoding

import (
	"bytes"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
)

// flat is the plain form of scalars and vectors. For n values it has a buffer
// for each depth of the vector that holds nulls, then one for the items:
//
//	| validity: a bit an element | ... | items |
//
// Booleans take a bit each, except as full-zip scalars, where they take a byte.
type flat struct {
	shape    *Shape
	nullable []int // the depths that have a validity buffer
	itemBits int   // 0 if every item is null and none is stored
}

func parseFlat(codec *pb.Codec, s *Shape) (*flat, error) {
	f := &flat{shape: s}
	for depth, dim := range s.Dims {
		vector := codec.GetFixedSizeList()
		if vector == nil {
			return nil, refuse(codec)
		}
		if vector.GetItemsPerValue() != uint64(dim) {
			return nil, fault.Corruptf("vectors of %d items in a column of %d", vector.GetItemsPerValue(), dim)
		}
		if vector.GetHasValidity() {
			f.nullable = append(f.nullable, depth)
		}
		codec = vector.GetValues()
		if c := codec.GetConstant(); c != nil && c.Value == nil && vector.GetHasValidity() {
			return f, nil
		}
	}
	bits, err := flatBits(codec)
	if err != nil {
		return nil, err
	}
	if s.ItemBytes == 0 || (bits != uint64(8*s.ItemBytes) && (s.Kind != Bool || bits != 1)) {
		return nil, fault.Corruptf("items of %d bits do not fit the column's type", bits)
	}
	f.itemBits = int(bits)
	return f, nil
}

// chooseFlat returns the form in which to store v.
func chooseFlat(s *Shape, v *Values) *flat {
	f := &flat{shape: s, itemBits: 8 * s.ItemBytes}
	if s.Kind == Bool {
		f.itemBits = 1
	}
	for depth, mask := range v.ItemNulls {
		if bytes.IndexByte(mask, 1) >= 0 {
			f.nullable = append(f.nullable, depth)
		}
	}
	return f
}

func (f *flat) codec() *pb.Codec {
	codec, nullable := flatCodec(f.itemBits), len(f.nullable)
	for depth := len(f.shape.Dims) - 1; depth >= 0; depth-- {
		vector := &pb.Codec_FixedSizeList{ItemsPerValue: uint64(f.shape.Dims[depth]), Values: codec}
		if nullable > 0 && f.nullable[nullable-1] == depth {
			vector.HasValidity = true
			nullable--
		}
		codec = &pb.Codec{Kind: &pb.Codec_FixedSizeList_{FixedSizeList: vector}}
	}
	return codec
}

func (f *flat) buffers() int { return len(f.nullable) + 1 }

// bufferBytes is the size of buffer i for n values.
func (f *flat) bufferBytes(i, n int) int {
	if i < len(f.nullable) {
		return ceilDiv(n*f.shape.itemsAt(f.nullable[i]), 8)
	}
	return ceilDiv(n*f.shape.itemsAt(len(f.shape.Dims)-1)*f.itemBits, 8)
}

// valueBytes is the size of all the buffers of a single value.
func (f *flat) valueBytes() (size int) {
	for i := range f.buffers() {
		size += f.bufferBytes(i, 1)
	}
	return size
}

func (f *flat) decode(dst *Values, buffers [][]byte, n int) error {
	for i, buffer := range buffers {
		if len(buffer) != f.bufferBytes(i, n) {
			return fault.Corruptf("%d values take %d bytes, not %d", n, f.bufferBytes(i, n), len(buffer))
		}
	}
	for i, depth := range f.nullable {
		spreadBits(dst.NextItemNulls(f.shape, depth, n*f.shape.itemsAt(depth)), buffers[i], 1)
	}
	items, size := buffers[len(f.nullable)], n*f.shape.ValueBytes()
	switch f.itemBits {
	case 0:
		dst.Data = padTo(dst.Data, len(dst.Data)+size)
	case 1:
		var out []byte
		dst.Data, out = extend(dst.Data, size)
		spreadBits(out, items, 0)
	default:
		dst.Data = append(dst.Data, items...)
	}
	dst.Len += n
	return nil
}

// appendBuffer appends buffer i of the values [from, to).
func (f *flat) appendBuffer(dst []byte, v *Values, i, from, to int) []byte {
	if i < len(f.nullable) {
		depth := f.nullable[i]
		items := f.shape.itemsAt(depth)
		v.ItemNulls[depth] = padTo(v.ItemNulls[depth], to*items)
		return AppendBits(dst, v.ItemNulls[depth][from*items:to*items], true)
	}
	width := f.shape.ValueBytes()
	if f.itemBits == 1 {
		return AppendBits(dst, v.Data[from*width:to*width], false)
	}
	return append(dst, v.Data[from*width:to*width]...)
}

// spreadBits gives each bit, XORed with flip, a byte of dst.
func spreadBits(dst, bitmap []byte, flip byte) {
	for i := range dst {
		dst[i] = bitmap[i>>3]>>(i&7)&1 ^ flip
	}
}

// AppendBits appends a bitmap that has a bit set for each flag that is not
// zero, or with invert for each that is.
func AppendBits(dst, flags []byte, invert bool) []byte {
	start := len(dst)
	dst = padTo(dst, start+ceilDiv(len(flags), 8))
	for i, flag := range flags {
		var bit byte
		if (flag != 0) != invert {
			bit = 1
		}
		dst[start+i>>3] |= bit << (i & 7)
	}
	return dst
}

func flatCodec(bits int) *pb.Codec {
	return &pb.Codec{Kind: &pb.Codec_Flat_{Flat: &pb.Codec_Flat{Bits: uint64(bits)}}}
}

// flatBits returns the width of a codec that must be plain flat.
func flatBits(codec *pb.Codec) (uint64, error) {
	if codec.GetFlat() == nil {
		return 0, refuse(codec)
	}
	if codec.GetFlat().GetCompression() != nil {
		return 0, fault.Unsupportedf("buffer compression inside the flat encoding")
	}
	return codec.GetFlat().GetBits(), nil
}
