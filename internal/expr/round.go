package expr

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/kernel"
	"lancekeeper/internal/expr/syntax"
)

const opFloor = "floor"

func init() { comparisonRules = append(comparisonRules, compareFloor) }

// toWhole defines floor or ceil.
func toWhole(name string, f func(float64) float64, up bool) function {
	ofFloat := onFloat(name, f).bind
	return function{name, 1, 1, func(b *binder, args []*node) *node {
		if t := kernel.AsDecimal(args[0].typ); t != nil {
			return b.apply(name, t, kernel.WholeDecimal(t, up), args...)
		}
		return ofFloat(b, args)
	}}
}

// compareFloor follows LanceDB in turning floor(x) = 2 into x >= 2 AND x < 3, and
// so on. That shows only for decimals, whose floor can overflow and whose casts unwrap.
func compareFloor(b *binder, op string, l, low *node) *node {
	t := kernel.AsDecimal(l.typ)
	if l.op != opFloor || t == nil || t.Scale == t.Precision {
		return nil
	}
	v, _ := constantOf[decimal](low)
	one, _ := constantOf[decimal](b.cast(scalar(typeInt64, int64(1)), t))
	if _, fraction := v.Div(one); fraction != (decimal{}) {
		return nil
	}
	x, high := l.args[0], scalar(t, v.Add(one))
	within := func() *node { return b.connective(opAnd, b.compare(">=", x, low), b.compare("<", x, high)) }
	switch op {
	case "<", ">=":
		return b.compare(op, x, low)
	case ">":
		return b.compare(">=", x, high)
	case "<=":
		return b.compare("<", x, high)
	case "!=":
		return b.not(within())
	case syntax.Distinct:
		return b.not(b.is("TRUE", within()))
	case syntax.NotDistinct:
		return b.is("TRUE", within())
	}
	return within()
}

func bindRound(b *binder, args []*node) *node {
	x, places := args[0], scalar(typeInt32, int32(0))
	if len(args) == 2 {
		if !isInteger(args[1].typ) && !is(args[1].typ, arrow.NULL) {
			b.invalid("%s where a number of places is needed", args[1].typ)
		}
		places = b.cast(args[1], typeInt32)
	}
	from := kernel.AsDecimal(x.typ)
	if from == nil {
		return b.applyFloat("round", kernel.Pure2(kernel.Round[float64]), kernel.Pure2(kernel.Round[float32]), b.float(x), places)
	}
	to := roundedType(from, places)
	n := b.apply("round", to, kernel.RoundDecimal(from, to, places.constant == nil), x, places)
	if planned := withCarry(from); len(args) == 2 && !same(planned, to) {
		n.planned = planned // while LanceDB coerces, even a literal number of places is still a cast
	}
	return n
}

// roundedType drops the digits that a constant number of places rounds away,
// or else adds one for the carry.
func roundedType(from *arrow.Decimal128Type, places *node) *arrow.Decimal128Type {
	k, _ := constantOf[int32](places)
	if places.constant == nil || from.Scale == 0 && -from.Precision <= k && k < 0 {
		return withCarry(from)
	}
	return &arrow.Decimal128Type{Precision: from.Precision, Scale: min(from.Scale, max(k, 0))}
}

func withCarry(t *arrow.Decimal128Type) *arrow.Decimal128Type {
	return &arrow.Decimal128Type{Precision: min(t.Precision+1, kernel.MaxDigits), Scale: t.Scale}
}

func bindTrunc(b *binder, args []*node) *node {
	x := args[0]
	if len(args) == 1 {
		whole := math.Trunc
		if x.constant == nil {
			whole = truncInColumn
		}
		return onFloat("trunc", whole).bind(b, args)
	}
	// With places, the float32 form is tried first, so that integers become float32.
	x = b.uniform(args[:1], typeFloat32, typeFloat64)[0]
	places := b.uniform(args[1:], typeInt64)[0]
	return b.applyFloat("trunc", kernel.Pure2(kernel.Trunc[float64]), kernel.Pure2(kernel.Trunc[float32]), x, places)
}

// truncInColumn turns -0.0 into 0.0, though -0.5 still gives -0.0.
func truncInColumn(x float64) float64 {
	if x == 0 {
		return 0
	}
	return math.Trunc(x)
}
