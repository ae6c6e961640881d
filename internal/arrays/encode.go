package arrays

import (
	"encoding/binary"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
)

// Encoder appends a row's value to a buffer.
type Encoder func(to []byte, row int) []byte

// EncoderOf returns an encoder that gives two rows of one type the same bytes
// exactly if Differing takes them for equal, whatever their offsets' width.
// Fingerprints in tables are made of these bytes, so they must never change:
//
//	null            0
//	fixed width     1, the little-endian value (a boolean takes a byte)
//	string, binary  1, u64 length, the bytes
//	list            1, u64 count, the items
//	vector, struct  1, the items or members
func EncoderOf(a arrow.Array) Encoder {
	if t := storage(a.DataType()); layoutOf(t) == layoutFixed && a.NullN() == 0 && a.Len() > 0 {
		// For a number, the calls of the general path would cost more than the hash.
		width := byteWidth(t)
		data := buffer(a.Data(), 1)[a.Data().Offset()*width:]
		return func(to []byte, row int) []byte { return append(append(to, 1), data[row*width:][:width]...) }
	}
	rows := rowsEncoder(a.Data())
	return func(to []byte, row int) []byte { return rows(to, row, 1) }
}

// rowsEncoder appends n rows from start.
func rowsEncoder(d arrow.ArrayData) func(to []byte, start, n int) []byte {
	if d.DataType().ID() == arrow.NULL || d.Len() == 0 {
		return func(to []byte, _, n int) []byte { return append(to, make([]byte, n)...) }
	}
	valid, offset, value := validity(d), d.Offset(), valueEncoder(d)
	return func(to []byte, start, n int) []byte {
		for row := start; row < start+n; row++ {
			if valid != nil && !bitutil.BitIsSet(valid, offset+row) {
				to = append(to, 0)
			} else {
				to = value(append(to, 1), row)
			}
		}
		return to
	}
}

func valueEncoder(d arrow.ArrayData) Encoder {
	t, offset := storage(d.DataType()), d.Offset()
	rawBytes := func(data []byte) func([]byte, int, int) []byte {
		return func(to []byte, start, n int) []byte { return append(to, data[start:start+n]...) }
	}
	switch layoutOf(t) {
	case layoutBits:
		bits := buffer(d, 1)
		return func(to []byte, row int) []byte { return append(to, bits[(offset+row)/8]>>((offset+row)%8)&1) }
	case layoutFixed:
		data, width := buffer(d, 1), byteWidth(t)
		return func(to []byte, row int) []byte { return append(to, data[(offset+row)*width:][:width]...) }
	case layoutBytes32:
		return counted(offsets[int32](d), rawBytes(buffer(d, 2)))
	case layoutBytes64:
		return counted(offsets[int64](d), rawBytes(buffer(d, 2)))
	case layoutList32:
		return counted(offsets[int32](d), rowsEncoder(d.Children()[0]))
	case layoutList64:
		return counted(offsets[int64](d), rowsEncoder(d.Children()[0]))
	case layoutFixedList:
		items, size := rowsEncoder(d.Children()[0]), int(t.(*arrow.FixedSizeListType).Len())
		return func(to []byte, row int) []byte { return items(to, (offset+row)*size, size) }
	case layoutStruct:
		var members []func([]byte, int, int) []byte
		for _, child := range d.Children() {
			members = append(members, rowsEncoder(child))
		}
		return func(to []byte, row int) []byte {
			for _, member := range members {
				to = member(to, offset+row, 1)
			}
			return to
		}
	}
	panic(fmt.Sprintf("arrays: cannot encode %s", t))
}

func counted[O offset](offsets []O, items func(to []byte, start, n int) []byte) Encoder {
	return func(to []byte, row int) []byte {
		n := offsets[row+1] - offsets[row]
		return items(binary.LittleEndian.AppendUint64(to, uint64(n)), int(offsets[row]), int(n))
	}
}
