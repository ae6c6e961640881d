package fill

import (
	"context"
	"errors"
	"slices"
	"sort"
	"time"

	"lancekeeper/engine/internal/job"
	"lancekeeper/engine/internal/rows"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/state"
	"lancekeeper/policy"
)

// CountPatience is how long the mode Count computes before it settles for upper bounds.
const CountPatience = 5 * time.Second

// Inspect implements job.Job. It runs the plan's tasks in memory, and keeps their
// results for the report alone: nothing is stored, so nothing is settled.
func (j *Job) Inspect(ctx context.Context, planner job.Planner) (job.Result, error) {
	sample := func(plan *job.Plan) ([]policy.Task, error) {
		return rows.Sampled(plan.Snapshot, plan.Tasks, j.pass.Sample), nil
	}
	switch j.pass.Mode {
	case job.Verify:
		return j.inspect(ctx, ctx, planner, verifying{j.pass.CallFunctions}, sample)
	case job.Await:
		return j.await(ctx, planner)
	case job.List:
		return j.listFailures(ctx, planner)
	}
	limited, cancel := context.WithTimeout(ctx, CountPatience)
	defer cancel()
	result, err := j.inspect(ctx, limited, planner, counting{}, sample)
	if err != nil {
		return result, err
	}
	plan, err := planner.Plan(ctx)
	if err != nil {
		return result, err
	}
	if err := j.inspectRollouts(ctx, limited, plan); err != nil {
		return result, err
	}
	return result, j.findLag(ctx, plan)
}

// inspect goes on until the tasks that pick takes from the plan are done, or limited ends.
func (j *Job) inspect(ctx, limited context.Context, planner job.Planner, purpose purpose, pick func(*job.Plan) ([]policy.Task, error)) (result job.Result, _ error) {
	const mostRestarts = 8
	for restarts := 0; ; planner.Invalidate() {
		plan, err := planner.Plan(ctx)
		if err != nil {
			return result, err
		}
		run := j.newRun(plan)
		if run.Tasks, err = pick(plan); err == nil {
			err = j.checkUnrecordedInputs(ctx, plan)
		}
		if err == nil {
			result.Superseded, err = j.runInMemory(limited, run, purpose)
		}
		switch failure, gaveUp := errors.AsType[*ColumnError](err); {
		case gaveUp:
			j.block(failure)
		case result.Superseded && err == nil && restarts < mostRestarts:
			restarts++
		case limited.Err() != nil:
			return result, ctx.Err()
		default:
			return result, err
		}
	}
}

// runInMemory replaces j.inspected with the run's results.
func (j *Job) runInMemory(ctx context.Context, run *Run, purpose purpose) (superseded bool, _ error) {
	if j.inspected = map[state.Key]StagedColumn{}; len(run.Tasks) == 0 {
		return false, nil
	}
	for _, f := range run.Functions {
		if f.use = countCheckpoints; purpose == (verifying{callsFunctions: true}) {
			f.use, f.Workspace = callForEveryRow, ""
		}
	}
	results := run.start(ctx, purpose)
	defer results.Stop()
	for staged := range results.C {
		if staged == nil {
			superseded = true
			continue
		}
		for _, c := range staged.Columns {
			j.inspected[state.Key{Field: c.Field, Fragment: staged.Fragment}] = c
		}
	}
	return superseded, results.Err
}

// findLag finds, for each column, the oldest commit whose rows are still pending:
// the first version in which a pending fragment already was as it is now.
func (j *Job) findLag(ctx context.Context, plan *job.Plan) error {
	j.pendingSince = map[int32]time.Time{}
	var versions []uint64
	for _, column := range plan.Columns {
		field := column.Column.Field.ID
		pending := map[uint64]computed.InputDigest{}
		for _, u := range column.Unsettled {
			if seen, ok := j.inspected[state.Key{Field: field, Fragment: u.Fragment}]; !ok || seen.Changed > 0 {
				pending[u.Fragment] = column.Column.Basis(plan.Snapshot.Fragment(u.Fragment))
			}
		}
		if len(pending) == 0 {
			continue
		}
		if versions == nil {
			var err error
			if versions, err = j.pass.Table.Versions(ctx); err != nil {
				return err
			}
			versions = slices.DeleteFunc(versions, func(v uint64) bool { return v >= plan.Snapshot.Version() })
		}
		j.pendingSince[field] = plan.Snapshot.Time()
		sort.Search(len(versions), func(i int) bool {
			// A version that cleanup has just taken is as good as an older one.
			past, err := j.pass.Table.Earlier(ctx, plan.Snapshot, versions[i])
			found := err == nil && hasAnyDigest(past, field, pending)
			if found {
				j.pendingSince[field] = past.Time()
			}
			return found
		})
	}
	return ctx.Err()
}

func hasAnyDigest(s *lance.Snapshot, field int32, digests map[uint64]computed.InputDigest) bool {
	c := computed.Bind(s).ByID(field)
	if c == nil || c.Blocked != nil {
		return false
	}
	for id, digest := range digests {
		if f := s.Fragment(id); f != nil && c.Basis(f) == digest {
			return true
		}
	}
	return false
}
