package worker

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

	"lancekeeper/internal/arrays"
)

// Job is rows to compute. Proceed, Done and Failed are called one at a time.
type Job struct {
	Inputs arrow.RecordBatch
	// ProbeRows yields single rows from outside Inputs, the likeliest to succeed first.
	// They are tried only after a failure, to see whether the function works at all.
	ProbeRows iter.Seq[arrow.RecordBatch]
	// Proceed is called before each batch. Once it returns false, the remaining rows are skipped.
	Proceed func() bool
	// Done gets the values of some rows, which ascend, as soon as they are known.
	Done func(rows []int32, values arrow.Array, took time.Duration)
	// Failed gets a row that the function rejects, or on which it fails though it works on others.
	Failed func(row int, cause error)
}

// Run computes a job in batches. The results already passed to Done and Failed
// stay valid after an error, such as ErrUnusable.
func (p *Pool) Run(ctx context.Context, job Job) error {
	r := &run{Pool: p, Job: job}
	rows := int(job.Inputs.NumRows())
	var callers errgroup.Group
	for range min(p.spec.Concurrency, (rows+p.spec.BatchSize-1)/p.spec.BatchSize) {
		callers.Go(func() (err error) {
			defer func() {
				if bug := recover(); bug != nil { // no other goroutine could keep it from ending the daemon
					err = fmt.Errorf("a bug in lancekeeper: %v", bug)
				}
			}()
			for s, ok := r.nextBatch(); ok; s, ok = r.nextBatch() {
				if err := r.computeBatch(ctx, s); err != nil {
					// Start no more calls. Those in flight are already paid for, so they may finish.
					r.locked(func() { r.next = rows })
					return err
				}
			}
			return nil
		})
	}
	err := callers.Wait()
	if errors.Is(err, ErrUnusable) {
		p.Stop() // the next try loads the code anew, mended perhaps
	}
	return err
}

type run struct {
	*Pool
	Job
	callbacks sync.Mutex
	next      int
}

// span is the rows from start up to end.
type span struct{ start, end int }

func (r *run) locked(do func()) {
	r.callbacks.Lock()
	defer r.callbacks.Unlock()
	do()
}

func (r *run) nextBatch() (s span, ok bool) {
	r.locked(func() {
		s = span{r.next, min(r.next+r.spec.BatchSize, int(r.Inputs.NumRows()))}
		if ok = s.start < s.end && r.Proceed(); ok {
			r.next = s.end
		}
	})
	return s, ok
}

// try calls the function, and passes on the results unless the call fails. An error ends the job.
func (r *run) try(ctx context.Context, s span, rank priority) (outcome, error) {
	got, err := r.call(ctx, r.Inputs.NewSlice(int64(s.start), int64(s.end)), rank)
	if err == nil && got.failure == nil {
		r.deliver(s, got)
	}
	return got, err
}

// tryAgain repeats a call that has failed.
func (r *run) tryAgain(ctx context.Context, s span, failed outcome) (outcome, error) {
	got, err := r.try(ctx, s, ahead)
	if err == nil && got.failure == nil {
		r.noteFlake(failed)
	}
	return got, err
}

// deliver passes on the final outcome for some rows. Without values, that is a single row's failure.
func (r *run) deliver(s span, got outcome) {
	r.callbacks.Lock()
	defer r.callbacks.Unlock()
	if got.values == nil {
		r.Failed(s.start, got.failure)
		return
	}
	var good []int32
	for i := range s.end - s.start {
		if cause := got.rowErrors[i]; cause != nil {
			r.Failed(s.start+i, cause)
		} else {
			good = append(good, int32(i))
		}
	}
	if len(good) == 0 {
		return
	}
	if len(got.rowErrors) > 0 {
		got.values = arrays.Take(got.values, good)
	}
	for i := range good {
		good[i] += int32(s.start)
	}
	r.Done(good, got.values, got.took)
}

func (r *run) computeBatch(ctx context.Context, batch span) error {
	got, err := r.try(ctx, batch, inTurn)
	if err != nil || got.failure == nil {
		return err
	}
	return r.findBadRows(ctx, suspect{span: batch, last: got})
}
