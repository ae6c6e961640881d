package kernel

import (
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/libm"
)

// WholeDecimal returns the kernel of ceil if up is set, and else of floor. Both keep the type.
func WholeDecimal(t *arrow.Decimal128Type, up bool) Func {
	if t.Scale == 0 {
		return func(c *Call) arrow.Array { return c.Args[0] }
	}
	return Map1(func(v decimal) (decimal, error) {
		m, negative := magnitudeOf(v)
		whole, fraction := m.divide(tens[t.Scale])
		if up != negative && fraction != (magnitude{}) {
			whole = whole.plus(tens[0])
		}
		return fitDecimal(whole, negative, t.Scale, t)
	})
}

// RoundDecimal returns the kernel that rounds half away from zero to some places.
func RoundDecimal(from, to *arrow.Decimal128Type, placesVary bool) Func {
	checked := to.Precision == MaxDigits && (placesVary || from.Scale == 0) // elsewhere LanceDB lets extra digits pass
	return Map2(func(v decimal, places int32) (decimal, error) {
		switch {
		case places < from.Scale-from.Precision:
			return decimal{}, nil
		case places >= from.Scale && !placesVary:
			return v, nil
		}
		places = min(places, from.Scale)
		m, negative := magnitudeOf(v)
		if m = m.dropDigits(from.Scale - places); checked {
			return fitDecimal(m, negative, to.Scale-places, to)
		}
		m, _ = m.times(tens[to.Scale-places]) // rounding at most doubles it
		return anyDigits(m, negative)
	})
}

// anyDigits admits every decimal that fits 128 bits, whatever its type's precision.
func anyDigits(m magnitude, negative bool) (decimal, error) {
	v, fits := m.signed(negative)
	if !fits {
		return v, errOverflow
	}
	return v, nil
}

func decimalValue(v decimal, unit float64) float64 {
	m, negative := magnitudeOf(v)
	if negative {
		return -m.float() / unit
	}
	return m.float() / unit
}

// DecimalPower returns the kernel that raises a decimal to an exponent and
// keeps its type. A natural exponent truncates the exact power; any other goes
// through floats and rounds.
func DecimalPower[E int64 | float64](t *arrow.Decimal128Type) Func {
	unit := PowerOfTen(t.Scale)
	return Map2(func(v decimal, exponent E) (decimal, error) {
		y := float64(exponent)
		switch {
		case math.IsNaN(y), math.IsInf(y, 0):
			return v, fmt.Errorf("a decimal to the power %v", y)
		case y >= 0 && y == math.Trunc(y) && (y < math.MaxUint32 || !isFloat[E]()):
			return naturalPower(v, t.Scale, int64(exponent))
		}
		power, err := Power(decimalValue(v, unit), y)
		if err != nil {
			return v, err
		}
		if scaled := math.Abs(math.Round(power * unit)); scaled <= 0x1p127 {
			m := magnitudeOfFloat(scaled)
			if scaled == 0x1p127 && power > 0 { // LanceDB saturates this one value
				m = m.minus(tens[0])
			}
			return anyDigits(m, power < 0)
		}
		return v, fmt.Errorf("%v does not fit %s", power, t)
	})
}

func naturalPower(v decimal, scale int32, exponent int64) (decimal, error) {
	if exponent == 0 {
		return anyDigits(tens[scale], false)
	}
	extraScale := uint32(int64(scale) * (exponent - 1)) // LanceDB's count wraps too
	if exponent > math.MaxUint32 || extraScale > MaxDigits {
		return v, errOverflow
	}
	m, negative := magnitudeOf(v)
	negative = negative && exponent&1 == 1
	m, fits := m.power(exponent)
	if _, fitsSign := m.signed(negative); !fits || !fitsSign {
		return v, errOverflow
	}
	m, _ = m.divide(tens[extraScale])
	return anyDigits(m, negative)
}

// power takes an exponent that is not negative.
func (m magnitude) power(exponent int64) (product magnitude, fits bool) {
	if m.less(magnitude{lo: 2}) {
		exponent = min(exponent, 1)
	}
	for product, fits = tens[0], true; fits && exponent > 0; exponent-- {
		product, fits = product.times(m)
	}
	return product, fits
}

// DecimalLogarithm returns the kernel of log for a float64 base and a decimal.
// Unlike that for floats, it is exact for the powers of an integer at scale 0.
func DecimalLogarithm(t *arrow.Decimal128Type) Func {
	unit := PowerOfTen(t.Scale)
	return Pure2(func(base float64, v decimal) float64 {
		x := decimalValue(v, unit)
		estimate := libm.Ln(x) / libm.Ln(base)
		if t.Scale == 0 && x > 0 && base == math.Trunc(base) && 2 <= base && base <= math.MaxUint32 {
			whole := math.Round(estimate)
			m, _ := magnitudeOf(v)
			if power, fits := (magnitude{lo: uint64(base)}).power(int64(whole)); fits && power == m {
				return whole
			}
		}
		return estimate
	})
}
