// Package engine brings tables up to date. A pass over a table plans from its
// newest version, and runs a fixed list of jobs.
package engine

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"lancekeeper/engine/internal/cluster"
	"lancekeeper/engine/internal/declare"
	"lancekeeper/engine/internal/derive"
	"lancekeeper/engine/internal/fill"
	"lancekeeper/engine/internal/job"
	"lancekeeper/engine/internal/pool"
	"lancekeeper/engine/internal/prune"
	"lancekeeper/engine/internal/upkeep"
	"lancekeeper/engine/internal/zonemap"
	"lancekeeper/internal/namespace"
	"lancekeeper/internal/ray"
	"lancekeeper/internal/state"
	"lancekeeper/internal/store"
	"lancekeeper/policy"
)

// Options configure an Engine. Zero values take the defaults.
type Options struct {
	// Workers is how many batches are computed at once; one a core by default.
	Workers int
	// Memory is the budget in bytes for the data in flight.
	Memory int64
	// StateDir keeps the cache between runs; without it, memory does.
	StateDir string
	Log      *slog.Logger
}

// DefaultMemory is the budget where none is given.
const DefaultMemory = 1 << 30

// Engine runs passes. Passes over different tables may run at once, and then
// take turns on the same workers.
type Engine struct {
	// Tables in object stores have workers of their own, so that a slow store keeps no local table waiting.
	local, objectStores *pool.Pool
	buffers             store.Buffers // of files in object stores
	functions           *fill.Shared
	upkeep              *upkeep.Shared
	ray                 *cluster.Ray
	catalogs            namespace.Reader
	stateDir            state.Dir
	log                 *slog.Logger
	tables              sync.Map // location to *tableState

	// Tests replace these.
	open  func(location string) (store.Store, error)
	group fill.GroupLimits
}

// New returns an Engine.
func New(o Options) *Engine {
	workers, memory := cmp.Or(o.Workers, runtime.GOMAXPROCS(0)), cmp.Or(o.Memory, DefaultMemory)
	e := &Engine{
		local: pool.New(workers, memory), objectStores: pool.ForObjectStores(workers, memory), buffers: store.Buffers{Most: memory / 4},
		ray: cluster.NewRay(), stateDir: state.Dir(o.StateDir), log: cmp.Or(o.Log, slog.New(slog.DiscardHandler)),
		open: store.At, group: fill.DefaultGroupLimits,
	}
	e.functions = fill.NewShared(workers, memory, e.stateDir, e.log)
	e.upkeep = upkeep.NewShared(memory, e.stateDir, e.log)
	e.catalogs.Open = func(location string) (store.Store, error) { return e.open(location) }
	return e
}

// jobs returns the jobs of a pass, in the order in which they run.
func (e *Engine) jobs(p *pass) []job.Job {
	in := p.inputs
	p.fill = fill.New(in, e.functions, e.ray.For(in), e.group)
	p.upkeep = upkeep.New(in, e.upkeep, p.fill.Carry, func() (store.Store, error) { return e.openStore(in.Location) }, p.wake)
	return []job.Job{
		derive.New(in, sources{e}, e.functions),
		declare.New(in, e.functions.Load),
		p.fill,
		p.upkeep,
		zonemap.New(in),
		prune.New(in),
	}
}

// Request names a table and what to do for it.
type Request struct {
	Table string // a resolved location
	Rules policy.Rules
	// Columns limits the work to these and the computed columns they read.
	Columns []string
	// RetryFailed tries again the rows that have failed before.
	RetryFailed bool
	// CallFunctions lets Verify call functions, which may cost money. Without
	// it, Verify compares only their fingerprints.
	CallFunctions bool
	// Progress, if set, is told of rows as they are planned and as they are
	// done, from several goroutines. Rows that are deferred are taken back.
	Progress func(planned, done int64)
	// Interim, if set, gets the report so far before each group of work.
	Interim func(Report)
	// Wake, if set, is called when upkeep that Tick has left running is ready for the next Tick.
	Wake func()
}

// CatchUp fills all that is due now, schedules or not, and follows rows that
// writers move meanwhile.
func (e *Engine) CatchUp(ctx context.Context, r Request) Report {
	return e.withPass(ctx, r, job.Write, func(p *pass) error {
		const mostRounds = 8
		for round := 1; ; round++ {
			result, err := p.round(ctx, job.Job.Run)
			if err != nil {
				return err
			}
			if result.Deferred {
				round-- // the end of a time slice is no race that we lost
				continue
			}
			// We follow rows that arrive during the first round, and after that only superseded work.
			behind := p.plan.HasWork() || result.Superseded && p.inputs.Rules.Derive != nil // no plan has a derived table's rows
			if !behind || round > 1 && !result.Superseded || round == mostRounds {
				p.result.Superseded = result.Superseded && behind
				return nil
			}
		}
	})
}

// Tick is a daemon's pass: it fills what is due in the newest version, once,
// and leaves columns to their schedules. It may leave the signatures of a small
// fill to a later Tick, at the report's Wake, or to Close.
func (e *Engine) Tick(ctx context.Context, r Request) Report {
	return e.withPass(ctx, r, job.Write, func(p *pass) (err error) {
		p.inputs.Now, p.kept.ticked = time.Now(), Request{Table: r.Table, Rules: r.Rules, Columns: r.Columns}
		p.inputs.Committer.Since = p.inputs.Committer.Since.Add(-r.Rules.Settle)
		p.result, err = p.round(ctx, job.Job.Run)
		return err
	})
}

// DryRun reports the plan with its reasons, and changes nothing.
func (e *Engine) DryRun(ctx context.Context, r Request) Report {
	return e.withPass(ctx, r, job.Explain, func(p *pass) error {
		return p.review(ctx)
	})
}

// Status reports what is pending and what has failed, and changes nothing. It
// does the work of a pass in memory, so it needs neither a daemon nor its cache.
func (e *Engine) Status(ctx context.Context, r Request) Report {
	return e.withPass(ctx, r, job.Count, func(p *pass) (err error) {
		p.result, err = p.round(ctx, job.Job.Inspect)
		return err
	})
}

// Verify computes every column anew and names the rows whose stored value differs,
// whatever the contract, or that a zone map gets wrong. It changes nothing. If
// sample is above 0, it checks that many rows, picked at random.
func (e *Engine) Verify(ctx context.Context, r Request, sample int64) Report {
	return e.withPass(ctx, r, job.Verify, func(p *pass) (err error) {
		p.inputs.Sample = sample
		p.result, err = p.round(ctx, job.Job.Inspect)
		return err
	})
}

// Wait returns when the rows that exist now are current, have failed or are blocked,
// wherever they move. If some are still pending at the deadline, the report is
// Unfinished. It only reads, and needs neither the rules' functions nor the cache.
func (e *Engine) Wait(ctx context.Context, r Request, deadline time.Time) Report {
	// With a state of its own, it keeps no pass of this engine from doing the work.
	return e.visit(ctx, r, job.Await, newTableState(), func(p *pass) (err error) {
		p.inputs.Deadline = deadline
		p.result, err = p.round(ctx, job.Job.Inspect)
		return err
	})
}

// Errors calls each for every failed row, with the values of the selected columns,
// and stops at its first error. Of the report, only what is blocked is complete.
func (e *Engine) Errors(ctx context.Context, r Request, selected []string, each func(FailedRow) error) Report {
	return e.visit(ctx, r, job.List, newTableState(), func(p *pass) (err error) {
		p.inputs.Select, p.inputs.Failed = selected, each
		_, err = p.round(ctx, job.Job.Inspect)
		return err
	})
}

// Forget frees what the engine keeps in memory of a table that is gone.
func (e *Engine) Forget(table string) {
	e.tables.Delete(table)
	e.upkeep.Abandon(table)
	e.functions.BeginPass(table, nil)
}

// Close signs what Tick has left unsigned, and stops upkeep and the workers of functions.
// Those of a pass that is under way stop at its end.
func (e *Engine) Close() {
	e.upkeep.Close()
	e.signPostponed()
	e.functions.Close()
}

// ServeRay is a worker of a Ray job. It stages files for the tasks that the
// job's driver sends, until its input ends, and commits nothing.
func ServeRay(ctx context.Context, in io.Reader, out io.Writer, log *slog.Logger) error {
	w := &cluster.Worker{Log: log, Timing: cluster.DefaultTiming, Open: store.At}
	defer w.Close()
	return ray.Serve(ctx, in, out, w.Handle)
}
