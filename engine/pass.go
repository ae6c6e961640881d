package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"time"

	"lancekeeper/engine/internal/cluster"
	"lancekeeper/engine/internal/commit"
	"lancekeeper/engine/internal/fill"
	"lancekeeper/engine/internal/job"
	"lancekeeper/engine/internal/pool"
	"lancekeeper/engine/internal/report"
	"lancekeeper/engine/internal/upkeep"
	"lancekeeper/engine/internal/zonemap"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/namespace"
	"lancekeeper/internal/state"
	"lancekeeper/internal/store"
	"lancekeeper/policy"
)

// tableState is what an Engine keeps of a table between passes.
type tableState struct {
	sync.Mutex // held for a pass
	cache      state.Cache
	history    commit.History
	jobs       map[any]any
	handle     *lance.Table // of the last pass
	ticked     Request      // the last Tick's, without its callbacks
}

func newTableState() *tableState { return &tableState{jobs: map[any]any{}} }

// pass is one visit to one table. It makes the plans, and runs the jobs in order.
type pass struct {
	inputs  *job.Pass
	newJobs func(*pass) []job.Job
	jobs    []job.Job   // nil until they are needed
	fill    *fill.Job   // one of them
	upkeep  *upkeep.Job // another
	kept    *tableState
	wake    func()

	plan    *job.Plan // the last one
	isValid bool      // the plan is still to be followed

	// These are for the report.
	name   namespace.Table
	result job.Result
}

// withPass waits for any other pass of this engine over the table.
func (e *Engine) withPass(ctx context.Context, r Request, mode job.Mode, run func(*pass) error) Report {
	known, _ := e.tables.LoadOrStore(r.Table, newTableState())
	kept := known.(*tableState)
	kept.Lock()
	defer kept.Unlock()
	e.functions.BeginPass(r.Table, functionsOf(r.Rules))
	defer e.functions.EndPass(r.Table)
	return e.visit(ctx, r, mode, kept, run)
}

func (e *Engine) visit(ctx context.Context, r Request, mode job.Mode, kept *tableState, run func(*pass) error) Report {
	log := e.log.With("table", r.Table, "pass", rand.Text()[:8])
	in := &job.Pass{
		Location: r.Table, Rules: r.Rules, Functions: r.Rules.FunctionColumns(), Only: r.Columns, Mode: mode,
		RetryFailed: r.RetryFailed, CallFunctions: r.CallFunctions, States: kept.jobs, Log: log, Progress: r.Progress,
		Committer: &commit.Committer{Rules: r.Rules, History: &kept.history, Since: time.Now(), Log: log},
	}
	p := &pass{inputs: in, newJobs: e.jobs, wake: r.Wake, kept: kept}
	if r.Progress == nil {
		in.Progress = func(int64, int64) {}
	}
	in.Interim = func() {
		if r.Interim != nil {
			r.Interim(p.report(nil))
		}
	}
	err := pool.Guard(log, func() error {
		if err := e.openTable(ctx, p); err != nil {
			return err
		}
		if in.Cache = e.openCache(in, &kept.cache); mode == job.Write {
			defer in.Cache.Save()
			in.Committer.Open(ctx)
			cluster.WithdrawOldJobs(ctx, in)
		}
		return run(p)
	})
	in.Committer.Close(ctx, err)
	if err != nil && ctx.Err() != nil {
		err = interrupted{ctx.Err()}
	}
	return p.report(err)
}

type interrupted struct{ error }

func (interrupted) Error() string {
	return "interrupted; what was committed stays, and the next pass does the rest"
}
func (i interrupted) Unwrap() error { return i.error }

func (e *Engine) openStore(location string) (store.Store, error) {
	s, err := e.open(location)
	if err == nil && s.ObjectStore() != nil {
		s.ObjectStore().Buffers = &e.buffers
	}
	return s, err
}

func (e *Engine) openTable(ctx context.Context, p *pass) error {
	in := p.inputs
	s, err := e.openStore(in.Location)
	if err != nil {
		return err
	}
	if p.name, err = e.catalogs.Check(ctx, in.Location); err != nil {
		return err
	}
	in.Table, in.URL, in.Pool = lance.NewTable(s), s.URL(), e.objectStores
	if p.kept.handle != nil {
		in.Table.Resume(p.kept.handle)
	}
	p.kept.handle = in.Table
	in.Table.ExternalPrefixes = in.Rules.ExternalBlobs
	if in.Rules.URL != "" {
		in.URL = store.SignedURL(in.Rules.URL)
	}
	if store.IsLocal(in.Location) {
		in.Pool, in.Committer.Folder = e.local, store.NewLocal(in.Location)
	}
	in.Committer.Table, in.Committer.BeforeReplace = in.Table, zonemap.Evictor(in)
	return nil
}

func (e *Engine) openCache(in *job.Pass, cache *state.Cache) *job.Cache {
	if cache.Entries == nil {
		var err error
		if *cache, err = e.stateDir.Load(in.Location); err != nil {
			in.Log.Warn("checking the table again, as its state is unreadable", "error", err)
		}
	}
	read := func() (state.Cache, error) { return e.stateDir.Load(in.Location) }
	return &job.Cache{Cache: cache, Read: read, Write: func(cache state.Cache) {
		if err := e.stateDir.Save(in.Location, cache); err != nil {
			in.Log.Warn("cannot save the state, so the next start checks the table again; see --state-dir", "error", err)
		}
	}}
}

func (p *pass) allJobs() []job.Job {
	if p.jobs == nil {
		p.jobs = p.newJobs(p)
	}
	return p.jobs
}

// round takes each job through one step, which is Run or Inspect. It ends with a valid plan.
func (p *pass) round(ctx context.Context, step func(job.Job, context.Context, job.Planner) (job.Result, error)) (all job.Result, _ error) {
	for _, j := range p.allJobs() {
		result, err := step(j, ctx, p)
		if all.Superseded, all.Deferred = all.Superseded || result.Superseded, all.Deferred || result.Deferred; err != nil {
			return job.Result{Superseded: all.Unfinished(), Wake: result.Wake}, err
		}
		if all.WakeBy(result.Wake); result.Deferred && p.inputs.Mode == job.Await {
			break // the time is up
		}
	}
	return all, p.review(ctx)
}

// review makes sure of a valid plan, and of what upkeep has to report on it.
func (p *pass) review(ctx context.Context) error {
	p.allJobs()
	_, err := p.upkeep.Review(ctx, p)
	return err
}

// Invalidate implements job.Planner.
func (p *pass) Invalidate() { p.isValid = false }

// Plan implements job.Planner.
func (p *pass) Plan(ctx context.Context) (*job.Plan, error) {
	if p.isValid {
		return p.plan, nil
	}
	in := p.inputs
	err := in.Pool.OnCore(ctx, func() error {
		head, err := p.readHead(ctx)
		if err != nil {
			return err
		}
		facts := policy.Facts{
			Table: in.Location, URL: in.URL, Snapshot: head, Rules: in.Rules, Only: in.Only,
			RetryFailed: in.RetryFailed, Now: in.Now, CheckAll: in.Mode == job.Verify,
		}
		for _, j := range p.allJobs() {
			if facts, err = j.Prepare(ctx, facts); err != nil {
				return err
			}
		}
		facts.Cache = *in.Cache.Cache
		p.plan, p.isValid = &job.Plan{Plan: policy.Decide(facts), Snapshot: facts.Snapshot, Computed: facts.Columns}, true
		p.upkeep.Amend(p.plan)
		return nil
	})
	return p.plan, err
}

// readHead returns the newest version, if the pass's mode can serve it.
func (p *pass) readHead(ctx context.Context) (*lance.Snapshot, error) {
	in := p.inputs
	head, err := in.Table.HeadToPlan(ctx)
	if errors.Is(err, lance.ErrNoTable) && in.Rules.Derive != nil && in.Mode != job.Write {
		return lance.Absent(), nil
	} else if err != nil {
		return nil, err
	}
	switch in.Mode {
	case job.Count, job.Verify, job.Await, job.List:
		return head, in.Table.CheckReadable(ctx, head)
	}
	if err := in.Table.CheckWritable(ctx, head); err != nil || in.Mode != job.Write {
		return head, err
	}
	if err := in.Table.RepairHint(ctx, head); err != nil && ctx.Err() == nil {
		in.Log.Warn("cannot repair the version hint", "error", err)
	}
	return head, nil
}

// report describes the pass so far, which has ended with err if that is set.
func (p *pass) report(err error) Report {
	in := p.inputs
	r := Report{
		Table: in.Location, Namespace: p.name.Namespace, Name: p.name.Name, State: Current,
		Version: in.Committer.Version, Commits: in.Committer.Commits, Conflicts: in.Committer.Conflicts,
		Unfinished: p.result.Unfinished(), Wake: p.result.Wake, Columns: []ColumnReport{}, Indexes: []IndexReport{},
	}
	if p.plan != nil {
		r.Version = max(r.Version, p.plan.Snapshot.Version())
		for _, j := range slices.Backward(p.jobs) {
			j.Report(p.plan, &r)
		}
	}
	for _, index := range r.Indexes {
		if index.Kept || index.State != Pending {
			r.State = report.Worse(r.State, index.State)
		}
	}
	isBehind := r.State == Pending
	if r.Upkeep != nil {
		r.State = report.Worse(r.State, r.Upkeep.State)
	}
	for _, c := range r.Columns {
		r.State, isBehind = report.Worse(r.State, c.State), isBehind || c.RowsPending > 0
	}
	// Status also reads a table that we may not write to, and so could never bring up to date.
	if err == nil && isBehind && (in.Mode == job.Count || in.Mode == job.Await) {
		err = p.plan.Snapshot.CheckWriterFlags()
	}
	if err != nil {
		r.State, r.Reason, r.Err = StateOf(err), err.Error(), err
	}
	return r
}
