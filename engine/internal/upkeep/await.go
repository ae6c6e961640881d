package upkeep

import (
	"context"
	"maps"
	"slices"
	"time"

	"lancekeeper/engine/internal/job"
	"lancekeeper/engine/internal/report"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/store"
	"lancekeeper/internal/wait"
	"lancekeeper/policy"
)

// await returns when the declared full-text indexes exist, or at the pass's deadline.
// A full-text search fails without its index; other searches are only slower.
func (j *Job) await(ctx context.Context, planner job.Planner) (job.Result, error) {
	pause := 20 * time.Millisecond
	if !store.IsLocal(j.pass.Location) {
		pause = 200 * time.Millisecond
	}
	var seen lance.PollState
	for {
		plan, err := planner.Plan(ctx)
		if err != nil {
			return job.Result{}, err
		}
		if j.awaited = j.missingTextIndexes(plan); j.awaited == nil || !time.Now().Before(j.pass.Deadline) {
			return job.Result{Deferred: j.awaited != nil}, nil
		}
		if err := wait.Sleep(ctx, pause); err != nil {
			return job.Result{}, err
		}
		if moved, err := j.pass.Table.Poll(ctx, &seen); err != nil {
			return job.Result{}, err
		} else if moved {
			planner.Invalidate()
		}
	}
}

// missingTextIndexes leaves out those that cannot be built now: the table has no rows, or a column is blocked.
func (j *Job) missingTextIndexes(plan *job.Plan) (missing []report.IndexReport) {
	head := plan.Snapshot
	if len(head.Fragments()) == 0 || slices.ContainsFunc(plan.Columns, func(c policy.ColumnPlan) bool { return c.Blocked != nil }) {
		return nil
	}
	absent := map[string]index{}
	for _, d := range j.pass.Rules.Upkeep.Declared {
		meets := func(i policy.IndexPlan) bool { return i.Kind == d.Family() && i.ColumnName == d.Column }
		if d.Kind == "fts" && !slices.ContainsFunc(plan.Indexes, meets) {
			declare(absent, head, &d)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(absent)) {
		if i := absent[name]; i.problem == nil {
			missing = append(missing, report.IndexReport{
				Name: name, Column: i.column, Kind: i.Kind, Kept: true, State: report.Pending,
				Reason: "it is not built yet; if that has failed, status says why",
			})
		}
	}
	return missing
}
