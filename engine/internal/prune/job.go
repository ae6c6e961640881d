// Package prune removes the signature files that no version names any more.
// Lance's cleanup, which removes the versions, does not know of them.
package prune

import (
	"context"
	"errors"
	"math"
	"time"

	"lancekeeper/engine/internal/job"
	"lancekeeper/engine/internal/report"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/state"
	"lancekeeper/policy"
)

const (
	// A search reads every version. So among more than fewVersions, it waits
	// until cleanup has removed one for every readsPerRemoval that are left.
	fewVersions, readsPerRemoval = 32, 4
	// A pass sees only the newest versions in an object store. We count them all
	// after this many commits, or after the table's version has grown by a 64th.
	countEvery = 128
	// readsPerPass keeps a daemon's fills from waiting for a long search.
	readsPerPass = 512
)

// Job searches after a cleanup, which it notices in the listings that a pass makes anyway.
type Job struct {
	pass  *job.Pass
	state *tableState
}

type tableState struct {
	search  *search // under way
	removed uint64  // the versions that were gone when it began
}

// New returns the job for a pass.
func New(p *job.Pass) *Job { return &Job{p, job.StateOf[tableState](p)} }

// Prepare implements job.Job.
func (*Job) Prepare(_ context.Context, facts policy.Facts) (policy.Facts, error) { return facts, nil }

// Inspect implements job.Job.
func (*Job) Inspect(context.Context, job.Planner) (job.Result, error) { return job.Result{}, nil }

// Report implements job.Job.
func (*Job) Report(*job.Plan, *report.Report) {}

// Run implements job.Job. Files that stay only take space, so its errors fail no pass.
func (j *Job) Run(ctx context.Context, planner job.Planner) (result job.Result, err error) {
	plan, err := planner.Plan(ctx)
	if err != nil {
		return result, err
	}
	known := &j.pass.Cache.Pruning
	before := *known
	if err := j.prune(ctx, plan.Snapshot.Version(), known); err != nil && ctx.Err() == nil {
		j.state.search, known.RetryAt = nil, time.Now().Add(leastAge)
		if !errors.Is(err, lance.ErrNoTable) {
			j.pass.Log.Warn("cannot remove unused signature files; a later pass will", "error", err)
		}
	}
	if j.pass.Cache.Changed = j.pass.Cache.Changed || *known != before; j.pass.Now.IsZero() {
		return result, nil
	}
	if result.WakeBy(known.RetryAt); j.state.search != nil {
		result.WakeBy(time.Now())
	}
	return result, nil
}

func (j *Job) prune(ctx context.Context, head uint64, known *state.Pruning) (err error) {
	p, kept := j.pass, j.state
	if kept.search == nil {
		if isDue, err := j.isDue(ctx, head, known); err != nil || !isDue {
			return err
		}
		_, kept.removed, _ = p.Table.CountVersions()
		if kept.search, err = newSearch(ctx, p.Table.Store, p.Committer.Folder); err != nil {
			return err
		}
	}
	reads := readsPerPass
	if p.Now.IsZero() {
		reads = math.MaxInt
	}
	if isDone, err := kept.search.readVersions(ctx, p.Table.Store, reads); err != nil || !isDone {
		return err
	}
	removed, retryAt, err := kept.search.remove(ctx, p.Table.Store)
	if removed > 0 {
		p.Log.Info("removed signature files that no version names", "files", removed)
	}
	if err == nil {
		kept.search, known.Removed, known.RetryAt = nil, kept.removed, retryAt
	}
	return err
}

func (j *Job) isDue(ctx context.Context, head uint64, known *state.Pruning) (bool, error) {
	if known.Counted > head || known.Removed >= head { // the table was made anew
		*known = state.Pruning{}
	}
	if !known.RetryAt.IsZero() {
		return time.Now().After(known.RetryAt), nil
	}
	table := j.pass.Table
	if _, _, ok := table.CountVersions(); !ok && head >= known.Counted+max(countEvery, head/64) {
		if _, err := table.Versions(ctx); err != nil {
			return false, err
		}
		known.Counted = head
	}
	left, removed, ok := table.CountVersions()
	return ok && removed > known.Removed && left <= max(fewVersions, (removed-known.Removed)*readsPerRemoval), nil
}
