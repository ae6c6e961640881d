package engine

import (
	"context"
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/state"
)

// witnesses yields rows of the table with which to test a function that has
// failed: first some that have a value, then any. It is all for a better guess,
// so a row that cannot be read is passed over.
func (r *functionRun) witnesses(ctx context.Context) iter.Seq[arrow.RecordBatch] {
	const mostFilled, mostUnfilled = 3, 8
	return func(yield func(arrow.RecordBatch) bool) {
		fragments := r.pass.snapshot.Fragments()
		filled := slices.DeleteFunc(slices.Clone(fragments), func(f *pb.Fragment) bool { return !r.column.HasFile(f) })
		found := 0
		for _, f := range spread(filled, 4*mostFilled) {
			if witness := r.witnessIn(ctx, f, true); witness != nil {
				if found++; !yield(witness) {
					return
				}
			}
			if found == mostFilled {
				break
			}
		}
		for _, f := range spread(fragments, mostUnfilled) {
			if witness := r.witnessIn(ctx, f, false); witness != nil && !yield(witness) {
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

// witnessIn looks at a fragment's first rows for one with a value, or else at its last rows.
func (r *functionRun) witnessIn(ctx context.Context, fragment *pb.Fragment, withValue bool) arrow.RecordBatch {
	const mostTried = 64
	reader := r.pass.table.ReadFragment(fragment)
	defer func() { _ = reader.Close() }() // read only
	deleted, err := r.pass.table.Deleted(ctx, fragment)
	if err != nil {
		return nil
	}
	b := batch{rows: int(min(reader.Rows(), firstBatchRows))}
	if !withValue {
		b.start = reader.Rows() - int64(b.rows)
	}
	rows := allRows(b.rows).minus(state.RowsOf(deleted).Within(b.start, b.rows))
	if withValue {
		cursor, err := reader.Cursor(ctx, r.column.Field)
		if err != nil || cursor.Nulls() == file.AllNull {
			return nil
		}
		values, err := cursor.Read(b.start, b.rows)
		if err != nil {
			return nil
		}
		rows = rows.minus(nullRows(values))
	}
	var inputs []input
	for _, read := range r.column.Reads {
		cursor, err := reader.Cursor(ctx, read)
		if err != nil {
			return nil
		}
		inputs = append(inputs, input{name: read.Name, source: &storedColumn{cursor: cursor}})
	}
	for _, row := range spread(rows, mostTried) {
		if values, err := recordOf(ctx, inputs, batch{start: b.start + int64(row), rows: 1}, allRows(1)); err == nil && r.mayBeCalledWith(values) {
			return r.inputsOf(columnsOf(values, r.column.Arguments))
		}
	}
	return nil
}

// mayBeCalledWith keeps to the where, and away from nulls that are no values yet.
func (r *functionRun) mayBeCalledWith(row arrow.RecordBatch) bool {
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
