package expr

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// A dictionary is a matter of types only: the arrays hold its values, decoded.

func isDictionary(t arrow.DataType) bool { return is(t, arrow.DICTIONARY) }

// valueType returns the type of a dictionary's values, and any other type as it is.
func valueType(t arrow.DataType) arrow.DataType {
	if d, ok := t.(*arrow.DictionaryType); ok {
		return d.ValueType
	}
	return t
}

// decoded returns n with the type of its values.
func (b *binder) decoded(n *node) *node {
	if !isDictionary(n.typ) {
		return n
	}
	return b.alias(opCast, valueType(n.typ), n)
}

// decodedOperand decodes an operand of anything but a comparison.
func (b *binder) decodedOperand(op string, n, other *node) *node {
	switch {
	case !isDictionary(n.typ):
	case op == "||" && isText(other.typ):
		return b.cast(n, other.typ)
	case op == "||" && (!isText(valueType(n.typ)) || !isDictionary(other.typ) && !is(other.typ, arrow.NULL)),
		isTemporal(other.typ) && isNumber(valueType(n.typ)), slices.Contains([]string{"&", "|", "^", "<<", ">>"}, op):
		b.unsupported("%s between %s and %s", op, n.typ, other.typ)
	}
	return b.decoded(n)
}

// callDecoded binds a function that takes the text in a dictionary as a view.
// For other values, and in lists, each function of LanceDB has a way of its own.
func (b *binder) callDecoded(name string, f function, args []*node) *node {
	for i, arg := range args {
		switch values := valueType(arg.typ); {
		case !isDictionary(arg.typ):
		case isText(values):
			args[i] = b.cast(arg, typeView)
		case isBinary(values):
			args[i] = b.decoded(arg)
		default:
			b.unsupported("%s() of a dictionary of %s; CAST it", name, values)
		}
	}
	n := f.bind(b, args)
	if isNested(n.typ) && !slices.Contains(textSplitters, name) {
		b.unsupported("%s() of a dictionary; CAST it", name)
	}
	return n
}

var textSplitters = strings.Fields("string_to_array string_to_list regexp_match")

// castDictionary is one cast, as it is for LanceDB, however many steps it takes here.
func (b *binder) castDictionary(op string, n *node, to arrow.DataType) *node {
	values := b.convert(op, b.decoded(n), valueType(to))
	return b.newNode(op, to, []*node{n}, values.eval)
}

// dictionaryType is coalesceType where either type is a dictionary.
func dictionaryType(a, b arrow.DataType) arrow.DataType {
	x, _ := a.(*arrow.DictionaryType)
	y, _ := b.(*arrow.DictionaryType)
	values := coalesceType(valueType(a), valueType(b))
	switch {
	case values == nil, isBinary(values):
		return nil
	case (x == nil || y == nil) && is(values, arrow.STRING_VIEW):
		return values
	case x == nil:
		x = y
	case y == nil:
		y = x
	}
	if index := numberType(x.IndexType, y.IndexType); isInteger(index) {
		return &arrow.DictionaryType{IndexType: index, ValueType: values}
	}
	return nil
}

// dictionaryKeepers are the functions whose result can have, hold or name the type of a dictionary argument.
var dictionaryKeepers = strings.Fields(`coalesce nvl2 nullif greatest least arrow_cast arrow_try_cast cast_to_type
	try_cast_to_type arrow_typeof arrow_field arrow_metadata with_metadata named_struct struct row make_array make_list`)
