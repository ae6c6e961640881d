package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/state"
	"lancekeeper/internal/store"
	"lancekeeper/internal/worker"
	"lancekeeper/policy"
)

// pass is one visit to one table.
type pass struct {
	*Engine
	*crew
	Request
	*memory
	table *lance.Table
	url   string
	log   *slog.Logger

	began    time.Time
	turn     *commitTurn // the latest
	now      time.Time   // zero unless schedules count
	readOnly bool
	explains bool
	verifies bool

	// The version last planned, and its plan.
	snapshot *lance.Snapshot
	columns  computed.Columns
	plan     policy.Plan
	finished map[uint64]bool // the fragments of its tasks that are settled by now

	// These are the crew's, unless the plan has functions to wait for.
	scans      *semaphore.Weighted
	batchBytes int64
	// The rows that Progress has been told of for the last plan.
	rowsPlanned, rowsDone atomic.Int64
	// places are the scans that this pass may have, or queue for, at once.
	places     *semaphore.Weighted
	placeCount int

	functions       []policy.FunctionColumn
	refused         map[string]error // of those, by name
	runs            map[int32]*functionRun
	putOff          bool // the last plan's functions left rows for the next
	cutShort        bool // so did its job on Ray
	failureMessages map[int64]string

	// What a pass that only reads has found.
	inspected    map[state.Key]stagedColumn
	pendingSince map[int32]time.Time

	blocked        map[int32]error
	blockedIndexes map[string]error
	indexWork      map[string]*IndexWork
	deletions      deletionChecks
	knownStamps    sync.Map // field id to knownStamp
	cacheDirty     bool
	endJournal     func(failed bool) (untidy bool) // set once the pass may write
	work           map[int32]*Work
	report         Report
}

func (e *Engine) withPass(ctx context.Context, r Request, run func(*pass) error) Report {
	known, _ := e.tables.LoadOrStore(r.Table, &memory{agreed: map[string]agreement{}, meters: map[int32]*meter{}})
	p := &pass{
		Engine: e, crew: e.crewFor(r.Table), Request: r, memory: known.(*memory),
		began:           time.Now(),
		log:             e.log.With("table", r.Table, "pass", rand.Text()[:8]),
		blocked:         map[int32]error{},
		blockedIndexes:  map[string]error{},
		indexWork:       map[string]*IndexWork{},
		work:            map[int32]*Work{},
		report:          Report{Table: r.Table},
		functions:       r.Rules.FunctionColumns(),
		failureMessages: map[int64]string{},
		batchBytes:      e.crewFor(r.Table).batchBytes,
	}
	p.Lock()
	defer p.Unlock()
	e.pools.beginPass(r.Table, p.functions)
	defer e.pools.endPass(r.Table)
	err := p.guarded(func() error {
		if err := p.openTable(ctx); err != nil {
			return err
		}
		defer p.saveCache()
		return run(p)
	})
	p.endWriting(ctx, err)
	if err != nil && ctx.Err() != nil {
		err = interrupted{ctx.Err()}
	}
	return p.reportSoFar(err)
}

type interrupted struct{ error }

func (interrupted) Error() string {
	return "interrupted; what was committed stays, and the next pass does the rest"
}
func (i interrupted) Unwrap() error { return i.error }

// guarded keeps a panic over one table from ending the work on the others.
func (p *pass) guarded(work func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			p.log.Error("panic", "value", r, "stack", string(debug.Stack()))
			err = fmt.Errorf("a bug in lancekeeper: %v", r)
		}
	}()
	return work()
}

func (p *pass) openTable(ctx context.Context) error {
	s, err := p.open(p.Table)
	if err != nil {
		return err
	}
	entry, err := p.catalogs.Check(ctx, p.Table)
	if p.report.Namespace, p.report.Name = entry.Namespace, entry.Name; err != nil {
		return err
	}
	if remote := s.ObjectStore(); remote != nil {
		remote.Buffers = &p.buffers
	}
	p.table, p.url = lance.NewTable(s), s.URL()
	p.table.ExternalPrefixes = p.Rules.ExternalBlobs
	p.deletions = deletionChecks{table: p.table}
	if p.Rules.URL != "" {
		p.url = store.SignedURL(p.Rules.URL)
	}
	if p.cache.Entries == nil {
		if p.cache, err = p.stateDir.Load(p.Table); err != nil {
			p.log.Warn("checking the table again, as its state is unreadable", "error", err)
		}
	}
	if p.cache.URL != p.url {
		p.cache.URL = p.url
		clear(p.cache.Entries)
	}
	if p.RetryFailed || !slices.Equal(p.cache.ExternalBlobs, p.Rules.ExternalBlobs) {
		p.cache.ExternalBlobs = p.Rules.ExternalBlobs
		maps.DeleteFunc(p.cache.Entries, func(_ state.Key, e state.Entry) bool { return !e.Failed.IsZero() })
	}
	return nil
}

func (p *pass) saveCache() {
	if !p.cacheDirty || p.readOnly {
		return
	}
	p.cacheDirty = false
	if err := p.stateDir.Save(p.Table, p.cache); err != nil {
		p.log.Warn("cannot save the state, so the next start checks the table again; see --state-dir", "error", err)
	}
}

// round runs the plan of the newest version, and plans again for the report.
func (p *pass) round(ctx context.Context) error {
	p.beginWriting(ctx)
	declared, err := p.declareFunctions(ctx)
	if err != nil {
		return err
	}
	endTurn, waited, err := p.takeFunctionsTurn(ctx)
	if err != nil {
		return err
	}
	defer endTurn()
	if p.snapshot == nil || declared || waited {
		if err := p.replan(ctx); err != nil {
			return err
		}
	}
	p.repairHint(ctx)
	p.report.Unfinished, p.putOff = false, false
	if err := p.fillColumns(ctx); err != nil {
		return err
	}
	p.tidyWorkspaces()
	return p.keepZoneMaps(ctx)
}

func (p *pass) fillColumns(ctx context.Context) error {
	for len(p.plan.Tasks) > 0 {
		waited := p.fillsWaited
		p.startFunctions()
		err := p.runPlan(ctx)
		p.endFunctions(err)
		// Staged files may hold a column that has just been given up, so the
		// others start again without it. Each turn blocks at least one more.
		failure, gaveUp := errors.AsType[*columnError](err)
		if gaveUp {
			p.block(failure)
		} else if err != nil {
			return err
		}
		// The best time for work that a compaction has voided is right after it.
		overtaken := p.report.Unfinished && p.fillsWaited > waited
		if err := p.replan(ctx); err != nil || !gaveUp && !overtaken {
			return err
		}
		p.report.Unfinished = p.report.Unfinished && !overtaken
	}
	return nil
}

func (p *pass) block(failure *columnError) {
	for _, field := range failure.fields {
		p.blocked[field] = failure.cause
	}
	if errors.Is(failure.cause, worker.ErrUnusable) && !p.readOnly {
		p.backOff(p.columns.ByID(failure.fields[0]), failure.cause)
	}
	if failure.entry.Stopped {
		key := state.Key{Field: failure.fields[0], Fragment: failure.fragment}
		maps.DeleteFunc(p.cache.Entries, func(k state.Key, e state.Entry) bool { return k.Field == key.Field && e.Stopped })
		p.cache.Entries[key], p.cacheDirty = failure.entry, true
	}
}

// replan gathers the facts of the newest version and plans from them.
func (p *pass) replan(ctx context.Context) error {
	return p.onCore(ctx, func() error {
		head, err := p.table.Head(ctx)
		if err != nil {
			return err
		}
		check := p.table.CheckWritable
		if p.readOnly && !p.explains {
			check = p.table.CheckReadable
		}
		if err := check(ctx, head); err != nil {
			return err
		}
		committed := head
		if head, err = p.withFunctions(head); err != nil {
			return err
		}
		columns := computed.Bind(head)
		blocked := p.blockedColumns(head == committed, columns)
		stamps, err := p.readStamps(ctx, columns, func(c *computed.Column) bool { return p.Rules.Column(c.Name()).Follows(c) })
		if err != nil {
			return err
		}
		p.refreshCache(ctx, head, columns)
		p.snapshot, p.columns, p.finished = head, columns, map[uint64]bool{}
		p.plan = policy.Decide(policy.Facts{
			Table: p.Table, URL: p.url, Snapshot: head, Columns: columns, Stamps: stamps,
			Cache: p.cache, Rules: p.Rules, Only: p.Columns, Blocked: blocked, RetryFailed: p.RetryFailed, Now: p.now, CheckAll: p.verifies,
			BlockedIndexes: p.blockedIndexes, LastIndexCommit: p.lastIndexCommit,
		})
		return nil
	})
}

// refreshCache drops what is gone, and carries entries over deletes, which
// change no value and so should cost no scan.
func (p *pass) refreshCache(ctx context.Context, head *lance.Snapshot, columns computed.Columns) {
	if p.functions != nil {
		p.rememberFailures()
	}
	maps.DeleteFunc(p.cache.Columns, func(field int32, _ state.History) bool { return columns.ByID(field) == nil })
	indexes := head.Indexes()
	maps.DeleteFunc(p.cache.Indexes, func(name string, _ state.CheckedIndex) bool {
		return !slices.ContainsFunc(indexes, func(index lance.Index) bool { return index.Name == name })
	})
	for key, entry := range p.cache.Entries {
		fragment := head.Fragment(key.Fragment)
		keep := fragment != nil && columns.ByID(key.Field) != nil
		if keep && entry.HoldsWith(lance.DeletionPath(fragment)) {
			continue
		}
		p.cacheDirty = true
		delete(p.cache.Entries, key)
		if !keep {
			continue
		}
		if deleted, ok := p.deletions.stillDeleted(ctx, entry.Deletions, fragment); ok {
			if entry, ok = entry.AfterDeleting(lance.DeletionPath(fragment), deleted); ok {
				p.cache.Entries[key] = entry
			}
		}
	}
}

// recordScheduledRuns ends the turn of the scheduled columns that had one.
func (p *pass) recordScheduledRuns() {
	for _, c := range p.plan.Columns {
		if c.Blocked == nil && c.NextRun.IsZero() && !p.report.Unfinished && !p.Rules.Column(c.Column.Name()).NextRun(p.now).IsZero() {
			history := p.cache.Columns[c.Column.Field.ID]
			history.LastRun = p.now
			p.cache.Columns[c.Column.Field.ID], p.cacheDirty = history, true
		}
	}
}

// nextWake is when a schedule, a function's backoff or the gap between index commits next calls for a pass.
func (p *pass) nextWake() (wake time.Time) {
	var times []time.Time
	for _, c := range p.plan.Columns {
		times = append(times, p.Rules.Column(c.Column.Name()).NextRun(p.cache.Columns[c.Column.Field.ID].LastRun))
		if c.Blocked != nil {
			times = append(times, p.outageOf(c.Column).RetryAt)
		}
	}
	for _, index := range p.plan.Indexes {
		times = append(times, index.NextRun)
	}
	for _, t := range times {
		if t.After(p.now) && (wake.IsZero() || t.Before(wake)) {
			wake = t
		}
	}
	return wake
}
