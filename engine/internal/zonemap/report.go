package zonemap

import (
	"context"
	"maps"
	"slices"
	"sync"

	"lancekeeper/engine/internal/job"
	"lancekeeper/engine/internal/report"
	"lancekeeper/engine/internal/rows"
	"lancekeeper/internal/lance"
	"lancekeeper/policy"
	"lancekeeper/seed"
)

func (j *Job) workOn(name string) *report.IndexWork {
	if j.work[name] == nil {
		j.work[name] = &report.IndexWork{}
	}
	return j.work[name]
}

// Report implements job.Job. It reports indexes of every kind.
func (j *Job) Report(plan *job.Plan, r *report.Report) {
	for _, index := range plan.Indexes {
		r.Indexes = append(r.Indexes, j.indexReport(index))
	}
}

func (j *Job) indexReport(plan policy.IndexPlan) report.IndexReport {
	r := report.IndexReport{
		Name: plan.Name, Column: plan.ColumnName, Kind: plan.Kind, Kept: plan.Kept, State: report.Current,
		RowsIndexed: plan.RowsIndexed, RowsUnindexed: plan.RowsUnindexed, NeedsRebuild: plan.NeedsRebuild, IndexWork: *j.workOn(plan.Name),
	}
	switch {
	case plan.Blocked != nil:
		r.State, r.Reason = report.Blocked, plan.Blocked.Error()
	case j.blocked[plan.Name] != nil:
		r.State, r.Reason = report.Blocked, j.blocked[plan.Name].Error()
	case r.RowsDiffering > 0:
		r.State = report.Differs
	case plan.Outdated != "":
		r.State, r.Reason = report.Pending, plan.Outdated
	case r.RowsUnindexed > 0 || plan.Kept && len(plan.Segments) > 1:
		r.State, r.Reason = report.Pending, plan.Reason
	case j.pass.Mode == job.Explain:
		r.Reason = plan.Reason
	}
	return r
}

// Inspect implements job.Job. To verify, it checks each covered live row, or a
// sample of the table's, against every zone map that we can read, kept or not.
func (j *Job) Inspect(ctx context.Context, planner job.Planner) (result job.Result, err error) {
	plan, err := planner.Plan(ctx)
	if err != nil || j.pass.Mode != job.Verify {
		return result, err
	}
	var everything []policy.Task
	for _, f := range plan.Snapshot.Fragments() {
		everything = append(everything, policy.Task{Fragment: f.GetId()})
	}
	ranks := map[uint64][]uint32{}
	for _, task := range rows.Sampled(plan.Snapshot, everything, j.pass.Sample) {
		ranks[task.Fragment] = task.Sample
	}
	for _, index := range plan.Indexes {
		if z, err := plan.Snapshot.AsZoneMap(index.Index); index.Kind != lance.ZoneMapKind || index.Segments == nil || err != nil {
			continue
		} else if err := j.verify(ctx, plan.Snapshot, z, ranks); err != nil {
			if err := j.block(ctx, plan.Snapshot, z.Name, err, &result); err != nil {
				return result, err
			}
		}
	}
	return result, nil
}

func (j *Job) verify(ctx context.Context, s *lance.Snapshot, z lance.ZoneMap, ranks map[uint64][]uint32) error {
	summaries, err := seed.Load(ctx, j.pass.Table, s, z)
	if err != nil {
		return err
	}
	maps.DeleteFunc(summaries, func(id uint64, _ seed.Summary) bool { _, picked := ranks[id]; return !picked })
	var mu sync.Mutex
	total := &j.workOn(z.Name).Verification
	return j.eachFragment(ctx, s, slices.Sorted(maps.Keys(summaries)), func(ctx context.Context, id uint64, r *lance.FragmentReader) error {
		live, err := j.liveRows(ctx, s.Fragment(id))
		if err != nil {
			return err
		}
		if ranks[id] != nil {
			live = rows.WithRanks(live, ranks[id])
		}
		found := report.Verification{RowsChecked: int64(live.GetCardinality())}
		err = summaries[id].Check(ctx, r, z, j.pass.Pool.BatchBytes, live, func(offset uint32, problem string) {
			found.Add(report.Verification{RowsDiffering: 1, Differences: []report.Row{report.RowAt(id, offset, problem)}})
		})
		mu.Lock()
		defer mu.Unlock()
		total.Add(found)
		return err
	})
}
