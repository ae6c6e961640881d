package kernel

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"
)

// A float16 is held as its bits. LanceDB converts it and computes on it by way of float32.
const (
	halfSign     = 0x8000
	halfInfinity = 0x7c00
	halfQuiet    = 0x0200
	halfFraction = 0x03ff
	// halfShift is how many more bits of fraction a float32 has.
	halfShift = 13
)

func fromHalf(h uint16) float32 {
	sign, rest := uint32(h&halfSign)<<16, uint32(h&^halfSign)
	switch {
	case rest > halfInfinity:
		rest |= halfQuiet
		fallthrough
	case rest == halfInfinity:
		return math.Float32frombits(sign | 0x7f800000 | rest&halfFraction<<halfShift)
	}
	return math.Float32frombits(sign|rest<<halfShift) * 0x1p112 // the difference of the exponents' biases
}

// ToHalf returns the bits of the float16 nearest to f, the even one on a tie.
func ToHalf(f float64) uint16 {
	sign, size := uint16(math.Float64bits(f)>>48)&halfSign, math.Abs(f)
	switch {
	case math.IsNaN(f):
		return sign | halfInfinity | halfQuiet | uint16(math.Float64bits(f)>>42)&halfFraction
	case size >= 65520:
		return sign | halfInfinity
	}
	_, exponent := math.Frexp(max(size, 0x1p-14))
	// The leading bit of the rounded value adds one to the exponent, and a carry does so too.
	return sign | (uint16(exponent+13)<<10 + uint16(math.RoundToEven(math.Ldexp(size, 11-exponent))))
}

var (
	widenHalves  = Pure1(fromHalf)
	narrowFloats = Pure1(func(f float32) uint16 { return ToHalf(float64(f)) })
	// NegateHalves negates float16 values.
	NegateHalves = Pure1(func(h uint16) uint16 { return h ^ halfSign })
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
		return Append1(func(dst []byte, h uint16) ([]byte, error) { return PlainFloat(dst, fromHalf(h)) })
	case to.ID() == arrow.FLOAT16 && (NumericOf(from) != nil || isText(from) || from.ID() == arrow.BOOL):
		return Then(Cast(from, single), single, narrowFloats)
	case NumericOf(to) != nil, to.ID() == arrow.BOOL:
		return Then(widenHalves, single, Cast(single, to))
	}
	return nil
}
