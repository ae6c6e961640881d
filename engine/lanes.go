package engine

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/state"
)

// lanes lets idle workers join in a large fragment. Each lane is a fragmentScan
// with readers of its own. It claims the next batch and computes it, waits for
// the batch before it to be stored, stores its own, and encodes the pages that
// have filled up. Only the storing is done by one lane at a time.
type lanes struct {
	claiming   sync.Mutex
	next       int64
	lastStored chan struct{} // closed when the batch before next has had its turn

	// These belong to the lane whose turn it is.
	file    *lance.DataFileWriter // nil until a value changes
	writers map[int32]*file.ColumnWriter
	err     error // of the first batch that failed

	helpers   []*fragmentScan // of the first lane
	running   sync.WaitGroup
	recruited atomic.Int32
}

// leastSharedBatches is how much must be left for another lane to pay for its start.
const leastSharedBatches = 8

func newLanes() *lanes {
	l := &lanes{lastStored: make(chan struct{}), writers: map[int32]*file.ColumnWriter{}}
	close(l.lastStored)
	return l
}

// runLanes is the first lane. It returns with the others' tallies added to its own.
func (s *fragmentScan) runLanes(ctx context.Context) error {
	s.lanes.next = s.nextStart(batch{})
	for {
		b, more := s.step(ctx)
		if !more {
			break
		}
		if left := int64(s.fragment.GetPhysicalRows()) - b.start; b.start > 0 && left > leastSharedBatches*int64(b.rows) {
			s.recruit(ctx)
		}
	}
	s.lanes.running.Wait()
	for _, helper := range s.lanes.helpers {
		for i, f := range helper.fills {
			s.fills[i].absorb(f)
		}
	}
	return s.lanes.err
}

// recruit starts another lane if a worker has nothing else to do.
func (s *fragmentScan) recruit(ctx context.Context) {
	// A function spreads its calls over its own workers.
	if s.task.Sample != nil || len(s.pass.runs) > 0 || !s.pass.places.TryAcquire(1) {
		return
	}
	if !s.pass.scans.TryAcquire(1) {
		s.pass.places.Release(1)
		return
	}
	helper := s.pass.newScan(s.task, s.lanes)
	helper.passedOver, helper.blobRows = s.passedOver, s.blobRows
	resultRowBytes := make([]int64, len(s.fills))
	for i, f := range s.fills {
		resultRowBytes[i] = f.resultRowBytes
	}
	s.lanes.helpers = append(s.lanes.helpers, helper)
	s.lanes.recruited.Add(1)
	s.lanes.running.Go(func() {
		defer s.pass.leavePlace()
		defer helper.close()
		// The first lane has opened the same columns, and can do without help.
		if s.pass.guarded(func() error { return helper.openFills(ctx) }) != nil {
			return
		}
		for i, f := range helper.fills {
			f.resultRowBytes = resultRowBytes[i]
		}
		for more := true; more; {
			_, more = helper.step(ctx)
		}
	})
}

// step takes one batch all the way. A failure waits for its turn too, so that
// the first one in the fragment is reported however the lanes are timed.
func (s *fragmentScan) step(ctx context.Context) (b batch, more bool) {
	l, p := s.lanes, s.pass
	b, before, stored, err := s.claim(ctx)
	if stored == nil {
		return b, false
	}
	if err == nil {
		err = p.guarded(func() error { return s.compute(ctx, b) })
	}
	<-before
	endTurn := sync.OnceFunc(func() { close(stored) })
	defer endTurn()
	if l.err = cmp.Or(l.err, err); l.err != nil {
		return b, false
	}
	// Once the turn has ended, a failure to encode is the file's to report.
	err = p.guarded(func() error {
		return p.onCore(ctx, func() error {
			if err := s.storeAll(ctx, b); err != nil {
				return err
			}
			w := l.file
			more = true
			endTurn()
			if w != nil {
				w.EncodePages()
			}
			return nil
		})
	})
	if !more {
		l.err = err
	}
	p.progress(0, int64(len(b.live)))
	return b, more
}

// claim cuts the next batch, and returns the channels that begin and end its
// turn. They are nil if no row is left.
func (s *fragmentScan) claim(ctx context.Context) (b batch, before, stored chan struct{}, err error) {
	l, total := s.lanes, int64(s.fragment.GetPhysicalRows())
	l.claiming.Lock()
	defer l.claiming.Unlock()
	if l.next >= total {
		return b, nil, nil, nil
	}
	before, l.lastStored = l.lastStored, make(chan struct{})
	err = s.pass.guarded(func() (err error) {
		b, err = s.batchAt(l.next, total, s.fills...)
		return cmp.Or(err, ctx.Err())
	})
	if l.next = s.nextStart(b); err != nil {
		l.next = total
	}
	return b, before, l.lastStored, err
}

// absorb adds what another lane has found for the same column.
func (f *fill) absorb(other *fill) {
	f.failed.Or(other.failed)
	f.waiting.Or(other.waiting)
	f.unfilled.Or(other.unfilled)
	f.hasValue = f.hasValue || other.hasValue
	t := &f.tally
	t.computed, t.changed = t.computed+other.tally.computed, t.changed+other.tally.changed
	t.putOff, t.entry.Partial = t.putOff+other.tally.putOff, t.entry.Partial || other.tally.entry.Partial
	t.entry.Errors = firstRows(t.entry.Errors, other.tally.entry.Errors, state.MaxErrors, func(e state.RowError) uint32 { return e.Offset })
	t.differences = firstRows(t.differences, other.tally.differences, mostRowsNamed, func(r Row) uint32 { return r.Offset })
}

func firstRows[T any](a, b []T, most int, offset func(T) uint32) []T {
	all := append(a, b...)
	slices.SortFunc(all, func(x, y T) int { return cmp.Compare(offset(x), offset(y)) })
	return all[:min(len(all), most)]
}
