package mark

import (
	"cmp"
	"context"
	"fmt"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/engine/internal/rows"
	"lancekeeper/internal/arrays"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/state"
)

// markFragment writes the target's columns again, with the matching rows marked.
func (m *marking) markFragment(ctx context.Context, t target, head *lance.Snapshot, f *pb.Fragment) (part, error) {
	result, table := part{source: t.sourceOf(f)}, m.pass.Table
	reader := table.ReadFragment(f)
	defer func() { _ = reader.Close() }() // read only
	deleted, err := table.Deleted(ctx, f)
	if err != nil {
		return result, err
	}
	matching, err := m.matchingRows(ctx, t, reader, deleted)
	if result.rows = matching.Count(); err != nil || result.rows == 0 {
		return result, err
	}
	version, err := head.FileVersion()
	if err != nil {
		return result, err
	}
	w, err := table.CreateDataFile(ctx, version)
	if err != nil {
		return result, err
	}
	defer w.Abort()
	for _, field := range t.writes {
		writer, err := w.AddColumn(field)
		if err != nil {
			return result, err
		}
		err = rows.Each(ctx, reader, deleted, []*schema.Field{field}, m.pass.Pool.BatchBytes, func(b rows.Batch, columns []*rows.Stored) error {
			marked := rows.Set(matching.Within(b.Start, b.Rows))
			// No row has the fingerprint 0, and a null one would count as current under adopt: trust.
			marks := arrays.Nulls(t.column.Type, len(marked))
			if field == t.column.Fingerprints {
				marks = arrays.Zeros(arrow.PrimitiveTypes.Int64, len(marked))
			}
			values, err := columns[0].Patched(ctx, b, b.Live, marked, marks)
			if err != nil {
				return err
			}
			return writer.AppendLive(values, b.Live)
		})
		if err != nil {
			return result, err
		}
	}
	result.file, err = w.Finish()
	return result, err
}

func (m *marking) matchingRows(ctx context.Context, t target, reader *lance.FragmentReader, deleted *roaring.Bitmap) (state.Rows, error) {
	matching, err := m.rowsWhere(ctx, t.filter, reader, deleted, func(err error) error {
		return fmt.Errorf("%w %q: its where %q: %w", ErrRefused, m.name, m.where, err)
	})
	if err != nil {
		return state.Rows{}, err
	}
	// A row on which the function's where fails is outside it.
	inScope, err := m.rowsWhere(ctx, t.scope, reader, deleted, func(error) error { return nil })
	return state.RowsOf(roaring.And(matching, inScope)), err
}

// rowsWhere returns the live rows for which a condition is true. It stops if failed,
// which gets a row's error, returns one.
func (m *marking) rowsWhere(ctx context.Context, c condition, reader *lance.FragmentReader, deleted *roaring.Bitmap, failed func(error) error) (*roaring.Bitmap, error) {
	if c.expr == nil {
		return roaring.Flip(deleted, 0, uint64(reader.Rows())), nil
	}
	matching := roaring.New()
	return matching, rows.Each(ctx, reader, deleted, c.reads, m.pass.Pool.BatchBytes, func(b rows.Batch, columns []*rows.Stored) error {
		inputs, err := rows.Record(ctx, b, b.Live, c.reads, columns)
		if err != nil {
			return err
		}
		verdicts, rowErrors, err := c.expr.Eval(inputs)
		if err != nil {
			return cmp.Or(failed(err), err)
		}
		if len(rowErrors) > 0 {
			err = failed(rowErrors[0].Err)
		}
		for _, row := range b.Live.At(rows.True(verdicts)) {
			matching.Add(uint32(b.Start) + uint32(row))
		}
		return err
	})
}
