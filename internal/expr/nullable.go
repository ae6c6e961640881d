package expr

import "lancekeeper/internal/expr/syntax"

// nullability is what DataFusion's planner believes of a node. Some of its rewrites depend on that.
type nullability int

// In this order, an operator has the greatest nullability of its operands.
const (
	neverNull nullability = iota
	nullabilityUnknown
	maybeNull
)

const (
	opNotNull  = "IS NOT NULL"
	opCoalesce = "coalesce"
	opCase     = "CASE"
)

// nullabilityOf returns that of a node that computes op from args.
func nullabilityOf(op string, args []*node) nullability {
	const inspectedItems = 6 // the planner looks no further into an IN list
	least, greatest := maybeNull, neverNull
	for _, arg := range args {
		least, greatest = min(least, arg.nullability), max(greatest, arg.nullability)
	}
	switch op {
	case opNotNull, "IS TRUE", "IS FALSE":
		return neverNull
	case opTryCast:
		return maybeNull
	case "array_remove": // wrongly: a null item makes the result null
		return args[0].nullability
	case opCoalesce:
		return least
	case opCase:
		if otherwise := args[len(args)-1].nullability; otherwise == maybeNull || greatest == neverNull {
			return otherwise
		}
		return nullabilityUnknown
	case opIn, opNotIn:
		if len(args) > inspectedItems {
			return maybeNull
		}
		return greatest
	case opCast, opNot, opNegate, opAnd, opOr, syntax.NotDistinct, "+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>", "||",
		"=", "!=", "<", "<=", ">", ">=":
		return greatest
	}
	return max(greatest, nullabilityUnknown) // most functions can be null, but a few follow their arguments
}

// nullableAsLast marks a function that the planner takes to be null only where its last argument is.
func nullableAsLast(bind bindFunc) bindFunc {
	return func(b *binder, args []*node) *node {
		call := bind(b, args)
		if call.constant == nil {
			call.nullability = args[len(args)-1].nullability
		}
		return call
	}
}

// nullable reports whether n can be null. A result depends on the answer, so it refuses where that is unknown.
func (b *binder) nullable(n *node) bool {
	if n.nullability == nullabilityUnknown {
		b.unsupported("an operation that LanceDB rewrites unless %s can be null, which we cannot tell", n.op)
	}
	return n.nullability == maybeNull
}
