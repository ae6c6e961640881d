package expr

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/expr/kernel"
)

const opMakeList = "make_array"

func init() {
	registerKeepers(slices.Concat(listFunctions, listSearchFunctions)) // a dictionary becomes the type of the items
	operatorRules = append(operatorRules, (*binder).listOperator)
}

// listNames gives each suffix its two names, array_X and list_X.
func listNames(suffixes string) string {
	var names []string
	for suffix := range strings.FieldsSeq(suffixes) {
		names = append(names, "array_"+suffix, "list_"+suffix)
	}
	return strings.Join(names, " ")
}

// listFunctions are those that make and rearrange lists.
var listFunctions = []function{
	{opMakeList, 0, many, (*binder).listOf},
	// LanceDB wraps a call by an alias in a label, through which array_has does not see the items.
	{"make_list", 0, many, func(b *binder, args []*node) *node {
		list := b.listOf(args)
		return b.alias("make_list", list.typ, list)
	}},
	{listNames("append push_back"), 2, 2, listFunction("LE", func(b *binder, a []*node) *node { return b.attach(a[0], a[1], false) })},
	{listNames("prepend push_front"), 2, 2, listFunction("EL", func(b *binder, a []*node) *node { return b.attach(a[1], a[0], true) })},
	{listNames("concat cat"), 1, many, (*binder).concatLists},
	{"arrays_zip list_zip", 1, many, (*binder).zipLists},
	{listNames("repeat"), 2, 2, (*binder).repeatItem},

	{listNames("element extract"), 2, 2, listFunction("LI", orNull(func(b *binder, a []*node) *node {
		if is(itemType(a[0].typ), arrow.NULL) { // LanceDB does not look at the index
			return b.nullAfter(arrow.Null, a...)
		}
		return b.apply("array_element", itemType(a[0].typ), kernel.Element, a[0], b.indexUnderNull(a[1], a[0]))
	}))},
	{listNames("any_value"), 1, 1, listFunction("L", func(b *binder, a []*node) *node {
		return b.apply("array_any_value", itemType(b.typedList(a[0]).typ), kernel.FirstItem, a...)
	})},
	{listNames("slice"), 3, 4, listFunction("LIII", func(b *binder, a []*node) *node {
		return b.apply("array_slice", b.typedList(a[0]).typ, kernel.SliceList, append(a, int64Constant(1))[:4]...)
	})},
	{listNames("pop_front"), 1, 1, listFunction("L", editingList("array_pop_front", kernel.PopFront))},
	{listNames("pop_back"), 1, 1, listFunction("L", editingList("array_pop_back", kernel.PopBack))},
	{listNames("reverse"), 1, 1, listFunction("L", orNull(editingList("array_reverse", kernel.ReverseList)))},
	{listNames("compact"), 1, 1, listFunction("L", orNull(editingList("array_compact", kernel.CompactList)))},
	{listNames("sort"), 1, 3, listFunction("LSS", orNull((*binder).sortList))},
	{"flatten", 1, 1, listFunction("L", orNull((*binder).flatten))},
	{listNames("resize"), 2, 3, listFunction("LIE", func(b *binder, a []*node) *node {
		a = append(a, null(itemType(b.typedList(a[0]).typ)))
		return b.apply("array_resize", a[0].typ, kernel.ResizeList, a[0], b.indexUnderNull(a[1], a[0]), a[2])
	})},

	{listNames("length"), 1, 2, listFunction("FI", func(b *binder, a []*node) *node {
		if len(a) == 1 || a[1].id == int64Constant(1).id {
			return b.apply("array_length", typeUint64, kernel.ListLength, b.typedList(a[0]), int64Constant(1))
		}
		return b.apply("array_length", typeUint64, kernel.ListLength, b.innerListsUnderNull(b.typedList(a[0])), a[1])
	})},
	{listNames("dims"), 1, 1, listFunction("F", func(b *binder, a []*node) *node {
		return b.apply("array_dims", arrow.ListOf(typeUint64), kernel.Dimensions, b.innerListsUnderNull(b.typedList(a[0])))
	})},
	{listNames("ndims"), 1, 1, listFunction("F", func(b *binder, a []*node) *node {
		return b.measureList("array_ndims", kernel.ListDepth, a[0])
	})},
	{"cardinality", 1, 1, func(b *binder, a []*node) *node {
		if !is(a[0].typ, arrow.MAP) {
			a = b.listArguments("L", a)
		}
		return b.measureList("cardinality", kernel.Cardinality, b.innerListsUnderNull(a[0]))
	}},
	{"empty " + listNames("empty"), 1, 1, listFunction("F", func(b *binder, a []*node) *node {
		return b.apply("empty", typeBool, kernel.IsEmptyList, b.typedList(a[0]))
	})},
}

func int64Constant(v int64) *node { return scalar(typeInt64, v) }

// orNull makes a function give an untyped NULL if its list is an untyped NULL.
func orNull(bind bindFunc) bindFunc {
	return func(b *binder, args []*node) *node {
		if is(args[0].typ, arrow.NULL) {
			return null(arrow.Null)
		}
		return bind(b, args)
	}
}

func editingList(op string, f kernel.Func) bindFunc {
	return func(b *binder, args []*node) *node { return b.apply(op, b.typedList(args[0]).typ, f, args...) }
}

func (b *binder) measureList(op string, f kernel.Func, list *node) *node {
	if is(list.typ, arrow.NULL) {
		return null(typeUint64)
	}
	return b.apply(op, typeUint64, f, list)
}

// listCount admits any integer.
func (b *binder) listCount(n *node) *node {
	if !isInteger(valueType(n.typ)) && !is(n.typ, arrow.NULL) {
		b.invalid("%s where an integer is needed", n.typ)
	}
	return b.cast(n, typeInt64)
}

// listOf converts the values to one type.
func (b *binder) listOf(args []*node) *node {
	types := make([]arrow.DataType, len(args))
	for i, arg := range args {
		types[i] = b.settledType(arg)
	}
	item := b.itemUnion(types)
	return b.makeList(item, b.castAll(args, item)...)
}

// makeList takes values of the item type.
func (b *binder) makeList(item arrow.DataType, values ...*node) *node {
	t := arrow.ListOf(item)
	if len(values) == 0 {
		return constant(t, kernel.MakeList(&kernel.Call{Rows: 1, Type: stored(t)}))
	}
	return b.apply(opMakeList, t, kernel.MakeList, values...)
}

func (b *binder) listOperator(op string, l, r *node) *node {
	left, right := listDepth(l.typ), listDepth(r.typ)
	switch {
	case left+right == 0:
	case op == "||" && !b.inner:
		if !isText(l.typ) && !isText(r.typ) { // text makes it the joining of text
			b.needInner("|| on lists")
		}
	case op == "||" && (wasDictionary(l) || wasDictionary(r)):
		b.unsupported("|| on a list and a dictionary; use array_append() or array_prepend()")
	case op == "||" && left == right:
		return b.invoke("array_concat", l, r)
	case op == "||" && left > right:
		return b.invoke("array_append", l, r)
	case op == "||":
		return b.invoke("array_prepend", l, r)
	case op == "@>" && left > 0 && right > 0:
		b.needInner(op)
		return b.invoke("array_has_all", l, r)
	case op == "<@" && left > 0 && right > 0:
		b.needInner(op)
		return b.invoke("array_has_all", r, l)
	}
	return nil
}

// wasDictionary finds a decoded dictionary, which looks just like one that is cast.
func wasDictionary(n *node) bool { return n.op == opCast && isDictionary(n.args[0].typ) }

// attach puts a value at the end or the front of a list. The result is never null.
func (b *binder) attach(list, value *node, front bool) *node {
	one := b.makeList(value.typ, value)
	if is(list.typ, arrow.NULL) {
		return b.alias("array_concat", one.typ, one) // array_has must not take it for make_array
	}
	parts := []*node{list, one}
	if !is(value.typ, arrow.LIST, arrow.LARGE_LIST) {
		parts[0] = b.listUnderNull(list)
	}
	if front {
		slices.Reverse(parts)
	}
	return b.apply("array_concat", list.typ, kernel.ConcatLists, parts...)
}

// concatLists wraps each list until it is as deep as the deepest.
func (b *binder) concatLists(args []*node) *node {
	leaves, depth, large := make([]arrow.DataType, len(args)), 0, false
	for i, arg := range args {
		if !isList(arg.typ) && !is(arg.typ, arrow.NULL) {
			b.invalid("%s where a list is needed", arg.typ)
		}
		leaves[i], depth, large = leafType(arg.typ), max(depth, listDepth(arg.typ)), large || is(arg.typ, arrow.LARGE_LIST)
	}
	if depth == 0 {
		return null(arrow.Null)
	}
	types := []arrow.DataType{b.itemUnion(leaves)}
	for level := range depth {
		types = append(types, arrow.ListOf(types[level]))
	}
	parts := make([]*node, len(args))
	for i, arg := range args {
		level := listDepth(b.typedList(arg).typ)
		if large && depth > 1 && level < depth {
			b.unsupported("joining large lists of different depths")
		}
		for parts[i] = b.cast(arg, types[level]); level < depth; level++ {
			parts[i] = b.makeList(types[level], parts[i])
		}
	}
	if large {
		types[depth] = arrow.LargeListOf(types[depth-1])
	}
	return b.apply("array_concat", types[depth], kernel.ConcatLists, parts...)
}

func (b *binder) repeatItem(args []*node) *node {
	value, times := args[0], b.listCount(args[1])
	var t arrow.DataType = arrow.ListOf(b.settledType(value))
	if is(value.typ, arrow.LARGE_LIST) {
		t = arrow.LargeListOf(value.typ)
	}
	if is(value.typ, arrow.LIST, arrow.LARGE_LIST) && hidesItems(value, false) {
		value = b.apply(opDoubtNulls, value.typ, kernel.DoubtNulls, value, times)
	}
	return b.apply("array_repeat", t, kernel.RepeatItem, value, times)
}

func (b *binder) zipLists(args []*node) *node {
	fields := make([]arrow.Field, len(args))
	for i, arg := range args {
		if is(arg.typ, arrow.NULL) {
			args[i] = null(arrow.ListOf(arrow.Null))
		} else if !isList(arg.typ) {
			b.invalid("%s where a list is needed", arg.typ)
		}
		fields[i] = arrow.Field{Name: strconv.Itoa(i + 1), Type: itemType(args[i].typ), Nullable: true}
	}
	return b.apply("arrays_zip", arrow.ListOf(arrow.StructOf(fields...)), kernel.ZipLists, args...)
}

func (b *binder) flatten(args []*node) *node {
	list, inner := args[0], itemType(args[0].typ)
	if !isList(inner) {
		return b.alias("flatten", list.typ, list)
	}
	var t arrow.DataType = arrow.ListOfField(itemField(inner))
	if is(list.typ, arrow.LARGE_LIST) || is(inner, arrow.LARGE_LIST) {
		t = arrow.LargeListOfField(itemField(inner))
	}
	return b.apply("flatten", t, kernel.Flatten, b.innerListsUnderNull(list))
}

var errSortOptions = errors.New("the options of array_sort are ASC or DESC, and NULLS FIRST or NULLS LAST")

func (b *binder) sortList(args []*node) *node {
	list, options := b.orderedList(args[0]), []string{"ASC", "NULLS FIRST"}
	for i, arg := range args[1:] {
		if arg.constant == nil {
			b.unsupported("options of array_sort that vary by row: LanceDB takes those of each batch's first row")
		}
		option, _ := constantOf[string](arg)
		options[i] = strings.ToUpper(option)
	}
	descending, nullsFirst := options[0] == "DESC", options[1] == "NULLS FIRST"
	sort := kernel.SortList(descending, nullsFirst)
	switch {
	case slices.ContainsFunc(args[1:], (*node).isNull):
		sort = func(c *kernel.Call) arrow.Array { return arrays.Nulls(c.Type, c.Rows) }
	case !descending && options[0] != "ASC", !nullsFirst && options[1] != "NULLS LAST":
		sort = failEveryRow(errSortOptions)
	}
	return b.apply("array_sort", list.typ, sort, args...)
}

func failEveryRow(err error) kernel.Func {
	return func(c *kernel.Call) arrow.Array {
		for row := range c.Rows {
			c.Fail(row, err)
		}
		return arrays.Nulls(c.Type, c.Rows)
	}
}
