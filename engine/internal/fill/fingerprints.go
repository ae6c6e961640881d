package fill

import (
	"context"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"lancekeeper/engine/internal/rows"
	"lancekeeper/internal/arrays"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/state"
	"lancekeeper/policy"
)

// A function column picks its rows by their fingerprints, so that nobody pays
// twice. The fingerprints are a sibling column of the scan, which computes nothing
// itself and is written like any other.

func (f *columnScan) openFunction(ctx context.Context) (err error) {
	s, function := f.scan, f.scan.run.Functions[f.Field]
	if f.function, err = function.scanOf(s.task, f.Retries); err != nil {
		return err
	}
	if f.evaluator = f.function; function.buildsAside {
		f.evaluator = asideBuilder{f.function}
	} else if function.use == countCheckpoints {
		f.evaluator = checkpointCounter{function}
	}
	if f.column.Fingerprints == nil || function.use == callForEveryRow {
		return nil
	}
	field := f.column.Fingerprints
	f.sibling = &columnScan{
		Step: policy.Step{Field: field.ID}, scan: s, isSibling: true,
		column: &computed.Column{Field: field, Type: arrow.PrimitiveTypes.Int64},
		tally:  StagedColumn{changedRows: roaring.New()},
		failed: roaring.New(), waiting: roaring.New(), unfilled: roaring.New(),
	}
	if f.sibling.stored, err = s.source(ctx, field); err == nil {
		f.sibling.nulls = f.sibling.stored.Cursor.Nulls()
	}
	return err
}

// withSibling returns the columns that a step writes.
func (f *columnScan) withSibling() []*columnScan {
	if f.sibling == nil {
		return []*columnScan{f}
	}
	return []*columnScan{f, f.sibling}
}

// functionBatch is a function column's rows in one batch.
type functionBatch struct {
	*columnScan
	b         rows.Batch
	valueless rows.Set

	// The rows that the function applies to, their arguments and their keys.
	rows      rows.Set
	arguments []arrow.Array
	hashed    []computed.RowKey // see keys

	// These are positions in rows.
	stale   rows.Set // to be computed
	trusted rows.Set // with a value that only lacks its fingerprint

	storedFingerprints arrow.Array // nil if they were not read
	failures           []rowFailure
}

// keys hashes the rows when it is first asked: a cheap function under keep never needs them.
func (fb *functionBatch) keys() []computed.RowKey {
	if fb.hashed == nil {
		fb.hashed = fb.column.RowKeys(fb.arguments)
	}
	return fb.hashed
}

func (fb *functionBatch) fingerprint(position int, o computed.Outcome) int64 {
	return fb.column.Declaration.Fingerprint(fb.keys()[position], o)
}

type rowFailure struct {
	row         int32
	message     string
	fingerprint int64
}

func (f *columnScan) runFunction(ctx context.Context, b rows.Batch, in inputRows, valueless rows.Set) error {
	fb := &functionBatch{columnScan: f, b: b, valueless: valueless, rows: b.Live}
	if !f.Follows && !f.Recomputes {
		fb.rows = valueless.Intersect(b.Live)
	}
	waiting := fb.rows.Intersect(in.failed)
	f.pending = fb.rows.Intersect(in.pending).Minus(waiting)
	leftOut := fb.rows.Intersect(in.unfilled).Minus(waiting)
	fb.rows = fb.rows.Minus(waiting).Minus(f.pending).Minus(leftOut)
	outside, err := fb.filter(ctx)
	if err == nil {
		err = fb.classify(ctx)
	}
	if err != nil {
		return err
	}
	got, err := fb.answer(ctx)
	if err != nil {
		return err
	}

	f.pending = f.pending.Union(fb.rows.At(fb.stale.Minus(got.positions)))
	f.blank = leftOut.Union(outside).Union(f.pending).Intersect(valueless)
	f.unusable = fb.noteFailures().Union(waiting)
	f.tally.Entry.Partial = f.tally.Entry.Partial || len(f.pending) > 0
	f.tally.deferred += int64(len(f.pending.Intersect(valueless)))
	addRows(f.waiting, b, waiting)
	addRows(f.unfilled, b, f.blank)
	if f.Stops && len(fb.failures) > 0 {
		return f.stopped()
	}
	return f.scan.run.purpose.conclude(ctx, fb, got, waiting)
}

// answer evaluates the stale rows.
func (fb *functionBatch) answer(ctx context.Context) (answers, error) {
	if len(fb.stale) == 0 {
		return answers{values: arrays.Nulls(fb.column.Type, 0)}, nil
	}
	got, err := fb.evaluate(ctx, question{fb.function.inputsOf(fb.arguments), fb.stale, fb.keys})
	for _, e := range got.errors {
		fb.failures = append(fb.failures, rowFailure{fb.rows[e.Row], e.Err.Error(), fb.fingerprint(e.Row, computed.Failed)})
	}
	return got, err
}

// filter drops the rows outside the where, and those that cannot be read.
func (fb *functionBatch) filter(ctx context.Context) (outside rows.Set, err error) {
	// Such a failure says nothing about the row's stored value, so the value stays.
	fail := func(row int32, err error) { fb.failures = append(fb.failures, rowFailure{row, err.Error(), 0}) }
	dropUnreachable := func(inputs []input) error {
		unreachable, err := fb.unreachableIn(ctx, inputs, fb.b, fb.rows, fail)
		fb.rows = fb.rows.Minus(unreachable)
		return err
	}
	if fb.column.Filter != nil && len(fb.rows) > 0 {
		inputs := slices.DeleteFunc(slices.Clone(fb.inputs), func(in input) bool { return !slices.Contains(fb.column.FilterReads, in.name) })
		if err := dropUnreachable(inputs); err != nil {
			return nil, err
		}
		values, err := recordOf(ctx, inputs, fb.b, fb.rows)
		if err != nil {
			return nil, err
		}
		verdicts, err := fb.scan.run.sqlEvaluator(fb.column.Filter, arrow.FixedWidthTypes.Boolean).evaluate(ctx, question{inputs: values, wanted: rows.All(len(fb.rows))})
		if err != nil {
			return nil, fmt.Errorf("its where: %w", err)
		}
		var failed rows.Set
		for _, e := range verdicts.errors {
			failed = append(failed, fb.rows[e.Row])
			fail(fb.rows[e.Row], fmt.Errorf("where: %w", e.Err))
		}
		inside := fb.rows.At(rows.True(verdicts.values))
		outside, fb.rows = fb.rows.Minus(inside).Minus(failed), inside
	}
	return outside, dropUnreachable(fb.inputs)
}

func (fb *functionBatch) argument(field *schema.Field) input {
	return fb.inputs[slices.IndexFunc(fb.inputs, func(in input) bool { return in.name == field.Name })]
}

// classify compares the rows' fingerprints with their inputs.
func (fb *functionBatch) classify(ctx context.Context) error {
	if !fb.Follows {
		fb.function.count(len(fb.b.Live.Minus(fb.valueless)), 0)
	}
	if len(fb.rows) == 0 {
		return nil
	}
	for _, field := range fb.column.Arguments {
		values, err := fb.argument(field).take(ctx, fb.b, fb.rows)
		if err != nil {
			return err
		}
		fb.arguments = append(fb.arguments, values)
	}
	trusts := fb.column.Declaration.Trusts()
	if fb.sibling == nil || fb.sibling.nulls == file.AllNull && !trusts {
		fb.stale = rows.All(len(fb.rows))
		return nil
	}
	cells, err := fb.sibling.stored.Read(fb.b)
	if err != nil {
		return err
	}
	fb.storedFingerprints = cells
	stored, nulls := cells.(*array.Int64), fb.valueless
	for i, row := range fb.rows {
		for len(nulls) > 0 && nulls[0] < row {
			nulls = nulls[1:]
		}
		hasValue := len(nulls) == 0 || nulls[0] != row
		switch found := stored.Value(int(row)); {
		case stored.IsNull(int(row)) && hasValue && trusts:
			fb.trusted = append(fb.trusted, int32(i))
		case stored.IsNull(int(row)):
			fb.stale = append(fb.stale, int32(i))
		case hasValue && fb.column.Declaration.Proves(found, fb.keys()[i]), !hasValue && found == fb.fingerprint(i, computed.GaveNull):
		case !hasValue && found == fb.fingerprint(i, computed.Failed) && !fb.Retries:
			fb.failures = append(fb.failures, rowFailure{row, fb.function.messageOf(found), found})
		default:
			fb.stale = append(fb.stale, int32(i))
		}
	}
	fb.function.count(len(fb.rows)-len(fb.stale)-len(fb.trusted), len(fb.trusted))
	return nil
}

func (fb *functionBatch) noteFailures() (failed rows.Set) {
	slices.SortFunc(fb.failures, func(a, b rowFailure) int { return int(a.row - b.row) })
	for _, failure := range fb.failures {
		failed = append(failed, failure.row)
		if errs := &fb.tally.Entry.Errors; len(*errs) < fb.mostErrors() {
			offset := uint32(fb.b.Start) + uint32(failure.row)
			*errs = append(*errs, state.RowError{Offset: offset, Message: rows.Clip(failure.message), Fingerprint: failure.fingerprint})
		}
	}
	addRows(fb.failed, fb.b, failed)
	return failed
}

// setValues makes the answers the column's results. A row whose input failed becomes null.
func (fb *functionBatch) setValues(ctx context.Context, got answers, waiting rows.Set) error {
	answered := fb.rows.At(got.positions)
	if fb.due, fb.results = answered.Union(waiting), got.values; len(fb.due) == 0 {
		fb.results, fb.hasValue = nil, fb.hasValue || len(fb.valueless) < fb.b.Rows
		return nil
	}
	if len(waiting) > 0 {
		fb.results = arrays.Take(got.values, fb.due.PositionsIn(answered))
	}
	fb.resultRowBytes = int64(fb.results.Data().SizeInBytes()) / int64(len(fb.due))
	return fb.compare(ctx, fb.b, fb.valueless)
}

// setFingerprints does not change the fingerprint of a row whose input has failed.
// That row's value becomes null, so the fingerprint can only match again if it
// records a null result or a failure, and then it is right.
func (fb *functionBatch) setFingerprints(got answers) {
	if fb.sibling == nil {
		return
	}
	positions := got.positions.Union(fb.trusted)
	fingerprints := make([]int64, len(positions))
	for i, position := range positions {
		fingerprints[i] = fb.fingerprint(int(position), computed.GaveValue)
	}
	mark := func(some rows.Set, outcome computed.Outcome) {
		for _, position := range some {
			i, _ := slices.BinarySearch(positions, position)
			fingerprints[i] = fb.fingerprint(int(position), outcome)
		}
	}
	mark(got.positions.At(rows.Nulls(got.values)), computed.GaveNull)
	for _, e := range got.errors {
		mark(rows.Set{int32(e.Row)}, computed.Failed)
	}
	sibling := fb.sibling
	sibling.due, sibling.changed = fb.rows.At(positions), fb.rows.At(positions)
	buffers := []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(fingerprints))}
	sibling.results = array.MakeFromData(array.NewData(sibling.column.Type, len(fingerprints), buffers, nil, 0, 0))
	// A row that fails again changes nothing.
	if fb.Retries && fb.storedFingerprints != nil && len(positions) > 0 {
		sibling.changed = sibling.due.At(arrays.Differing(arrays.Take(fb.storedFingerprints, sibling.due), sibling.results))
	}
}
