package derive

import (
	"context"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"lancekeeper/engine/internal/rows"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/state"
)

// summarizeSource makes a record for each of a fragment's wanted rows, unless the where leaves it out.
func (c *comparison) summarizeSource(ctx context.Context, f *pb.Fragment, wanted *roaring.Bitmap, s *summary, emit func(record) error) error {
	b := c.source
	reader := b.Table.ReadFragment(f)
	defer func() { _ = reader.Close() }() // read only
	return rows.Some(ctx, reader, wanted, b.reads, c.pass.Pool.BatchBytes, func(batch rows.Batch, columns []*rows.Stored) error {
		return c.pass.Pool.OnCore(ctx, func() error {
			sorting := &sourceBatch{binding: b, Batch: batch, fragment: f.GetId(), columns: columns, summary: s, left: batch.Live, kinds: map[int32]kind{}}
			if err := sorting.setAside(ctx, c.unready); err != nil {
				return err
			}
			return sorting.emit(ctx, emit)
		})
	})
}

// sourceBatch finds out which of a batch's rows are ready for the function.
type sourceBatch struct {
	*binding
	rows.Batch
	fragment uint64
	columns  []*rows.Stored // of the reads
	summary  *summary

	left  rows.Set       // may still be ready
	aside rows.Set       // are not, but get a record
	kinds map[int32]kind // of those
}

func (s *sourceBatch) take(ctx context.Context, fields []*schema.Field, set rows.Set) (arrow.RecordBatch, error) {
	return rows.Record(ctx, s.Batch, set, fields, pick(s.columns, s.reads, fields))
}

func (s *sourceBatch) mark(set rows.Set, k kind) {
	set = set.Intersect(s.left)
	for _, row := range set {
		s.kinds[row] = k
	}
	s.left, s.aside = s.left.Minus(set), s.aside.Union(set)
	s.summary.Provisional = s.summary.Provisional || k == inputPending && len(set) > 0
}

func (s *sourceBatch) noteUnreadable(row int32, err error) {
	if len(s.summary.Unreadable) < state.MaxFunctionErrors {
		s.summary.Unreadable[uint32(s.Start)+uint32(row)] = rows.Clip(err.Error())
	}
}

// setAside starts with the where, since a row outside it need not wait for the other columns.
func (s *sourceBatch) setAside(ctx context.Context, unready unreadyRows) error {
	filtered := slices.DeleteFunc(slices.Clone(s.function.Reads), func(f *schema.Field) bool { return !slices.Contains(s.function.FilterReads, f.Name) })
	if err := s.require(ctx, unready, filtered); err != nil {
		return err
	}
	if s.function.Filter != nil && len(s.left) > 0 {
		values, err := s.take(ctx, filtered, s.left)
		if err != nil {
			return err
		}
		verdicts, failures, err := s.function.Filter.Eval(values)
		if err != nil {
			return fault.Unsupportedf("its where: %w", err)
		}
		inside, failed := s.left.At(rows.True(verdicts)), rows.Set{}
		for _, e := range failures {
			failed = append(failed, s.left[e.Row])
			s.noteUnreadable(s.left[e.Row], fmt.Errorf("where: %w", e.Err))
		}
		s.mark(failed, unreadable)
		s.left = inside
	}
	// A carried null is what the source shows too, so only a pending one holds the row back.
	s.mark(unready.in(s.fragment, s.carry).Pending.Within(s.Start, s.Rows), inputPending)
	return s.require(ctx, unready, slices.Concat(s.key, s.function.Arguments))
}

// require sets aside the rows that lack a value to go by in one of the fields.
func (s *sourceBatch) require(ctx context.Context, unready unreadyRows, fields []*schema.Field) error {
	u := unready.in(s.fragment, fields)
	s.mark(u.Pending.Within(s.Start, s.Rows), inputPending)
	s.mark(u.Failed.Within(s.Start, s.Rows), inputFailed)
	s.left = s.left.Minus(u.Unfilled.Within(s.Start, s.Rows))
	for _, column := range pick(s.columns, s.reads, fields) {
		var failed rows.Set
		if err := column.Unreachable(ctx, s.Table, s.Batch, s.left, func(row int32, err error) {
			failed = append(failed, row)
			s.noteUnreadable(row, err)
		}); err != nil {
			return err
		}
		s.mark(failed, unreadable)
	}
	return nil
}

func (s *sourceBatch) emit(ctx context.Context, emit func(record) error) error {
	all := s.left.Union(s.aside)
	if len(all) == 0 {
		return nil
	}
	copied, err := s.take(ctx, slices.Concat(s.key, s.carry), all)
	if err != nil {
		return err
	}
	key, carry := copied.Columns()[:len(s.key)], copied.Columns()[len(s.key):]
	var keyless rows.Set
	for _, part := range key {
		keyless = keyless.Union(all.At(rows.Nulls(part)))
	}
	s.mark(keyless, nullKey)
	for _, row := range keyless {
		if s.kinds[row] == inputPending {
			s.summary.keyless++
		}
	}
	inputs := make([]uint64, len(s.left))
	if s.hasFunction() && len(s.left) > 0 {
		arguments, err := s.take(ctx, s.function.Arguments, s.left)
		if err != nil {
			return err
		}
		for i, k := range s.function.RowKeys(arguments.Columns()) {
			inputs[i] = k.Lo & fingerprintMask
		}
	}
	keys, carried := hashRows(key, len(all)), hashRows(carry, len(all))
	for i, position := range all.PositionsIn(s.left) {
		r := record{key: keys[i], address: lance.RowAddress(s.fragment, uint32(s.Start)+uint32(all[i])), carry: carried[i].Lo, rows: 1, kind: s.kinds[all[i]]}
		if position >= 0 {
			r.input, r.kind = inputs[position], ready
		}
		if err := emit(r); err != nil {
			return err
		}
	}
	return nil
}

// summarizeDerived makes a record for each run of wanted rows with the same key and carried values.
func (c *comparison) summarizeDerived(ctx context.Context, f *pb.Fragment, wanted *roaring.Bitmap, _ *summary, emit func(record) error) error {
	l := c.derived
	var run record
	end := func() error {
		if run.rows == 0 {
			return nil
		}
		return emit(run)
	}
	err := gather(ctx, c.pass.Table, f, wanted, l.own, false, c.pass.Pool.BatchBytes, func(offsets []uint32, own []arrow.Array) error {
		keys, carried, shares := hashRows(keyOf(l, own), len(offsets)), hashRows(carryOf(l, own), len(offsets)), make([]uint64, len(offsets))
		if l.hasFunction() {
			stored := own[len(own)-1].(*array.Int64)
			for i, content := range hashRows(contentOf(l, own), len(offsets)) {
				if shares[i] = -content.Lo; stored.IsValid(i) {
					shares[i] += uint64(stored.Value(i))
				}
			}
		}
		for i, offset := range offsets {
			if run.rows == 0 || keys[i] != run.key || carried[i].Lo != run.carry || offset != run.offset()+run.rows {
				if err := end(); err != nil {
					return err
				}
				run = record{key: keys[i], address: lance.RowAddress(f.GetId(), offset), carry: carried[i].Lo, kind: derivedRun}
			}
			run.rows, run.input = run.rows+1, run.input+shares[i]
		}
		return nil
	})
	if err != nil {
		return err
	}
	return end()
}
