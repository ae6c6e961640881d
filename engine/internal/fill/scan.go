package fill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"

	"lancekeeper/engine/internal/rows"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/state"
	"lancekeeper/policy"
	"lancekeeper/seed"
)

// fragmentScan is one scan worker's share of a task, which reads its fragment once.
type fragmentScan struct {
	run      *Run
	task     policy.Task
	fragment *pb.Fragment
	// passedOver are the deleted rows, and those outside a sample.
	passedOver state.Rows
	reader     *lance.FragmentReader
	sources    map[string]*rows.Stored
	columns    []*columnScan
	blobRows   int64 // of the last batch, if it had blobs
	workers    *scanWorkers
}

func (r *Run) newScan(task policy.Task, l *scanWorkers) *fragmentScan {
	fragment := r.Snapshot.Fragment(task.Fragment)
	return &fragmentScan{
		run: r, task: task, fragment: fragment, workers: l,
		reader: r.Table.ReadFragment(fragment), sources: map[string]*rows.Stored{},
	}
}

// scan does one task. The caller holds a scan slot, which scan releases before
// fsync: the next fragments go on meanwhile, and their syncs share the disk's work.
func (r *Run) scan(ctx context.Context, task policy.Task) (*Staged, error) {
	s := r.newScan(task, newScanWorkers())
	leave := sync.OnceFunc(func() {
		s.close()
		s.sources, s.columns, s.workers.helpers = nil, nil, nil // and with them the last batches
		r.releaseSlot()
	})
	defer func() {
		if leave(); s.workers.file != nil {
			s.workers.file.Abort()
		}
	}()
	if result, err := s.settleFromMetadata(ctx); result != nil || err != nil {
		return result, err
	}
	if err := s.prepare(ctx); err != nil {
		return nil, err
	}
	if err := s.runWorkers(ctx); err != nil {
		return nil, err
	}
	result, err := s.finish(ctx)
	w := s.workers.file
	if err != nil || w == nil {
		return result, err
	}
	leave()
	if result.File, err = w.Finish(); err != nil {
		return nil, err
	}
	return result, nil
}

// settleFromMetadata returns a result if the task only looks for nulls and the
// pages say that there are none. No input is opened then, and no batch is cut.
func (s *fragmentScan) settleFromMetadata(ctx context.Context) (*Staged, error) {
	if s.task.Sample != nil || len(s.task.Unusable)+len(s.task.Unfilled) > 0 || s.fragment.GetPhysicalRows() == 0 {
		return nil, nil
	}
	result := &Staged{Fragment: s.task.Fragment}
	for _, step := range s.task.Steps {
		if step.Recomputes || s.run.Columns.ByID(step.Field).Declaration != nil {
			return nil, nil
		}
		f, err := s.openStored(ctx, step)
		if err != nil || f.nulls != file.NoNulls {
			return nil, blame(err, s.task.Fragment, step.Field)
		}
		f.hasValue = true
		result.Columns = append(result.Columns, f.result())
	}
	s.run.CountRows(0, lance.LiveRows(s.fragment))
	return result, nil
}

func (s *fragmentScan) prepare(ctx context.Context) error {
	deleted, err := s.run.Table.Deleted(ctx, s.fragment)
	if err != nil {
		var fields []int32
		for _, step := range s.task.Steps {
			fields = append(fields, step.Field)
		}
		return blame(err, s.task.Fragment, fields...)
	}
	s.passedOver = state.RowsOf(deleted)
	if s.task.Sample != nil {
		n := s.fragment.GetPhysicalRows()
		s.passedOver = state.RowsOf(roaring.Flip(rows.WithRanks(roaring.Flip(deleted, 0, n), s.task.Sample), 0, n))
	}
	return s.openColumns(ctx)
}

func (s *fragmentScan) openColumns(ctx context.Context) error {
	for _, step := range s.task.Steps {
		f, err := s.newColumn(ctx, step)
		if err != nil {
			return blame(err, s.task.Fragment, step.Field)
		}
		s.columns = append(s.columns, f.withSibling()...)
	}
	return nil
}

// source opens a stored column, which may be a part of a struct.
func (s *fragmentScan) source(ctx context.Context, field *schema.Field) (*rows.Stored, error) {
	key := fmt.Sprint(lance.FieldIDs(field))
	if s.sources[key] == nil {
		cursor, err := s.reader.Cursor(ctx, field)
		if err != nil {
			return nil, err
		}
		s.sources[key] = &rows.Stored{Cursor: cursor}
	}
	return s.sources[key], nil
}

// nextStart jumps over rows that nobody wants, unless a file needs every row.
func (s *fragmentScan) nextStart(done rows.Batch) int64 {
	end := done.Start + int64(done.Rows)
	if !s.run.purpose.stores() {
		return s.passedOver.NextOutside(end)
	}
	return end
}

// batchAt cuts the next rows.Batch so that the blobs of these columns fit the budget too.
func (s *fragmentScan) batchAt(start, end int64, columns ...*columnScan) (b rows.Batch, err error) {
	b = rows.Batch{Start: start, Rows: int(min(s.batchRows(start), end-start, 2*cmp.Or(s.blobRows, rows.MostInBatch)))}
	b.Rows, err = rows.FitPayloads(b, s.run.batchBytes, func(b rows.Batch) (total int64, err error) {
		for _, f := range columns {
			bytes, err := f.payloadBytes(b)
			if total += bytes; err != nil {
				return 0, blame(err, s.task.Fragment, f.Field)
			}
		}
		if s.blobRows = 0; total > 0 {
			s.blobRows = int64(b.Rows)
		}
		return total, nil
	})
	b.Live = rows.All(b.Rows).Minus(s.passedOver.Within(start, b.Rows))
	return b, err
}

// batchRows fits a batch, inputs and results, into the engine's budget.
func (s *fragmentScan) batchRows(start int64) int64 {
	rowBytes := int64(1)
	for _, src := range s.sources {
		rowBytes += src.Cursor.RowBytes()
	}
	for _, f := range s.columns {
		rowBytes += f.resultRowBytes
	}
	n := min(max(s.run.batchBytes/rowBytes, 1), s.functionRows(start), s.sqlRows(start))
	if start == 0 || s.task.Sample != nil {
		return min(n, rows.InFirstBatch)
	}
	if n > rows.InFirstBatch {
		n -= n % rows.InFirstBatch // whole blocks of the bit-packed encodings
	}
	return n
}

func (s *fragmentScan) compute(ctx context.Context, b rows.Batch) error {
	return s.run.Pool.OnCore(ctx, func() error {
		for _, f := range s.columns {
			if err := f.run(ctx, b); err != nil {
				return blame(err, s.task.Fragment, f.Field)
			}
		}
		return nil
	})
}

func (s *fragmentScan) storeAll(ctx context.Context, b rows.Batch) error {
	if s.hold(b) {
		return nil
	}
	if err := s.startHeldColumns(ctx, b.Start); err != nil {
		return err
	}
	if w := s.workers.file; w != nil {
		w.ShareEncoding(2 * int(s.workers.added.Load()))
	}
	for _, f := range s.columns {
		if err := s.store(ctx, f, b); err != nil {
			return blame(err, s.task.Fragment, f.Field)
		}
	}
	return nil
}

// store writes a column's batch. A column joins the file at its first changed
// value, with the stored rows before it, so one that never changes keeps its
// file and its place in the indexes.
func (s *fragmentScan) store(ctx context.Context, f *columnScan, b rows.Batch) error {
	started := s.workers.writers[f.Field] != nil
	if !s.run.purpose.stores() || !started && len(f.changed) == 0 && !f.needsFile {
		return nil
	}
	if !started {
		if err := s.startColumn(ctx, f, b.Start); err != nil {
			return err
		}
	}
	values, err := f.current(ctx, b)
	if err != nil {
		return err
	}
	return s.workers.writers[f.Field].AppendLive(values, b.Live)
}

// startColumn adds a column to the file with its first rows, which are as stored but for the held values.
func (s *fragmentScan) startColumn(ctx context.Context, f *columnScan, end int64) error {
	l := s.workers
	if l.file == nil {
		version, err := s.run.Snapshot.FileVersion()
		if err != nil {
			return err
		}
		if l.file, err = s.run.Table.CreateDataFile(ctx, version); err != nil {
			return err
		}
	}
	writer, err := l.file.AddColumn(f.column.Field)
	if err != nil {
		return err
	}
	if l.writers[f.Field] = writer; f.isSibling {
		writer.SkipDictionaries()
	}
	if zoneMap, ok := s.run.Seeds[f.Field]; ok {
		l.file.AddSeed(seed.NewWriter(zoneMap))
	}
	for b := (rows.Batch{}); b.Start < end; b.Start += int64(b.Rows) {
		if b, err = s.batchAt(b.Start, end, f); err != nil {
			return err
		}
		stored, err := f.stored.Whole(ctx, b, b.Live)
		if err == nil {
			stored, err = l.held[f.Field].patch(stored, b, rows.All(b.Rows))
		}
		if err != nil {
			return err
		}
		if err := errors.Join(writer.AppendLive(stored, b.Live), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func (s *fragmentScan) finish(ctx context.Context) (*Staged, error) {
	result := &Staged{Fragment: s.task.Fragment}
	for _, f := range s.columns {
		if !f.isSibling {
			result.Columns = append(result.Columns, f.result())
		}
	}
	if len(s.workers.held) > 0 {
		if result.moved = s.readHeldRows(ctx); result.moved != nil {
			return result, nil
		}
		if err := s.startHeldColumns(ctx, int64(s.fragment.GetPhysicalRows())); err != nil {
			return nil, err
		}
	}
	if s.workers.file == nil {
		return result, nil
	}
	// Files with the same fields share a commit. So a column that stays null is
	// written too, unless that would replace a file of its own or its index coverage.
	for _, f := range s.columns {
		if s.workers.writers[f.Field] == nil && !f.column.HasFile(s.fragment) && !s.run.Snapshot.IsIndexed(f.column.Field, s.task.Fragment) {
			if err := s.startColumn(ctx, f, int64(s.fragment.GetPhysicalRows())); err != nil {
				return nil, blame(err, s.task.Fragment, f.Field)
			}
		}
	}
	return result, s.run.Pool.OnCore(ctx, s.workers.file.Seal)
}

func (s *fragmentScan) close() {
	_ = s.reader.Close() // read only, so nothing is lost
}
