package expr

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/kernel"
)

// Some of LanceDB's list functions read an argument without asking whether it
// is null, and get what the operation before happened to leave there. This file
// supplies that where it is known, and fails the row elsewhere.

const opDoubtNulls = "doubt nulls"

// indexUnderNull returns an index as it is read for a list that is not null.
func (b *binder) indexUnderNull(index, list *node) *node {
	switch {
	case index.constant != nil, index.op == opCast && isInteger(index.args[0].typ):
		return b.coalesce([]*node{index, scalar(typeInt64, int64(0))})
	case b.isWholeColumn(index):
		return b.apply("zero for null", index.typ, kernel.ZeroForNull, index, list)
	}
	return b.apply(opDoubtNulls, index.typ, kernel.DoubtNulls, index, list)
}

func (b *binder) isWholeColumn(n *node) bool {
	for name, in := range b.inputs {
		if n.op == "column "+name {
			return len(in.path) == 1
		}
	}
	return false
}

// listUnderNull returns a list whose remaining nulls are read as empty.
func (b *binder) listUnderNull(n *node) *node {
	switch {
	case !hidesItems(n, false):
		return n
	case n.op == opCast && isList(n.args[0].typ):
		return b.cast(b.listUnderNull(n.args[0]), n.typ)
	case b.isWholeColumn(n):
		return b.apply("slots for null", n.typ, kernel.SlotsForNull, n)
	case slices.Contains(slicingOps, n.op):
		item := itemType(n.typ)
		return b.coalesce([]*node{n, b.cast(b.makeList(item, null(item)), n.typ)})
	}
	return b.apply(opDoubtNulls, n.typ, kernel.DoubtNulls, n)
}

// innerListsUnderNull returns a list whose null items, if they are lists, are read as empty.
func (b *binder) innerListsUnderNull(n *node) *node {
	if listDepth(n.typ) < 2 || !hidesItems(n, true) || n.op == opMakeList && listDepth(n.typ) == 2 {
		return n
	}
	return b.apply("doubt null lists", n.typ, kernel.DoubtNullLists, n)
}

var (
	// slicingOps leave one null item under a null list.
	slicingOps = []string{"array_slice", "array_pop_front", "array_pop_back"}
	// rebuildingOps leave none.
	rebuildingOps = []string{
		opMakeList, "array_concat", "array_reverse", "array_union", "array_intersect", "array_except",
		"array_remove", "array_replace", "array_resize", "array_repeat", "arrays_zip",
	}
)

// hidesItems reports whether LanceDB may hold items under a null of n, or if deep under a null list anywhere in it.
func hidesItems(n *node, deep bool) bool {
	switch {
	case !isNested(n.typ), n.constant != nil && fixedSize(n.typ) < 0, !deep && slices.Contains(rebuildingOps, n.op):
		return false
	case n.op == "nullif", slices.Contains(slicingOps, n.op), fixedSize(n.typ) >= 0:
		return true
	case !deep && isList(n.typ) && len(n.args) == 0:
		return false
	case len(n.args) == 0:
		return holdsFixedList(n.typ)
	}
	return slices.ContainsFunc(n.args, func(arg *node) bool {
		return hidesItems(arg, deep || listDepth(arg.typ) != listDepth(n.typ))
	})
}

func holdsFixedList(t arrow.DataType) bool {
	nested, ok := t.(arrow.NestedType)
	return ok && (fixedSize(t) >= 0 || slices.ContainsFunc(nested.Fields(), func(f arrow.Field) bool { return holdsFixedList(f.Type) }))
}
