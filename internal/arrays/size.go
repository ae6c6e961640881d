package arrays

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// Size is about the bytes that some rows take once they are decoded.
func Size(values arrow.Array, from, to int) (size int64) {
	if from == to {
		return 0
	}
	rows := int64(to - from)
	switch a := values.(type) {
	case array.ExtensionArray:
		return Size(a.Storage(), from, to)
	case *array.Dictionary:
		for i := from; i < to; i++ {
			if a.IsValid(i) {
				size += Size(a.Dictionary(), a.GetValueIndex(i), a.GetValueIndex(i)+1)
			}
		}
		return size
	case *array.Struct:
		for i := range a.NumField() {
			size += Size(a.Field(i), from, to)
		}
		return size
	case array.ListLike:
		first, _ := a.ValueOffsets(from)
		_, last := a.ValueOffsets(to - 1)
		return 4*rows + Size(a.ListValues(), int(first), int(max(first, last)))
	case interface{ ValueLen(int) int }:
		for i := from; i < to; i++ {
			size += int64(a.ValueLen(i))
		}
		return 4*rows + size
	}
	if t, ok := values.DataType().(arrow.FixedWidthDataType); ok {
		return rows * int64(t.BitWidth()+7) / 8
	}
	return rows
}
