package arrays

import (
	"bytes"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
)

// Differing returns, in ascending order, the rows whose values differ bit for
// bit: NaN payloads and the sign of zero count, null equals null, and what lies
// under a null is ignored. It returns nil if there are none, and panics unless
// a and b have the same length and SameType.
func Differing(a, b arrow.Array) []int32 {
	if a.Len() != b.Len() || !SameType(a.DataType(), b.DataType()) {
		panic(fmt.Sprintf("arrays: comparing %d of %s with %d of %s", a.Len(), a.DataType(), b.Len(), b.DataType()))
	}
	const block = 256 // equal blocks are passed over in one comparison
	equal := comparer(a.Data(), b.Data())
	var rows []int32
	for start := 0; start < a.Len(); start += block {
		n := min(block, a.Len()-start)
		if equal(start, start, n) {
			continue
		}
		for row := start; row < start+n; row++ {
			if !equal(row, row, 1) {
				rows = append(rows, int32(row))
			}
		}
	}
	return rows
}

// rangesEqual reports whether n rows from i in one array equal n rows from j in another.
type rangesEqual func(i, j, n int) bool

func comparer(a, b arrow.ArrayData) rangesEqual {
	if a.DataType().ID() == arrow.NULL || a.Len() == 0 || b.Len() == 0 {
		return func(_, _, _ int) bool { return true }
	}
	values := valueComparer(a, b)
	validA, validB := validity(a), validity(b)
	if validA == nil && validB == nil {
		return values
	}
	offsetA, offsetB := a.Offset(), b.Offset()
	return func(i, j, n int) bool {
		start := 0
		for k := range n {
			valid := validA == nil || bitutil.BitIsSet(validA, offsetA+i+k)
			if valid != (validB == nil || bitutil.BitIsSet(validB, offsetB+j+k)) {
				return false
			}
			if !valid {
				if k > start && !values(i+start, j+start, k-start) {
					return false
				}
				start = k + 1
			}
		}
		return start == n || values(i+start, j+start, n-start)
	}
}

// valueComparer compares rows that are valid on both sides.
func valueComparer(a, b arrow.ArrayData) rangesEqual {
	offsetA, offsetB := a.Offset(), b.Offset()
	t := storage(a.DataType())
	switch layoutOf(t) {
	case layoutBits:
		x, y := buffer(a, 1), buffer(b, 1)
		return func(i, j, n int) bool {
			for k := range n {
				if bitutil.BitIsSet(x, offsetA+i+k) != bitutil.BitIsSet(y, offsetB+j+k) {
					return false
				}
			}
			return true
		}
	case layoutFixed:
		return scaled(bytesComparer(a, b, 1), offsetA, offsetB, byteWidth(t))
	case layoutBytes32:
		return throughOffsets[int32](a, b, bytesComparer(a, b, 2))
	case layoutBytes64:
		return throughOffsets[int64](a, b, bytesComparer(a, b, 2))
	case layoutList32:
		return throughOffsets[int32](a, b, childComparer(a, b, 0))
	case layoutList64:
		return throughOffsets[int64](a, b, childComparer(a, b, 0))
	case layoutFixedList:
		return scaled(childComparer(a, b, 0), offsetA, offsetB, int(t.(*arrow.FixedSizeListType).Len()))
	case layoutStruct:
		fields := make([]rangesEqual, len(a.Children()))
		for f := range fields {
			fields[f] = childComparer(a, b, f)
		}
		return func(i, j, n int) bool {
			for _, equal := range fields {
				if !equal(offsetA+i, offsetB+j, n) {
					return false
				}
			}
			return true
		}
	}
	panic(fmt.Sprintf("arrays: cannot compare %s", t))
}

func childComparer(a, b arrow.ArrayData, child int) rangesEqual {
	return comparer(a.Children()[child], b.Children()[child])
}

func bytesComparer(a, b arrow.ArrayData, index int) rangesEqual {
	x, y := buffer(a, index), buffer(b, index)
	return func(i, j, n int) bool { return bytes.Equal(x[i:i+n], y[j:j+n]) }
}

func scaled(items rangesEqual, offsetA, offsetB, perRow int) rangesEqual {
	return func(i, j, n int) bool { return items((offsetA+i)*perRow, (offsetB+j)*perRow, n*perRow) }
}

func throughOffsets[O offset](a, b arrow.ArrayData, items rangesEqual) rangesEqual {
	x, y := offsets[O](a), offsets[O](b)
	return func(i, j, n int) bool {
		for k := 1; k <= n; k++ {
			if x[i+k]-x[i] != y[j+k]-y[j] {
				return false
			}
		}
		return items(int(x[i]), int(y[j]), int(x[i+n]-x[i]))
	}
}
