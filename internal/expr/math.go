package expr

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/kernel"
)

func init() { register(mathFunctions) }

var mathFunctions = []function{
	{"abs", 1, 1, func(b *binder, args []*node) *node {
		t := args[0].typ
		if isDecimal(t) {
			return b.apply("abs", t, kernel.Pure1(decimal.Abs), args...)
		}
		if kernel.NumericOf(t) == nil {
			b.unsupported("abs() of %s", t)
		}
		return b.apply("abs", t, kernel.NumericOf(t).Abs, args...)
	}},
	{"sqrt", 1, 1, onFloat("sqrt", math.Sqrt)},
	{"floor", 1, 1, notOnDecimal(onFloat("floor", math.Floor))},
	{"ceil", 1, 1, notOnDecimal(onFloat("ceil", math.Ceil))},
	{"round", 1, 2, notOnDecimal(bindRound)},
}

// onFloat binds a function whose float64 result rounds to the right float32.
func onFloat(name string, f func(float64) float64) bindFunc {
	return func(b *binder, args []*node) *node {
		x := b.uniform(args, typeFloat64, typeFloat32)[0]
		if is(x.typ, arrow.FLOAT32) {
			return b.apply(name, x.typ, kernel.Pure1(func(v float32) float32 { return float32(f(float64(v))) }), x)
		}
		return b.apply(name, x.typ, kernel.Pure1(f), x)
	}
}

// notOnDecimal refuses the decimals for which LanceDB has a separate definition.
func notOnDecimal(bind bindFunc) bindFunc {
	return func(b *binder, args []*node) *node {
		if kernel.NumericOf(args[0].typ) == nil {
			b.unsupported("rounding %s", args[0].typ)
		}
		return bind(b, args)
	}
}

func bindRound(b *binder, args []*node) *node {
	x, places := b.uniform(args[:1], typeFloat64, typeFloat32)[0], scalar(typeInt32, int32(0))
	if len(args) == 2 {
		places = b.cast(b.count(args[1]), typeInt32)
	}
	if is(x.typ, arrow.FLOAT32) {
		return b.apply("round", x.typ, kernel.Pure2(round[float32]), x, places)
	}
	return b.apply("round", x.typ, kernel.Pure2(round[float64]), x, places)
}

func round[T kernel.Float](v T, places int32) T {
	factor := T(kernel.PowerOfTen(places))
	return T(math.Round(float64(v*factor))) / factor
}
