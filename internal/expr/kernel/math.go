package kernel

import (
	"errors"
	"math"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/expr/libm"
)

// Narrowed makes a float32 function of f by rounding its result.
func Narrowed(f func(float64) float64) func(float32) float32 {
	return func(x float32) float32 { return float32(f(float64(x))) }
}

// Round rounds half away from zero. Scaling may overflow, as it does in LanceDB.
func Round[T Float](x T, places int32) T {
	return atScale(math.Round, x, T(PowerOfTen(places)))
}

// Trunc drops the digits after some places, of which only the low 32 bits count.
func Trunc[T Float](x T, places int64) T {
	return atScale(math.Trunc, x, powerOfTenIn[T](int32(places)))
}

func atScale[T Float](whole func(float64) float64, x, factor T) T {
	return T(whole(float64(x*factor))) / factor
}

// powerOfTenIn is PowerOfTen with every step rounded to T.
func powerOfTenIn[T Float](exponent int32) T {
	power, base := T(1), T(10)
	for n := unsignedAbs(int64(exponent)); n > 0; n >>= 1 {
		if n&1 == 1 {
			power *= base
		}
		base *= base
	}
	if exponent < 0 {
		return 1 / power
	}
	return power
}

// Signum gives -1, 0, 1 or NaN; neither of the zero and the NaN is ever negative.
func Signum(x float64) float64 {
	switch {
	case math.IsNaN(x):
		return libm.PositiveNaN
	case x == 0:
		return 0
	}
	return math.Copysign(1, x)
}

// Power is x^y.
func Power(x, y float64) (float64, error) {
	if x == 0 && y < 0 {
		return 0, errors.New("zero to a negative power")
	}
	return libm.Pow(x, y), nil
}

// Logarithm returns the kernel that divides ln of its last argument by ln of the base before it.
func Logarithm[T Float](ln func(T) T) Func {
	return func(c *Call) arrow.Array {
		if c.Args[0].Len() > 1 {
			return Pure2(func(base, x T) T { return ln(x) / ln(base) })(c)
		}
		divisor, x := ln(Read[T](c.Args[0])(0)), Read[T](c.Args[1])
		return build(c.strict(), func(row int) (T, error) { return ln(x(row)) / divisor, nil })
	}
}

// ReplaceNaN gives its second argument where the first is NaN, and else the first.
func ReplaceNaN[T Float](c *Call) arrow.Array {
	all := Spread(c.Args[0], c.Rows)
	var rows []int32
	for row, x := range values[T](all) {
		if math.IsNaN(float64(x)) && all.IsValid(row) {
			rows = append(rows, int32(row))
		}
	}
	if len(rows) == 0 {
		return all
	}
	return c.Patch(all, rows, arrays.Take(Spread(c.Args[1], c.Rows), rows))
}

// Factorial is n!.
func Factorial(n int64) (int64, error) {
	const greatest = 20
	switch {
	case n < 0:
		return 0, errors.New("the factorial of a negative number")
	case n > greatest:
		return 0, errOverflow
	}
	product := int64(1)
	for ; n > 1; n-- {
		product *= n
	}
	return product, nil
}

// GCD is the greatest common divisor, which is never negative.
func GCD(a, b int64) (int64, error) { return signedProduct(euclid(unsignedAbs(a), unsignedAbs(b)), 1) }

// LCM is the least common multiple, which is never negative.
func LCM(a, b int64) (int64, error) {
	if a == 0 || b == 0 {
		return 0, nil
	}
	x, y := unsignedAbs(a), unsignedAbs(b)
	return signedProduct(x/euclid(x, y), y)
}

func unsignedAbs(n int64) uint64 {
	if n < 0 {
		return -uint64(n)
	}
	return uint64(n)
}

func euclid(a, b uint64) uint64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

func signedProduct(a, b uint64) (int64, error) {
	high, low := bits.Mul64(a, b)
	if high != 0 || low > math.MaxInt64 {
		return 0, errOverflow
	}
	return int64(low), nil
}
