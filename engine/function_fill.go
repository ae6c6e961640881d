package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	arrowmemory "github.com/apache/arrow-go/v18/arrow/memory"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/state"
	"lancekeeper/policy"
)

// A function column differs from one of SQL in how a fill picks its rows: by
// their fingerprints, so that nobody pays twice. Those are a second fill of the
// scan, which computes nothing itself and is written like any other.

func (f *fill) openFunction(ctx context.Context) (err error) {
	s := f.scan
	if f.function, err = s.pass.runs[f.Field].scanOf(s.task); err != nil || f.column.Fingerprints == nil {
		return err
	}
	field := f.column.Fingerprints
	f.sibling = &fill{
		Step: policy.Step{Field: field.ID}, scan: s, isSibling: true,
		column: &computed.Column{Field: field, Type: arrow.PrimitiveTypes.Int64},
		failed: roaring.New(), waiting: roaring.New(), unfilled: roaring.New(),
	}
	if f.sibling.stored, err = s.source(ctx, field); err == nil {
		f.sibling.nulls = f.sibling.stored.cursor.Nulls()
	}
	return err
}

// withSibling returns the fills that a step makes.
func (f *fill) withSibling() []*fill {
	if f.sibling == nil {
		return []*fill{f}
	}
	return []*fill{f, f.sibling}
}

// functionBatch is a function column's rows in one batch.
type functionBatch struct {
	*fill
	b         batch
	valueless rowSet

	// The rows that the function applies to, their arguments and their keys.
	rows      rowSet
	arguments []arrow.Array
	hashed    []computed.RowKey // see keys

	// These are positions in rows.
	stale   rowSet // to be computed
	trusted rowSet // with a value that only lacks its fingerprint

	failures []rowFailure
}

// keys hashes the rows when it is first asked: a cheap function under keep never needs them.
func (fb *functionBatch) keys() []computed.RowKey {
	if fb.hashed == nil {
		fb.hashed = fb.column.RowKeys(fb.arguments)
	}
	return fb.hashed
}

type rowFailure struct {
	row         int32
	message     string
	fingerprint int64
}

func (f *fill) runFunction(ctx context.Context, b batch, in inputRows, valueless rowSet) error {
	p := f.scan.pass
	fb := &functionBatch{fill: f, b: b, valueless: valueless, rows: b.live}
	if !f.Follows && !p.verifies {
		fb.rows = valueless.intersect(b.live)
	}
	waiting := fb.rows.intersect(in.failed)
	f.pending = fb.rows.intersect(in.pending).minus(waiting)
	leftOut := fb.rows.intersect(in.unfilled).minus(waiting)
	fb.rows = fb.rows.minus(waiting).minus(f.pending).minus(leftOut)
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

	f.pending = f.pending.union(fb.rows.at(fb.stale.minus(got.positions)))
	f.blank = leftOut.union(outside).union(f.pending).intersect(valueless)
	f.unusable = fb.noteFailures().union(waiting)
	f.tally.entry.Partial = f.tally.entry.Partial || len(f.pending) > 0
	f.tally.putOff += int64(len(f.pending.intersect(valueless)))
	addRows(f.waiting, b, waiting)
	addRows(f.unfilled, b, f.blank)
	if f.Stops && len(fb.failures) > 0 {
		return f.stopped()
	}
	if p.readOnly {
		return fb.inspect(ctx, got)
	}
	fb.setFingerprints(got)
	return fb.setValues(ctx, got, waiting)
}

// filter drops the rows outside the where, and those that cannot be read.
func (fb *functionBatch) filter(ctx context.Context) (outside rowSet, err error) {
	// Neither says anything against a value that the row has, so that stays.
	fail := func(row int32, err error) { fb.failures = append(fb.failures, rowFailure{row, err.Error(), 0}) }
	dropUnreachable := func(inputs []input) error {
		unreachable, err := fb.unreachableIn(ctx, inputs, fb.b, fb.rows, fail)
		fb.rows = fb.rows.minus(unreachable)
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
		verdicts, rowErrors, err := fb.column.Filter.Eval(values)
		if err != nil {
			return nil, fault.Unsupportedf("its where: %w", err)
		}
		var failed rowSet
		for _, e := range rowErrors {
			failed = append(failed, fb.rows[e.Row])
			fail(fb.rows[e.Row], fmt.Errorf("where: %w", e.Err))
		}
		inside := fb.rows.at(trueRows(verdicts))
		outside, fb.rows = fb.rows.minus(inside).minus(failed), inside
	}
	return outside, dropUnreachable(fb.inputs)
}

func trueRows(verdicts arrow.Array) (rows rowSet) {
	values := verdicts.(*array.Boolean)
	for i := range values.Len() {
		if values.IsValid(i) && values.Value(i) {
			rows = append(rows, int32(i))
		}
	}
	return rows
}

func (fb *functionBatch) argument(field *schema.Field) input {
	return fb.inputs[slices.IndexFunc(fb.inputs, func(in input) bool { return in.name == field.Name })]
}

// classify compares the rows' fingerprints with their inputs.
func (fb *functionBatch) classify(ctx context.Context) error {
	p := fb.scan.pass
	if !fb.Follows {
		fb.function.count(len(fb.b.live.minus(fb.valueless)), 0)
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
	if fb.sibling == nil || fb.sibling.nulls == file.AllNull && !trusts || p.verifies && p.CallFunctions {
		fb.stale = allRows(len(fb.rows))
		return nil
	}
	cells, err := fb.sibling.stored.read(fb.b)
	if err != nil {
		return err
	}
	stored, nulls := cells.(*array.Int64), fb.valueless
	for i, row := range fb.rows {
		for len(nulls) > 0 && nulls[0] < row {
			nulls = nulls[1:]
		}
		hasValue := len(nulls) == 0 || nulls[0] != row
		switch key, found := fb.keys()[i], stored.Value(int(row)); {
		case stored.IsNull(int(row)) && hasValue && trusts:
			fb.trusted = append(fb.trusted, int32(i))
		case stored.IsNull(int(row)):
			fb.stale = append(fb.stale, int32(i))
		case hasValue && found == key.Fingerprint(computed.GaveValue), !hasValue && found == key.Fingerprint(computed.GaveNull):
		case !hasValue && found == key.Fingerprint(computed.Failed) && !fb.Retries:
			fb.failures = append(fb.failures, rowFailure{row, fb.function.messageOf(found), found})
		default:
			fb.stale = append(fb.stale, int32(i))
		}
	}
	fb.function.count(len(fb.rows)-len(fb.stale)-len(fb.trusted), len(fb.trusted))
	return nil
}

func (r *functionRun) messageOf(fingerprint int64) string {
	if message, ok := r.messages[fingerprint]; ok {
		return message
	}
	return "the function failed on it earlier; once --retry-failed tries again, and says why"
}

func (fb *functionBatch) noteFailures() (failed rowSet) {
	slices.SortFunc(fb.failures, func(a, b rowFailure) int { return int(a.row - b.row) })
	for _, failure := range fb.failures {
		failed = append(failed, failure.row)
		if errs := &fb.tally.entry.Errors; len(*errs) < state.MaxErrors {
			offset := uint32(fb.b.start) + uint32(failure.row)
			*errs = append(*errs, state.RowError{Offset: offset, Message: clip(failure.message), Fingerprint: failure.fingerprint})
		}
	}
	addRows(fb.failed, fb.b, failed)
	return failed
}

// setValues makes the answers the fill's results. A row whose input failed becomes null.
func (fb *functionBatch) setValues(ctx context.Context, got answers, waiting rowSet) error {
	answered := fb.rows.at(got.positions)
	if fb.due, fb.results = answered.union(waiting), got.values; len(fb.due) == 0 {
		fb.results, fb.hasValue = nil, fb.hasValue || len(fb.valueless) < fb.b.rows
		return nil
	}
	if len(waiting) > 0 {
		fb.results = arrays.Take(got.values, fb.due.positionsIn(answered))
	}
	fb.resultRowBytes = int64(fb.results.Data().SizeInBytes()) / int64(len(fb.due))
	return fb.compare(ctx, fb.b, fb.valueless)
}

// setFingerprints leaves that of a waiting row: with its value null, it can
// only match again if it is of a null result or a failure, and then it is true.
func (fb *functionBatch) setFingerprints(got answers) {
	if fb.sibling == nil {
		return
	}
	positions := got.positions.union(fb.trusted)
	fingerprints := make([]int64, len(positions))
	for i, position := range positions {
		fingerprints[i] = fb.keys()[position].Fingerprint(computed.GaveValue)
	}
	mark := func(some rowSet, outcome computed.Outcome) {
		for _, position := range some {
			i, _ := slices.BinarySearch(positions, position)
			fingerprints[i] = fb.keys()[position].Fingerprint(outcome)
		}
	}
	mark(got.positions.at(nullRows(got.values)), computed.GaveNull)
	mark(got.failed, computed.Failed)
	sibling := fb.sibling
	sibling.due, sibling.changed = fb.rows.at(positions), fb.rows.at(positions)
	buffers := []*arrowmemory.Buffer{nil, arrowmemory.NewBufferBytes(arrow.GetBytes(fingerprints))}
	sibling.results = array.MakeFromData(array.NewData(sibling.column.Type, len(fingerprints), buffers, nil, 0, 0))
	// A row that fails again changes nothing.
	if cells := sibling.stored.cells; fb.Retries && sibling.nulls != file.AllNull && len(positions) > 0 {
		sibling.changed = sibling.due.at(arrays.Differing(arrays.Take(cells, sibling.due), sibling.results))
	}
}

// verifyTolerance is how far floats may differ: a model's depend on the batch and the machine.
const verifyTolerance = 1e-3

// inspect counts what a pass that only reads has found. Dependants go by the stored values.
func (fb *functionBatch) inspect(ctx context.Context, got answers) error {
	p, tally := fb.scan.pass, &fb.tally
	if !p.verifies {
		tally.changed += int64(len(fb.pending))
		return nil
	}
	differs := func(row int32, how string) {
		if tally.changed++; len(tally.differences) < mostRowsNamed {
			tally.differences = append(tally.differences, rowAt(fb.scan.task.Fragment, uint32(fb.b.start)+uint32(row), how))
		}
	}
	if !p.CallFunctions {
		if fb.sibling == nil {
			fb.pending = fb.pending.intersect(fb.valueless)
			return nil
		}
		tally.computed += int64(len(fb.rows.union(fb.pending)))
		for _, row := range fb.pending {
			differs(row, "it was not computed from its present inputs by this version")
		}
		return nil
	}
	if len(fb.rows) == 0 {
		return nil
	}
	stored, err := fb.stored.take(ctx, fb.b, fb.rows)
	if err != nil {
		return err
	}
	tolerances := []array.EqualOption{array.WithAbsTolerance(verifyTolerance), array.WithNaNsEqual(true)}
	for _, i := range arrays.Differing(stored, got.values) {
		if at := int64(i); !array.SliceApproxEqual(stored, at, at+1, got.values, at, at+1, tolerances...) {
			differs(fb.rows[i], fmt.Sprintf("stored %s, computed %s", show(stored, i), show(got.values, i)))
		}
	}
	return nil
}
