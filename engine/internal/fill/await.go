package fill

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"lancekeeper/engine/internal/job"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/state"
	"lancekeeper/internal/store"
	"lancekeeper/internal/wait"
	"lancekeeper/policy"
)

// await returns when the rows of the first version that it sees are current, or
// at the pass's deadline. It checks a fragment again only after that has changed.
func (j *Job) await(ctx context.Context, planner job.Planner) (job.Result, error) {
	w := &waiter{job: j, began: time.Now(), checked: map[uint64]checkedFragment{}}
	// The first check gets its time however short the timeout is.
	deadline := time.Now().Add(CountPatience)
	pause := 5 * time.Millisecond
	if !store.IsLocal(j.pass.Location) {
		pause = 200 * time.Millisecond
	}
	var seen lance.PollState
	for {
		if _, err := j.pass.Table.Poll(ctx, &seen); err != nil {
			return job.Result{}, err
		}
		if deadline.Before(j.pass.Deadline) {
			deadline = j.pass.Deadline
		}
		if pending, err := w.check(ctx, planner, deadline); err != nil || !pending {
			w.showProgress()
			return job.Result{}, err
		}
		for moved := false; !moved; {
			w.showProgress()
			if !time.Now().Before(j.pass.Deadline) {
				for _, name := range w.needCache {
					j.pass.Log.Warn(onlyInState, "column", name)
				}
				return job.Result{Deferred: true}, nil
			}
			err := wait.Sleep(ctx, pause)
			if err == nil {
				moved, err = j.pass.Table.Poll(ctx, &seen)
			}
			if err != nil {
				return job.Result{}, err
			}
			moved = w.rereadCache() || moved
		}
		planner.Invalidate()
	}
}

// waiter follows the rows that it waits for from version to version.
type waiter struct {
	job  *Job
	last *lance.Snapshot // nil before the first check
	// checked has the fragments that hold, or may hold, rows of the first version.
	checked map[uint64]checkedFragment
	// definitions describes the columns that checked is about.
	definitions string

	began time.Time
	shown int64 // the pending rows that the caller was last told of

	// needCache names the columns without fingerprints that have pending rows.
	needCache []string
	cacheRead time.Time
	entries   map[state.Key]state.Entry // as they were read then
}

// showProgress is silent at first, since most waits are over at once.
func (w *waiter) showProgress() {
	if time.Since(w.began) < time.Second {
		return
	}
	var pending int64
	for _, f := range w.checked {
		pending += int64(f.pending.GetCardinality())
	}
	if pending != w.shown {
		w.job.pass.Progress(max(pending-w.shown, 0), max(w.shown-pending, 0))
	}
	w.shown = pending
}

const onlyInState = "this function has no fingerprints under keep, so its null results and failures look pending " +
	"without the state folder of the process that called it; see --state-dir"

// rereadCache reports whether the process that fills the table has saved more results.
// That happens after its commit, or without one if every result is null.
func (w *waiter) rereadCache() bool {
	if w.needCache == nil || time.Since(w.cacheRead) < 40*time.Millisecond {
		return false
	}
	p := w.job.pass
	cache, err := p.Cache.Read()
	if w.cacheRead = time.Now(); err != nil || reflect.DeepEqual(cache.Entries, w.entries) {
		return false // an unreadable cache knows nothing
	}
	w.entries, *p.Cache.Cache = maps.Clone(cache.Entries), cache
	dropForeignEntries(p)
	return true
}

type checkedFragment struct {
	source  string // what its results were found from; empty before its first check
	columns []StagedColumn
	// pending are the rows that we still wait for.
	pending *roaring.Bitmap
	// failed are the rows that have failed, or whose input has. They decide the outcome, so we follow them too.
	failed *roaring.Bitmap
}

func (f checkedFragment) followed() *roaring.Bitmap { return roaring.Or(f.pending, f.failed) }

// check reports whether any of the rows is pending in the newest version.
func (w *waiter) check(ctx context.Context, planner job.Planner, deadline time.Time) (pending bool, _ error) {
	j := w.job
	limited, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	sources := map[uint64]string{}
	var planned *job.Plan
	pick := func(plan *job.Plan) ([]policy.Task, error) {
		// A row that was current under the old definitions need not be under the new ones.
		if definitions := definitionsIn(plan); definitions != w.definitions {
			w.definitions, w.last = definitions, nil
		}
		if err := w.follow(ctx, plan.Snapshot); err != nil {
			return nil, err
		}
		clear(sources)
		planned = plan
		return slices.DeleteFunc(slices.Clone(plan.Tasks), func(task policy.Task) bool {
			f, ok := w.checked[task.Fragment]
			if ok && !f.followed().IsEmpty() {
				sources[task.Fragment] = sourceOf(plan, task)
			}
			return sources[task.Fragment] == "" || sources[task.Fragment] == f.source
		}), nil
	}
	if _, err := j.inspect(ctx, limited, planner, counting{}, pick); err != nil {
		return false, err
	}
	found := map[uint64][]StagedColumn{}
	for key, c := range j.inspected {
		found[key.Fragment] = append(found[key.Fragment], c)
	}
	settled := settledFailures(planned)
	j.awaited = map[uint64]bool{}
	for id, f := range w.checked {
		// Without a source, the plan has no task for the fragment.
		if found[id] != nil || sources[id] == "" {
			f.update(sources[id], found[id], settled[id])
		}
		for _, c := range f.columns {
			if f.pending.IsEmpty() {
				c.Changed = 0 // any such rows have changed since the call
			}
			j.inspected[state.Key{Field: c.Field, Fragment: id}] = c
		}
		w.checked[id], j.awaited[id], pending = f, true, pending || !f.pending.IsEmpty()
		j.finished[id] = f.pending.IsEmpty()
	}
	// No row is current before the switch of a rollout.
	pending = pending || slices.ContainsFunc(planned.Columns, func(c policy.ColumnPlan) bool { return c.Column.Next != nil })
	if w.needCache = j.undecidedColumns(planned); pending {
		j.pass.Log.Debug("waiting for rows", "version", w.last.Version())
	}
	return pending, nil
}

// undecidedColumns names the columns without fingerprints in which the last check found rows without a value.
func (j *Job) undecidedColumns(plan *job.Plan) (names []string) {
	for _, column := range plan.Columns {
		c := column.Column
		isPending := func(u policy.Unsettled) bool {
			return j.inspected[state.Key{Field: c.Field.ID, Fragment: u.Fragment}].Changed > 0
		}
		if c.LacksFingerprints() && slices.ContainsFunc(column.Unsettled, isPending) {
			names = append(names, c.Name())
		}
	}
	return names
}

// update takes the results of a check, and stops following the rows that are current.
func (f *checkedFragment) update(source string, columns []StagedColumn, settled []state.Entry) {
	pending, failed := roaring.New(), roaring.New()
	for _, c := range columns {
		pending.Or(c.changedRows)
		failed.Or(c.Entry.Unusable().Bitmap())
	}
	for _, entry := range settled {
		failed.Or(entry.Unusable().Bitmap())
	}
	followed := f.followed()
	*f = checkedFragment{source, columns, roaring.And(pending, followed), roaring.And(failed, followed)}
}

// settledFailures returns the cache's entries that have failed rows, by fragment.
func settledFailures(plan *job.Plan) map[uint64][]state.Entry {
	entries := map[uint64][]state.Entry{}
	for _, column := range plan.Columns {
		for _, s := range column.Settled {
			if !s.Failed.IsZero() {
				entries[s.Fragment] = append(entries[s.Fragment], s.Entry)
			}
		}
	}
	return entries
}

func definitionsIn(plan *job.Plan) (text string) {
	for _, column := range plan.Columns {
		c := column.Column
		text += fmt.Sprintf("%d %d %q %t\n", c.Field.ID, c.Revision(), c.Definition(), column.Blocked == nil)
	}
	return text
}

func sourceOf(plan *job.Plan, task policy.Task) string {
	f := plan.Snapshot.Fragment(task.Fragment)
	source := fmt.Sprint(lance.DeletionPath(f), task.Steps)
	for _, step := range task.Steps {
		source += string(plan.Computed.ByID(step.Field).Basis(f))
	}
	return source
}

// follow watches the fragments that are new in head if a followed row has left its
// own, since an update or a compaction may have moved the row into any of them.
func (w *waiter) follow(ctx context.Context, head *lance.Snapshot) error {
	isKept := func(id uint64) bool {
		// An overwrite can use a fragment id again.
		return w.last != nil && lance.IsSameFragment(w.last.Fragment(id), head.Fragment(id))
	}
	moved := w.last == nil
	for id, f := range w.checked {
		if followed := f.followed(); !isKept(id) {
			moved = moved || !followed.IsEmpty()
			delete(w.checked, id)
		} else if now := head.Fragment(id); !followed.IsEmpty() && lance.DeletionPath(now) != lance.DeletionPath(w.last.Fragment(id)) {
			deleted, err := w.job.pass.Table.Deleted(ctx, now)
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			moved = moved || err != nil || deleted.Intersects(followed)
		}
	}
	for _, f := range head.Fragments() {
		if moved && !isKept(f.GetId()) {
			w.checked[f.GetId()] = checkedFragment{pending: roaring.Flip(roaring.New(), 0, f.GetPhysicalRows()), failed: roaring.New()}
		}
	}
	w.last = head
	return nil
}
