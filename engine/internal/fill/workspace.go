package fill

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"lancekeeper/engine/internal/job"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/state"
	"lancekeeper/internal/worker"
	"lancekeeper/policy"
)

// This file keeps what function columns have in the state folder: checkpoints,
// the rate of a backlog, and outages.

func (j *Job) workspaceOf(c *computed.Column) state.Workspace {
	if dir := j.shared.WorkDir(); dir != "" {
		return dir.Workspace(j.pass.Location, c)
	}
	return ""
}

// nextWorkspaceOf returns the workspace of a column's rollout, which becomes its own at the switch.
func (j *Job) nextWorkspaceOf(c *computed.Column) state.Workspace {
	return j.workspaceOf(&computed.Column{Declaration: c.Declaration.Next})
}

// startMeters gives the run's functions the meters that last for their whole backlogs.
func (j *Job) startMeters(run *Run) {
	for field, f := range run.Functions {
		j.state.meters[field] = cmp.Or(j.state.meters[field], f.meter)
		f.meter = j.state.meters[field]
		f.meter.workspace = f.Workspace
	}
}

// dropPublishedCheckpoints keeps a checkpoint whose fragment has lost rows since it
// was begun: an update may have moved them, without the values that we have just committed.
func (j *Job) dropPublishedCheckpoints(ctx context.Context, run *Run) {
	if len(run.Functions) == 0 {
		return
	}
	head, err := run.Table.Head(ctx)
	if err != nil {
		return
	}
	for field, f := range run.Functions {
		for _, value := range f.fragments.Range {
			s := value.(*functionScan)
			now, then := head.Fragment(s.task.Fragment), run.Snapshot.Fragment(s.task.Fragment)
			f.reusedRowsMoved = f.reusedRowsMoved || s.reused.Load() && (now == nil || lance.LiveRows(now) != lance.LiveRows(then))
		}
		f.Workspace.RemoveCheckpoints(func(id uint64, liveRows int64) bool {
			_, scanned := f.fragments.Load(id)
			// Without fingerprints, only a checkpoint tells the next time slice which nulls are results.
			if f.column.Fingerprints == nil && j.isPartial(field, id) {
				return false
			}
			now := head.Fragment(id)
			return scanned && j.finished[id] && now != nil && lance.LiveRows(now) == liveRows
		})
	}
}

func (j *Job) isPartial(field int32, fragment uint64) bool {
	return j.pass.Cache.Entries[state.Key{Field: field, Fragment: fragment}].Partial
}

// endFunctions follows a run, whose error was err.
func (j *Job) endFunctions(plan *job.Plan, run *Run, result *job.Result, err error) {
	for _, f := range run.Functions {
		result.Deferred = result.Deferred || f.deferred.Load()
	}
	if result.Deferred {
		j.takeBackProgress(run)
	}
	for field, f := range run.Functions {
		if !result.Unfinished() || err != nil {
			f.Workspace.EndProgress()
			delete(j.state.meters, field)
		}
		if err != nil {
			continue
		}
		j.editHistory(field, func(h *state.History) { h.Outage = state.Outage{} })
		// On a busy table no plan may ever be empty, so tidyWorkspaces cannot do this.
		hasDeferredFragments := slices.ContainsFunc(plan.Columns, func(c policy.ColumnPlan) bool {
			return c.Column == f.column && slices.ContainsFunc(c.Unsettled, func(u policy.Unsettled) bool { return u.Deferred })
		})
		if !result.Unfinished() && !f.reusedRowsMoved && !hasDeferredFragments {
			f.Earlier().Remove()
		}
	}
}

// takeBackProgress withdraws the fragments that the next plan will count again.
func (j *Job) takeBackProgress(run *Run) {
	var finished int64
	for _, task := range run.Tasks {
		if j.finished[task.Fragment] && !slices.ContainsFunc(task.Steps, func(s policy.Step) bool { return j.isPartial(s.Field, task.Fragment) }) {
			finished += lance.LiveRows(run.Snapshot.Fragment(task.Fragment))
		}
	}
	run.CountRows(finished-run.rowsPlanned.Load(), finished-run.rowsDone.Load())
}

// tidyWorkspaces removes those of the columns that have no work left.
func (j *Job) tidyWorkspaces(plan *job.Plan) {
	if j.pass.Functions == nil || j.shared.WorkDir() == "" {
		return
	}
	var kept []state.Workspace
	for _, c := range plan.Computed {
		isDone := func(p policy.ColumnPlan) bool { return p.Column == c && p.Blocked == nil && p.Unsettled == nil }
		if c.Declaration != nil && !slices.ContainsFunc(plan.Columns, isDone) {
			kept = append(kept, j.workspaceOf(c))
		}
		if c.Declaration != nil && c.Declaration.Next != nil {
			kept = append(kept, j.nextWorkspaceOf(c))
		}
	}
	j.shared.WorkDir().KeepWorkspaces(j.pass.Location, kept)
}

func (j *Job) outageOf(c *computed.Column) state.Outage {
	return job.OutageOf(j.pass.Function(c.Name()), j.pass.Cache.Columns[c.Field.ID].Outage)
}

// backOff has the daemon leave a function alone for a while, if the failure is an outage.
func (j *Job) backOff(c *computed.Column, failure *ColumnError) {
	if errors.Is(failure, worker.ErrUnusable) {
		j.editHistory(c.Field.ID, func(h *state.History) { h.Outage = job.NextOutage(j.pass.Function(c.Name()), h.Outage, failure) })
	}
}
