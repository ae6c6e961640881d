package kernel

import (
	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/arrays"
)

// LanceDB converts a float16, and computes on it, by way of float32.
var (
	widenHalves  = Pure1(arrays.FromHalf)
	narrowFloats = Pure1(func(f float32) uint16 { return arrays.ToHalf(float64(f)) })
	// NegateHalves negates float16 values.
	NegateHalves = Pure1(func(h uint16) uint16 { return h ^ 0x8000 })
)

// OnHalves makes a kernel on float32 values one on float16.
func OnHalves(f Func) Func {
	single := arrow.PrimitiveTypes.Float32
	return Then(func(c *Call) arrow.Array {
		widened := *c
		widened.Args = make([]arrow.Array, len(c.Args))
		for i, arg := range c.Args {
			widened.Args[i] = widenHalves(&Call{Rows: arg.Len(), Args: c.Args[i : i+1], Type: single})
		}
		return f(&widened)
	}, single, narrowFloats)
}

// castHalf converts to or from float16.
func castHalf(from, to arrow.DataType) Func {
	single := arrow.PrimitiveTypes.Float32
	switch {
	case AsDecimal(from) != nil, AsDecimal(to) != nil:
		return nil
	case from.ID() == arrow.FLOAT32:
		return narrowFloats
	case to.ID() == arrow.FLOAT32:
		return widenHalves
	case isText(to):
		return Append1(func(dst []byte, h uint16) ([]byte, error) { return PlainFloat(dst, arrays.FromHalf(h)) })
	case to.ID() == arrow.FLOAT16 && (NumericOf(from) != nil || isText(from) || from.ID() == arrow.BOOL):
		return Then(Cast(from, single), single, narrowFloats)
	case NumericOf(to) != nil, to.ID() == arrow.BOOL:
		return Then(widenHalves, single, Cast(single, to))
	}
	return nil
}
