package upkeep

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"lancekeeper/engine/internal/job"
	"lancekeeper/engine/internal/report"
	"lancekeeper/internal/display"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/tidy"
)

func summarize(s tidy.Step) report.UpkeepStep {
	if s.Rewrite != nil {
		return report.UpkeepStep{Action: compactAction, Reason: s.Reason, Bytes: s.Bytes}
	}
	return report.UpkeepStep{Action: string(s.Updates[0].Action), Index: s.Updates[0].Index, Reason: s.Reason, Bytes: s.Bytes}
}

func (j *Job) cleanupSummary() report.UpkeepStep {
	keep := display.Roughly(*j.pass.Rules.Upkeep.KeepVersions)
	return report.UpkeepStep{Action: cleanAction, Reason: "some versions were replaced more than " + keep + " ago"}
}

// Report implements job.Job. It describes the version that was last reviewed.
func (j *Job) Report(_ *job.Plan, r *report.Report) {
	if r.Indexes = append(r.Indexes, j.awaited...); j.last == nil {
		return
	}
	rules, head := j.pass.Rules.Upkeep, j.last.plan.Snapshot
	u := &report.UpkeepReport{
		On: rules.On, State: report.Current, Fragments: len(head.Fragments()), Segments: map[string]int{},
		OldVersions: j.oldVersions, OldBytes: j.oldBytes, Done: j.done, Commits: j.commits, StepsLost: j.lost,
	}
	for _, f := range head.Fragments() {
		u.RowsDeleted += int64(f.GetPhysicalRows()) - lance.LiveRows(f)
	}
	for _, index := range head.Indexes() {
		u.Segments[index.Name] = len(index.Segments)
	}
	if last := j.cache().Last; last.Action != "" {
		u.Last = &report.UpkeepStep{Action: last.Action, Index: last.Index, Reason: last.Reason, Bytes: last.Bytes, Time: last.Time}
	}
	if r.Upkeep = u; !rules.On {
		u.Advice = j.advice()
	}
	if rules.IsActive() {
		j.reportIndexes(r, j.reportDue(u))
	}
}

// reportDue returns the parts of upkeep that have work.
func (j *Job) reportDue(u *report.UpkeepReport) (parts map[string]bool) {
	parts = map[string]bool{}
	if refusal := j.last.refusal; refusal != nil {
		u.State, u.Reason = report.Blocked, refusal.Error()
	} else {
		for _, step := range tidy.Plan(j.last.table) {
			summary := summarize(step)
			if step.Bytes > tidy.HeavyBytes && j.pass.Mode != job.Explain && !j.pass.Rules.Upkeep.AllowsHeavySteps(time.Now()) {
				summary.Waits = "the daemon does it on its schedule, next at " + j.pass.Rules.Upkeep.Schedule.Next(time.Now()).Format(time.RFC3339)
			}
			for _, update := range step.Updates {
				parts[indexPart(update.Index)] = true
			}
			if j.cache().Setbacks[indexPart(summary.Index)].Awaits == "" || !j.isSetBack(indexPart(summary.Index)) {
				u.Due = append(u.Due, summary)
			}
		}
	}
	if j.isCleanupDue() {
		u.Due = append(u.Due, j.cleanupSummary())
	}
	if running := j.shared.stepOf(j.pass.Location); running != nil {
		at := slices.IndexFunc(u.Due, func(s report.UpkeepStep) bool {
			return s.Action == running.summary.Action && s.Index == running.summary.Index
		})
		if at < 0 {
			at, u.Due = 0, slices.Insert(u.Due, 0, report.UpkeepStep{})
		}
		u.Due[at] = running.summary
		u.Due[at].Running = true
	}
	for _, step := range u.Due {
		parts[step.Action], parts[pylancePart], u.State = true, true, report.Worse(u.State, report.Pending)
	}
	var reasons []string
	for _, part := range []string{pylancePart, compactAction, cleanAction} {
		if setback, failed := j.cache().Setbacks[part]; failed && parts[part] {
			reasons = append(reasons, map[string]string{compactAction: "compacting: ", cleanAction: "removing old versions: "}[part]+setback.Reason)
		}
	}
	if reasons != nil {
		u.State, u.Reason = report.Blocked, strings.Join(reasons, "; ")
	}
	return parts
}

// reportIndexes adds the declared indexes that do not exist yet, and says which ones we keep.
func (j *Job) reportIndexes(r *report.Report, due map[string]bool) {
	var rows int64
	for _, f := range j.last.plan.Snapshot.Fragments() {
		rows += lance.LiveRows(f)
	}
	for _, name := range slices.Sorted(maps.Keys(j.last.indexes)) {
		index := j.last.indexes[name]
		at := slices.IndexFunc(r.Indexes, func(i report.IndexReport) bool { return i.Name == name })
		if at < 0 {
			at = len(r.Indexes)
			r.Indexes = append(r.Indexes, report.IndexReport{Name: name, Column: index.column, Kind: index.Kind, State: report.Pending, RowsUnindexed: rows})
		}
		i := &r.Indexes[at]
		i.Kept = index.facts.Kept
		switch setback, failed := j.cache().Setbacks[indexPart(name)]; {
		case index.problem != nil && (i.Kept || j.pass.Rules.Upkeep.Compact):
			i.State, i.Reason = report.Blocked, index.problem.Error()
		case failed && due[indexPart(name)] && setback.Awaits == "":
			i.State, i.Reason = report.Blocked, setback.Reason
		case failed && due[indexPart(name)] && j.isSetBack(indexPart(name)):
			i.State, i.Reason = report.Current, setback.Reason
		case i.Kept && i.RowsIndexed == 0 && rows < index.leastRows:
			i.State, i.Reason = report.Current, waitsForValues(index.leastRows, rows)
		case index.Segments == nil && rows == 0:
			i.State, i.Reason = report.Current, "it waits for the table's first rows"
		case i.Kept && index.facts.Outdated:
			i.Reason = "it was trained on an earlier version of the function; upkeep will retrain it"
		case i.Kept && i.NeedsRebuild && i.RowsUnindexed == 0: // retraining has given the same model
			i.State, i.Reason, i.NeedsRebuild = report.Current, "", false
		case i.Kept && i.State == report.Pending && !due[indexPart(name)] && len(index.facts.Unfilled) > 0:
			i.Reason = cmp.Or(i.Reason, "it waits for its column to be filled")
		}
	}
}

// advice suggests upkeep for a table whose queries it would make much faster.
func (j *Job) advice() string {
	const manyFragments, manySegments = 32, 16
	t := j.last.table
	if len(t.Fragments) < manyFragments && !slices.ContainsFunc(t.Fragments, func(f tidy.Fragment) bool { return 2*f.Deleted > f.Rows }) &&
		!slices.ContainsFunc(t.Indexes, func(i tidy.Index) bool { return len(i.Segments) >= manySegments }) {
		return ""
	}
	// Only a plan tells many small fragments from many full ones. It costs too much for each pass of a daemon.
	if j.pass.Mode == job.Write && time.Since(j.state.advised) < time.Minute {
		return j.state.advice
	}
	t.Compact, t.Indexes = true, slices.Clone(t.Indexes)
	for i := range t.Indexes {
		t.Indexes[i].Kept = true
	}
	j.state.advice, j.state.advised = "", time.Now()
	if step, isDue := tidy.Next(t); isDue {
		reason := step.Reason
		if step.Rewrite == nil {
			reason = fmt.Sprintf("index %s: %s", step.Updates[0].Index, reason)
		}
		j.state.advice = reason + "; set upkeep: on, or pass --upkeep"
	}
	return j.state.advice
}
