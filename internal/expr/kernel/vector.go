package kernel

import (
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
)

// The kernels here take any kind of list of float32 or float64. They sum
// float64 products from left to right, and convert each product explicitly,
// which keeps Go from fusing it with the sum.

// readVectors returns a function that gives a row's items, valid until its
// next call, and whether none of them is null.
func readVectors(a arrow.Array) func(row int) (items []float64, complete bool) {
	l := readLists(a)
	all := l.items
	if all.Len() == 0 {
		return func(int) ([]float64, bool) { return nil, true }
	}
	complete := func(start, end int) bool {
		count := end - start
		return all.NullN() == 0 || bitutil.CountSetBits(all.NullBitmapBytes(), all.Data().Offset()+start, count) == count
	}
	if all.DataType().ID() == arrow.FLOAT64 {
		doubles := values[float64](all)
		return func(row int) ([]float64, bool) {
			start, end := l.slots(row)
			return doubles[start:end], complete(start, end)
		}
	}
	var widened []float64
	singles := values[float32](all)
	return func(row int) ([]float64, bool) {
		start, end := l.slots(row)
		widened = widened[:0]
		for _, x := range singles[start:end] {
			widened = append(widened, float64(x))
		}
		return widened, complete(start, end)
	}
}

// measure returns the kernel of f on two vectors of one length. It is null
// where an item is, or where f has no value. If nullsFirst is set, a null item
// also excuses different lengths.
func measure(nullsFirst bool, f func(a, b []float64) (float64, bool)) Func {
	return func(c *Call) arrow.Array {
		left, right, r := readVectors(c.Args[0]), readVectors(c.Args[1]), c.strict()
		return build(r, func(row int) (float64, error) {
			a, completeA := left(row)
			b, completeB := right(row)
			complete := completeA && completeB
			if len(a) != len(b) && (complete || !nullsFirst) {
				return 0, fmt.Errorf("vectors of %d and %d items", len(a), len(b))
			}
			if complete {
				if v, ok := f(a, b); ok {
					return v, nil
				}
			}
			r.setNull(row)
			return 0, nil
		})
	}
}

// dot stops at the first NaN, so that the result has that one's sign whichever way the sum is compiled.
func dot(a, b []float64) (total float64) {
	for i, x := range a {
		if math.IsNaN(x) {
			return x
		}
		if total += float64(x * b[i]); math.IsNaN(total) {
			break
		}
	}
	return total
}

var (
	// EuclideanDistance is -0.0 for empty vectors, as Rust's empty sum is.
	EuclideanDistance = measure(true, func(a, b []float64) (float64, bool) {
		total := math.Copysign(0, -1)
		for i, x := range a {
			difference := x - b[i]
			if total += float64(difference * difference); math.IsNaN(total) {
				break
			}
		}
		return math.Sqrt(total), true
	})

	// InnerProduct is the sum of the items' products.
	InnerProduct = measure(false, func(a, b []float64) (float64, bool) { return dot(a, b), true })

	// CosineDistance is null if either vector has no length.
	CosineDistance = measure(false, func(a, b []float64) (float64, bool) {
		var product, squareA, squareB float64
		for i, x := range a { // in one loop the three sums overlap
			product += float64(x * b[i])
			squareA += float64(x * x)
			squareB += float64(b[i] * b[i])
		}
		if math.IsNaN(product) {
			product = dot(a, b)
		}
		return 1 - product/(math.Sqrt(squareA)*math.Sqrt(squareB)), squareA != 0 && squareB != 0
	})
)

// Normalize scales each vector to length 1. It is null if an item is, or if
// there are items but they have no length. The result is a list or a large list.
func Normalize(c *Call) arrow.Array {
	read, r := readVectors(c.Args[0]), c.strict()
	ends, items := make([]int64, c.Rows+1), make([]float64, 0, readLists(c.Args[0]).items.Len())
	for row := range c.Rows {
		if r.valid.has(row) {
			vector, complete := read(row)
			switch length := math.Sqrt(dot(vector, vector)); {
			case !complete, length == 0 && len(vector) > 0:
				r.setNull(row)
			case len(items)+len(vector) > math.MaxInt32:
				r.fail(row, ErrFull)
			default:
				for _, x := range vector {
					items = append(items, x/length)
				}
			}
		}
		ends[row+1] = int64(len(items))
	}
	child := &result{Call: &Call{Rows: len(items), Type: arrow.PrimitiveTypes.Float64}}
	return finishLists(r, child.finish(nil, arrow.GetBytes(items)), ends)
}
