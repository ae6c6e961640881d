package libm

import "math"

// The tables have steps entries in a unit interval.
const (
	stepBits = 6
	steps    = 1 << stepBits
)

const ln2High = 0x1.62e42fefa39efp-1

var (
	ln2       = wide{ln2High, math.Ln2 - ln2High}
	expSeries = inverseFactorials(1, 1, 28) // (e^x - 1)/x

	// stepPowers[i] is 2^(i/steps).
	stepPowers = func() (powers [steps]wide) {
		for i := range powers {
			x := ln2.times(float64(i) / steps)
			powers[i] = one.add(x.mul(expSeries.at(x, len(expSeries))))
		}
		return powers
	}()

	// stepLogs[i] is ln(i/steps), from 1/2 to 3/2.
	stepLogs = func() (logs [3*steps/2 + 1]wide) {
		logOfRatio := func(i int) wide { // of i+1 and i
			s := one.div(exactly(float64(2*i + 1)))
			return s.mul(inverseOdds.at(s.mul(s), len(inverseOdds))).times(2)
		}
		for i := range steps / 2 {
			logs[steps+i+1] = logs[steps+i].add(logOfRatio(steps + i))
			logs[steps-i-1] = logs[steps-i].sub(logOfRatio(steps - i - 1))
		}
		return logs
	}()
)

// expm1Small is e^x - 1 for |x| up to ln 2 / (2 steps).
func expm1Small(x wide) wide { return x.mul(expSeries[:9].at(x, 2)) }

// expParts returns e^x as fraction * 2^exponent.
func expParts(x wide) (fraction wide, exponent int) {
	n := math.RoundToEven(x.hi * (steps / math.Ln2))
	power := stepPowers[int(n)&(steps-1)]
	return power.add(power.mul(expm1Small(x.sub(ln2.times(n / steps))))), int(n) >> stepBits
}

// expBeyond is past the logarithms of the greatest and of the least float.
const expBeyond = 750

func exp(x wide) float64 {
	switch {
	case x.hi > expBeyond:
		return math.Inf(1)
	case x.hi < -expBeyond:
		return 0
	}
	fraction, exponent := expParts(x)
	if exponent <= -1022 {
		// Adding the least normal float rounds at the last bit of a subnormal, and only there.
		if least := math.Ldexp(1, -1022-exponent); fraction.hi < least {
			return math.Ldexp(fraction.add(exactly(least)).hi-least, exponent)
		}
	}
	return math.Ldexp(fraction.hi, exponent)
}

// Exp returns e^x.
func Exp(x float64) float64 {
	if math.IsNaN(x) {
		return x
	}
	return exp(exactly(x))
}

// expm1 is e^x - 1 for |x| < 700.
func expm1(x float64) float64 {
	if math.Abs(x) < math.Ln2/(2*steps) {
		return expm1Small(exactly(x)).hi
	}
	fraction, exponent := expParts(exactly(x))
	return fraction.times(math.Ldexp(1, exponent)).sub(one).hi
}

// logParts returns ln x as rest + exponent * ln 2, for a finite x > 0.
func logParts(x float64) (rest wide, exponent float64) {
	m, e := math.Frexp(x)
	if m < math.Sqrt2/2 { // so that nothing cancels for an x near 1
		m, e = m+m, e-1
	}
	i := math.RoundToEven(m * steps)
	near := float64(i / steps)
	s := exactly(m - near).div(sum(m, near)) // ln(m/near) = 2 atanh s
	return stepLogs[int(i)].add(s.mul(inverseOdds[:6].at(s.mul(s), 2)).times(2)), float64(e)
}

func log(x float64) wide {
	rest, exponent := logParts(x)
	return ln2.times(exponent).add(rest)
}

// logEdge is any logarithm of an x that is not both finite and positive.
func logEdge(x float64) (result float64, isEdge bool) {
	switch {
	case x < 0:
		return PositiveNaN, true
	case x == 0:
		return math.Inf(-1), true
	}
	return x, !isFinite(x)
}

// Ln returns the natural logarithm.
func Ln(x float64) float64 {
	if result, isEdge := logEdge(x); isEdge {
		return result
	}
	return log(x).hi
}

// Log2 returns the binary logarithm.
func Log2(x float64) float64 {
	if result, isEdge := logEdge(x); isEdge {
		return result
	}
	rest, exponent := logParts(x)
	return exactly(exponent).add(rest.div(ln2)).hi
}

// Log10 returns the decimal logarithm. It is exact for the powers of ten.
func Log10(x float64) float64 {
	const (
		logOf2     = math.Ln2 / math.Ln10
		logOf2High = 0x1.34413509f6p-2 // short enough for an exact product with any exponent
	)
	if result, isEdge := logEdge(x); isEdge {
		return result
	}
	m, e := math.Frexp(x)
	if e > 0 { // so that both parts have the same sign
		m, e = m+m, e-1
	}
	exponent := float64(e)
	return float64(exponent*(logOf2-logOf2High)) + float64(math.Log10E*Ln(m)) + float64(exponent*logOf2High)
}

// LnFloat32 is Ln for a float32, whose NaN has another sign.
func LnFloat32(x float32) float32 { return logOf32(Ln, x) }

// Log2Float32 is Log2 for a float32, whose NaN has another sign.
func Log2Float32(x float32) float32 { return logOf32(Log2, x) }

func logOf32(logarithm func(float64) float64, x float32) float32 {
	if x < 0 {
		return float32(invalid)
	}
	return float32(logarithm(float64(x)))
}

// log1p is ln(1 + x).
func log1p(x float64) float64 {
	switch {
	case x < -1:
		return invalid
	case x == -1:
		return math.Inf(-1)
	case !isFinite(x), math.Abs(x) < 0x1p-54:
		return x
	}
	y := sum(1, x)
	rest := exactly(y.lo).div(exactly(y.hi)) // ln(1 + rest) is rest - rest²/2
	return log(y.hi).add(rest.sub(product(rest.hi, rest.hi/2))).hi
}

// Pow returns x^y.
func Pow(x, y float64) float64 {
	whole := y == math.Trunc(y)
	odd := whole && math.Abs(y) < 1<<53 && int64(y)&1 == 1
	switch {
	case y == 0, x == 1:
		return 1
	case math.IsNaN(x) && odd:
		return math.Abs(x)
	case math.IsNaN(x):
		return x
	case math.IsNaN(y):
		return y
	case y == 2:
		return x * x
	case x == 0, !isFinite(x), !isFinite(y):
		return math.Pow(x, y) // zero, one or infinite
	case x < 0 && !whole:
		return invalid
	case x < 0 && odd:
		return -positivePow(-x, y)
	}
	return positivePow(math.Abs(x), y)
}

func positivePow(x, y float64) float64 {
	logarithm := log(x)
	if estimate := logarithm.hi * y; math.Abs(estimate) > expBeyond { // the wide product could overflow
		return exp(exactly(estimate))
	}
	if m, e := math.Frexp(x); m == 0.5 && y == math.Trunc(y) { // 2^-1075 is a tie, which any error would tip
		return math.Ldexp(1, int(float64(e-1)*y))
	}
	return exp(logarithm.times(y))
}

// Cbrt returns the cube root.
func Cbrt(x float64) float64 {
	if x == 0 || !isFinite(x) {
		return x
	}
	return math.Copysign(exp(log(math.Abs(x)).div(exactly(3))), x)
}
