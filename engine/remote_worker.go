package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/ray"
	"lancekeeper/internal/state"
	"lancekeeper/internal/store"
	"lancekeeper/policy"
)

// ServeRay is a worker of a Ray job. It stages files for the tasks that the
// job's driver sends, until its input ends, and commits nothing.
func ServeRay(ctx context.Context, in io.Reader, out io.Writer, log *slog.Logger) error {
	w := &rayWorker{log: log, timing: defaultRayTiming, open: store.At}
	defer w.close()
	return ray.Serve(ctx, in, out, w.handle)
}

// rayWorker runs the tasks of one job, one at a time.
type rayWorker struct {
	log    *slog.Logger
	timing rayTiming
	open   func(location string) (store.Store, error)

	jobHeader
	table   *lance.Table
	mailbox *lance.Mailbox // nil until the header has come
	engine  *Engine        // nil until the first task

	checkpoints map[int32]*state.Checkpoints // by field id

	mu sync.Mutex
	// The newest lease, and when we first saw it: the owner's clock is not ours.
	lease, leaseSeen time.Time
}

// memoryPerCPU is a worker's budget for data in flight.
const memoryPerCPU = 256 << 20

func hopelessf(format string, args ...any) error {
	return ray.PermanentError{Cause: fmt.Errorf(format, args...)}
}

func (w *rayWorker) close() {
	if w.engine != nil {
		w.engine.Close()
	}
}

func (w *rayWorker) handle(ctx context.Context, line []byte) error {
	if w.mailbox == nil {
		return w.join(line)
	}
	var task remoteTask
	if err := json.Unmarshal(line, &task); err != nil || len(task.Steps) == 0 || len(task.Bases) != len(task.Steps) || task.Workers < 1 {
		return hopelessf("a task is damaged")
	}
	mail, err := w.look(ctx)
	if err != nil || mail.Closing || slices.Contains(mail.Results, task.Number) {
		return err
	}
	result, err := w.run(ctx, task)
	if err != nil {
		return err
	}
	data, err := json.Marshal(result)
	if err != nil {
		return err
	}
	// From here on the files are not ours to remove, even if another run was first.
	if err := w.mailbox.Post(ctx, task.Number, data); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	_, _ = w.look(context.WithoutCancel(ctx)) // takes the result back if the job is over
	return nil
}

func (w *rayWorker) join(header []byte) error {
	ours := wireVersion{wireFormat, lance.WriterBuild()}
	if err := json.Unmarshal(header, &w.wireVersion); err != nil || w.wireVersion != ours {
		return hopelessf("lancekeeper is version %s there, but the job is for %s; install that one, or remove ray.binary from the config",
			ours.Build, w.Build)
	}
	if err := json.Unmarshal(header, &w.jobHeader); err != nil {
		return hopelessf("the job is damaged: %w", err)
	}
	for field, f := range w.Functions {
		// A file that is missing is the function's outage, as it is locally.
		if path, digest := sourceOf(f.Worker); digest != f.Source && digest != "" && f.Source != "" {
			return hopelessf("%s is another version than the one beside the config; copy that to the nodes", path)
		}
		if _, err := os.Stat(string(f.Workspace)); err != nil {
			f.Workspace = ""
			w.Functions[field] = f
		}
	}
	s, err := w.open(w.Table)
	if err != nil {
		return ray.PermanentError{Cause: err}
	}
	w.table, w.checkpoints = lance.NewTable(leased{s, w}), map[int32]*state.Checkpoints{}
	w.table.ExternalPrefixes = w.ExternalBlobs
	w.mailbox, err = w.table.JoinMailbox(w.Mailbox)
	return err
}

// look fails once the job's owner has withdrawn it, or seems dead.
func (w *rayWorker) look(ctx context.Context) (lance.Mail, error) {
	mail, err := w.mailbox.Look(ctx)
	if err != nil {
		return mail, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !mail.Renewed.Equal(w.lease) {
		w.lease, w.leaseSeen = mail.Renewed, time.Now()
	}
	if !mail.Renewed.IsZero() && time.Since(w.leaseSeen) < w.timing.expire {
		return mail, nil
	}
	_ = w.mailbox.Withdraw(ctx) // or else a later pass does
	if w.engine == nil && mail.Renewed.IsZero() {
		return mail, hopelessf("the job is not in %s; every node needs the table at that location, on shared storage", w.Table)
	}
	return mail, hopelessf("the process that sent the job has withdrawn it, or has not been heard of for %s", w.timing.expire)
}

// leased looks for the lease after it starts a file. Whoever withdraws the job
// lists its files afterwards, so one of us sees the other.
type leased struct {
	store.Store
	worker *rayWorker
}

func (l leased) Create(ctx context.Context, name string) (store.Writer, error) {
	file, err := l.Store.Create(ctx, name)
	if err != nil {
		return nil, err
	}
	if _, err := l.worker.look(ctx); err != nil {
		file.Abort()
		return nil, err
	}
	return file, nil
}

func (w *rayWorker) run(ctx context.Context, task remoteTask) (remoteResult, error) {
	p, err := w.passFor(ctx, task)
	if p == nil {
		return encodeResult(nil, err)
	}
	limited, cancel := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel(nil)
	watching.Go(func() {
		for pause(limited, w.timing.renew/3) == nil {
			if _, err := w.look(limited); errors.As(err, &ray.PermanentError{}) {
				cancel(err)
			}
		}
	})
	running := localPool{p}.start(limited, p.plan.Tasks)
	s := <-running.results
	running.stop()
	if running.err != nil && limited.Err() != nil {
		return remoteResult{}, context.Cause(limited)
	}
	result, err := encodeResult(s, running.err)
	if err == nil {
		_, err = w.look(context.WithoutCancel(ctx)) // on S3, the file has appeared only now
	}
	if err != nil && s != nil {
		p.discard(ctx, s)
	}
	return result, err
}

// passFor returns nil if the table has outrun the task. It goes by the newest
// version, since cleanup may have taken the one that was planned.
func (w *rayWorker) passFor(ctx context.Context, task remoteTask) (*pass, error) {
	if w.engine == nil {
		w.engine = New(Options{Workers: task.Workers, Memory: int64(task.Workers) * memoryPerCPU, Log: w.log})
		w.engine.scratchOnce.Do(func() {}) // no checkpoints that only this process would find
		if remote := w.table.Store.ObjectStore(); remote != nil {
			remote.Buffers = &w.engine.buffers
		}
	}
	head, err := w.table.Head(ctx)
	if err != nil {
		return nil, err
	}
	if head.Version() < task.Version {
		return nil, fmt.Errorf("the table is at version %d there, behind %d", head.Version(), task.Version)
	}
	p := &pass{
		Engine: w.engine, crew: w.engine.local, Request: Request{Table: w.Table}, memory: &memory{meters: map[int32]*meter{}},
		table: w.table, log: w.log, snapshot: head, columns: computed.Bind(head), plan: policy.Plan{Tasks: []policy.Task{task.Task}},
		deletions: deletionChecks{table: w.table}, batchBytes: w.engine.local.batchBytes,
	}
	if w.table.CheckWritable(ctx, head) != nil {
		return nil, ctx.Err() // the next plan says why
	}
	for i, step := range task.Steps {
		c := p.columns.ByID(step.Field)
		if !p.holds(ctx, head, c, task.Fragment, state.Entry{Basis: task.Bases[i], Deletions: task.Deletions}) {
			return nil, ctx.Err()
		}
		if f, ok := w.Functions[step.Field]; ok {
			p.functions = append(p.functions, policy.FunctionColumn{Wanted: computed.Wanted{Name: c.Name()}, Function: f.Function})
		}
		if rows := w.Seeds[step.Field]; rows > 0 {
			field, err := c.Field.Arrow()
			if err != nil {
				return nil, err
			}
			p.plan.Indexes = append(p.plan.Indexes, policy.IndexPlan{ZoneMap: lance.ZoneMap{
				Index: lance.Index{Path: []*schema.Field{c.Field}}, Type: field.Type, RowsPerZone: rows, UsesSeeds: true,
			}})
		}
	}
	p.startFunctions()
	for field, r := range p.runs {
		r.putsOff, r.workspace, r.meter.silent = false, w.Functions[field].Workspace, true
		// A task that is run again finds what its earlier run has saved.
		if w.checkpoints[field] == nil || r.workspace.HasCheckpoint(task.Fragment) {
			w.checkpoints[field] = r.workspace.CheckpointsFrom(task.Fragment)
		}
		earlier := w.checkpoints[field]
		r.earlier = func() *state.Checkpoints { return earlier }
	}
	return p, nil
}
