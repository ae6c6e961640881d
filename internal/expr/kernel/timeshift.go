package kernel

import (
	"errors"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/calendar"
)

// AddTicks adds sign times its second argument to its first. Overflow fails the row.
func AddTicks(sign int64) Func {
	if sign < 0 {
		return Map2(calendar.Difference)
	}
	return Map2(calendar.Sum)
}

// AddIntervals is AddTicks for two intervals.
func AddIntervals(sign int64) Func {
	op := calendar.Interval.Plus
	if sign < 0 {
		op = calendar.Interval.Minus
	}
	return Map2(func(a, b PackedInterval) (PackedInterval, error) {
		v, err := op(UnpackInterval(a), UnpackInterval(b))
		return PackInterval(v), err
	})
}

// DaysBetween subtracts two dates of type t.
func DaysBetween(t arrow.DataType) Func {
	if t.ID() == arrow.DATE32 {
		return Pure2(func(a, b int32) int64 { return int64(a) - int64(b) })
	}
	return Map2(func(a, b int64) (int64, error) {
		millis, err := calendar.Difference(a, b)
		return millis / millisPerDay, err
	})
}

// Shift adds sign times an interval to a date or a timestamp of type t. A date moves by whole days.
func Shift(t arrow.DataType, sign int64) Func {
	shift := shifter(t, sign)
	return func(c *Call) arrow.Array {
		v, by := readTicks(c.Args[0]), Read[PackedInterval](c.Args[1])
		return buildTicks(c.strict(), func(row int) (int64, error) { return shift(v(row), UnpackInterval(by(row))) })
	}
}

func shifter(t arrow.DataType, sign int64) func(v int64, by calendar.Interval) (int64, error) {
	z, per, date, perDay := ZoneOf(t), ticksPerSecond(t), isDate(t), int64(1)
	if t.ID() == arrow.DATE64 {
		perDay = millisPerDay
	}
	return func(v int64, by calendar.Interval) (int64, error) {
		if date {
			v, by.Nanos = v/perDay*millisPerDay, by.Nanos-by.Nanos%nanosPerDay
		}
		at, err := calendar.FromTicks(v, per)
		if err == nil {
			at, err = by.Shift(at, z, sign)
		}
		if err != nil || date {
			return at.Day() * perDay, err
		}
		return at.Ticks(per)
	}
}

// ToLocalTime gives what the clocks show in the zone of type t.
func ToLocalTime(t arrow.DataType) Func {
	z, per := ZoneOf(t), ticksPerSecond(t)
	return mapInstants(t, func(at calendar.Instant) (int64, error) {
		at.Seconds += z.Offset(at)
		if _, err := calendar.FromTicks(at.Seconds, 1); err != nil {
			return 0, err
		}
		return at.Ticks(per)
	})
}

var monthsInUnit = map[string]time.Month{"month": 1, "quarter": 3, "year": 12}

// Truncate is date_trunc for a time or a timestamp of type t, or nil if t has no such unit.
// LanceDB has a shortcut for columns, which a constant does not take.
func Truncate(unit string, t arrow.DataType, constant bool) Func {
	length, per := unitLengths[unit], ticksPerSecond(t)
	step := max(int64(length)/(1e9/per), 1)
	switch {
	case unit == "nanosecond", length == 0 && monthsInUnit[unit] == 0, isClock(t) && (length == 0 || length > time.Hour):
		return nil
	case isClock(t):
		return mapTicks(func(v int64) (int64, error) { return v - v%step, nil })
	case !constant && length != 0 && (length <= time.Minute || length <= nanosPerDay && !isZoned(t)):
		return mapTicks(func(v int64) (int64, error) { return calendar.FloorDiv(v, step) * step, nil })
	}
	z, months := ZoneOf(t), monthsInUnit[unit]
	return mapTicks(func(v int64) (int64, error) {
		nanos, err := calendar.Scale(v, 1e9/per)
		if err == nil && (length >= time.Second || months > 0) {
			nanos, err = startOfUnit(nanos, z, length, months)
		}
		if v = nanos / (1e9 / per); length <= time.Minute {
			v -= v % step
		}
		return v, err
	})
}

// startOfUnit truncates on z's clocks to a number of months, or if that is 0 to a length.
func startOfUnit(nanos int64, z *calendar.Zone, length time.Duration, months time.Month) (int64, error) {
	at, _ := calendar.FromTicks(nanos, 1e9) // the calendar is wider than 64 bits of nanoseconds
	wall := z.Wall(at)
	if months > 0 {
		wall = time.Date(wall.Year(), wall.Month()-(wall.Month()-1)%months, 1, 0, 0, 0, 0, time.UTC)
	} else {
		wall = wall.Truncate(length) // Go counts from a Monday's midnight
	}
	offsets, n := z.OffsetsShowing(wall.Unix())
	if n == 0 { // clocks skipped the start, so LanceDB takes the offset of three hours before
		if offsets, n = z.OffsetsShowing(wall.Add(-3 * time.Hour).Unix()); n != 1 {
			return 0, errors.New("clocks skip the start of the unit")
		}
	}
	if n == 2 && offsets[0] != z.Offset(at) {
		offsets[0] = offsets[1]
	}
	return calendar.Instant{Seconds: wall.Unix() - offsets[0]}.Ticks(1e9)
}

// Bin is date_bin for a time or a timestamp of type t. The origin is a single time or timestamp.
func Bin(stride calendar.Interval, t arrow.DataType, from arrow.Array) (Func, error) {
	nanos, err := calendar.Scale(stride.Days, nanosPerDay)
	if err == nil {
		nanos, err = calendar.Sum(nanos, stride.Nanos)
	}
	switch {
	case err != nil:
		return nil, errors.New("the stride is too long")
	case stride.Months != 0 && stride != calendar.Interval{Months: stride.Months}:
		return nil, errors.New("the stride mixes months with shorter units")
	case stride.Months == 0 && nanos == 0:
		return nil, errors.New("the stride is zero")
	case isClock(t) && (stride.Months > 0 || nanos >= nanosPerDay):
		return nil, errors.New("the stride for a time of day must be less than a day")
	}
	tick, clock := 1e9/ticksPerSecond(t), isClock(t)
	origin := readTicks(from)(0) * (1e9 / ticksPerSecond(from.DataType()))
	return mapTicks(func(v int64) (_ int64, err error) {
		v *= tick // wraps, as it does in LanceDB
		if stride.Months != 0 {
			v, err = binMonths(stride.Months, v, origin)
		} else if v, err = calendar.Difference(v, origin); err == nil {
			v = origin + wholeStrides(v, nanos)
		}
		if clock {
			v %= nanosPerDay
		}
		return v / tick, err
	}), nil
}

// wholeStrides rounds down to a positive stride, and toward zero to a negative one.
func wholeStrides(distance, stride int64) int64 {
	if stride > 0 {
		return calendar.FloorDiv(distance, stride) * stride
	}
	return distance - distance%stride
}

func binMonths(stride, nanos, originNanos int64) (int64, error) {
	if nanos%1e9 < 0 || originNanos%1e9 < 0 {
		return 0, errors.New("LanceDB cannot bin by months a time before 1970 that has a fraction of a second")
	}
	at, origin := time.Unix(0, nanos).UTC(), time.Unix(0, originNanos).UTC()
	months := wholeStrides(int64(at.Year()-origin.Year())*12+int64(at.Month()-origin.Month()), stride)
	start, err := calendar.AddMonths(origin, months)
	if err == nil && start.After(at) {
		start, err = calendar.AddMonths(origin, months-stride)
	}
	if err != nil {
		return 0, err
	}
	return calendar.Instant{Seconds: start.Unix(), Nanos: int64(start.Nanosecond())}.Ticks(1e9)
}
