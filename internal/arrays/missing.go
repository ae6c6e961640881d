package arrays

import (
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/float16"
)

// HasMissingFloat reports whether floats, or vectors of them, hold a null or a NaN.
func HasMissingFloat(values arrow.Array) bool {
	switch a := values.(type) {
	case *array.FixedSizeList:
		size, offset := int64(a.DataType().(*arrow.FixedSizeListType).Len()), int64(a.Data().Offset())
		return HasMissingFloat(array.NewSlice(a.ListValues(), offset*size, (offset+int64(a.Len()))*size))
	case *array.Float16:
		return a.NullN() > 0 || slices.ContainsFunc(a.Values(), float16.Num.IsNaN)
	case *array.Float32:
		return a.NullN() > 0 || slices.ContainsFunc(a.Float32Values(), func(v float32) bool { return math.IsNaN(float64(v)) })
	case *array.Float64:
		return a.NullN() > 0 || slices.ContainsFunc(a.Float64Values(), math.IsNaN)
	}
	return false
}
