package expr

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"lancekeeper/internal/expr/kernel"
	"lancekeeper/internal/expr/syntax"
)

const (
	opCast    = "CAST"
	opTryCast = "TRY_CAST"
)

func (b *binder) writtenCast(s *syntax.Node, n *node) *node {
	to := b.typeNamed(s.Type)
	if at, ok := to.(*arrow.TimestampType); ok && b.inner && s.Text == opCast && at.Unit == arrow.Nanosecond && is(n.typ, arrow.INT64) {
		n = b.cast(n, &arrow.TimestampType{Unit: arrow.Second}) // DataFusion reads a BIGINT, and no other number, as seconds
	}
	if identical(n.typ, to) { // the cast stays, and hides its operand from rewrites
		return b.alias(s.Text, to, n)
	}
	return b.convert(s.Text, n, to)
}

func (b *binder) cast(n *node, to arrow.DataType) *node { return b.convert(opCast, n, to) }

func (b *binder) castAll(nodes []*node, to arrow.DataType) []*node {
	out := make([]*node, len(nodes))
	for i, n := range nodes {
		out[i] = b.cast(n, to)
	}
	return out
}

func (b *binder) convert(op string, n *node, to arrow.DataType) *node {
	switch {
	case identical(n.typ, to):
		return n
	case is(to, arrow.NULL):
		return b.unsupported("a cast from %s to null", n.typ)
	case isDictionary(n.typ), isDictionary(to):
		return b.castDictionary(op, n, to)
	}
	for _, rule := range castRules {
		if cast := rule(b, op, n, to); cast != nil {
			return cast
		}
	}
	f := kernel.Cast(stored(n.typ), stored(to))
	switch {
	case f == nil:
		b.refuseTypes("a cast from %s to %s", n.typ, to)
	case op == opTryCast:
		f = kernel.Try(f)
	}
	return b.apply(op, to, f, n)
}

// unwrapCast follows DataFusion in comparing the operand of a cast with
// constants cast back. That removes the cast's errors, and also its rounding:
// CAST(price AS INT) = 1 is true only for 1.00.
func (b *binder) unwrapCast(subject *node, constants []*node) (*node, []*node) {
	const sureCasts = 2 // DataFusion removes one cast in each of its few rounds of rewrites
	for removed := 0; subject.op == opCast || subject.op == opTryCast; removed++ {
		operand := subject.args[0]
		back := make([]*node, len(constants))
		for i, c := range constants {
			if back[i] = b.castBack(c, operand.typ); back[i] == nil {
				return subject, constants
			}
		}
		if removed >= sureCasts && !identical(subject.typ, operand.typ) {
			b.unsupported("comparing more than %d nested casts with a constant", sureCasts)
		}
		subject, constants = operand, back
	}
	return subject, constants
}

// castBack returns c in the type to, or nil if DataFusion would keep the cast.
func (b *binder) castBack(c *node, to arrow.DataType) *node {
	isTime := func(t arrow.DataType) bool { return isDate(t) || is(t, arrow.TIMESTAMP) }
	counted := func(t arrow.DataType) bool { return isInteger(t) || isDecimal(t) || isTime(t) }
	known := func(t arrow.DataType) bool {
		t = valueType(t)
		return counted(t) || isText(t) || is(t, arrow.BINARY, arrow.FIXED_SIZE_BINARY)
	}
	switch from := c.typ; {
	case c.constant == nil, !known(from), !known(to):
		return nil
	case c.isNull():
		return null(to)
	case isText(from) && isText(to), isDictionary(from) && same(valueType(from), to), isDictionary(to) && same(from, valueType(to)):
		return b.cast(c, to)
	case is(from, arrow.BINARY) && is(to, arrow.FIXED_SIZE_BINARY):
		if back := b.convert(opTryCast, c, to); !back.isNull() {
			return back
		}
	case is(from, arrow.TIMESTAMP) && is(to, arrow.TIMESTAMP):
		v, _ := constantOf[int64](c)
		v, err := kernel.ChangeUnit(v, from.(*arrow.TimestampType).Unit, to.(*arrow.TimestampType).Unit)
		if err != nil {
			return null(to)
		}
		return scalar(to, v)
	case counted(from) && counted(to) && (!isTime(from) || !isTime(to)):
		// A date or a timestamp counts as the integer that holds it.
		c = reinterpret(c, countType(from))
		if back := b.convert(opTryCast, c, countType(to)); b.convert(opTryCast, back, c.typ).id == c.id {
			return reinterpret(back, to)
		}
	}
	return nil
}

// countType returns the integer that holds a date or a timestamp, and any other type as it is.
func countType(t arrow.DataType) arrow.DataType {
	switch t.ID() {
	case arrow.DATE32:
		return typeInt32
	case arrow.DATE64, arrow.TIMESTAMP:
		return typeInt64
	}
	return t
}

// reinterpret gives a constant another type of the same layout.
func reinterpret(c *node, t arrow.DataType) *node {
	data := c.constant.Data()
	return constant(t, array.MakeFromData(array.NewData(t, 1, data.Buffers(), nil, data.NullN(), data.Offset())))
}
