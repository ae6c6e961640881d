package engine

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/state"
	"lancekeeper/policy"
	"lancekeeper/seed"
)

// Batches start small, until we have seen how large the results are.
const (
	firstBatchRows = 1 << 10
	mostBatchRows  = 1 << 16
)

// fragmentScan is a lane of one task's single pass over its fragment.
type fragmentScan struct {
	pass     *pass
	task     policy.Task
	fragment *pb.Fragment
	// passedOver are the deleted rows, and those outside a sample.
	passedOver state.Rows
	reader     *lance.FragmentReader
	sources    map[string]*storedColumn
	fills      []*fill
	blobRows   int64 // of the last batch, if it had blobs
	lanes      *lanes
}

// batch is the rows of a fragment being worked on. Row sets count from start.
type batch struct {
	start int64
	rows  int
	live  rowSet
}

func (p *pass) newScan(task policy.Task, l *lanes) *fragmentScan {
	fragment := p.snapshot.Fragment(task.Fragment)
	return &fragmentScan{
		pass: p, task: task, fragment: fragment, lanes: l,
		reader: p.table.ReadFragment(fragment), sources: map[string]*storedColumn{},
	}
}

// scan is called with a place. It leaves that before it waits for the disk: the next
// fragments go on meanwhile, and their syncs share the file system's work.
func (p *pass) scan(ctx context.Context, task policy.Task) (*staged, error) {
	s := p.newScan(task, newLanes())
	leave := sync.OnceFunc(func() {
		s.close()
		s.sources, s.fills, s.lanes.helpers = nil, nil, nil // and with them the last batches
		p.leavePlace()
	})
	defer func() {
		if leave(); s.lanes.file != nil {
			s.lanes.file.Abort()
		}
	}()
	if result, err := s.settleFromMetadata(ctx); result != nil || err != nil {
		return result, err
	}
	if err := s.prepare(ctx); err != nil {
		return nil, err
	}
	if err := s.runLanes(ctx); err != nil {
		return nil, err
	}
	result, err := s.finish(ctx)
	w := s.lanes.file
	if err != nil || w == nil {
		return result, err
	}
	leave()
	if result.file, err = w.Finish(); err != nil {
		return nil, err
	}
	return result, nil
}

// takePlace waits until the pass, and then the engine, has room for another scan.
func (p *pass) takePlace(ctx context.Context) error {
	if err := p.places.Acquire(ctx, 1); err != nil {
		return err
	}
	err := p.scans.Acquire(ctx, 1)
	if err != nil {
		p.places.Release(1)
	}
	return err
}

func (p *pass) leavePlace() {
	p.scans.Release(1)
	p.places.Release(1)
}

// settleFromMetadata returns a result if the task only looks for nulls and the
// pages say that there are none. No input is opened then, and no batch is cut.
func (s *fragmentScan) settleFromMetadata(ctx context.Context) (*staged, error) {
	if s.task.Sample != nil || len(s.task.Unusable)+len(s.task.Unfilled) > 0 || s.fragment.GetPhysicalRows() == 0 {
		return nil, nil
	}
	result := &staged{fragment: s.task.Fragment}
	for _, step := range s.task.Steps {
		if step.Recomputes || s.pass.columns.ByID(step.Field).Declaration != nil {
			return nil, nil
		}
		f, err := s.openStored(ctx, step)
		if err != nil || f.nulls != file.NoNulls {
			return nil, blame(err, s.task.Fragment, step.Field)
		}
		f.hasValue = true
		result.columns = append(result.columns, f.result())
	}
	s.pass.progress(0, lance.LiveRows(s.fragment))
	return result, nil
}

func (s *fragmentScan) prepare(ctx context.Context) error {
	deleted, err := s.pass.table.Deleted(ctx, s.fragment)
	if err != nil {
		var fields []int32
		for _, step := range s.task.Steps {
			fields = append(fields, step.Field)
		}
		return blame(err, s.task.Fragment, fields...)
	}
	s.passedOver = state.RowsOf(deleted)
	if s.task.Sample != nil {
		rows := s.fragment.GetPhysicalRows()
		s.passedOver = state.RowsOf(roaring.Flip(withRanks(roaring.Flip(deleted, 0, rows), s.task.Sample), 0, rows))
	}
	return s.openFills(ctx)
}

func (s *fragmentScan) openFills(ctx context.Context) error {
	for _, step := range s.task.Steps {
		f, err := s.newFill(ctx, step)
		if err != nil {
			return blame(err, s.task.Fragment, step.Field)
		}
		s.fills = append(s.fills, f.withSibling()...)
	}
	return nil
}

// nextStart jumps over rows that nobody wants, unless a file needs every row.
func (s *fragmentScan) nextStart(done batch) int64 {
	end := done.start + int64(done.rows)
	if s.pass.readOnly {
		return s.passedOver.NextOutside(end)
	}
	return end
}

// batchAt cuts the next batch so that the blobs of these fills fit the budget too.
func (s *fragmentScan) batchAt(start, end int64, fills ...*fill) (b batch, err error) {
	b = batch{start: start, rows: int(min(s.batchRows(start), end-start, 2*cmp.Or(s.blobRows, mostBatchRows)))}
	b.rows, err = fitPayloads(b, s.pass.batchBytes, func(b batch) (total int64, err error) {
		for _, f := range fills {
			bytes, err := f.payloadBytes(b)
			if total += bytes; err != nil {
				return 0, blame(err, s.task.Fragment, f.Field)
			}
		}
		if s.blobRows = 0; total > 0 {
			s.blobRows = int64(b.rows)
		}
		return total, nil
	})
	b.live = allRows(b.rows).minus(s.passedOver.Within(start, b.rows))
	return b, err
}

// batchRows fits a batch, inputs and results, into the engine's budget.
func (s *fragmentScan) batchRows(start int64) int64 {
	rowBytes := int64(1)
	for _, src := range s.sources {
		rowBytes += src.cursor.RowBytes()
	}
	for _, f := range s.fills {
		rowBytes += f.resultRowBytes
	}
	rows := min(max(s.pass.batchBytes/rowBytes, 1), mostBatchRows, s.functionRows())
	if start == 0 || s.task.Sample != nil {
		return min(rows, firstBatchRows)
	}
	if rows > firstBatchRows {
		rows -= rows % firstBatchRows // whole blocks of the bit-packed encodings
	}
	return rows
}

func (s *fragmentScan) compute(ctx context.Context, b batch) error {
	return s.pass.onCore(ctx, func() error {
		for _, f := range s.fills {
			if err := f.run(ctx, b); err != nil {
				return blame(err, s.task.Fragment, f.Field)
			}
		}
		return nil
	})
}

func (s *fragmentScan) storeAll(ctx context.Context, b batch) error {
	if w := s.lanes.file; w != nil {
		w.ShareEncoding(2 * int(s.lanes.recruited.Load()))
	}
	for _, f := range s.fills {
		if err := s.store(ctx, f, b); err != nil {
			return blame(err, s.task.Fragment, f.Field)
		}
	}
	return nil
}

// store writes a column's batch. A column joins the file at its first changed
// value, with the stored rows before it, so one that never changes keeps its
// file and its place in the indexes.
func (s *fragmentScan) store(ctx context.Context, f *fill, b batch) error {
	started := s.lanes.writers[f.Field] != nil
	if s.pass.readOnly || !started && len(f.changed) == 0 {
		return nil
	}
	if !started {
		if err := s.startColumn(ctx, f, b.start); err != nil {
			return err
		}
	}
	values, err := f.current(ctx, b)
	if err != nil {
		return err
	}
	return s.lanes.writers[f.Field].AppendLive(values, b.live)
}

// startColumn adds a column to the file with its first rows as they are stored.
func (s *fragmentScan) startColumn(ctx context.Context, f *fill, rows int64) error {
	l := s.lanes
	if l.file == nil {
		version, err := s.pass.snapshot.FileVersion()
		if err != nil {
			return err
		}
		if l.file, err = s.pass.table.CreateDataFile(ctx, version); err != nil {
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
	// A file has one key for a column's seed, so only one zone map can get it.
	for _, index := range s.pass.plan.Indexes {
		if index.UsesSeeds && index.Column() == f.column.Field {
			l.file.AddSeed(seed.NewWriter(index.ZoneMap))
			break
		}
	}
	for b := (batch{}); b.start < rows; b.start += int64(b.rows) {
		if b, err = s.batchAt(b.start, rows, f); err != nil {
			return err
		}
		stored, err := f.stored.whole(ctx, b, b.live)
		if err != nil {
			return err
		}
		if err := errors.Join(writer.AppendLive(stored, b.live), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func (s *fragmentScan) finish(ctx context.Context) (*staged, error) {
	result := &staged{fragment: s.task.Fragment}
	for _, f := range s.fills {
		if !f.isSibling {
			result.columns = append(result.columns, f.result())
		}
	}
	if s.lanes.file == nil {
		return result, nil
	}
	// Files with the same fields share a commit, so a column that stays null
	// comes along where that takes no place from it in a file or an index.
	for _, f := range s.fills {
		if s.lanes.writers[f.Field] == nil && !f.column.HasFile(s.fragment) && !s.pass.snapshot.IsIndexed(f.column.Field, s.task.Fragment) {
			if err := s.startColumn(ctx, f, int64(s.fragment.GetPhysicalRows())); err != nil {
				return nil, blame(err, s.task.Fragment, f.Field)
			}
		}
	}
	return result, s.pass.onCore(ctx, s.lanes.file.Seal)
}

func (s *fragmentScan) close() {
	_ = s.reader.Close() // read only, so nothing is lost
}
