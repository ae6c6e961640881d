package rows

import (
	"context"
	"errors"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/state"
)

// Each visits a fragment in batches in which these columns fit a budget of bytes.
// The rows that are passed over are not among a batch's Live.
func Each(ctx context.Context, reader *lance.FragmentReader, passedOver *roaring.Bitmap, fields []*schema.Field, budget int64, visit func(Batch, []*Stored) error) error {
	columns, rowBytes, err := open(ctx, reader, fields)
	if err != nil {
		return err
	}
	skipped := state.RowsOf(passedOver)
	for b := (Batch{}); b.Start < reader.Rows(); b.Start += int64(b.Rows) {
		b.Rows = int(min(max(budget/rowBytes, 1), MostInBatch, reader.Rows()-b.Start))
		if b.Rows, err = FitPayloads(b, budget, payloadsOf(columns, budget)); err != nil {
			return err
		}
		b.Live = All(b.Rows).Minus(skipped.Within(b.Start, b.Rows))
		if err := errors.Join(ctx.Err(), visit(b, columns)); err != nil {
			return err
		}
	}
	return nil
}

// open also estimates the bytes of a row.
func open(ctx context.Context, reader *lance.FragmentReader, fields []*schema.Field) (columns []*Stored, rowBytes int64, _ error) {
	for _, field := range fields {
		cursor, err := reader.Cursor(ctx, field)
		if err != nil {
			return nil, 0, err
		}
		columns, rowBytes = append(columns, &Stored{Cursor: cursor}), rowBytes+cursor.RowBytes()
	}
	return columns, rowBytes + 1, nil
}

func payloadsOf(columns []*Stored, unknown int64) func(Batch) (int64, error) {
	return func(b Batch) (total int64, _ error) {
		for _, column := range columns {
			bytes, err := column.PayloadBytes(b, unknown)
			if total += bytes; err != nil {
				return 0, err
			}
		}
		return total, nil
	}
}

// Record returns some rows of a batch, with the columns that Each has opened for these fields.
func Record(ctx context.Context, b Batch, set Set, fields []*schema.Field, columns []*Stored) (_ arrow.RecordBatch, err error) {
	names, values := make([]arrow.Field, len(fields)), make([]arrow.Array, len(fields))
	for i, column := range columns {
		if values[i], err = column.Take(ctx, b, set); err != nil {
			return nil, err
		}
		names[i] = arrow.Field{Name: fields[i].Name, Type: values[i].DataType(), Nullable: true}
	}
	return array.NewRecordBatch(arrow.NewSchema(names, nil), values, int64(len(set))), nil
}
