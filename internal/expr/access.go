package expr

import (
	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/kernel"
	"lancekeeper/internal/expr/syntax"
)

// field reads a field of a computed struct, or a key of a map.
func (b *binder) field(parent *node, name string) *node {
	if is(parent.typ, arrow.MAP) {
		return b.mapValue(parent, scalar(typeText, name))
	}
	return b.apply("field "+name, b.structField(parent.typ, name).Type, func(c *kernel.Call) arrow.Array {
		return kernel.Child(kernel.Spread(c.Args[0], c.Rows), name)
	}, parent)
}

// element binds a subscript.
func (b *binder) element(container, index *node) *node {
	if is(container.typ, arrow.MAP) {
		return b.mapValue(container, index)
	}
	return b.invoke("array_element", container, index)
}

// list binds [a, b, ...]. Outside a call the items are literals and take the type of the first.
func (b *binder) list(s *syntax.Node, items []*node) *node {
	if b.inner {
		return b.invoke(opMakeList, items...)
	}
	if len(items) == 0 {
		b.needInner("an empty list")
	}
	for i, written := range s.Args {
		switch {
		case !isLiteral(written):
			b.needInner("a list of anything but literals")
		case written.Kind == syntax.Unary: // only here does Lance read the sign with the digits
			items[i] = number("-" + written.Args[0].Text)
		}
		if is(items[i].typ, arrow.NULL) != is(items[0].typ, arrow.NULL) {
			b.needInner("NULL in a list")
		}
		items[i] = b.retype(items[i], items[0].typ)
	}
	list := b.makeList(items[0].typ, items...)
	switch t := b.literalTypes[s]; {
	case t == nil:
		return list
	case isList(t):
		return b.convert(opTryCast, list, t)
	default:
		return b.invalid("LanceDB gives this list the type %s of what it faces, and cannot; wrap the expression in coalesce(...)", t)
	}
}
