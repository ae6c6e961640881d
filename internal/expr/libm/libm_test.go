package libm

import (
	"math"
	"math/big"
	"strconv"
	"testing"
)

func TestRepresentableResultsAreExact(t *testing.T) {
	check := func(name string, arg, got, want float64) {
		t.Helper()
		if got != want {
			t.Errorf("%s at %v is %v, want %v", name, arg, got, want)
		}
	}
	for e := -1074.0; e < 1024; e++ {
		x := math.Ldexp(1, int(e))
		check("Log2", x, Log2(x), e)
		check("2^", e, Pow(2, e), x)
		check("4^", e/2, Pow(4, e/2), x)
	}
	for e := range 23 {
		x := math.Pow10(e)
		check("Log10", x, Log10(x), float64(e))
	}
	for base := int64(2); base < 3000; base++ {
		x := float64(base)
		check("Cbrt", -x*x*x, Cbrt(-x*x*x), -x)
		check("^1.5", x*x, Pow(x*x, 1.5), x*x*x)
		check("^0.25", x*x*x*x, Pow(x*x*x*x, 0.25), x)
		for e, power := 1.0, big.NewInt(-base); power.BitLen() <= 53; e++ {
			check("^"+strconv.Itoa(int(e)), -x, Pow(-x, e), float64(power.Int64()))
			power.Mul(power, big.NewInt(-base))
		}
	}
	for name, f := range map[string]func(float64) float64{"Exp": Exp, "Cos": Cos, "Cosh": Cosh} {
		check(name, 0, f(0), 1)
	}
	for name, f := range map[string]func(float64) float64{"Ln": Ln, "Acos": Acos, "Acosh": Acosh} {
		check(name, 1, f(1), 0)
	}
}

func BenchmarkFunctions(b *testing.B) {
	for name, f := range map[string]func(float64) float64{
		"Exp": Exp, "Ln": Ln, "Sin": Sin, "Asin": Asin, "Tanh": Tanh, "Pow": func(x float64) float64 { return Pow(x, 2.5) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				f(0.3)
			}
		})
	}
}
