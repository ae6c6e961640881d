package fill

import (
	"context"
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"lancekeeper/engine/internal/rows"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/state"
)

// probeRows yields rows of the table with which to test a function that has
// failed: first some that have a value, then any. They only help to tell bad rows
// from an outage, so a row that cannot be read is passed over.
func (r *FunctionRun) probeRows(ctx context.Context) iter.Seq[arrow.RecordBatch] {
	const mostFilled, mostUnfilled = 3, 8
	return func(yield func(arrow.RecordBatch) bool) {
		fragments := r.run.Snapshot.Fragments()
		filled := slices.DeleteFunc(slices.Clone(fragments), func(f *pb.Fragment) bool { return !r.column.HasFile(f) })
		found := 0
		for _, f := range spread(filled, 4*mostFilled) {
			if probe := r.probeRowIn(ctx, f, true); probe != nil {
				if found++; !yield(probe) {
					return
				}
			}
			if found == mostFilled {
				break
			}
		}
		for _, f := range spread(fragments, mostUnfilled) {
			if probe := r.probeRowIn(ctx, f, false); probe != nil && !yield(probe) {
				return
			}
		}
	}
}

// spread picks at most n items from all over, the last one first.
func spread[T any](items []T, n int) (picked []T) {
	for at := len(items) - 1; at >= 0; at -= (len(items) + n - 1) / n {
		picked = append(picked, items[at])
	}
	return picked
}

// probeRowIn looks at a fragment's first rows for one with a value, or else at its last rows.
func (r *FunctionRun) probeRowIn(ctx context.Context, fragment *pb.Fragment, withValue bool) arrow.RecordBatch {
	const mostTried = 64
	reader := r.run.Table.ReadFragment(fragment)
	defer func() { _ = reader.Close() }() // read only
	deleted, err := r.run.Table.Deleted(ctx, fragment)
	if err != nil {
		return nil
	}
	b := rows.Batch{Rows: int(min(reader.Rows(), rows.InFirstBatch))}
	if !withValue {
		b.Start = reader.Rows() - int64(b.Rows)
	}
	candidates := rows.All(b.Rows).Minus(state.RowsOf(deleted).Within(b.Start, b.Rows))
	if withValue {
		cursor, err := reader.Cursor(ctx, r.column.Field)
		if err != nil || cursor.Nulls() == file.AllNull {
			return nil
		}
		values, err := cursor.Read(b.Start, b.Rows)
		if err != nil {
			return nil
		}
		candidates = candidates.Minus(rows.Nulls(values))
	}
	var inputs []input
	for _, read := range r.column.Reads {
		cursor, err := reader.Cursor(ctx, read)
		if err != nil {
			return nil
		}
		inputs = append(inputs, input{name: read.Name, source: &rows.Stored{Cursor: cursor}})
	}
	for _, row := range spread(candidates, mostTried) {
		if values, err := recordOf(ctx, inputs, rows.Batch{Start: b.Start + int64(row), Rows: 1}, rows.All(1)); err == nil && r.mayBeCalledWith(values) {
			return r.inputsOf(columnsOf(values, r.column.Arguments))
		}
	}
	return nil
}

// mayBeCalledWith reports whether a row passes the where, and has values in its computed inputs.
func (r *FunctionRun) mayBeCalledWith(row arrow.RecordBatch) bool {
	for _, upstream := range r.column.Upstream {
		if columnsOf(row, []*schema.Field{upstream.Field})[0].NullN() > 0 {
			return false
		}
	}
	if r.column.Filter == nil {
		return true
	}
	verdict, _, err := r.column.Filter.Eval(row)
	return err == nil && verdict.IsValid(0) && verdict.(*array.Boolean).Value(0)
}

func columnsOf(row arrow.RecordBatch, fields []*schema.Field) (columns []arrow.Array) {
	for _, field := range fields {
		columns = append(columns, row.Column(row.Schema().FieldIndices(field.Name)[0]))
	}
	return columns
}
