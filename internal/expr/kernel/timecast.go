package kernel

import (
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/calendar"
)

var typeTicks = arrow.PrimitiveTypes.Int64

// castTime returns the cast between a temporal type and another, or a number, or else nil.
func castTime(from, to arrow.DataType) Func {
	isNumber := func(t arrow.DataType) bool {
		return t.ID() == arrow.FLOAT16 || NumericOf(t) != nil || AsDecimal(t) != nil
	}
	isCount := func(t arrow.DataType) bool { return t.ID() == arrow.TIMESTAMP || t.ID() == arrow.DURATION }
	keep := mapTicks(func(v int64) (int64, error) { return v, nil })
	switch source, target := from.ID(), to.ID(); {
	case ZoneOf(from) == nil || ZoneOf(to) == nil:
		return nil
	case isCount(from) && target == arrow.INT64, source == arrow.INT64 && isCount(to):
		return keep
	case isCount(from) && isNumber(to):
		if f := Cast(typeTicks, to); f != nil {
			return Then(keep, typeTicks, f)
		}
	case isNumber(from) && isCount(to):
		if f := Cast(from, typeTicks); f != nil {
			return Then(f, typeTicks, keep)
		}
	case source == arrow.INT64 && target == arrow.DATE32, source == arrow.DATE64 && target == arrow.INT32:
		return convert[int64, int32]
	case source == arrow.INT32 && (target == arrow.DATE32 || target == arrow.TIME32),
		source == arrow.INT64 && (target == arrow.DATE64 || target == arrow.TIME64),
		(source == arrow.DATE32 || source == arrow.TIME32) && target == arrow.INT32,
		(isDate(from) || isClock(from)) && target == arrow.INT64:
		return keep
	case (source == arrow.INT32 || source == arrow.DATE32) && target == arrow.DATE64:
		return mapTicks(func(v int64) (int64, error) { return v * millisPerDay, nil })
	case source == arrow.DATE64 && target == arrow.DATE32:
		return mapTicks(func(v int64) (int64, error) { return v / millisPerDay, nil })
	case isClock(from) && isClock(to):
		return wrappingRescale(ticksPerSecond(from), ticksPerSecond(to))
	case (isDate(from) || source == arrow.TIMESTAMP) && target == arrow.TIMESTAMP:
		return castToTimestamp(from, to)
	case source == arrow.TIMESTAMP && target == arrow.DATE64, source == arrow.DURATION && target == arrow.DURATION:
		fromPer, toPer := ticksPerSecond(from), ticksPerSecond(to)
		return mapTicks(func(v int64) (int64, error) { return rescale(v, fromPer, toPer) })
	case source == arrow.TIMESTAMP && (target == arrow.DATE32 || isClock(to)):
		return castToWall(from, to)
	}
	return castInterval(from, to)
}

func wrappingRescale(fromPer, toPer int64) Func {
	return mapTicks(func(v int64) (int64, error) {
		if fromPer > toPer {
			return v / (fromPer / toPer), nil
		}
		return v * (toPer / fromPer), nil
	})
}

// errDateRange survives TRY_CAST: where CAST fails, Arrow's own kernel wraps and gives no null.
var errDateRange = fmt.Errorf("%w: a date that the timestamp's unit cannot hold", ErrUnsupported)

// castToTimestamp reads a value without a zone as wall time in the target's zone.
func castToTimestamp(from, to arrow.DataType) Func {
	z, gainsZone, fromPer, toPer := ZoneOf(to), !isZoned(from) && isZoned(to), ticksPerSecond(from), ticksPerSecond(to)
	date, factor := isDate(from), int64(1)
	if from.ID() == arrow.DATE32 {
		factor = millisPerDay
	}
	return mapTicks(func(v int64) (int64, error) {
		v, err := rescale(v*factor, fromPer, toPer)
		if err != nil && date {
			return 0, errDateRange
		}
		if err != nil || !gainsZone {
			return v, err
		}
		at, err := calendar.FromTicks(v, toPer)
		if err == nil {
			at, err = z.Resolve(at)
		}
		if err != nil {
			return 0, err
		}
		return at.Ticks(toPer)
	})
}

// castToWall gives the local date or the local time of day.
func castToWall(from, to arrow.DataType) Func {
	z, toDate, tick := ZoneOf(from), isDate(to), 1e9/ticksPerSecond(to)
	return mapInstants(from, func(at calendar.Instant) (int64, error) {
		if toDate {
			return calendar.FloorDiv(at.Seconds+z.Offset(at), calendar.SecondsPerDay), nil
		}
		return int64(calendar.SinceMidnight(z.Wall(at))) / tick, nil
	})
}

func castInterval(from, to arrow.DataType) Func {
	switch {
	case from.ID() == arrow.DURATION && to.ID() == arrow.INTERVAL_MONTH_DAY_NANO:
		tick := 1e9 / ticksPerSecond(from)
		return Map1(func(v int64) (PackedInterval, error) {
			nanos, err := calendar.Scale(v, tick)
			return PackInterval(calendar.Interval{Nanos: nanos}), err
		})
	case from.ID() == arrow.INTERVAL_MONTH_DAY_NANO && to.ID() == arrow.DURATION:
		tick := 1e9 / ticksPerSecond(to)
		return Map1(func(p PackedInterval) (int64, error) {
			v := UnpackInterval(p)
			if v.Months != 0 || v.Days != 0 {
				return 0, errors.New("an interval with months or days is not a duration")
			}
			return v.Nanos / tick, nil
		})
	}
	return nil
}

// textToTime returns the cast from text to a temporal type, or nil.
func textToTime(to arrow.DataType) Func {
	z, per := ZoneOf(to), ticksPerSecond(to)
	timestamp := func(s string) (int64, error) {
		at, err := calendar.ParseTimestamp(s, z)
		if err != nil {
			return 0, err
		}
		return at.Ticks(per)
	}
	switch id := to.ID(); {
	case id == arrow.TIMESTAMP && z != nil:
		return toTicks(timestamp)
	case id == arrow.DATE32:
		return toTicks(calendar.ParseDate)
	case id == arrow.DATE64:
		return toTicks(func(s string) (int64, error) {
			if len(s) > len("2006-01-02") {
				return timestamp(s)
			}
			days, err := calendar.ParseDate(s)
			return days * millisPerDay, err
		})
	case isClock(to):
		bits := to.(arrow.FixedWidthDataType).BitWidth()
		return toTicks(func(s string) (int64, error) {
			if ticks, err := strconv.ParseInt(s, 10, bits); err == nil {
				return ticks, nil
			}
			nanos, err := calendar.ParseClock(s)
			return nanos / (1e9 / per), err
		})
	case id == arrow.INTERVAL_MONTH_DAY_NANO:
		return Map1(func(s string) (PackedInterval, error) {
			v, err := calendar.ParseInterval(s, "month")
			return PackInterval(v), err
		})
	}
	return nil
}

// SecondsToNanos is to_timestamp of a float64. It saturates, and takes NaN for 0.
var SecondsToNanos = Pure1(func(seconds float64) int64 {
	switch nanos := seconds * 1e9; {
	case math.IsNaN(nanos):
		return 0
	case nanos >= math.MaxInt64:
		return math.MaxInt64
	default:
		return int64(max(nanos, math.MinInt64))
	}
})

// DecimalSecondsToNanos is to_timestamp of a decimal. It keeps the low 64 bits.
func DecimalSecondsToNanos(scale int32) Func {
	return Pure1(func(v decimal) int64 {
		if scale <= 9 {
			return int64(v.IncreaseScaleBy(9 - scale).LowBits())
		}
		return int64(v.ReduceScaleBy(scale-9, false).LowBits())
	})
}
