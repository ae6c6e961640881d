package kernel

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // the binary must not depend on the host having zones

	"github.com/apache/arrow-go/v18/arrow"
)

const (
	secondsPerDay     = 24 * 60 * 60
	lastYearWithRules = 2099
)

var errTimeRange = errors.New("the time is out of range for its unit")

func perSecond(unit arrow.TimeUnit) int64 { return int64(time.Second / unit.Multiplier()) }

func scaleUp(v, factor int64) (int64, error) {
	if v > math.MaxInt64/factor || v < math.MinInt64/factor {
		return 0, errTimeRange
	}
	return v * factor, nil
}

// ChangeUnit converts a timestamp, truncating toward zero.
func ChangeUnit(v int64, from, to arrow.TimeUnit) (int64, error) {
	if from > to {
		return v / (perSecond(from) / perSecond(to)), nil
	}
	return scaleUp(v, perSecond(to)/perSecond(from))
}

// zone is the zone of a timestamp type; without one, values read as UTC.
type zone struct {
	*time.Location
	named bool
}

func zoneOf(t *arrow.TimestampType) (zone, bool) {
	if t.TimeZone == "" || t.TimeZone == "UTC" {
		return zone{Location: time.UTC}, true
	}
	if at, err := time.Parse("-07:00", t.TimeZone); err == nil {
		_, offset := at.Zone()
		return zone{Location: time.FixedZone("", offset)}, true
	}
	location, err := time.LoadLocation(t.TimeZone)
	return zone{location, true}, err == nil && strings.Contains(t.TimeZone, "/")
}

// ownHistory lists zones that no build of the zone database merges into another.
var ownHistory = strings.Fields("America/New_York America/Chicago America/Denver America/Los_Angeles Europe/London")

// local returns the instant in z. Before 1970 builds of the zone database
// disagree on merged zones, and LanceDB's keeps one offset after 2099.
func (z zone) local(v int64, unit arrow.TimeUnit) (time.Time, error) {
	const firstSecond, lastSecond = -62135596800 + secondsPerDay, 253402300799 - secondsPerDay // years 1 to 9999
	seconds := v / perSecond(unit)
	at := time.Unix(seconds, v%perSecond(unit)*int64(unit.Multiplier())).In(z.Location)
	switch {
	case seconds < firstSecond-secondsPerDay || seconds > lastSecond+secondsPerDay,
		z.Location != time.UTC && (seconds < firstSecond || seconds > lastSecond):
		return at, fmt.Errorf("%w: a time outside the years 1 to 9999", ErrUnsupported)
	case z.named && seconds < -secondsPerDay && !slices.Contains(ownHistory, z.String()):
		return at, fmt.Errorf("%w: a time in %s before 1970", ErrUnsupported, z)
	case z.named && at.Year() > lastYearWithRules:
		_, offset := time.Date(lastYearWithRules, time.December, 31, 0, 0, 0, 0, z.Location).Zone()
		return at.In(time.FixedZone("", offset)), nil
	}
	return at, nil
}

// fromWallClock returns the instant at which clocks in z show v.
func (z zone) fromWallClock(v int64, unit arrow.TimeUnit) (int64, error) {
	wall, err := z.local(v, unit)
	if err != nil {
		return 0, err
	}
	offsetAt := func(shift int) int {
		_, offset := wall.Add(time.Duration(shift) * time.Second).Zone()
		return offset
	}
	early, late := offsetAt(-secondsPerDay), offsetAt(secondsPerDay)
	earlyHolds, lateHolds := offsetAt(-early) == early, offsetAt(-late) == late
	if earlyHolds == lateHolds && (early != late || !earlyHolds) {
		return 0, fmt.Errorf("clocks in %s skip or repeat %s", z, wall.UTC().Format(time.DateTime))
	}
	if lateHolds {
		early = late
	}
	shifted := v - int64(early)*perSecond(unit)
	if (shifted < v) != (early > 0) {
		return 0, errTimeRange
	}
	return shifted, nil
}

func daysOf(at time.Time) int32 {
	year, month, day := at.Date()
	return int32(time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix() / secondsPerDay)
}

func castTime(from, to arrow.DataType) Func {
	source, _ := from.(*arrow.TimestampType)
	target, _ := to.(*arrow.TimestampType)
	switch {
	case source != nil && target != nil:
		return timestampToTimestamp(source, target)
	case source != nil && to.ID() == arrow.DATE32:
		if z, ok := zoneOf(source); ok {
			return Map1(func(v int64) (int32, error) {
				at, err := z.local(v, source.Unit)
				return daysOf(at), err
			})
		}
	case source != nil && NumericOf(to) != nil:
		return numberCast[int64](to.ID())
	case from.ID() == arrow.DATE32 && target != nil && target.TimeZone == "":
		return Map1(func(days int32) (int64, error) {
			v, err := scaleUp(int64(days), secondsPerDay*perSecond(target.Unit))
			if err != nil {
				return 0, fmt.Errorf("%w: %w", ErrUnsupported, err)
			}
			return v, nil
		})
	case from.ID() == arrow.INT64 && target != nil && target.TimeZone == "":
		return convert[int64, int64]
	case from.ID() == arrow.INT32 && to.ID() == arrow.DATE32, from.ID() == arrow.DATE32 && to.ID() == arrow.INT32:
		return convert[int32, int32]
	}
	return nil
}

// timestampToTimestamp reads a value without a zone as wall time in the target's zone.
func timestampToTimestamp(from, to *arrow.TimestampType) Func {
	z, ok := zoneOf(to)
	if !ok {
		return nil
	}
	gainsZone := from.TimeZone == "" && to.TimeZone != ""
	return Map1(func(v int64) (int64, error) {
		v, err := ChangeUnit(v, from.Unit, to.Unit)
		if err != nil || !gainsZone {
			return v, err
		}
		return z.fromWallClock(v, to.Unit)
	})
}

func timeToText(from arrow.DataType) Func {
	if from.ID() == arrow.DATE32 {
		return Append1(func(dst []byte, days int32) ([]byte, error) {
			at, err := zone{Location: time.UTC}.local(int64(days)*secondsPerDay, arrow.Second)
			return at.AppendFormat(dst, time.DateOnly), err
		})
	}
	source, ok := from.(*arrow.TimestampType)
	if !ok {
		return nil
	}
	z, ok := zoneOf(source)
	if !ok {
		return nil
	}
	return Append1(func(dst []byte, v int64) ([]byte, error) {
		at, err := z.local(v, source.Unit)
		if _, offset := at.Zone(); offset%60 != 0 {
			return nil, fmt.Errorf("%w: printing an offset that has seconds", ErrUnsupported)
		}
		dst = at.AppendFormat(dst, "2006-01-02T15:04:05")
		switch nanos := at.Nanosecond(); {
		case nanos%1e3 != 0:
			dst = at.AppendFormat(dst, ".000000000")
		case nanos%1e6 != 0:
			dst = at.AppendFormat(dst, ".000000")
		case nanos != 0:
			dst = at.AppendFormat(dst, ".000")
		}
		if source.TimeZone != "" {
			dst = at.AppendFormat(dst, "Z07:00")
		}
		return dst, err
	})
}

// isoTime is the part of LanceDB's time syntax that we read.
var isoTime = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)(?:[T ]((?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,9})?)(Z|[+-](?:[01]\d|2[0-3]):[0-5]\d)?)?$`)

// parseTime returns the time in UTC, and whether s says which zone it is in.
func parseTime(s string) (at time.Time, zoned bool, err error) {
	parts := isoTime.FindStringSubmatch(s)
	if parts == nil {
		if strings.ContainsAny(s, "0123456789") {
			return at, false, fmt.Errorf("%w: reading %.60q as a time; use ISO 8601", ErrUnsupported, s)
		}
		return at, false, unreadable(s, "a time")
	}
	date, clock, offset := parts[1], parts[2], parts[3]
	if clock == "" {
		clock = "00:00:00"
	}
	if zoned = offset != ""; !zoned {
		offset = "Z"
	}
	if at, err = time.Parse(time.RFC3339Nano, date+"T"+clock+offset); err != nil {
		return at, false, unreadable(s, "a time")
	}
	return at.UTC(), zoned, nil
}

var shortDate = regexp.MustCompile(`^(\d{4})(?:-(\d\d?)-(\d\d?)|(\d\d)(\d\d))$`)

func parseDate(s string) (int32, error) {
	if parts := shortDate.FindStringSubmatch(s); parts != nil {
		at, err := time.Parse("2006-1-2", parts[1]+"-"+parts[2]+parts[4]+"-"+parts[3]+parts[5])
		if err != nil {
			return 0, unreadable(s, "a date")
		}
		return daysOf(at), nil
	}
	at, _, err := parseTime(s)
	return daysOf(at), err
}

func textToTime(to arrow.DataType) Func {
	if to.ID() == arrow.DATE32 {
		return Map1(parseDate)
	}
	target, ok := to.(*arrow.TimestampType)
	if !ok {
		return nil
	}
	z, ok := zoneOf(target)
	if !ok {
		return nil
	}
	return Map1(func(s string) (int64, error) {
		at, zoned, err := parseTime(s)
		if err != nil {
			return 0, err
		}
		seconds := at.Unix()
		if !zoned {
			if seconds, err = z.fromWallClock(seconds, arrow.Second); err != nil {
				return 0, err
			}
		}
		v, err := scaleUp(seconds, perSecond(target.Unit))
		fraction := int64(at.Nanosecond()) / int64(target.Unit.Multiplier())
		if err != nil || v > math.MaxInt64-fraction {
			return 0, fmt.Errorf("%w: %w", ErrUnsupported, errTimeRange)
		}
		return v + fraction, nil
	})
}
