package expr

import (
	"math"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/expr/kernel"
	"lancekeeper/internal/expr/syntax"
)

func unwrapped(s *syntax.Node) *syntax.Node {
	for s.Kind == syntax.Paren {
		s = s.Args[0]
	}
	return s
}

// isLiteral reports whether s is a single value as written.
func isLiteral(s *syntax.Node) bool {
	switch s.Kind {
	case syntax.Number, syntax.String, syntax.Bytes, syntax.Bool, syntax.Null:
		return true
	}
	return s.Kind == syntax.Unary && s.Text == "-" && s.Args[0].Kind == syntax.Number
}

// typeRootLiterals notes the literals to which Lance gives a column's type.
// It does so only at the root, and below AND and OR.
func (b *binder) typeRootLiterals(s *syntax.Node) {
	s = unwrapped(s)
	b.pos = s.Pos
	switch {
	case s.Kind == syntax.Binary && (s.Text == opAnd || s.Text == opOr):
		b.typeRootLiterals(s.Args[0])
		b.typeRootLiterals(s.Args[1])
	case s.Kind == syntax.Binary, s.Kind == syntax.Between, s.Kind == syntax.In && unwrapped(s.Args[0]).Kind == syntax.Name:
		if in, ok := b.faced(s.Args[0]); ok {
			b.typeLiterals(s.Args[1:], in.field.Type)
		} else if s.Kind == syntax.Binary {
			if in, ok := b.faced(s.Args[1]); ok {
				b.literalTypes[unwrapped(s.Args[0])] = in.field.Type
			}
		}
	}
}

// faced returns the input s, whose type a literal on the other side of an operator gets. Lance reads only the first name in get_field.
func (b *binder) faced(s *syntax.Node) (input, bool) {
	call := *unwrapped(s)
	if call.Kind == syntax.Call && len(call.Args) > 2 {
		call.Args = call.Args[:2]
	}
	return b.resolve(&call)
}

func (b *binder) typeLiterals(list []*syntax.Node, t arrow.DataType) {
	for _, s := range list {
		if s = unwrapped(s); s.Kind == syntax.Binary {
			b.typeLiterals(s.Args, t)
		} else {
			b.literalTypes[s] = t
		}
	}
}

func (b *binder) typedLiteral(s *syntax.Node) *node {
	n := b.retype(b.literal(s), b.literalTypes[s])
	n.written = true
	return n
}

func (b *binder) literal(s *syntax.Node) *node {
	switch s.Kind {
	case syntax.String:
		return scalar(typeText, s.Text)
	case syntax.Bytes:
		return scalar(typeBinary, s.Text)
	case syntax.Bool:
		return scalar(typeBool, s.Text == "TRUE")
	case syntax.Null:
		return null(arrow.Null)
	case syntax.Number:
		return number(s.Text)
	}
	digits := s.Args[0].Text
	if v, err := strconv.ParseUint(digits, 10, 64); err == nil && v == 1<<63 && !b.inner {
		digits += ".0" // Lance reads the digits before it applies the sign
	}
	return number("-" + digits)
}

func number(text string) *node {
	if v, err := strconv.ParseInt(text, 10, 64); err == nil {
		return scalar(typeInt64, v)
	}
	if v, err := strconv.ParseUint(text, 10, 64); err == nil {
		return scalar(typeUint64, v)
	}
	v, _ := strconv.ParseFloat(text, 64) // the lexer checked the form, and overflow gives infinity
	return scalar(typeFloat64, v)
}

// retype gives a literal the type t, if t is not nil, as Lance does.
func (b *binder) retype(n *node, t arrow.DataType) *node {
	switch from := n.typ; {
	case t == nil, is(from, arrow.NULL), same(from, t):
		return n
	case isDictionary(t):
		return b.cast(b.retype(n, valueType(t)), t)
	case isNumeric(from) && is(t, arrow.FLOAT16):
		// Unlike a cast this rounds once, and neither to zero nor to infinity.
		v, _ := floatOf(b.cast(n, typeFloat64))
		if bits := arrays.ToHalf(v); math.IsInf(v, 0) || v == 0 || math.Abs(v) < arrays.HalfOverflow && bits<<1 != 0 {
			return scalar(t, bits)
		}
	case is(from, arrow.INT64) && is(t, arrow.TIME32):
		return reinterpret(b.cast(n, typeInt32), t)
	case isList(from) && isList(t):
		return b.convert(opTryCast, n, t)
	case isInteger(from) && kernel.NumericOf(t) != nil, is(from, arrow.INT64) && isDecimal(t), isFloat(from) && isFloat(t),
		isText(from) && isText(t), isBinary(from) && isAnyBinary(t):
		return b.cast(n, t)
	case is(t, arrow.DECIMAL128, arrow.DECIMAL256) && !isDecimal(t):
		return b.unsupported("a %s literal facing %s", from, t)
	}
	return b.invalid("LanceDB gives this %s literal the type %s of what it faces, and cannot; wrap the expression in coalesce(...)", n.typ, t)
}
