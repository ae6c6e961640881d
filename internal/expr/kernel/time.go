package kernel

import (
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"lancekeeper/internal/expr/calendar"
)

// Every temporal value but an interval is a count of ticks, in 32 or 64 bits.

const (
	millisPerDay = calendar.SecondsPerDay * 1000
	nanosPerDay  = calendar.SecondsPerDay * 1_000_000_000
)

// PackedInterval is Arrow's 16 bytes of months, days and nanoseconds.
type PackedInterval = decimal128.Num

// PackInterval returns the value that stands for v in an array.
func PackInterval(v calendar.Interval) PackedInterval {
	return decimal128.New(v.Nanos, uint64(uint32(v.Days))<<32|uint64(uint32(v.Months)))
}

// UnpackInterval is the inverse of PackInterval.
func UnpackInterval(p PackedInterval) calendar.Interval {
	return calendar.Interval{Months: int64(int32(p.LowBits())), Days: int64(int32(p.LowBits() >> 32)), Nanos: p.HighBits()}
}

func perSecond(unit arrow.TimeUnit) int64 { return int64(time.Second / unit.Multiplier()) }

// ticksPerSecond takes any type that counts ticks but Date32.
func ticksPerSecond(t arrow.DataType) int64 {
	if withUnit, ok := t.(arrow.TemporalWithUnit); ok {
		return perSecond(withUnit.TimeUnit())
	}
	return 1000
}

// ChangeUnit converts a timestamp, truncating toward zero.
func ChangeUnit(v int64, from, to arrow.TimeUnit) (int64, error) {
	return rescale(v, perSecond(from), perSecond(to))
}

func rescale(v, fromPerSecond, toPerSecond int64) (int64, error) {
	if fromPerSecond > toPerSecond {
		return v / (fromPerSecond / toPerSecond), nil
	}
	return calendar.Scale(v, toPerSecond/fromPerSecond)
}

// ZoneOf returns UTC for a type without a zone, and nil for an unknown zone.
func ZoneOf(t arrow.DataType) *calendar.Zone {
	if isZoned(t) {
		return calendar.FindZone(t.(*arrow.TimestampType).TimeZone)
	}
	return calendar.UTC
}

func isZoned(t arrow.DataType) bool {
	timestamp, ok := t.(*arrow.TimestampType)
	return ok && timestamp.TimeZone != ""
}

func isClock(t arrow.DataType) bool        { return t.ID() == arrow.TIME32 || t.ID() == arrow.TIME64 }
func isDate(t arrow.DataType) bool         { return t.ID() == arrow.DATE32 || t.ID() == arrow.DATE64 }
func hasNarrowTicks(t arrow.DataType) bool { return t.(arrow.FixedWidthDataType).BitWidth() == 32 }

// instants returns the function that reads the ticks of a date or a timestamp.
func instants(t arrow.DataType) func(v int64) (calendar.Instant, error) {
	if t.ID() == arrow.DATE32 {
		return func(v int64) (calendar.Instant, error) { return calendar.FromTicks(v*calendar.SecondsPerDay, 1) }
	}
	per := ticksPerSecond(t)
	return func(v int64) (calendar.Instant, error) { return calendar.FromTicks(v, per) }
}

func readTicks(a arrow.Array) func(row int) int64 {
	if !hasNarrowTicks(a.DataType()) {
		return Read[int64](a)
	}
	read := Read[int32](a)
	return func(row int) int64 { return int64(read(row)) }
}

// buildTicks is build for either width. A narrow result keeps the low bits.
func buildTicks(r *result, compute func(row int) (int64, error)) arrow.Array {
	if !hasNarrowTicks(r.Type) {
		return build(r, compute)
	}
	return build(r, func(row int) (int32, error) {
		v, err := compute(row)
		return int32(v), err
	})
}

// mapTicks is Map1 from ticks of either width to ticks of either width.
func mapTicks(f func(v int64) (int64, error)) Func {
	return func(c *Call) arrow.Array {
		read := readTicks(c.Args[0])
		return buildTicks(c.strict(), func(row int) (int64, error) { return f(read(row)) })
	}
}

// toTicks is Map1 for a result of either width.
func toTicks[A Value](f func(A) (int64, error)) Func {
	return func(c *Call) arrow.Array {
		read := Read[A](c.Args[0])
		return buildTicks(c.strict(), func(row int) (int64, error) { return f(read(row)) })
	}
}

// mapInstants is mapTicks for a date or timestamp of type t, which must be in the calendar's range.
func mapInstants(t arrow.DataType, f func(calendar.Instant) (int64, error)) Func {
	instant := instants(t)
	return mapTicks(func(v int64) (int64, error) {
		at, err := instant(v)
		if err != nil {
			return 0, err
		}
		return f(at)
	})
}
