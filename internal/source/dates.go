package source

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// The orders in which a date such as 01/02/2024 may be read.
const (
	DayFirst   = "dmy"
	MonthFirst = "mdy"
)

const (
	weekdayPattern = `(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?`
	partPattern    = `(\d+|\pL\pL\pL+)(?:st|nd|rd|th)?([-/.]|[.,]? )`
	zonePattern    = ` ?([Zz]|UTC|GMT|[-+]\d\d(?::?\d\d)?)?`
)

var momentText = regexp.MustCompile(`^` + weekdayPattern + partPattern + partPattern + `(\d+)(?:(?:[Tt ]|, )` + clockPattern + zonePattern + `)?$`)

var (
	errNoDate    = errors.New("is not a date such as 2024-01-31, 31/01/2024 13:45 or Jan 31, 2024")
	errShortYear = errors.New("has a year of two digits, which tells neither its century nor which part is the year; write years in full")
	// errNoOrder has the column's order worked out, and the batch converted again.
	errNoOrder = errors.New("may have the day or the month first")
)

// parseMoment reads a date with an optional time. Its errors continue a sentence about the text.
func parseMoment(text, order string) (moment, error) {
	parts := momentText.FindStringSubmatch(text)
	if parts == nil {
		return moment{}, errNoDate
	}
	date, err := dateOf(parts[1], parts[3], parts[5], parts[2], parts[4], order)
	m, ok := clockOf(parts[6:])
	zone := parts[len(parts)-1]
	m.seconds, m.hasZone = m.seconds+date.Unix(), zone != ""
	if m.hasZone && (zone[0] == '+' || zone[0] == '-') {
		hours, minutes := digitsValue(zone[1:3]), digitsValue(strings.TrimPrefix(zone[3:], ":"))
		offset := int64(hours*3600 + minutes*60)
		if zone[0] == '-' {
			offset = -offset
		}
		m.seconds, ok = m.seconds-offset, ok && hours < 24 && minutes < 60
	}
	if !ok {
		return m, errNoDate
	}
	return m, err
}

// dateOf takes a date's three parts, and the two separators between them.
func dateOf(first, second, third, afterFirst, afterSecond, order string) (time.Time, error) {
	year, month, dayOfMonth := third, second, first
	isNumeric := countDigits(first) > 0 && countDigits(second) > 0
	isYearFirst := countDigits(first) == 4
	switch {
	case isNumeric && (afterFirst == " " || afterFirst == ", " || afterFirst != afterSecond && !isYearFirst),
		isYearFirst && afterFirst == "." && len(second)+len(third) < 4: // a version, such as 2024.1.2
		return time.Time{}, errNoDate
	case isYearFirst:
		year, dayOfMonth = first, third
	case countDigits(first) == 0, isNumeric && order == MonthFirst:
		month, dayOfMonth = first, second
	}
	number := monthNumber(month)
	date := time.Date(digitsValue(year), number, digitsValue(dayOfMonth), 0, 0, 0, 0, time.UTC)
	switch {
	case len(year) == 2 && number > 0:
		return date, errShortYear
	case len(year) != 4 || len(dayOfMonth) > 2:
		return date, errNoDate
	case isNumeric && !isYearFirst && order == "" && digitsValue(first) != digitsValue(second):
		return date, errNoOrder
	case number == 0 && !isNumeric:
		return date, fmt.Errorf("has the month %q, but only English names are read; write the month as a number", month)
	case date.Month() != number && isNumeric && !isYearFirst && order != "":
		return date, fmt.Errorf("is no date in the order %s", order)
	case date.Month() != number:
		return date, errors.New("is no day of the calendar")
	}
	return date, nil
}

// monthNumber takes digits, or the start of an English name. It returns 0 for anything else.
func monthNumber(text string) time.Month {
	if countDigits(text) > 0 && len(text) <= 2 {
		return time.Month(digitsValue(text))
	}
	for month := time.January; month <= time.December; month++ {
		if name := month.String(); len(text) <= len(name) && strings.EqualFold(name[:len(text)], text) {
			return month
		}
	}
	return 0
}

// parseInAnyOrder is for telling dates from other text.
func parseInAnyOrder(text string) (m moment, err error) {
	if m, err = parseMoment(text, DayFirst); err == nil || errors.Is(err, errNoDate) {
		return m, err
	}
	if other, otherErr := parseMoment(text, MonthFirst); otherErr == nil {
		return other, nil
	}
	return m, err
}

// findDateOrder returns the only order in which all of a column reads. doubt names
// the first date that depends on it.
func (s *Source) findDateOrder(ctx context.Context, c Column, doubt error) (string, error) {
	c.dateOrder = DayFirst
	withDay := s.try(ctx, c)
	c.dateOrder = MonthFirst
	withMonth := s.try(ctx, c)
	for _, err := range []error{withDay, withMonth} {
		if err != nil && !errors.Is(err, ErrInput) {
			return "", err
		}
	}
	switch {
	case withDay == nil && withMonth == nil:
		return "", fmt.Errorf("%w, and both orders fit every row; state it with --date-order %s or --date-order %s", doubt, DayFirst, MonthFirst)
	case withDay == nil:
		return DayFirst, nil
	case withMonth == nil:
		return MonthFirst, nil
	case withDay.Error() == withMonth.Error():
		return "", withDay
	}
	return "", inputErrorf("the dates read in neither order. With the day first: %w. With the month first: %w", withDay, withMonth)
}
