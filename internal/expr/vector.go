package expr

import (
	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/kernel"
)

func init() { register(vectorFunctions) }

var vectorFunctions = []function{
	{"array_distance list_distance", 2, 2, func(b *binder, args []*node) *node {
		switch l, r := args[0].typ, args[1].typ; {
		case is(l, arrow.NULL) || is(r, arrow.NULL):
			b.unsupported("array_distance() of an untyped NULL")
		case is(l, arrow.LARGE_LIST) != is(r, arrow.LARGE_LIST):
			b.unsupported("array_distance() of %s and %s, which LanceDB cannot compute", l, r)
		}
		return onVectors("array_distance", kernel.EuclideanDistance)(b, args)
	}},
	{"cosine_distance", 2, 2, onVectors("cosine_distance", kernel.CosineDistance)},
	{"inner_product dot_product", 2, 2, onVectors("inner_product", kernel.InnerProduct)},
	{"array_normalize list_normalize", 1, 1, func(b *binder, args []*node) *node {
		vector := b.vector(args[0])
		return b.apply("array_normalize", listOfDoubles(vector.typ), kernel.Normalize, vector)
	}},
	{"_cast_list_f16", 1, 1, bindHalfVector},
}

func onVectors(name string, f kernel.Func) bindFunc {
	return func(b *binder, args []*node) *node {
		return b.apply(name, typeFloat64, f, b.vector(args[0]), b.vector(args[1]))
	}
}

// vector makes a list of floats of n. The kernels widen float32 items themselves, which saves a copy.
func (b *binder) vector(n *node) *node {
	if is(n.typ, arrow.NULL) {
		return null(arrow.ListOf(typeFloat64))
	}
	if !isList(n.typ) {
		b.invalid("%s where a vector is needed", n.typ)
	}
	if is(itemType(n.typ), arrow.FLOAT32, arrow.FLOAT64) {
		return n
	}
	if isList(itemType(n.typ)) {
		b.unsupported("a list of lists as a vector")
	}
	return b.cast(n, listOfDoubles(n.typ))
}

// listOfDoubles keeps a list's item name and whether it is large, but not a fixed size.
func listOfDoubles(list arrow.DataType) arrow.DataType {
	item := retypedItem(list, typeFloat64)
	if is(list, arrow.LARGE_LIST) {
		return arrow.LargeListOfField(item)
	}
	return arrow.ListOfField(item)
}

func retypedItem(list, to arrow.DataType) arrow.Field {
	item := itemField(list)
	return arrow.Field{Name: item.Name, Type: to, Nullable: item.Nullable}
}

func bindHalfVector(b *binder, args []*node) *node {
	n := args[0]
	if !is(n.typ, arrow.LIST, arrow.FIXED_SIZE_LIST) || !is(itemType(n.typ), arrow.FLOAT32, arrow.FLOAT16) {
		b.invalid("_cast_list_f16() takes a list of float32 or float16, not %s", n.typ)
	}
	if n.constant != nil {
		b.unsupported("_cast_list_f16() of a constant, which LanceDB cannot compute")
	}
	item := retypedItem(n.typ, typeFloat16)
	if fixed, ok := n.typ.(*arrow.FixedSizeListType); ok {
		return b.cast(n, arrow.FixedSizeListOfField(fixed.Len(), item))
	}
	return b.cast(n, arrow.ListOfField(item))
}
