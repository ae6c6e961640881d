package kernel

import (
	"errors"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/calendar"
)

const (
	// numberBytes is the size of the widest Number.
	numberBytes = 8
	// maxRange is the most items in one range.
	maxRange = MaxGrowth / numberBytes
)

var errZeroStep = errors.New("the step of a range is 0")

// generateLists computes the rows of r that are not null; write appends a row's items to dst.
func generateLists[T Number](r *result, write func(dst []T, row int) ([]T, error)) arrow.Array {
	var items []T
	ends := make([]int64, r.Rows+1)
	for row := range r.Rows {
		if r.valid.has(row) {
			switch grown, err := write(items, row); {
			case err != nil:
				r.fail(row, err)
			case len(grown) > r.growth()/numberBytes:
				r.fail(row, ErrFull)
			default:
				items = grown
			}
		}
		ends[row+1] = int64(len(items))
	}
	flat := &result{Call: &Call{Rows: len(items), Type: itemType(r.Type)}}
	return finishLists(r, flat.finish(nil, arrow.GetBytes(items)), ends)
}

// Range counts from a start by a step towards a stop, which inclusive admits.
func Range(inclusive bool) Func {
	return func(c *Call) arrow.Array {
		starts, stops, steps := Read[int64](c.Args[0]), Read[int64](c.Args[1]), Read[int64](c.Args[2])
		return generateLists(c.strict(), func(dst []int64, row int) ([]int64, error) {
			start, stop, step := starts(row), stops(row), steps(row)
			// Unsigned, these hold the distance between any two integers.
			distance, stride := uint64(stop-start), uint64(step)
			switch {
			case step == 0:
				return nil, errZeroStep
			case start == stop && !inclusive, start != stop && (start < stop) != (step > 0):
				return dst, nil
			case step < 0:
				distance, stride = -distance, -stride
			}
			if !inclusive {
				distance--
			}
			if distance/stride >= maxRange {
				return nil, ErrTooLong
			}
			count := int64(distance/stride) + 1
			if len(dst)+int(count) > maxBatchGrowth/numberBytes {
				return nil, ErrFull
			}
			for i := range count {
				dst = append(dst, start+i*step)
			}
			return dst, nil
		})
	}
}

// DateRange is Range for dates and an interval. Without inclusive, it ends a whole step before the stop.
func DateRange(inclusive bool) Func {
	forward, back := shifter(arrow.FixedWidthTypes.Date32, 1), shifter(arrow.FixedWidthTypes.Date32, -1)
	return func(c *Call) arrow.Array {
		starts, stops, steps := Read[int32](c.Args[0]), Read[int32](c.Args[1]), Read[PackedInterval](c.Args[2])
		return generateLists(c.strict(), func(dst []int32, row int) (_ []int32, err error) {
			day, last, step := int64(starts(row)), int64(stops(row)), UnpackInterval(steps(row))
			if step.Months == 0 && step.Days == 0 {
				return nil, errors.New("the step of a range of dates is less than a day")
			}
			if !inclusive {
				if last, err = back(last, step); err != nil {
					return nil, err
				}
			}
			falling, full := step.Months < 0 || step.Days < 0, len(dst)+maxRange
			for ; err == nil && (day == last || (day > last) == falling); day, err = forward(day, step) {
				if len(dst) == full {
					return nil, ErrTooLong
				}
				dst = append(dst, int32(day))
			}
			return dst, nil
		})
	}
}

// TimeRange is Range for timestamps of type t and an interval. It ends before a time that has no successor.
func TimeRange(t arrow.DataType, inclusive bool) Func {
	forward := shifter(t, 1)
	return func(c *Call) arrow.Array {
		starts, stops, steps := Read[int64](c.Args[0]), Read[int64](c.Args[1]), Read[PackedInterval](c.Args[2])
		return generateLists(c.strict(), func(dst []int64, row int) ([]int64, error) {
			at, stop, step := starts(row), stops(row), UnpackInterval(steps(row))
			if step == (calendar.Interval{}) {
				return nil, errZeroStep
			}
			next, err := forward(at, step)
			if err != nil {
				return nil, err
			}
			falling, full := next < at, len(dst)+maxRange
			for ; err == nil && (at == stop && inclusive || at != stop && (at > stop) == falling); next, err = forward(at, step) {
				if len(dst) == full {
					return nil, ErrTooLong
				}
				dst, at = append(dst, at), next
			}
			return dst, nil
		})
	}
}
