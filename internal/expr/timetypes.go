package expr

import (
	"cmp"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/kernel"
)

func init() { castRules = append(castRules, (*binder).timeCast) }

var (
	typeDate     = arrow.FixedWidthTypes.Date32
	typeClock    = arrow.FixedWidthTypes.Time64ns
	typeInterval = arrow.FixedWidthTypes.MonthDayNanoInterval
	typeSeconds  = timestampType(arrow.Second, "")
	typeNanos    = timestampType(arrow.Nanosecond, "")
)

func timestampType(unit arrow.TimeUnit, zone string) arrow.DataType {
	return &arrow.TimestampType{Unit: unit, TimeZone: zone}
}

func isTimestamp(t arrow.DataType) bool { return is(t, arrow.TIMESTAMP) }
func isDate(t arrow.DataType) bool      { return is(t, arrow.DATE32, arrow.DATE64) }
func isClock(t arrow.DataType) bool     { return is(t, arrow.TIME32, arrow.TIME64) }
func isInterval(t arrow.DataType) bool  { return is(t, arrow.INTERVAL_MONTH_DAY_NANO) }
func isSpan(t arrow.DataType) bool      { return isInterval(t) || is(t, arrow.DURATION) }
func isTemporal(t arrow.DataType) bool  { return isTimestamp(t) || isDate(t) || isClock(t) || isSpan(t) }

func unitOf(t arrow.DataType) arrow.TimeUnit { return t.(arrow.TemporalWithUnit).TimeUnit() }

// zoneName is "" for any type but a timestamp with a zone.
func zoneName(t arrow.DataType) string {
	if timestamp, ok := t.(*arrow.TimestampType); ok {
		return timestamp.TimeZone
	}
	return ""
}

// knownZone returns t, unless it has a zone that LanceDB does not know.
func (b *binder) knownZone(t arrow.DataType) arrow.DataType {
	if kernel.ZoneOf(t) == nil {
		b.unsupported("the time zone %q", zoneName(t))
	}
	return t
}

func commonTimeType(a, b arrow.DataType) arrow.DataType {
	switch {
	case same(a, b):
		return nil
	case isTimestamp(a) && isTimestamp(b):
		return timestampType(min(unitOf(a), unitOf(b)), cmp.Or(zoneName(a), zoneName(b)))
	case isSpan(a) && isSpan(b):
		return typeInterval
	case isDate(a) && isDate(b):
		return arrow.FixedWidthTypes.Date64
	case isDate(a) && isTimestamp(b), isTimestamp(a) && isDate(b):
		return typeNanos
	case isDate(a) && isInteger(b):
		return a
	case isInteger(a) && isDate(b):
		return b
	}
	return nil
}

// timeCast widens a float16, and binds the casts that fail a row even as TRY_CAST.
func (b *binder) timeCast(op string, n *node, to arrow.DataType) *node {
	from := b.knownZone(n.typ)
	if is(from, arrow.FLOAT16) && is(to, arrow.TIMESTAMP, arrow.DURATION) {
		return b.convert(op, b.cast(n, typeFloat32), to)
	}
	if b.knownZone(to); isTemporal(from) && isText(to) || isTimestamp(from) && (is(to, arrow.DATE32) || isClock(to)) {
		return b.apply(op, to, kernel.Cast(from, stored(to)), n)
	}
	return nil
}
