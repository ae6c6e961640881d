package expr

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/expr/calendar"
	"lancekeeper/internal/expr/kernel"
)

func init() { register(timeFunctions) }

var timeFunctions = []function{
	{"date_part datepart", 2, 2, nullableAsLast((*binder).datePart)},
	{"date_trunc datetrunc", 2, 2, nullableAsLast((*binder).dateTrunc)},
	{"date_bin", 2, 3, (*binder).dateBin},
	{"to_char date_format", 2, 2, (*binder).toChar},
	{"to_local_time", 1, 1, (*binder).toLocalTime},
	{"from_unixtime", 1, 2, (*binder).fromUnixTime},
	{"make_date", 3, 3, assembling("make_date", typeDate, kernel.MakeDate)},
	{"make_time", 3, 3, assembling("make_time", arrow.FixedWidthTypes.Time32s, kernel.MakeTime)},
}

// failing stands for a call that LanceDB declares and then fails on every row.
func (b *binder) failing(t arrow.DataType, args []*node, format string, details ...any) *node {
	err := fmt.Errorf(format, details...)
	return b.apply(err.Error(), t, failEveryRow(err), args...)
}

// nullAfter is null on every row, but keeps the failures of its arguments.
func (b *binder) nullAfter(t arrow.DataType, args ...*node) *node {
	return b.apply("null after", t, func(c *kernel.Call) arrow.Array { return arrays.Nulls(c.Type, c.Rows) }, args...)
}

const opDatePart = "date_part"

// partNamed normalises the first argument of date_part.
func partNamed(text string) string {
	if len(text) > 1 && strings.ContainsAny(text[:1], `'"`) && strings.ContainsAny(text[len(text)-1:], `'"`) {
		text = text[1 : len(text)-1]
	}
	return calendar.UnitName(lowerASCII(text))
}

// textConstant returns the value of a constant text, and "" for any other node.
func textConstant(n *node) string {
	if !isText(n.typ) {
		return ""
	}
	text, _ := constantOf[string](n)
	return text
}

func (b *binder) datePart(args []*node) *node {
	written, value := textConstant(args[0]), args[1]
	switch {
	case written == "":
		b.invalid("date_part() needs the name of a part, as a constant")
	case isText(value.typ):
		value = b.cast(value, typeNanos)
	case !isTemporal(value.typ) && !is(value.typ, arrow.NULL):
		b.invalid("date_part() cannot take %s", value.typ)
	}
	part, t := partNamed(written), typeInt32
	switch part {
	case "epoch":
		t = typeFloat64
	case "nanosecond":
		t = typeInt64
	}
	if is(args[0].typ, arrow.LARGE_STRING) {
		return b.failing(t, []*node{value}, "date_part() cannot take the name of a part as a large string")
	}
	if b.knownZone(value.typ); !is(value.typ, arrow.NULL) {
		if f := kernel.DatePart(part, value.typ); f != nil {
			return b.apply(opDatePart+" "+part, t, f, value)
		}
	}
	return b.failing(t, []*node{value}, "%s has no part %q", value.typ, written)
}

func (b *binder) dateTrunc(args []*node) *node {
	unit, value := lowerASCII(textConstant(args[0])), args[1]
	switch {
	case !isText(args[0].typ) && !is(args[0].typ, arrow.NULL):
		b.invalid("date_trunc() needs the name of a unit")
	case isText(value.typ), isDate(value.typ), is(value.typ, arrow.NULL):
		value = b.cast(value, typeNanos)
	case !isTimestamp(value.typ) && !isClock(value.typ):
		b.invalid("date_trunc() cannot take %s", value.typ)
	}
	f := kernel.Truncate(unit, b.knownZone(value.typ), value.constant != nil)
	if f == nil {
		return b.failing(value.typ, args, "date_trunc() needs a constant unit that %s has, not %q", value.typ, unit)
	}
	return b.apply("date_trunc "+unit, value.typ, f, value)
}

// readsAsTimestamp reports whether date_bin and to_char convert an argument to a timestamp.
func readsAsTimestamp(t arrow.DataType) bool {
	return is(t, arrow.TIMESTAMP, arrow.DATE32, arrow.STRING, arrow.LARGE_STRING, arrow.NULL)
}

// zonedNanos is how DataFusion fits an argument to a timestamp "in any zone".
func (b *binder) zonedNanos(n *node) *node {
	return b.cast(n, timestampType(arrow.Nanosecond, cmp.Or(zoneName(n.typ), "+00")))
}

func (b *binder) dateBin(args []*node) *node {
	if !is(args[0].typ, arrow.INTERVAL_MONTH_DAY_NANO, arrow.STRING, arrow.LARGE_STRING, arrow.NULL) {
		b.invalid("date_bin() needs an interval, not %s", args[0].typ)
	}
	stride, times := b.cast(args[0], typeInterval), b.binnedTimes(args[1:], isInterval(args[0].typ))
	value, origin := times[0], scalar(typeNanos, int64(0))
	if len(times) > 1 {
		origin = times[1]
	}
	if stride.isNull() {
		return b.nullAfter(value.typ, times...)
	}
	if stride.constant == nil || origin.constant == nil || origin.isNull() {
		return b.failing(value.typ, args, "date_bin() needs a constant stride and origin")
	}
	packed, _ := constantOf[kernel.PackedInterval](stride)
	f, err := kernel.Bin(kernel.UnpackInterval(packed), value.typ, origin.constant)
	if err != nil {
		return b.failing(value.typ, args, "date_bin(): %w", err)
	}
	if value.constant != nil { // what fails a row of a column makes a constant null
		f = kernel.Try(f)
	}
	return b.apply("date_bin", value.typ, f, value, stride, origin)
}

// binnedTimes coerces the value of date_bin and its origin, if any. Unless all
// arguments fit exactly, timestamps become nanoseconds.
func (b *binder) binnedTimes(times []*node, exactStride bool) []*node {
	all := func(holds func(arrow.DataType) bool) bool {
		return !slices.ContainsFunc(times, func(n *node) bool { return !holds(n.typ) })
	}
	first, last, zoneless := times[0], times[len(times)-1], all(func(t arrow.DataType) bool { return zoneName(t) == "" })
	switch {
	case exactStride && zoneless && isTimestamp(first.typ) && (len(times) == 1 || same(last.typ, typeNanos)):
		return times
	case all(readsAsTimestamp) && zoneless:
		return b.castAll(times, typeNanos)
	case all(readsAsTimestamp):
		return []*node{b.zonedNanos(first), b.zonedNanos(last)}[:len(times)]
	}
	t := commonType(first.typ, last.typ)
	if t == nil || !isClock(t) {
		b.invalid("date_bin() cannot take %s with this origin", first.typ)
	}
	return b.castAll(times, t)
}

func (b *binder) toChar(args []*node) *node {
	value, format := args[0], b.cast(args[1], typeText)
	switch t := value.typ; {
	case is(t, arrow.NULL):
		return b.nullAfter(typeText, format)
	case isDate(t), isClock(t), is(t, arrow.DURATION), isTimestamp(t) && zoneName(t) == "" && same(args[1].typ, typeText):
	case readsAsTimestamp(t):
		value = b.zonedNanos(value)
	default:
		b.invalid("to_char() cannot take %s", t)
	}
	if value.constant != nil && format.constant == nil {
		b.unsupported("to_char() of a constant with a column of formats, of which LanceDB uses the first in each batch")
	}
	return b.apply("to_char", typeText, kernel.FormatTime(b.knownZone(value.typ)), value, format)
}

func (b *binder) toLocalTime(args []*node) *node {
	switch t := args[0].typ; {
	case is(t, arrow.NULL):
		return null(typeNanos)
	case !isTimestamp(t):
		return b.invalid("to_local_time() cannot take %s", t)
	case zoneName(t) == "":
		return b.castWithin("to_local_time", args[0], t)
	default:
		return b.apply("to_local_time", timestampType(unitOf(t), ""), kernel.ToLocalTime(b.knownZone(t)), args[0])
	}
}

func (b *binder) fromUnixTime(args []*node) *node {
	if !accepts(typeInt64, args[0].typ) {
		b.invalid("from_unixtime() cannot take %s", args[0].typ)
	}
	zone := ""
	if len(args) > 1 {
		if zone = textConstant(args[1]); zone == "" {
			b.invalid("from_unixtime() needs the name of a zone, as a constant")
		}
	}
	return b.castWithin("from_unixtime", b.cast(args[0], typeInt64), b.knownZone(timestampType(arrow.Second, zone)))
}

func assembling(name string, t arrow.DataType, f kernel.Func) bindFunc {
	return func(b *binder, args []*node) *node {
		for _, n := range args {
			if !isInteger(n.typ) && !isText(n.typ) && !is(n.typ, arrow.NULL) {
				b.invalid("%s() cannot take %s", name, n.typ)
			}
		}
		return b.apply(name, t, f, b.castAll(args, typeInt32)...)
	}
}
