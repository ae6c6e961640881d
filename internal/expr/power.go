package expr

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/kernel"
	"lancekeeper/internal/expr/libm"
)

// The nodes of both functions have the base as their first argument.
const (
	opPower = "power"
	opLog   = "log"
)

func bindPower(b *binder, args []*node) *node {
	base, exponent := args[0], b.double(args[1])
	t := kernel.AsDecimal(base.typ)
	if is(base.typ, arrow.NULL) {
		return null(typeFloat64)
	}
	if t == nil {
		base = b.double(base)
	} else if isInteger(args[1].typ) {
		exponent = b.cast(args[1], typeInt64)
	}
	power := b.power(base, exponent)
	switch {
	case b.isExactly(exponent, 0) && t != nil:
		one := b.power(scalar(t, decimal{}), exponent) // a cast of 1 would fail where t has no whole digit
		one.plannedUnknown = power.plannedUnknown
		return b.rewrite(power, one)
	case b.isExactly(exponent, 0):
		return b.rewrite(power, scalar(typeFloat64, 1.0))
	case b.isExactly(exponent, 1):
		return b.rewrite(power, base)
	case exponent.op == opLog && b.sameBase(exponent.args[0], base):
		return b.rewrite(power, exponent.args[1])
	}
	return power
}

func (b *binder) power(base, exponent *node) *node {
	t := kernel.AsDecimal(base.typ)
	switch {
	case t == nil:
		return b.apply(opPower, typeFloat64, kernel.Map2(kernel.Power), base, exponent)
	case exponent.constant == nil: // this form alone gives null for a power that does not fit
		viaFloats := kernel.Then(kernel.Map2(kernel.Power), typeFloat64, kernel.Try(kernel.Cast(typeFloat64, t)))
		return b.apply("decimal power", t, viaFloats, b.double(base), b.double(exponent))
	case isInteger(exponent.typ):
		return b.apply(opPower, t, kernel.DecimalPower[int64](t), base, exponent)
	}
	return b.apply(opPower, t, kernel.DecimalPower[float64](t), base, exponent)
}

func bindLog(b *binder, args []*node) *node {
	x, base := args[len(args)-1], scalar(typeFloat64, 10.0)
	if !isDecimal(x.typ) {
		x = b.anyFloat(x)
	}
	switch {
	case len(args) == 2:
		base = b.anyFloat(args[0])
	case !isDecimal(x.typ):
		base = b.cast(base, x.typ)
	case x.op == opPower && b.equals(x.args[0], 10):
		b.unsupported("log() of a power of the decimal 10, which LanceDB rewrites to another type")
	}
	logarithm := b.logarithm(base, x)
	switch {
	case is(args[0].typ, arrow.NULL), is(args[len(args)-1].typ, arrow.NULL):
		return null(logarithm.typ)
	case b.isExactly(x, 1):
		return b.rewrite(logarithm, b.cast(scalar(typeFloat64, 0.0), base.typ))
	case x.op == opPower && b.sameBase(x.args[0], base):
		return b.rewrite(logarithm, x.args[1])
	case b.sameBase(x, base):
		return b.rewrite(logarithm, b.cast(scalar(typeFloat64, 1.0), x.typ))
	case len(args) == 1: // power(10, log(x)) is not rewritten
		return b.hideFromRewrites(logarithm)
	}
	return logarithm
}

// sameBase reports whether LanceDB finds two operands equal. It compares them
// much as they were written, and our nodes keep that only for simple ones.
func (b *binder) sameBase(x, y *node) bool {
	if x.id != y.id {
		return false
	}
	if x.op == opCast {
		x = x.args[0]
	}
	if x.constant == nil && x.field == nil {
		b.unsupported("a computed base that recurs in log() or power(), which LanceDB may cancel")
	}
	return true
}

func (b *binder) hideFromRewrites(n *node) *node {
	return b.alias("as it is", n.typ, n)
}

// anyFloat is float that also leaves a float16 as it is.
func (b *binder) anyFloat(n *node) *node {
	if is(n.typ, arrow.FLOAT16) {
		return n
	}
	return b.float(n)
}

// logarithm computes in the type of x. LanceDB converts a base of another
// type only while computing, so its rewrites must not see that cast.
func (b *binder) logarithm(base, x *node) *node {
	t, f := typeFloat64, kernel.Logarithm(libm.Ln)
	switch {
	case is(x.typ, arrow.FLOAT16):
		return b.inFloat32(func(b *binder, args []*node) *node { return b.logarithm(args[0], args[1]) }, base, x)
	case is(x.typ, arrow.FLOAT32):
		t, f = typeFloat32, kernel.Logarithm(libm.LnFloat32)
	case isDecimal(x.typ):
		f = kernel.DecimalLogarithm(kernel.AsDecimal(x.typ))
	}
	if !same(base.typ, t) {
		return b.apply("log with a converted base", t, f, b.cast(base, t), x)
	}
	return b.apply(opLog, t, f, base, x)
}

// isExactly reports whether n is the constant v, which is 0 or 1. -0.0 is not 0.
func (b *binder) isExactly(n *node, v float64) bool {
	if n.constant == nil {
		return false
	}
	got, ok := floatOf(b.cast(n, typeFloat64))
	if !ok || math.Float64bits(got) != math.Float64bits(v) {
		return false
	}
	return !isDecimal(n.typ) || b.convert(opTryCast, scalar(typeInt64, int64(v)), n.typ).id == n.id // a float64 drops digits
}

// rewrite gives the form that LanceDB's simplifier puts in the place of a call.
func (b *binder) rewrite(call, simpler *node) *node {
	switch {
	case !same(call.typ, simpler.typ):
		b.unsupported("a call that LanceDB rewrites from %s to %s", call.typ, simpler.typ)
	case call.constant != nil && call.id != simpler.id:
		// Whether it computes or rewrites depends on how soon it finds the arguments constant.
		b.unsupported("a call on constants that LanceDB gives either of two values")
	}
	return simpler
}
