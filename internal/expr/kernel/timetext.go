package kernel

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/calendar"
)

// readings returns the function that tells what a date, time or timestamp shows.
func readings(t arrow.DataType) func(v int64) (calendar.Reading, error) {
	if isClock(t) {
		per := ticksPerSecond(t)
		return func(v int64) (calendar.Reading, error) {
			seconds, nanos := int64(uint32(v/per)), v%per*(1e9/per) // LanceDB drops the high bits
			if seconds >= calendar.SecondsPerDay || nanos < 0 {
				return calendar.Reading{}, calendar.ErrRange
			}
			return calendar.Reading{Wall: time.Unix(seconds, nanos).UTC(), Parts: calendar.HasClock}, nil
		}
	}
	z, instant, parts := ZoneOf(t), instants(t), calendar.HasDate|calendar.HasClock
	if isZoned(t) {
		parts |= calendar.HasOffset
	}
	return func(v int64) (calendar.Reading, error) {
		at, err := instant(v)
		return calendar.Reading{Wall: z.Wall(at), Offset: z.Offset(at), Parts: parts}, err
	}
}

func appendTicks(f func(dst []byte, v int64) ([]byte, error)) Func {
	return func(c *Call) arrow.Array {
		read := readTicks(c.Args[0])
		return buildText(c.strict(), func(dst []byte, row int) ([]byte, error) { return f(dst, read(row)) })
	}
}

// timeToText returns the cast from a temporal type to text, or nil.
func timeToText(from arrow.DataType) Func {
	var plain, withOffset *calendar.Format
	switch id := from.ID(); {
	case id == arrow.INTERVAL_MONTH_DAY_NANO:
		return Append1(func(dst []byte, p PackedInterval) ([]byte, error) { return UnpackInterval(p).Append(dst), nil })
	case id == arrow.DURATION:
		per := ticksPerSecond(from)
		return appendTicks(func(dst []byte, v int64) ([]byte, error) { return calendar.AppendDuration(dst, v, per, false), nil })
	case id == arrow.DATE32:
		plain = calendar.Compile("%F")
	case isClock(from):
		plain = calendar.Compile("%T%.f")
	case isZoned(from) && ZoneOf(from) != nil:
		plain, withOffset = calendar.Compile("%FT%T%.fZ"), calendar.Compile("%FT%T%.f%:z")
	case id == arrow.DATE64, id == arrow.TIMESTAMP && !isZoned(from):
		plain = calendar.Compile("%FT%T%.f")
	default:
		return nil
	}
	reading := readings(from)
	return appendTicks(func(dst []byte, v int64) ([]byte, error) {
		switch r, err := reading(v); {
		case err != nil:
			return dst, err
		case r.Offset != 0:
			return withOffset.Append(dst, r)
		default:
			return plain.Append(dst, r)
		}
	})
}

// maxFormatBytes bounds a format that comes from a row, as its compiled form is many times larger.
const maxFormatBytes = 1 << 16

// formats reads a column of formats, compiling one only when it differs from the row before.
func formats(a arrow.Array) func(row int) (*calendar.Format, error) {
	read := Read[string](a)
	var text string
	var compiled *calendar.Format
	return func(row int) (*calendar.Format, error) {
		switch next := read(row); {
		case IsNull(a, row): // LanceDB reads whatever lies under the null
			return nil, fmt.Errorf("%w: a null in a column of formats", ErrUnsupported)
		case len(next) > maxFormatBytes:
			return nil, fmt.Errorf("%w: a format of more than %d bytes", ErrUnsupported, maxFormatBytes)
		case compiled == nil || next != text:
			text, compiled = next, calendar.Compile(next)
		}
		return compiled, nil
	}
}

// FormatTime is to_char for a value of type t and a format.
func FormatTime(t arrow.DataType) Func {
	reading, per := readings(t), ticksPerSecond(t)
	return func(c *Call) arrow.Array {
		read := readTicks(c.Args[0])
		if t.ID() == arrow.DURATION {
			style := Read[string](c.Args[1])
			return buildText(c.strict(), func(dst []byte, row int) ([]byte, error) {
				iso := len(style(row)) == len("ISO8601") && strings.EqualFold(style(row), "ISO8601")
				return calendar.AppendDuration(dst, read(row), per, iso), nil
			})
		}
		formatOf := formats(c.Args[1])
		return buildText(c.strict(), func(dst []byte, row int) ([]byte, error) {
			r, rangeErr := reading(read(row))
			format, formatErr := formatOf(row)
			if err := errors.Join(rangeErr, formatErr); err != nil {
				return dst, err
			}
			return format.Append(dst, r)
		})
	}
}

// ParseTime is to_date, to_time or to_timestamp, by the type to, for a text and
// any number of formats. The first format that fits counts.
func ParseTime(to arrow.DataType) Func {
	parse := parserOf(to)
	return func(c *Call) arrow.Array {
		text, r := Read[string](c.Args[0]), &result{c, validity(c.Rows, c.Args[0])}
		if len(c.Args) == 1 {
			return buildTicks(r, func(row int) (int64, error) { return parse(text(row), nil) })
		}
		var candidates []func(int) (*calendar.Format, error)
		for _, a := range c.Args[1:] {
			candidates = append(candidates, formats(a))
		}
		return buildTicks(r, func(row int) (v int64, err error) {
			for _, formatOf := range candidates {
				var format *calendar.Format
				if format, err = formatOf(row); err != nil {
					break
				}
				if v, err = parse(text(row), format); err == nil {
					break
				}
			}
			return v, err
		})
	}
}

// parserOf returns a function that takes a nil format for ISO 8601. Unlike casts, these truncate toward 1970.
func parserOf(to arrow.DataType) func(text string, format *calendar.Format) (int64, error) {
	if isClock(to) {
		return func(text string, format *calendar.Format) (int64, error) { return format.ParseClock(text) }
	}
	date, per, divisor := isDate(to), int64(1e9), 1e9/ticksPerSecond(to)
	if date {
		per, divisor = 1000, millisPerDay
	}
	return func(text string, format *calendar.Format) (v int64, err error) {
		var at calendar.Instant
		switch {
		case format != nil:
			at, err = format.ParseTimestamp(text)
		case date:
			return calendar.ParseDate(text)
		default:
			at, err = calendar.ParseTimestamp(text, calendar.UTC)
		}
		if err == nil {
			v, err = at.Ticks(per)
		}
		return v / divisor, err
	}
}
