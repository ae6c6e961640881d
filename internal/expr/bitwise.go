package expr

import (
	"slices"

	"lancekeeper/internal/expr/kernel"
)

func (b *binder) bitwise(op string, l, r *node) *node {
	if len(op) == 1 {
		b.needInner(op)
	}
	l, r = typeNulls(l, r)
	if !isInteger(l.typ) || !isInteger(r.typ) {
		b.unsupported("%s %s %s", l.typ, op, r.typ)
	}
	t := numberType(l.typ, r.typ)
	if isDecimal(t) {
		t = typeUint64
	}
	return b.onBits(op, b.cast(l, t), b.cast(r, t))
}

// onBits takes operands of one type.
func (b *binder) onBits(op string, l, r *node) *node {
	if !l.isNull() && !r.isNull() && (l.constant == nil || r.constant == nil) {
		if n := b.rewriteBits(op, l, r); n != nil {
			return n
		}
		if len(op) == 1 {
			if n := b.rewriteBits(op, r, l); n != nil {
				return n
			}
		}
	}
	return b.strict(op, l.typ, kernel.NumericOf(l.typ).Operators[op], l, r)
}

// rewriteBits follows DataFusion, which takes -x for the complement of x and lets x ^ x be 0 even where x is null.
func (b *binder) rewriteBits(op string, l, r *node) *node {
	integer := func(v int64) *node { return b.cast(scalar(typeInt64, v), l.typ) }
	isRight := func(n *node) bool { return n.id == r.id }
	switch {
	case b.equals(r, 0) && op == "&" && l.nullability == neverNull:
		return r
	case b.equals(r, 0) && op != "&" && (op != "^" || l.nullability == neverNull):
		return l
	case len(op) > 1:
		return nil
	case l.op == opNegate && isRight(l.args[0]) && !b.nullable(r):
		if op == "&" {
			return integer(0)
		}
		return integer(-1)
	case r.op == op || !slices.ContainsFunc(termsOf(op, l), isRight):
		return nil
	case op != "^":
		return l
	case isRight(l):
		return integer(0)
	case len(slices.DeleteFunc(termsOf(op, l), isRight)) != len(termsOf(op, l))-1:
		return b.unsupported("one value three times in a chain of ^, which LanceDB rewrites")
	}
	return b.withoutTerm(l, r)
}

// withoutTerm takes a term out of a chain of ^.
func (b *binder) withoutTerm(chain, term *node) *node {
	switch {
	case chain.op != "^":
		return chain
	case chain.args[0].id == term.id:
		return chain.args[1]
	case chain.args[1].id == term.id:
		return chain.args[0]
	}
	l, r := b.withoutTerm(chain.args[0], term), b.withoutTerm(chain.args[1], term)
	rest := b.strict("^", chain.typ, kernel.NumericOf(chain.typ).Operators["^"], l, r)
	if b.onBits("^", l, r).id != rest.id { // DataFusion stops rewriting after a few rounds, which we do not count
		b.unsupported("a chain of ^ that LanceDB rewrites more than once")
	}
	return rest
}

// negateBits applies De Morgan's laws to the negation of & or |, as DataFusion does.
func (b *binder) negateBits(n *node) *node {
	op := map[string]string{"&": "|", "|": "&"}[n.op]
	return b.onBits(op, b.negate(n.args[0]), b.negate(n.args[1]))
}
