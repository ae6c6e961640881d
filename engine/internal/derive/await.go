package derive

import (
	"context"
	"errors"
	"slices"
	"time"

	"lancekeeper/engine/internal/job"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/store"
	"lancekeeper/internal/wait"
)

// waitingTables is the key of the context's list of the tables that wait for their sources.
type waitingTables struct{}

// await returns when the table follows what its source held at the call, or at the pass's deadline.
func (j *Job) await(ctx context.Context, version *lance.Snapshot, d definition) (job.Result, error) {
	p, location := j.pass, d.sourceOf(j.pass.Location)
	// A config has no cycles, but the declarations that several have left may.
	waiting, _ := ctx.Value(waitingTables{}).([]string)
	if waiting = append(slices.Clip(waiting), p.Location); slices.Contains(waiting, location) {
		return job.Result{}, fault.Refusedf("its source %s is in turn derived from it", location)
	}
	source := j.sources.Await(context.WithValue(ctx, waitingTables{}, waiting), location, j.sourceRules(), d.names(), p.Deadline)
	if source.Err != nil {
		return job.Result{}, sourceError(location, source.Err)
	}
	var upstream int64
	for _, c := range source.Columns {
		if c.Name == Name && c.Reason != "" {
			return job.Result{}, fault.Refusedf("its source %s is blocked: %s", location, c.Reason)
		} else if c.Name == Name {
			upstream = c.RowsFailed + c.RowsWaiting
		}
	}
	defer func() { j.report.RowsWaiting += upstream }()

	var first *binding
	var seen [2]lance.PollState
	for {
		b, change, err := j.check(ctx, version, d)
		if err != nil {
			return job.Result{}, err
		}
		if first == nil {
			first = b
		}
		found, _ := storedIn(version)
		isBehind, done := j.estimate(version, b), found.progress
		if !source.Unfinished && change == nil && (!isBehind || done.Source == first.digest() || done.Through.reaches(markOf(first.version))) {
			j.report.RowsPending, j.report.Estimated, j.report.Change = 0, false, ""
			return job.Result{}, nil
		}
		if moved, err := j.awaitCommit(ctx, b, &seen); err != nil || !moved {
			j.report.RowsPending = max(j.report.RowsPending, 1)
			return job.Result{Deferred: true}, err
		}
		if version, err = j.head(ctx); err != nil {
			return job.Result{}, err
		}
	}
}

// awaitCommit reports whether either table has moved before the deadline.
func (j *Job) awaitCommit(ctx context.Context, b *binding, seen *[2]lance.PollState) (moved bool, _ error) {
	p := j.pass
	pause := 5 * time.Millisecond
	if !store.IsLocal(p.Location) || !store.IsLocal(b.sourceOf(p.Location)) {
		pause = 200 * time.Millisecond
	}
	for !moved && time.Now().Before(p.Deadline) {
		if err := wait.Sleep(ctx, pause); err != nil {
			return false, err
		}
		for i, table := range []*lance.Table{p.Table, b.Table} {
			hasMoved, err := table.Poll(ctx, &seen[i])
			if err != nil && !errors.Is(err, lance.ErrNoTable) {
				return false, err
			}
			moved = moved || hasMoved
		}
	}
	return moved, nil
}
