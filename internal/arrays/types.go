// Package arrays selects from and compares Arrow arrays of any storable type.
//
// Every array that it returns lives on the Go heap and belongs to the garbage
// collector. Results may share memory with the arguments, so neither may be
// modified afterwards.
package arrays

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// SameType reports whether a and b hold the same values in the same layout.
// It ignores the names of list items and map entries, the nullability of
// children and field metadata.
func SameType(a, b arrow.DataType) bool {
	if a.ID() != b.ID() {
		return false
	}
	switch a := a.(type) {
	case *arrow.StructType:
		return slices.EqualFunc(a.Fields(), b.(*arrow.StructType).Fields(), func(f, g arrow.Field) bool {
			return f.Name == g.Name && SameType(f.Type, g.Type)
		})
	case *arrow.MapType:
		b := b.(*arrow.MapType)
		return SameType(a.KeyType(), b.KeyType()) && SameType(a.ItemType(), b.ItemType())
	case *arrow.FixedSizeListType:
		b := b.(*arrow.FixedSizeListType)
		return a.Len() == b.Len() && SameType(a.Elem(), b.Elem())
	case arrow.ListLikeType:
		return SameType(a.Elem(), b.(arrow.ListLikeType).Elem())
	}
	return arrow.TypeEqual(a, b)
}

// layout is how a type arranges its values in buffers.
type layout int

const (
	layoutUnknown layout = iota
	layoutNull
	layoutBits
	layoutFixed
	layoutBytes32
	layoutBytes64
	layoutList32
	layoutList64
	layoutFixedList
	layoutStruct
)

// storage returns the type that determines t's buffers.
func storage(t arrow.DataType) arrow.DataType {
	if ext, ok := t.(arrow.ExtensionType); ok {
		return ext.StorageType()
	}
	return t
}

func layoutOf(t arrow.DataType) layout {
	switch t.ID() {
	case arrow.NULL:
		return layoutNull
	case arrow.BOOL:
		return layoutBits
	case arrow.STRING, arrow.BINARY:
		return layoutBytes32
	case arrow.LARGE_STRING, arrow.LARGE_BINARY:
		return layoutBytes64
	case arrow.LIST, arrow.MAP:
		return layoutList32
	case arrow.LARGE_LIST:
		return layoutList64
	case arrow.FIXED_SIZE_LIST:
		return layoutFixedList
	case arrow.STRUCT:
		return layoutStruct
	case arrow.DICTIONARY:
		return layoutUnknown
	}
	if _, ok := t.(arrow.FixedWidthDataType); ok {
		return layoutFixed
	}
	return layoutUnknown
}

func byteWidth(t arrow.DataType) int { return t.(arrow.FixedWidthDataType).BitWidth() / 8 }

// buffer returns the bytes of d's i-th buffer, nil if it is absent.
func buffer(d arrow.ArrayData, i int) []byte {
	if buffers := d.Buffers(); i < len(buffers) && buffers[i] != nil {
		return buffers[i].Bytes()
	}
	return nil
}

// validity returns d's bitmap, nil if d is known to have no nulls.
func validity(d arrow.ArrayData) []byte {
	if d.NullN() == 0 {
		return nil
	}
	return buffer(d, 0)
}

type offset interface{ int32 | int64 }

// offsets returns d's offsets from its first row on.
func offsets[O offset](d arrow.ArrayData) []O {
	if d.Len() == 0 {
		return []O{0}
	}
	return arrow.GetData[O](buffer(d, 1))[d.Offset():]
}
