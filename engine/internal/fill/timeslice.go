package fill

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/state"
	"lancekeeper/policy"
)

// A function's backlog can take days, so it is done in time slices of publish_every.
// At the end of a slice, a scan defers its remaining rows and stages what it has.
// The next plan takes in new rows, and skips the rows whose fingerprint is stored.
//
// Publishing part of a fragment writes its whole column again, so a scan does that
// only if it at least doubles the rows that are done. Until then the scan goes on,
// unless other rows have arrived: then it yields, and relies on its checkpoint.

// errYielded ends a task without a staged file. The next plan has the task again.
var errYielded = errors.New("the task makes way for newer rows")

// functionScan is a function column in one fragment, shared by all its scan workers.
type functionScan struct {
	*FunctionRun
	task       policy.Task
	retries    bool // failed rows are computed again
	checkpoint state.CheckpointWriter
	working    stopwatch // this scan's time slice, from its first result; began is the run's
	// volatile means that some results are in no checkpoint, so yielding would lose them.
	volatile atomic.Bool
	reused   atomic.Bool // some results came from an earlier scan's checkpoint

	mu                  sync.Mutex
	doneBefore, doneNow int64     // rows, before this scan and by it
	stopped             bool      // the remaining rows are deferred
	yielding            bool      // and the rows that are done are not staged either
	lastCheck           time.Time // for new fragments
}

// scanOf starts or finds the task's scan. Once the run's time slice is over, a new
// one calls no function, unless it is the first task, as that is the smallest.
func (r *FunctionRun) scanOf(task policy.Task, retries bool) (*functionScan, error) {
	if known, ok := r.fragments.Load(task.Fragment); ok {
		return known.(*functionScan), nil
	}
	liveRows := lance.LiveRows(r.run.Snapshot.Fragment(task.Fragment))
	s := &functionScan{FunctionRun: r, task: task, retries: retries, checkpoint: r.Workspace.NewCheckpoint(task.Fragment, liveRows)}
	if s.stopped = r.isOver(&r.began) && task.Fragment != r.run.Tasks[0].Fragment; s.stopped && !s.hasOtherWork() {
		r.deferred.Store(true)
		return nil, errYielded
	}
	r.fragments.Store(task.Fragment, s)
	return s, nil
}

func (r *FunctionRun) isOver(slice *stopwatch) bool {
	return r.run.MayDefer && slice.elapsed() >= r.Config.PublishEvery
}

// hasOtherWork reports whether the task has a column that depends on no function whose time slice is over.
func (s *functionScan) hasOtherWork() bool {
	var waits func(c *computed.Column) bool
	waits = func(c *computed.Column) bool {
		r := s.run.Functions[c.Field.ID]
		return r != nil && r.isOver(&r.began) || slices.ContainsFunc(c.Upstream, waits)
	}
	return slices.ContainsFunc(s.task.Steps, func(step policy.Step) bool { return !waits(s.run.Columns.ByID(step.Field)) })
}

func (s *functionScan) count(before, now int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.doneBefore, s.doneNow = s.doneBefore+int64(before), s.doneNow+int64(now)
}

// proceed reports whether the scan may make another call of the function.
func (s *functionScan) proceed(ctx context.Context) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.stopped || !s.isOver(&s.working):
	case s.volatile.Load() && s.column.Fingerprints == nil: // a later scan could not tell which rows are done
	case s.doneNow >= s.doneBefore:
		s.stopped = true
	case time.Since(s.lastCheck) >= min(time.Second, s.Config.PublishEvery):
		s.lastCheck, s.stopped = time.Now(), s.run.HasNewFragments(ctx)
		s.yielding = s.stopped && !s.volatile.Load() && !s.hasOtherWork()
	}
	if s.stopped {
		s.deferred.Store(true)
	}
	return !s.stopped
}

func (s *functionScan) isYielding() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.yielding
}

// stopwatch runs from its first start.
type stopwatch struct{ since atomic.Pointer[time.Time] }

func (s *stopwatch) start() { s.since.CompareAndSwap(nil, new(time.Now())) }

func (s *stopwatch) elapsed() time.Duration {
	if since := s.since.Load(); since != nil {
		return time.Since(*since)
	}
	return 0
}
