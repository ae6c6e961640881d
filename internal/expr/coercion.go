package expr

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/kernel"
)

// A coercion returns the type in which two types meet, or nil if we know none.
type coercion func(a, b arrow.DataType) arrow.DataType

// comparisonType reads text as the number or time that it faces.
func comparisonType(a, b arrow.DataType) arrow.DataType { return looseType(comparisonType, a, b) }

// caseType writes a number as the text that it faces.
func caseType(a, b arrow.DataType) arrow.DataType {
	switch {
	case isText(a) && isNumber(b):
		return a
	case isNumber(a) && isText(b):
		return b
	}
	return looseType(caseType, a, b)
}

// looseType is what comparisonType and caseType share; parts is the one of them that meets nested values.
func looseType(parts coercion, a, b arrow.DataType) arrow.DataType {
	switch {
	case identical(a, b):
		return a
	case isDictionary(a) && identical(valueType(a), b):
		return a
	case isDictionary(b) && identical(a, valueType(b)):
		return b
	case isDictionary(a), isDictionary(b):
		return parts(valueType(a), valueType(b))
	case isNested(a) && isNested(b):
		return nestedType(parts, a, b)
	}
	other := a
	if isText(a) {
		other = b
	}
	switch {
	case !isText(a) && !isText(b):
	case isNumber(other), is(other, arrow.DATE32, arrow.DATE64, arrow.TIME32, arrow.TIME64):
		return other
	case is(other, arrow.TIMESTAMP):
		return &arrow.TimestampType{Unit: arrow.Nanosecond, TimeZone: other.(*arrow.TimestampType).TimeZone}
	}
	return commonType(a, b)
}

// coalesceType reads text as the number that it faces, and keeps a dictionary.
func coalesceType(a, b arrow.DataType) arrow.DataType {
	switch {
	case identical(a, b):
		return a
	case isDictionary(a), isDictionary(b):
		return dictionaryType(a, b)
	case isNested(a) && isNested(b):
		return nestedType(coalesceType, a, b)
	case isText(a) && isNumber(b):
		return b
	case isNumber(a) && isText(b):
		return a
	}
	return commonType(a, b)
}

// commonType joins two types of one family.
func commonType(a, b arrow.DataType) arrow.DataType {
	if t := commonTimeType(a, b); t != nil {
		return t
	}
	isBytes := func(t arrow.DataType) bool { return isText(t) || isBinary(t) }
	either := func(id arrow.Type) bool { return is(a, id) || is(b, id) }
	switch {
	case is(a, arrow.NULL):
		return b
	case is(b, arrow.NULL), identical(a, b):
		return a
	case isNumber(a) && isNumber(b) && (isDecimal(a) || isDecimal(b)):
		x, y := asDecimal(a), asDecimal(b)
		scale := max(x.Scale, y.Scale)
		return &arrow.Decimal128Type{Precision: min(scale+max(x.Precision-x.Scale, y.Precision-y.Scale), kernel.MaxDigits), Scale: scale}
	case isNumber(a) && isNumber(b):
		return numberType(a, b)
	case isText(a) && isText(b) && either(arrow.STRING_VIEW):
		return typeView
	case isText(a) && isText(b):
		return typeLargeText
	case either(arrow.BINARY) && (either(arrow.STRING) || either(arrow.FIXED_SIZE_BINARY)):
		return typeBinary
	case isBytes(a) && isBytes(b):
		return arrow.BinaryTypes.LargeBinary
	case isNested(a) && isNested(b):
		return nestedType(commonType, a, b)
	}
	return nil
}

// numberType is the type of arithmetic on anything but two decimals or a decimal and an integer.
func numberType(a, b arrow.DataType) arrow.DataType {
	for _, t := range []arrow.DataType{typeFloat64, typeFloat32, typeFloat16} {
		if same(a, t) || same(b, t) {
			return t
		}
	}
	if widthOf(a) < widthOf(b) || widthOf(a) == widthOf(b) && isUnsigned(b) {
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
	case is(t, arrow.FLOAT16):
		return &arrow.Decimal128Type{Precision: 6, Scale: 3}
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
		b.refuseTypes("mixing %s and %s", x, y)
	}
	return t
}

// unify casts the nodes to the type that rule finds, going from left to right.
func (b *binder) unify(rule coercion, nodes []*node) []*node {
	if len(nodes) == 1 {
		return nodes
	}
	t := nodes[0].plannedType()
	for _, n := range nodes[1:] {
		t = b.meet(rule, t, n.plannedType())
	}
	if slices.ContainsFunc(nodes, func(n *node) bool {
		return n.plannedUnknown || n.planned != nil && same(n.planned, t) && !same(n.typ, t)
	}) {
		b.unsupported("a decimal whose type LanceDB changes after it has matched it with others; CAST it")
	}
	return b.castAll(nodes, t)
}

// comparands casts nodes to the type in which they are compared, which no result shows.
func (b *binder) comparands(nodes ...*node) []*node {
	t := nodes[0].plannedType()
	for _, n := range nodes[1:] {
		t = b.meet(comparisonType, t, n.plannedType())
	}
	return b.castAll(nodes, t)
}
