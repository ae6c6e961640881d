// Package upkeep compacts fragments, keeps indexes other than zone maps, and removes
// old versions. Package tidy plans, pylance makes the files in a shadow of the
// table, and the committer publishes them like any other staged work.
package upkeep

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"time"

	"lancekeeper/engine/internal/commit"
	"lancekeeper/engine/internal/job"
	"lancekeeper/engine/internal/report"
	"lancekeeper/internal/display"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/state"
	"lancekeeper/internal/store"
	"lancekeeper/internal/tidy"
	"lancekeeper/internal/wait"
	"lancekeeper/policy"
)

// Carry takes what is known of columns over a compaction that has just been committed.
type Carry func(context.Context, *commit.Series, *job.Plan, *lance.MergeFragments, *lance.Snapshot) error

// Job does a table's upkeep, a step at a time. In a daemon a step runs in the
// background, so that it keeps no fill waiting; otherwise Run waits for each.
type Job struct {
	pass   *job.Pass
	shared *Shared
	state  *tableState
	carry  Carry
	open   func() (store.Store, error)
	wake   func()

	last       *survey
	horizon    uint64 // the highest fragment id at the pass's first step
	hasHorizon bool
	failed     map[string]bool // the parts given up for this pass

	// These are for the report.
	cleanAt       time.Time
	done          []report.UpkeepStep
	commits, lost int
	oldVersions   int
	oldBytes      int64
	awaited       []report.IndexReport
}

type tableState struct {
	writers        writers
	sizes          map[string]int64 // by data file
	lastMerge      time.Time        // of index segments
	oldestReplaced time.Time        // no version that may go was replaced before
	warnedOf       *time.Duration   // a short keep_versions
	advice         string
	advised        time.Time
}

// New returns the job for a pass. open gives another handle on the table's
// store. wake, if set, is called when a step in the background is ready.
func New(p *job.Pass, shared *Shared, carry Carry, open func() (store.Store, error), wake func()) *Job {
	return &Job{pass: p, shared: shared, state: job.StateOf[tableState](p), carry: carry, open: open, wake: wake, failed: map[string]bool{}}
}

func (j *Job) cache() *state.Upkeep {
	known := &j.pass.Cache.Upkeep
	if known.Segments == nil {
		known.Segments = map[string]state.Segment{}
	}
	if known.Trained == nil {
		known.Trained = map[string]state.Training{}
	}
	if known.Setbacks == nil {
		known.Setbacks = map[string]state.Setback{}
	}
	return known
}

func (j *Job) isWanted() bool {
	return len(j.pass.Only) == 0 && slices.Contains([]job.Mode{job.Write, job.Explain, job.Count}, j.pass.Mode)
}

// Prepare implements job.Job.
func (j *Job) Prepare(_ context.Context, facts policy.Facts) (policy.Facts, error) {
	p := j.pass
	if p.Mode != job.Write {
		return facts, nil
	}
	if p.Rules.Upkeep.IsActive() {
		j.state.writers.observe(facts.Snapshot)
	}
	switch s := j.shared.stepOf(p.Location); {
	case s == nil:
	case !reflect.DeepEqual(s.rules, p.Rules.Upkeep):
		j.shared.Abandon(p.Location)
	case s.Rewrite != nil && !s.sourcesAreIn(facts.Snapshot):
		s.hasLost = true
	}
	return facts, nil
}

// Amend defers the fills of fragments that are being compacted, which would make the compaction lose.
func (j *Job) Amend(plan *job.Plan) {
	if s := j.shared.stepOf(j.pass.Location); s != nil && j.pass.Mode == job.Write && !s.hasLost {
		plan.Tasks = slices.DeleteFunc(plan.Tasks, func(t policy.Task) bool { return slices.Contains(s.Rewrite, t.Fragment) })
		for i, column := range plan.Columns {
			for k, u := range column.Unsettled {
				if !u.Deferred && slices.Contains(s.Rewrite, u.Fragment) {
					column.Unsettled[k].Reason, column.Unsettled[k].Deferred = "it is being compacted", true
					plan.Columns[i].NextRun = time.Now() // a scheduled run is not over
				}
			}
		}
	}
}

// Inspect implements job.Job. For status, it measures the old versions.
func (j *Job) Inspect(ctx context.Context, planner job.Planner) (result job.Result, err error) {
	if j.pass.Mode == job.Await && len(j.pass.Only) == 0 {
		return j.await(ctx, planner)
	}
	if !j.isWanted() {
		return result, nil
	}
	plan, err := j.Review(ctx, planner)
	if err != nil {
		return result, err
	}
	versions, err := j.pass.Table.Versions(ctx)
	if err == nil && len(versions) > 1 {
		if j.oldBytes, err = j.pass.Table.UnusedBytes(ctx, plan.Snapshot); err == nil {
			j.oldVersions = len(versions) - 1
		}
	}
	if err != nil && ctx.Err() == nil && !errors.Is(err, lance.ErrNoTable) { // a derived table need not exist yet
		j.pass.Log.Warn("cannot measure the old versions", "error", err)
	}
	return result, ctx.Err()
}

// Review finds what is due in the newest plan, for the report.
func (j *Job) Review(ctx context.Context, planner job.Planner) (*job.Plan, error) {
	plan, err := planner.Plan(ctx)
	if err != nil || !j.isWanted() || j.last != nil && j.last.plan == plan {
		return plan, err
	}
	if j.last, err = j.survey(ctx, plan); err == nil {
		j.cleanAt, err = j.nextCleanup(ctx, plan.Snapshot)
	}
	return plan, err
}

// Run implements job.Job.
func (j *Job) Run(ctx context.Context, planner job.Planner) (result job.Result, err error) {
	p := j.pass
	if !j.isWanted() || !p.Rules.Upkeep.IsActive() {
		return result, nil
	}
	j.warnOfShortRetention()
	if !store.IsLocal(p.Location) {
		store.ClearScratch(j.shared.stateDir.ScratchHome(p.Location))
	}
	const mostLosses = 3
	for before, hasWaited := len(j.done), false; ; {
		if s := j.shared.stepOf(p.Location); s != nil {
			if !p.Now.IsZero() && !s.isDone() {
				result.WakeBy(time.Now().Add(idleAfter)) // for a caller that takes no wake-up call
				return result, nil
			}
			if err := j.finish(ctx, planner); err != nil {
				return result, err
			}
		}
		plan, err := planner.Plan(ctx)
		if err != nil {
			return result, err
		}
		// Fills come first, and may have waited for a compaction.
		result.Deferred = len(j.done) > before && len(plan.Tasks) > 0
		if p.Now.IsZero() && (result.Deferred || j.lost >= mostLosses) {
			result.Superseded = j.lost >= mostLosses
			return result, nil
		}
		switch started, err := j.start(ctx, planner); {
		case errors.Is(err, store.ErrClaimed) && p.Now.IsZero():
			if !hasWaited {
				hasWaited = true
				p.Log.Info("waiting for another process, which is doing the table's upkeep")
			}
			if err := wait.Sleep(ctx, 100*time.Millisecond+rand.N(time.Second/2)); err != nil {
				return result, err
			}
			planner.Invalidate()
		case errors.Is(err, store.ErrClaimed):
			// The jitter parts two that have backed off from each other.
			result.WakeBy(time.Now().Add(time.Second + rand.N(2*time.Second)))
			return result, nil
		case err != nil || !started:
			j.planWake(&result)
			return result, err
		}
	}
}

func (j *Job) warnOfShortRetention() {
	if keep := j.pass.Rules.Upkeep.KeepVersions; keep != nil && *keep < time.Hour && keep != j.state.warnedOf {
		j.state.warnedOf = keep
		j.pass.Log.Warn("keep_versions is under an hour: a query or an idle handle that outlives its version fails, "+
			"a handle of LanceDB up to 0.40 can then undo other writers' changes, and a shallow clone loses its files", "keep_versions", keep.String())
	}
}

// next returns the step to start now, if any.
func (j *Job) next(ctx context.Context, planner job.Planner) (*step, error) {
	plan, err := j.Review(ctx, planner)
	if err != nil || j.isSetBack(pylancePart) {
		return nil, err
	}
	if !j.hasHorizon {
		j.horizon, j.hasHorizon = plan.Snapshot.MaxFragmentID(), true
	}
	found := j.last
	s := &step{rules: j.pass.Rules.Upkeep, indexes: found.indexes, facts: found.table, read: plan.Snapshot, shared: j.shared, log: j.pass.Log}
	var isDue bool
	s.Step, isDue = tidy.Next(j.allowedNow(found))
	// A daemon may never run out of other steps, and `once` cleans up after them.
	if j.isCleanupDue() && !j.isSetBack(cleanAction) && (!isDue || !j.pass.Now.IsZero()) {
		s.Step, s.summary = tidy.Step{}, j.cleanupSummary()
		return s, nil
	}
	if !isDue {
		return nil, nil
	}
	s.summary = summarize(s.Step)
	return s, nil
}

// isCleanupDue is true at most once in a pass, as more versions expire all the time.
func (j *Job) isCleanupDue() bool {
	isCleanup := func(s report.UpkeepStep) bool { return s.Action == cleanAction }
	return !j.cleanAt.IsZero() && !j.cleanAt.After(time.Now()) && !slices.ContainsFunc(j.done, isCleanup)
}

func (j *Job) start(ctx context.Context, planner job.Planner) (started bool, err error) {
	if s, err := j.next(ctx, planner); s == nil {
		return false, err
	}
	// Nothing starts under a hold, which may be for the application's own optimize or cleanup.
	series := j.pass.Committer.Through(j.pass.Table).Series()
	err = series.Begin(ctx)
	if series.End(); err != nil {
		return false, err
	}
	scratch, unclaim, err := j.claim(ctx)
	if errors.Is(err, store.ErrClaimed) || ctx.Err() != nil && err != nil {
		return false, err
	} else if err != nil {
		j.setBack(pylancePart, state.Setback{Reason: "cannot make a scratch folder: " + err.Error()})
		return false, nil
	}
	defer func() {
		if !started {
			unclaim()
		}
	}()
	planner.Invalidate() // the claim's last holder may have done this very step
	s, err := j.next(ctx, planner)
	if s == nil {
		return false, err
	}
	files, err := j.open()
	if err != nil {
		return false, err
	}
	s.table, s.scratch, s.reserved = lance.NewTable(files), scratch, j.cache().Reserved
	if _, err := s.table.Head(ctx); err != nil { // the journal notes the newest version
		return false, err
	}
	s.reserver = j.pass.Committer.Through(s.table)
	s.reserver.History, s.reserver.Rules.GiveWay = &commit.History{}, 0 // a reservation conflicts with nothing
	endJournal := s.table.Journal()
	s.release = func() {
		endJournal(false)
		unclaim()
	}
	j.pass.Log.Debug("starting upkeep", "action", s.summary.Action, "index", s.summary.Index, "reason", s.summary.Reason)
	s.start(ctx, j.wake)
	if !j.shared.keep(j.pass.Location, s) {
		s.end()
		return true, context.Canceled
	}
	return true, nil
}

// claim keeps other processes from the table's upkeep, and returns a scratch folder.
func (j *Job) claim(ctx context.Context) (scratch string, release func(), err error) {
	if folder := j.pass.Committer.Folder; folder != nil {
		return folder.ClaimScratch()
	}
	return j.pass.Table.Store.ObjectStore().ClaimScratch(ctx, j.shared.stateDir.ScratchHome(j.pass.Location))
}

// finish waits for the table's step, and commits it or records its failure.
func (j *Job) finish(ctx context.Context, planner job.Planner) error {
	s := j.shared.take(j.pass.Location)
	if s == nil {
		return context.Canceled // the engine has been closed
	}
	defer s.end()
	defer planner.Invalidate()
	select {
	case <-s.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	j.countCommits(s.reserver)
	plan, err := planner.Plan(ctx)
	if err != nil {
		return err
	}
	if s.err != nil {
		if s.wasSuperseded(ctx) {
			j.noteLoss()
		} else {
			j.noteFailure(s)
		}
		return nil
	}
	known, done := j.cache(), s.summary
	if s.summary.Action == cleanAction {
		known.CleanedBelow, known.LastCleanup, j.pass.Cache.Changed = s.cleaned.below, time.Now(), true
		done.Reason, done.Bytes = "removed "+display.Count(s.cleaned.Versions, "old version"), s.cleaned.Bytes
	} else {
		done.Bytes = s.bytesStaged(ctx)
		if isDone, err := j.publish(ctx, plan, s); err != nil {
			return err
		} else if !isDone {
			j.noteLoss()
			return nil
		}
	}
	parts := []string{pylancePart, s.summary.Action}
	for _, u := range s.Updates {
		if parts = append(parts, indexPart(u.Index)); u.Merge != nil {
			j.state.lastMerge = time.Now()
		}
	}
	maps.DeleteFunc(known.Setbacks, func(part string, _ state.Setback) bool { return slices.Contains(parts, part) })
	done.Time = time.Now().UTC().Truncate(time.Millisecond)
	known.Last = state.UpkeepStep{Action: done.Action, Index: done.Index, Reason: done.Reason, Bytes: done.Bytes, Time: done.Time}
	j.done, j.pass.Cache.Changed = append(j.done, done), true
	return nil
}

// planWake finds when time alone may make a step due.
func (j *Job) planWake(result *job.Result) {
	now := time.Now()
	if j.last == nil || j.pass.Now.IsZero() {
		return
	}
	wakeBy := func(t time.Time) {
		if t.After(j.pass.Now) {
			result.WakeBy(t)
		}
	}
	wakeBy(j.cleanAt)
	for _, setback := range j.cache().Setbacks {
		wakeBy(setback.RetryAt)
	}
	if _, isDue := tidy.Next(j.possible(j.last)); !isDue || j.isSetBack(pylancePart) {
		return
	}
	// Steps wait for the table to be idle, then for quiet fragments, the allowance or the schedule.
	if idle := j.state.writers.lastWrite.Add(idleAfter); idle.After(j.pass.Now) {
		result.WakeBy(idle)
	} else {
		result.WakeBy(now.Add(min(max(now.Sub(idle)/2, time.Second), 5*time.Minute)))
	}
}
