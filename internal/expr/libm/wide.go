// Package libm computes the elementary functions that LanceDB takes from the C library.
//
// Go's math package will not do: it loses hundreds of ulps in places, misses
// results that a float can hold, has one NaN, and differs by architecture.
// Here the work is done on pairs of floats, to some 70 bits, and rounded once.
// That nearly always gives the nearest float, which is also what glibc nearly
// always gives. Where glibc instead applies a formula in plain floats (log10
// and the hyperbolic functions), so do we.
//
// A NaN argument is returned as it came. The NaN for an argument outside the
// domain has the sign that it has in glibc.
//
// Go may fuse x*y + z on some architectures, so every product that meets a sum
// is either converted with float64, which forbids that, or is a math.FMA.
package libm

import "math"

// wide is the number hi + lo, where hi is the float nearest to it.
type wide struct{ hi, lo float64 }

var one = exactly(1)

func exactly(x float64) wide { return wide{x, 0} }

// sum returns a + b without error.
func sum(a, b float64) wide {
	s := a + b
	fromB := s - a
	return wide{s, (a - (s - fromB)) + (b - fromB)}
}

// orderedSum is sum for |a| >= |b|.
func orderedSum(a, b float64) wide {
	s := a + b
	return wide{s, b - (s - a)}
}

// product returns a * b without error, barring overflow and underflow.
func product(a, b float64) wide {
	p := float64(a * b)
	return wide{p, math.FMA(a, b, -p)}
}

func (a wide) neg() wide { return wide{-a.hi, -a.lo} }

func (a wide) add(b wide) wide {
	s := sum(a.hi, b.hi)
	return orderedSum(s.hi, s.lo+(a.lo+b.lo))
}

func (a wide) sub(b wide) wide { return a.add(b.neg()) }

func (a wide) mul(b wide) wide {
	p := product(a.hi, b.hi)
	return orderedSum(p.hi, p.lo+(float64(a.hi*b.lo)+float64(a.lo*b.hi)))
}

func (a wide) times(b float64) wide {
	p := product(a.hi, b)
	return orderedSum(p.hi, p.lo+float64(a.lo*b))
}

func (a wide) div(b wide) wide {
	q := float64(a.hi / b.hi)
	return orderedSum(q, a.sub(b.times(q)).hi/b.hi)
}

func (a wide) sqrt() wide {
	if a.hi == 0 {
		return a
	}
	root := math.Sqrt(a.hi)
	return orderedSum(root, a.sub(product(root, root)).hi/(root+root))
}

// series holds the coefficients of a power series, the constant one first.
type series []wide

// at sums the series at x. The terms after the leading ones are small enough for plain floats.
func (s series) at(x wide, leading int) wide {
	tail := 0.0
	for i := len(s) - 1; i >= leading; i-- {
		tail = float64(tail*x.hi) + s[i].hi
	}
	total := exactly(tail)
	for i := leading - 1; i >= 0; i-- {
		total = s[i].add(total.mul(x))
	}
	return total
}

// inverseFactorials returns the coefficients 1/first!, 1/(first+step)! and so on.
func inverseFactorials(first, step, count int) series {
	var s series
	for n, term := 0, one; len(s) < count; n++ {
		if n >= first && (n-first)%step == 0 {
			s = append(s, term)
		}
		term = term.div(exactly(float64(n + 1)))
	}
	return s
}

// inverseOdds is 1, 1/3, 1/5 and so on: atanh(x)/x at x², and atan(x)/x at -x².
var inverseOdds = func() (s series) {
	for n := 1.0; n < 16; n += 2 {
		s = append(s, one.div(exactly(n)))
	}
	return s
}()

// PositiveNaN is C's NAN. The one from math.NaN has a payload.
var PositiveNaN = math.Float64frombits(0x7ff8 << 48)

// invalid is the processor's own NaN, which is negative on x86 only.
var invalid = quotient(0, 0)

// quotient keeps the compiler from choosing the NaN.
//
//go:noinline
func quotient(a, b float64) float64 { return a / b }

func isFinite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

// tiny is where x² vanishes beside 1, so that the odd functions round to x.
const tiny = 0x1p-28
