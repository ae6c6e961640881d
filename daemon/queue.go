package daemon

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"

	"lancekeeper/engine"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/namespace"
	"lancekeeper/internal/state"
	"lancekeeper/policy"
	"lancekeeper/watcher"
)

// table is a table's entry in the queue.
type table struct {
	location string
	rules    policy.Rules

	// The first and the latest event that no pass has started on; zero if none.
	first, latest time.Time
	wake          time.Time // the next catch-up, column schedule, index commit or retry of a block
	notBefore     time.Time // after an error
	retry         *backoff.ExponentialBackOff

	committed time.Time // the end of the last pass that committed
	postponed bool      // it has work, and waits for the commit gap or a hold to end
	held      bool      // the log has said so

	cancel         context.CancelFunc // set while a pass runs
	gone           bool               // it vanished while a pass was running
	problems       problemLog
	unknownColumns []string // already logged

	config        *policy.Config // in force at the start of the latest pass
	computed      []string       // its computed columns, as found under computedUnder
	computedUnder *policy.Config
}

func (d *daemon) changed(location string, now time.Time) {
	t := d.tables[location]
	if t == nil {
		rules, _ := d.Config.Rules(location)
		t = &table{location: location, rules: rules, wake: rules.NextCatchUp(now), retry: &backoff.ExponentialBackOff{
			InitialInterval: time.Second, MaxInterval: time.Minute, Multiplier: 2, RandomizationFactor: 0.2,
		}}
		d.tables[location] = t
	}
	if t.first.IsZero() {
		t.first = now
	}
	t.latest, t.gone = now, false
	d.metrics.behindSince(location, now)
	d.status.found(location)
}

// due is when the table's next pass starts, or zero if nothing calls for one.
func (t *table) due() time.Time {
	due := t.wake
	if !t.first.IsZero() {
		due = earlier(due, earlier(t.latest.Add(t.rules.Settle), t.first.Add(t.rules.MaxDelay)))
	}
	if !due.IsZero() && due.Before(t.notBefore) {
		return t.notBefore
	}
	return due
}

// earlier treats a zero time as "never".
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// startDue starts the passes that are due, and returns when the next will be. They
// all run at once, as the engine shares its workers among them.
func (d *daemon) startDue(ctx context.Context, now time.Time) (next time.Time) {
	running := 0
	for _, t := range d.tables {
		switch due := t.due(); {
		case t.cancel != nil || due.IsZero():
		case due.After(now):
			next = earlier(next, due)
		default:
			d.start(ctx, t, now)
		}
		if t.cancel != nil {
			running++
		}
	}
	d.shrinkAfterRush(running)
	return next
}

// shrinkAfterRush returns memory to the system after many passes have run at once,
// as at the start. An idle process collects too seldom to do that by itself.
func (d *daemon) shrinkAfterRush(running int) {
	const rush = 100
	if d.mostRunning = max(d.mostRunning, running); running == 0 && d.mostRunning >= rush {
		d.mostRunning = 0
		d.goroutines.Go(debug.FreeOSMemory)
	}
}

func (d *daemon) start(ctx context.Context, t *table, now time.Time) {
	knownBehind := t.postponed && t.first.IsZero()
	gapEnd := t.committed.Add(t.rules.CommitGap)
	d.status.startPass(t.location, earlier(t.first, now))
	passCtx, cancel := context.WithCancel(ctx)
	t.cancel, t.first, t.latest, t.wake = cancel, time.Time{}, time.Time{}, t.rules.NextCatchUp(now)
	t.config = d.Config
	passes := d.engine
	meter := d.metrics.startPass(t.location)
	request := engine.Request{
		Table: t.location, Rules: t.rules,
		Progress: func(planned, done int64) { d.status.countRows(t.location, planned, done) },
		Interim: func(r engine.Report) {
			meter.observe(r)
			d.status.interim(r)
		},
		Wake: func() { d.send(ctx, func() { t.wake = earlier(t.wake, time.Now()) }) },
	}
	d.goroutines.Go(func() {
		defer cancel()
		// The engine would wait too, but with a plan that goes stale meanwhile.
		if held := d.isHeld(request.Table); held || now.Before(gapEnd) {
			if knownBehind || d.isBehind(passCtx, passes, request, held) {
				d.send(ctx, func() { d.postpone(t, held) })
				return
			}
		}
		report := passes.Tick(passCtx, request)
		meter.observe(report)
		d.send(ctx, func() { d.finished(t, report, now) })
	})
}

// isBehind plans without working, which keeps the metrics of what is pending current.
func (d *daemon) isBehind(ctx context.Context, passes passes, request engine.Request, held bool) bool {
	plan := passes.DryRun(ctx, request)
	if plan.Err != nil {
		return false // the pass reports it
	}
	d.metrics.planned(plan)
	d.status.planned(plan)
	return slices.ContainsFunc(plan.Columns, func(c engine.ColumnReport) bool { return c.RowsPending > 0 }) ||
		slices.ContainsFunc(plan.Indexes, func(i engine.IndexReport) bool {
			return i.Kept && i.Kind == lance.ZoneMapKind && i.State == engine.Pending
		}) ||
		held && plan.Upkeep != nil && plan.Upkeep.State == engine.Pending
}

// holdPoll is how often to check whether a hold has ended, since that sends no event.
const holdPoll = 200 * time.Millisecond

// postpone ends a pass that had work but could not have committed it.
func (d *daemon) postpone(t *table, held bool) {
	now := time.Now()
	t.cancel, t.postponed = nil, true
	if t.gone {
		d.drop(t)
		return
	}
	t.wake = t.committed.Add(t.rules.CommitGap)
	if held && t.wake.Before(now.Add(holdPoll)) {
		t.wake = now.Add(holdPoll)
	}
	if held && !t.held {
		d.Log.Info("waiting to commit: the table is held", "table", t.location)
	}
	t.held = held
	d.status.postponed(t.location, held)
}

func (d *daemon) finished(t *table, report engine.Report, started time.Time) {
	now := time.Now()
	t.cancel, t.postponed, t.held = nil, false, false
	// The gap is between fills.
	if commits := report.Commits - report.LateSignings; commits > 0 && (report.Upkeep == nil || commits > report.Upkeep.Commits) {
		t.committed = now
	}
	if t.gone {
		d.drop(t)
		return
	}
	// A reload cancelled the pass, or the table vanished and came back. The watcher queues it again.
	if errors.Is(report.Err, context.Canceled) {
		d.status.interrupted(t.location)
		return
	}
	// The table is being created or dropped. The watcher tells us when that changes.
	if errors.Is(report.Err, lance.ErrNoTable) {
		d.metrics.forget(t.location)
		d.status.forget(t.location)
		d.noteColumns(t, nil)
		return
	}
	d.status.passed(report, t.first)
	d.metrics.passed(report, now.Sub(started), t.first)
	log := d.Log
	if report.Name != "" {
		log = log.With("name", namespace.Table{Namespace: report.Namespace, Name: report.Name}.String())
	}
	t.problems.log(log, report, now)
	t.unknownColumns = WarnOfUnknownColumns(log, t.rules, report, t.unknownColumns)
	if report.Reason == "" {
		d.noteColumns(t, report.Columns)
	}
	logWork(log, report, now.Sub(started))
	if d.Passed != nil {
		d.Passed(report)
	}

	d.changedAll(d.chains.affectedByPass(report))
	t.wake = earlier(t.wake, report.Wake)
	t.notBefore = time.Time{}
	switch {
	case report.State == engine.Error:
		t.notBefore = now.Add(t.retry.NextBackOff())
	case blockedOnAFile(report): // the other columns still follow commits at once
		t.wake = earlier(t.wake, now.Add(t.retry.NextBackOff()))
	default:
		t.retry.Reset()
	}
	if report.State == engine.Error || report.Unfinished {
		d.changed(t.location, now)
	}
}

// blockedOnAFile reports whether a missing or damaged file blocked the pass. If the
// table is still being copied in, the file will arrive without a commit to wake us.
func blockedOnAFile(r engine.Report) bool {
	onAFile := func(state engine.State, reason string) bool {
		return state == engine.Blocked &&
			(strings.Contains(reason, syscall.ENOENT.Error()) || strings.Contains(reason, fault.ErrCorrupt.Error()+": "))
	}
	return onAFile(r.State, r.Reason) ||
		slices.ContainsFunc(r.Columns, func(c engine.ColumnReport) bool { return onAFile(c.State, c.Reason) }) ||
		slices.ContainsFunc(r.Indexes, func(i engine.IndexReport) bool { return onAFile(i.State, i.Reason) })
}

// drop forgets a table, once its pass has ended.
func (d *daemon) drop(t *table) {
	if t.gone = true; t.cancel != nil {
		t.cancel()
		return
	}
	delete(d.tables, t.location)
	d.engine.Forget(t.location)
	d.metrics.forget(t.location)
	d.status.forget(t.location)
	d.goroutines.Go(func() { d.removeState(t.location) })
}

// removeState keeps the state of a table that has only left the config, or whose
// parent folder is missing too, as on a volume that is not mounted.
func (d *daemon) removeState(location string) {
	if _, err := os.Stat(filepath.Dir(location)); err != nil || !watcher.IsGone(location) {
		return
	}
	if err := state.Dir(d.StateDir).Remove(location); err != nil {
		d.Log.Warn("cannot remove the state of a dropped table", "table", location, "error", err)
	}
}
