package engine

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/state"
	"lancekeeper/internal/worker"
	"lancekeeper/policy"
)

// functionRun is what the tasks of one plan share of a function column.
type functionRun struct {
	pass     *pass
	column   *computed.Column
	function *policy.Function
	pool     *worker.Pool

	workspace state.Workspace // empty if there is nowhere to keep one
	earlier   func() *state.Checkpoints
	messages  map[int64]string // of failed rows, by fingerprint
	meter     *meter

	// putsOff is false where the column must land whole, or be tried but once.
	putsOff bool
	began   stopwatch
	cut     atomic.Bool // rows were put off
	unsaved sync.Once
	// reusedRowsMoved means that the earlier checkpoints may be needed once more.
	reusedRowsMoved bool

	fragments sync.Map // id to *functionScan
}

// startFunctions prepares the function columns that the plan has steps for.
func (p *pass) startFunctions() {
	p.runs = map[int32]*functionRun{}
	stepped, allAtOnce := map[int32]bool{}, false
	for _, task := range p.plan.Tasks {
		for _, step := range task.Steps {
			stepped[step.Field], allAtOnce = true, allAtOnce || step.Stops
		}
	}
	scans := p.workers
	for _, c := range p.columns {
		if c.Declaration == nil || !stepped[c.Field.ID] {
			continue
		}
		f := p.functionOf(c.Name()).Function
		r := &functionRun{
			pass: p, column: c, function: f, pool: p.pools.of(f, c.Type, p.Engine.log),
			workspace: p.workspaceOf(c), messages: p.failureMessages,
			putsOff: !allAtOnce && !p.RetryFailed && !p.readOnly,
		}
		if r.earlier = sync.OnceValue(r.workspace.Checkpoints); r.workspace == "" || p.verifies {
			r.earlier = func() *state.Checkpoints { return &state.Checkpoints{} }
		}
		if p.meters[c.Field.ID] == nil {
			p.meters[c.Field.ID] = &meter{}
		}
		p.runs[c.Field.ID], r.meter, scans = r, p.meters[c.Field.ID], max(scans, f.Worker.Concurrency)
	}
	p.places, p.placeCount = semaphore.NewWeighted(int64(scans)), scans
	if p.scans, p.batchBytes = p.crew.scans, p.crew.batchBytes; len(p.runs) > 0 {
		sharing := min(scans, len(p.plan.Tasks)) * p.pools.passes()
		p.scans, p.batchBytes = p.functionScans, max(p.batchBytes, p.functionBytes/int64(sharing))
	}
	p.rowsPlanned.Store(0)
	p.rowsDone.Store(0)
}

// functionRows is the most rows in a batch: enough to keep all workers busy,
// and fewer until we have seen how large a function's blobs are.
func (s *fragmentScan) functionRows() int64 {
	const callsEach = 8
	most := int64(mostBatchRows)
	for _, f := range s.fills {
		if f.function == nil || s.pass.readOnly && !s.pass.CallFunctions {
			continue
		}
		atOnce := int64(f.function.function.Worker.BatchSize * f.function.function.Worker.Concurrency)
		if f.resultRowBytes == 0 && f.nulls == file.AllNull && f.column.Field.HasBlob() {
			most = min(most, atOnce)
		}
		most = min(most, max(callsEach*atOnce, 2*firstBatchRows))
	}
	return most
}

// takeBackProgress withdraws the fragments that the next plan will count again.
func (p *pass) takeBackProgress() {
	var finished int64
	for _, task := range p.plan.Tasks {
		isPartial := func(s policy.Step) bool {
			return p.cache.Entries[state.Key{Field: s.Field, Fragment: task.Fragment}].Partial
		}
		if p.finished[task.Fragment] && !slices.ContainsFunc(task.Steps, isPartial) {
			finished += lance.LiveRows(p.snapshot.Fragment(task.Fragment))
		}
	}
	p.progress(finished-p.rowsPlanned.Load(), finished-p.rowsDone.Load())
}

// checkpointDir falls back on a temporary folder, which still outlasts a lost race.
func (e *Engine) checkpointDir() state.Dir {
	if e.stateDir != "" {
		return e.stateDir
	}
	e.scratchOnce.Do(func() { e.scratch, _ = os.MkdirTemp("", "lancekeeper-") })
	return state.Dir(e.scratch)
}

func (p *pass) workspaceOf(c *computed.Column) state.Workspace {
	if dir := p.checkpointDir(); dir != "" {
		return dir.Workspace(p.Table, c)
	}
	return ""
}

// dropPublishedCheckpoints spares one whose fragment has lost rows since it was
// begun: an update may have moved them, without the values that we have just committed.
func (p *pass) dropPublishedCheckpoints(ctx context.Context) {
	if len(p.runs) == 0 {
		return
	}
	head, err := p.table.Head(ctx)
	if err != nil {
		return
	}
	for _, r := range p.runs {
		r.fragments.Range(func(_, value any) bool {
			s := value.(*functionScan)
			now, then := head.Fragment(s.task.Fragment), p.snapshot.Fragment(s.task.Fragment)
			r.reusedRowsMoved = r.reusedRowsMoved || s.reused.Load() && (now == nil || lance.LiveRows(now) != lance.LiveRows(then))
			return true
		})
		r.workspace.RemoveCheckpoints(func(id uint64, liveRows int64) bool {
			_, scanned := r.fragments.Load(id)
			// Without fingerprints, only a checkpoint keeps the next stretch from the null results of this one.
			if r.column.Fingerprints == nil && p.cache.Entries[state.Key{Field: r.column.Field.ID, Fragment: id}].Partial {
				return false
			}
			now := head.Fragment(id)
			return scanned && p.finished[id] && now != nil && lance.LiveRows(now) == liveRows
		})
	}
}

// endFunctions follows the plan's tasks, whose error was err.
func (p *pass) endFunctions(err error) {
	p.putOff, p.cutShort = p.cutShort, false
	p.scans, p.batchBytes = p.crew.scans, p.crew.batchBytes
	for _, r := range p.runs {
		p.putOff = p.putOff || r.cut.Load()
	}
	if p.putOff {
		p.report.Unfinished = true
		p.takeBackProgress()
	}
	for field, r := range p.runs {
		if !p.report.Unfinished || err != nil {
			r.workspace.EndProgress()
			delete(p.meters, field)
		}
		if err == nil {
			p.setOutage(field, state.Outage{})
		}
		// On a busy table, no plan may ever be empty.
		if err == nil && !p.report.Unfinished && !r.reusedRowsMoved && p.coversAll(r.column) {
			r.earlier().Remove()
		}
	}
}

func (p *pass) coversAll(c *computed.Column) bool {
	return !slices.ContainsFunc(p.plan.Columns, func(plan policy.ColumnPlan) bool {
		return plan.Column == c && slices.ContainsFunc(plan.Unsettled, func(u policy.Unsettled) bool { return u.Deferred })
	})
}

// tidyWorkspaces keeps those of the columns that still have work to do.
func (p *pass) tidyWorkspaces() {
	if p.functions == nil || p.checkpointDir() == "" {
		return
	}
	var kept []state.Workspace
	for _, c := range p.columns {
		isDone := func(plan policy.ColumnPlan) bool {
			return plan.Column == c && plan.Blocked == nil && plan.Unsettled == nil
		}
		if c.Declaration != nil && !slices.ContainsFunc(p.plan.Columns, isDone) {
			kept = append(kept, p.workspaceOf(c))
		}
	}
	p.checkpointDir().KeepWorkspaces(p.Table, kept)
}

// rememberFailures keeps the messages of failed rows whose entries are about to
// go, as after a compaction. The table itself only says that they failed.
func (p *pass) rememberFailures() {
	for _, entry := range p.cache.Entries {
		for _, e := range entry.Errors {
			if e.Fingerprint != 0 {
				p.failureMessages[e.Fingerprint] = e.Message
			}
		}
	}
}

func settingsOf(f *policy.Function) string {
	text, _ := json.Marshal(f) // plain data
	return fmt.Sprintf("%x", sha256.Sum256(text))[:16]
}

// outageOf forgets an outage once the function's settings change.
func (p *pass) outageOf(c *computed.Column) state.Outage {
	outage, f := p.cache.Columns[c.Field.ID].Outage, p.functionOf(c.Name())
	if outage.Reason == "" || f == nil || outage.Function != settingsOf(f.Function) {
		return state.Outage{}
	}
	return outage
}

func (p *pass) setOutage(field int32, outage state.Outage) {
	if history := p.cache.Columns[field]; history.Outage != outage {
		history.Outage = outage
		p.cache.Columns[field], p.cacheDirty = history, true
	}
}

// backOff has the daemon leave a function alone for a while.
func (p *pass) backOff(c *computed.Column, cause error) {
	const firstPause, longestPause = time.Second, 5 * time.Minute
	pause := min(max(2*p.outageOf(c).Pause, firstPause), longestPause)
	p.setOutage(c.Field.ID, state.Outage{
		Reason: cause.Error(), Function: settingsOf(p.functionOf(c.Name()).Function),
		Pause: pause, RetryAt: time.Now().Add(pause),
	})
}

// stopwatch runs from its first start.
type stopwatch struct{ since atomic.Pointer[time.Time] }

func (s *stopwatch) start() { s.since.CompareAndSwap(nil, new(time.Now())) }

func (s *stopwatch) elapsed() time.Duration {
	if since := s.since.Load(); since != nil {
		return time.Since(*since)
	}
	return 0
}

// meter measures a function's rows a second, for status in another process.
type meter struct {
	mu           sync.Mutex
	since, saved time.Time
	rows         float64
	silent       bool // on a worker of Ray, which knows only its own share
}

// add counts from the start of the first call, and so leaves a model's loading out.
func (m *meter) add(rows int, took time.Duration, workspace state.Workspace) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	if m.since.IsZero() {
		m.since = now.Add(-took)
	}
	m.rows += float64(rows)
	if gap := now.Sub(m.saved); gap >= time.Second && workspace != "" && !m.silent {
		if m.saved.IsZero() {
			gap = took
		}
		m.saved = now
		_ = workspace.SaveProgress(m.rows/max(now.Sub(m.since).Seconds(), 1e-6), max(3*gap, 10*time.Second)) // only a display
	}
}
