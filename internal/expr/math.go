package expr

import (
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/kernel"
	"lancekeeper/internal/expr/libm"
)

func init() {
	for _, f := range mathFunctions {
		registerKeepers([]function{{f.names, f.minArgs, f.maxArgs, refusingDictionaries(f.bind)}})
	}
}

// refusingDictionaries guards a function, because LanceDB variously keeps, widens or fails on a dictionary of numbers.
func refusingDictionaries(bind bindFunc) bindFunc {
	return func(b *binder, args []*node) *node {
		for _, arg := range args {
			if isDictionary(arg.typ) {
				b.unsupported("math on %s; CAST it", arg.typ)
			}
		}
		return bind(b, args)
	}
}

var mathFunctions = []function{
	{"abs", 1, 1, bindAbs},
	onFloat("signum", kernel.Signum),
	toWhole(opFloor, math.Floor, false),
	toWhole("ceil", math.Ceil, true),
	{"round", 1, 2, bindRound},
	{"trunc", 1, 2, bindTrunc},

	onFloat("sqrt", math.Sqrt),
	onFloat("cbrt", libm.Cbrt),
	onFloat("exp", libm.Exp),
	onEachFloat("ln", libm.Ln, libm.LnFloat32),
	onEachFloat("log2", libm.Log2, libm.Log2Float32),
	onFloat("log10", libm.Log10),
	{"log", 1, 2, bindLog},
	{"power", 2, 2, bindPower},
	// LanceDB wraps a call by an alias in a label, so log(x, pow(x, y)) is not rewritten.
	{"pow", 2, 2, func(b *binder, args []*node) *node { return b.hideFromRewrites(bindPower(b, args)) }},

	{"pi", 0, 0, func(*binder, []*node) *node { return scalar(typeFloat64, math.Pi) }},
	onEachFloat("degrees", degrees[float64], degrees[float32]),
	onEachFloat("radians", radians[float64], radians[float32]),
	onFloat("sin", libm.Sin),
	onFloat("cos", libm.Cos),
	onFloat("tan", libm.Tan),
	onEachFloat("cot", cot[float64], cot[float32]),
	onFloat("asin", libm.Asin),
	onFloat("acos", libm.Acos),
	onFloat("atan", libm.Atan),
	{"atan2", 2, 2, func(b *binder, args []*node) *node {
		args = b.uniform(args, typeFloat32, typeFloat64)
		return b.applyFloat("atan2", kernel.Pure2(atan2[float64]), kernel.Pure2(atan2[float32]), args...)
	}},
	onFloat("sinh", libm.Sinh),
	onFloat("cosh", libm.Cosh),
	onFloat("tanh", libm.Tanh),
	onFloat("asinh", libm.Asinh),
	onFloat("acosh", libm.Acosh),
	onEachFloat("atanh", libm.Atanh[float64], libm.Atanh[float32]),

	onIntegers("factorial", 1, kernel.Map1(kernel.Factorial)),
	onIntegers("gcd", 2, kernel.Map2(kernel.GCD)),
	onIntegers("lcm", 2, kernel.Map2(kernel.LCM)),

	numberTest("isnan", math.IsNaN),
	numberTest("iszero", func(x float64) bool { return x == 0 }),
	{"nanvl", 2, 2, bindNanvl},
}

func degrees[T kernel.Float](x T) T { return x * (180 / math.Pi) }
func radians[T kernel.Float](x T) T { return x * (T(math.Pi) / 180) }
func cot[T kernel.Float](x T) T     { return 1 / T(libm.Tan(float64(x))) }

func atan2[T kernel.Float](y, x T) T { return T(libm.Atan2(float64(y), float64(x))) }

// onFloat defines a function whose float32 result is its float64 result, rounded.
func onFloat(name string, f func(float64) float64) function {
	return onEachFloat(name, f, kernel.Narrowed(f))
}

func onEachFloat(name string, double func(float64) float64, single func(float32) float32) function {
	return function{name, 1, 1, func(b *binder, args []*node) *node {
		return b.applyFloat(name, kernel.Pure1(double), kernel.Pure1(single), b.float(args[0]))
	}}
}

// float leaves a float32 as it is and makes a float64 of any other number.
func (b *binder) float(n *node) *node {
	if is(n.typ, arrow.FLOAT32) {
		return n
	}
	return b.double(n)
}

func (b *binder) double(n *node) *node {
	switch {
	case arrow.IsDecimal(n.typ.ID()) && !isDecimal(n.typ):
		b.unsupported("math on %s", n.typ)
	case !isNumber(n.typ) && !is(n.typ, arrow.NULL):
		b.invalid("%s where a number is needed", n.typ)
	}
	return b.cast(n, typeFloat64)
}

// applyFloat chooses the kernel by the first argument, whose type the result has.
func (b *binder) applyFloat(op string, double, single kernel.Func, args ...*node) *node {
	if is(args[0].typ, arrow.FLOAT32) {
		return b.apply(op, typeFloat32, single, args...)
	}
	return b.apply(op, typeFloat64, double, args...)
}

// inFloat32 binds a function of float16 values, which LanceDB too computes as float32.
func (b *binder) inFloat32(bind bindFunc, args ...*node) *node {
	return b.hideFromRewrites(b.cast(bind(b, b.castAll(b.castAll(args, typeFloat16), typeFloat32)), typeFloat16))
}

func onIntegers(name string, count int, f kernel.Func) function {
	return function{name, count, count, func(b *binder, args []*node) *node {
		return b.apply(name, typeInt64, f, b.uniform(args, typeInt64)...)
	}}
}

// numberTest defines a test that gives the same for any number as for the nearest float64.
func numberTest(name string, test func(float64) bool) function {
	return function{name, 1, 1, func(b *binder, args []*node) *node {
		return b.apply(name, typeBool, kernel.Pure1(test), b.double(args[0]))
	}}
}

func bindAbs(b *binder, args []*node) *node {
	n := args[0]
	switch {
	case isDecimal(n.typ):
		return b.apply("abs", n.typ, kernel.Pure1(decimal.Abs), n)
	case is(n.typ, arrow.FLOAT16):
		return b.inFloat32(bindAbs, n)
	case !isInteger(n.typ):
		n = b.float(n)
	}
	return b.apply("abs", n.typ, kernel.NumericOf(n.typ).Abs, n)
}

func bindNanvl(b *binder, args []*node) *node {
	tooWideForHalf := func(n *node) bool {
		return !is(n.typ, arrow.NULL, arrow.FLOAT16, arrow.INT8, arrow.INT16, arrow.UINT8, arrow.UINT16)
	}
	if !slices.ContainsFunc(args, tooWideForHalf) {
		return b.inFloat32(bindNanvl, args...)
	}
	args = b.uniform(args, typeFloat32, typeFloat64)
	return b.applyFloat("nanvl", kernel.ReplaceNaN[float64], kernel.ReplaceNaN[float32], args...)
}
