package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/ray"
	"lancekeeper/internal/store"
	"lancekeeper/policy"
)

// mostRayJobs spares the cluster's head, on which each job has two processes.
const mostRayJobs = 8

// rayTiming paces a job and its workers.
type rayTiming struct {
	// look is the least time between two looks at a job, and ten times that the most.
	look time.Duration
	// The owner renews its lease, and a worker gives up on one that stays the same.
	renew, expire time.Duration
	// silence is how long the cluster may fail to say how a job is doing.
	silence time.Duration
}

var defaultRayTiming = rayTiming{look: 100 * time.Millisecond, renew: 15 * time.Second, expire: 2 * time.Minute, silence: time.Minute}

// clusterError is a job's failure. The results before it are as good as any.
type clusterError struct{ error }

func (e clusterError) Unwrap() error { return e.error }

// rayJob runs one plan's tasks on Ray. Its goroutine reads only what a pass
// leaves alone until the tasks have stopped.
type rayJob struct {
	*pass
	putsOff bool

	cluster ray.Client
	mailbox *lance.Mailbox
	tasks   []policy.Task
	results chan<- *staged

	hasPlace  bool
	mayRun    bool // Ray may be at work on it
	submitted time.Time
	answered  map[int]bool    // tasks
	taken     map[string]bool // data files
	working   stopwatch       // from the first result
	closing   bool
}

func (j *rayJob) id() string { return "lancekeeper-" + j.mailbox.Tag }

func (j *rayJob) start(ctx context.Context, tasks []policy.Task) *runningTasks {
	ctx, cancel := context.WithCancel(ctx)
	running := &runningTasks{results: make(chan *staged, min(len(tasks), j.group.fragments))}
	j.cluster, j.mailbox = ray.Client{Address: j.Rules.Ray.Address}, j.table.NewMailbox()
	j.tasks, j.results, j.answered, j.taken = tasks, running.results, map[int]bool{}, map[string]bool{}
	var rows int64
	for _, task := range tasks {
		rows += lance.LiveRows(j.snapshot.Fragment(task.Fragment))
	}
	j.progress(rows, 0)
	var background sync.WaitGroup
	background.Go(func() {
		defer close(running.results)
		running.err = j.guarded(func() error {
			if err := j.rayJobs.Acquire(ctx, 1); err != nil {
				return err
			}
			j.hasPlace = true
			if err := j.mailbox.Renew(ctx); err != nil {
				return err
			}
			background.Go(func() { j.keepLease(ctx) })
			if err := j.submit(ctx, rows); err != nil {
				return err
			}
			return j.follow(ctx)
		})
	})
	// The last results are committed first, as a job takes a moment to end.
	running.cancel = func() {
		isWanted := ctx.Err() == nil
		cancel()
		background.Wait()
		j.end(context.WithoutCancel(ctx), isWanted && running.err == nil)
	}
	return running
}

func (j *rayJob) keepLease(ctx context.Context) {
	for pause(ctx, j.rayTiming.renew) == nil {
		if err := j.mailbox.Renew(ctx); err != nil && ctx.Err() == nil {
			j.log.Warn("cannot renew the lease of a Ray job", "job", j.id(), "error", err)
		}
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (j *rayJob) submit(ctx context.Context, rows int64) error {
	job, err := j.describe()
	if err != nil {
		return err
	}
	// A stop that overtook the submission would find no job yet.
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopPatience, cancel) })()
	if j.mayRun, err = j.cluster.Submit(lingering, j.id(), job, map[string]string{"table": j.Table}); err != nil {
		return err
	}
	j.submitted = time.Now()
	j.log.Info("sent a backlog to Ray", "job", j.id(), "fragments", len(j.tasks), "rows", rows)
	return nil
}

// follow delivers results until there are no more to come.
func (j *rayJob) follow(ctx context.Context) error {
	var unheard stopwatch
	asked := time.Now()
	for {
		if err := pause(ctx, min(j.rayTiming.look+time.Since(j.submitted)/200, 10*j.rayTiming.look)); err != nil {
			return err
		}
		// The status comes first: a job that has ended has posted all that it will.
		var status ray.Status
		var err error
		if time.Since(asked) >= 5*j.rayTiming.look {
			if status, err = j.cluster.Status(ctx, j.id()); err == nil {
				unheard.since.Store(nil)
			} else if errors.Is(err, ray.ErrUnknown) {
				status = ray.Status{Ended: true, Failure: errors.New("the cluster no longer knows it, as after a restart")}
			} else {
				unheard.start()
			}
			asked, j.mayRun = time.Now(), !status.Ended
		}
		isSilent := err != nil && unheard.elapsed() > j.rayTiming.silence
		if err := j.collect(ctx); err != nil || len(j.answered) == len(j.tasks) {
			return err
		}
		switch {
		case status.Failure != nil:
			return j.failed(status.Failure)
		case status.Ended && j.closing:
			return nil
		case status.Ended:
			return j.failed(fmt.Errorf("it has ended, but we see the results of only %d of its %d tasks", len(j.answered), len(j.tasks)))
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
		err = store.Each(j.table.Store, len(posted), func(i int) (err error) {
			posted[i], err = j.mailbox.Take(ctx, mail.Results[i])
			return err
		})
	}
	if err != nil {
		return clusterError{fmt.Errorf("taking the results of its job on Ray: %w", err)}
	}
	for i, number := range mail.Results {
		if number < 0 || number >= len(j.tasks) || j.answered[number] {
			continue
		}
		result, err := j.accept(j.tasks[number], posted[i])
		if err != nil {
			return err
		}
		select {
		case j.results <- result:
		case <-ctx.Done():
			return ctx.Err()
		}
		if j.answered[number] = true; result != nil && result.file != nil {
			j.taken[result.file.GetPath()] = true
		}
		j.working.start()
		j.progress(0, lance.LiveRows(j.snapshot.Fragment(j.tasks[number].Fragment)))
	}
	return nil
}

// accept makes sure that a result answers its task. Whether it still holds is for the commit to see.
func (j *rayJob) accept(task policy.Task, data []byte) (*staged, error) {
	var r remoteResult
	mismatch := j.failed(fmt.Errorf("the result for fragment %d is damaged, or not that of its task", task.Fragment))
	if json.Unmarshal(data, &r) != nil || r.Format != wireFormat {
		return nil, mismatch
	}
	var outputs []int32
	for _, step := range task.Steps {
		outputs = append(outputs, lance.FieldIDs(j.columns.ByID(step.Field).Outputs()...)...)
	}
	areOutputs := func(fields []int32) bool {
		return len(fields) > 0 && !slices.ContainsFunc(fields, func(id int32) bool { return !slices.Contains(outputs, id) })
	}
	s, err := r.decode(task.Fragment)
	switch {
	case r.GaveUp != nil && areOutputs(r.GaveUp.Fields), s == nil && err == nil:
		return nil, err
	case err != nil, s.file != nil && (!j.mailbox.Owns(s.file.GetPath()) || !areOutputs(s.file.GetFields())):
		return nil, mismatch
	}
	fragment := j.snapshot.Fragment(task.Fragment)
	if !slices.EqualFunc(s.columns, task.Steps, func(c stagedColumn, step policy.Step) bool {
		return c.field == step.Field && c.entry.Basis == j.columns.ByID(c.field).Basis(fragment)
	}) {
		return nil, mismatch
	}
	for _, c := range s.columns {
		if run := j.runs[c.field]; run != nil {
			j.noteFunction(run, task, c)
		}
	}
	return s, nil
}

// noteFunction does for a worker's scan what a local one does as it goes.
func (j *rayJob) noteFunction(run *functionRun, task policy.Task, c stagedColumn) {
	run.fragments.Store(task.Fragment, &functionScan{functionRun: run, task: task})
	run.meter.add(int(c.computed), time.Since(j.submitted), run.workspace)
	for i, e := range c.entry.Errors {
		if message, ok := run.messages[e.Fingerprint]; ok && e.Message == run.messageOf(0) {
			c.entry.Errors[i].Message = message
		}
	}
}

// makeWay lets a long job run out once newer rows are waiting. The next plan has those and the rest.
func (j *rayJob) makeWay(ctx context.Context) {
	if !j.putsOff || j.closing || j.working.elapsed() < j.Rules.Ray.ReplanEvery {
		return
	}
	head, err := j.table.Head(ctx)
	if err == nil && slices.ContainsFunc(head.Fragments(), func(f *pb.Fragment) bool { return j.snapshot.Fragment(f.GetId()) == nil }) {
		j.closing = j.mailbox.AnnounceClosing(ctx) == nil
		return
	}
	// A manifest is too much to read at every look.
	j.working.since.Store(new(time.Now().Add(-j.Rules.Ray.ReplanEvery * 9 / 10)))
}

// stopPatience is how long Ray may keep a pass that is told to stop waiting, for each request.
const stopPatience = 3 * time.Second

// end runs on the pass's own goroutine.
func (j *rayJob) end(ctx context.Context, isDone bool) {
	if !j.hasPlace {
		return
	}
	defer j.rayJobs.Release(1)
	j.cutShort = isDone && len(j.answered) < len(j.tasks)
	if j.mayRun && (!isDone || !j.endsSoon(ctx)) {
		_ = j.mailbox.Withdraw(ctx) // before workers are killed, so that they start no more files; Discard tries again
		brief, cancel := context.WithTimeout(ctx, stopPatience)
		defer cancel()
		if err := j.cluster.Stop(brief, j.id()); err != nil {
			j.log.Warn("cannot stop a Ray job; its workers will find it withdrawn", "job", j.id(), "error", err)
		}
	}
	j.warnIfLeft(j.mailbox.Discard(ctx, j.taken))
}

// endsSoon gives a job that has done its work the time to succeed, in Ray's own records.
func (j *rayJob) endsSoon(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, stopPatience)
	defer cancel()
	for {
		status, err := j.cluster.Status(ctx, j.id())
		if status.Ended || err != nil || pause(ctx, j.rayTiming.look) != nil {
			return status.Ended
		}
	}
}

// withdrawOldJobs is for the mailboxes of processes whose end no journal shows.
func (p *pass) withdrawOldJobs(ctx context.Context) {
	const age = time.Hour // far beyond a lease, and the difference between two clocks
	if p.Rules.Ray == nil || time.Since(p.lastMailboxLook) < age {
		return
	}
	p.lastMailboxLook = time.Now()
	if err := p.table.WithdrawMailboxes(ctx, time.Now().Add(-age)); ctx.Err() == nil {
		p.warnIfLeft(err)
	}
}
