package expr

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/kernel"
	"lancekeeper/internal/expr/syntax"
)

const opNegate = "negate"

func (b *binder) unary(op string, n *node) *node {
	switch {
	case op == "NOT", op == "~" && !b.inner:
		return b.not(n)
	case op == "+" && isNumeric(n.typ):
		b.needInner("unary +")
		return n
	case op != "-" || !isNumeric(n.typ):
		return b.unsupported("unary %s on %s", op, n.typ)
	case isUnsigned(n.typ):
		return b.invalid("cannot negate %s", n.typ)
	case n.op == "&" || n.op == "|":
		return b.unsupported("negating the result of %s, which LanceDB rewrites unsoundly", n.op)
	case isDecimal(n.typ):
		return b.apply(opNegate, n.typ, kernel.Pure1(decimal.Negate), n)
	}
	return b.apply(opNegate, n.typ, kernel.NumericOf(n.typ).Negate, n)
}

func (b *binder) binary(op string, l, r *node) *node {
	if op == opAnd || op == opOr {
		return b.connective(op, l, r)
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
	case "~", "~*", "!~", "!~*":
		return b.regexOperator(op, l, r)
	case syntax.Distinct, syntax.NotDistinct:
		b.needInner(op)
	case "~~", "~~*", "!~~", "!~~*", "@>", "<@", syntax.AtTimeZone:
		b.needInner(op)
		return b.unsupported("%s %s %s", l.typ, op, r.typ)
	}
	args := b.unify(comparisonType, []*node{l, r})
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

func (b *binder) arithmetic(op string, l, r *node) *node {
	if is(l.typ, arrow.NULL) {
		l = null(r.typ)
	} else if is(r.typ, arrow.NULL) {
		r = null(l.typ)
	}
	if !isNumeric(l.typ) || !isNumeric(r.typ) {
		b.unsupported("%s %s %s", l.typ, op, r.typ)
	}
	if isFloat(l.typ) || isFloat(r.typ) || isInteger(l.typ) && isInteger(r.typ) {
		t := numberType(l.typ, r.typ)
		if l, r = b.cast(l, t), b.cast(r, t); !isDecimal(t) {
			switch {
			case (op == "*" || op == "/") && b.equals(r, 1):
				return l
			case op == "*" && b.equals(l, 1):
				return r
			}
			return b.strict(op, t, kernel.NumericOf(t).Operators[op], l, r)
		}
	}
	l, r = b.cast(l, asDecimal(l.typ)), b.cast(r, asDecimal(r.typ))
	f, t := kernel.DecimalOperator(op, asDecimal(l.typ), asDecimal(r.typ))
	if f == nil || op == "*" && (b.equals(l, 0) || b.equals(r, 0)) || op == "%" && b.equals(r, 1) {
		// With these constants LanceDB's result type depends on whether the other side can be null.
		b.unsupported("%s %s %s with these operands", l.typ, op, r.typ)
	}
	return b.strict(op, t, f, l, r)
}

// equals reports whether n is a numeric constant of value v.
func (b *binder) equals(n *node, v float64) bool {
	if n.constant == nil {
		return false
	}
	got, ok := floatOf(b.cast(n, typeFloat64))
	return ok && got == v
}

func (b *binder) bitwise(op string, l, r *node) *node {
	if len(op) == 1 {
		b.needInner(op)
		if (op == "^" || l.op == opNegate || r.op == opNegate) && shareColumn(l, r) {
			b.unsupported("%s with one column on both sides, which LanceDB rewrites", op)
		}
	}
	if !isInteger(l.typ) || !isInteger(r.typ) {
		b.unsupported("%s %s %s", l.typ, op, r.typ)
	}
	t := numberType(l.typ, r.typ)
	if isDecimal(t) {
		t = typeUint64
	}
	return b.strict(op, t, kernel.NumericOf(t).Operators[op], b.cast(l, t), b.cast(r, t))
}

func shareColumn(l, r *node) bool {
	if len(l.args) > 0 {
		return slices.ContainsFunc(l.args, func(arg *node) bool { return shareColumn(arg, r) })
	}
	return l.constant == nil && (l.id == r.id || slices.ContainsFunc(r.args, func(arg *node) bool { return shareColumn(l, arg) }))
}

func (b *binder) join(l, r *node) *node {
	var t arrow.DataType
	switch {
	case isText(l.typ) && isText(r.typ), isBinary(l.typ) && isBinary(r.typ):
		t = commonType(l.typ, r.typ)
	case isText(l.typ) && !isBinary(r.typ):
		t = l.typ
	case isText(r.typ) && !isBinary(l.typ):
		t = r.typ
	default:
		b.unsupported("%s || %s", l.typ, r.typ)
	}
	return b.strict("||", t, kernel.Join, b.cast(l, t), b.cast(r, t))
}

func (b *binder) match(op string, subject, pattern *node) *node {
	if op == "SIMILAR" {
		b.needInner("SIMILAR TO")
		return b.regex(subject, pattern, false)
	}
	args := b.unify(commonType, []*node{subject, pattern})
	if !isText(args[0].typ) {
		b.unsupported("%s on %s", op, args[0].typ)
	}
	if pattern.isNull() {
		return null(typeBool)
	}
	return b.apply(op, typeBool, kernel.Like(op == "ILIKE"), args...)
}
