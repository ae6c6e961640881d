// Package cluster runs fills on Ray.
package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"lancekeeper/engine/internal/fill"
	"lancekeeper/engine/internal/job"
	"lancekeeper/engine/internal/pool"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/ray"
	"lancekeeper/internal/store"
	"lancekeeper/internal/wait"
	"lancekeeper/policy"
)

// Ray is what the Ray jobs of all tables share.
type Ray struct {
	Timing Timing
	slots  *semaphore.Weighted
}

// NewRay allows only a few jobs at once, since each has two processes on the cluster's head.
func NewRay() *Ray { return &Ray{DefaultTiming, semaphore.NewWeighted(8)} }

// Timing paces a job and its workers.
type Timing struct {
	// Check is the least time between two checks of a job, and ten times that the most.
	Check time.Duration
	// The owner renews its lease, and a worker gives up on one that stays the same.
	Renew, Expire time.Duration
	// Silence is how long the cluster may fail to say how a job is doing.
	Silence time.Duration
}

// DefaultTiming is that outside tests.
var DefaultTiming = Timing{Check: 100 * time.Millisecond, Renew: 15 * time.Second, Expire: 2 * time.Minute, Silence: time.Minute}

// For returns the cluster that a pass's rules name.
func (r *Ray) For(p *job.Pass) fill.Cluster { return tableCluster{r, p} }

type tableCluster struct {
	ray  *Ray
	pass *job.Pass
}

// Start implements fill.Cluster.
func (c tableCluster) Start(ctx context.Context, plan *job.Plan, run *fill.Run) *fill.Results {
	rules := c.pass.Rules
	if rules.Ray == nil || !isForRay(rules, plan, run) {
		return nil
	}
	j := &rayJob{
		ray: c.ray, pass: c.pass, run: run, cluster: ray.Client{Address: rules.Ray.Address}, mailbox: run.Table.NewMailbox(),
		results: run.NewResults(), answered: map[int]bool{}, taken: map[string]bool{},
	}
	j.start(ctx)
	return j.results
}

func isForRay(rules policy.Rules, plan *job.Plan, run *fill.Run) bool {
	for _, f := range run.Functions {
		if f.Config.Worker.Interval > 0 { // only one process can keep to a rate limit
			return false
		}
	}
	return slices.ContainsFunc(plan.Columns, func(c policy.ColumnPlan) bool {
		var rows int64
		for _, u := range c.Unsettled {
			if !u.Deferred {
				rows += u.Rows
			}
		}
		return rows > 0 && rows >= rules.Placement(c.Column.Name()).MinRows
	})
}

// clusterError is a job's failure.
type clusterError struct{ error }

func (e clusterError) Unwrap() []error { return []error{e.error, fill.ErrCluster} }

// rayJob does one run's tasks on Ray.
type rayJob struct {
	ray     *Ray
	pass    *job.Pass
	run     *fill.Run
	cluster ray.Client
	mailbox *lance.Mailbox
	results *fill.Results

	hasSlot   bool
	mayRun    bool // Ray may be at work on it
	submitted time.Time
	answered  map[int]bool    // tasks
	taken     map[string]bool // data files
	replanAt  time.Time       // zero until the first result
	closing   bool
}

func (j *rayJob) id() string { return "lancekeeper-" + j.mailbox.Tag }

func (j *rayJob) start(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	var background sync.WaitGroup
	background.Go(func() {
		defer close(j.results.C)
		j.results.Err = pool.Guard(j.pass.Log, func() error {
			if err := j.ray.slots.Acquire(ctx, 1); err != nil {
				return err
			}
			j.hasSlot = true
			if err := j.mailbox.Renew(ctx); err != nil {
				return err
			}
			background.Go(func() { j.keepLease(ctx) })
			if err := j.submit(ctx); err != nil {
				return err
			}
			return j.follow(ctx)
		})
	})
	// The job is ended here, after its last results are committed, as that takes a moment.
	j.results.Cancel = func() (deferred bool) {
		isWanted := ctx.Err() == nil
		cancel()
		background.Wait()
		isDone := isWanted && j.results.Err == nil
		j.end(context.WithoutCancel(ctx), isDone)
		return isDone && len(j.answered) < len(j.run.Tasks)
	}
}

func (j *rayJob) keepLease(ctx context.Context) {
	for wait.Sleep(ctx, j.ray.Timing.Renew) == nil {
		if err := j.mailbox.Renew(ctx); err != nil && ctx.Err() == nil {
			j.pass.Log.Warn("cannot renew the lease of a Ray job", "job", j.id(), "error", err)
		}
	}
}

func (j *rayJob) submit(ctx context.Context) error {
	described, err := j.describe()
	if err != nil {
		return err
	}
	// A stop that overtook the submission would find no job yet.
	lingering, cancel := wait.WithGrace(ctx, stopPatience)
	defer cancel()
	if j.mayRun, err = j.cluster.Submit(lingering, j.id(), described, map[string]string{"table": j.pass.Location}); err != nil {
		return err
	}
	var rows int64
	for _, task := range j.run.Tasks {
		rows += lance.LiveRows(j.run.Snapshot.Fragment(task.Fragment))
	}
	j.submitted = time.Now()
	j.pass.Log.Info("sent a backlog to Ray", "job", j.id(), "fragments", len(j.run.Tasks), "rows", rows)
	return nil
}

// follow delivers results until there are no more to come.
func (j *rayJob) follow(ctx context.Context) error {
	var silentSince time.Time
	asked := time.Now()
	for {
		if err := wait.Sleep(ctx, min(j.ray.Timing.Check+time.Since(j.submitted)/200, 10*j.ray.Timing.Check)); err != nil {
			return err
		}
		// The status comes first: a job that has ended has posted all that it will.
		var status ray.Status
		var err error
		if time.Since(asked) >= 5*j.ray.Timing.Check {
			if status, err = j.cluster.Status(ctx, j.id()); err == nil {
				silentSince = time.Time{}
			} else if errors.Is(err, ray.ErrUnknown) {
				status = ray.Status{Ended: true, Failure: errors.New("the cluster no longer knows it, as after a restart")}
			} else {
				silentSince = cmp.Or(silentSince, time.Now())
			}
			asked, j.mayRun = time.Now(), !status.Ended
		}
		isSilent := err != nil && !silentSince.IsZero() && time.Since(silentSince) > j.ray.Timing.Silence
		if err := j.collect(ctx); err != nil || len(j.answered) == len(j.run.Tasks) {
			return err
		}
		switch {
		case status.Failure != nil:
			return j.failed(status.Failure)
		case status.Ended && j.closing:
			return nil
		case status.Ended:
			return j.failed(fmt.Errorf("it has ended, but we see the results of only %d of its %d tasks", len(j.answered), len(j.run.Tasks)))
		case isSilent:
			return clusterError{err}
		}
		j.makeWay(ctx)
	}
}

// failed keeps the job's name out of the error, so that repeats are throttled.
func (j *rayJob) failed(cause error) error {
	return clusterError{fmt.Errorf("its job on the Ray cluster at %s failed: %w", j.cluster.Address, cause)}
}

// collect delivers the first result of each task. The files of others go at the end.
func (j *rayJob) collect(ctx context.Context) error {
	mail, err := j.mailbox.Look(ctx)
	posted := make([][]byte, len(mail.Results))
	if err == nil {
		err = store.Each(j.run.Table.Store, len(posted), func(i int) (err error) {
			posted[i], err = j.mailbox.Take(ctx, mail.Results[i])
			return err
		})
	}
	if err != nil {
		return clusterError{fmt.Errorf("taking the results of its job on Ray: %w", err)}
	}
	for i, number := range mail.Results {
		if number < 0 || number >= len(j.run.Tasks) || j.answered[number] {
			continue
		}
		result, err := j.accept(j.run.Tasks[number], posted[i])
		if err != nil {
			return err
		}
		select {
		case j.results.C <- result:
		case <-ctx.Done():
			return ctx.Err()
		}
		if j.answered[number] = true; result != nil && result.File != nil {
			j.taken[result.File.GetPath()] = true
		}
		j.replanAt = cmp.Or(j.replanAt, time.Now().Add(j.pass.Rules.Ray.ReplanEvery))
		j.run.CountRows(0, lance.LiveRows(j.run.Snapshot.Fragment(j.run.Tasks[number].Fragment)))
	}
	return nil
}

// accept makes sure that a result answers its task. Whether it still holds is for the commit to see.
func (j *rayJob) accept(task policy.Task, data []byte) (*fill.Staged, error) {
	var r Result
	mismatch := j.failed(fmt.Errorf("the result for fragment %d is damaged, or not that of its task", task.Fragment))
	if json.Unmarshal(data, &r) != nil || r.Format != wireFormat {
		return nil, mismatch
	}
	var outputs []int32
	for _, step := range task.Steps {
		outputs = append(outputs, lance.FieldIDs(j.run.Columns.ByID(step.Field).Outputs()...)...)
	}
	areOutputs := func(fields []int32) bool {
		return len(fields) > 0 && !slices.ContainsFunc(fields, func(id int32) bool { return !slices.Contains(outputs, id) })
	}
	s, err := r.decode(task.Fragment)
	switch {
	case r.GaveUp != nil && areOutputs(r.GaveUp.Fields), s == nil && err == nil:
		return nil, err
	case err != nil, s.File != nil && (!j.mailbox.Owns(s.File.GetPath()) || !areOutputs(s.File.GetFields())):
		return nil, mismatch
	}
	fragment := j.run.Snapshot.Fragment(task.Fragment)
	if !slices.EqualFunc(s.Columns, task.Steps, func(c fill.StagedColumn, step policy.Step) bool {
		return c.Field == step.Field && c.Entry.Basis == j.run.Columns.ByID(c.Field).Basis(fragment)
	}) {
		return nil, mismatch
	}
	for _, c := range s.Columns {
		if f := j.run.Functions[c.Field]; f != nil {
			f.NoteResult(task, c, time.Since(j.submitted))
		}
	}
	return s, nil
}

// makeWay lets a long job run out once newer rows are waiting. The next plan has those and the rest.
func (j *rayJob) makeWay(ctx context.Context) {
	switch {
	case !j.run.MayDefer || j.closing || j.replanAt.IsZero() || time.Now().Before(j.replanAt):
	case j.run.HasNewFragments(ctx):
		j.closing = j.mailbox.AnnounceClosing(ctx) == nil
	default: // a manifest is too much to read at every check
		j.replanAt = time.Now().Add(j.pass.Rules.Ray.ReplanEvery / 10)
	}
}

// stopPatience is how long Ray may keep a pass that is told to stop waiting, for each request.
const stopPatience = 3 * time.Second

// end runs on the pass's own goroutine.
func (j *rayJob) end(ctx context.Context, isDone bool) {
	if !j.hasSlot {
		return
	}
	defer j.ray.slots.Release(1)
	if j.mayRun && (!isDone || !j.endsSoon(ctx)) {
		_ = j.mailbox.Withdraw(ctx) // before workers are killed, so that they start no more files; Discard tries again
		brief, cancel := context.WithTimeout(ctx, stopPatience)
		defer cancel()
		if err := j.cluster.Stop(brief, j.id()); err != nil {
			j.pass.Log.Warn("cannot stop a Ray job; its workers will find it withdrawn", "job", j.id(), "error", err)
		}
	}
	j.pass.Committer.WarnIfLeft(j.mailbox.Discard(ctx, j.taken))
}

// endsSoon gives a job that has done its work the time to succeed, in Ray's own records.
func (j *rayJob) endsSoon(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, stopPatience)
	defer cancel()
	for {
		status, err := j.cluster.Status(ctx, j.id())
		if status.Ended || err != nil || wait.Sleep(ctx, j.ray.Timing.Check) != nil {
			return status.Ended
		}
	}
}

type tableState struct{ lastWithdrawal time.Time }

// WithdrawOldJobs removes the mailboxes of processes whose end no journal shows.
func WithdrawOldJobs(ctx context.Context, p *job.Pass) {
	const age = time.Hour // far beyond a lease, and the difference between two clocks
	state := job.StateOf[tableState](p)
	if p.Rules.Ray == nil || time.Since(state.lastWithdrawal) < age {
		return
	}
	state.lastWithdrawal = time.Now()
	if err := p.Table.WithdrawMailboxes(ctx, time.Now().Add(-age)); ctx.Err() == nil {
		p.Committer.WarnIfLeft(err)
	}
}
