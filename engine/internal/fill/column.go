package fill

import (
	"context"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"lancekeeper/engine/internal/rows"
	"lancekeeper/internal/arrays"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/state"
	"lancekeeper/policy"
)

// columnScan is one column's part in a fragmentScan: it decides which rows are
// computed, and what each row holds afterwards.
type columnScan struct {
	policy.Step
	scan   *fragmentScan
	column *computed.Column
	stored *rows.Stored
	nulls  file.NullState // of stored
	inputs []input
	// needsFile has even a column of nulls written. Lance accepts an index that was built
	// before a redefinition, and only a new file takes the fragment out of it again.
	needsFile bool

	evaluator evaluator

	function  *functionScan // of a function column
	sibling   *columnScan   // its fingerprints
	isSibling bool

	// Of the current batch:
	due      rows.Set
	results  arrow.Array // of the due rows
	changed  rows.Set
	unusable rows.Set // null because this column or an input failed
	blank    rows.Set // null because a function was not called, here or for an input
	pending  rows.Set // a function is yet to be called, here or for an input

	// Of the fragment so far:
	tally                     StagedColumn
	failed, waiting, unfilled *roaring.Bitmap
	hasValue                  bool
	resultRowBytes            int64
}

// input is a column that another reads. It comes from an earlier step of the same
// task, or else from the table.
type input struct {
	name             string
	earlier          *columnScan
	source           *rows.Stored
	failed, unfilled state.Rows // of a computed source
}

// openStored returns a columnScan without its inputs.
func (s *fragmentScan) openStored(ctx context.Context, step policy.Step) (*columnScan, error) {
	f := &columnScan{Step: step, scan: s, column: s.run.Columns.ByID(step.Field), failed: roaring.New(), waiting: roaring.New(), unfilled: roaring.New()}
	f.tally.changedRows = roaring.New()
	var err error
	if f.stored, err = s.source(ctx, f.column.Field); err != nil {
		return nil, err
	}
	f.nulls = f.stored.Cursor.Nulls()
	return f, nil
}

func (s *fragmentScan) newColumn(ctx context.Context, step policy.Step) (*columnScan, error) {
	f, err := s.openStored(ctx, step)
	if err != nil {
		return nil, err
	}
	f.needsFile = !f.column.HasFile(s.fragment) && f.column.MayHaveBeenCleared()
	for _, read := range f.column.Reads {
		in := input{name: read.Name, failed: s.task.Unusable[read.ID], unfilled: s.task.Unfilled[read.ID]}
		if at := slices.IndexFunc(s.columns, func(other *columnScan) bool { return other.Field == read.ID }); at >= 0 {
			in.earlier = s.columns[at]
		} else if in.source, err = s.source(ctx, read); err != nil {
			return nil, err
		}
		f.inputs = append(f.inputs, in)
	}
	if f.evaluator = s.run.sqlEvaluator(f.column.Function, f.column.Type); f.column.Declaration != nil {
		err = f.openFunction(ctx)
	}
	return f, err
}

// current returns the batch as it is to be stored.
func (f *columnScan) current(ctx context.Context, b rows.Batch) (arrow.Array, error) {
	return f.stored.Patched(ctx, b, b.Live, f.due, f.results)
}

func (in input) take(ctx context.Context, b rows.Batch, set rows.Set) (arrow.Array, error) {
	if in.earlier == nil {
		return in.source.Take(ctx, b, set)
	}
	values, err := in.earlier.stored.Patched(ctx, b, set, in.earlier.due, in.earlier.results)
	if err != nil || len(set) == b.Rows {
		return values, err
	}
	return arrays.Take(values, set), nil
}

// payloadBytes adds up the blobs that the column may fetch for a batch.
func (f *columnScan) payloadBytes(b rows.Batch) (int64, error) {
	total, err := f.stored.PayloadBytes(b, f.scan.run.batchBytes)
	for _, in := range f.inputs {
		if in.source != nil && err == nil {
			var bytes int64
			bytes, err = in.source.PayloadBytes(b, f.scan.run.batchBytes)
			total += bytes
		}
	}
	return total, err
}

// inputRows are the rows of a batch in which some computed input is not simply as stored.
type inputRows struct{ changed, failed, unfilled, pending rows.Set }

func (f *columnScan) inputRows(b rows.Batch) (all inputRows) {
	for _, in := range f.inputs {
		if from := in.earlier; from != nil {
			all.changed, all.failed = all.changed.Union(from.changed), all.failed.Union(from.unusable)
			all.unfilled, all.pending = all.unfilled.Union(from.blank), all.pending.Union(from.pending)
		}
		all.failed = all.failed.Union(in.failed.Within(b.Start, b.Rows))
		all.unfilled = all.unfilled.Union(in.unfilled.Within(b.Start, b.Rows))
	}
	return all
}

func (f *columnScan) run(ctx context.Context, b rows.Batch) error {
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
		due = b.Live
	case f.Follows:
		due = due.Union(in.changed).Union(in.failed).Union(in.unfilled)
	}
	// A value that is kept for good must not come from an input that is about to change.
	if f.pending = in.pending; !f.Follows || !f.scan.run.purpose.stores() {
		due, f.blank = due.Minus(f.pending), f.pending.Intersect(valueless)
		f.scan.run.purpose.skip(f, b)
	}
	due = due.Intersect(b.Live)
	waiting := due.Intersect(in.failed)
	unfilled := due.Intersect(in.unfilled).Minus(waiting)
	f.blank = f.blank.Union(unfilled)
	addRows(f.unfilled, b, f.blank)
	if len(due) == 0 {
		f.hasValue = f.hasValue || len(valueless) < b.Rows
		return nil
	}

	addRows(f.waiting, b, waiting)
	set := due.Minus(waiting).Minus(unfilled)
	unreachable, err := f.unreachableIn(ctx, f.inputs, b, set, func(row int32, err error) { f.noteFailure(b, row, err) })
	if err != nil {
		return err
	}
	set = set.Minus(unreachable)
	results, failed, err := f.compute(ctx, b, set)
	if err != nil {
		return err
	}
	if len(set) < len(due) {
		results = arrays.Take(results, due.PositionsIn(set))
	}
	failed = failed.Union(unreachable)
	addRows(f.failed, b, failed)
	if f.Stops && len(failed) > 0 {
		return f.stopped()
	}
	f.due, f.results, f.unusable = due, results, failed.Union(waiting)
	return f.compare(ctx, b, valueless)
}

// stopped gives the column up at a failed row.
func (f *columnScan) stopped() error {
	entry := f.result().Entry
	entry.Stopped = true
	return &ColumnError{[]int32{f.Field}, f.scan.task.Fragment, policy.ErrStopped, entry}
}

// unreachableIn fails the rows whose external blobs cannot be read.
func (f *columnScan) unreachableIn(ctx context.Context, inputs []input, b rows.Batch, set rows.Set, fail func(row int32, err error)) (failed rows.Set, err error) {
	for _, in := range inputs {
		if in.source == nil {
			continue
		}
		var found rows.Set
		err := in.source.Unreachable(ctx, f.scan.run.Table, b, set.Minus(failed), func(row int32, err error) {
			found = append(found, row)
			fail(row, err)
		})
		if err != nil {
			return nil, err
		}
		failed = failed.Union(found)
	}
	return failed, nil
}

// mostErrors is how many messages to keep for the fragment. A function's cannot be computed again.
func (f *columnScan) mostErrors() int {
	switch {
	case f.scan.run.keepsAllErrors:
		return math.MaxInt
	case f.function != nil:
		return state.MaxFunctionErrors
	}
	return state.MaxErrors
}

func (f *columnScan) noteFailure(b rows.Batch, row int32, err error) {
	if errs := &f.tally.Entry.Errors; len(*errs) < f.mostErrors() {
		*errs = append(*errs, state.RowError{Offset: uint32(b.Start) + uint32(row), Message: rows.Clip(err.Error())})
	}
}

// storedNulls reads the column only where its pages' metadata cannot tell.
func (f *columnScan) storedNulls(b rows.Batch) (rows.Set, error) {
	switch f.nulls {
	case file.NoNulls:
		return nil, nil
	case file.AllNull:
		return rows.All(b.Rows), nil
	default:
		stored, err := f.stored.Read(b)
		if err != nil {
			return nil, err
		}
		return rows.Nulls(stored), nil
	}
}

// compute evaluates the function on exactly these rows.
func (f *columnScan) compute(ctx context.Context, b rows.Batch, set rows.Set) (results arrow.Array, failed rows.Set, err error) {
	if len(set) == 0 {
		return arrays.Nulls(f.column.Type, 0), nil, nil
	}
	inputs, err := recordOf(ctx, f.inputs, b, set)
	if err != nil {
		return nil, nil, err
	}
	got, err := f.evaluate(ctx, question{inputs: inputs, wanted: rows.All(len(set))})
	if err != nil {
		return nil, nil, err
	}
	results, rowErrors := got.values, got.errors
	f.resultRowBytes = int64(results.Data().SizeInBytes()) / int64(len(set))
	f.scan.run.sizeOf(f.Field).note(int64(len(set)), f.resultRowBytes)
	for _, rowError := range rowErrors {
		failed = append(failed, set[rowError.Row])
		f.noteFailure(b, set[rowError.Row], rowError.Err)
	}
	return results, failed, nil
}

func (f *columnScan) evaluate(ctx context.Context, in question) (answers, error) {
	got, err := f.evaluator.evaluate(ctx, in)
	f.tally.Computed, f.tally.Reused = f.tally.Computed+got.computed, f.tally.Reused+got.reused
	return got, err
}

func recordOf(ctx context.Context, inputs []input, b rows.Batch, set rows.Set) (_ arrow.RecordBatch, err error) {
	fields, columns := make([]arrow.Field, len(inputs)), make([]arrow.Array, len(inputs))
	for i, in := range inputs {
		if columns[i], err = in.take(ctx, b, set); err != nil {
			return nil, err
		}
		fields[i] = arrow.Field{Name: in.name, Type: columns[i].DataType(), Nullable: true}
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, int64(len(set))), nil
}

// compare finds the due rows whose results are not what is stored.
func (f *columnScan) compare(ctx context.Context, b rows.Batch, valueless rows.Set) (err error) {
	nulls := rows.Nulls(f.results)
	if !f.column.Field.Nullable && len(nulls) > 0 {
		return fault.Unsupportedf("the column was made non-nullable, but a row has no value; make it nullable again")
	}
	f.hasValue = f.hasValue || len(nulls) < len(f.due) || len(valueless.Union(f.due)) < b.Rows

	differing := rows.All(len(f.due)).Minus(nulls)
	if len(f.due.Minus(valueless)) > 0 {
		stored, err := f.stored.Take(ctx, b, f.due)
		if err != nil {
			return err
		}
		differing = arrays.Differing(stored, f.results)
	}
	f.changed = f.due.At(differing)
	f.tally.Changed += int64(len(differing))
	return f.scan.run.purpose.differ(ctx, f, b, differing)
}

func (f *columnScan) result() StagedColumn {
	result, fragment := f.tally, f.scan.fragment
	result.Field = f.Field
	entry := &result.Entry
	entry.Basis, entry.Deletions = f.column.Basis(fragment), lance.DeletionPath(fragment)
	// Followed entries get LanceDB's signatures, which function columns do not have.
	entry.Followed, entry.Empty = f.Follows && f.function == nil, !f.hasValue
	entry.Failed, entry.Waiting, entry.Unfilled = state.RowsOf(f.failed), state.RowsOf(f.waiting), state.RowsOf(f.unfilled)
	return result
}

func addRows(to *roaring.Bitmap, b rows.Batch, set rows.Set) {
	for _, row := range set {
		to.Add(uint32(b.Start) + uint32(row))
	}
}
