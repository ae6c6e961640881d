package expr

import (
	"math"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/kernel"
	"lancekeeper/internal/expr/syntax"
)

const opNegate = "negate"

func (b *binder) unary(op string, n *node) *node {
	if op == opNot || op == "~" && !b.inner {
		return b.not(n)
	}
	if op == "+" {
		b.needInner("unary +")
	}
	switch {
	case op == "-":
		return b.negate(n)
	case op == "+" && (isNumber(n.typ) || is(n.typ, arrow.TIMESTAMP, arrow.INTERVAL_MONTH_DAY_NANO)):
		return n
	}
	return b.unsupported("unary %s on %s", op, n.typ)
}

func (b *binder) negate(n *node) *node {
	switch {
	case is(n.typ, arrow.NULL):
		return n
	case isInterval(n.typ):
		return b.apply(opNegate, n.typ, kernel.AddIntervals(-1), scalar(n.typ, kernel.PackedInterval{}), n)
	case isUnsigned(n.typ), is(n.typ, arrow.DURATION):
		return b.invalid("cannot negate %s", n.typ)
	case !isNumber(n.typ):
		return b.unsupported("negating %s", n.typ)
	case n.constant != nil && isInteger(n.typ): // LanceDB checks for overflow only here
		return b.apply(opNegate, n.typ, kernel.NumericOf(n.typ).CheckedNegate, n)
	case n.op == opNegate && n.args[0].constant == nil:
		return n.args[0]
	case n.op == "&" || n.op == "|":
		return b.negateBits(n)
	case isDecimal(n.typ) && n.isNull():
		return b.unsupported("negating a decimal that is always null, which LanceDB cannot compute")
	case isDecimal(n.typ):
		return b.apply(opNegate, n.typ, kernel.Pure1(decimal.Negate), n)
	case is(n.typ, arrow.FLOAT16):
		return b.apply(opNegate, n.typ, kernel.NegateHalves, n)
	}
	return b.apply(opNegate, n.typ, kernel.NumericOf(n.typ).Negate, n)
}

func (b *binder) binary(op string, l, r *node) *node {
	if op == opAnd || op == opOr {
		return b.connective(op, l, r)
	}
	if _, compares := outcomes[op]; !compares && op != syntax.Distinct && op != syntax.NotDistinct {
		l, r = b.decodedOperand(op, l, r), b.decodedOperand(op, r, l)
	}
	for _, rule := range operatorRules {
		if n := rule(b, op, l, r); n != nil {
			return n
		}
	}
	switch op {
	case "+", "-", "*", "/", "%":
		return b.arithmetic(op, l, r)
	case "&", "|", "^", "<<", ">>":
		return b.bitwise(op, l, r)
	case "||":
		return b.join(l, r)
	case syntax.Distinct, syntax.NotDistinct:
		b.needInner(op)
	case "@>", "<@", syntax.AtTimeZone:
		b.needInner(op)
		return b.unsupported("%s %s %s", l.typ, op, r.typ)
	}
	args := b.comparands(l, r)
	return b.compare(op, args[0], args[1])
}

// strict is apply for an operator. A null constant makes it null without
// evaluating the other side, whose errors then do not count.
func (b *binder) strict(op string, t arrow.DataType, f kernel.Func, l, r *node) *node {
	if l.isNull() || r.isNull() {
		return null(t)
	}
	return b.apply(op, t, f, l, r)
}

// typeNulls gives an untyped NULL the type of the other operand.
func typeNulls(l, r *node) (*node, *node) {
	switch {
	case is(l.typ, arrow.NULL):
		return null(r.typ), r
	case is(r.typ, arrow.NULL):
		return l, null(l.typ)
	}
	return l, r
}

func (b *binder) arithmetic(op string, l, r *node) *node {
	if l, r = typeNulls(l, r); is(l.typ, arrow.NULL) {
		return null(typeInt64)
	}
	if !isNumber(l.typ) || !isNumber(r.typ) {
		b.refuseTypes("%s "+strings.ReplaceAll(op, "%", "%%")+" %s", l.typ, r.typ)
	}
	exact := func(n *node) bool { return isInteger(n.typ) || isDecimal(n.typ) }
	if !exact(l) || !exact(r) || isInteger(l.typ) && isInteger(r.typ) {
		t := numberType(l.typ, r.typ)
		l, r = b.cast(l, t), b.cast(r, t)
	} else {
		l, r = b.cast(l, asDecimal(l.typ)), b.cast(r, asDecimal(r.typ))
	}
	f, t := b.arithmeticKernel(op, l.typ, r.typ)
	if (l.constant == nil) != (r.constant == nil) && !is(t, arrow.FLOAT16) {
		if n := b.rewriteArithmetic(op, t, l, r); n != nil {
			return n
		}
	}
	return b.strict(op, t, f, l, r)
}

func (b *binder) arithmeticKernel(op string, l, r arrow.DataType) (kernel.Func, arrow.DataType) {
	switch {
	case is(l, arrow.FLOAT16):
		return kernel.OnHalves(kernel.NumericOf(typeFloat32).Operators[op]), l
	case !isDecimal(l):
		return kernel.NumericOf(l).Operators[op], l
	}
	f, t := kernel.DecimalOperator(op, asDecimal(l), asDecimal(r))
	if f == nil {
		b.invalid("%s %s %s has too many decimal places", l, op, r)
	}
	return f, t
}

// rewriteArithmetic follows DataFusion where one operand is the constant 0 or 1. The result has type t.
func (b *binder) rewriteArithmetic(op string, t arrow.DataType, l, r *node) *node {
	if op == "*" && l.constant != nil {
		l, r = r, l
	}
	switch {
	case (op == "*" || op == "/") && b.equals(r, 1):
		return b.cast(l, t)
	case isFloat(t), !(op == "*" && b.equals(r, 0) || op == "%" && b.equals(r, 1)):
		return nil
	case isInteger(t) && l.nullability == neverNull:
		return b.cast(scalar(typeInt64, int64(0)), t)
	case isInteger(t), b.nullable(l):
		return nil
	}
	// A zero of one operand's type takes the place of the result.
	zero := b.cast(scalar(typeInt64, int64(0)), map[string]*node{"*": r, "%": l}[op].typ)
	zero.planned = t
	return zero
}

// equals reports whether n is a numeric constant of exactly the value v.
func (b *binder) equals(n *node, v float64) bool {
	if n.constant == nil || n.isNull() {
		return false
	}
	if got, ok := floatOf(n); ok {
		return got == v
	}
	if !isDecimal(n.typ) || v != math.Trunc(v) {
		got, _ := floatOf(b.cast(n, typeFloat64))
		return got == v
	}
	return b.convert(opTryCast, scalar(typeInt64, int64(v)), n.typ).id == n.id
}

func (b *binder) join(l, r *node) *node {
	loose := func(n *node) *node {
		if is(n.typ, arrow.FIXED_SIZE_BINARY) {
			return b.cast(n, typeBinary)
		}
		return n
	}
	var t arrow.DataType
	switch l, r = typeNulls(loose(l), loose(r)); {
	case isText(l.typ) && isText(r.typ), isBinary(l.typ) && isBinary(r.typ):
		t = commonType(l.typ, r.typ)
	case isText(l.typ) && !isBinary(r.typ):
		t = l.typ
	case isText(r.typ) && !isBinary(l.typ):
		t = r.typ
	default:
		b.refuseTypes("%s || %s", l.typ, r.typ)
	}
	return b.apply("||", t, kernel.Join, b.cast(l, t), b.cast(r, t))
}
