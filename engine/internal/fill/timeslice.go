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
// The next plan takes in new rows, and resumes by fingerprint.
//
// Publishing part of a fragment writes its whole column again, so a scan does that
// only if it at least doubles the rows that are done. Until then the scan goes on,
// unless other rows have arrived: then it yields, and relies on its checkpoint.

// errYielded ends a task without a result.
var errYielded = errors.New("the task makes way for newer rows")

// functionScan is a function column in one fragment, shared by all its scan workers.
type functionScan struct {
	*FunctionRun
	task       policy.Task
	retries    bool // failed rows are computed again
	checkpoint state.CheckpointWriter
	working    stopwatch
	// volatile means that some results are in no checkpoint.
	volatile atomic.Bool
	reused   atomic.Bool // some results came from an earlier scan's checkpoint

	mu               sync.Mutex
	current, fresh   int64 // rows that were done before this scan; that it has done
	paused, yielding bool
	lastCheck        time.Time
}

func (r *FunctionRun) scanOf(task policy.Task, retries bool) (*functionScan, error) {
	if known, ok := r.fragments.Load(task.Fragment); ok {
		return known.(*functionScan), nil
	}
	liveRows := lance.LiveRows(r.run.Snapshot.Fragment(task.Fragment))
	s := &functionScan{FunctionRun: r, task: task, retries: retries, checkpoint: r.Workspace.NewCheckpoint(task.Fragment, liveRows)}
	if s.paused = r.isOver(&r.began); s.paused && !s.hasOtherWork() {
		r.deferred.Store(true)
		return nil, errYielded
	}
	r.fragments.Store(task.Fragment, s)
	return s, nil
}

func (r *FunctionRun) isOver(slice *stopwatch) bool {
	return r.run.MayDefer && slice.elapsed() >= r.Config.PublishEvery
}

// hasOtherWork reports whether the task has a column that need not wait for this one.
func (s *functionScan) hasOtherWork() bool {
	var waits func(c *computed.Column) bool
	waits = func(c *computed.Column) bool {
		r := s.run.Functions[c.Field.ID]
		return r != nil && r.isOver(&r.began) || slices.ContainsFunc(c.Upstream, waits)
	}
	return slices.ContainsFunc(s.task.Steps, func(step policy.Step) bool { return !waits(s.run.Columns.ByID(step.Field)) })
}

func (s *functionScan) count(current, fresh int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current, s.fresh = s.current+int64(current), s.fresh+int64(fresh)
}

// proceed is asked before each call.
func (s *functionScan) proceed(ctx context.Context) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.paused || !s.isOver(&s.working):
	case s.volatile.Load() && s.column.Fingerprints == nil: // it could not resume
	case s.fresh >= s.current:
		s.paused = true
	case time.Since(s.lastCheck) >= min(time.Second, s.Config.PublishEvery):
		s.lastCheck, s.paused = time.Now(), s.run.HasNewFragments(ctx)
		s.yielding = s.paused && !s.volatile.Load() && !s.hasOtherWork()
	}
	if s.paused {
		s.deferred.Store(true)
	}
	return !s.paused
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
