package kernel

import (
	"fmt"
	"math"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// MaxDigits is the greatest precision and scale of a decimal.
const MaxDigits = 38

type decimal = decimal128.Num

// DecimalOperator returns the kernel and the result type of + - * / or % on two
// decimals, or a nil kernel if there is none. As in LanceDB, a result must fit
// 128 bits but may have more digits than its type's precision.
func DecimalOperator(op string, a, b *arrow.Decimal128Type) (Func, *arrow.Decimal128Type) {
	scale := max(a.Scale, b.Scale)
	shiftA, shiftB := scale-a.Scale, scale-b.Scale
	wholeA, wholeB := a.Precision-a.Scale, b.Precision-b.Scale
	precision := scale + max(wholeA, wholeB) + 1
	var apply func(x, y decimal) (v decimal, fits bool)
	switch op {
	case "+":
		apply = addDecimals
	case "-":
		apply = subtractDecimals
	case "%":
		apply, precision = decimalRemainder, scale+min(wholeA, wholeB)
	case "*":
		apply, shiftA, shiftB = multiplyDecimals, 0, 0
		precision, scale = a.Precision+b.Precision+1, a.Scale+b.Scale
	case "/":
		scale = min(a.Scale+4, MaxDigits)
		apply, shiftA, shiftB = divideDecimals, scale-a.Scale+b.Scale, 0
		precision = a.Precision + shiftA
	}
	if apply == nil || scale > MaxDigits || shiftA > MaxDigits {
		return nil, nil
	}
	divides := op == "/" || op == "%"
	return Map2(func(l, r decimal) (decimal, error) {
		if divides && r == (decimal{}) {
			return r, errDivideByZero
		}
		x, fitsX := addZeros(l, shiftA)
		y, fitsY := addZeros(r, shiftB)
		if fitsX && fitsY {
			if v, fits := apply(x, y); fits {
				return v, nil
			}
		}
		return decimal{}, errOverflow
	}), &arrow.Decimal128Type{Precision: min(precision, MaxDigits), Scale: scale}
}

func addDecimals(x, y decimal) (decimal, bool) {
	sum := x.Add(y)
	return sum, (x.HighBits()^sum.HighBits())&(y.HighBits()^sum.HighBits()) >= 0
}

func subtractDecimals(x, y decimal) (decimal, bool) {
	difference := x.Sub(y)
	return difference, (x.HighBits()^y.HighBits())&(x.HighBits()^difference.HighBits()) >= 0
}

func multiplyDecimals(x, y decimal) (decimal, bool) {
	m, negativeX := magnitudeOf(x)
	n, negativeY := magnitudeOf(y)
	product, fits := m.times(n)
	v, fitsSign := product.signed(negativeX != negativeY)
	return v, fits && fitsSign
}

func divideDecimals(x, y decimal) (decimal, bool) {
	m, negativeX := magnitudeOf(x)
	n, negativeY := magnitudeOf(y)
	quotient, _ := m.divide(n)
	return quotient.signed(negativeX != negativeY)
}

func decimalRemainder(x, y decimal) (decimal, bool) {
	m, negative := magnitudeOf(x)
	n, _ := magnitudeOf(y)
	_, remainder := m.divide(n)
	return remainder.signed(negative)
}

// addZeros multiplies by 10^count. If that does not fit, the product wraps.
func addZeros(v decimal, count int32) (decimal, bool) {
	if count == 0 {
		return v, true
	}
	factor, _ := tens[count].signed(false)
	return multiplyDecimals(v, factor)
}

// fitDecimal returns m followed by some zeros, if t has that many digits.
func fitDecimal(m magnitude, negative bool, zeros int32, t *arrow.Decimal128Type) (decimal, error) {
	m, fits := m.times(tens[zeros])
	if !fits || !m.less(tens[t.Precision]) {
		return decimal{}, fmt.Errorf("too many digits for %s", t)
	}
	v, _ := m.signed(negative)
	return v, nil
}

// decimalToDecimal rounds half away from zero. Like LanceDB it checks nothing
// where the types promise room, even for a value that is beyond its own type.
func decimalToDecimal(from, to *arrow.Decimal128Type) Func {
	gained := to.Scale - from.Scale
	roomy := from.Precision+gained < to.Precision || gained >= 0 && from.Precision+gained == to.Precision
	zeros := max(gained, 0)
	return Map1(func(v decimal) (decimal, error) {
		m, negative := magnitudeOf(v)
		if gained < 0 {
			m = m.dropDigits(-gained)
		}
		if !roomy {
			return fitDecimal(m, negative, zeros, to)
		}
		m, _ = m.times(tens[zeros])
		v, _ = m.signed(negative)
		return v, nil
	})
}

func integerToDecimal[T Integer](to *arrow.Decimal128Type) Func {
	return Map1(func(v T) (decimal, error) {
		m := magnitude{lo: uint64(v)}
		if v < 0 {
			m.lo = -m.lo
		}
		return fitDecimal(m, v < 0, to.Scale, to)
	})
}

func decimalToInteger[T Integer](from *arrow.Decimal128Type) Func {
	return Map1(func(v decimal) (T, error) {
		m, negative := magnitudeOf(v)
		m, _ = m.divide(tens[from.Scale])
		if whole, fits := withSign[T](m.lo, negative); fits && m.hi == 0 {
			return whole, nil
		}
		return 0, outOfRange[T](v.ToString(from.Scale))
	})
}

func floatToDecimal[T Float](to *arrow.Decimal128Type) Func {
	factor := PowerOfTen(to.Scale)
	return Map1(func(v T) (decimal, error) {
		if scaled := math.Abs(math.Round(factor * float64(v))); scaled < 0x1p127 {
			return fitDecimal(magnitudeOfFloat(scaled), v < 0, 0, to)
		}
		return decimal{}, fmt.Errorf("%v does not fit %s", v, to)
	})
}

func decimalToFloat[T Float](from *arrow.Decimal128Type) Func {
	divisor := PowerOfTen(from.Scale)
	return Pure1(func(v decimal) T {
		m, negative := magnitudeOf(v)
		if negative {
			return T(-m.float() / divisor)
		}
		return T(m.float() / divisor)
	})
}

// decimalToText keeps, as LanceDB does, only the first digits of a value that is beyond its type.
func decimalToText(from *arrow.Decimal128Type) Func {
	precision, scale := int(from.Precision), int(from.Scale)
	return Append1(func(dst []byte, v decimal) ([]byte, error) {
		m, negative := magnitudeOf(v)
		if negative {
			dst = append(dst, '-')
		}
		var room [MaxDigits + 1]byte
		digits := m.appendDigits(room[:0])
		if len(digits) <= scale {
			dst = append(dst, "0."...)
			for range scale - len(digits) {
				dst = append(dst, '0')
			}
			return append(dst, digits...), nil
		}
		digits = digits[:min(len(digits), precision)]
		dst = append(dst, digits[:len(digits)-scale]...)
		if scale > 0 {
			dst = append(append(dst, '.'), digits[len(digits)-scale:]...)
		}
		return dst, nil
	})
}

func textToDecimal(to *arrow.Decimal128Type) Func {
	const sureFraction = 76 // LanceDB reads the fraction into 256 bits
	return Map1(func(s string) (decimal, error) {
		unsigned, negative := cutSign(strings.TrimSpace(s))
		whole, fraction, _ := strings.Cut(unsigned, ".")
		switch {
		case !allDigits(whole), !allDigits(fraction), whole == "" && fraction == "" && to.Scale == 0:
			return decimal{}, unreadable(s, "a decimal")
		case len(fraction) > sureFraction:
			return decimal{}, fmt.Errorf("%w: reading more than %d decimal places", ErrUnsupported, sureFraction)
		}
		if whole = strings.TrimLeft(whole, "0"); len(whole) > int(to.Precision-to.Scale) {
			return decimal{}, fmt.Errorf("too many digits for %s", to)
		}
		kept := min(len(fraction), int(to.Scale))
		var m magnitude
		for _, digits := range [...]string{whole, fraction[:kept]} {
			for _, digit := range []byte(digits) {
				m, _ = m.times(tens[1])
				m = m.plus(magnitude{lo: uint64(digit - '0')})
			}
		}
		if kept < len(fraction) && fraction[kept] >= '5' {
			m = m.plus(tens[0])
		}
		return fitDecimal(m, negative, to.Scale-int32(kept), to)
	})
}
