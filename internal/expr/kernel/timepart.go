package kernel

import (
	"fmt"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/calendar"
)

var wallParts = map[string]func(time.Time) int{
	"year": time.Time.Year, "isoyear": calendar.ISOYear, "quarter": calendar.Quarter, "qtr": calendar.Quarter,
	"month": func(t time.Time) int { return int(t.Month()) },
	"week":  calendar.ISOWeek, "day": time.Time.Day, "doy": time.Time.YearDay,
	"dow":    func(t time.Time) int { return int(t.Weekday()) },
	"isodow": func(t time.Time) int { return calendar.DaysSinceMonday(t) + 1 },
}

// unitLengths holds the units of which every one is as long as the next, zones aside.
var unitLengths = map[string]time.Duration{
	"week": 7 * nanosPerDay, "day": nanosPerDay, "hour": time.Hour, "minute": time.Minute, "second": time.Second,
	"millisecond": time.Millisecond, "microsecond": time.Microsecond, "nanosecond": time.Nanosecond,
}

// DatePart returns the kernel for a part, named as by calendar.UnitName, or nil
// if type t has no such part. A value or a part that is out of range gives null.
func DatePart(part string, t arrow.DataType) Func {
	var f Func
	switch length := int64(unitLengths[part]); {
	case t.ID() == arrow.INTERVAL_MONTH_DAY_NANO:
		f = intervalPart(part)
	case t.ID() == arrow.DURATION:
		f = durationPart(part, ticksPerSecond(t))
	case part == "epoch":
		return epoch(t)
	case 0 < length && length < nanosPerDay:
		f = clockPart(length, t)
	case wallParts[part] != nil && !isClock(t):
		z, read := ZoneOf(t), wallParts[part]
		f = mapInstants(t, func(at calendar.Instant) (int64, error) { return int64(read(z.Wall(at))), nil })
	}
	if f == nil {
		return nil
	}
	return Try(f)
}

func epoch(t arrow.DataType) Func {
	if t.ID() == arrow.DATE32 {
		return Pure1(func(days int32) float64 { return float64(days) * calendar.SecondsPerDay })
	}
	per := float64(ticksPerSecond(t))
	return func(c *Call) arrow.Array {
		read := readTicks(c.Args[0])
		return build(c.strict(), func(row int) (float64, error) { return float64(read(row)) / per, nil })
	}
}

// onClock returns the hour or the minute, or the time since the minute in a smaller unit.
func onClock(nanos, length int64) int64 {
	switch time.Duration(length) {
	case time.Hour:
		return nanos / length
	case time.Minute:
		return nanos / length % 60
	}
	return nanos % int64(time.Minute) / length
}

func clockPart(length int64, t arrow.DataType) Func {
	z, per := ZoneOf(t), ticksPerSecond(t)
	switch {
	case t.ID() == arrow.DATE32:
		return mapTicks(func(int64) (int64, error) { return 0, nil })
	case isClock(t):
		return mapTicks(func(v int64) (int64, error) {
			if v < 0 || v >= calendar.SecondsPerDay*per {
				return 0, calendar.ErrRange
			}
			return onClock(v*(1e9/per), length), nil
		})
	}
	return mapInstants(t, func(at calendar.Instant) (int64, error) {
		return onClock(int64(calendar.SinceMidnight(z.Wall(at))), length), nil
	})
}

func within32Bits(v int64) (int64, error) {
	if !holds[int32](v) {
		return 0, calendar.ErrRange
	}
	return v, nil
}

// spanSeconds gives the seconds of a duration or an interval in a smaller unit.
// LanceDB takes the fraction from a 32-bit count of all the nanoseconds, so it
// is lost beyond 2.1 seconds, and below that 'nanosecond' counts the seconds twice.
func spanSeconds(seconds, nanos, length int64) int64 {
	if nanos, _ = within32Bits(nanos); length > 1 {
		nanos %= 1e9
	}
	return seconds*(1e9/length) + nanos/length
}

func durationPart(part string, per int64) Func {
	split := func(v int64) (seconds, nanos int64, err error) {
		nanos, _ = calendar.Scale(v, 1e9/per)
		seconds, err = within32Bits(v / per)
		return seconds, nanos, err
	}
	switch length := int64(unitLengths[part]); {
	case part == "epoch":
		return Map1(func(v int64) (float64, error) {
			seconds, nanos, err := split(v)
			return float64(seconds) + float64(spanSeconds(0, nanos, 1)%1e9)/1e9, err
		})
	case length > 1e9:
		return mapTicks(func(v int64) (int64, error) { return within32Bits(v / per / (length / 1e9)) })
	case length > 0:
		return mapTicks(func(v int64) (int64, error) {
			seconds, nanos, err := split(v)
			return spanSeconds(seconds, nanos, length), err
		})
	}
	return nil
}

var intervalParts = map[string]func(calendar.Interval) int64{
	"year":   func(v calendar.Interval) int64 { return v.Months / 12 },
	"month":  func(v calendar.Interval) int64 { return v.Months % 12 },
	"week":   func(v calendar.Interval) int64 { return v.Days / 7 },
	"day":    func(v calendar.Interval) int64 { return v.Days },
	"hour":   func(v calendar.Interval) int64 { return onClock(v.Nanos, int64(time.Hour)) },
	"minute": func(v calendar.Interval) int64 { return onClock(v.Nanos, int64(time.Minute)) },
}

func intervalPart(part string) Func {
	read, length := intervalParts[part], int64(unitLengths[part])
	switch {
	case part == "epoch":
		return Pure1(func(p PackedInterval) float64 {
			v := UnpackInterval(p)
			return float64((v.Months*30+v.Days)*calendar.SecondsPerDay) + float64(v.Nanos)/1e9
		})
	case read == nil && length == 0:
		return nil
	case read == nil:
		read = func(v calendar.Interval) int64 { return spanSeconds(v.Nanos/1e9%60, v.Nanos%60e9, length) }
	}
	return toTicks(func(p PackedInterval) (int64, error) { return read(UnpackInterval(p)), nil })
}

// MakeDate takes the year, the month and the day.
var MakeDate = Map3(func(year, month, day int32) (int32, error) {
	date, ok := calendar.Date(int64(year), int64(month), int64(day))
	if !ok {
		return 0, fmt.Errorf("there is no date %d-%d-%d", year, month, day)
	}
	return int32(date.Unix() / calendar.SecondsPerDay), nil
})

// MakeTime takes the hour, the minute and the second, and gives seconds.
var MakeTime = Map3(func(hour, minute, second int32) (int32, error) {
	if min(hour, minute, second) < 0 || hour > 23 || max(minute, second) > 59 {
		return 0, fmt.Errorf("there is no time %d:%d:%d", hour, minute, second)
	}
	return hour*3600 + minute*60 + second, nil
})

// StartOfYear returns the first tick of a year that the calendar has, as a
// single date or timestamp of type t. It is null if t has no such tick.
func StartOfYear(year int32, t arrow.DataType) arrow.Array {
	date, _ := calendar.Date(int64(year), 1, 1)
	offsets, n := ZoneOf(t).OffsetsShowing(date.Unix())
	at := calendar.Instant{Seconds: date.Unix() - offsets[0]}
	return buildTicks(&result{Call: &Call{Rows: 1, Type: t, Fail: func(int, error) {}}}, func(int) (int64, error) {
		switch {
		case n == 0:
			return 0, calendar.ErrRange
		case t.ID() == arrow.DATE32:
			return at.Day(), nil
		}
		return at.Ticks(ticksPerSecond(t))
	})
}
