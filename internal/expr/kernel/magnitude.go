package kernel

import (
	"math"
	"math/bits"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// magnitude is the absolute value of a decimal's digits, an unsigned integer of 128 bits.
type magnitude struct{ hi, lo uint64 }

// tens holds 10^0 to 10^MaxDigits.
var tens = func() (powers [MaxDigits + 1]magnitude) {
	powers[0] = magnitude{lo: 1}
	for i := 1; i < len(powers); i++ {
		powers[i], _ = powers[i-1].times(magnitude{lo: 10})
	}
	return powers
}()

func magnitudeOf(v decimal) (m magnitude, negative bool) {
	m = magnitude{uint64(v.HighBits()), v.LowBits()}
	if v.HighBits() < 0 {
		return magnitude{}.minus(m), true
	}
	return m, false
}

// signed gives m a sign. If that does not fit, the result wraps.
func (m magnitude) signed(negative bool) (v decimal, fits bool) {
	if negative && m != (magnitude{}) {
		m = magnitude{}.minus(m)
		return decimal128.New(int64(m.hi), m.lo), int64(m.hi) < 0
	}
	return decimal128.New(int64(m.hi), m.lo), int64(m.hi) >= 0
}

func (m magnitude) less(n magnitude) bool { return m.hi < n.hi || m.hi == n.hi && m.lo < n.lo }

func (m magnitude) plus(n magnitude) magnitude {
	lo, carry := bits.Add64(m.lo, n.lo, 0)
	return magnitude{m.hi + n.hi + carry, lo}
}

func (m magnitude) minus(n magnitude) magnitude {
	lo, borrow := bits.Sub64(m.lo, n.lo, 0)
	return magnitude{m.hi - n.hi - borrow, lo}
}

// times multiplies. If that does not fit, the product wraps.
func (m magnitude) times(n magnitude) (product magnitude, fits bool) {
	hi, lo := bits.Mul64(m.lo, n.lo)
	if m.hi|n.hi == 0 {
		return magnitude{hi, lo}, true
	}
	overM, crossM := bits.Mul64(m.hi, n.lo)
	overN, crossN := bits.Mul64(n.hi, m.lo)
	hi, carry := bits.Add64(hi, crossM+crossN, 0)
	return magnitude{hi, lo}, (m.hi == 0 || n.hi == 0) && overM|overN|carry == 0
}

// divide takes a divisor other than zero.
func (m magnitude) divide(n magnitude) (quotient, remainder magnitude) {
	if n.hi == 0 {
		var rest uint64
		if m.hi != 0 {
			quotient.hi, rest = m.hi/n.lo, m.hi%n.lo
		}
		quotient.lo, remainder.lo = bits.Div64(rest, m.lo, n.lo)
		return quotient, remainder
	}
	// Dividing by the divisor's top 64 bits gives the quotient, or one more than it.
	shift := bits.LeadingZeros64(n.hi)
	estimate, _ := bits.Div64(m.hi>>1, m.hi<<63|m.lo>>1, n.hi<<shift|n.lo>>(64-shift))
	quotient.lo = max(estimate>>(63-shift), 1) - 1
	taken, _ := n.times(quotient)
	if remainder = m.minus(taken); !remainder.less(n) {
		quotient.lo, remainder = quotient.lo+1, remainder.minus(n)
	}
	return quotient, remainder
}

// dropDigits divides by 10^count, rounding a half up.
func (m magnitude) dropDigits(count int32) magnitude {
	quotient, remainder := m.divide(tens[count])
	if !remainder.less(tens[count].minus(remainder)) {
		return quotient.plus(tens[0])
	}
	return quotient
}

// float returns the nearest float, rounding once.
func (m magnitude) float() float64 {
	if m.hi == 0 {
		return float64(m.lo)
	}
	shift := bits.LeadingZeros64(m.hi)
	top := m.hi<<shift | m.lo>>(64-shift)
	if m.lo<<shift != 0 {
		top |= 1 // keeps a value just above a tie from rounding down
	}
	return math.Ldexp(float64(top), 64-shift)
}

// magnitudeOfFloat takes a whole number from 0 up to 2^128.
func magnitudeOfFloat(f float64) magnitude {
	hi := math.Floor(f * 0x1p-64)
	return magnitude{uint64(hi), uint64(f - hi*0x1p64)}
}

func (m magnitude) appendDigits(dst []byte) []byte {
	const chunk = 19 // the digits that 64 bits always hold
	if m.hi == 0 {
		return strconv.AppendUint(dst, m.lo, 10)
	}
	high, low := m.divide(tens[chunk])
	dst = append(high.appendDigits(dst), make([]byte, chunk)...)
	for i := 1; i <= chunk; i++ {
		dst[len(dst)-i], low.lo = '0'+byte(low.lo%10), low.lo/10
	}
	return dst
}
