// Package engine brings tables up to date: it runs a plan's tasks into staged
// files, and commits those that still hold.
package engine

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"lancekeeper/internal/namespace"
	"lancekeeper/internal/state"
	"lancekeeper/internal/store"
	"lancekeeper/internal/worker"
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
	local, remote *crew
	buffers       store.Buffers // of files on S3
	stateDir      state.Dir
	log           *slog.Logger

	// A scan that waits for a function must not keep SQL from its turn, so those
	// have places of their own, and share a part of the budget.
	functionScans *semaphore.Weighted
	functionBytes int64

	tables   sync.Map // location to *memory
	catalogs namespace.Reader
	pools    *pools

	rayJobs *semaphore.Weighted

	scratch     string // for checkpoints, if there is no state folder
	scratchOnce sync.Once

	// Tests replace these.
	open      func(location string) (store.Store, error)
	group     groupLimits
	rayTiming rayTiming
}

// memory is what an Engine keeps of a table between passes.
type memory struct {
	sync.Mutex                   // held for a pass
	cache                        state.Cache
	lastPublish, lastIndexCommit time.Time
	agreed                       map[string]agreement // by column name
	meters                       map[int32]*meter     // by field id
	lastMailboxLook              time.Time
	courtesy
}

// New returns an Engine.
func New(o Options) *Engine {
	workers, memory := cmp.Or(o.Workers, runtime.GOMAXPROCS(0)), cmp.Or(o.Memory, DefaultMemory)
	e := &Engine{
		local:         newCrew(workers, memory),
		remote:        newRemoteCrew(workers, memory),
		buffers:       store.Buffers{Most: memory / 4},
		stateDir:      state.Dir(o.StateDir),
		log:           cmp.Or(o.Log, slog.New(slog.DiscardHandler)),
		pools:         &pools{running: map[functionID]*worker.Pool{}, users: map[string]poolUser{}},
		functionScans: semaphore.NewWeighted(max(4*int64(workers), 64)),
		functionBytes: memory / 16,
		rayJobs:       semaphore.NewWeighted(mostRayJobs),
		rayTiming:     defaultRayTiming,
		open:          store.At,
		group:         groupLimits{fragments: 512, bytes: 1 << 30, age: 5 * time.Second},
	}
	e.catalogs.Open = func(location string) (store.Store, error) { return e.open(location) }
	return e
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
	// done, from several goroutines. Rows that are put off are taken back.
	Progress func(planned, done int64)
	// Interim, if set, gets the report so far before each stretch of work.
	Interim func(Report)
}

// CatchUp fills all that is due now, schedules or not, and follows rows that
// writers move meanwhile.
func (e *Engine) CatchUp(ctx context.Context, r Request) Report {
	return e.withPass(ctx, r, func(p *pass) error {
		const mostRounds = 8
		for round := 1; ; round++ {
			if err := p.round(ctx); err != nil {
				return err
			}
			if p.putOff {
				round-- // a stretch of a function's backlog, and no race that we lost
				continue
			}
			// What arrives during a later round is not ours to wait for.
			behind := len(p.plan.Tasks) > 0 || slices.ContainsFunc(p.plan.Indexes, func(i policy.IndexPlan) bool { return i.Due })
			if p.report.Unfinished = p.report.Unfinished && behind; !behind || round > 1 && !p.report.Unfinished || round == mostRounds {
				return nil
			}
		}
	})
}

// Tick is a daemon's pass: it fills what is due in the newest version, once,
// and leaves columns to their schedules.
func (e *Engine) Tick(ctx context.Context, r Request) Report {
	return e.withPass(ctx, r, func(p *pass) error {
		p.now = time.Now()
		if err := p.round(ctx); err != nil {
			return err
		}
		p.recordScheduledRuns()
		p.report.Wake = p.nextWake()
		return nil
	})
}

// DryRun reports the plan with its reasons, and changes nothing.
func (e *Engine) DryRun(ctx context.Context, r Request) Report {
	return e.withPass(ctx, r, func(p *pass) error {
		p.readOnly, p.explains = true, true
		return p.replan(ctx)
	})
}

// Forget frees what the engine keeps in memory of a table that is gone.
func (e *Engine) Forget(table string) {
	e.tables.Delete(table)
	e.pools.beginPass(table, nil)
}

// Close stops the workers of functions. Those of a pass that is under way stop at its end.
func (e *Engine) Close() {
	e.pools.close()
	if e.scratchOnce.Do(func() {}); e.scratch != "" {
		_ = os.RemoveAll(e.scratch) // a temporary folder
	}
}
