package expr

import "github.com/apache/arrow-go/v18/arrow"

// textArguments coerces the arguments of a string or regex function. The shape
// has a letter for each, all from one of DataFusion's two kinds of signature.
//
// Capitals are coerced one by one:
//
//	T  text, which keeps its type
//	N  any integer
//	I  an INT or a BIGINT
//
// Small letters stand for a list of overloads. Unless the arguments fit one
// exactly, the first that accepts them wins, and views come first: that is how
// a NULL or an INT turns the result into a view.
//
//	s  text of the overload's type
//	t  text of any type
//	u  plain text
//	i  a BIGINT
func (b *binder) textArguments(shape string, args []*node) []*node {
	return b.overloaded(shape, args, typeView, typeText, typeLargeText)
}

// overloaded is textArguments for a function that lists its overloads in the order of texts.
func (b *binder) overloaded(shape string, args []*node, texts ...arrow.DataType) []*node {
	shape = shape[:len(args)]
	if shape[0] < 'a' {
		out := make([]*node, len(args))
		for i, arg := range args {
			out[i] = b.classArgument(shape[i], arg)
		}
		return out
	}
	for _, fits := range []func(to, from arrow.DataType) bool{same, acceptsValues} {
		for _, text := range texts {
			if types := overloadOf(shape, text, args, fits); types != nil {
				out := make([]*node, len(args))
				for i, arg := range args {
					out[i] = b.cast(arg, types[i])
				}
				return out
			}
		}
	}
	b.invalid("a position or count must be an integer that fits a BIGINT")
	return nil
}

func acceptsValues(to, from arrow.DataType) bool { return accepts(to, valueType(from)) }

// overloadOf returns the parameters of the overload for a type of text, or nil unless all arguments fit.
func overloadOf(shape string, text arrow.DataType, args []*node, fits func(to, from arrow.DataType) bool) []arrow.DataType {
	types := make([]arrow.DataType, len(args))
	for i, arg := range args {
		switch kind := shape[i]; {
		case kind == 's':
			types[i] = text
		case kind == 'i':
			types[i] = typeInt64
		case kind == 't' && isText(arg.typ):
			types[i] = arg.typ
		default:
			types[i] = typeText
		}
		if !fits(types[i], arg.typ) {
			return nil
		}
	}
	return types
}

func (b *binder) classArgument(kind byte, arg *node) *node {
	switch t := valueType(arg.typ); {
	case kind == 'T' && isText(arg.typ):
		return arg
	case kind == 'T' && (isText(t) || is(t, arrow.NULL)):
		return b.cast(arg, typeView)
	case kind == 'T':
		return b.invalid("%s where text is needed", t)
	case is(t, arrow.NULL, arrow.INT32, arrow.INT64), kind == 'N' && isInteger(t):
		return b.cast(arg, typeInt64)
	case kind == 'N':
		return b.invalid("%s where an integer is needed", t)
	}
	return b.invalid("%s where an INT or BIGINT is needed", arg.typ)
}
