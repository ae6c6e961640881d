package fill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"lancekeeper/engine/internal/commit"
	"lancekeeper/engine/internal/job"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/policy"
)

// GroupLimits say when staged work is committed, and so how much a kill loses.
type GroupLimits struct {
	Fragments int
	Bytes     uint64
	Age       time.Duration
}

// DefaultGroupLimits are those outside tests.
var DefaultGroupLimits = GroupLimits{Fragments: 512, Bytes: 1 << 30, Age: 5 * time.Second}

// fill runs the plan's tasks and commits them in groups.
func (j *Job) fill(ctx context.Context, plan *job.Plan) (result job.Result, err error) {
	if err := j.checkUnrecordedInputs(ctx, plan); err != nil {
		return result, err
	}
	run := j.newRun(plan)
	j.unsigned = unsignedIn(plan)
	// Under on_error: stop, a column must not be committed in part. Rows are never
	// deferred then, nor under --retry-failed, which would try them again and again.
	oneGroup := run.hasStep(func(s policy.Step) bool { return s.Stops })
	run.MayDefer = !oneGroup && !j.pass.RetryFailed
	run.mayMove = j.pass.Rules.Upkeep.Compact && !j.state.moveFailed && mayMoveRows(plan.Snapshot)
	j.state.moveFailed = false
	j.startMeters(run)
	j.pass.Interim()
	results := j.cluster.Start(ctx, plan, run)
	if results == nil {
		results = run.Start(ctx)
	}
	var group []*Staged
	hasMoved := false // the next plan checks and signs the new fragment
	defer func() {
		left, deferred := results.Stop()
		j.discard(ctx, append(group, left...))
		result.Deferred = deferred
		j.endFunctions(plan, run, &result, err)
		result.Deferred = result.Deferred || hasMoved
	}()

	var bytes uint64
	var overdue <-chan time.Time
	publish := func() error {
		superseded, err := j.publish(ctx, plan, group)
		j.dropPublishedCheckpoints(ctx, run)
		for _, s := range group {
			if s.moved != nil {
				run.movedBytes.Add(-s.moved.bytes)
				hasMoved = hasMoved || j.finished[s.Fragment]
			}
		}
		group, bytes, overdue, result.Superseded = nil, 0, nil, result.Superseded || superseded
		return err
	}
	for {
		select {
		case staged, more := <-results.C:
			if !more {
				if err = results.Err; err == nil || errors.Is(err, ErrCluster) && !oneGroup {
					err = cmp.Or(publish(), err)
				}
				return result, err
			}
			if staged == nil {
				result.Superseded = true
				continue
			}
			j.countComputed(staged)
			if group, bytes = append(group, staged), bytes+staged.File.GetSize(); oneGroup {
				continue
			}
			if overdue == nil {
				overdue = time.After(j.limits.Age)
			}
			if len(group) < j.limits.Fragments && bytes < j.limits.Bytes {
				continue
			}
		case <-overdue:
		}
		if err := publish(); err != nil {
			return result, err
		}
		j.pass.Interim()
	}
}

// publish commits what still holds of a group, notes it in the cache and has it signed.
// It removes the group's other files.
func (j *Job) publish(ctx context.Context, plan *job.Plan, group []*Staged) (superseded bool, err error) {
	// Lance wants the same fields in every file of one commit.
	var done, moves []*Staged
	byFields := map[string][]*Staged{}
	for _, s := range group {
		if s.moved != nil {
			moves = append(moves, s)
		} else if s.File == nil {
			done = append(done, s)
		} else {
			fields := fmt.Sprint(s.File.GetFields())
			byFields[fields] = append(byFields[fields], s)
		}
	}
	series := j.pass.Committer.Series()
	defer series.End()
	for _, fields := range slices.Sorted(maps.Keys(byFields)) {
		if err != nil {
			j.discard(ctx, byFields[fields])
			continue
		}
		work := &replacement{job: j, files: byFields[fields]}
		var outcome lance.Outcome
		if outcome, err = series.Commit(ctx, work); outcome.Committed {
			j.noteCommitted(outcome, work.files)
			done = append(done, work.files...)
		}
		superseded = superseded || len(work.files) < len(byFields[fields])
	}
	if err == nil && moves != nil {
		var moved []*Staged
		moved, err = j.commitMoves(ctx, series, plan, moves)
		done, superseded = append(done, moved...), superseded || len(moved) < len(moves)
	}
	if err != nil {
		return superseded, err
	}
	if j.settle(done, max(plan.Snapshot.Version(), j.pass.Committer.Version)) {
		changed, err := j.signOrPostpone(ctx, series, plan.Snapshot)
		if superseded = superseded || changed; err != nil {
			return superseded, err
		}
	}
	series.End()
	j.pass.Cache.Save()
	return superseded, nil
}

// replacement commits files that all have the same fields.
type replacement struct {
	job   *Job
	files []*Staged // after Finish, only those that were committed
}

// Change implements commit.Staged.
func (r *replacement) Change(ctx context.Context, head *lance.Snapshot) (lance.Change, error) {
	columns, change := computed.Bind(head), lance.ReplaceData{}
	valid, _, err := r.job.splitValid(ctx, head, columns, r.files)
	if err != nil || len(valid) == 0 {
		return nil, err
	}
	for _, s := range valid {
		change[s.Fragment] = s.File
	}
	return r.job.recordingInputs(change, columns, change.Fields()), nil
}

// splitValid parts the work that could be committed on head from the rest.
func (j *Job) splitValid(ctx context.Context, head *lance.Snapshot, columns computed.Columns, work []*Staged) (valid, void []*Staged, _ error) {
	missing, err := commit.MissingFiles(ctx, j.pass.Table, filesOf(work))
	if err != nil {
		return nil, nil, err
	}
	format, err := head.FileVersion()
	for _, s := range work {
		isStale := func(c StagedColumn) bool {
			return !Holds(ctx, &j.deletions, head, columns.ByID(c.Field), s.Fragment, c.Entry)
		}
		sameFormat := s.File == nil || format.Major == s.File.GetMajorVersion() && format.Minor == s.File.GetMinorVersion()
		if sameFormat && !missing[s.File] && !slices.ContainsFunc(s.Columns, isStale) {
			valid = append(valid, s)
		} else {
			void = append(void, s)
		}
	}
	return valid, void, err
}

// Finish implements commit.Staged.
func (r *replacement) Finish(ctx context.Context, versions []*lance.Snapshot) {
	var named, unnamed []*Staged
	for _, s := range r.files {
		if commit.IsNamed(versions, s.Fragment, s.File) {
			named = append(named, s)
		} else {
			unnamed = append(unnamed, s)
		}
	}
	r.files = named
	r.job.discard(ctx, unnamed)
}

// noteCommitted updates the entries, since a column's own file is part of its input digest.
func (j *Job) noteCommitted(outcome lance.Outcome, files []*Staged) {
	columns := computed.Bind(outcome.Head)
	for _, s := range files {
		digests := computed.InputDigests{}
		for i, c := range s.Columns {
			s.Columns[i].Entry.Basis = digests.Of(columns.ByID(c.Field), outcome.Head.Fragment(s.Fragment))
			j.countWritten(c)
		}
	}
	j.pass.Log.Debug("committed", "version", outcome.Head.Version(), "fragments", len(files), "conflicts", outcome.Conflicts)
}

// discard removes the files of work that will never be committed.
func (j *Job) discard(ctx context.Context, work []*Staged) {
	for _, s := range work {
		for _, c := range s.Columns {
			if s.File != nil {
				j.rowsWasted += c.Computed
			}
		}
	}
	j.pass.Committer.Discard(ctx, filesOf(work)...)
}

func filesOf(work []*Staged) (files []*pb.DataFile) {
	for _, s := range work {
		files = append(files, s.File)
	}
	return files
}
