package fill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"lancekeeper/engine/internal/job"
	"lancekeeper/engine/internal/report"
	"lancekeeper/engine/internal/rows"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/display"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/state"
	"lancekeeper/policy"
)

// An atomic rollout is planned from a preview of the table after its switch, in which the
// column is empty. This file builds the values: its scans write no data file, and only see
// to it that every row has a result aside. Those are found by their inputs, so no writer can
// void them. switch.go then makes data files of them.

// rollout is what a process keeps of one from pass to pass.
type rollout struct {
	aside *state.Aside
	// scanned has the last results, by fragment. Changed counts the rows that have none aside.
	scanned map[uint64]StagedColumn
}

// rolloutPlan is for a preview of the switch.
type rolloutPlan struct {
	// Plan has tasks only for the fragments whose inputs are filled.
	*job.Plan
	column  *computed.Column
	unready []uint64 // the other fragments
}

func (j *Job) rolloutOf(c *computed.Column) *rollout {
	if j.state.rollouts[c.Next.Salt] == nil {
		j.state.rollouts[c.Next.Salt] = &rollout{state.NewAside(c.Next), map[uint64]StagedColumn{}}
	}
	return j.state.rollouts[c.Next.Salt]
}

// planRollout takes a column of the last plan. It returns a refusal if the rollout is blocked.
func (j *Job) planRollout(c *computed.Column) (plan rolloutPlan, err error) {
	facts := j.facts
	change, err := computed.Switch(facts.Snapshot, c.Field.ID)
	if err == nil {
		facts.Snapshot, err = facts.Snapshot.Preview(change)
	}
	if err != nil {
		return plan, fault.Unsupportedf("%w", err)
	}
	facts.Columns, facts.Only, facts.Cache = computed.Bind(facts.Snapshot), []string{c.Name()}, *j.pass.Cache.Cache
	for _, after := range facts.Columns {
		if before := j.facts.Columns.ByID(after.Field.ID); before != nil && before != c && before.Blocked != nil {
			after.Blocked = before.Blocked
		}
	}
	plan.Plan = &job.Plan{Plan: policy.Decide(facts), Snapshot: facts.Snapshot, Computed: facts.Columns}
	own := plan.Columns[len(plan.Columns)-1]
	if plan.column = own.Column; own.Blocked != nil {
		return plan, fault.Unsupportedf("%w", own.Blocked)
	}
	plan.Tasks = slices.DeleteFunc(plan.Tasks, func(t policy.Task) bool { return t.Steps[0].Field != own.Column.Field.ID })
	isReady := map[uint64]bool{}
	for _, task := range plan.Tasks {
		isReady[task.Fragment] = true
	}
	for _, u := range own.Unsettled {
		if !isReady[u.Fragment] {
			plan.unready = append(plan.unready, u.Fragment)
		}
	}
	return plan, nil
}

// withTasks returns the plan with only the tasks for some fragments.
func (p rolloutPlan) withTasks(wanted func(fragment uint64) bool) *job.Plan {
	some := *p.Plan
	some.Tasks = slices.DeleteFunc(slices.Clone(p.Tasks), func(t policy.Task) bool { return !wanted(t.Fragment) })
	return &some
}

// rolloutRowBytes is the memory for finding one result aside, with room for the list to grow.
const rolloutRowBytes = 64

var errNoCheckpoints = errors.New("a rollout needs to write checkpoints, and cannot; see --state-dir")

// build computes the rows that have no result aside, for one time slice.
func (j *Job) build(ctx context.Context, c *computed.Column, plan rolloutPlan) (result job.Result, err error) {
	r := j.rolloutOf(c)
	results := r.aside.Rows()
	if c.Next.Where == "" {
		results = max(results, liveRows(plan.Snapshot))
	}
	if need := rolloutRowBytes * results; need > j.shared.memory {
		return result, fault.Unsupportedf("a rollout of so many rows needs memory: %dMiB or more", need>>20+1)
	}
	keep := func() error {
		if err := r.aside.Take(ctx, j.pass.Table.Store, j.nextWorkspaceOf(c)); err != nil {
			return fmt.Errorf("storing the results of a rollout: %w", err)
		}
		return r.aside.Load(ctx, j.pass.Table.Store)
	}
	if err := keep(); err != nil { // those of a process that was stopped
		return result, err
	}
	run := j.newRun(plan.withTasks(func(id uint64) bool {
		last, ok := r.scanned[id]
		return !ok || last.Entry.Partial || j.pass.RetryFailed && !last.Entry.Failed.IsZero() ||
			!Holds(ctx, &j.deletions, plan.Snapshot, plan.column, id, last.Entry)
	}))
	if len(run.Tasks) == 0 {
		return result, nil
	}
	run.MayDefer = !j.pass.RetryFailed
	j.startMeters(run)
	j.pass.Interim()
	result.Superseded, err = j.scanAside(ctx, r, run, j.workOn(c.Field.ID))
	j.endFunctions(plan.Plan, run, &result, err)
	if err == nil {
		j.editHistory(c.Field.ID, func(h *state.History) { h.Outage = state.Outage{} })
	}
	return result, cmp.Or(err, keep())
}

func (j *Job) scanAside(ctx context.Context, r *rollout, run *Run, work *report.Work) (superseded bool, _ error) {
	for _, f := range run.Functions {
		f.buildsAside = true
	}
	results := run.start(ctx, counting{})
	defer results.Stop()
	for staged := range results.C {
		if staged == nil {
			superseded = true
			continue
		}
		found := staged.Columns[0]
		found.changedRows, work.RowsComputed = nil, work.RowsComputed+found.Computed
		r.scanned[staged.Fragment] = found
	}
	return superseded, results.Err
}

// asideBuilder reads no value that is aside already, so its answers have no values.
type asideBuilder struct{ function *functionScan }

func (b asideBuilder) evaluate(ctx context.Context, in question) (answers, error) {
	var found, missing rows.Set
	for _, position := range in.wanted {
		if b.function.Earlier().HasValue(in.keys()[position]) {
			found = append(found, position)
		} else {
			missing = append(missing, position)
		}
	}
	in.wanted = missing
	got, err := b.function.evaluate(ctx, in)
	got.positions, got.values, got.reused = got.positions.Union(found), nil, got.reused+int64(len(found))
	return got, err
}

// losesResults reports whether the scan pays for results that nothing keeps.
func (s *functionScan) losesResults() bool { return s.buildsAside && s.volatile.Load() }

// tidyRollouts removes the results of rollouts that have switched or were called off.
func (j *Job) tidyRollouts(ctx context.Context, plan *job.Plan) {
	var declarations string
	underWay := map[string]bool{}
	for _, c := range plan.Computed {
		if d := c.Declaration; d != nil {
			declarations += fmt.Sprintln(d.Salt, d.Revision)
			if d.Next != nil {
				underWay[d.Next.Salt] = true
			}
		}
	}
	maps.DeleteFunc(j.state.rollouts, func(salt string, _ *rollout) bool { return !underWay[salt] })
	if declarations != j.state.tidiedAfter && job.RemoveUnusedAsides(ctx, j.pass) {
		j.state.tidiedAfter = declarations
	}
}

// inspectRollouts counts the rows that are done, until limited ends.
func (j *Job) inspectRollouts(ctx, limited context.Context, present *job.Plan) error {
	clear(j.state.rollouts) // these will also hold checkpoints that are about to move
	for _, column := range present.Columns {
		c := column.Column
		if c.Next == nil {
			continue
		}
		r := j.rolloutOf(c)
		r.aside.LoadUntaken(j.nextWorkspaceOf(c))
		if err := r.aside.Load(ctx, j.pass.Table.Store); err != nil {
			return err
		}
		plan, err := j.planRollout(c)
		if err == nil && len(plan.Tasks) > 0 {
			run := j.newRun(plan.Plan)
			run.Functions[plan.column.Field.ID].use = countCheckpoints
			_, err = j.scanAside(limited, r, run, &report.Work{})
		}
		if !j.giveUpRollout(c, err) && err != nil && limited.Err() == nil {
			return err
		}
	}
	return ctx.Err()
}

// giveUpRollout blocks a column for the rest of the pass, if the error is its own.
func (j *Job) giveUpRollout(c *computed.Column, err error) bool {
	failure, ok := errors.AsType[*ColumnError](err)
	if !ok && !fault.IsRefusal(err) {
		return false
	}
	if j.blocked[c.Field.ID] = err; !ok {
		return true
	}
	j.backOff(c, failure)
	if failure.Entry.Stopped { // for the report
		failure.Entry.Partial = true
		j.rolloutOf(c).scanned[failure.Fragment] = StagedColumn{Entry: failure.Entry}
	}
	return true
}

// describeRollout makes a column's report that of its next version. It returns what blocks that.
func (j *Job) describeRollout(head *lance.Snapshot, plan policy.ColumnPlan, r *report.ColumnReport) error {
	c := plan.Column
	*r = report.ColumnReport{
		Name: r.Name, Contract: r.Contract, Definition: r.Definition, Work: r.Work, LastFill: r.LastFill, LagSeconds: r.LagSeconds, Plan: r.Plan,
		FunctionReport: report.FunctionReport{Function: c.Declaration.Version, NextVersion: c.Next.Version},
	}
	known := j.rolloutOf(c)
	for _, f := range head.Fragments() {
		found, ok := known.scanned[f.GetId()]
		addFailures(r, f.GetId(), found.Entry)
		if !ok || found.Entry.Stopped {
			r.RowsPending, r.Estimated = r.RowsPending+lance.LiveRows(f), true
			continue
		}
		done := found.Computed + found.Reused
		r.RowsPending, r.RowsCheckpointed = r.RowsPending+done+found.Changed, r.RowsCheckpointed+done
	}
	if r.Estimated {
		r.RowsCheckpointed = max(r.RowsCheckpointed, min(known.aside.Rows(), r.RowsPending))
	}
	progress := ""
	if mode := j.pass.Mode; mode == job.Write || mode == job.Count {
		progress = fmt.Sprintf(", with %s of %s done", display.Grouped(r.RowsCheckpointed), display.Count(r.RowsPending, "row"))
	}
	r.Reason = fmt.Sprintf("version %s is being built aside%s; version %s is served until the switch", c.Next.Version, progress, c.Declaration.Version)
	return cmp.Or(j.blocked[c.Field.ID], j.facts.Blocked[c.Field.ID], j.describeBacklog(c, j.nextWorkspaceOf(c), r))
}

func liveRows(s *lance.Snapshot) (n int64) {
	for _, f := range s.Fragments() {
		n += lance.LiveRows(f)
	}
	return n
}
