package calendar

import (
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// field is a number that a format can show.
type field int

const (
	year field = iota // a year is followed by its century and its last two digits
	century
	yearOfCentury
	isoYear
	isoCentury
	isoYearOfCentury
	quarter
	month
	day
	dayOfYear
	weekFromSunday
	weekFromMonday
	isoWeek
	weekday // from 0 for Sunday; the last field of a date
	halfDay
	hourOfHalfDay
	minute
	second
	nanosecond
	unixTime
	offset
	fieldCount
)

var fieldValues = [fieldCount]func(wall time.Time) int{
	year:             time.Time.Year,
	century:          func(t time.Time) int { return int(FloorDiv(int64(t.Year()), 100)) },
	yearOfCentury:    func(t time.Time) int { return int(floorMod(int64(t.Year()), 100)) },
	isoYear:          ISOYear,
	isoYearOfCentury: func(t time.Time) int { return int(floorMod(int64(ISOYear(t)), 100)) },
	quarter:          Quarter,
	month:            func(t time.Time) int { return int(t.Month()) },
	day:              time.Time.Day,
	dayOfYear:        time.Time.YearDay,
	weekFromSunday:   func(t time.Time) int { return (t.YearDay() + 6 - int(t.Weekday())) / 7 },
	weekFromMonday:   func(t time.Time) int { return (t.YearDay() + 6 - DaysSinceMonday(t)) / 7 },
	isoWeek:          ISOWeek,
	weekday:          func(t time.Time) int { return int(t.Weekday()) },
	halfDay:          func(t time.Time) int { return t.Hour() / 12 },
	hourOfHalfDay:    func(t time.Time) int { return t.Hour() % 12 },
	minute:           time.Time.Minute,
	second:           time.Time.Second,
	nanosecond:       time.Time.Nanosecond,
}

func (f field) of(wall time.Time) int64 { return int64(fieldValues[f](wall)) }

// ISOYear returns the year to which the ISO week belongs.
func ISOYear(wall time.Time) int {
	y, _ := wall.ISOWeek()
	return y
}

// ISOWeek is from 1 to 53.
func ISOWeek(wall time.Time) int {
	_, week := wall.ISOWeek()
	return week
}

// Quarter is from 1 to 4.
func Quarter(wall time.Time) int { return (int(wall.Month()) + 2) / 3 }

// number is a directive that shows digits, and so takes a padding flag.
type number struct {
	field     field
	width     int
	pad       byte // a flag: '0', '_' for spaces, or '-' for none
	low, high int64
}

var numbers = map[string]number{
	"Y": {year, 4, '0', math.MinInt32, math.MaxInt32}, "C": {century, 2, '0', 0, 99}, "y": {yearOfCentury, 2, '0', 0, 99},
	"G": {isoYear, 4, '0', math.MinInt32, math.MaxInt32}, "g": {isoYearOfCentury, 2, '0', 0, 99},
	"q": {quarter, 1, '-', 1, 4}, "m": {month, 2, '0', 1, 12},
	"d": {day, 2, '0', 1, 31}, "e": {day, 2, '_', 1, 31}, "j": {dayOfYear, 3, '0', 1, 366},
	"U": {weekFromSunday, 2, '0', 0, 53}, "W": {weekFromMonday, 2, '0', 0, 53}, "V": {isoWeek, 2, '0', 1, 53},
	"w": {weekday, 1, '-', 0, 6}, "u": {weekday, 1, '-', 1, 7},
	"H": {halfDay, 2, '0', 0, 23}, "k": {halfDay, 2, '_', 0, 23}, // these set hourOfHalfDay too
	"I": {hourOfHalfDay, 2, '0', 1, 12}, "l": {hourOfHalfDay, 2, '_', 1, 12},
	"M": {minute, 2, '0', 0, 59}, "S": {second, 2, '0', 0, 60}, "f": {nanosecond, 9, '0', 0, 1e9 - 1},
	"s": {unixTime, 9, '-', 0, math.MaxInt64},
}

func (n number) step() step {
	switch {
	case n.field == unixTime:
		return step{HasDate | HasClock, n.write, n.read}
	case n.field > weekday:
		return step{HasClock, n.write, n.read}
	}
	return step{HasDate, n.write, n.read}
}

func (n number) isYear() bool { return n.field == year || n.field == isoYear }

func (n number) write(dst []byte, r Reading) []byte {
	if n.field == unixTime {
		return appendPadded(dst, "", r.Wall.Unix()-r.Offset, n.width, n.pad)
	}
	switch v := n.field.of(r.Wall); {
	case n.field == halfDay:
		return appendPadded(dst, "", int64(r.Wall.Hour()), n.width, n.pad)
	case n.isYear() && (v < 0 || v > 9999):
		return appendPadded(dst, "+", v, n.width+1, n.pad)
	case n.field == century && uint8(v) > 99: // LanceDB's tens run on past the digit 9
		return append(dst, '0'+uint8(v)/10, '0'+uint8(v)%10)
	case n.field == century:
		return appendPadded(dst, "", int64(uint8(v)), n.width, n.pad)
	case v == 0 && n.low == 1: // Sunday is 7 and noon is 12
		return appendPadded(dst, "", n.high, n.width, n.pad)
	default:
		return appendPadded(dst, "", v, n.width, n.pad)
	}
}

func (n number) read(p *parsed) {
	p.skipSpace()
	sign, width := int64(1), n.width
	if n.isYear() && strings.IndexAny(p.rest, "+-") == 0 {
		sign, width = p.sign(), math.MaxInt
	} else if n.field == unixTime {
		width = math.MaxInt
	}
	v := sign * p.number(1, width)
	p.require(n.low <= v && v <= n.high)
	switch n.field {
	case halfDay:
		p.setHour(v)
	case hourOfHalfDay:
		p.set(n.field, v%12)
	case weekday:
		p.set(n.field, v%7)
	default:
		p.set(n.field, v)
	}
}

// appendPadded writes sign before a v that is not negative. The width includes the sign.
func appendPadded(dst []byte, sign string, v int64, width int, pad byte) []byte {
	if v < 0 {
		sign, v = "-", -v
	}
	var buffer [20]byte
	digits := strconv.AppendInt(buffer[:0], v, 10)
	switch missing := max(width-len(sign)-len(digits), 0); pad {
	case '0':
		dst = append(append(dst, sign...), "000000000"[:missing]...)
	case '_':
		dst = append(append(dst, "         "[:missing]...), sign...)
	default:
		dst = append(dst, sign...)
	}
	return append(dst, digits...)
}

var (
	monthNames   = strings.Fields("January February March April May June July August September October November December")
	weekdayNames = strings.Fields("Sunday Monday Tuesday Wednesday Thursday Friday Saturday")
)

var directives = map[string]step{
	"b": named(month, 1, monthNames, false), "B": named(month, 1, monthNames, true),
	"a": named(weekday, 0, weekdayNames, false), "A": named(weekday, 0, weekdayNames, true),
	"p": named(halfDay, 0, []string{"AM", "PM"}, false), "P": named(halfDay, 0, []string{"am", "pm"}, false),
	".3f": fraction(".", 3), ".6f": fraction(".", 6), ".9f": fraction(".", 9),
	"3f": fraction("", 3), "6f": fraction("", 6), "9f": fraction("", 9),
	".f": {HasClock, appendShortFraction, func(p *parsed) {
		if p.skip(".") {
			p.set(nanosecond, p.nanos())
		}
	}},
	"z": offsetIn("", 2), ":z": offsetIn(":", 2), "::z": offsetIn(":", 3), ":::z": offsetIn("", 1),
	"#z": {HasOffset, nil, func(p *parsed) { p.readOffset(true) }},
	"Z": {HasOffset, func(dst []byte, r Reading) []byte {
		if r.Offset%60 != 0 {
			return appendOffset(dst, r.Offset, ":", 3)
		}
		return appendOffset(dst, r.Offset, ":", 2)
	}, func(p *parsed) {
		p.rest = strings.TrimLeftFunc(p.rest, func(r rune) bool { return !unicode.IsSpace(r) })
	}},
	"%": literal("%"),
}

// named shows a field as a word. A long word may be read from its first three letters.
func named(f field, first int64, names []string, long bool) step {
	needs, short := HasDate, min(len(names[0]), 3)
	if f == halfDay {
		needs = HasClock
	}
	return step{needs, func(dst []byte, r Reading) []byte {
		name := names[f.of(r.Wall)-first]
		if !long {
			name = name[:short]
		}
		return append(dst, name...)
	}, func(p *parsed) {
		for i, name := range names {
			if long && p.skipFolded(name) || p.skipFolded(name[:short]) {
				p.set(f, first+int64(i))
				return
			}
		}
		p.failed = true
	}}
}

func fraction(point string, digits int) step {
	tick := powerOfTen(9 - digits)
	return step{HasClock, func(dst []byte, r Reading) []byte {
		return appendPadded(append(dst, point...), "", int64(r.Wall.Nanosecond())/tick, digits, '0')
	}, func(p *parsed) {
		if p.skip(point) {
			p.set(nanosecond, p.number(digits, digits)*tick)
		}
	}}
}

// appendShortFraction writes 0, 3, 6 or 9 digits.
func appendShortFraction(dst []byte, r Reading) []byte {
	v, digits := int64(r.Wall.Nanosecond()), 9
	if v == 0 {
		return dst
	}
	for v%1000 == 0 {
		v, digits = v/1000, digits-3
	}
	return appendPadded(append(dst, '.'), "", v, digits, '0')
}

func offsetIn(separator string, groups int) step {
	return step{
		HasOffset,
		func(dst []byte, r Reading) []byte { return appendOffset(dst, r.Offset, separator, groups) },
		func(p *parsed) { p.readOffset(false) },
	}
}

// appendOffset writes the hours, or those and the nearest minute, or all three groups of digits.
func appendOffset(dst []byte, seconds int64, separator string, groups int) []byte {
	sign := "+"
	if seconds < 0 {
		sign, seconds = "-", -seconds
	}
	if groups == 2 {
		seconds += 30
	}
	dst = appendPadded(append(dst, sign...), "", seconds/3600, 2, '0')
	for _, v := range []int64{seconds / 60 % 60, seconds % 60}[:groups-1] {
		dst = appendPadded(append(dst, separator...), "", v, 2, '0')
	}
	return dst
}
