package expr

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/kernel"
)

const (
	opAnd = "AND"
	opOr  = "OR"
	opNot = "NOT"
)

func (b *binder) boolean(n *node) *node {
	if !is(valueType(n.typ), arrow.BOOL, arrow.NULL) {
		b.unsupported("%s where a boolean is needed", n.typ)
	}
	return b.cast(n, typeBool)
}

func (b *binder) not(n *node) *node {
	if n.op == opNot {
		return n.args[0]
	}
	return b.apply(opNot, typeBool, kernel.Not, b.boolean(n))
}

// notNull does not evaluate what cannot be null, whose errors then do not count.
func (b *binder) notNull(n *node) *node {
	if n.nullability == neverNull {
		return scalar(typeBool, true)
	}
	return b.apply(opNotNull, typeBool, kernel.NotNull, n)
}

func (b *binder) is(what string, n *node) *node {
	switch what {
	case "UNKNOWN":
		b.needInner("IS UNKNOWN")
		return b.is("NULL", b.boolean(n))
	case "NULL":
		return b.not(b.notNull(n))
	}
	return b.apply("IS "+what, typeBool, kernel.Is(what == "TRUE"), b.boolean(n))
}

// connective binds AND or OR. A row that the left side decides cannot fail on
// the right. LanceDB does that for a batch of one row; for larger ones it
// depends on the other rows, which a stored value must not.
func (b *binder) connective(op string, l, r *node) *node {
	l, r = b.boolean(l), b.boolean(r)
	decisive := op == opOr
	for _, sides := range [][2]*node{{l, r}, {r, l}} {
		if v, ok := constantOf[bool](sides[0]); ok && v == decisive {
			return sides[0]
		} else if ok {
			return sides[1]
		}
	}
	if kept := absorb(op, l, r); kept != nil {
		return kept
	}
	if merged := b.mergeLists(op, l, r); merged != nil {
		return merged
	}
	combine := kernel.Connective(decisive)
	return b.newNode(op, typeBool, []*node{l, r}, func(f *frame) arrow.Array {
		left := l.eval(f)
		right := r.eval(f.sparing(kernel.Holds(left, f.rows, decisive)))
		return f.test(combine, left, right)
	})
}

// absorb returns the side that stands for the whole, as A does in A OR (A AND B), or nil.
func absorb(op string, l, r *node) *node {
	other := map[string]string{opAnd: opOr, opOr: opAnd}[op]
	for _, sides := range [][2]*node{{l, r}, {r, l}} {
		isFirst := func(n *node) bool { return n.id == sides[0].id }
		if isFirst(sides[1]) || sides[1].op == other && slices.ContainsFunc(sides[1].args, isFirst) {
			return sides[0]
		}
	}
	return nil
}

// mergeLists returns the constant that DataFusion makes of two IN lists with
// nothing in common, which differs from their AND or OR on a null subject.
// Whether lists that are not side by side meet depends on the order of its
// rewrites, so those are refused where merging would matter.
func (b *binder) mergeLists(op string, l, r *node) *node {
	terms := slices.Concat(termsOf(op, l), termsOf(op, r))
	if op == opOr { // DataFusion factors out what both sides share
		left, right := termsOf(opAnd, l), termsOf(opAnd, r)
		onlyIn := func(these, others []*node) []*node {
			return slices.DeleteFunc(slices.Clone(these), func(n *node) bool {
				return slices.ContainsFunc(others, func(o *node) bool { return o.id == n.id })
			})
		}
		if x, y := onlyIn(left, right), onlyIn(right, left); len(x) < len(left) {
			terms = slices.Concat(terms, x, y)
		}
	}
	joined, lists := map[[32]byte]*membership{}, listsAmong(op, terms)
	for _, term := range terms {
		m := membershipOf(term)
		if m == nil {
			continue
		}
		if earlier := joined[m.subject]; earlier != nil {
			m = earlier.join(op, m)
			isList := func(n *node) bool { return n.op == opNotIn || n.op == opIn && op == opAnd }
			switch {
			case lists[m.subject] < 2, !m.opaque && len(m.values) > 0:
			case !m.opaque && isList(l) && isList(r):
				return scalar(typeBool, m.negated)
			default:
				b.unsupported("lists or equalities on one value that LanceDB may merge; combine them into one")
			}
		}
		joined[m.subject] = m
	}
	return nil
}

// listsAmong counts, for each subject, the lists that DataFusion can make of
// terms joined by op. The equalities under OR make one, as do the inequalities under AND.
func listsAmong(op string, terms []*node) map[[32]byte]int {
	lists, gathered := map[[32]byte]int{}, map[[32]byte]int{}
	for _, term := range terms {
		switch m := membershipOf(term); {
		case m == nil:
		case term.op != "=" && term.op != "!=":
			lists[m.subject]++
		case m.negated == (op == opAnd):
			if gathered[m.subject]++; gathered[m.subject] == 1 {
				lists[m.subject]++
			}
		}
	}
	return lists
}

func termsOf(op string, n *node) []*node {
	if n.op != op {
		return []*node{n}
	}
	return append(termsOf(op, n.args[0]), termsOf(op, n.args[1])...)
}

// membership is a condition that says that a subject is, or is not, among some constants.
type membership struct {
	subject [32]byte
	values  map[[32]byte]bool
	negated bool
	opaque  bool // some item is null or not constant
}

func membershipOf(n *node) *membership {
	switch n.op {
	case "=", "!=", opIn, opNotIn:
		m := &membership{subject: n.args[0].id, values: map[[32]byte]bool{}, negated: n.op == "!=" || n.op == opNotIn}
		for _, item := range n.args[1:] {
			m.values[item.id], m.opaque = true, m.opaque || item.constant == nil || item.isNull()
		}
		if !m.opaque || n.op == opIn || n.op == opNotIn {
			return m
		}
	case opNot:
		if m := membershipOf(n.args[0]); m != nil {
			m.negated = !m.negated
			return m
		}
	case opAnd, opOr:
		if l, r := membershipOf(n.args[0]), membershipOf(n.args[1]); l != nil && r != nil && l.subject == r.subject {
			return l.join(n.op, r)
		}
	}
	return nil
}

// join reuses m for m AND other, or m OR other.
func (m *membership) join(op string, other *membership) *membership {
	holds := func(inM, inOther bool) bool {
		if op == opAnd {
			return inM != m.negated && inOther != other.negated
		}
		return inM != m.negated || inOther != other.negated
	}
	elsewhere, all := holds(false, false), m.values
	if holds(true, false) == elsewhere { // what only m lists drops out
		all = map[[32]byte]bool{}
	}
	for v := range other.values {
		if holds(m.values[v], true) == elsewhere {
			delete(all, v)
		} else {
			all[v] = true
		}
	}
	m.values, m.negated, m.opaque = all, elsewhere, m.opaque || other.opaque
	return m
}
