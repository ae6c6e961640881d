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

var (
	castTypes = map[string]arrow.DataType{
		"TINYINT": signedTypes[0], "SMALLINT": signedTypes[1], "INT": typeInt32, "INTEGER": typeInt32, "BIGINT": typeInt64,
		"TINYINT UNSIGNED": unsignedTypes[0], "SMALLINT UNSIGNED": unsignedTypes[1], "INT UNSIGNED": unsignedTypes[2],
		"INTEGER UNSIGNED": unsignedTypes[2], "BIGINT UNSIGNED": typeUint64, "FLOAT": typeFloat32, "DOUBLE": typeFloat64,
		"STRING": typeText, "BOOLEAN": typeBool, "DATE": arrow.FixedWidthTypes.Date32,
	}
	innerCastTypes = map[string]arrow.DataType{
		"VARCHAR": typeText, "TEXT": typeText, "REAL": typeFloat32, "DOUBLE PRECISION": typeFloat64, "BOOL": typeBool,
		"BYTEA": typeBinary, "DECIMAL": &arrow.Decimal128Type{Precision: 38, Scale: 10},
	}
	timeUnits = map[int]arrow.TimeUnit{0: arrow.Second, 3: arrow.Millisecond, 6: arrow.Microsecond, 9: arrow.Nanosecond}
)

func (b *binder) typeNamed(t syntax.TypeName) arrow.DataType {
	switch params := len(t.Params); {
	case params == 0 && castTypes[t.Name] != nil, params == 1 && t.Name == "FLOAT":
		return castTypes[t.Name]
	case params == 0 && innerCastTypes[t.Name] != nil:
		b.needInner("the type " + t.Name)
		return innerCastTypes[t.Name]
	case params == 0 && t.Name == "BINARY" && !b.inner:
		return typeBinary
	case params == 2 && t.Name == "DECIMAL" && 1 <= t.Params[0] && t.Params[0] <= kernel.MaxDigits && t.Params[1] <= t.Params[0]:
		return &arrow.Decimal128Type{Precision: int32(t.Params[0]), Scale: int32(t.Params[1])}
	case t.Name == "TIMESTAMP", t.Name == "DATETIME" && !b.inner:
		digits := 6
		if params > 0 {
			digits = t.Params[0]
		} else if b.inner {
			digits = 9
		}
		if unit, ok := timeUnits[digits]; ok && params <= 1 {
			return &arrow.TimestampType{Unit: unit}
		}
	}
	b.unsupported("the type %s as written here", t.Name)
	return nil
}

func (b *binder) writtenCast(s *syntax.Node, n *node) *node {
	to := b.typeNamed(s.Type)
	if b.inner && is(to, arrow.TIMESTAMP) && isNumeric(n.typ) {
		b.unsupported("a cast from a number to a timestamp inside a call")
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
