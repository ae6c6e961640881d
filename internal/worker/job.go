package worker

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/errgroup"

	"lancekeeper/internal/wait"
)

// Job is rows to compute. Proceed, Done and Failed are called one at a time.
type Job struct {
	Inputs arrow.RecordBatch
	// ProbeRows yields single rows from outside Inputs, the likeliest to succeed first.
	// They are tried only after a failure, to see whether the function works at all.
	ProbeRows iter.Seq[arrow.RecordBatch]
	// Proceed is called before each batch. Once it returns false, the remaining rows are skipped.
	Proceed func() bool
	// Done gets the values of the rows from start on, as soon as they are known.
	Done func(start int, values arrow.Array, took time.Duration)
	// Failed gets a row on which the function fails though it works on others.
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

// try calls the function once. failure is the function's own error, and err ends the job.
func (r *run) try(ctx context.Context, s span) (proves bool, failure, err error) {
	inputs := r.Inputs.NewSlice(int64(s.start), int64(s.end))
	values, took, err := r.call(ctx, inputs)
	if errors.As(err, &failedCall{}) {
		return false, err, nil
	} else if err != nil {
		return false, nil, err
	}
	r.locked(func() { r.Done(s.start, values, took) })
	return provingRow(inputs, values) >= 0, nil, nil
}

// computeBatch bisects a batch if it fails. A row counts as failed only if it fails alone twice,
// and another row succeeds before, between and after. That rules out an outage as the cause.
func (r *run) computeBatch(ctx context.Context, batch span) error {
	_, failure, err := r.try(ctx, batch)
	if failure == nil {
		return err
	}
	n := &bisection{run: r, lastFailure: failure, streak: 1}
	if err := n.proveWorking(ctx); err != nil {
		return err
	}
	if err := n.split(ctx, batch); err != nil {
		return err
	}
	if err := n.proveWorking(ctx); err != nil {
		return err
	}
	causes := make([]error, len(n.suspects))
	for i, row := range n.suspects {
		if causes[i], err = n.try(ctx, span{row, row + 1}); err != nil {
			return err
		}
	}
	if err := n.proveWorking(ctx); err != nil {
		return err
	}
	for i, row := range n.suspects {
		if causes[i] != nil {
			r.locked(func() { r.Failed(row, causes[i]) })
		}
	}
	return nil
}

// bisection is the search for a failed batch's bad rows.
type bisection struct {
	*run
	suspects    []int // ascending
	streak      int   // of failed calls since the last proof that the function works
	lastFailure error
	gaveNull    bool // for a probe row
}

func (n *bisection) try(ctx context.Context, s span) (failure, err error) {
	const longestStreak = 16 // before we ask whether an outage has begun
	if n.streak >= longestStreak {
		if err := n.proveWorking(ctx); err != nil {
			return nil, err
		}
	}
	proves, failure, err := n.run.try(ctx, s)
	if proves {
		n.streak = 0
	} else if failure != nil {
		n.streak, n.lastFailure = n.streak+1, failure
	}
	return failure, err
}

// split halves rows that have failed together.
func (n *bisection) split(ctx context.Context, s span) error {
	if s.end-s.start == 1 {
		n.suspects = append(n.suspects, s.start)
		return nil
	}
	middle := (s.start + s.end) / 2
	for _, half := range []span{{s.start, middle}, {middle, s.end}} {
		failure, err := n.try(ctx, half)
		if failure != nil {
			err = n.split(ctx, half)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// proveWorking returns nil once a call has given a value since the last failure.
func (n *bisection) proveWorking(ctx context.Context) error {
	if n.streak == 0 {
		return nil
	}
	// Later tries are short, to spare a service that is struggling.
	probes := maxProbeRows
	pauses := backoff.ExponentialBackOff{InitialInterval: time.Second, MaxInterval: time.Minute, Multiplier: 2}
	for retries := 0; ; retries++ {
		if works, err := n.anyProbePasses(ctx, probes); works || err != nil {
			n.streak = 0
			return err
		}
		if retries == n.spec.Retries && n.gaveNull {
			return unusablef("fails or returns null on every row tried, so its bad rows cannot be told from an outage: %v", n.lastFailure)
		} else if retries == n.spec.Retries {
			return unusablef("fails on every row tried: %v", n.lastFailure)
		}
		pause := pauses.NextBackOff()
		n.log.Warn("every call fails; trying again", "in", pause.String(), "error", n.lastFailure)
		if err := wait.Sleep(ctx, pause); err != nil {
			return err
		}
		probes = 3
	}
}

const maxProbeRows = 24

func (n *bisection) anyProbePasses(ctx context.Context, probes int) (bool, error) {
	for probeRow := range n.probeRows {
		if isBlank(probeRow, 0) {
			continue
		}
		values, _, err := n.call(ctx, probeRow)
		if err != nil && !errors.As(err, &failedCall{}) {
			return false, err
		} else if err == nil && values.IsValid(0) {
			return true, nil
		}
		n.gaveNull = n.gaveNull || err == nil
		if probes--; errors.Is(err, errTimeout) {
			probes -= maxProbeRows / 3
		}
		if probes <= 0 {
			break
		}
	}
	return false, nil
}

func (n *bisection) probeRows(yield func(arrow.RecordBatch) bool) {
	n.mu.Lock()
	known := n.probeRow
	n.mu.Unlock()
	if known != nil && !yield(known) {
		return
	}
	for probeRow := range n.ProbeRows {
		if !yield(probeRow) {
			return
		}
	}
	var rows []int64
	for row := range n.Inputs.NumRows() {
		if !isBlank(n.Inputs, int(row)) {
			rows = append(rows, row)
		}
	}
	// Bad rows tend to be adjacent, so the probes are spread out, starting with the last row.
	const own = 8
	for at := len(rows) - 1; at >= 0; at -= (len(rows) + own - 1) / own {
		if !yield(n.Inputs.NewSlice(rows[at], rows[at]+1)) {
			return
		}
	}
}

// provingRow returns a row whose result shows that the function works, or -1.
// A function may return null, or answer for blank inputs, without asking the
// service that it depends on.
func provingRow(inputs arrow.RecordBatch, values arrow.Array) int {
	for row := range values.Len() {
		if values.IsValid(row) && !isBlank(inputs, row) {
			return row
		}
	}
	return -1
}

// isBlank reports whether each input of a row is null or empty.
func isBlank(inputs arrow.RecordBatch, row int) bool {
	for _, column := range inputs.Columns() {
		if column.IsNull(row) {
			continue
		}
		if sized, ok := column.(interface{ ValueLen(int) int }); !ok || sized.ValueLen(row) > 0 {
			return false
		}
	}
	return true
}
