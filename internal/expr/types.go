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
	typeFloat16   = arrow.FixedWidthTypes.Float16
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
	return replaceLeaves(t, func(leaf arrow.DataType) arrow.DataType {
		if isDictionary(leaf) {
			return stored(valueType(leaf))
		}
		return declared(leaf)
	})
}

// declared returns the type that LanceDB gives a column of values of t.
func declared(t arrow.DataType) arrow.DataType {
	return replaceLeaves(t, func(leaf arrow.DataType) arrow.DataType {
		if is(leaf, arrow.STRING_VIEW) {
			return typeText
		}
		return leaf
	})
}

// replaceLeaves applies replace to every type in t that is not nested.
func replaceLeaves(t arrow.DataType, replace func(arrow.DataType) arrow.DataType) arrow.DataType {
	nested, ok := t.(arrow.NestedType)
	if !ok {
		return replace(t)
	}
	fields, changed := slices.Clone(nested.Fields()), false
	for i, f := range fields {
		fields[i].Type = replaceLeaves(f.Type, replace)
		changed = changed || fields[i].Type != f.Type
	}
	if !changed {
		return t
	}
	switch t := t.(type) {
	case *arrow.MapType:
		entry := fields[0].Type.(*arrow.StructType)
		m := arrow.MapOfFields(entry.Field(0), entry.Field(1))
		m.KeysSorted = t.KeysSorted
		return m
	case *arrow.FixedSizeListType:
		return arrow.FixedSizeListOfField(t.Len(), fields[0])
	case *arrow.LargeListType:
		return arrow.LargeListOfField(fields[0])
	case *arrow.ListType:
		return arrow.ListOfField(fields[0])
	}
	return arrow.StructOf(fields...)
}

func isNested(t arrow.DataType) bool {
	_, nested := t.(arrow.NestedType)
	return nested
}

func holdsDecimal(t arrow.DataType) bool {
	nested, ok := t.(arrow.NestedType)
	return isDecimal(valueType(t)) || ok && slices.ContainsFunc(nested.Fields(), func(f arrow.Field) bool { return holdsDecimal(f.Type) })
}

// isStorable reports whether LanceDB can declare a column of type t.
func isStorable(t arrow.DataType) bool {
	if nested, ok := t.(arrow.NestedType); ok {
		return !slices.ContainsFunc(nested.Fields(), func(f arrow.Field) bool { return !isStorable(f.Type) })
	}
	if values := valueType(t); isDictionary(t) {
		return isBasic(values) && !isDecimal(values)
	}
	return !is(t, arrow.INTERVAL_MONTH_DAY_NANO)
}

// isBasic reports whether t is one of the types between which we know every cast and coercion.
func isBasic(t arrow.DataType) bool {
	return isNumber(t) || isText(t) || isBinary(t) || is(t, arrow.BOOL)
}

// refuseTypes refuses what has no rule, for certain if all the types are basic.
func (b *binder) refuseTypes(what string, x, y arrow.DataType) *node {
	if isBasic(x) && isBasic(y) {
		b.invalid("LanceDB does not allow "+what, x, y)
	}
	return b.unsupported(what, x, y)
}

// identical is same, and also compares the names and nullability of items.
func identical(a, b arrow.DataType) bool {
	return same(a, b) && (!isNested(a) || a.String() == b.String())
}

// isNumber adds float16, which most functions take only by a cast, to isNumeric.
func isNumber(t arrow.DataType) bool { return isNumeric(t) || is(t, arrow.FLOAT16) }

func same(a, b arrow.DataType) bool               { return arrays.SameType(a, b) }
func is(t arrow.DataType, ids ...arrow.Type) bool { return slices.Contains(ids, t.ID()) }
func isInteger(t arrow.DataType) bool             { return arrow.IsInteger(t.ID()) }
func isUnsigned(t arrow.DataType) bool            { return arrow.IsUnsignedInteger(t.ID()) }
func isFloat(t arrow.DataType) bool               { return is(t, arrow.FLOAT32, arrow.FLOAT64) }
func isDecimal(t arrow.DataType) bool             { return kernel.AsDecimal(t) != nil }
func isNumeric(t arrow.DataType) bool             { return isInteger(t) || isFloat(t) || isDecimal(t) }
func isBinary(t arrow.DataType) bool              { return is(t, arrow.BINARY, arrow.LARGE_BINARY) }
func isAnyBinary(t arrow.DataType) bool           { return isBinary(t) || is(t, arrow.FIXED_SIZE_BINARY) }
func isText(t arrow.DataType) bool                { return is(t, arrow.STRING, arrow.LARGE_STRING, arrow.STRING_VIEW) }
func widthOf(t arrow.DataType) int                { return t.(arrow.FixedWidthDataType).Bytes() }

// isPlain reports whether columns of type t, leaving its children aside, can be inputs.
func isPlain(t arrow.DataType) bool {
	if isDictionary(t) {
		return !isNested(valueType(t)) && isPlain(valueType(t))
	}
	_, fixed := t.(arrow.FixedWidthDataType)
	return fixed && !is(t, arrow.EXTENSION) || isBinary(t) || is(t, arrow.NULL, arrow.STRING,
		arrow.LARGE_STRING, arrow.LIST, arrow.LARGE_LIST, arrow.FIXED_SIZE_LIST, arrow.STRUCT, arrow.MAP)
}
