package expr

import "github.com/apache/arrow-go/v18/arrow"

// Like DataFusion, these bind ANY and ALL as comparisons with a list's least and greatest item.

// anyOf binds `x op ANY(list)` for an operator other than =.
func (b *binder) anyOf(op string, x, list *node) *node {
	bound := b.invoke("array_max", list)
	if op[0] == '>' {
		bound = b.invoke("array_min", list)
	}
	holds := b.binary(op, x, bound)
	if op == "!=" {
		holds = b.connective(opOr, b.binary(op, x, b.invoke("array_min", list)), holds)
	}
	return b.caseOf(nil, []*node{b.notNull(bound), holds, b.notNull(list), scalar(typeBool, false)}, nil)
}

// allOf binds `x op ALL(list)`.
func (b *binder) allOf(op string, x, list *node) *node {
	against := func(extreme string) *node { return b.binary(op, x, b.invoke(extreme, list)) }
	var refuted *node
	switch op[0] {
	case '!':
		refuted = b.invoke("array_has", list, x)
	case '=':
		refuted = b.not(b.connective(opAnd, against("array_min"), against("array_max")))
	case '>':
		refuted = b.not(against("array_max"))
	default:
		refuted = b.not(against("array_min"))
	}
	unknown := null(typeBool)
	return b.caseOf(nil, []*node{
		b.is("NULL", list), unknown,
		b.binary("=", b.invoke("cardinality", list), scalar(typeUint64, uint64(0))), scalar(typeBool, true),
		b.is("NULL", x), unknown,
		refuted, scalar(typeBool, false),
		b.notNull(b.invoke("array_position", list, null(arrow.Null))), unknown,
	}, scalar(typeBool, true))
}
