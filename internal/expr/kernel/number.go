package kernel

import (
	"errors"
	"math"
	"slices"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
)

var (
	errDivideByZero = errors.New("division by zero")
	errOverflow     = errors.New("arithmetic overflow")
)

// Numeric holds the kernels of one integer or float type.
type Numeric struct {
	// Operators maps + - * / %, and for integers & | ^ << >>, to kernels on two values of the type.
	Operators   map[string]Func
	Negate, Abs Func
	// CheckedNegate, for integers, fails where Negate wraps.
	CheckedNegate Func

	toNumber               func(to arrow.Type) Func
	toDecimal, fromDecimal func(*arrow.Decimal128Type) Func
	toText, fromText       Func
	toBinary               Func
	toBool, fromBool       Func
}

var numerics = map[arrow.Type]*Numeric{
	arrow.INT8: integerKernels[int8](), arrow.UINT8: integerKernels[uint8](),
	arrow.INT16: integerKernels[int16](), arrow.UINT16: integerKernels[uint16](),
	arrow.INT32: integerKernels[int32](), arrow.UINT32: integerKernels[uint32](),
	arrow.INT64: integerKernels[int64](), arrow.UINT64: integerKernels[uint64](),
	arrow.FLOAT32: floatKernels[float32](), arrow.FLOAT64: floatKernels[float64](),
}

// NumericOf returns the kernels of t, or nil unless t is an integer, a float32 or a float64.
func NumericOf(t arrow.DataType) *Numeric { return numerics[t.ID()] }

func numberKernels[T Number]() *Numeric {
	return &Numeric{
		Operators: map[string]Func{"+": whole(add[T]), "-": whole(subtract[T]), "*": whole(multiply[T])},
		Negate:    Pure1(func(v T) T { return -v }),
		toNumber:  numberCast[T],
		toBool:    Pure1(func(v T) bool { return v != 0 }),
		fromBool: Pure1(func(v bool) T {
			if v {
				return 1
			}
			return 0
		}),
	}
}

func integerKernels[T Integer]() *Numeric {
	k := numberKernels[T]()
	shiftMask := uint64(bitsOf[T]() - 1)
	k.Operators["/"] = Map2(divideIntegers[T])
	k.Operators["%"] = Map2(func(a, b T) (T, error) {
		if b == 0 {
			return 0, errDivideByZero
		}
		return a % b, nil
	})
	k.Operators["&"] = Pure2(func(a, b T) T { return a & b })
	k.Operators["|"] = Pure2(func(a, b T) T { return a | b })
	k.Operators["^"] = Pure2(func(a, b T) T { return a ^ b })
	k.Operators["<<"] = Pure2(func(a, b T) T { return a << (uint64(b) & shiftMask) })
	k.Operators[">>"] = Pure2(func(a, b T) T { return a >> (uint64(b) & shiftMask) })
	k.CheckedNegate = Map1(func(v T) (T, error) {
		if v < 0 && -v < 0 {
			return 0, errOverflow
		}
		return -v, nil
	})
	k.Abs = Map1(func(v T) (T, error) {
		if v >= 0 {
			return v, nil
		}
		if -v < 0 {
			return 0, errOverflow
		}
		return -v, nil
	})
	k.toText, k.fromText = Append1(appendInteger[T]), Map1(parseInteger[T])
	k.toBinary = Append1(integerToBinary[T])
	k.toDecimal, k.fromDecimal = integerToDecimal[T], decimalToInteger[T]
	return k
}

func floatKernels[T Float]() *Numeric {
	k := numberKernels[T]()
	k.Operators["/"] = whole(divideFloats[T])
	k.Operators["%"] = Pure2(floatRemainder[T])
	k.Abs = Pure1(func(v T) T { return T(math.Abs(float64(v))) })
	k.toText, k.fromText = Append1(appendFloat[T]), Map1(parseFloat[T])
	k.toDecimal, k.fromDecimal = floatToDecimal[T], decimalToFloat[T]
	return k
}

func bitsOf[T Number]() int { return 8 * int(unsafe.Sizeof(T(0))) }

func isFloat[T Number]() bool { return T(1)/2 != 0 }

// whole runs a loop that cannot fail over every row, nulls included. It goes a
// block at a time, so that a single value need only be repeated to fill one.
func whole[T Number](loop func(out, a, b []T)) Func {
	const block = 512
	return func(c *Call) arrow.Array {
		out := make([]T, c.Rows)
		var operands [2][]T
		for i := range operands {
			if operands[i] = values[T](c.Args[i]); len(operands[i]) == 1 {
				operands[i] = slices.Repeat(operands[i], min(block, c.Rows))
			}
		}
		strideA, strideB := stride(c.Args[0]), stride(c.Args[1])
		for at := 0; at < len(out); at += block {
			loop(out[at:min(at+block, len(out))], operands[0][at&strideA:], operands[1][at&strideB:])
		}
		return finishFixed(c.strict(), out)
	}
}

func add[T Number](out, a, b []T) {
	a, b = a[:len(out)], b[:len(out)]
	for i := range out {
		out[i] = a[i] + b[i]
	}
}

func subtract[T Number](out, a, b []T) {
	a, b = a[:len(out)], b[:len(out)]
	for i := range out {
		out[i] = a[i] - b[i]
	}
}

func multiply[T Number](out, a, b []T) {
	a, b = a[:len(out)], b[:len(out)]
	for i := range out {
		out[i] = a[i] * b[i]
	}
}

func divideFloats[T Float](out, a, b []T) {
	a, b = a[:len(out)], b[:len(out)]
	for i := range out {
		out[i] = a[i] / b[i]
	}
}

func divideIntegers[T Integer](a, b T) (T, error) {
	if b == 0 {
		return 0, errDivideByZero
	}
	q := a / b
	if a < 0 && b < 0 && q < 0 {
		return 0, errOverflow
	}
	return q, nil
}

// floatRemainder is C's fmod. Where that is NaN, the processor's own NaN is
// wanted: the one from math.Mod has another sign and payload.
func floatRemainder[T Float](a, b T) T {
	r := math.Mod(float64(a), float64(b))
	switch {
	case !math.IsNaN(r):
		return T(r)
	case math.IsNaN(float64(a)):
		return a + a
	}
	product := a * b
	return product / product // 0/0, inf/inf or NaN/NaN
}

// PowerOfTen multiplies by repeated squaring, as Rust's powi does; beyond 1e22
// that is not the nearest float.
func PowerOfTen(exponent int32) float64 { return powerOfTenIn[float64](exponent) }
