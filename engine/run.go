package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/state"
	"lancekeeper/internal/store"
	"lancekeeper/policy"
)

// staged is a finished task: a file that no version names yet, if any value
// changed, and what must be true of a version for the work to hold in it.
type staged struct {
	fragment uint64
	file     *pb.DataFile
	columns  []stagedColumn
}

// stagedColumn is one step's result. The basis and deletions of its entry are
// its preconditions.
type stagedColumn struct {
	field             int32
	entry             state.Entry
	computed, changed int64
	reused            int64 // from checkpoints
	putOff            int64 // of the entry's unfilled rows; the others are outside a where
	differences       []Row // the first changed rows, when verifying
}

// columnError gives up columns for the rest of a pass; the others go on.
type columnError struct {
	fields   []int32
	fragment uint64
	cause    error
	entry    state.Entry // the failed rows, under on_error: stop
}

func (e *columnError) Error() string { return e.cause.Error() }
func (e *columnError) Unwrap() error { return e.cause }

// blame makes an error in the table's contents the columns' own. An I/O error
// stays the pass's, to be retried.
func blame(err error, fragment uint64, fields ...int32) error {
	if !fault.IsRefusal(err) && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return &columnError{fields: fields, fragment: fragment, cause: fmt.Errorf("fragment %d: %w", fragment, err)}
}

// groupLimits say when staged work is published, and so how much a kill loses.
type groupLimits struct {
	fragments int
	bytes     uint64
	age       time.Duration
}

// runPlan runs the plan's tasks and publishes them in groups.
func (p *pass) runPlan(ctx context.Context) error {
	// A column that stops at an error must not be committed in part.
	allAtOnce := slices.ContainsFunc(p.plan.Tasks, func(t policy.Task) bool {
		return slices.ContainsFunc(t.Steps, func(s policy.Step) bool { return s.Stops })
	})
	var group []*staged
	var bytes uint64
	var overdue <-chan time.Time
	publish := func() error {
		published := group
		group, bytes, overdue = nil, 0, nil
		defer p.dropPublishedCheckpoints(ctx)
		return p.publish(ctx, published)
	}
	defer func() { p.discard(ctx, group...) }()

	p.tellInterim()
	tasks := p.runner(allAtOnce).start(ctx, p.plan.Tasks)
	defer func() { p.discard(ctx, tasks.stop()...) }()
	for {
		select {
		case result, more := <-tasks.results:
			if !more {
				if errors.As(tasks.err, &clusterError{}) && !allAtOnce {
					return cmp.Or(publish(), tasks.err)
				} else if tasks.err != nil {
					return tasks.err
				}
				return publish()
			}
			if result == nil {
				p.report.Unfinished = true
				continue
			}
			p.countComputed(result)
			group, bytes = append(group, result), bytes+result.file.GetSize()
			if allAtOnce {
				continue
			}
			if overdue == nil {
				overdue = time.After(p.group.age)
			}
			if len(group) < p.group.fragments && bytes < p.group.bytes {
				continue
			}
		case <-overdue:
		}
		if err := publish(); err != nil {
			return err
		}
		p.tellInterim()
	}
}

// mostSyncs is how many finished files may wait for the disk while the workers go on.
const mostSyncs = 16

// runningTasks delivers results until all tasks are done or one has failed. A
// nil result is a task that the table has outrun.
type runningTasks struct {
	results chan *staged
	err     error // set before results closes
	cancel  func()
}

func (p *pass) startTasks(ctx context.Context, tasks []policy.Task) *runningTasks {
	ctx, cancel := context.WithCancel(ctx)
	// The buffer lets workers go on while a group is being committed.
	running := &runningTasks{results: make(chan *staged, min(len(tasks), p.group.fragments)), cancel: cancel}
	var rows int64
	for _, task := range tasks {
		rows += cmp.Or(int64(len(task.Sample)), lance.LiveRows(p.snapshot.Fragment(task.Fragment)))
	}
	p.progress(rows, 0)
	workers, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range min(p.placeCount+mostSyncs, len(tasks)) {
		workers.Go(func() error {
			for next.Load() < int64(len(tasks)) {
				// The place comes first, so that tasks start in their order.
				if err := p.takePlace(ctx); err != nil {
					return err
				}
				i := next.Add(1) - 1
				if i >= int64(len(tasks)) {
					p.leavePlace()
					break
				}
				result, err := p.runTask(ctx, tasks[i])
				if err != nil {
					return err
				}
				running.results <- result
			}
			return nil
		})
	}
	go func() {
		running.err = workers.Wait()
		close(running.results)
	}()
	return running
}

// stop ends the tasks and returns the results that nobody took.
func (r *runningTasks) stop() (left []*staged) {
	r.cancel()
	for result := range r.results {
		if result != nil {
			left = append(left, result)
		}
	}
	return left
}

func (p *pass) runTask(ctx context.Context, task policy.Task) (result *staged, err error) {
	err = p.guarded(func() error {
		result, err = p.scan(ctx, task)
		if errors.Is(err, errSteppedAside) || errors.Is(err, fs.ErrNotExist) && p.outrun(ctx, task) {
			return nil
		}
		return err
	})
	return result, err
}

// outrun reports whether the newest version has left the task's files behind,
// so that cleanup had the right to remove them.
func (p *pass) outrun(ctx context.Context, task policy.Task) bool {
	head, err := p.table.Head(ctx)
	if err != nil {
		return errors.Is(err, lance.ErrNoTable)
	}
	then, now := p.snapshot.Fragment(task.Fragment), head.Fragment(task.Fragment)
	if now == nil || lance.DeletionPath(now) != lance.DeletionPath(then) {
		return true
	}
	columns := computed.Bind(head)
	return slices.ContainsFunc(task.Steps, func(s policy.Step) bool {
		c := columns.ByID(s.Field)
		return c == nil || c.Blocked != nil || c.Basis(now) != p.columns.ByID(s.Field).Basis(then)
	})
}

// discard removes the files of work that will never be committed.
func (p *pass) discard(ctx context.Context, work ...*staged) {
	var files []*pb.DataFile
	for _, s := range work {
		if s.file == nil {
			continue
		}
		for _, c := range s.columns {
			p.report.RowsWasted += c.computed
		}
		files = append(files, s.file)
	}
	if files != nil {
		_ = store.Each(p.table.Store, len(files), func(i int) error {
			p.warnIfLeft(p.table.RemoveDataFile(ctx, files[i]))
			return nil
		})
	}
}

func (p *pass) warnIfLeft(removal error) {
	if removal != nil {
		p.log.Warn("cannot remove an unused file of ours; a later pass will", "error", removal)
	}
}
