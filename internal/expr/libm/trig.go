package libm

import (
	"math"
	"math/big"
	"sync"
)

// π/2 in three floats, good for 160 bits.
const (
	halfPiHigh   = 0x1.921fb54442d18p0
	halfPiMiddle = 0x1.1a62633145c07p-54
	halfPiLow    = math.Pi/2 - halfPiHigh - halfPiMiddle
)

var (
	halfPi    = wide{halfPiHigh, halfPiMiddle}
	sinSeries = inverseFactorials(1, 2, 11) // sin(x)/x at -x²
	cosSeries = inverseFactorials(0, 2, 12) // cos(x) at -x²

	// stepAngles[i] is atan(i/steps).
	stepAngles = func() (angles [steps + 1]wide) {
		for i := range steps {
			t := exactly(steps).div(exactly(float64(steps*steps + i*(i+1)))) // the tangent of the difference
			angles[i+1] = angles[i].add(t.mul(inverseOdds.at(t.mul(t).neg(), len(inverseOdds))))
		}
		return angles
	}()
)

// reduce returns x as rest + quarters * π/2, with |rest| about π/4 at most.
// Only the last two bits of quarters count.
func reduce(x float64) (rest wide, quarters int) {
	if math.Abs(x) > 1<<30 {
		return reduceLarge(x)
	}
	n := math.RoundToEven(x * (2 / math.Pi))
	high := product(n, halfPiHigh)
	return sum(x-high.hi, -high.lo).sub(product(n, halfPiMiddle)).sub(product(n, halfPiLow)), int(n)
}

// piBits leaves 256 bits of x/π after the point for the greatest x.
const piBits = 1280

// twoOverPi is 2^piBits * 2/π, from π/4 = 4 atan(1/5) - atan(1/239).
var twoOverPi = sync.OnceValue(func() *big.Int {
	const bits = piBits + 32
	atanOfInverse := func(n int64) *big.Int {
		total, power := new(big.Int), new(big.Int).Lsh(big.NewInt(1), bits)
		power.Quo(power, big.NewInt(n))
		for odd := int64(1); power.Sign() != 0; odd += 2 {
			total.Add(total, new(big.Int).Quo(power, big.NewInt(odd)))
			power.Quo(power, big.NewInt(-n*n))
		}
		return total
	}
	quarterPi := atanOfInverse(5)
	quarterPi.Sub(quarterPi.Lsh(quarterPi, 2), atanOfInverse(239))
	half := new(big.Int).Lsh(big.NewInt(1), bits+piBits-1)
	return half.Quo(half, quarterPi)
})

// reduceLarge divides by π/2 in fixed point.
func reduceLarge(x float64) (rest wide, quarters int) {
	const point = 192 // no float is within 2^-62 of a multiple of π/2, so 130 bits remain
	m, e := math.Frexp(x)
	turns := big.NewInt(int64(m * (1 << 53)))
	turns.Rsh(turns.Mul(turns, twoOverPi()), uint(piBits+53-e-point))
	whole := new(big.Int).Rsh(turns, point)
	whole.Add(whole, big.NewInt(int64(turns.Bit(point-1))))
	quarters = int(whole.Bit(1)<<1 | whole.Bit(0))
	turns.Sub(turns, whole.Lsh(whole, point))
	high, _ := turns.Float64()
	taken, _ := big.NewFloat(high).Int(nil)
	low, _ := turns.Sub(turns, taken).Float64()
	return wide{high, low}.times(1.0 / (1 << point)).mul(halfPi), quarters
}

// sinOf is sin(rest + quarters * π/2).
func sinOf(rest wide, quarters int) (result wide) {
	if square := rest.mul(rest).neg(); quarters&1 == 0 {
		result = rest.mul(sinSeries.at(square, 4))
	} else {
		result = cosSeries.at(square, 4)
	}
	if quarters&2 != 0 {
		return result.neg()
	}
	return result
}

// noAngle is the sine, cosine or tangent of an x that is not finite.
func noAngle(x float64) float64 {
	if math.IsNaN(x) {
		return x
	}
	return invalid
}

// Sin returns the sine.
func Sin(x float64) float64 {
	switch {
	case !isFinite(x):
		return noAngle(x)
	case math.Abs(x) < tiny:
		return x
	}
	return sinOf(reduce(x)).hi
}

// Cos returns the cosine.
func Cos(x float64) float64 {
	if !isFinite(x) {
		return noAngle(x)
	}
	rest, quarters := reduce(x)
	return sinOf(rest, quarters+1).hi
}

// Tan returns the tangent.
func Tan(x float64) float64 {
	switch {
	case !isFinite(x):
		return noAngle(x)
	case math.Abs(x) < tiny:
		return x
	}
	rest, quarters := reduce(x)
	return sinOf(rest, quarters).div(sinOf(rest, quarters+1)).hi
}

// angle is the angle of the point (x, y), which is not the origin and has y >= 0.
func angle(y, x wide) wide {
	switch {
	case x.hi < 0:
		return halfPi.times(2).sub(angle(y, x.neg()))
	case y.hi > x.hi:
		return halfPi.sub(angle(x, y))
	}
	t := y.div(x)
	i := math.RoundToEven(t.hi * steps)
	near := float64(i / steps)
	t = t.sub(exactly(near)).div(one.add(t.times(near)))
	return stepAngles[int(i)].add(t.mul(inverseOdds[:6].at(t.mul(t).neg(), 2)))
}

// Atan2 returns the angle of the point (x, y).
func Atan2(y, x float64) float64 {
	switch {
	case math.IsNaN(x):
		return x
	case math.IsNaN(y):
		return y
	case x == 0, y == 0, !isFinite(x), !isFinite(y):
		return math.Atan2(y, x) // a multiple of π/4
	}
	const apart = 200 // beyond this many binary orders, the angle is the ratio or an axis
	my, ey := math.Frexp(math.Abs(y))
	mx, ex := math.Frexp(x)
	if ey-ex < -apart && x > 0 {
		return y / x
	}
	return math.Copysign(angle(exactly(math.Ldexp(my, min(max(ey-ex, -apart), apart))), exactly(mx)).hi, y)
}

// Atan returns the arctangent.
func Atan(x float64) float64 { return Atan2(x, 1) }

// otherLeg is sqrt(1 - x²).
func otherLeg(x float64) wide { return sum(1, -x).mul(sum(1, x)).sqrt() }

// Asin returns the arcsine.
func Asin(x float64) float64 {
	switch size := math.Abs(x); {
	case size > 1:
		return PositiveNaN
	case size < tiny, math.IsNaN(x):
		return x
	default:
		return math.Copysign(angle(exactly(size), otherLeg(x)).hi, x)
	}
}

// Acos returns the arccosine.
func Acos(x float64) float64 {
	switch {
	case math.Abs(x) > 1:
		return PositiveNaN
	case math.IsNaN(x):
		return x
	}
	return angle(otherLeg(x), exactly(x)).hi
}
