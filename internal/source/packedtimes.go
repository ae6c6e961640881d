package source

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/lance/schema"
)

// This file has the times that come in parts: Spark's INT96 and SQL's INTERVAL.

// errFarDate is the failure of an INT96 that lies beyond a count of nanoseconds.
var errFarDate = errors.New("nanoseconds reach only from 1677 to 2262")

// addInt96 takes the nanoseconds of a day, and the day's Julian number.
func (b *builder) addInt96(value []byte) error {
	const julian1970 = 2_440_588
	clock, days := time.Duration(le.Uint64(value)), int64(int32(le.Uint32(value[8:])))-julian1970
	kind, unit := timeKindOf(b.dataType)
	at := time.Unix(days*int64(day/time.Second), int64(clock)).UTC()
	switch {
	case kind != instant:
		return b.refuse("an INT96, which is a timestamp in UTC,")
	case clock < 0 || clock >= day:
		return errors.New("the INT96 timestamp has overflowed in its writer, or is damaged")
	case b.addTime(at.Unix(), time.Second, clock%time.Second):
		return nil
	case unit == time.Nanosecond:
		return fmt.Errorf("%w: %w", b.misfit(at), errFarDate)
	}
	return b.misfit(at)
}

// fitInt96 gives a column microseconds if it needs their range, as for 9999-12-31.
func (s *Source) fitInt96(ctx context.Context, column int, f *schema.Field) error {
	if _, known := s.hasFarDates[column]; !known {
		err := s.try(ctx, Column{Name: s.format.names()[column], As: f})
		if err != nil && !errors.Is(err, errFarDate) {
			return err
		}
		s.hasFarDates[column] = err != nil
	}
	if s.hasFarDates[column] {
		useMicroseconds(f)
	}
	return nil
}

func useMicroseconds(f *schema.Field) {
	f.LogicalType = strings.Replace(f.LogicalType, "timestamp:ns:", "timestamp:us:", 1)
	for _, child := range f.Children {
		useMicroseconds(child)
	}
}

// addParquetInterval takes months, days and milliseconds.
func (b *builder) addParquetInterval(value []byte) error {
	return b.addInterval(int64(le.Uint32(value)), int64(le.Uint32(value[4:])), time.Duration(le.Uint32(value[8:]))*time.Millisecond)
}

// addInterval counts a day as 24 hours, as SQL does when it subtracts timestamps.
func (b *builder) addInterval(months, days int64, rest time.Duration) error {
	seconds, fraction := days*int64(day/time.Second)+int64(rest/time.Second), rest%time.Second
	if fraction < 0 {
		seconds, fraction = seconds-1, fraction+time.Second
	}
	switch {
	case b.id != arrow.DURATION:
		return b.refuse("an interval")
	case months != 0:
		return errors.New("the interval has months, which have no fixed length, and Lance has no type for it; write it as text, or in days")
	case !b.addTime(seconds, time.Second, fraction):
		return b.misfit(fmt.Sprintf("%d days and %s", days, rest))
	}
	return nil
}
