package expr

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/expr/kernel"
)

var (
	typeBool      = arrow.FixedWidthTypes.Boolean
	typeInt32     = arrow.PrimitiveTypes.Int32
	typeInt64     = arrow.PrimitiveTypes.Int64
	typeUint64    = arrow.PrimitiveTypes.Uint64
	typeFloat32   = arrow.PrimitiveTypes.Float32
	typeFloat64   = arrow.PrimitiveTypes.Float64
	typeBinary    = arrow.BinaryTypes.Binary
	typeText      = arrow.BinaryTypes.String
	typeLargeText = arrow.BinaryTypes.LargeString
	// typeView is text that DataFusion holds as a string view. It coerces
	// differently from typeText but is computed and declared as that.
	typeView = arrow.BinaryTypes.StringView

	signedTypes   = []arrow.DataType{arrow.PrimitiveTypes.Int8, arrow.PrimitiveTypes.Int16, typeInt32, typeInt64}
	unsignedTypes = []arrow.DataType{arrow.PrimitiveTypes.Uint8, arrow.PrimitiveTypes.Uint16, arrow.PrimitiveTypes.Uint32, typeUint64}
)

// stored returns the type of the arrays that hold values of t.
func stored(t arrow.DataType) arrow.DataType {
	if is(t, arrow.STRING_VIEW) {
		return typeText
	}
	return t
}

func same(a, b arrow.DataType) bool               { return arrays.SameType(a, b) }
func is(t arrow.DataType, ids ...arrow.Type) bool { return slices.Contains(ids, t.ID()) }
func isInteger(t arrow.DataType) bool             { return arrow.IsInteger(t.ID()) }
func isUnsigned(t arrow.DataType) bool            { return arrow.IsUnsignedInteger(t.ID()) }
func isFloat(t arrow.DataType) bool               { return is(t, arrow.FLOAT32, arrow.FLOAT64) }
func isDecimal(t arrow.DataType) bool             { return kernel.AsDecimal(t) != nil }
func isNumeric(t arrow.DataType) bool             { return isInteger(t) || isFloat(t) || isDecimal(t) }
func isBinary(t arrow.DataType) bool              { return is(t, arrow.BINARY, arrow.LARGE_BINARY) }
func isText(t arrow.DataType) bool                { return is(t, arrow.STRING, arrow.LARGE_STRING, arrow.STRING_VIEW) }
func widthOf(t arrow.DataType) int                { return t.(arrow.FixedWidthDataType).Bytes() }

// isPlain reports whether columns of type t, leaving its children aside, can be inputs.
func isPlain(t arrow.DataType) bool {
	_, fixed := t.(arrow.FixedWidthDataType)
	return fixed && !is(t, arrow.DICTIONARY, arrow.EXTENSION) || isBinary(t) || is(t, arrow.NULL, arrow.STRING,
		arrow.LARGE_STRING, arrow.LIST, arrow.LARGE_LIST, arrow.FIXED_SIZE_LIST, arrow.STRUCT, arrow.MAP)
}

// A coercion returns the type in which two types meet, or nil if we know none.
type coercion func(a, b arrow.DataType) arrow.DataType

// comparisonType reads text as the number or time that it faces.
func comparisonType(a, b arrow.DataType) arrow.DataType {
	if isText(a) && !isText(b) {
		a, b = b, a
	}
	if at, ok := a.(*arrow.TimestampType); ok && isText(b) {
		return &arrow.TimestampType{Unit: arrow.Nanosecond, TimeZone: at.TimeZone}
	}
	if is(a, arrow.DATE32) && isText(b) {
		return a
	}
	return coalesceType(a, b)
}

// coalesceType reads text as the number that it faces.
func coalesceType(a, b arrow.DataType) arrow.DataType {
	switch {
	case isText(a) && isNumeric(b):
		return b
	case isNumeric(a) && isText(b):
		return a
	}
	return commonType(a, b)
}

// caseType writes a number as the text that it faces.
func caseType(a, b arrow.DataType) arrow.DataType {
	switch {
	case isText(a) && isNumeric(b):
		return a
	case isNumeric(a) && isText(b):
		return b
	}
	return comparisonType(a, b)
}

// commonType joins two types of one family.
func commonType(a, b arrow.DataType) arrow.DataType {
	for _, rule := range commonTypeRules {
		if t := rule(a, b); t != nil {
			return t
		}
	}
	switch {
	case is(a, arrow.NULL):
		return b
	case is(b, arrow.NULL), a.String() == b.String():
		return a
	case isNumeric(a) && isNumeric(b) && (isDecimal(a) || isDecimal(b)):
		x, y := asDecimal(a), asDecimal(b)
		scale := max(x.Scale, y.Scale)
		return &arrow.Decimal128Type{Precision: min(scale+max(x.Precision-x.Scale, y.Precision-y.Scale), kernel.MaxDigits), Scale: scale}
	case isNumeric(a) && isNumeric(b):
		return numberType(a, b)
	case isText(a) && isText(b):
		if is(a, arrow.STRING_VIEW) || is(b, arrow.STRING_VIEW) {
			return typeView
		}
		return typeLargeText
	case isBinary(a) && isBinary(b):
		return arrow.BinaryTypes.LargeBinary
	case isSimpleList(a) && isSimpleList(b):
		if item := commonType(a.(*arrow.ListType).Elem(), b.(*arrow.ListType).Elem()); item != nil {
			return arrow.ListOf(item)
		}
	}
	return timeType(a, b)
}

// isSimpleList reports whether t is a list with the default item field.
func isSimpleList(t arrow.DataType) bool {
	list, ok := t.(*arrow.ListType)
	return ok && list.ElemField().Name == "item" && list.ElemField().Nullable
}

func timeType(a, b arrow.DataType) arrow.DataType {
	x, _ := a.(*arrow.TimestampType)
	y, _ := b.(*arrow.TimestampType)
	switch {
	case x != nil && y != nil && x.TimeZone != "":
		return &arrow.TimestampType{Unit: min(x.Unit, y.Unit), TimeZone: x.TimeZone}
	case x != nil && y != nil:
		return &arrow.TimestampType{Unit: min(x.Unit, y.Unit), TimeZone: y.TimeZone}
	case x != nil && x.TimeZone == "" && is(b, arrow.DATE32), y != nil && y.TimeZone == "" && is(a, arrow.DATE32):
		return &arrow.TimestampType{Unit: arrow.Nanosecond}
	}
	return nil
}

// numberType is the type of arithmetic on anything but two decimals or a decimal and an integer.
func numberType(a, b arrow.DataType) arrow.DataType {
	switch {
	case is(a, arrow.FLOAT64) || is(b, arrow.FLOAT64):
		return typeFloat64
	case is(a, arrow.FLOAT32) || is(b, arrow.FLOAT32):
		return typeFloat32
	case widthOf(a) < widthOf(b) || widthOf(a) == widthOf(b) && isUnsigned(b):
		a, b = b, a
	}
	if !isUnsigned(a) || isUnsigned(b) {
		return a
	}
	for _, t := range signedTypes {
		if widthOf(t) > widthOf(a) {
			return t
		}
	}
	return asDecimal(a)
}

// asDecimal returns the decimal that stands for a numeric type.
func asDecimal(t arrow.DataType) *arrow.Decimal128Type {
	switch {
	case is(t, arrow.FLOAT32):
		return &arrow.Decimal128Type{Precision: 14, Scale: 7}
	case is(t, arrow.FLOAT64):
		return &arrow.Decimal128Type{Precision: 30, Scale: 15}
	case isInteger(t):
		return &arrow.Decimal128Type{Precision: map[int]int32{1: 3, 2: 5, 4: 10, 8: 20}[widthOf(t)]}
	}
	return kernel.AsDecimal(t)
}

func (b *binder) meet(rule coercion, x, y arrow.DataType) arrow.DataType {
	t := rule(x, y)
	if t == nil {
		b.unsupported("mixing %s and %s", x, y)
	}
	return t
}

// unify casts the nodes to the type that rule finds, going from left to right.
func (b *binder) unify(rule coercion, nodes []*node) []*node {
	t := nodes[0].typ
	for _, n := range nodes[1:] {
		t = b.meet(rule, t, n.typ)
	}
	return b.castAll(nodes, t)
}
