package fill

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"lancekeeper/engine/internal/commit"
	"lancekeeper/engine/internal/job"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/state"
	"lancekeeper/policy"
)

// switching ends a rollout: it stages a file for every fragment from the results that are
// aside, and commits them all with the new declaration. Writers move rows meanwhile, so it
// goes round until no old value is left without a new one. A writer that never pauses would
// keep that from happening, so the later rounds leave a few rows to the fill after the switch.
type switching struct {
	job    *Job
	field  int32
	salt   string
	staged []*Staged
	// mayLeave is how many rows may lose their old value without getting a new one.
	mayLeave int64
	// committed is the part of staged that the last change held.
	committed []*Staged
}

const (
	strictRounds = 4
	mostRounds   = 8
)

// rollOutAll works on each rollout of the plan, and adds what is left to result.
func (j *Job) rollOutAll(ctx context.Context, planner job.Planner, result *job.Result) error {
	plan, err := planner.Plan(ctx)
	if err != nil {
		return err
	}
	for _, column := range plan.Columns {
		c := column.Column
		if c.Next == nil || !column.NextRun.IsZero() || j.facts.Blocked[c.Field.ID] != nil {
			continue
		}
		s := &switching{job: j, field: c.Field.ID, salt: c.Next.Salt}
		left, err := s.run(ctx, planner)
		j.discard(ctx, s.staged)
		if planner.Invalidate(); err != nil && !j.giveUpRollout(c, err) {
			return err
		}
		result.Deferred, result.Superseded = result.Deferred || left.Deferred, result.Superseded || left.Superseded
	}
	return nil
}

func (s *switching) run(ctx context.Context, planner job.Planner) (job.Result, error) {
	j := s.job
	for round := 1; round <= mostRounds; round++ {
		c, plan, mustWait, err := s.plan(ctx, planner)
		if err != nil || c == nil {
			return job.Result{}, err
		}
		result, err := j.build(ctx, c, plan)
		if err == nil && !result.Deferred && !mustWait {
			err = s.stage(ctx, plan)
		}
		if err != nil || result.Deferred || mustWait {
			return result, err
		}
		if round > strictRounds {
			s.mayLeave = max(liveRows(plan.Snapshot)/100, 1000)
		}
		outcome, err := j.pass.Committer.Commit(ctx, s)
		if err != nil {
			return job.Result{}, err
		}
		if planner.Invalidate(); outcome.Committed {
			s.noteSwitch(outcome, c)
			return j.fillDue(ctx, planner)
		}
	}
	return job.Result{Superseded: true}, nil
}

// plan returns no column if the rollout is off, or comes after another. mustWait means that an input is behind
// in rows that have old values, and not just because they have moved a moment ago.
func (s *switching) plan(ctx context.Context, planner job.Planner) (c *computed.Column, plan rolloutPlan, mustWait bool, _ error) {
	var before *lance.Snapshot
	for {
		present, err := planner.Plan(ctx)
		if err != nil {
			return nil, plan, false, err
		}
		if c = present.Computed.ByID(s.field); c == nil || c.Next == nil || c.Next.Salt != s.salt || readsRollout(c) {
			return nil, plan, false, nil
		}
		if plan, err = s.job.planRollout(c); err != nil || plan.unready == nil {
			return c, plan, false, err
		}
		if before != nil {
			isBehind := func(id uint64) bool { return c.HasFile(before.Fragment(id)) }
			return c, plan, slices.ContainsFunc(plan.unready, isBehind), nil
		}
		before = present.Snapshot
		if _, err := s.job.fillDue(ctx, planner); err != nil {
			return nil, plan, false, err
		}
	}
}

// readsRollout reports whether a column's inputs are about to be replaced, which would void its results.
func readsRollout(c *computed.Column) bool {
	return slices.ContainsFunc(c.Upstream, func(input *computed.Column) bool { return input.Next != nil || readsRollout(input) })
}

// stage writes the files that are missing or void.
func (s *switching) stage(ctx context.Context, plan rolloutPlan) error {
	j := s.job
	valid, void, err := j.splitValid(ctx, plan.Snapshot, plan.Computed, s.staged)
	if err != nil {
		return err
	}
	j.discard(ctx, void)
	s.staged = valid
	isStaged := map[uint64]bool{}
	for _, staged := range valid {
		isStaged[staged.Fragment] = true
	}
	run := j.newRun(plan.withTasks(func(id uint64) bool { return !isStaged[id] }))
	if len(run.Tasks) == 0 {
		return nil
	}
	for i, task := range run.Tasks {
		step := task.Steps[0]
		run.Tasks[i].Steps = []policy.Step{{Field: step.Field, Follows: step.Follows, Stops: step.Stops}} // build has done the retries
	}
	run.Progress = func(int64, int64) {} // and has counted the rows
	// The function is called only for results that have been damaged or removed since they were loaded.
	results := run.Start(ctx)
	defer results.Stop()
	for staged := range results.C {
		if staged != nil {
			j.workOn(s.field).RowsComputed += staged.Columns[0].Computed
			s.staged = append(s.staged, staged)
		}
	}
	return results.Err
}

// Change implements commit.Staged. It returns all of the switch, or nil.
func (s *switching) Change(ctx context.Context, head *lance.Snapshot) (lance.Change, error) {
	s.committed = nil
	c := computed.Bind(head).ByID(s.field)
	change, err := computed.Switch(head, s.field)
	if err != nil || c.Next.Salt != s.salt {
		return nil, nil //nolint:nilerr // the next round's plan says why
	}
	after, err := head.Preview(change)
	if err != nil {
		return nil, err
	}
	valid, _, err := s.job.splitValid(ctx, after, computed.Bind(after), s.staged)
	if err != nil {
		return nil, err
	}
	change.Files = map[uint64]*pb.DataFile{}
	for _, staged := range valid {
		change.Files[staged.Fragment] = staged.File
	}
	var left int64
	for _, f := range head.Fragments() {
		if _, ok := change.Files[f.GetId()]; !ok && c.HasFile(f) {
			left += lance.LiveRows(f)
		}
	}
	if left > s.mayLeave {
		return nil, nil
	}
	if change.AsUpdate { // the indexes stay
		record := computed.TrainingRecordOf(c.Field)
		record.Replacing = cmp.Or(record.Replacing, c.Declaration.Version)
		if record, err = s.job.finalRecord(ctx, head, s.field, record, c.Next.Version); err != nil {
			return nil, err
		} else if !record.IsEmpty() {
			maps.Copy(change.Fields[s.field].Metadata, record.Metadata())
		}
	}
	s.committed = valid
	return change, nil
}

// Finish implements commit.Staged. It gives up the files that the table has now. The others stay for the next round.
func (s *switching) Finish(_ context.Context, versions []*lance.Snapshot) {
	s.staged = slices.DeleteFunc(s.staged, func(staged *Staged) bool {
		return staged.File != nil && commit.IsNamed(versions, staged.Fragment, staged.File)
	})
}

// noteSwitch moves what the pass knows of a column to its new field id, if it has one.
func (s *switching) noteSwitch(outcome lance.Outcome, c *computed.Column) {
	j, field := s.job, outcome.Head.Field(c.Name()).ID
	j.work[field] = j.workOn(s.field)
	j.editHistory(field, func(h *state.History) { *h = j.pass.Cache.Columns[s.field] })
	j.noteCommitted(outcome, s.committed)
	j.settle(s.committed, outcome.Head.Version())
	j.pass.Cache.Save()
	j.pass.Log.Info("switched to a new version of the function", "column", c.Name(), "function_version", c.Next.Version, "version", outcome.Head.Version())
	for _, index := range j.facts.Snapshot.Indexes() {
		if !slices.ContainsFunc(outcome.Head.Indexes(), func(kept lance.Index) bool { return kept.Name == index.Name }) {
			j.pass.Log.Warn("an index went with its column's old type; create it again, unless the config declares it", "index", index.Name)
		}
	}
}
