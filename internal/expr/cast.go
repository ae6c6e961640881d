package expr

import (
	"github.com/apache/arrow-go/v18/arrow"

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
	if same(n.typ, to) {
		return n
	}
	for _, rule := range castRules {
		if cast := rule(b, op, n, to); cast != nil {
			return cast
		}
	}
	f := kernel.Cast(stored(n.typ), stored(to))
	switch {
	case f == nil:
		b.unsupported("a cast from %s to %s", n.typ, to)
	case op == opTryCast:
		f = kernel.Try(f)
	}
	return b.apply(op, to, f, n)
}

// unwrapCast follows DataFusion in comparing the operand of a cast with
// constants cast back. That removes the cast's errors, and also its rounding:
// CAST(price AS INT) = 1 is true only for 1.00.
func (b *binder) unwrapCast(subject *node, constants []*node) (*node, []*node) {
	const sureCasts = 2 // DataFusion removes one in each of a few rounds
	for removed := 0; subject.op == opCast || subject.op == opTryCast; removed++ {
		operand := subject.args[0]
		back := make([]*node, len(constants))
		for i, c := range constants {
			if back[i] = b.castBack(c, operand.typ); back[i] == nil {
				return subject, constants
			}
		}
		if removed == sureCasts {
			b.unsupported("comparing more than %d nested casts with a constant", sureCasts)
		}
		subject, constants = operand, back
	}
	return subject, constants
}

// castBack returns c in the type to, or nil if DataFusion would keep the cast.
func (b *binder) castBack(c *node, to arrow.DataType) *node {
	exact := func(t arrow.DataType) bool { return isInteger(t) || isDecimal(t) }
	temporal := func(t arrow.DataType) bool { return is(t, arrow.DATE32, arrow.TIMESTAMP) }
	switch from := c.typ; {
	case c.constant == nil:
		return nil
	case c.isNull() && (exact(from) || temporal(from) || isText(from)) && (exact(to) || temporal(to) || isText(to)):
		return null(to)
	case exact(from) && exact(to):
		if back := b.convert(opTryCast, c, to); b.convert(opTryCast, back, from).id == c.id {
			return back
		}
	case is(from, arrow.TIMESTAMP) && is(to, arrow.TIMESTAMP):
		v, _ := constantOf[int64](c)
		v, err := kernel.ChangeUnit(v, from.(*arrow.TimestampType).Unit, to.(*arrow.TimestampType).Unit)
		if err != nil {
			b.unsupported("comparing with a time that %s cannot hold", to)
		}
		return scalar(to, v)
	case exact(from) && temporal(to), temporal(from) && exact(to):
		b.unsupported("comparing a cast between a number and a time with a constant")
	}
	return nil
}
