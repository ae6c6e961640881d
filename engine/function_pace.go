package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/state"
	"lancekeeper/policy"
)

// A function's backlog can take days, so it is worked off in stretches of
// publish_every. At the end of one, a scan puts its remaining rows off and
// stages what it has; the next plan takes in new rows and resumes by fingerprint.
//
// Publishing part of a fragment writes its whole column again, so a scan does
// that only if it at least doubles the rows that are done. Until then it goes
// on, or, if other rows have arrived, steps aside and relies on its checkpoint.

// errSteppedAside ends a task without a result.
var errSteppedAside = errors.New("the task makes way for newer rows")

// functionScan is a function column in one fragment, over all the scan's lanes.
type functionScan struct {
	*functionRun
	task       policy.Task
	checkpoint state.CheckpointWriter
	working    stopwatch
	// volatile means that some results are in no checkpoint.
	volatile atomic.Bool
	reused   atomic.Bool // some results came from an earlier scan's checkpoint

	mu             sync.Mutex
	current, fresh int64 // rows that were done before this scan; that it has done
	paused, aside  bool
	lastLook       time.Time
}

// takeFunctionsTurn keeps `once` beside `run` from paying for the same rows: they
// work a stretch each. After a wait, the plan is out of date.
func (p *pass) takeFunctionsTurn(ctx context.Context) (end func(), waited bool, err error) {
	if p.functions == nil {
		return func() {}, false, nil
	}
	return p.stateDir.LockFunctions(ctx, p.Table, func() { p.log.Info("waiting for another process, which is calling the table's functions") })
}

func (r *functionRun) scanOf(task policy.Task) (*functionScan, error) {
	if known, ok := r.fragments.Load(task.Fragment); ok {
		return known.(*functionScan), nil
	}
	liveRows := lance.LiveRows(r.pass.snapshot.Fragment(task.Fragment))
	s := &functionScan{functionRun: r, task: task, checkpoint: r.workspace.NewCheckpoint(task.Fragment, liveRows)}
	if s.paused = r.isOver(&r.began); s.paused && !s.hasOtherWork() {
		r.cut.Store(true)
		return nil, errSteppedAside
	}
	r.fragments.Store(task.Fragment, s)
	return s, nil
}

func (r *functionRun) isOver(stretch *stopwatch) bool {
	return r.putsOff && stretch.elapsed() >= r.function.PublishEvery
}

// hasOtherWork reports whether the task has a column that need not wait for this one.
func (s *functionScan) hasOtherWork() bool {
	var waits func(c *computed.Column) bool
	waits = func(c *computed.Column) bool {
		r := s.pass.runs[c.Field.ID]
		return r != nil && r.isOver(&r.began) || slices.ContainsFunc(c.Upstream, waits)
	}
	return slices.ContainsFunc(s.task.Steps, func(step policy.Step) bool { return !waits(s.pass.columns.ByID(step.Field)) })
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
	case time.Since(s.lastLook) >= min(time.Second, s.function.PublishEvery):
		s.lastLook, s.paused = time.Now(), s.rowsHaveArrived(ctx)
		s.aside = s.paused && !s.volatile.Load() && !s.hasOtherWork()
	}
	if s.paused {
		s.cut.Store(true)
	}
	return !s.paused
}

func (s *functionScan) stepsAside() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.aside
}

func (s *functionScan) rowsHaveArrived(ctx context.Context) bool {
	head, err := s.pass.table.Head(ctx)
	return err == nil && slices.ContainsFunc(head.Fragments(), func(f *pb.Fragment) bool {
		return s.pass.snapshot.Fragment(f.GetId()) == nil
	})
}
