package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"lancekeeper/engine/internal/commit"
	"lancekeeper/engine/internal/fill"
	"lancekeeper/engine/internal/pool"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/ray"
	"lancekeeper/internal/state"
	"lancekeeper/internal/store"
	"lancekeeper/internal/wait"
	"lancekeeper/policy"
)

// Worker runs the tasks of one job, one at a time.
type Worker struct {
	Log    *slog.Logger
	Timing Timing
	Open   func(location string) (store.Store, error)

	jobHeader
	Target *lance.Table
	Box    *lance.Mailbox // nil until the header has come

	// These are nil until the first task.
	pool   *pool.Pool
	shared *fill.Shared

	checkpoints map[int32]*state.Checkpoints // by field id

	mu sync.Mutex
	// The newest lease, and when we first saw it: the owner's clock is not ours.
	lease, leaseSeen time.Time
}

// memoryPerCPU is a worker's budget for data in flight.
const memoryPerCPU = 256 << 20

func permanentf(format string, args ...any) error {
	return ray.PermanentError{Cause: fmt.Errorf(format, args...)}
}

// Close stops the workers of functions.
func (w *Worker) Close() {
	if w.shared != nil {
		w.shared.Close()
	}
}

// Handle takes the job's header first, and then a task at a time.
func (w *Worker) Handle(ctx context.Context, line []byte) error {
	if w.Box == nil {
		return w.join(line)
	}
	var task Task
	if err := json.Unmarshal(line, &task); err != nil || len(task.Steps) == 0 || len(task.Bases) != len(task.Steps) || task.Workers < 1 {
		return permanentf("a task is damaged")
	}
	mail, err := w.checkLease(ctx)
	if err != nil || mail.Closing || slices.Contains(mail.Results, task.Number) {
		return err
	}
	result, err := w.Stage(ctx, task)
	if err != nil {
		return err
	}
	data, err := json.Marshal(result)
	if err != nil {
		return err
	}
	// From here on the files are not ours to remove, even if another run was first.
	if err := w.Box.Post(ctx, task.Number, data); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	_, _ = w.checkLease(context.WithoutCancel(ctx)) // takes the result back if the job is over
	return nil
}

func (w *Worker) join(header []byte) error {
	ours := wireVersion{wireFormat, lance.WriterBuild()}
	if err := json.Unmarshal(header, &w.wireVersion); err != nil || w.wireVersion != ours {
		return permanentf("lancekeeper is version %s there, but the job is for %s; install that one, or remove ray.binary from the config",
			ours.Build, w.Build)
	}
	if err := json.Unmarshal(header, &w.jobHeader); err != nil {
		return permanentf("the job is damaged: %w", err)
	}
	for field, f := range w.Functions {
		// A file that is missing is the function's outage, as it is locally.
		if path, digest := sourceOf(f.Worker); digest != f.Source && digest != "" && f.Source != "" {
			return permanentf("%s is another version than the one beside the config; copy that to the nodes", path)
		}
		if _, err := os.Stat(string(f.Workspace)); err != nil {
			f.Workspace = ""
			w.Functions[field] = f
		}
	}
	s, err := w.Open(w.Table)
	if err != nil {
		return ray.PermanentError{Cause: err}
	}
	w.Target, w.checkpoints = lance.NewTable(leased{s, w}), map[int32]*state.Checkpoints{}
	w.Target.ExternalPrefixes = w.ExternalBlobs
	w.Box, err = w.Target.JoinMailbox(w.Mailbox)
	return err
}

// checkLease fails once the job's owner has withdrawn it, or seems dead.
func (w *Worker) checkLease(ctx context.Context) (lance.Mail, error) {
	mail, err := w.Box.Look(ctx)
	if err != nil {
		return mail, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !mail.Renewed.Equal(w.lease) {
		w.lease, w.leaseSeen = mail.Renewed, time.Now()
	}
	if !mail.Renewed.IsZero() && time.Since(w.leaseSeen) < w.Timing.Expire {
		return mail, nil
	}
	_ = w.Box.Withdraw(ctx) // or else a later pass does
	if w.shared == nil && mail.Renewed.IsZero() {
		return mail, permanentf("the job is not in %s; every node needs the table at that location, on shared storage", w.Table)
	}
	return mail, permanentf("the process that sent the job has withdrawn it, or has not been heard of for %s", w.Timing.Expire)
}

// leased checks the lease after it starts a file. Whoever withdraws the job
// lists its files afterwards, so one of us sees the other.
type leased struct {
	store.Store
	worker *Worker
}

func (l leased) Create(ctx context.Context, name string) (store.Writer, error) {
	file, err := l.Store.Create(ctx, name)
	if err != nil {
		return nil, err
	}
	if _, err := l.worker.checkLease(ctx); err != nil {
		file.Abort()
		return nil, err
	}
	return file, nil
}

// Stage does a task, but does not post its result.
func (w *Worker) Stage(ctx context.Context, task Task) (Result, error) {
	run, err := w.newRun(ctx, task)
	if run == nil {
		return encodeResult(nil, err)
	}
	limited, cancel := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel(nil)
	watching.Go(func() {
		for wait.Sleep(limited, w.Timing.Renew/3) == nil {
			if _, err := w.checkLease(limited); errors.As(err, &ray.PermanentError{}) {
				cancel(err)
			}
		}
	})
	running := run.Start(limited)
	s := <-running.C
	running.Stop()
	if running.Err != nil && limited.Err() != nil {
		return Result{}, context.Cause(limited)
	}
	result, err := encodeResult(s, running.Err)
	if err == nil {
		_, err = w.checkLease(context.WithoutCancel(ctx)) // on S3, the file has appeared only now
	}
	if err != nil && s != nil && s.File != nil {
		_ = w.Target.RemoveDataFile(ctx, s.File) // or else the job's owner does
	}
	return result, err
}

// newRun returns nil if other writers have superseded the task. It goes by the newest
// version, since cleanup may have taken the one that was planned.
func (w *Worker) newRun(ctx context.Context, task Task) (*fill.Run, error) {
	if w.pool == nil {
		memory := int64(task.Workers) * memoryPerCPU
		w.pool, w.shared = pool.New(task.Workers, memory), fill.NewShared(task.Workers, memory, "", w.Log)
		if objects := w.Target.Store.ObjectStore(); objects != nil {
			objects.Buffers = &store.Buffers{Most: memory / 4}
		}
	}
	head, err := w.Target.Head(ctx)
	if err != nil {
		return nil, err
	}
	if head.Version() < task.Version {
		return nil, fmt.Errorf("the table is at version %d there, behind %d", head.Version(), task.Version)
	}
	if w.Target.CheckWritable(ctx, head) != nil {
		return nil, ctx.Err() // the next plan says why
	}
	run := &fill.Run{
		Table: w.Target, Snapshot: head, Columns: computed.Bind(head), Tasks: []policy.Task{task.Task},
		Seeds: map[int32]lance.ZoneMap{}, Pool: w.pool, Shared: w.shared, Log: w.Log, Progress: func(int64, int64) {},
	}
	deletions := &commit.Deletions{Table: w.Target}
	for i, step := range task.Steps {
		c := run.Columns.ByID(step.Field)
		if !fill.Holds(ctx, deletions, head, c, task.Fragment, state.Entry{Basis: task.Bases[i], Deletions: task.Deletions}) {
			return nil, ctx.Err()
		}
		if f, ok := w.Functions[step.Field]; ok {
			// A task that is run again finds what its earlier run has saved.
			if w.checkpoints[step.Field] == nil || f.Workspace.HasCheckpoint(task.Fragment) {
				w.checkpoints[step.Field] = f.Workspace.CheckpointsFrom(task.Fragment)
			}
			earlier := w.checkpoints[step.Field]
			run.AddFunction(c, f.Function, f.Workspace).Earlier = func() *state.Checkpoints { return earlier }
		}
		if rows := w.Seeds[step.Field]; rows > 0 {
			field, err := c.Field.Arrow()
			if err != nil {
				return nil, err
			}
			run.Seeds[step.Field] = lance.ZoneMap{Index: lance.Index{Path: []*schema.Field{c.Field}}, Type: field.Type, RowsPerZone: rows, UsesSeeds: true}
		}
	}
	return run, nil
}
