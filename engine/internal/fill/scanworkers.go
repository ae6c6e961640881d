package fill

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2"

	"lancekeeper/engine/internal/pool"
	"lancekeeper/engine/internal/report"
	"lancekeeper/engine/internal/rows"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/state"
)

// scanWorkers is shared by the workers that scan one large fragment. Each is a fragmentScan
// with readers of its own. A worker claims the next batch and computes it, waits for
// the batch before it to be stored, stores its own, and encodes the pages that
// have filled up. Only the storing is done by one worker at a time.
type scanWorkers struct {
	claiming   sync.Mutex
	next       int64         // the first row that nobody has claimed
	lastStored chan struct{} // closed when the batch before next has been stored

	// These belong to the worker that is storing.
	file    *lance.DataFileWriter // nil until a value changes
	writers map[int32]*file.ColumnWriter
	err     error // of the first batch that failed
	// See hold.go.
	held      map[int32]held // by field id
	heldRows  *roaring.Bitmap
	heldBytes int64

	helpers []*fragmentScan // the workers after the first, which alone uses this list
	running sync.WaitGroup
	added   atomic.Int32 // len(helpers), for any worker to read
}

// leastSharedBatches is how many batches must be left for another worker to be worth starting.
const leastSharedBatches = 8

func newScanWorkers() *scanWorkers {
	shared := &scanWorkers{lastStored: make(chan struct{}), writers: map[int32]*file.ColumnWriter{}, held: map[int32]held{}, heldRows: roaring.New()}
	close(shared.lastStored)
	return shared
}

// runWorkers scans the fragment as its first worker, starts the others, and adds their tallies to its own.
func (s *fragmentScan) runWorkers(ctx context.Context) error {
	s.workers.next = s.nextStart(rows.Batch{})
	for {
		b, more := s.scanBatch(ctx)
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
		// A failure can be ignored: the first worker has the same columns open, and goes on alone.
		if pool.Guard(s.run.Log, func() error { return helper.openColumns(ctx) }) != nil {
			return
		}
		for i, f := range helper.columns {
			f.resultRowBytes = resultRowBytes[i]
		}
		for more := true; more; {
			_, more = helper.scanBatch(ctx)
		}
	})
}

// scanBatch claims, computes and stores one batch. A failed batch also waits for those before
// it, so that the first failure in the fragment is reported however the workers are timed.
func (s *fragmentScan) scanBatch(ctx context.Context) (b rows.Batch, more bool) {
	shared, r := s.workers, s.run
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
	if shared.err = cmp.Or(shared.err, err); shared.err != nil {
		return b, false
	}
	// The file keeps an error from encoding, and reports it when it is sealed.
	err = pool.Guard(r.Log, func() error {
		return r.Pool.OnCore(ctx, func() error {
			if err := s.storeAll(ctx, b); err != nil {
				return err
			}
			w := shared.file
			more = true
			markStored()
			if w != nil {
				w.EncodePages()
			}
			return nil
		})
	})
	if !more { // storing failed, so the next worker is still waiting and err is ours to set
		shared.err = err
	}
	r.CountRows(0, int64(len(b.Live)))
	return b, more
}

// claim takes the next batch. before closes once the previous batch is stored, and the
// caller closes stored. Both are nil if no row is left.
func (s *fragmentScan) claim(ctx context.Context) (b rows.Batch, before, stored chan struct{}, err error) {
	shared, total := s.workers, int64(s.fragment.GetPhysicalRows())
	shared.claiming.Lock()
	defer shared.claiming.Unlock()
	if shared.next >= total {
		return b, nil, nil, nil
	}
	before, shared.lastStored = shared.lastStored, make(chan struct{})
	err = pool.Guard(s.run.Log, func() (err error) {
		b, err = s.batchAt(shared.next, total, s.columns...)
		return cmp.Or(err, ctx.Err())
	})
	if shared.next = s.nextStart(b); err != nil {
		shared.next = total
	}
	return b, before, shared.lastStored, err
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
