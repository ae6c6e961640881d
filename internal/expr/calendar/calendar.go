// Package calendar reads, writes and shifts dates and times as LanceDB does.
//
// A wall clock reading is a time.Time in UTC. Zones are this package's own, so
// no result depends on the host's zone files or on the version of Go.
package calendar

import (
	"errors"
	"math"
	"time"
)

// SecondsPerDay ignores leap seconds, as Arrow does.
const SecondsPerDay = 24 * 60 * 60

// The years that LanceDB's calendar has.
const (
	firstYear = -262143
	lastYear  = 262142
)

var (
	firstSecond = time.Date(firstYear, time.January, 1, 0, 0, 0, 0, time.UTC).Unix()
	endSecond   = time.Date(lastYear+1, time.January, 1, 0, 0, 0, 0, time.UTC).Unix()
)

// ErrRange is the error for a time that the calendar or a unit cannot hold.
var ErrRange = errors.New("the time is out of range")

// Instant is a time since 1970. In a leap second, Nanos has a whole second too many.
type Instant struct{ Seconds, Nanos int64 }

// FromTicks returns the instant that is v ticks after the start of 1970.
func FromTicks(v, perSecond int64) (Instant, error) {
	seconds := FloorDiv(v, perSecond)
	return Instant{seconds, (v - seconds*perSecond) * (1e9 / perSecond)}, checkRange(seconds)
}

// Ticks is the inverse of FromTicks. It rounds down.
func (at Instant) Ticks(perSecond int64) (int64, error) {
	if perSecond == 1 {
		return at.Seconds, nil
	}
	seconds, fraction := at.Seconds, at.Nanos/(1e9/perSecond)
	if seconds < 0 { // the earliest ticks lie in a second whose start does not fit
		seconds, fraction = seconds+1, fraction-perSecond
	}
	whole, err := Scale(seconds, perSecond)
	if err != nil {
		return 0, err
	}
	return Sum(whole, fraction)
}

// Day returns the days since 1970 in UTC.
func (at Instant) Day() int64 { return FloorDiv(at.Seconds, SecondsPerDay) }

func checkRange(seconds int64) error {
	if seconds < firstSecond || seconds >= endSecond {
		return ErrRange
	}
	return nil
}

// Date returns the start of a day, if there is such a day.
func Date(year, month, day int64) (time.Time, bool) {
	if year < firstYear || year > lastYear || month < 1 || month > 12 || day < 1 || day > 31 {
		return time.Time{}, false
	}
	date := time.Date(int(year), time.Month(month), int(day), 0, 0, 0, 0, time.UTC)
	return date, date.Day() == int(day)
}

// AddMonths keeps the day of the month, or takes the last that the new month has.
func AddMonths(wall time.Time, months int64) (time.Time, error) {
	year, month, day := wall.Date()
	months += int64(year)*12 + int64(month) - 1
	newYear := FloorDiv(months, 12)
	first, ok := Date(newYear, months-newYear*12+1, 1)
	if !ok {
		return wall, ErrRange
	}
	day = min(day, first.AddDate(0, 1, -1).Day())
	return first.AddDate(0, 0, day-1).Add(SinceMidnight(wall)), nil
}

// SinceMidnight returns the time of day.
func SinceMidnight(wall time.Time) time.Duration {
	return time.Duration(floorMod(wall.Unix(), SecondsPerDay))*time.Second + time.Duration(wall.Nanosecond())
}

// DaysSinceMonday is 0 for a Monday and 6 for a Sunday.
func DaysSinceMonday(wall time.Time) int { return (int(wall.Weekday()) + 6) % 7 }

// FloorDiv divides by a positive number and rounds down.
func FloorDiv(v, by int64) int64 {
	if v%by < 0 {
		return v/by - 1
	}
	return v / by
}

func floorMod(v, by int64) int64 { return v - FloorDiv(v, by)*by }

// Scale multiplies by a positive factor, unless that overflows.
func Scale(v, factor int64) (int64, error) {
	if v > math.MaxInt64/factor || v < math.MinInt64/factor {
		return 0, ErrRange
	}
	return v * factor, nil
}

// Sum adds, unless that overflows.
func Sum(a, b int64) (int64, error) {
	if (a+b < a) != (b < 0) {
		return 0, ErrRange
	}
	return a + b, nil
}

// Difference subtracts, unless that overflows.
func Difference(a, b int64) (int64, error) {
	if (a-b > a) != (b < 0) {
		return 0, ErrRange
	}
	return a - b, nil
}
