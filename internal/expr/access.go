package expr

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/kernel"
	"lancekeeper/internal/expr/syntax"
)

// field reads a field of a computed struct.
func (b *binder) field(parent *node, name string) *node {
	return b.apply("field "+name, b.structField(parent.typ, name).Type, func(c *kernel.Call) arrow.Array {
		return kernel.Child(kernel.Spread(c.Args[0], c.Rows), name)
	}, parent)
}

func (b *binder) element(list, index *node) *node {
	if is(list.typ, arrow.LIST, arrow.LARGE_LIST, arrow.FIXED_SIZE_LIST) && is(index.typ, arrow.INT64) {
		if i, ok := constantOf[int64](index); ok {
			return b.apply("element", list.typ.(arrow.ListLikeType).Elem(), kernel.Element(i), list, index)
		}
	}
	return b.unsupported("a subscript other than a constant integer on a list")
}

// list binds [a, b, ...] of literals.
func (b *binder) list(s *syntax.Node, items []*node) *node {
	if len(items) == 0 {
		b.unsupported("an empty list")
	}
	var values []arrow.Array
	for i, item := range items {
		if !isLiteral(s.Args[i]) || item.isNull() {
			b.needInner("a list of anything but literals")
			b.unsupported("a list of anything but literals")
		}
		if !same(item.typ, items[0].typ) && (b.inner || !is(item.typ, arrow.INT64)) {
			b.unsupported("a list of mixed types")
		}
		if v, ok := floatOf(item); ok && v == math.MinInt64 {
			b.unsupported("the least integer in a list, where Lance types it differently")
		}
		values = append(values, b.retype(item, items[0].typ).constant)
	}
	t := arrow.ListOf(items[0].typ)
	return b.retype(constant(t, kernel.ListOf(t, values)), b.literalTypes[s])
}
