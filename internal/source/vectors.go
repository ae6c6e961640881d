package source

import (
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/float16"
)

// endVector completes a vector of n items. A search would rank one with a null or
// NaN among its floats above the true neighbours, so LanceDB's add refuses it too.
// If all the items are missing, the vector is.
func (b *builder) endVector(n, size int) error {
	items := b.children[0]
	missing := items.missing
	items.missing = 0
	switch {
	case n != size:
		return fmt.Errorf("the list has %d items, but the column's vectors have %d", n, size)
	case missing == 0 || !arrow.IsFloating(items.id):
		b.endRow(true)
	case missing == n && b.nullable && !b.isItem:
		b.endRow(false)
	default:
		return fmt.Errorf("%d of the vector's %d items are null or NaN, which would spoil searches; correct it, or make the whole value null", missing, n)
	}
	return nil
}

// hasMissingFloat reports whether floats, or vectors of them, hold a null or a NaN.
func hasMissingFloat(values arrow.Array) bool {
	switch a := values.(type) {
	case *array.FixedSizeList:
		size, offset := int64(a.DataType().(*arrow.FixedSizeListType).Len()), int64(a.Data().Offset())
		return hasMissingFloat(array.NewSlice(a.ListValues(), offset*size, (offset+int64(a.Len()))*size))
	case *array.Float16:
		return a.NullN() > 0 || slices.ContainsFunc(a.Values(), float16.Num.IsNaN)
	case *array.Float32:
		return a.NullN() > 0 || slices.ContainsFunc(a.Float32Values(), func(v float32) bool { return math.IsNaN(float64(v)) })
	case *array.Float64:
		return a.NullN() > 0 || slices.ContainsFunc(a.Float64Values(), math.IsNaN)
	}
	return false
}
