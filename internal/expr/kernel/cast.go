package kernel

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/arrays"
)

func isText(t arrow.DataType) bool { return t.ID() == arrow.STRING || t.ID() == arrow.LARGE_STRING }

func isBinary(t arrow.DataType) bool { return t.ID() == arrow.BINARY || t.ID() == arrow.LARGE_BINARY }

// AsDecimal returns t if it is a decimal that we compute on, and otherwise nil.
func AsDecimal(t arrow.DataType) *arrow.Decimal128Type {
	if d, ok := t.(*arrow.Decimal128Type); ok && 0 <= d.Scale && d.Scale <= d.Precision && 1 <= d.Precision && d.Precision <= MaxDigits {
		return d
	}
	return nil
}

// Cast returns the kernel that converts between two types, or nil if we have none.
func Cast(from, to arrow.DataType) Func {
	switch {
	case from.ID() == arrow.NULL:
		return func(c *Call) arrow.Array { return arrays.Nulls(c.Type, c.Rows) }
	case (isText(from) || isBinary(from)) && isBinary(to), isText(from) && isText(to):
		return Pure1(func(s string) string { return s })
	case from.ID() == arrow.FLOAT16, to.ID() == arrow.FLOAT16:
		return castHalf(from, to)
	case from.ID() == arrow.FIXED_SIZE_BINARY && isBinary(to):
		return fixedToBinary
	case isBinary(from) && to.ID() == arrow.FIXED_SIZE_BINARY:
		return binaryToFixed
	case arrow.IsInteger(from.ID()) && isBinary(to):
		return NumericOf(from).toBinary
	case isText(to):
		return castToText(from)
	case isText(from):
		return castFromText(to)
	}
	if f := castNumber(from, to); f != nil {
		return f
	}
	return castTime(from, to)
}

func castToText(from arrow.DataType) Func {
	switch {
	case NumericOf(from) != nil:
		return NumericOf(from).toText
	case AsDecimal(from) != nil:
		return decimalToText(AsDecimal(from))
	case from.ID() == arrow.BOOL:
		return Pure1(strconv.FormatBool)
	case isBinary(from):
		return Map1(func(s string) (string, error) {
			if !utf8.ValidString(s) {
				return "", errors.New("the bytes are not UTF-8")
			}
			return s, nil
		})
	}
	return timeToText(from)
}

func castFromText(to arrow.DataType) Func {
	switch {
	case NumericOf(to) != nil:
		return NumericOf(to).fromText
	case AsDecimal(to) != nil:
		return textToDecimal(AsDecimal(to))
	case to.ID() == arrow.BOOL:
		return Map1(parseBool)
	}
	return textToTime(to)
}

func castNumber(from, to arrow.DataType) Func {
	source, target := NumericOf(from), NumericOf(to)
	switch {
	case source != nil && target != nil:
		return source.toNumber(to.ID())
	case source != nil && AsDecimal(to) != nil:
		return source.toDecimal(AsDecimal(to))
	case source != nil && to.ID() == arrow.BOOL:
		return source.toBool
	case target != nil && AsDecimal(from) != nil:
		return target.fromDecimal(AsDecimal(from))
	case target != nil && from.ID() == arrow.BOOL:
		return target.fromBool
	case AsDecimal(from) != nil && AsDecimal(to) != nil:
		return decimalToDecimal(AsDecimal(from), AsDecimal(to))
	}
	return nil
}

func numberCast[From Number](to arrow.Type) Func {
	return map[arrow.Type]Func{
		arrow.INT8: convert[From, int8], arrow.UINT8: convert[From, uint8],
		arrow.INT16: convert[From, int16], arrow.UINT16: convert[From, uint16],
		arrow.INT32: convert[From, int32], arrow.UINT32: convert[From, uint32],
		arrow.INT64: convert[From, int64], arrow.UINT64: convert[From, uint64],
		arrow.FLOAT32: convert[From, float32], arrow.FLOAT64: convert[From, float64],
	}[to]
}

// convert rounds to a float, and truncates to an integer, which must hold the value.
func convert[From, To Number](c *Call) arrow.Array {
	in, out, r := values[From](Spread(c.Args[0], c.Rows)), make([]To, c.Rows), c.strict()
	switch {
	case isFloat[To]():
		for i, v := range in {
			out[i] = To(v)
		}
	case isFloat[From]():
		low, beyond := 0.0, math.Ldexp(1, bitsOf[To]())
		if holds[To](int64(-1)) {
			low, beyond = -beyond/2, beyond/2
		}
		for i, v := range in {
			if f := math.Trunc(float64(v)); low <= f && f < beyond {
				out[i] = To(f)
			} else if r.valid.has(i) {
				r.fail(i, outOfRange[To](v))
			}
		}
	default:
		for i, v := range in {
			if out[i] = To(v); !holds[To](v) && r.valid.has(i) {
				r.fail(i, outOfRange[To](v))
			}
		}
	}
	return finishFixed(r, out)
}

// holds reports whether the integer v is in the range of To.
func holds[To, From Number](v From) bool { return From(To(v)) == v && (To(v) < 0) == (v < 0) }

func outOfRange[To Number](v any) error { return fmt.Errorf("%v does not fit %T", v, To(0)) }
