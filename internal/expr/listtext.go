package expr

import (
	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/kernel"
)

func init() { register(listTextFunctions) }

var listTextFunctions = []function{
	{listNames("to_string join"), 2, 3, listFunction("LSS", func(b *binder, a []*node) *node {
		a = append(a, null(typeText))
		return b.apply("array_to_string", typeText, kernel.JoinItems, b.leavesAsText(b.typedList(a[0])), a[1], a[2])
	})},
	{"string_to_array string_to_list", 2, 3, func(b *binder, a []*node) *node {
		a = append(a, null(typeText))[:3]
		for i, arg := range a {
			if is(arg.typ, arrow.NULL) {
				a[i] = null(typeText)
			} else if !isText(arg.typ) {
				b.invalid("%s where text is needed", arg.typ)
			}
		}
		return b.apply("string_to_array", arrow.ListOf(a[0].typ), kernel.SplitText, a...)
	}},
}

// leavesAsText writes the values below all levels of lists as array_to_string does.
func (b *binder) leavesAsText(n *node) *node {
	switch n = b.decoded(n); {
	case isText(leafType(n.typ)), is(leafType(n.typ), arrow.NULL):
		return n
	case is(n.typ, arrow.FLOAT32):
		return b.apply("plain float", typeText, kernel.Append1(kernel.PlainFloat[float32]), n)
	case is(n.typ, arrow.FLOAT64):
		return b.apply("plain float", typeText, kernel.Append1(kernel.PlainFloat[float64]), n)
	case is(n.typ, arrow.STRUCT, arrow.MAP, arrow.DURATION):
		return b.unsupported("array_to_string() of %s", n.typ)
	case !isList(n.typ):
		return b.convert(opTryCast, n, typeText)
	}
	var t arrow.DataType
	write := b.kernelOf(itemType(n.typ), func(item *node) *node {
		item = b.leavesAsText(item)
		t = arrow.ListOf(item.typ)
		return item
	})
	return b.apply("leaves as text", t, kernel.CastList(write, false), n)
}
