package kernel

import (
	"fmt"
	"math"
	"math/big"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// MaxDigits is the greatest precision and scale of a decimal.
const MaxDigits = 38

type decimal = decimal128.Num

// powersOfTen reach the largest factor that a division needs. They are never modified.
var powersOfTen = func() (powers [2*MaxDigits + 1]*big.Int) {
	for i := range powers {
		powers[i] = new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(i)), nil)
	}
	return powers
}()

// fits128 leaves out -2^127, which no decimal's precision admits.
func fits128(v *big.Int) bool { return v.BitLen() <= 127 }

func toDecimal(v *big.Int, t *arrow.Decimal128Type) (decimal, error) {
	if v.CmpAbs(powersOfTen[t.Precision]) >= 0 {
		return decimal{}, fmt.Errorf("too many digits for %s", t)
	}
	return decimal128.FromBigInt(v), nil
}

// rescale multiplies v by 10^by in place, rounding half away from zero.
func rescale(v *big.Int, by int32) *big.Int {
	if by >= 0 {
		return v.Mul(v, powersOfTen[by])
	}
	half := new(big.Int).Rsh(powersOfTen[-by], 1)
	if v.Sign() < 0 {
		half.Neg(half)
	}
	return v.Quo(v.Add(v, half), powersOfTen[-by])
}

// DecimalOperator returns the kernel and the result type of + - * / or % on two
// decimals, or a nil kernel if there is none. As in LanceDB, a result must fit
// 128 bits but may have more digits than its type's precision.
func DecimalOperator(op string, a, b *arrow.Decimal128Type) (Func, *arrow.Decimal128Type) {
	scale := max(a.Scale, b.Scale)
	shiftA, shiftB := scale-a.Scale, scale-b.Scale
	wholeA, wholeB := a.Precision-a.Scale, b.Precision-b.Scale
	precision := scale + max(wholeA, wholeB) + 1
	var apply func(z, x, y *big.Int) *big.Int
	switch op {
	case "+":
		apply = (*big.Int).Add
	case "-":
		apply = (*big.Int).Sub
	case "%":
		apply, precision = (*big.Int).Rem, scale+min(wholeA, wholeB)
	case "*":
		apply, shiftA, shiftB = (*big.Int).Mul, 0, 0
		precision, scale = a.Precision+b.Precision+1, a.Scale+b.Scale
	case "/":
		scale = min(a.Scale+4, MaxDigits)
		apply, shiftA, shiftB = (*big.Int).Quo, scale-a.Scale+b.Scale, 0
		precision = a.Precision + shiftA
	}
	if apply == nil || scale > MaxDigits || shiftA > MaxDigits {
		return nil, nil
	}
	divides := op == "/" || op == "%"
	return Map2(func(l, r decimal) (decimal, error) {
		x, y := rescale(l.BigInt(), shiftA), rescale(r.BigInt(), shiftB)
		if divides && y.Sign() == 0 {
			return decimal{}, errDivideByZero
		}
		if !fits128(x) || !fits128(y) || !fits128(apply(x, x, y)) {
			return decimal{}, errOverflow
		}
		return decimal128.FromBigInt(x), nil
	}), &arrow.Decimal128Type{Precision: min(precision, MaxDigits), Scale: scale}
}

func decimalToDecimal(from, to *arrow.Decimal128Type) Func {
	return Map1(func(v decimal) (decimal, error) {
		if !v.FitsInPrecision(from.Precision) {
			return v, errBeyondPrecision
		}
		return toDecimal(rescale(v.BigInt(), to.Scale-from.Scale), to)
	})
}

// errBeyondPrecision covers the casts in which LanceDB trusts a decimal's precision.
var errBeyondPrecision = fmt.Errorf("%w: casting a decimal that has more digits than its type", ErrUnsupported)

func integerToDecimal[T Integer](to *arrow.Decimal128Type) Func {
	return Map1(func(v T) (decimal, error) {
		n := new(big.Int).SetUint64(uint64(v))
		if v < 0 {
			n.SetInt64(int64(v))
		}
		return toDecimal(rescale(n, to.Scale), to)
	})
}

func decimalToInteger[T Integer](from *arrow.Decimal128Type) Func {
	return Map1(func(v decimal) (T, error) {
		n := v.BigInt()
		n.Quo(n, powersOfTen[from.Scale])
		if n.IsInt64() && holds[T](n.Int64()) {
			return T(n.Int64()), nil
		}
		if n.IsUint64() && holds[T](n.Uint64()) {
			return T(n.Uint64()), nil
		}
		return 0, outOfRange[T](n)
	})
}

func floatToDecimal[T Float](to *arrow.Decimal128Type) Func {
	factor := PowerOfTen(to.Scale)
	return Map1(func(v T) (decimal, error) {
		scaled := math.Round(factor * float64(v))
		if math.IsNaN(scaled) || math.IsInf(scaled, 0) {
			return decimal{}, fmt.Errorf("%v does not fit %s", v, to)
		}
		n, _ := big.NewFloat(scaled).Int(nil)
		return toDecimal(n, to)
	})
}

func decimalToFloat[T Float](from *arrow.Decimal128Type) Func {
	divisor := PowerOfTen(from.Scale)
	return Pure1(func(v decimal) T {
		f, _ := v.BigInt().Float64()
		return T(f / divisor)
	})
}

func decimalToText(from *arrow.Decimal128Type) Func {
	scale := int(from.Scale)
	return Append1(func(dst []byte, v decimal) ([]byte, error) {
		if !v.FitsInPrecision(from.Precision) {
			return nil, errBeyondPrecision
		}
		digits, negative := cutSign(v.BigInt().String())
		if negative {
			dst = append(dst, '-')
		}
		digits = strings.Repeat("0", max(0, scale+1-len(digits))) + digits
		dst = append(dst, digits[:len(digits)-scale]...)
		if scale > 0 {
			dst = append(append(dst, '.'), digits[len(digits)-scale:]...)
		}
		return dst, nil
	})
}

func textToDecimal(to *arrow.Decimal128Type) Func {
	return Map1(func(s string) (decimal, error) {
		unsigned, negative := cutSign(strings.TrimSpace(s))
		whole, fraction, _ := strings.Cut(unsigned, ".")
		digits := whole + fraction
		switch {
		case len(digits) > MaxDigits, digits == "" && to.Scale == 0:
			return decimal{}, fmt.Errorf("%w: reading %.60q as a decimal", ErrUnsupported, s)
		case !allDigits(digits):
			return decimal{}, unreadable(s, "a decimal")
		}
		n, _ := new(big.Int).SetString("0"+digits, 10)
		if negative {
			n.Neg(n)
		}
		return toDecimal(rescale(n, to.Scale-int32(len(fraction))), to)
	})
}
