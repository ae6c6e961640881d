package kernel

import (
	"cmp"
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/arrays"
)

// Outcomes is a set of the ways in which two values can relate.
type Outcomes uint8

// The three outcomes of a comparison.
const (
	Less Outcomes = 1 << iota
	Equal
	Greater
)

// Ordered holds the kernels that compare values of one type.
type Ordered struct {
	// Compare is true where the outcome for its two arguments is a wanted one.
	Compare func(wanted Outcomes) Func
	// In is true where its argument is among the items, which are single values.
	// A null item makes the other rows null.
	In func(items []arrow.Array) Func
	// items orders values inside lists and structs.
	items orderBy
}

var orders = map[arrow.Type]*Ordered{
	arrow.INT8: natural[int8](), arrow.INT16: natural[int16](), arrow.INT32: natural[int32](), arrow.INT64: natural[int64](),
	arrow.UINT8: natural[uint8](), arrow.UINT16: natural[uint16](), arrow.UINT32: natural[uint32](), arrow.UINT64: natural[uint64](),
	arrow.DATE32: natural[int32](), arrow.DATE64: natural[int64](), arrow.TIMESTAMP: natural[int64](),
	arrow.TIME32: natural[int32](), arrow.TIME64: natural[int64](), arrow.DURATION: natural[int64](),
	arrow.FIXED_SIZE_BINARY: fixedBinaryOrder(),
	arrow.STRING:            natural[string](), arrow.LARGE_STRING: natural[string](),
	arrow.BINARY: natural[string](), arrow.LARGE_BINARY: natural[string](),
	// Read as integers, floats are in IEEE total order once the negative ones are reversed.
	arrow.FLOAT16:    ordered(func(a, b int16) int { return cmp.Compare(a^a>>15&math.MaxInt16, b^b>>15&math.MaxInt16) }),
	arrow.FLOAT32:    ordered(func(a, b int32) int { return cmp.Compare(a^a>>31&math.MaxInt32, b^b>>31&math.MaxInt32) }),
	arrow.FLOAT64:    ordered(func(a, b int64) int { return cmp.Compare(a^a>>63&math.MaxInt64, b^b>>63&math.MaxInt64) }),
	arrow.DECIMAL128: ordered(decimal.Cmp),
	arrow.BOOL:       ordered(falseFirst),

	arrow.INTERVAL_MONTH_DAY_NANO: ordered(func(a, b PackedInterval) int { return UnpackInterval(a).Compare(UnpackInterval(b)) }),
}

// OrderOf returns the comparisons of t, or nil if we have none.
func OrderOf(t arrow.DataType) *Ordered { return orders[t.ID()] }

func natural[T Integer | string]() *Ordered { return ordered(cmp.Compare[T]) }

// ordered takes a comparison that returns -1, 0 or 1.
func ordered[T Value](compare func(a, b T) int) *Ordered {
	return &Ordered{In: in[T], items: by(compare), Compare: func(wanted Outcomes) Func {
		return func(c *Call) arrow.Array {
			a, b, out := Read[T](c.Args[0]), Read[T](c.Args[1]), newBitmap(c.Rows)
			for row := range c.Rows {
				out[row>>3] |= byte(wanted) >> (compare(a(row), b(row)) + 1) & 1 << (row & 7)
			}
			return c.strict().finish(nil, out)
		}
	}}
}

func in[T Value](items []arrow.Array) Func {
	set, hasNull := make(map[T]bool, len(items)), false
	for _, item := range items {
		if IsNull(item, 0) {
			hasNull = true
		} else {
			set[Read[T](item)(0)] = true
		}
	}
	return func(c *Call) arrow.Array {
		a, out, r := Read[T](c.Args[0]), newBitmap(c.Rows), c.strict()
		for row := range c.Rows {
			if set[a(row)] {
				out.set(row)
			} else if hasNull {
				r.setNull(row)
			}
		}
		return r.finish(nil, out)
	}
}

// NullSafe makes a kernel for equality treat null as a value equal to itself.
func NullSafe(equal Func) Func {
	return func(c *Call) arrow.Array {
		out := truths(equal(c), c.Rows, true)
		a, b := present(c.Args[0], c.Rows), present(c.Args[1], c.Rows)
		for i := range out {
			out[i] |= ^(a[i] | b[i])
		}
		return (&result{Call: c}).finish(nil, out)
	}
}

// NullIf returns its first argument, null where equal holds for the two.
func NullIf(equal Func) Func {
	return func(c *Call) arrow.Array {
		same := equal(&Call{Rows: c.Rows, Args: c.Args, Type: arrow.FixedWidthTypes.Boolean, Fail: c.Fail})
		return arrays.Mask(Spread(c.Args[0], c.Rows), truths(same, c.Rows, true).has)
	}
}

// Extreme returns the argument that beats the others, skipping nulls. beats compares two values.
func Extreme(beats Func) Func {
	return func(c *Call) arrow.Array {
		best := Spread(c.Args[0], c.Rows)
		for _, arg := range c.Args[1:] {
			won := beats(&Call{Rows: c.Rows, Args: []arrow.Array{arg, best}, Type: arrow.FixedWidthTypes.Boolean})
			wins, held := truths(won, c.Rows, true), present(best, c.Rows)
			var rows []int32
			for row := range c.Rows {
				if wins.has(row) || !held.has(row) {
					rows = append(rows, int32(row))
				}
			}
			best = c.Patch(best, rows, arrays.Take(Spread(arg, c.Rows), rows))
		}
		return best
	}
}

// Patch is arrays.Patch for a result of c: it fails the rows if they do not fit.
func (c *Call) Patch(base arrow.Array, rows []int32, with arrow.Array) arrow.Array {
	patched, err := arrays.Patch(base, rows, with)
	if err != nil {
		for _, row := range rows {
			c.Fail(int(row), err)
		}
		return base
	}
	return patched
}
