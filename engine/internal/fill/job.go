// Package fill computes the columns of fragments, by SQL or by a function, and
// commits the files that it stages.
package fill

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"lancekeeper/engine/internal/commit"
	"lancekeeper/engine/internal/job"
	"lancekeeper/engine/internal/report"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/state"
	"lancekeeper/policy"
)

// Job keeps a table's computed columns filled.
type Job struct {
	pass    *job.Pass
	shared  *Shared
	cluster Cluster
	limits  GroupLimits
	state   *tableState

	blocked   map[int32]error // the columns given up for this pass
	deletions commit.Deletions
	messages  map[int64]string // of failed rows, by fingerprint

	facts    policy.Facts // of the last plan
	unsigned unsigned

	// These are for the report.
	finished     map[uint64]bool // the fragments of the last plan's tasks that are settled by now
	work         map[int32]*report.Work
	rowsWasted   int64
	lateSignings int
	inspected    map[state.Key]StagedColumn
	awaited      map[uint64]bool // the fragments that count, in the mode Await
	pendingSince map[int32]time.Time
}

// Cluster can do a run's tasks on other machines.
type Cluster interface {
	// Start returns nil if the tasks should run in this process.
	Start(ctx context.Context, plan *job.Plan, run *Run) *Results
}

// tableState is by field id.
type tableState struct {
	meters map[int32]*meter
	// unrenamed are the inputs, without a record, that we have found to be the declared ones.
	unrenamed map[int32]string
	// moveFailed has the next fill write columns, since moved rows could not be written.
	moveFailed bool

	postponed  postponement
	signatures sync.Map // field id to knownSignatures
	memo       state.Memo

	trainings map[string]lance.Training // by segment
	rollouts  map[string]*rollout       // by salt
	// tidiedAfter describes the declarations for which the results of other rollouts were last removed.
	tidiedAfter string
}

// New returns the job for a pass.
func New(p *job.Pass, shared *Shared, cluster Cluster, limits GroupLimits) *Job {
	dropForeignEntries(p)
	kept := job.StateOf[tableState](p)
	if kept.meters == nil {
		kept.memo.Workers = p.Pool.Workers
		kept.meters, kept.unrenamed = map[int32]*meter{}, map[int32]string{}
		kept.trainings, kept.rollouts = map[string]lance.Training{}, map[string]*rollout{}
	}
	return &Job{
		pass: p, shared: shared, cluster: cluster, limits: limits, state: kept, deletions: commit.Deletions{Table: p.Table},
		blocked: map[int32]error{}, messages: map[int64]string{}, work: map[int32]*report.Work{}, unsigned: unsigned{},
	}
}

// dropForeignEntries removes what the cache has learnt under other settings.
func dropForeignEntries(p *job.Pass) {
	if p.Cache.URL != p.URL {
		p.Cache.URL = p.URL
		clear(p.Cache.Entries)
	}
	if p.RetryFailed || !slices.Equal(p.Cache.ExternalBlobs, p.Rules.ExternalBlobs) {
		p.Cache.ExternalBlobs = p.Rules.ExternalBlobs
		maps.DeleteFunc(p.Cache.Entries, func(_ state.Key, e state.Entry) bool { return !e.Failed.IsZero() })
	}
}

// Prepare implements job.Job.
func (j *Job) Prepare(ctx context.Context, facts policy.Facts) (_ policy.Facts, err error) {
	p := j.pass
	facts.Blocked, facts.Memo = maps.Clone(j.blocked), &j.state.memo
	for _, c := range facts.Columns {
		c.Keeps = p.Mode == job.Await && c.WasFilledUnderKeep()
		// These check the present values, for which they need no function.
		if p.IsSource || p.Mode == job.List || p.Mode == job.Verify && !p.CallFunctions {
			c.Next = nil
		}
		if outage := j.outageOf(c); !p.Now.IsZero() && p.Now.Before(outage.RetryAt) && facts.Blocked[c.Field.ID] == nil {
			facts.Blocked[c.Field.ID] = errors.New(outage.Reason)
		}
	}
	follows := func(c *computed.Column) bool { return p.Rules.Column(c.Name()).Follows(c) }
	if facts.Stamps, err = j.readSignatures(ctx, facts.Columns, follows); err != nil {
		return facts, err
	}
	if facts.OutdatedIndexes, err = j.findOutdatedIndexes(ctx, facts); err != nil {
		return facts, err
	}
	j.refreshCache(ctx, facts.Snapshot, facts.Columns)
	j.finished, j.facts = map[uint64]bool{}, facts
	return facts, nil
}

// refreshCache drops what is gone, and carries entries over deletes, which
// change no value and so should cost no scan.
func (j *Job) refreshCache(ctx context.Context, head *lance.Snapshot, columns computed.Columns) {
	cache := j.pass.Cache
	maps.DeleteFunc(cache.Columns, func(field int32, _ state.History) bool { return columns.ByID(field) == nil })
	deletions := make(map[uint64]string, len(head.Fragments()))
	for _, f := range head.Fragments() {
		deletions[f.GetId()] = lance.DeletionPath(f)
	}
	for key, entry := range cache.Entries {
		// The table only says that a function failed on a row, so the message must outlive the entry.
		for _, e := range entry.Errors {
			if e.Fingerprint != 0 {
				j.messages[e.Fingerprint] = e.Message
			}
		}
		path, exists := deletions[key.Fragment]
		keep := exists && columns.ByID(key.Field) != nil
		if keep && entry.HoldsWith(path) {
			continue
		}
		cache.Changed = true
		delete(cache.Entries, key)
		if !keep {
			continue
		}
		if deleted, ok := j.deletions.StillDeleted(ctx, entry.Deletions, head.Fragment(key.Fragment)); ok {
			if entry, ok = entry.AfterDeleting(path, deleted); ok {
				cache.Entries[key] = entry
			}
		}
	}
}

// Run implements job.Job.
func (j *Job) Run(ctx context.Context, planner job.Planner) (result job.Result, err error) {
	p := j.pass
	if p.Functions != nil {
		// With this lock, `once` beside `run` does not pay for the same rows.
		unlock, err := j.shared.StateDir.LockFunctions(ctx, p.Location, func() {
			p.Log.Info("waiting for another process, which is calling the table's functions")
		})
		if err != nil {
			return result, err
		}
		defer unlock()
		planner.Invalidate() // the lock's last holder may have committed since the plan was made
	}
	if result, err = j.fillDue(ctx, planner); err == nil && !result.Unfinished() {
		err = j.recordTrainings(ctx, planner)
	}
	if err == nil {
		err = j.rollOutAll(ctx, planner, &result)
	}
	if err != nil {
		return result, err
	}
	signAt, err := j.SignSettled(ctx, planner)
	if result.WakeBy(signAt); err != nil {
		return result, err
	}
	plan, err := planner.Plan(ctx)
	if err == nil {
		j.tidyWorkspaces(plan)
		j.tidyRollouts(ctx, plan)
		j.keepSchedules(plan, &result)
	}
	return result, err
}

// fillDue does the tasks of the plan.
func (j *Job) fillDue(ctx context.Context, planner job.Planner) (result job.Result, _ error) {
	p := j.pass
	plan, err := planner.Plan(ctx)
	for again := true; err == nil && again && len(plan.Tasks) > 0; {
		waited := p.Committer.History.DataWait()
		result, err = j.fill(ctx, plan)
		// Staged files may hold a column that has just been given up, so the others
		// start again without it. That ends, as each time one more is blocked.
		failure, gaveUp := errors.AsType[*ColumnError](err)
		if gaveUp {
			j.block(failure)
			j.backOff(plan.Computed.ByID(failure.Fields[0]), failure)
		} else if err != nil {
			return result, err
		}
		// Work that a compaction has superseded is best done again right after it.
		if again = gaveUp || result.Unfinished() && p.Committer.History.DataWait() > waited; again {
			result = job.Result{}
		}
		planner.Invalidate()
		plan, err = planner.Plan(ctx)
	}
	return result, err
}

// checkUnrecordedInputs gives up a column that is about to be computed for the
// first time, if another column has taken an input's name since it was declared.
func (j *Job) checkUnrecordedInputs(ctx context.Context, plan *job.Plan) error {
	for _, column := range plan.Columns {
		c := column.Column
		if inputs := c.UnrecordedInputs(); column.Unsettled != nil && inputs != "" && inputs != j.state.unrenamed[c.Field.ID] {
			if err := c.CheckEarlierInputs(ctx, j.pass.Table); fault.IsRefusal(err) {
				return &ColumnError{Fields: []int32{c.Field.ID}, Cause: err}
			} else if err != nil {
				return err
			}
			j.state.unrenamed[c.Field.ID] = inputs
		}
	}
	return nil
}

// recordingInputs adds to a change the records of the SQL columns that hold these fields.
func (j *Job) recordingInputs(change lance.Change, columns computed.Columns, fields []int32) lance.Change {
	for _, c := range columns {
		c.Keeps = !j.pass.Rules.Column(c.Name()).Follows(c)
	}
	return columns.RecordingInputs(change, fields)
}

// newRun prepares the plan's tasks.
func (j *Job) newRun(plan *job.Plan) *Run {
	p := j.pass
	run := &Run{
		Table: p.Table, Snapshot: plan.Snapshot, Columns: plan.Computed, Tasks: plan.Tasks,
		Pool: p.Pool, Shared: j.shared, Log: p.Log, Progress: p.Progress, Seeds: map[int32]lance.ZoneMap{},
	}
	if p.Mode == job.Await { // the progress is that of another process
		run.Progress = func(int64, int64) {}
	}
	// A file has one key for a column's seed, so only the column's first zone map gets it.
	for _, index := range slices.Backward(plan.Indexes) {
		if index.UsesSeeds {
			run.Seeds[index.Column().ID] = index.ZoneMap
		}
	}
	for _, c := range plan.Computed {
		if c.Declaration != nil && run.hasStep(func(s policy.Step) bool { return s.Field == c.Field.ID }) {
			f := run.AddFunction(c, cmp.Or(p.Function(c.Name()), &policy.Function{}), j.workspaceOf(c))
			f.messages = j.messages
			if r := j.state.rollouts[c.Declaration.Salt]; r != nil {
				f.Earlier = func() *state.Checkpoints { return &r.aside.Checkpoints }
			}
		}
	}
	return run
}

// block gives columns up for the rest of the pass.
func (j *Job) block(failure *ColumnError) {
	for _, field := range failure.Fields {
		j.blocked[field] = failure.Cause
	}
	if cache := j.pass.Cache; failure.Entry.Stopped {
		key := state.Key{Field: failure.Fields[0], Fragment: failure.Fragment}
		maps.DeleteFunc(cache.Entries, func(k state.Key, e state.Entry) bool { return k.Field == key.Field && e.Stopped })
		cache.Entries[key], cache.Changed = failure.Entry, true
	}
}

func (j *Job) editHistory(field int32, edit func(*state.History)) {
	cache := j.pass.Cache
	history := cache.Columns[field]
	if edit(&history); history != cache.Columns[field] {
		cache.Columns[field], cache.Changed = history, true
	}
}

// keepSchedules records the scheduled columns that have had their run, and finds
// when a schedule or a function's backoff next calls for a pass.
func (j *Job) keepSchedules(plan *job.Plan, result *job.Result) {
	p := j.pass
	if p.Now.IsZero() {
		return
	}
	for _, c := range plan.Columns {
		rules, field := p.Rules.Column(c.Column.Name()), c.Column.Field.ID
		if c.Blocked == nil && c.NextRun.IsZero() && !result.Unfinished() && !rules.NextRun(p.Now).IsZero() {
			j.editHistory(field, func(h *state.History) { h.LastRun = p.Now })
		}
		if next := rules.NextRun(p.Cache.Columns[field].LastRun); next.After(p.Now) {
			result.WakeBy(next)
		}
		if retry := j.outageOf(c.Column).RetryAt; c.Blocked != nil && retry.After(p.Now) {
			result.WakeBy(retry)
		}
	}
}
