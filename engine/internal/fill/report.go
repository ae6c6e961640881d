package fill

import (
	"errors"
	"math"
	"slices"
	"time"

	"lancekeeper/engine/internal/job"
	"lancekeeper/engine/internal/report"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/state"
	"lancekeeper/policy"
)

func (j *Job) workOn(field int32) *report.Work {
	if j.work[field] == nil {
		j.work[field] = &report.Work{}
	}
	return j.work[field]
}

func (j *Job) countComputed(s *Staged) {
	for _, c := range s.Columns {
		j.workOn(c.Field).RowsComputed += c.Computed
		j.workOn(c.Field).RowsReused += c.Reused
	}
}

func (j *Job) countWritten(c StagedColumn) {
	if c.Changed == 0 {
		return
	}
	work := j.workOn(c.Field)
	work.RowsWritten += c.Changed
	work.FragmentsWritten++
	j.editHistory(c.Field, func(h *state.History) { h.LastFill = time.Now().UTC().Truncate(time.Millisecond) })
}

// Report implements job.Job.
func (j *Job) Report(plan *job.Plan, r *report.Report) {
	for _, column := range plan.Columns {
		r.Columns = append(r.Columns, j.columnReport(plan.Snapshot, column))
	}
	r.RowsWasted += j.rowsWasted
	r.LateSignings = j.lateSignings
}

func (j *Job) columnReport(head *lance.Snapshot, plan policy.ColumnPlan) report.ColumnReport {
	field := plan.Column.Field.ID
	r := report.ColumnReport{
		Name: plan.Column.Name(), State: report.Current, Contract: report.ContractName(plan.Follows),
		Definition: plan.Column.Definition(), RowsPending: plan.RowsBehind, Estimated: plan.RowsBehind > 0,
		Work: *j.workOn(field), LastFill: j.pass.Cache.Columns[field].LastFill,
	}
	if j.awaited != nil {
		plan.Settled = slices.DeleteFunc(slices.Clone(plan.Settled), func(s policy.Settled) bool { return !j.awaited[s.Fragment] })
		plan.Unsettled = slices.DeleteFunc(slices.Clone(plan.Unsettled), func(u policy.Unsettled) bool { return !j.awaited[u.Fragment] })
	}
	for _, s := range plan.Settled {
		addFailures(&r, s.Fragment, s.Entry)
	}
	for _, u := range plan.Unsettled {
		seen, inspected := j.inspected[state.Key{Field: field, Fragment: u.Fragment}]
		switch {
		case inspected && j.pass.Mode == job.Verify:
			addFailures(&r, u.Fragment, seen.Entry)
			r.Add(report.Verification{RowsChecked: seen.Computed + seen.Entry.Waiting.Count(), RowsDiffering: seen.Changed, Differences: seen.differences})
		case inspected:
			addFailures(&r, u.Fragment, seen.Entry)
			r.RowsPending += seen.Changed
		case j.pass.Mode != job.Verify && (u.Deferred || !j.finished[u.Fragment]):
			r.RowsPending, r.Estimated = r.RowsPending+u.Rows, true
		}
		if u.Deferred {
			r.Reason = u.Reason
		}
		if j.pass.Mode == job.Explain {
			r.Plan = append(r.Plan, report.PlannedLook{Fragment: u.Fragment, Rows: u.Rows, Reason: u.Reason})
		}
	}
	if since, ok := j.pendingSince[field]; ok {
		r.LagSeconds = max(time.Since(since), 0).Round(time.Millisecond).Seconds()
		if !j.pass.Rules.Column(r.Name).NextRun(since).IsZero() {
			r.Reason = "the daemon fills it on its schedule"
		}
	}
	if plan.Column.Next != nil {
		plan.Blocked = j.describeRollout(head, plan, &r)
	} else if plan.Column.Declaration != nil && plan.Blocked == nil {
		plan.Blocked = j.describeFunction(plan, &r)
	}
	switch {
	case plan.Blocked != nil:
		r.State, r.Reason = report.Blocked, plan.Blocked.Error()
	case r.RowsDiffering > 0:
		r.State = report.Differs
	case r.RowsFailed+r.RowsWaiting > 0:
		r.State = report.FailedRows
	case r.RowsPending > 0 || r.NextVersion != "":
		r.State = report.Pending
	}
	return r
}

// describeFunction returns the outage that keeps pending rows waiting, if the state knows of one.
func (j *Job) describeFunction(plan policy.ColumnPlan, r *report.ColumnReport) error {
	c := plan.Column
	r.Function = c.Declaration.Version
	for _, s := range plan.Settled {
		r.RowsFiltered += s.Unfilled.Count()
	}
	for _, u := range plan.Unsettled {
		seen := j.inspected[state.Key{Field: c.Field.ID, Fragment: u.Fragment}]
		r.RowsCheckpointed += seen.Reused
		r.RowsFiltered += seen.Entry.Unfilled.Count() - seen.deferred
	}
	if j.pass.Mode == job.Verify && !j.pass.CallFunctions && c.Fingerprints == nil {
		r.Reason = "it has no fingerprints, so only --call-functions can check it"
	}
	return j.describeBacklog(c, j.workspaceOf(c), r)
}

// describeBacklog adds the speed of a process that is at work, or returns the outage that keeps it from that.
func (j *Job) describeBacklog(c *computed.Column, workspace state.Workspace, r *report.ColumnReport) error {
	if j.pass.Mode == job.Write || r.RowsPending == 0 {
		return nil
	}
	if r.RowsPerSecond = workspace.RowsPerSecond(); r.RowsPerSecond > 0 {
		r.SecondsLeft = math.Ceil(float64(r.RowsPending-r.RowsCheckpointed) / r.RowsPerSecond)
		r.RowsPerSecond = math.Ceil(r.RowsPerSecond*100) / 100
	} else if outage := j.outageOf(c); outage.Reason != "" && (j.pass.Mode == job.Count || j.pass.Mode == job.Verify) {
		return errors.New(outage.Reason)
	}
	return nil
}

func addFailures(r *report.ColumnReport, fragment uint64, entry state.Entry) {
	r.RowsFailed += entry.Failed.Count()
	r.RowsWaiting += entry.Waiting.Count()
	for _, e := range entry.Errors[:min(len(entry.Errors), report.MostRowsNamed-len(r.Failures))] {
		r.Failures = append(r.Failures, report.RowAt(fragment, e.Offset, e.Message))
	}
}
