package expr

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/kernel"
)

func init() { register(rangeFunctions) }

var rangeFunctions = []function{
	{"range", 1, 3, ranging("range", false)},
	{"generate_series", 1, 3, ranging("generate_series", true)},
}

func ranging(op string, inclusive bool) bindFunc {
	return func(b *binder, args []*node) *node {
		if len(args) == 1 {
			args = []*node{int64Constant(0), args[0]}
		}
		args = append(args, int64Constant(1))
		start, stop, step := args[0], args[1], args[2]
		isDay := func(n *node) bool { return isText(n.typ) || is(n.typ, arrow.DATE32, arrow.DATE64) }
		switch interval := is(step.typ, arrow.INTERVAL_MONTH_DAY_NANO); {
		case interval && isDay(start) && isDay(stop):
			t := arrow.FixedWidthTypes.Date32
			return b.apply(op, arrow.ListOf(t), kernel.DateRange(inclusive), b.cast(start, t), b.cast(stop, t), step)
		case interval && is(start.typ, arrow.TIMESTAMP) && is(stop.typ, arrow.TIMESTAMP):
			start, stop = b.inNanoseconds(start), b.inNanoseconds(stop)
			return b.apply(op, arrow.ListOf(start.typ), kernel.TimeRange(start.typ, inclusive), start, stop, step)
		case slices.ContainsFunc(args, (*node).isNull) && (interval || !isNumber(start.typ) && !start.isNull()):
			b.unsupported("NULL in this range of dates or times")
		}
		return b.apply(op, arrow.ListOf(typeInt64), kernel.Range(inclusive), b.listCount(start), b.listCount(stop), b.listCount(step))
	}
}

// inNanoseconds casts a timestamp to nanoseconds. A time that does not fit becomes null.
func (b *binder) inNanoseconds(n *node) *node {
	return b.convert(opTryCast, n, &arrow.TimestampType{Unit: arrow.Nanosecond, TimeZone: n.typ.(*arrow.TimestampType).TimeZone})
}
