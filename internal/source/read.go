package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/lance/schema"
)

const maxBatchRows = 1 << 16

// Column asks for a column of the source as the values of a field.
type Column struct {
	Name string
	As   *schema.Field
	// IsKey says that rows are matched by it, so that it converts as keys do.
	IsKey bool
	// dateOrder is set while an order is on trial.
	dateOrder string
}

// Read streams columns in the source's order, in batches of at most 65,536 rows
// and about batchBytes. Each array has the type As.ValueType(), with a cell in
// place of each blob, and stays valid. A null is an error where As allows none.
// If the source has changed since Open, Read fails, at the latest as it ends.
func (s *Source) Read(ctx context.Context, columns []Column, batchBytes int64, visit func(values []arrow.Array) error) error {
	var visitErr error
	err := s.read(ctx, columns, batchBytes, func(values []arrow.Array) error {
		visitErr = visit(values)
		return visitErr
	})
	if err == nil || visitErr != nil {
		return visitErr
	}
	return fmt.Errorf("%s: %w", s.location, err)
}

func (s *Source) read(ctx context.Context, columns []Column, batchBytes int64, visit func(values []arrow.Array) error) error {
	if len(columns) == 0 {
		return errors.New("no columns to read")
	}
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	indexes, err := s.indexes(names)
	if err != nil {
		return err
	}
	// The cap keeps a batch well within 32-bit offsets.
	batchBytes = min(max(batchBytes, 1), 1<<30)
	var row int64
	return s.format.scan(ctx, indexes, batchBytes, func(raw []rawColumn) error {
		for start, total := 0, raw[0].values.Len(); start < total; {
			if err := ctx.Err(); err != nil {
				return err
			}
			values, err := s.convertRows(ctx, raw, columns, start, batchBytes, row)
			if err != nil {
				return err
			}
			start, row = start+values[0].Len(), row+int64(values[0].Len())
			if err := visit(values); err != nil {
				return err
			}
		}
		return nil
	})
}

// try reads a column only to see whether it converts.
func (s *Source) try(ctx context.Context, c Column) error {
	return s.read(ctx, []Column{c}, 1<<20, func([]arrow.Array) error { return nil })
}

// convertRows converts one batch from start on, which is the source's row firstRow.
func (s *Source) convertRows(ctx context.Context, raw []rawColumn, columns []Column, start int, batchBytes, firstRow int64) ([]arrow.Array, error) {
	values := make([]arrow.Array, len(raw))
	return values, guard(func() (err error) {
		n := min(raw[0].values.Len()-start, maxBatchRows)
		for n > 1 && batchSize(raw, start, start+n) > batchBytes+batchBytes/4 {
			n /= 2
		}
		for i, column := range raw {
			column.values = array.NewSlice(column.values, int64(start), int64(start+n))
			values[i], err = s.convertColumn(column, columns[i], firstRow)
			if errors.Is(err, errNoOrder) {
				if s.dateOrders[columns[i].Name], err = s.findDateOrder(ctx, columns[i], err); err == nil {
					values[i], err = s.convertColumn(column, columns[i], firstRow)
				}
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *Source) convertColumn(raw rawColumn, to Column, firstRow int64) (arrow.Array, error) {
	to.dateOrder = cmp.Or(to.dateOrder, s.options.DateOrder, s.dateOrders[to.Name])
	values, err := convert(raw, to)
	if bad, ok := errors.AsType[valueError](err); ok {
		return nil, inputErrorf("%s, column %q: %w", s.Place(firstRow+int64(bad.row)), to.Name, bad.cause)
	} else if err != nil {
		return nil, fmt.Errorf("column %q: %w", to.Name, err)
	}
	return values, nil
}

func batchSize(raw []rawColumn, from, to int) (size int64) {
	for _, column := range raw {
		size += arrays.Size(column.values, from, to)
	}
	return size
}

// nextBatchRows sizes the batches of a format that is read by rows, not bytes. They
// start at one row and grow in steps, as the size of a value is not known beforehand.
func nextBatchRows(last []rawColumn, batchBytes int64) int {
	if last == nil {
		return 1
	}
	rows := last[0].values.Len()
	fitting := batchBytes * int64(rows) / max(batchSize(last, 0, rows), 1)
	return int(max(1, min(fitting, 8*int64(rows), maxBatchRows)))
}
