package expr

import (
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/calendar"
	"lancekeeper/internal/expr/kernel"
	"lancekeeper/internal/expr/syntax"
)

func init() {
	register([]function{{"interval", 1, 2, (*binder).intervalLiteral}})
	operatorRules = append(operatorRules, (*binder).timeOperator)
	comparisonRules = append(comparisonRules, (*binder).yearRange)
}

// intervalLiteral takes the amount and, if it was written apart, the unit.
func (b *binder) intervalLiteral(args []*node) *node {
	if !args[0].written {
		b.unsupported("an interval whose amount is not a literal")
	}
	text := textConstant(args[0])
	if v, ok := floatOf(args[0]); ok {
		const exactLength = 16 // 15 digits and the point
		if text = strconv.FormatFloat(v, 'f', -1, 64); len(text) > exactLength {
			b.unsupported("an interval of so many digits, unless they are quoted")
		}
	} else if isInteger(args[0].typ) {
		text = textConstant(b.cast(args[0], typeText))
	}
	if len(args) > 1 {
		text += " " + textConstant(args[1])
	}
	v, err := calendar.ParseInterval(text, "second")
	if err != nil {
		b.invalid("INTERVAL needs a constant: %w", err)
	}
	return scalar(typeInterval, kernel.PackInterval(v))
}

func (b *binder) timeOperator(op string, l, r *node) *node {
	if op == syntax.AtTimeZone {
		if b.needInner(op); !r.written || textConstant(r) == "" {
			b.invalid("%s needs the name of a zone, as a literal", op)
		}
		return b.cast(l, timestampType(arrow.Nanosecond, textConstant(r)))
	}
	if !isTemporal(l.typ) && !isTemporal(r.typ) {
		return nil
	}
	switch op {
	case "+", "-":
		if n := b.timeArithmetic(op, l, r); n != nil {
			return n
		}
		fallthrough
	case "*", "/", "%":
		b.invalid("cannot compute %s %s %s", l.typ, op, r.typ)
	}
	return nil
}

// timeArithmetic returns nil for types that do not add or subtract.
func (b *binder) timeArithmetic(op string, l, r *node) *node {
	sign := int64(1)
	l, r = typeNulls(l, r)
	if op == "-" {
		sign = -1
	} else if isDate(r.typ) || isTimestamp(r.typ) {
		l, r = r, l
	}
	if isDate(l.typ) && isInteger(r.typ) {
		seconds := b.arithmetic("*", b.cast(r, typeInt64), scalar(typeInt64, int64(calendar.SecondsPerDay)))
		r = b.cast(b.cast(seconds, arrow.FixedWidthTypes.Duration_s), typeInterval)
	}
	switch x, y := b.knownZone(l.typ), r.typ; {
	case (isDate(x) || isTimestamp(x)) && isInterval(y):
		return b.strict(op, x, kernel.Shift(x, sign), l, r)
	case isTimestamp(x) && is(y, arrow.DURATION), is(x, arrow.DURATION) && same(x, y):
		return b.strict(op, x, kernel.AddTicks(sign), l, b.cast(r, &arrow.DurationType{Unit: unitOf(x)}))
	case isDate(x) && isClock(y):
		return b.strict(op, typeNanos, kernel.AddTicks(sign), b.cast(l, typeNanos), b.sinceMidnight(r))
	case isSpan(x) && isSpan(y), (isClock(x) || isInterval(x)) && (isClock(y) || isInterval(y)):
		return b.strict(op, typeInterval, kernel.AddIntervals(sign), b.asInterval(l), b.asInterval(r))
	case op == "-" && (isDate(x) || isTimestamp(x)) && (isDate(y) || isTimestamp(y)):
		return b.timeBetween(l, r)
	}
	return nil
}

func (b *binder) sinceMidnight(clock *node) *node {
	nanos := b.arithmetic("*", b.cast(clock, typeInt64), scalar(typeInt64, int64(unitOf(clock.typ).Multiplier())))
	return b.cast(nanos, arrow.FixedWidthTypes.Duration_ns)
}

func (b *binder) asInterval(n *node) *node {
	if isClock(n.typ) {
		n = b.sinceMidnight(n)
	}
	return b.cast(n, typeInterval)
}

// timeBetween subtracts dates or timestamps. Zones count only if the units differ.
func (b *binder) timeBetween(l, r *node) *node {
	isUTC := func(zone string) bool { return zone == "UTC" || zone == "+00:00" }
	switch x, y := zoneName(l.typ), zoneName(r.typ); {
	case isDate(l.typ) && isDate(r.typ):
		t := commonType(l.typ, r.typ)
		return b.strict("-", typeInt64, kernel.DaysBetween(t), b.cast(l, t), b.cast(r, t))
	case isTimestamp(l.typ) && isTimestamp(r.typ) && unitOf(l.typ) == unitOf(r.typ):
	case x != "" && y != "" && x != y && (!isUTC(x) || !isUTC(y)):
		return nil
	default:
		t := commonType(l.typ, r.typ)
		l, r = b.cast(l, t), b.cast(r, t)
	}
	return b.strict("-", &arrow.DurationType{Unit: unitOf(l.typ)}, kernel.AddTicks(-1), l, r)
}

// yearRange follows DataFusion in comparing a time, not its year, with the
// bounds of a constant year. A bound that the type cannot hold is null.
func (b *binder) yearRange(op string, l, r *node) *node {
	if l.op != opDatePart+" year" || isSpan(l.args[0].typ) {
		return nil
	}
	value := l.args[0]
	year, isConstant := constantOf[int32](r)
	_, hasStart := calendar.Date(int64(year), 1, 1)
	if _, hasEnd := calendar.Date(int64(year)+1, 1, 1); !isConstant || !hasStart || !hasEnd {
		return nil
	}
	start, end := constant(value.typ, kernel.StartOfYear(year, value.typ)), constant(value.typ, kernel.StartOfYear(year+1, value.typ))
	switch op {
	case "<", ">=":
		return b.compare(op, value, start)
	case "<=":
		return b.compare("<", value, end)
	case ">":
		return b.compare(">=", value, end)
	case "=":
		return b.connective(opAnd, b.compare(">=", value, start), b.compare("<", value, end))
	case "!=":
		return b.connective(opOr, b.compare("<", value, start), b.compare(">=", value, end))
	case syntax.NotDistinct:
		return b.connective(opAnd, b.notNull(value), b.yearRange("=", l, r))
	}
	return b.connective(opOr, b.yearRange("!=", l, r), b.not(b.notNull(value)))
}
