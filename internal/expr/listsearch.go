package expr

import (
	"errors"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/kernel"
)

// listSearchFunctions are those that compare items.
var listSearchFunctions = []function{
	{listNames("has contains"), 2, 2, listFunction("LE", (*binder).hasItem)},
	{listNames("has_all"), 2, 2, listFunction("FF", func(b *binder, a []*node) *node {
		if b.orderedList(a[0]); b.typedList(a[1]).constant != nil && kernel.ItemCount(a[1].constant) == 0 {
			return b.regardless(scalar(typeBool, true), a[0])
		}
		return b.apply("array_has_all", typeBool, kernel.HasItems(true), a...)
	})},
	{"arrays_overlap " + listNames("has_any"), 2, 2, listFunction("FF", (*binder).hasAnyItem)},
	{listNames("position indexof"), 2, 3, listFunction("LEI", func(b *binder, a []*node) *node {
		a = append(a, int64Constant(1))
		if a[2].isNull() && a[1].constant != nil && !isList(a[1].typ) {
			return b.apply("array_position", typeUint64, failEveryRow(errors.New("the position to search from is null")), a...)
		}
		return b.apply("array_position", typeUint64, kernel.ItemPosition, b.searchedList(a[0]), b.sought(a[1]), b.indexUnderNull(a[2], a[0]))
	})},
	{listNames("positions"), 2, 2, listFunction("LE", func(b *binder, a []*node) *node {
		return b.apply("array_positions", arrow.ListOf(typeUint64), kernel.ItemPositions, b.searchedList(a[0]), b.sought(a[1]))
	})},
	{listNames("remove"), 2, 2, removing(1)},
	{listNames("remove_n"), 3, 3, removing(0)},
	{listNames("remove_all"), 2, 2, removing(math.MaxInt64)},
	{listNames("replace"), 3, 3, replacing(1)},
	{listNames("replace_n"), 4, 4, replacing(0)},
	{listNames("replace_all"), 3, 3, replacing(math.MaxInt64)},

	{listNames("distinct"), 1, 1, listFunction("L", orNull(func(b *binder, a []*node) *node {
		return b.apply("array_union", a[0].typ, kernel.UniteLists, b.orderedList(a[0]))
	}))},
	{listNames("union"), 2, 2, combining("array_union", kernel.UniteLists)},
	{listNames("intersect"), 2, 2, combining("array_intersect", kernel.IntersectLists)},
	{listNames("except"), 2, 2, combining("array_except", kernel.SubtractLists)},
	{listNames("max"), 1, 1, extremeItem("array_max", 1)},
	{"array_min", 1, 1, extremeItem("array_min", -1)},
}

// regardless returns the constant value, but still computes n, so that its rows can fail.
func (b *binder) regardless(value, n *node) *node {
	return b.apply("regardless", value.typ, func(c *kernel.Call) arrow.Array { return kernel.Spread(c.Args[0], c.Rows) }, value, n)
}

// sought returns the value to search for.
func (b *binder) sought(n *node) *node {
	if isList(n.typ) {
		return b.listUnderNull(n)
	}
	return n
}

// hasItem follows LanceDB in turning a list that is written out into IN, for which a null item makes a miss null.
func (b *binder) hasItem(args []*node) *node {
	list, value := args[0], args[1]
	var items []*node
	switch {
	case list.isNull(), is(list.typ, arrow.NULL):
		return null(typeBool)
	case list.op == opMakeList:
		items = list.args
	case list.constant != nil && value.constant == nil:
		if kernel.ItemCount(list.constant) > maxSteps {
			b.unsupported("a search in a constant list of more than %d items", maxSteps)
		}
		for _, item := range kernel.Items(list.constant) {
			items = append(items, constant(value.typ, item))
		}
		if len(items) == 0 {
			return scalar(typeBool, false)
		}
	default:
		return b.apply("array_has", typeBool, kernel.HasItem, b.orderedList(list), value)
	}
	return b.in(append([]*node{value}, items...), false)
}

// hasAnyItem lets a constant that is null or empty decide, even where the other list is null.
func (b *binder) hasAnyItem(args []*node) *node {
	other, fixed := args[0], args[1]
	if fixed.constant == nil {
		other, fixed = fixed, other
	}
	switch {
	case fixed.isNull():
		return b.regardless(null(typeBool), other)
	case fixed.constant != nil && kernel.ItemCount(fixed.constant) == 0:
		return b.regardless(scalar(typeBool, false), other)
	}
	return b.apply("array_has_any", typeBool, kernel.HasItems(false), b.orderedList(fixed), b.typedList(other))
}

// removing takes the count from the last argument, or else from times.
func removing(times int64) bindFunc {
	return listFunction("LEI", func(b *binder, a []*node) *node {
		a = append(a, int64Constant(times))
		return b.apply("array_remove", a[0].typ, kernel.RemoveItems, b.searchedList(a[0]), a[1], b.indexUnderNull(a[2], a[0]))
	})
}

// replacing takes the count from the last argument, or else from times.
func replacing(times int64) bindFunc {
	return listFunction("LEEI", orNull(func(b *binder, a []*node) *node {
		a = append(a, int64Constant(times))
		return b.apply("array_replace", a[0].typ, kernel.ReplaceItems, b.searchedList(a[0]), b.sought(a[1]), a[2], b.indexUnderNull(a[3], a[0]))
	}))
}

func combining(op string, f kernel.Func) bindFunc {
	return listFunction("LL", func(b *binder, args []*node) *node {
		typed := slices.DeleteFunc(slices.Clone(args), func(n *node) bool { return is(n.typ, arrow.NULL) })
		switch {
		case len(typed) == 0:
			return null(arrow.ListOf(arrow.Null))
		case len(typed) == 1:
			return b.regardless(null(typed[0].typ), typed[0])
		case is(itemType(args[0].typ), arrow.NULL) && op != "array_except": // LanceDB ignores a first list of untyped nulls
			return b.invoke("array_distinct", args[1])
		}
		return b.apply(op, args[0].typ, f, b.orderedList(args[0]), args[1])
	})
}

func extremeItem(op string, sign int) bindFunc {
	return listFunction("L", func(b *binder, args []*node) *node {
		item := itemType(b.orderedList(args[0]).typ)
		if isNested(item) {
			b.unsupported("%s() of items of type %s", op, item)
		}
		return b.apply(op, item, kernel.ExtremeItem(sign), args...)
	})
}
