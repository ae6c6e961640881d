package expr

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/kernel"
)

func init() { register(timeConversions) }

// LanceDB declares these for arguments of any type, and checks the types on each batch.
var timeConversions = []function{
	{"to_date", 1, many, converting("to_date", typeDate, (*binder).toDate)},
	{"to_time", 1, many, converting("to_time", typeClock, (*binder).toTime)},
	{"to_timestamp", 1, many, converting("to_timestamp", typeNanos, (*binder).secondsToTimestamp)},
	{"to_timestamp_seconds", 1, many, converting("to_timestamp_seconds", typeSeconds, (*binder).ticksToTimestamp)},
	{"to_timestamp_millis", 1, many, converting("to_timestamp_millis", timestampType(arrow.Millisecond, ""), (*binder).ticksToTimestamp)},
	{"to_timestamp_micros", 1, many, converting("to_timestamp_micros", timestampType(arrow.Microsecond, ""), (*binder).ticksToTimestamp)},
	{"to_timestamp_nanos", 1, many, converting("to_timestamp_nanos", typeNanos, (*binder).ticksToTimestamp)},
	{"to_unixtime", 1, many, func(b *binder, args []*node) *node {
		if len(args) > 1 && !isText(args[0].typ) {
			return b.failing(typeInt64, args, "to_unixtime() takes formats only with text")
		}
		return b.castWithin("to_unixtime", converting("to_unixtime", typeSeconds, (*binder).toUnixTime)(b, args), typeInt64)
	}},
}

// castWithin is a cast that a function makes, which the simplifier does not see
// and whose failure on a constant does not refuse the declaration.
func (b *binder) castWithin(name string, n *node, to arrow.DataType) *node {
	f := func(c *kernel.Call) arrow.Array { return kernel.Spread(c.Args[0], c.Rows) }
	if is(n.typ, arrow.FLOAT16) {
		n = b.cast(n, typeFloat32)
	}
	if !same(n.typ, to) {
		if f = kernel.Cast(stored(n.typ), to); f == nil {
			b.unsupported("%s() of %s", name, n.typ)
		}
	}
	return b.apply(name, to, f, n)
}

// converting binds a function that parses text with optional formats, and
// gives any other value to convert, which returns nil for a type that it cannot take.
func converting(name string, to arrow.DataType, convert func(b *binder, name string, n *node, to arrow.DataType) *node) bindFunc {
	return func(b *binder, args []*node) *node {
		switch value, formats := args[0], args[1:]; {
		case slices.ContainsFunc(formats, func(n *node) bool { return !isText(n.typ) }):
			return b.failing(to, args, "the formats of %s() must be text", name)
		case isText(value.typ):
			return b.parseTime(name, to, args)
		case slices.ContainsFunc(formats, varies):
			return b.unsupported("%s() of %s with a column of formats", name, value.typ)
		case is(value.typ, arrow.NULL):
			return null(to)
		}
		if n := convert(b, name, args[0], to); n != nil {
			return n
		}
		return b.failing(to, args, "%s() cannot take %s", name, args[0].typ)
	}
}

func varies(n *node) bool { return n.constant == nil }

func (b *binder) parseTime(name string, to arrow.DataType, args []*node) *node {
	text, written := args[0], args[1:]
	formats := slices.DeleteFunc(slices.Clone(written), (*node).isNull)
	switch clock := isClock(to); {
	case clock && len(written) == 0:
		formats = []*node{scalar(typeText, "%H:%M:%S%.f"), scalar(typeText, "%H:%M")}
	case len(written) == 0:
	case len(formats) == 0 && (clock || !varies(text)):
		return b.unsupported("%s() with nothing but null formats", name)
	case len(formats) == 0:
		return b.nullAfter(to, text)
	case clock && slices.ContainsFunc(formats, varies):
		return b.failing(to, args, "%s() needs constant formats", name)
	case !clock && text.isNull():
		return b.failing(to, args, "%s() cannot apply a format to a null constant", name)
	case !varies(text) && slices.ContainsFunc(formats, varies):
		return b.unsupported("%s() of a constant with a column of formats", name)
	}
	return b.apply(name, to, kernel.ParseTime(to), append([]*node{text}, formats...)...)
}

func isAnyFloat(t arrow.DataType) bool { return arrow.IsFloating(t.ID()) }

func isAnyNumber(t arrow.DataType) bool {
	return isInteger(t) || isAnyFloat(t) || arrow.IsDecimal(t.ID())
}

func (b *binder) toDate(name string, n *node, to arrow.DataType) *node {
	switch {
	case isAnyNumber(n.typ):
		return b.castWithin(name, b.castWithin(name, n, typeInt64), to)
	case isDate(n.typ), isTimestamp(n.typ):
		return b.castWithin(name, n, to)
	}
	return nil
}

func (b *binder) toTime(name string, n *node, to arrow.DataType) *node {
	if !isTimestamp(n.typ) {
		return nil
	}
	return b.castWithin(name, n, to)
}

func (b *binder) ticksToTimestamp(name string, n *node, to arrow.DataType) *node {
	if !isAnyNumber(n.typ) && !isTimestamp(n.typ) {
		return nil
	}
	return b.castWithin(name, n, to)
}

func (b *binder) secondsToTimestamp(name string, n *node, to arrow.DataType) *node {
	switch {
	case isInteger(n.typ):
		n = b.castWithin(name, n, typeSeconds)
	case isAnyFloat(n.typ):
		return b.apply(name, to, kernel.SecondsToNanos, b.cast(n, typeFloat64))
	case isDecimal(n.typ):
		return b.apply(name, to, kernel.DecimalSecondsToNanos(kernel.AsDecimal(n.typ).Scale), n)
	case isAnyNumber(n.typ):
		return b.unsupported("%s() of %s", name, n.typ)
	}
	return b.ticksToTimestamp(name, n, to)
}

func (b *binder) toUnixTime(name string, n *node, to arrow.DataType) *node {
	if !isInteger(n.typ) && !isAnyFloat(n.typ) && !isDate(n.typ) && !isTimestamp(n.typ) {
		return nil
	}
	return b.castWithin(name, n, to)
}
