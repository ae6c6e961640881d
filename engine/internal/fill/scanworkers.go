package fill

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"lancekeeper/engine/internal/pool"
	"lancekeeper/engine/internal/report"
	"lancekeeper/engine/internal/rows"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/state"
)

// scanWorkers lets idle workers join in a large fragment. Each is a fragmentScan
// with readers of its own. It claims the next batch and computes it, waits for
// the batch before it to be stored, stores its own, and encodes the pages that
// have filled up. Only the storing is done by one worker at a time.
type scanWorkers struct {
	claiming   sync.Mutex
	next       int64
	lastStored chan struct{} // closed when the batch before next has been stored

	// These belong to the worker that is storing.
	file    *lance.DataFileWriter // nil until a value changes
	writers map[int32]*file.ColumnWriter
	err     error // of the first batch that failed

	helpers []*fragmentScan // of the first worker
	running sync.WaitGroup
	added   atomic.Int32
}

// leastSharedBatches is how much must be left for another worker to pay for its start.
const leastSharedBatches = 8

func newScanWorkers() *scanWorkers {
	l := &scanWorkers{lastStored: make(chan struct{}), writers: map[int32]*file.ColumnWriter{}}
	close(l.lastStored)
	return l
}

// runWorkers is the first scan worker. It returns with the others' tallies added to its own.
func (s *fragmentScan) runWorkers(ctx context.Context) error {
	s.workers.next = s.nextStart(rows.Batch{})
	for {
		b, more := s.step(ctx)
		if !more {
			break
		}
		if left := int64(s.fragment.GetPhysicalRows()) - b.Start; b.Start > 0 && left > leastSharedBatches*int64(b.Rows) {
			s.addWorker(ctx)
		}
	}
	s.workers.running.Wait()
	for _, helper := range s.workers.helpers {
		for i, f := range helper.columns {
			s.columns[i].absorb(f)
		}
	}
	return s.workers.err
}

// addWorker starts another scan worker if the pool has an idle one.
func (s *fragmentScan) addWorker(ctx context.Context) {
	// A function spreads its calls over its own workers.
	if s.task.Sample != nil || len(s.run.Functions) > 0 || !s.run.ownSlots.TryAcquire(1) {
		return
	}
	if !s.run.sharedSlots.TryAcquire(1) {
		s.run.ownSlots.Release(1)
		return
	}
	helper := s.run.newScan(s.task, s.workers)
	helper.passedOver, helper.blobRows = s.passedOver, s.blobRows
	resultRowBytes := make([]int64, len(s.columns))
	for i, f := range s.columns {
		resultRowBytes[i] = f.resultRowBytes
	}
	s.workers.helpers = append(s.workers.helpers, helper)
	s.workers.added.Add(1)
	s.workers.running.Go(func() {
		defer s.run.releaseSlot()
		defer helper.close()
		// The first worker has opened the same columns, and can do without help.
		if pool.Guard(s.run.Log, func() error { return helper.openColumns(ctx) }) != nil {
			return
		}
		for i, f := range helper.columns {
			f.resultRowBytes = resultRowBytes[i]
		}
		for more := true; more; {
			_, more = helper.step(ctx)
		}
	})
}

// step takes one batch all the way. A failure also waits for the batches before it,
// so that the first one in the fragment is reported however the workers are timed.
func (s *fragmentScan) step(ctx context.Context) (b rows.Batch, more bool) {
	l, r := s.workers, s.run
	b, before, stored, err := s.claim(ctx)
	if stored == nil {
		return b, false
	}
	if err == nil {
		err = pool.Guard(r.Log, func() error { return s.compute(ctx, b) })
	}
	<-before
	markStored := sync.OnceFunc(func() { close(stored) })
	defer markStored()
	if l.err = cmp.Or(l.err, err); l.err != nil {
		return b, false
	}
	// The file keeps an error from encoding, and reports it when it is sealed.
	err = pool.Guard(r.Log, func() error {
		return r.Pool.OnCore(ctx, func() error {
			if err := s.storeAll(ctx, b); err != nil {
				return err
			}
			w := l.file
			more = true
			markStored()
			if w != nil {
				w.EncodePages()
			}
			return nil
		})
	})
	if !more {
		l.err = err
	}
	r.CountRows(0, int64(len(b.Live)))
	return b, more
}

// claim cuts the next rows.Batch, and returns the channels that close when the one before it,
// and then it, are stored. They are nil if no row is left.
func (s *fragmentScan) claim(ctx context.Context) (b rows.Batch, before, stored chan struct{}, err error) {
	l, total := s.workers, int64(s.fragment.GetPhysicalRows())
	l.claiming.Lock()
	defer l.claiming.Unlock()
	if l.next >= total {
		return b, nil, nil, nil
	}
	before, l.lastStored = l.lastStored, make(chan struct{})
	err = pool.Guard(s.run.Log, func() (err error) {
		b, err = s.batchAt(l.next, total, s.columns...)
		return cmp.Or(err, ctx.Err())
	})
	if l.next = s.nextStart(b); err != nil {
		l.next = total
	}
	return b, before, l.lastStored, err
}

// absorb adds what another worker has found for the same column.
func (f *columnScan) absorb(other *columnScan) {
	f.failed.Or(other.failed)
	f.waiting.Or(other.waiting)
	f.unfilled.Or(other.unfilled)
	f.hasValue = f.hasValue || other.hasValue
	t := &f.tally
	t.changedRows.Or(other.tally.changedRows)
	t.Computed, t.Changed = t.Computed+other.tally.Computed, t.Changed+other.tally.Changed
	t.deferred, t.Entry.Partial = t.deferred+other.tally.deferred, t.Entry.Partial || other.tally.Entry.Partial
	t.Entry.Errors = firstRows(t.Entry.Errors, other.tally.Entry.Errors, f.mostErrors(), func(e state.RowError) uint32 { return e.Offset })
	t.differences = firstRows(t.differences, other.tally.differences, report.MostRowsNamed, func(r report.Row) uint32 { return r.Offset })
}

func firstRows[T any](a, b []T, most int, offset func(T) uint32) []T {
	all := append(a, b...)
	slices.SortFunc(all, func(x, y T) int { return cmp.Compare(offset(x), offset(y)) })
	return all[:min(len(all), most)]
}
