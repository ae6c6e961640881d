package arrays

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// RawValues returns a reader of the bytes of a's values as Arrow stores them,
// or nil for a nested type. A boolean takes a byte. The bytes are a's own
// memory, and never nil; those of a null mean nothing.
func RawValues(a arrow.Array) func(row int) []byte {
	d := a.Data()
	switch layoutOf(storage(a.DataType())) {
	case layoutBits:
		bits, values := buffer(d, 1), []byte{0, 1}
		return func(row int) []byte {
			if bitutil.BitIsSet(bits, d.Offset()+row) {
				return values[1:]
			}
			return values[:1:1]
		}
	case layoutFixed:
		width := byteWidth(storage(a.DataType()))
		data := buffer(d, 1)
		data = data[min(d.Offset()*width, len(data)):]
		return func(row int) []byte { return data[row*width : (row+1)*width] }
	case layoutBytes32:
		return rawBetween(offsets[int32](d), buffer(d, 2))
	case layoutBytes64:
		return rawBetween(offsets[int64](d), buffer(d, 2))
	default:
		return nil
	}
}

func rawBetween[O offset](offsets []O, data []byte) func(int) []byte {
	if data == nil {
		data = []byte{}
	}
	return func(row int) []byte { return data[offsets[row]:offsets[row+1]] }
}

// FromNumbers views numbers as an array without nulls.
func FromNumbers[T uint32 | uint64 | int64](values []T) arrow.Array {
	buffers := []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(values))}
	return array.MakeFromData(array.NewData(arrow.GetDataType[T](), len(values), buffers, nil, 0, 0))
}

// Detached returns the same bytes in an array that no IPC reader will release.
func Detached(a arrow.Array) arrow.Array { return array.MakeFromData(detached(a.Data())) }

func detached(data arrow.ArrayData) *array.Data {
	buffers := make([]*memory.Buffer, len(data.Buffers()))
	for i, b := range data.Buffers() {
		if b != nil {
			buffers[i] = memory.NewBufferBytes(b.Bytes())
		}
	}
	switch data.DataType().ID() {
	case arrow.NULL: // arrow-go's reader omits the empty slot that its validation wants
		buffers = []*memory.Buffer{nil}
	case arrow.DICTIONARY:
		return array.NewDataWithDictionary(data.DataType(), data.Len(), buffers, data.NullN(), data.Offset(), detached(data.Dictionary()))
	}
	children := make([]arrow.ArrayData, len(data.Children()))
	for i, child := range data.Children() {
		children[i] = detached(child)
	}
	return array.NewData(data.DataType(), data.Len(), buffers, children, data.NullN(), data.Offset())
}
