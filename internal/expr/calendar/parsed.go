package calendar

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
)

var (
	errMismatch     = errors.New("they do not match")
	errIncomplete   = errors.New("a part of it is missing")
	errInconsistent = errors.New("there is no such time")
)

// parsed collects the fields that a format finds in a text.
type parsed struct {
	scanner
	values [fieldCount]int64
	given  [fieldCount]bool
}

func (p *parsed) set(f field, v int64) {
	p.require(!p.given[f] || p.values[f] == v)
	p.values[f], p.given[f] = v, true
}

func (p *parsed) setHour(hour int64) {
	p.set(halfDay, hour/12)
	p.set(hourOfHalfDay, hour%12)
}

func (p *parsed) follow(f *Format) {
	for i := 0; i < len(f.steps) && !p.failed; i++ {
		f.steps[i].read(p)
	}
}

// readOffset reads +09:30 or +0930, and if lenient also +09 and Z.
func (p *parsed) readOffset(lenient bool) {
	if p.skipSpace(); lenient && p.skipFolded("Z") {
		p.set(offset, 0)
		return
	}
	sign := p.sign()
	if sign == 0 {
		p.require(p.skip("\u2212"))
		sign = -1
	}
	hours, minutes := p.number(2, 2), int64(0)
	p.rest = strings.TrimLeftFunc(p.rest, func(r rune) bool { return r == ':' || unicode.IsSpace(r) })
	if !lenient || p.rest != "" {
		minutes = p.number(2, 2)
	}
	p.require(minutes < 60)
	p.set(offset, sign*(hours*3600+minutes*60))
}

func (f *Format) scan(text string) (*parsed, error) {
	p := &parsed{scanner: scanner{rest: text}}
	if p.follow(f); f.err != nil || !p.done() {
		return nil, f.explain(text, cmp.Or(f.err, errMismatch))
	}
	return p, nil
}

func (f *Format) explain(text string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot read %.60q with the format %.60q: %w", text, f.text, err)
}

// ParseClock returns the nanoseconds since midnight.
func (f *Format) ParseClock(text string) (int64, error) {
	p, err := f.scan(text)
	if err != nil {
		return 0, err
	}
	at, err := p.clock()
	return at.Seconds*1e9 + at.Nanos, f.explain(text, err)
}

// ParseTimestamp follows LanceDB in dropping what does not make an instant:
// first the zone, and then the time of day.
func (f *Format) ParseTimestamp(text string) (Instant, error) {
	var z *Zone
	body, format := text, f
	if trimmed := strings.TrimRightFunc(text, unicode.IsSpace); f.beforeZone != nil && strings.Contains(trimmed, " ") {
		space := strings.LastIndex(trimmed, " ")
		load := namedZones()[trimmed[space+1:]]
		if load == nil {
			return Instant{}, f.explain(text, errors.New("there is no such zone"))
		}
		z, body, format = load(), trimmed[:space], f.beforeZone
	} else if f.beforeZone == nil && strings.Contains(f.text, "%Z") {
		return Instant{}, f.explain(text, errors.New("%Z must come last, after a space"))
	}
	p, err := format.scan(body)
	if err != nil {
		return Instant{}, err
	}
	if at, ok := p.instant(z); ok {
		return at, nil
	}
	if at, err := p.wall(0); err == nil {
		return at, nil
	}
	date, err := p.date()
	return Instant{Seconds: date.Unix()}, f.explain(text, err)
}

// instant applies z, or if that is nil the offset that was read.
func (p *parsed) instant(z *Zone) (Instant, bool) {
	if z == nil {
		if ahead := p.values[offset]; max(ahead, -ahead) >= SecondsPerDay {
			return Instant{}, false
		}
		z = fixedZone("", p.values[offset])
	}
	at, err := p.wall(z.Offset(Instant{Seconds: min(p.values[unixTime], endSecond)}))
	offsets, n := z.OffsetsShowing(at.Seconds)
	matches := 0
	for _, ahead := range offsets[:n] {
		if !p.given[offset] || ahead == p.values[offset] {
			at.Seconds -= ahead
			matches++
		}
	}
	return at, err == nil && matches == 1 && checkRange(at.Seconds) == nil
}

// wall joins the date and the clock, either of which may come from %s at the given offset.
func (p *parsed) wall(ahead int64) (Instant, error) {
	date, dateErr := p.date()
	at, clockErr := p.clock()
	at.Seconds += date.Unix()
	err := errors.Join(dateErr, clockErr)
	if !p.given[unixTime] || errors.Is(err, errInconsistent) {
		return at, err
	}
	seconds, leap := min(p.values[unixTime], 2*endSecond)+ahead, p.values[second] == 60
	if leap && seconds%60 == 0 {
		seconds--
	}
	if err == nil && seconds == at.Seconds {
		return at, nil
	}
	if err == nil || checkRange(seconds) != nil || leap && floorMod(seconds, 60) != 59 {
		return at, errInconsistent
	}
	filled, shown := *p, time.Unix(seconds, 0).UTC()
	filled.given[unixTime] = false
	for _, f := range []field{year, dayOfYear, halfDay, hourOfHalfDay, minute, second} {
		if f != second || !leap {
			filled.set(f, f.of(shown))
		}
	}
	if filled.failed {
		return at, errInconsistent
	}
	return filled.wall(0)
}

func (p *parsed) clock() (Instant, error) {
	if !p.given[halfDay] || !p.given[hourOfHalfDay] || !p.given[minute] || p.given[nanosecond] && !p.given[second] {
		return Instant{}, errIncomplete
	}
	return clockOf(p.values[halfDay]*12+p.values[hourOfHalfDay], p.values[minute], p.values[second], p.values[nanosecond]), nil
}

// fullYear works out year or isoYear from the fields that follow it.
func (p *parsed) fullYear(f field) (y int64, known bool, err error) {
	hundreds, digits := f+century, f+yearOfCentury
	switch y = p.values[f]; {
	case p.given[f] && (p.given[hundreds] && (y < 0 || y/100 != p.values[hundreds]) || p.given[digits] && (y < 0 || y%100 != p.values[digits])):
		return 0, false, errInconsistent
	case p.given[f]:
		return y, true, nil
	case p.given[hundreds] && !p.given[digits]:
		return 0, false, errIncomplete
	case p.given[hundreds]:
		return p.values[hundreds]*100 + p.values[digits], true, nil
	}
	return 1970 + (p.values[digits]+30)%100, p.given[digits], nil
}

// date takes the first set of fields that names a day, and checks all others against it.
func (p *parsed) date() (time.Time, error) {
	y, hasYear, yearErr := p.fullYear(year)
	isoY, hasISOYear, isoErr := p.fullYear(isoYear)
	if err := cmp.Or(yearErr, isoErr); err != nil {
		return time.Time{}, err
	}
	date, ok := Date(y, 1, 1)
	daysAfter := func(start time.Time, n int64) time.Time { return start.AddDate(0, 0, int(n)) }
	sinceSunday, sinceMonday := p.values[weekday], (p.values[weekday]+6)%7
	switch {
	case hasYear && p.given[month] && p.given[day]:
		date, ok = Date(y, p.values[month], p.values[day])
	case hasYear && p.given[dayOfYear]:
		date = daysAfter(date, p.values[dayOfYear]-1)
	case hasYear && p.given[weekFromSunday] && p.given[weekday]:
		date = daysAfter(date, (7-weekday.of(date))%7+(p.values[weekFromSunday]-1)*7+sinceSunday)
	case hasYear && p.given[weekFromMonday] && p.given[weekday]:
		date = daysAfter(date, (8-weekday.of(date))%7+(p.values[weekFromMonday]-1)*7+sinceMonday)
	case hasISOYear && p.given[isoWeek] && p.given[weekday]:
		date, ok = Date(isoY, 1, 4) // always in the first week
		date = daysAfter(date, (p.values[isoWeek]-1)*7+sinceMonday-int64(DaysSinceMonday(date)))
		y = year.of(date)
	default:
		return date, errIncomplete
	}
	ok = ok && year.of(date) == y && checkRange(date.Unix()) == nil &&
		(y >= 0 || !p.given[yearOfCentury]) && (!p.given[isoYearOfCentury] || ISOYear(date) >= 0)
	for f := year; f <= weekday; f++ {
		ok = ok && (!p.given[f] || f.of(date) == p.values[f])
	}
	if !ok {
		return date, errInconsistent
	}
	return date, nil
}
