package source

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
)

// timeKind is what a count of time means. Units convert; kinds do not.
type timeKind int

const (
	notTime   timeKind = iota
	wallClock          // a date, or a timestamp without a zone
	instant
	timeOfDay
	span
)

const day = 24 * time.Hour

func timeKindOf(t arrow.DataType) (kind timeKind, unit time.Duration) {
	switch t := t.(type) {
	case *arrow.Date32Type:
		return wallClock, day
	case *arrow.Date64Type:
		return wallClock, time.Millisecond
	case *arrow.TimestampType:
		if t.TimeZone == "" {
			return wallClock, t.Unit.Multiplier()
		}
		return instant, t.Unit.Multiplier()
	case *arrow.Time32Type:
		return timeOfDay, t.Unit.Multiplier()
	case *arrow.Time64Type:
		return timeOfDay, t.Unit.Multiplier()
	case *arrow.DurationType:
		return span, t.Unit.Multiplier()
	}
	return notTime, 0
}

// timeCopier returns nil unless the values are times.
func timeCopier(values arrow.Array, b *builder) copyRow {
	kind, unit := timeKindOf(values.DataType())
	switch wanted, _ := timeKindOf(b.dataType); {
	case kind == notTime || values.Len() == 0:
		return nil
	case kind == wallClock && wanted == instant, kind == instant && wanted == wallClock:
		return failing(fmt.Errorf("%w: only one has a time zone", b.refuse(values.DataType().String())))
	case kind != wanted:
		return nil
	}
	bytes, offset := values.Data().Buffers()[1].Bytes(), values.Data().Offset()
	isNarrow := values.DataType().(arrow.FixedWidthDataType).BitWidth() == 32
	return func(i int) error {
		var count int64
		if isNarrow {
			count = int64(int32(le.Uint32(bytes[4*(offset+i):])))
		} else {
			count = int64(le.Uint64(bytes[8*(offset+i):]))
		}
		if !b.addTime(count, unit, 0) {
			return b.misfit(values.ValueStr(i))
		}
		return nil
	}
}

// addTime adds count units and a fraction of one, if that is exact.
func (b *builder) addTime(count int64, unit, fraction time.Duration) bool {
	_, own := timeKindOf(b.dataType)
	if fraction%own != 0 {
		return false
	}
	if unit < own {
		if count%int64(own/unit) != 0 {
			return false
		}
		count /= int64(own / unit)
	} else {
		factor, rest := int64(unit/own), int64(fraction/own)
		if count > (math.MaxInt64-rest)/factor || count < math.MinInt64/factor {
			return false
		}
		count = count*factor + rest
	}
	if b.width == 4 && int64(int32(count)) != count || b.id == arrow.DATE64 && count%day.Milliseconds() != 0 {
		return false
	}
	b.put(uint64(count))
	return true
}

const clockPattern = `(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?(?:[ \x{202f}]?([AaPp])[Mm])?`

var clockText = regexp.MustCompile(`^` + clockPattern + `$`)

// moment is a time as text gave it.
type moment struct {
	seconds           int64
	fraction          time.Duration
	hasClock, hasZone bool
}

// digitsValue parses the digits that a pattern has matched. An empty match is 0.
func digitsValue(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

func clockOf(parts []string) (m moment, ok bool) {
	hour, minute, second := digitsValue(parts[0]), digitsValue(parts[1]), digitsValue(parts[2])
	if half := strings.ToLower(parts[4]); half != "" {
		if hour < 1 || hour > 12 {
			return m, false
		} else if hour %= 12; half == "p" {
			hour += 12
		}
	}
	m.seconds, m.hasClock = int64(hour*3600+minute*60+second), parts[0] != ""
	m.fraction = time.Duration(digitsValue((parts[3] + "000000000")[:9]))
	return m, hour < 24 && minute < 60 && second < 60 && len(parts[3]) <= 9
}

func parseClock(text string) (moment, bool) {
	if parts := clockText.FindStringSubmatch(text); parts != nil {
		return clockOf(parts[1:])
	}
	return moment{}, false
}

func (b *builder) addTimeText(text string) error {
	kind, _ := timeKindOf(b.dataType)
	var m moment
	var ok bool
	switch kind {
	case span:
		d, err := time.ParseDuration(text)
		if err != nil {
			return fmt.Errorf("%s is not a duration such as 90s or 1h30m", quote(text))
		}
		if !b.addTime(int64(d), time.Nanosecond, 0) {
			return b.misfit(text)
		}
		return nil
	case timeOfDay:
		if m, ok = parseClock(text); !ok {
			return fmt.Errorf("%s is not a time such as 13:45:00", quote(text))
		}
	default:
		var err error
		if m, err = parseMoment(text, b.dateOrder); err != nil {
			return fmt.Errorf("%s %w", quote(text), err)
		}
	}
	switch {
	case kind == wallClock && m.hasZone:
		return fmt.Errorf("%s has a time zone, but %s has none", quote(text), b.typeName())
	case kind == instant && !m.hasZone && b.dataType.(*arrow.TimestampType).TimeZone != "UTC":
		return errors.New(quote(text) + " needs Z or an offset such as +02:00, as the column has a time zone")
	case !b.addTime(m.seconds, time.Second, m.fraction):
		return b.misfit(text)
	}
	return nil
}
