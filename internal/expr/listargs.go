package expr

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/kernel"
)

// A listSignature has a letter for each parameter of a list function. The items
// of all the lists and the lone items meet in one type.
type listSignature string

const (
	listParam  = 'L' // a list; one of fixed size loses that
	fixedParam = 'F' // a list; one of fixed size keeps that if all have one
	itemParam  = 'E'
	indexParam = 'I'
	textParam  = 'S'
)

// listFunction coerces the arguments by the signature before it binds them.
func listFunction(signature listSignature, bind bindFunc) bindFunc {
	return func(b *binder, args []*node) *node { return bind(b, b.listArguments(signature, args)) }
}

// listArguments leaves an untyped NULL for a list as it is: each function treats it differently.
func (b *binder) listArguments(signature listSignature, args []*node) []*node {
	var items []arrow.DataType
	large, fixed := false, true
	for i, arg := range args {
		switch param := signature[i]; {
		case param == indexParam, param == textParam:
		case param == itemParam, is(arg.typ, arrow.NULL):
			items = append(items, b.settledType(arg))
		case isList(arg.typ):
			items = append(items, itemType(arg.typ))
			large, fixed = large || is(arg.typ, arrow.LARGE_LIST), fixed && param == fixedParam && fixedSize(arg.typ) >= 0
		default:
			b.invalid("%s where a list is needed", arg.typ)
		}
	}
	item := b.itemUnion(items)
	coerced := make([]*node, len(args))
	for i, arg := range args {
		to := item
		switch param := signature[i]; {
		case param == indexParam:
			to = typeInt64
		case param == textParam:
			to = typeText
		case param == itemParam:
		case is(arg.typ, arrow.NULL):
			to = arg.typ
		default:
			field := arrow.Field{Name: "item", Type: item, Nullable: itemField(arg.typ).Nullable}
			if to = arrow.ListOfField(field); large {
				to = arrow.LargeListOfField(field)
			} else if fixed {
				to = arrow.FixedSizeListOfField(fixedSize(arg.typ), field)
			}
		}
		if !acceptsInList(to, arg.typ) {
			b.invalid("%s where %s is needed", arg.typ, to)
		}
		coerced[i] = b.cast(arg, to)
	}
	return coerced
}

// acceptsInList is accepts with the conversions that only the items of lists need.
func acceptsInList(to, from arrow.DataType) bool {
	switch to, from = valueType(to), valueType(from); {
	case accepts(to, from):
		return true
	case is(to, arrow.LIST, arrow.LARGE_LIST):
		return is(leafType(from), arrow.NULL) || listDepth(from) == listDepth(to) || is(to, arrow.LIST) && fixedSize(from) >= 0
	case is(to, arrow.TIMESTAMP):
		target := to.(*arrow.TimestampType)
		source, _ := from.(*arrow.TimestampType)
		return is(from, arrow.TIMESTAMP, arrow.DATE32) &&
			(target.TimeZone != "" || target.Unit == arrow.Nanosecond && (source == nil || source.TimeZone == ""))
	}
	return false
}

func listDepth(t arrow.DataType) (depth int) {
	for ; isList(t); t = itemType(t) {
		depth++
	}
	return depth
}

// leafType returns the type below all levels of lists.
func leafType(t arrow.DataType) arrow.DataType {
	for isList(t) {
		t = itemType(t)
	}
	return t
}

// settledType returns the type of a value that goes into a list.
func (b *binder) settledType(n *node) arrow.DataType {
	if n.planned != nil || n.plannedUnknown {
		b.unsupported("a list item whose type LanceDB changes after it has chosen the list's; CAST it")
	}
	return n.typ
}

// itemUnion returns the type in which values become items of one list.
func (b *binder) itemUnion(types []arrow.DataType) arrow.DataType {
	has := func(test func(arrow.DataType) bool) bool {
		return slices.ContainsFunc(types, func(t arrow.DataType) bool { return test(valueType(t)) })
	}
	exclusive := has(isAnyBinary) || has(isDate) && has(isInteger)
	union := arrow.Null
	for _, t := range types {
		if exclusive && !identical(t, types[0]) {
			b.invalid("cannot mix %s and %s in a list", types[0], t)
		}
		union = b.meet(coalesceType, t, union)
	}
	return union
}

// typedList admits anything but an untyped NULL, on which LanceDB fails.
func (b *binder) typedList(n *node) *node {
	if is(n.typ, arrow.NULL) {
		b.unsupported("an untyped NULL for a list here")
	}
	return n
}

// orderedList admits lists whose items we can compare.
func (b *binder) orderedList(n *node) *node {
	if !kernel.CanOrder(stored(itemType(b.typedList(n).typ))) {
		b.unsupported("comparing items of type %s", itemType(n.typ))
	}
	return n
}

// searchedList admits lists in which LanceDB can find the position of an item.
func (b *binder) searchedList(n *node) *node {
	if item := itemType(b.orderedList(n).typ); is(item, arrow.STRUCT, arrow.MAP, arrow.FIXED_SIZE_LIST) {
		b.unsupported("searching among items of type %s", item)
	}
	return n
}
