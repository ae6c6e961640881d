package expr

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/expr/kernel"
)

func init() { register(conditionalFunctions) }

var conditionalFunctions = []function{
	{"coalesce", 1, many, func(b *binder, args []*node) *node { return b.coalesce(b.alternatives(args)) }},
	{"nvl ifnull", 2, 2, func(b *binder, args []*node) *node { return b.coalesce(b.uniform(args, nvlTypes...)) }},
	{"nvl2", 3, 3, func(b *binder, args []*node) *node {
		args = b.unify(caseType, args)
		return b.caseOf(nil, []*node{b.notNull(args[0]), args[1]}, args[2])
	}},
	{"nullif", 2, 2, func(b *binder, args []*node) *node {
		if args = b.unify(comparisonType, args); is(args[0].typ, arrow.NULL) {
			return null(typeView)
		}
		return b.apply("nullif", args[0].typ, kernel.NullIf(b.comparer("=", args[0].typ)), args...)
	}},
	{"greatest", 1, many, extreme(">")},
	{"least", 1, many, extreme("<")},
}

var nvlTypes = slices.Concat([]arrow.DataType{typeBool}, unsignedTypes, signedTypes,
	[]arrow.DataType{typeFloat32, typeFloat64, typeView, typeText, typeLargeText})

func extreme(op string) bindFunc {
	return func(b *binder, args []*node) *node {
		if args = b.unify(comparisonType, args); len(args) == 1 || is(args[0].typ, arrow.NULL) {
			return b.alias("extreme "+op, args[0].typ, args[0])
		}
		return b.apply("extreme "+op, args[0].typ, kernel.Extreme(b.comparer(op, args[0].typ)), args...)
	}
}

// split divides rows in two by a test on their positions in the slice.
func split(rows []int32, test func(i int) bool) (yes, no []int32) {
	for i, row := range rows {
		if test(i) {
			yes = append(yes, row)
		} else {
			no = append(no, row)
		}
	}
	return yes, no
}

func (f *frame) allRows() []int32 {
	rows := make([]int32, f.rows)
	for i := range rows {
		rows[i] = int32(i)
	}
	return rows
}

// fill evaluates n for some rows only, and puts the values into base.
func (f *frame) fill(base arrow.Array, rows []int32, n *node) arrow.Array {
	if len(rows) == 0 {
		return base
	}
	c := kernel.Call{Fail: f.fail}
	return c.Patch(base, rows, kernel.Spread(n.eval(f.narrow(rows)), len(rows)))
}

// alternatives casts the arguments of coalesce to one type. Unlike a comparison, it does not read a number as a date.
func (b *binder) alternatives(args []*node) []*node {
	has := func(test func(arrow.DataType) bool) bool {
		return slices.ContainsFunc(args, func(n *node) bool { return test(valueType(n.typ)) })
	}
	switch {
	case !slices.ContainsFunc(args, func(n *node) bool { return !identical(n.typ, args[0].typ) }):
	case has(isAnyBinary):
		b.invalid("LanceDB takes binary values here only if all are of one type")
	case has(isNumber) && has(func(t arrow.DataType) bool { return !isNumber(t) && !isText(t) && !is(t, arrow.NULL) }):
		b.invalid("cannot mix numbers with dates or other kinds of value here")
	case is(args[0].typ, arrow.STRUCT):
		return b.unify(coalesceType, args)
	}
	// The time zone, and the name of list items, come from the later argument.
	return b.unify(func(earlier, later arrow.DataType) arrow.DataType { return coalesceType(later, earlier) }, args)
}

// coalesce evaluates each argument only for the rows that are still null.
func (b *binder) coalesce(args []*node) *node {
	t := args[0].typ
	for len(args) > 1 && args[0].isNull() {
		args = args[1:]
	}
	if last := slices.IndexFunc(args, func(n *node) bool { return n.nullability == neverNull }); last >= 0 {
		args = args[:last+1]
	}
	if len(args) == 1 {
		return args[0]
	}
	return b.newNode(opCoalesce, t, args, func(f *frame) arrow.Array {
		values := kernel.Spread(args[0].eval(f), f.rows)
		for _, arg := range args[1:] {
			if values.NullN() > 0 && !is(t, arrow.NULL) {
				missing, _ := split(f.allRows(), values.IsNull)
				values = f.fill(values, missing, arg)
			}
		}
		return values
	})
}

// matches is the test of CASE operand WHEN value. Unlike in a comparison,
// LanceDB rewrites neither zeros nor casts, and skips the value for a null operand.
func (b *binder) matches(operand, value *node) *node {
	equal := b.comparer("=", value.typ)
	return b.newNode("matches", typeBool, []*node{operand, value}, func(f *frame) arrow.Array {
		operands := operand.eval(f)
		return f.test(equal, operands, value.eval(f.sparing(func(row int) bool { return kernel.IsNull(operands, row) })))
	})
}

// caseOf binds CASE from pairs of WHEN and THEN; operand and otherwise may be nil.
func (b *binder) caseOf(operand *node, pairs []*node, otherwise *node) *node {
	whens, results := []*node{operand}, []*node{otherwise}
	for pair := range slices.Chunk(pairs, 2) {
		whens, results = append(whens, pair[0]), append(results, pair[1])
	}
	if operand != nil {
		whens = b.comparands(whens...)
	}
	if otherwise == nil {
		results = b.unify(caseType, results[1:])
		results = append([]*node{null(results[0].typ)}, results...)
	} else {
		results = b.unify(caseType, results)
	}
	otherwise = results[0]
	var arms []*node
	for i, when := range whens[1:] {
		if is(when.typ, arrow.NULL) {
			when = null(typeBool)
		} else if operand != nil {
			when = b.matches(whens[0], when)
		}
		when = b.cast(when, typeBool)
		if v, ok := constantOf[bool](when); !ok {
			arms = append(arms, when, results[i+1])
		} else if v {
			otherwise = results[i+1]
			break
		}
	}
	if len(arms) == 0 {
		return otherwise
	}
	return b.newNode(opCase, results[0].typ, append(slices.Clone(arms), otherwise), func(f *frame) arrow.Array {
		values, open := arrays.Nulls(stored(results[0].typ), f.rows), f.allRows()
		for arm := range slices.Chunk(arms, 2) {
			if len(open) > 0 {
				var chosen []int32
				chosen, open = split(open, kernel.Holds(arm[0].eval(f.narrow(open)), len(open), true))
				values = f.fill(values, chosen, arm[1])
			}
		}
		return f.fill(values, open, otherwise)
	})
}
