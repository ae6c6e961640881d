package calendar

import (
	"math"
	"strings"
)

// ParseTimestamp reads text as a cast to a timestamp does. Text that names no
// zone of its own is wall time in z.
func ParseTimestamp(text string, z *Zone) (Instant, error) {
	s := scanner{rest: text}
	year := s.number(4, 4)
	s.require(s.skip("-"))
	month := s.number(2, 2)
	s.require(s.skip("-"))
	date, ok := Date(year, month, s.number(2, 2))
	s.require(ok)
	var wall Instant
	if s.rest != "" {
		s.require(s.skipFolded("T") || s.skip(" "))
		wall = s.isoClock()
	}
	if s.rest == "Z" || s.rest == "z" {
		z = UTC
	} else if s.rest != "" {
		s.skipSpace()
		z = FindZone(s.rest)
	}
	if s.failed || z == nil {
		return wall, unreadable(text, "a timestamp")
	}
	wall.Seconds += date.Unix()
	return z.Resolve(wall)
}

// isoClock reads 10:30:45.5, or 103045.
func (s *scanner) isoClock() Instant {
	if s.digitsAhead() == 6 {
		// LanceDB takes a digit in the eighth place for part of the clock, which rules out 103045+01.
		s.require(len(s.rest) < 8 || s.rest[7]-'0' > 9)
		return s.clock(s.number(2, 2), s.number(2, 2), s.number(2, 2), 0)
	}
	hour := s.number(2, 2)
	s.require(s.skip(":"))
	minute := s.number(2, 2)
	s.require(s.skip(":"))
	second, nanos := s.number(2, 2), int64(0)
	if s.skip(".") {
		nanos = s.nanos()
	}
	return s.clock(hour, minute, second, nanos)
}

func (s *scanner) clock(hour, minute, second, nanos int64) Instant {
	s.require(hour < 24 && minute < 60 && second <= 60)
	return clockOf(hour, minute, second, nanos)
}

func clockOf(hour, minute, second, nanos int64) Instant {
	if second == 60 {
		second, nanos = 59, nanos+1e9
	}
	return Instant{hour*3600 + minute*60 + second, nanos}
}

// ParseDate reads text as a cast to a date does, and returns the days since 1970.
func ParseDate(text string) (int64, error) {
	s := scanner{rest: text}
	var year, month, day int64
	switch sign := s.sign(); {
	case sign != 0:
		part := func() int64 {
			s.require(s.skip("-"))
			s.skip("+")
			return s.number(1, math.MaxInt)
		}
		year, month, day = sign*s.number(4, math.MaxInt), part(), part()
	case len(text) > len("2006-01-02"):
		at, err := ParseTimestamp(text, UTC)
		return at.Day(), err
	case s.digitsAhead() == len("20060102"):
		year, month, day = s.number(4, 4), s.number(2, 2), s.number(2, 2)
	default:
		part := func() int64 {
			s.require(s.skip("-"))
			return s.number(1, 2)
		}
		year, month, day = s.number(4, 4), part(), part()
		if s.digitsAhead() == 0 { // LanceDB overlooks what follows the day, up to another digit
			s.rest = strings.TrimLeftFunc(s.rest, func(r rune) bool { return r < '0' || r > '9' })
		}
	}
	date, ok := Date(year, month, day)
	if !ok || !s.done() {
		return 0, unreadable(text, "a date")
	}
	return date.Unix() / SecondsPerDay, nil
}

// ParseClock reads text as a cast to a time of day does, and returns the nanoseconds since midnight.
func ParseClock(text string) (int64, error) {
	s := scanner{rest: text}
	hour := s.number(1, 2)
	s.require(s.skip(":"))
	minute, second, nanos := s.number(2, 2), int64(0), int64(0)
	if s.skip(":") {
		if second = s.number(2, 2); s.skip(".") {
			nanos = s.nanos()
		}
	}
	if morning := s.skipFolded(" AM"); morning || s.skipFolded(" PM") {
		s.require(1 <= hour && hour <= 12)
		if hour %= 12; !morning {
			hour += 12
		}
	}
	at := s.clock(hour, minute, second, nanos)
	if !s.done() {
		return 0, unreadable(text, "a time of day")
	}
	return at.Seconds*1e9 + at.Nanos, nil
}
