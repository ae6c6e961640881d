package kernel

import (
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
)

// maxBatchGrowth is the most bytes by which the result of one call may outgrow its arguments.
const maxBatchGrowth = 64 << 20

// ErrFull fails a row for which the result has no room left. It may fit in a call with fewer rows.
var ErrFull = fmt.Errorf("%w: values that take too much memory to compute", ErrUnsupported)

// fits reports whether the result of c may take this many bytes.
func (c *Call) fits(bytes int) bool { return bytes <= maxBatchGrowth || bytes <= c.room() }

func (c *Call) room() int {
	const widening = 6 // what escaping JSON can do to a text, and more than a change of case can
	given := 0
	for _, arg := range c.Args {
		given += weigher(arg)(0, arg.Len())
	}
	return min(widening*given+maxBatchGrowth, math.MaxInt32)
}

// FixedBytes returns what every value of type t occupies, even a null, offsets aside.
func FixedBytes(t arrow.DataType) (bytes int) {
	switch t := t.(type) {
	case *arrow.FixedSizeListType:
		return int(t.Len()) * max(FixedBytes(t.Elem()), 1)
	case *arrow.StructType:
		for _, f := range t.Fields() {
			bytes += FixedBytes(f.Type)
		}
	case arrow.FixedWidthDataType:
		return t.BitWidth() / 8
	}
	return bytes
}
