package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/state"
	"lancekeeper/policy"
)

// fill is one column on its way through a fragment: it decides which rows are
// computed, and what each row holds afterwards.
type fill struct {
	policy.Step
	scan   *fragmentScan
	column *computed.Column
	stored *source
	nulls  file.NullState // of stored
	inputs []input
	writer *file.ColumnWriter

	// Of the current batch:
	values   arrow.Array // nil while they are the stored ones
	changed  rowSet
	unusable rowSet // null because this column or an input failed

	// Of the fragment so far:
	tally           stagedColumn
	failed, waiting *roaring.Bitmap
	hasValue        bool
	resultRowBytes  int64
}

// input is where a fill gets one of its columns: from an earlier fill of the
// same task, else from the table.
type input struct {
	name   string
	fill   *fill
	source *source
	failed state.Rows // of a computed source
}

func (s *fragmentScan) newFill(ctx context.Context, step policy.Step) (*fill, error) {
	f := &fill{Step: step, scan: s, column: s.pass.columns.ByID(step.Field), failed: roaring.New(), waiting: roaring.New()}
	var err error
	if f.stored, err = s.source(ctx, f.column.Field); err != nil {
		return nil, err
	}
	f.nulls = f.stored.cursor.Nulls()
	for _, read := range f.column.Reads {
		in := input{name: read.Name, failed: s.task.Unusable[read.ID]}
		if at := slices.IndexFunc(s.fills, func(earlier *fill) bool { return earlier.Field == read.ID }); at >= 0 {
			in.fill = s.fills[at]
		} else if in.source, err = s.source(ctx, read); err != nil {
			return nil, err
		}
		f.inputs = append(f.inputs, in)
	}
	return f, nil
}

// current returns the batch as it is to be stored.
func (f *fill) current(b batch) (arrow.Array, error) {
	if f.values != nil {
		return f.values, nil
	}
	return f.stored.read(b)
}

func (f *fill) run(b batch) error {
	f.values, f.changed, f.unusable = nil, nil, nil
	var inputChanged, inputFailed rowSet
	for _, in := range f.inputs {
		if in.fill != nil {
			inputChanged, inputFailed = inputChanged.union(in.fill.changed), inputFailed.union(in.fill.unusable)
		}
		inputFailed = inputFailed.union(in.failed.Within(b.start, b.rows))
	}

	valueless, err := f.storedNulls(b)
	if err != nil {
		return err
	}
	due := valueless
	switch {
	case f.Recomputes:
		due = b.live
	case f.Follows:
		due = due.union(inputChanged).union(inputFailed)
	}
	due = due.intersect(b.live)
	if len(due) == 0 {
		f.hasValue = f.hasValue || len(valueless) < b.rows
		return nil
	}

	waiting := due.intersect(inputFailed)
	results, failed, err := f.compute(b, due.minus(waiting))
	if err != nil {
		return err
	}
	if len(waiting) > 0 {
		results = arrays.Take(results, due.positionsIn(due.minus(waiting)))
		addRows(f.waiting, b, waiting)
	}
	f.unusable = failed.union(waiting)
	if f.Stops && len(failed) > 0 {
		entry := f.result().entry
		entry.Stopped = true
		return &columnError{[]int32{f.Field}, f.scan.task.Fragment, policy.ErrStopped, entry}
	}
	return f.merge(b, due, results, len(valueless) == b.rows)
}

// storedNulls reads the column only where its pages' metadata cannot tell.
func (f *fill) storedNulls(b batch) (rowSet, error) {
	switch f.nulls {
	case file.NoNulls:
		return nil, nil
	case file.AllNull:
		return allRows(b.rows), nil
	default:
		stored, err := f.stored.read(b)
		if err != nil {
			return nil, err
		}
		return nullRows(stored), nil
	}
}

// compute evaluates the function on exactly these rows.
func (f *fill) compute(b batch, rows rowSet) (results arrow.Array, failed rowSet, err error) {
	if len(rows) == 0 {
		return arrays.Nulls(f.column.Type, 0), nil, nil
	}
	fields, columns := make([]arrow.Field, len(f.inputs)), make([]arrow.Array, len(f.inputs))
	for i, in := range f.inputs {
		if in.fill != nil {
			columns[i], err = in.fill.current(b)
		} else {
			columns[i], err = in.source.read(b)
		}
		if err != nil {
			return nil, nil, err
		}
		if len(rows) < b.rows {
			columns[i] = arrays.Take(columns[i], rows)
		}
		fields[i] = arrow.Field{Name: in.name, Type: columns[i].DataType(), Nullable: true}
	}
	results, rowErrors, err := f.column.Function.Eval(array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, int64(len(rows))))
	if err != nil {
		return nil, nil, fault.Unsupportedf("%w", err)
	}
	if results.Len() != len(rows) || !arrays.SameType(results.DataType(), f.column.Type) {
		return nil, nil, fault.Unsupportedf("the expression gave %d rows of %s for %d rows of %s",
			results.Len(), results.DataType(), len(rows), f.column.Type)
	}
	f.tally.computed += int64(len(rows))
	f.resultRowBytes = int64(results.Data().SizeInBytes()) / int64(len(rows))
	for _, rowError := range rowErrors {
		row := rows[rowError.Row]
		failed = append(failed, row)
		if errs := &f.tally.entry.Errors; len(*errs) < state.MaxErrors {
			*errs = append(*errs, state.RowError{Offset: uint32(b.start) + uint32(row), Message: clip(rowError.Err.Error())})
		}
	}
	addRows(f.failed, b, failed)
	return results, failed, nil
}

// merge puts the results of the due rows among the stored values, and finds
// the rows that this changes.
func (f *fill) merge(b batch, due rowSet, results arrow.Array, storedAllNull bool) error {
	if storedAllNull && len(due) == b.rows {
		f.values, f.changed = results, allRows(b.rows).minus(nullRows(results))
	} else {
		stored, err := f.stored.read(b)
		if err != nil {
			return err
		}
		if f.values = results; len(due) < b.rows {
			if f.values, err = arrays.Patch(stored, due, results); err != nil {
				return fault.Unsupportedf("%w", err)
			}
		}
		f.changed = arrays.Differing(stored, f.values)
	}
	if !f.column.Field.Nullable && len(nullRows(f.values).intersect(b.live)) > 0 {
		return fault.Unsupportedf("the column was made non-nullable, but a row has no value; make it nullable again")
	}
	f.hasValue = f.hasValue || f.values.NullN() < b.rows
	f.tally.changed += int64(len(f.changed))
	if f.scan.pass.verifies {
		return f.noteDifferences(b)
	}
	return nil
}

func (f *fill) noteDifferences(b batch) error {
	for _, row := range f.changed[:min(len(f.changed), mostRowsNamed-len(f.tally.differences))] {
		stored, err := f.stored.read(b)
		if err != nil {
			return err
		}
		f.tally.differences = append(f.tally.differences, rowAt(f.scan.task.Fragment, uint32(b.start)+uint32(row),
			fmt.Sprintf("stored %s, computed %s", show(stored, row), show(f.values, row))))
	}
	return nil
}

func show(values arrow.Array, row int32) string {
	if values.IsNull(int(row)) {
		return "null"
	}
	return clip(values.ValueStr(int(row)))
}

func (f *fill) result() stagedColumn {
	result, fragment := f.tally, f.scan.fragment
	result.field = f.Field
	entry := &result.entry
	entry.Basis, entry.Deletions = f.column.Basis(fragment), lance.DeletionPath(fragment)
	entry.Followed, entry.Empty = f.Follows, !f.hasValue
	entry.Failed, entry.Waiting = state.RowsOf(f.failed), state.RowsOf(f.waiting)
	return result
}

func addRows(to *roaring.Bitmap, b batch, rows rowSet) {
	for _, row := range rows {
		to.Add(uint32(b.start) + uint32(row))
	}
}

// clip shortens a message that quotes a long value.
func clip(message string) string {
	const most = 300
	if len(message) > most {
		message = message[:most] + "..."
	}
	return strings.ToValidUTF8(message, "")
}
