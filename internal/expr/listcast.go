package expr

import (
	"encoding/hex"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/kernel"
)

func init() { castRules = append(castRules, (*binder).castNested) }

func isList(t arrow.DataType) bool {
	return is(t, arrow.LIST, arrow.LARGE_LIST, arrow.FIXED_SIZE_LIST)
}

func itemField(t arrow.DataType) arrow.Field   { return t.(arrow.ListLikeType).ElemField() }
func itemType(t arrow.DataType) arrow.DataType { return itemField(t).Type }

// fixedSize returns the size of a fixed-size list, and -1 for any other type.
func fixedSize(t arrow.DataType) int32 {
	if fixed, ok := t.(*arrow.FixedSizeListType); ok {
		return fixed.Len()
	}
	return -1
}

// kernelOf binds an expression of one value of type t, and returns it as a kernel.
// That lets the items of a list go through all the rules for columns.
func (b *binder) kernelOf(t arrow.DataType, bind func(value *node) *node) kernel.Func {
	const name = "item"
	n := bind(b.newNode(name, t, nil, func(f *frame) arrow.Array { return f.column(name) }))
	return func(c *kernel.Call) arrow.Array {
		columns := map[string]arrow.Array{name: kernel.Spread(c.Args[0], c.Rows)}
		return kernel.Spread(n.eval(&frame{rows: c.Rows, columns: columns, fail: c.Fail}), c.Rows)
	}
}

func (b *binder) castNested(op string, n *node, to arrow.DataType) *node {
	from := n.typ
	switch {
	case !isNested(from) && !isNested(to), is(from, arrow.NULL):
		return nil
	case !structsAlike(from, to) && (op == opTryCast || from.ID() != to.ID() || is(to, arrow.FIXED_SIZE_LIST, arrow.MAP)):
		return b.unsupported("a cast from %s to %s, in which LanceDB matches fields by position", from, to)
	case fixedSize(from) >= 0 && fixedSize(to) >= 0 && fixedSize(from) != fixedSize(to):
		if fixedSize(from) == 1 || fixedSize(to) == 1 {
			return b.unsupported("a cast from %s to %s", from, to)
		}
	case isList(from) && isList(to), is(from, arrow.MAP) && is(to, arrow.MAP):
		castItem := b.kernelOf(itemType(from), func(item *node) *node { return b.castItem(op, item, to) })
		return b.apply(op, to, kernel.CastList(castItem, op == opTryCast), n)
	case is(to, arrow.LIST, arrow.LARGE_LIST), fixedSize(to) == 1:
		if wasDictionary(n) { // whose nulls LanceDB does not wrap
			return b.unsupported("a cast from a dictionary to a list")
		}
		wrap := b.kernelOf(from, func(value *node) *node { return b.castItem(op, value, to) })
		return b.apply(op, to, kernel.Then(wrap, stored(itemType(to)), kernel.MakeList), n)
	case is(from, arrow.LIST, arrow.LARGE_LIST) && isText(to):
		return b.apply(op, to, kernel.ListToText(b.kernelOf(itemType(from), b.displayed)), n)
	case fixedSize(from) == 1:
		return b.unsupported("a cast from %s to %s", from, to)
	case is(from, arrow.STRUCT) && is(to, arrow.STRUCT):
		return b.castStruct(op, n, to.(*arrow.StructType))
	}
	return b.invalid("cannot cast %s to %s", from, to)
}

// structsAlike reports whether the structs that face each other in two types have the same field names.
func structsAlike(from, to arrow.DataType) bool {
	from, to = leafType(from), leafType(to)
	if x, ok := from.(*arrow.MapType); ok && is(to, arrow.MAP) {
		y := to.(*arrow.MapType)
		return structsAlike(x.KeyType(), y.KeyType()) && structsAlike(x.ItemType(), y.ItemType())
	}
	x, _ := from.(*arrow.StructType)
	y, _ := to.(*arrow.StructType)
	return x == nil || y == nil || x.NumFields() == y.NumFields() && !slices.ContainsFunc(y.Fields(), func(f arrow.Field) bool {
		source, ok := x.FieldByName(f.Name)
		return !ok || !structsAlike(source.Type, f.Type)
	})
}

// castItem converts a value to the item type of a list or map.
func (b *binder) castItem(op string, n *node, list arrow.DataType) *node {
	if m, ok := list.(*arrow.MapType); ok {
		// Entries match by position, whatever their fields are called.
		entry := n.typ.(*arrow.StructType)
		return b.structOf(op, n, m.Elem().(*arrow.StructType), []string{entry.Field(0).Name, entry.Field(1).Name})
	}
	return b.convert(op, n, itemType(list))
}

// displayed writes an item as the text of its list shows it.
func (b *binder) displayed(item *node) *node {
	if isBinary(item.typ) {
		return b.apply("displayed", typeText, kernel.Pure1(func(s string) string { return hex.EncodeToString([]byte(s)) }), item)
	}
	return b.cast(item, typeText)
}

// castStruct matches fields by name. CAST leaves a field null that the value lacks.
func (b *binder) castStruct(op string, n *node, to *arrow.StructType) *node {
	from := n.typ.(*arrow.StructType)
	names, matched := make([]string, to.NumFields()), 0
	for i, f := range to.Fields() {
		source, ok := from.FieldByName(f.Name)
		if ok {
			names[i], matched = f.Name, matched+1
		}
		if !f.Nullable && (!ok || source.Nullable) {
			b.unsupported("a cast to the field %q, which cannot be null", f.Name)
		}
	}
	if matched == 0 {
		b.unsupported("a cast from %s to %s", from, to)
	}
	return b.structOf(op, n, to, names)
}

// structOf converts the named fields of n to those of to; an empty name gives null.
func (b *binder) structOf(op string, n *node, to *arrow.StructType, names []string) *node {
	fields := make([]kernel.Func, len(names))
	for i, name := range names {
		fields[i] = b.kernelOf(n.typ, func(whole *node) *node {
			if name == "" {
				return null(to.Field(i).Type)
			}
			return b.convert(op, b.field(whole, name), to.Field(i).Type)
		})
	}
	return b.apply(op, to, kernel.CastStruct(fields), n)
}

// nestedType returns the type in which two lists or two structs meet, given
// the rule for their items, or nil.
func nestedType(items coercion, a, b arrow.DataType) arrow.DataType {
	meet := func(x, y arrow.Field) arrow.Field {
		x.Type, x.Nullable = items(x.Type, y.Type), x.Nullable || y.Nullable
		return x
	}
	if isList(a) && isList(b) {
		switch item := meet(itemField(a), itemField(b)); {
		case item.Type == nil:
			return nil
		case is(a, arrow.LARGE_LIST) || is(b, arrow.LARGE_LIST):
			return arrow.LargeListOfField(item)
		case fixedSize(a) > 0 && fixedSize(a) == fixedSize(b):
			return arrow.FixedSizeListOfField(fixedSize(a), item)
		default:
			return arrow.ListOfField(item)
		}
	}
	x, _ := a.(*arrow.StructType)
	y, _ := b.(*arrow.StructType)
	if x == nil || y == nil || x.NumFields() != y.NumFields() {
		return nil
	}
	fields := slices.Clone(x.Fields())
	for i, f := range fields {
		other, ok := y.FieldByName(f.Name)
		if !ok {
			return nil
		}
		if fields[i] = meet(f, other); fields[i].Type == nil {
			return nil
		}
	}
	return arrow.StructOf(fields...)
}
