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
	stored *storedColumn
	nulls  file.NullState // of stored
	inputs []input

	function  *functionScan // of a function column
	sibling   *fill         // its fingerprints
	isSibling bool

	// Of the current batch:
	due      rowSet
	results  arrow.Array // of the due rows
	changed  rowSet
	unusable rowSet // null because this column or an input failed
	blank    rowSet // null because a function was not called, here or for an input
	pending  rowSet // a function is yet to be called, here or for an input

	// Of the fragment so far:
	tally                     stagedColumn
	failed, waiting, unfilled *roaring.Bitmap
	hasValue                  bool
	resultRowBytes            int64
}

// input is where a fill gets one of its columns: from an earlier fill of the
// same task, else from the table.
type input struct {
	name             string
	fill             *fill
	source           *storedColumn
	failed, unfilled state.Rows // of a computed source
}

// openStored returns a fill without its inputs.
func (s *fragmentScan) openStored(ctx context.Context, step policy.Step) (*fill, error) {
	f := &fill{Step: step, scan: s, column: s.pass.columns.ByID(step.Field), failed: roaring.New(), waiting: roaring.New(), unfilled: roaring.New()}
	var err error
	if f.stored, err = s.source(ctx, f.column.Field); err != nil {
		return nil, err
	}
	f.nulls = f.stored.cursor.Nulls()
	return f, nil
}

func (s *fragmentScan) newFill(ctx context.Context, step policy.Step) (*fill, error) {
	f, err := s.openStored(ctx, step)
	if err != nil {
		return nil, err
	}
	for _, read := range f.column.Reads {
		in := input{name: read.Name, failed: s.task.Unusable[read.ID], unfilled: s.task.Unfilled[read.ID]}
		if at := slices.IndexFunc(s.fills, func(earlier *fill) bool { return earlier.Field == read.ID }); at >= 0 {
			in.fill = s.fills[at]
		} else if in.source, err = s.source(ctx, read); err != nil {
			return nil, err
		}
		f.inputs = append(f.inputs, in)
	}
	if f.column.Declaration != nil {
		err = f.openFunction(ctx)
	}
	return f, err
}

// current returns the batch as it is to be stored.
func (f *fill) current(ctx context.Context, b batch) (arrow.Array, error) {
	return f.stored.patched(ctx, b, b.live, f.due, f.results)
}

func (in input) take(ctx context.Context, b batch, rows rowSet) (arrow.Array, error) {
	if in.fill == nil {
		return in.source.take(ctx, b, rows)
	}
	values, err := in.fill.stored.patched(ctx, b, rows, in.fill.due, in.fill.results)
	if err != nil || len(rows) == b.rows {
		return values, err
	}
	return arrays.Take(values, rows), nil
}

// payloadBytes adds up the blobs that the fill may fetch for a batch.
func (f *fill) payloadBytes(b batch) (int64, error) {
	total, err := f.stored.payloadBytes(b, f.scan.pass.batchBytes)
	for _, in := range f.inputs {
		if in.source != nil && err == nil {
			var bytes int64
			bytes, err = in.source.payloadBytes(b, f.scan.pass.batchBytes)
			total += bytes
		}
	}
	return total, err
}

// inputRows are the rows of a batch in which some computed input is not simply as stored.
type inputRows struct{ changed, failed, unfilled, pending rowSet }

func (f *fill) inputRows(b batch) (rows inputRows) {
	for _, in := range f.inputs {
		if from := in.fill; from != nil {
			rows.changed, rows.failed = rows.changed.union(from.changed), rows.failed.union(from.unusable)
			rows.unfilled, rows.pending = rows.unfilled.union(from.blank), rows.pending.union(from.pending)
		}
		rows.failed = rows.failed.union(in.failed.Within(b.start, b.rows))
		rows.unfilled = rows.unfilled.union(in.unfilled.Within(b.start, b.rows))
	}
	return rows
}

func (f *fill) run(ctx context.Context, b batch) error {
	if f.isSibling {
		return nil
	}
	f.due, f.results, f.changed, f.unusable, f.blank = nil, nil, nil, nil, nil
	in := f.inputRows(b)
	valueless, err := f.storedNulls(b)
	if err != nil {
		return err
	}
	if f.function != nil {
		return f.runFunction(ctx, b, in, valueless)
	}
	due := valueless
	switch {
	case f.Recomputes:
		due = b.live
	case f.Follows:
		due = due.union(in.changed).union(in.failed).union(in.unfilled)
	}
	// A value that is kept for good must not come from an input that is about to change.
	if f.pending = in.pending; !f.Follows || f.scan.pass.readOnly {
		due, f.blank = due.minus(f.pending), f.pending.intersect(valueless)
		f.countPending()
	}
	due = due.intersect(b.live)
	waiting := due.intersect(in.failed)
	unfilled := due.intersect(in.unfilled).minus(waiting)
	f.blank = f.blank.union(unfilled)
	addRows(f.unfilled, b, f.blank)
	if len(due) == 0 {
		f.hasValue = f.hasValue || len(valueless) < b.rows
		return nil
	}

	addRows(f.waiting, b, waiting)
	rows := due.minus(waiting).minus(unfilled)
	unreachable, err := f.unreachableIn(ctx, f.inputs, b, rows, func(row int32, err error) { f.noteFailure(b, row, err) })
	if err != nil {
		return err
	}
	rows = rows.minus(unreachable)
	results, failed, err := f.compute(ctx, b, rows)
	if err != nil {
		return err
	}
	if len(rows) < len(due) {
		results = arrays.Take(results, due.positionsIn(rows))
	}
	failed = failed.union(unreachable)
	addRows(f.failed, b, failed)
	if f.Stops && len(failed) > 0 {
		return f.stopped()
	}
	f.due, f.results, f.unusable = due, results, failed.union(waiting)
	return f.compare(ctx, b, valueless)
}

// countPending is for Status, which calls no function and so cannot tell whether these rows would change.
func (f *fill) countPending() {
	if p := f.scan.pass; p.readOnly && !p.verifies && f.Follows {
		f.tally.changed += int64(len(f.pending))
	} else if p.readOnly && !p.verifies {
		f.tally.changed += int64(len(f.blank))
	}
}

// stopped gives the column up at a failed row.
func (f *fill) stopped() error {
	entry := f.result().entry
	entry.Stopped = true
	return &columnError{[]int32{f.Field}, f.scan.task.Fragment, policy.ErrStopped, entry}
}

// unreachableIn fails the rows whose external blobs cannot be read.
func (f *fill) unreachableIn(ctx context.Context, inputs []input, b batch, rows rowSet, fail func(row int32, err error)) (failed rowSet, err error) {
	for _, in := range inputs {
		if in.source == nil {
			continue
		}
		var found rowSet
		err := in.source.unreachable(ctx, f.scan.pass.table, b, rows.minus(failed), func(row int32, err error) {
			found = append(found, row)
			fail(row, err)
		})
		if err != nil {
			return nil, err
		}
		failed = failed.union(found)
	}
	return failed, nil
}

func (f *fill) noteFailure(b batch, row int32, err error) {
	if errs := &f.tally.entry.Errors; len(*errs) < state.MaxErrors {
		*errs = append(*errs, state.RowError{Offset: uint32(b.start) + uint32(row), Message: clip(err.Error())})
	}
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
func (f *fill) compute(ctx context.Context, b batch, rows rowSet) (results arrow.Array, failed rowSet, err error) {
	if len(rows) == 0 {
		return arrays.Nulls(f.column.Type, 0), nil, nil
	}
	inputs, err := recordOf(ctx, f.inputs, b, rows)
	if err != nil {
		return nil, nil, err
	}
	results, rowErrors, err := f.column.Function.Eval(inputs)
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
		failed = append(failed, rows[rowError.Row])
		f.noteFailure(b, rows[rowError.Row], rowError.Err)
	}
	return results, failed, nil
}

func recordOf(ctx context.Context, inputs []input, b batch, rows rowSet) (_ arrow.RecordBatch, err error) {
	fields, columns := make([]arrow.Field, len(inputs)), make([]arrow.Array, len(inputs))
	for i, in := range inputs {
		if columns[i], err = in.take(ctx, b, rows); err != nil {
			return nil, err
		}
		fields[i] = arrow.Field{Name: in.name, Type: columns[i].DataType(), Nullable: true}
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, int64(len(rows))), nil
}

// compare finds the due rows whose results are not what is stored.
func (f *fill) compare(ctx context.Context, b batch, valueless rowSet) (err error) {
	nulls := nullRows(f.results)
	if !f.column.Field.Nullable && len(nulls) > 0 {
		return fault.Unsupportedf("the column was made non-nullable, but a row has no value; make it nullable again")
	}
	f.hasValue = f.hasValue || len(nulls) < len(f.due) || len(valueless.union(f.due)) < b.rows

	var stored arrow.Array
	differing := allRows(len(f.due)).minus(nulls)
	if len(f.due.minus(valueless)) > 0 || f.scan.pass.verifies {
		if stored, err = f.stored.take(ctx, b, f.due); err != nil {
			return err
		}
		differing = arrays.Differing(stored, f.results)
	}
	f.changed = f.due.at(differing)
	f.tally.changed += int64(len(differing))
	if f.scan.pass.verifies {
		for _, i := range differing[:min(len(differing), mostRowsNamed-len(f.tally.differences))] {
			f.tally.differences = append(f.tally.differences, rowAt(f.scan.task.Fragment, uint32(b.start)+uint32(f.due[i]),
				fmt.Sprintf("stored %s, computed %s", show(stored, i), show(f.results, i))))
		}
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
	// What is followed gets LanceDB's signatures, which are not for functions.
	entry.Followed, entry.Empty = f.Follows && f.function == nil, !f.hasValue
	entry.Failed, entry.Waiting, entry.Unfilled = state.RowsOf(f.failed), state.RowsOf(f.waiting), state.RowsOf(f.unfilled)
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
