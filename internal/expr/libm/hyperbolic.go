package libm

import "math"

const (
	// lopsided is where e^-x vanishes beside e^x.
	lopsided = 22
	// huge is where 1 vanishes beside x².
	huge = 1 / tiny
)

// halfExp is e^x / 2, which is finite a little further than e^x.
func halfExp(x float64) float64 {
	if whole := Exp(x); isFinite(whole) {
		return whole / 2
	}
	root := Exp(x / 2)
	return root / 2 * root
}

// Sinh returns the hyperbolic sine.
func Sinh(x float64) float64 {
	size := math.Abs(x)
	switch {
	case size < tiny, math.IsNaN(x):
		return x
	case size >= lopsided:
		return math.Copysign(halfExp(size), x)
	}
	t := expm1(size)
	if size < 1 {
		return math.Copysign((t+t-t*t/(t+1))/2, x)
	}
	return math.Copysign((t+t/(t+1))/2, x)
}

// Cosh returns the hyperbolic cosine.
func Cosh(x float64) float64 {
	switch size := math.Abs(x); {
	case math.IsNaN(x):
		return x
	case size >= lopsided:
		return halfExp(size)
	case size < math.Ln2/2:
		t := expm1(size)
		w := 1 + t
		return 1 + t*t/(w+w)
	default:
		t := Exp(size)
		return (t + 1/t) / 2
	}
}

// Tanh returns the hyperbolic tangent.
func Tanh(x float64) float64 {
	switch size := math.Abs(x); {
	case size < 0x1p-55, math.IsNaN(x):
		return x
	case size >= lopsided:
		return math.Copysign(1, x)
	case size >= 1:
		return math.Copysign(1-2/(expm1(2*size)+2), x)
	default:
		t := expm1(-2 * size)
		return math.Copysign(t/(t+2), x)
	}
}

// Asinh returns the inverse hyperbolic sine.
func Asinh(x float64) float64 {
	size, square := math.Abs(x), float64(x*x)
	switch {
	case size < tiny, math.IsNaN(x):
		return x
	case size > huge:
		return math.Copysign(Ln(size)+math.Ln2, x)
	case size > 2:
		return math.Copysign(Ln(size+size+1/(math.Sqrt(square+1)+size)), x)
	}
	return math.Copysign(log1p(size+square/(1+math.Sqrt(square+1))), x)
}

// Acosh returns the inverse hyperbolic cosine.
func Acosh(x float64) float64 {
	switch {
	case math.IsNaN(x):
		return x
	case x < 1:
		return invalid
	case x >= huge:
		return Ln(x) + math.Ln2
	case x > 2:
		return Ln(x + x - 1/(x+math.Sqrt(float64(x*x)-1)))
	}
	t := x - 1
	return log1p(t + math.Sqrt(t+t+float64(t*t)))
}

// Atanh returns the inverse hyperbolic tangent by Rust's formula, in the
// precision of x. Near -1 that loses digits, which LanceDB's results lack too.
func Atanh[T float32 | float64](x T) T {
	return T(log1p(float64((x+x)/(1-x)))) / 2
}
