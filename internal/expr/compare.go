package expr

import (
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"lancekeeper/internal/expr/kernel"
	"lancekeeper/internal/expr/syntax"
)

type decimal = decimal128.Num

const (
	opIn    = "IN"
	opNotIn = "NOT IN"
)

var (
	outcomes = map[string]kernel.Outcomes{
		"=": kernel.Equal, "!=": kernel.Less | kernel.Greater, "<": kernel.Less, "<=": kernel.Less | kernel.Equal,
		">": kernel.Greater, ">=": kernel.Greater | kernel.Equal,
	}
	mirrored = map[string]string{"<": ">", "<=": ">=", ">": "<", ">=": "<="}
)

// floatOf returns the value of a float32 or float64 constant.
func floatOf(n *node) (float64, bool) {
	if is(n.typ, arrow.FLOAT32) {
		v, ok := constantOf[float32](n)
		return float64(v), ok
	}
	if is(n.typ, arrow.FLOAT64) {
		return constantOf[float64](n)
	}
	return 0, false
}

// isFloatZero reports whether n is a constant 0.0 or -0.0. Compared with one, LanceDB 0.40 treats both alike.
func isFloatZero(n *node) bool {
	if is(n.typ, arrow.FLOAT16) {
		bits, ok := constantOf[uint16](n)
		return ok && bits<<1 == 0
	}
	v, ok := floatOf(n)
	return ok && v == 0
}

func (b *binder) zero(t arrow.DataType, sign float64) *node {
	return b.cast(scalar(typeFloat64, math.Copysign(0, sign)), t)
}

// comparer returns the kernel for op in total order.
func (b *binder) comparer(op string, t arrow.DataType) kernel.Func {
	switch order := kernel.OrderOf(stored(t)); {
	case order != nil:
		return order.Compare(outcomes[op])
	case kernel.CanOrder(stored(t)):
		return kernel.CompareNested(outcomes[op])
	}
	b.unsupported("%s on %s", op, t)
	return nil
}

// compare takes operands of one type.
func (b *binder) compare(op string, l, r *node) *node {
	if l.constant != nil && (r.constant == nil || isFloatZero(l)) {
		if l, r = r, l; mirrored[op] != "" {
			op = mirrored[op]
		}
	}
	l, constants := b.unwrapCast(l, []*node{r})
	r = constants[0]
	if rewritten := b.rewriteComparison(op, l, r); rewritten != nil {
		return rewritten
	}
	switch {
	case op == syntax.Distinct:
		return b.not(b.compare(syntax.NotDistinct, l, r))
	case op == syntax.NotDistinct && isFloatZero(r):
		return b.is("TRUE", b.compare("=", l, r))
	case op == syntax.NotDistinct && is(l.typ, arrow.NULL):
		return scalar(typeBool, true)
	case op == syntax.NotDistinct:
		return b.apply(op, typeBool, kernel.NullSafe(b.comparer("=", l.typ)), l, r)
	case l.isNull() || r.isNull(), is(l.typ, arrow.NULL):
		return null(typeBool)
	case op == "=" && l.id == r.id && l.nullability == neverNull:
		return scalar(typeBool, true)
	case (op == "=" || op == "!=") && isFloatZero(r):
		return b.in([]*node{l, r}, op == "!=")
	case (op == "=" || op == "!=") && is(r.typ, arrow.BOOL) && r.constant != nil:
		if v, _ := constantOf[bool](r); v == (op == "=") {
			return l
		}
		return b.not(l)
	case (op == "<" || op == ">=") && isFloatZero(r):
		r = b.zero(r.typ, -1)
	case isFloatZero(r):
		r = b.zero(r.typ, 1)
	}
	return b.apply(op, typeBool, b.comparer(op, l.typ), l, r)
}

// rewriteComparison returns what the first of comparisonRules that applies makes of l op r, or nil.
func (b *binder) rewriteComparison(op string, l, r *node) *node {
	if l.constant != nil || r.constant == nil || r.isNull() {
		return nil
	}
	for _, rule := range comparisonRules {
		if n := rule(b, op, l, r); n != nil {
			return n
		}
	}
	return nil
}

// rewriteList returns the comparisons that stand for a short IN list, if comparisonRules rewrite them all.
func (b *binder) rewriteList(subject *node, items []*node, negated bool) *node {
	const shortList = 3
	op, connective := "=", opOr
	if negated {
		op, connective = "!=", opAnd
	}
	if len(items) > shortList {
		return nil
	}
	all := scalar(typeBool, negated)
	for _, item := range items {
		n := b.rewriteComparison(op, subject, item)
		if n == nil {
			return nil
		}
		all = b.connective(connective, all, n)
	}
	return all
}

func (b *binder) between(subject, low, high *node) *node {
	with := func(bound *node) arrow.DataType {
		return b.meet(comparisonType, subject.plannedType(), bound.plannedType())
	}
	t := b.meet(comparisonType, with(low), with(high))
	subject, low, high = b.cast(subject, t), b.cast(low, t), b.cast(high, t)
	above, below := b.compare(">=", subject, low), b.compare("<=", subject, high)
	if above.isNull() && below.isNull() && !low.isNull() && !high.isNull() {
		// yearRange made the bounds null, too late for LanceDB to drop the subject and its failures.
		return b.regardless(above, subject)
	}
	return b.connective(opAnd, above, below)
}

// in takes the subject and then the items, all of one type.
func (b *binder) in(args []*node, negated bool) *node {
	subject, items := b.unwrapCast(args[0], args[1:])
	allConstant := !slices.ContainsFunc(items, func(n *node) bool { return n.constant == nil })
	switch {
	case subject.isNull(), is(subject.typ, arrow.NULL):
		return null(typeBool)
	case isFloatZero(subject) && !allConstant:
		found := b.zeroAmong(subject, items)
		if negated {
			return b.not(found)
		}
		return found
	case slices.ContainsFunc(items, isFloatZero):
		items = append(slices.Clone(items), b.zero(subject.typ, -1), b.zero(subject.typ, 1))
	}
	if rewritten := b.rewriteList(subject, items, negated); rewritten != nil {
		return rewritten
	}
	op, finish := opIn, func(c *kernel.Call) arrow.Array { return c.Args[0] }
	if negated {
		op, finish = opNotIn, kernel.Not
	}
	var among func(f *frame, values arrow.Array) arrow.Array
	if order := kernel.OrderOf(stored(subject.typ)); order != nil && allConstant {
		among = amongConstants(order, items)
	} else {
		among = amongAny(b.comparer("=", subject.typ), items)
	}
	return b.newNode(op, typeBool, append([]*node{subject}, items...), func(f *frame) arrow.Array {
		return f.test(finish, among(f, subject.eval(f)))
	})
}

// zeroAmong compares each item with a float zero. It halves the list, because a long chain of ORs is slow to bind.
func (b *binder) zeroAmong(zero *node, items []*node) *node {
	half := len(items) / 2
	if half == 0 {
		return b.in([]*node{items[0], zero}, false)
	}
	return b.connective(opOr, b.zeroAmong(zero, items[:half]), b.zeroAmong(zero, items[half:]))
}

// test runs a kernel that gives booleans.
func (f *frame) test(k kernel.Func, args ...arrow.Array) arrow.Array {
	return k(&kernel.Call{Rows: f.rows, Args: args, Type: typeBool, Fail: f.fail})
}

func amongConstants(order *kernel.Ordered, items []*node) func(*frame, arrow.Array) arrow.Array {
	constants := make([]arrow.Array, len(items))
	for i, item := range items {
		constants[i] = item.constant
	}
	lookUp := order.In(constants)
	return func(f *frame, values arrow.Array) arrow.Array { return f.test(lookUp, values) }
}

// amongAny tries the items in turn. As with OR, a row that has matched cannot fail on a later one.
func amongAny(equal kernel.Func, items []*node) func(*frame, arrow.Array) arrow.Array {
	or := kernel.Connective(true)
	return func(f *frame, values arrow.Array) arrow.Array {
		found := kernel.Scalar(typeBool, false)
		for _, item := range items {
			found = f.test(or, found, f.test(equal, values, item.eval(f.sparing(kernel.Holds(found, f.rows, true)))))
		}
		return found
	}
}
