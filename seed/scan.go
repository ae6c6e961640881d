package seed

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/lance"
)

// Larger batches only cost allocations and cache misses.
const mostBatchRows = 1 << 12

// valueReader reads the values that a zone map indexes, in batches of about a
// given number of bytes.
type valueReader struct {
	cursor    *lance.Cursor
	depth     int
	rows      int64
	batchRows int64
}

func newValueReader(ctx context.Context, r *lance.FragmentReader, z lance.ZoneMap, batchBytes int64) (*valueReader, error) {
	field := z.Path[len(z.Path)-1]
	for _, parent := range slices.Backward(z.Path[:len(z.Path)-1]) {
		pruned := *parent
		pruned.Children = append(pruned.Children[:0:0], field)
		field = &pruned
	}
	cursor, err := r.Cursor(ctx, field)
	if err != nil {
		return nil, err
	}
	return &valueReader{cursor, len(z.Path) - 1, r.Rows(), min(max(batchBytes/cursor.RowBytes(), 1), mostBatchRows)}, nil
}

func (v *valueReader) read(ctx context.Context, start int64) (arrow.Array, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	values, err := v.cursor.Read(start, int(min(v.batchRows, v.rows-start)))
	if err != nil {
		return nil, err
	}
	for range v.depth {
		values = onlyMember(values.(*array.Struct))
	}
	return values, nil
}

// onlyMember is null wherever its struct is.
func onlyMember(parent *array.Struct) arrow.Array {
	if parent.NullN() == 0 {
		return parent.Field(0)
	}
	return arrays.Mask(parent.Field(0), parent.IsNull)
}

// Scan returns a fragment's summary from the column's data.
func Scan(ctx context.Context, r *lance.FragmentReader, z lance.ZoneMap, batchBytes int64) (Summary, error) {
	reader, err := newValueReader(ctx, r, z, batchBytes)
	if err != nil {
		return Summary{}, err
	}
	s := newSummarizer(z.Type, z.RowsPerZone)
	for start := int64(0); start < reader.rows; start += reader.batchRows {
		values, err := reader.read(ctx, start)
		if err != nil {
			return Summary{}, err
		}
		s.observe(values)
	}
	return s.finish(), nil
}

// Check compares the given rows of a fragment with its summary, and calls
// misread for each that some indexed filter would get wrong.
func (s Summary) Check(ctx context.Context, r *lance.FragmentReader, z lance.ZoneMap, batchBytes int64,
	rows *roaring.Bitmap, misread func(offset uint32, problem string),
) error {
	reader, err := newValueReader(ctx, r, z, batchBytes)
	if err != nil {
		return err
	}
	order := orderingOf(z.Type)
	ahead, open := s.zones, []zone(nil) // zones may overlap in a stale index
	for it := rows.Iterator(); it.HasNext(); {
		start := int64(it.PeekNext())
		values, err := reader.read(ctx, start)
		if err != nil {
			return err
		}
		value := func(int) bound { return bound{} }
		if order != nil && values.NullN() < values.Len() {
			value = arrays.RawValues(values)
		}
		for it.HasNext() && int64(it.PeekNext()) < start+int64(values.Len()) {
			offset := it.Next()
			for ; len(ahead) > 0 && ahead[0].start <= uint64(offset); ahead = ahead[1:] {
				open = append(open, ahead[0])
			}
			open = slices.DeleteFunc(open, func(z zone) bool { return z.end() <= uint64(offset) })
			var v bound
			if row := int(int64(offset) - start); values.IsValid(row) {
				v = value(row)
			}
			if problem := s.problemWith(offset, v, open, order); problem != "" {
				misread(offset, problem)
			}
		}
	}
	return nil
}

// problemWith reads a nil value as null.
func (s Summary) problemWith(offset uint32, v bound, zones []zone, order *ordering) string {
	switch {
	case len(zones) == 0:
		return "it is in no zone"
	case s.nulls != nil && v == nil && !s.nulls.Contains(offset):
		return "it is null, but not listed as null"
	case s.nulls != nil && v != nil && s.nulls.Contains(offset):
		return "it has a value, but is listed as null"
	case !slices.ContainsFunc(zones, func(z zone) bool { return z.admits(v, order) }):
		return "its zone's statistics rule its value out"
	}
	return ""
}

func (z zone) admits(v bound, order *ordering) bool {
	switch {
	case v == nil:
		return z.nulls > 0
	case order != nil && order.holdsNaN(v):
		if isNegative(v) {
			return z.lacksSigns || z.negativeNaNs > 0
		}
		return z.nans > z.negativeNaNs
	case z.min == nil || z.max == nil:
		return z.hasOrderedValues()
	}
	return order.compare(z.min, v) <= 0 && order.compare(v, z.max) <= 0
}
