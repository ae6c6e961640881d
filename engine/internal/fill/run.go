package fill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"lancekeeper/engine/internal/commit"
	"lancekeeper/engine/internal/pool"
	"lancekeeper/engine/internal/report"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/state"
	"lancekeeper/policy"
)

// Run turns the tasks of one plan into staged files. It commits nothing, so a
// worker of a cluster can have one too.
type Run struct {
	Table    *lance.Table
	Snapshot *lance.Snapshot
	Columns  computed.Columns
	Tasks    []policy.Task
	// Seeds are the zone maps that new files get a seed for, by field id.
	Seeds map[int32]lance.ZoneMap
	// Functions come from AddFunction, by field id.
	Functions map[int32]*FunctionRun
	// MayDefer lets a function's rows wait for the next plan when its time slice ends.
	MayDefer bool

	Pool     *pool.Pool
	Shared   *Shared
	Log      *slog.Logger
	Progress func(planned, done int64)

	purpose        purpose
	keepsAllErrors bool
	mayMove        bool         // rows, to a new fragment
	movedBytes     atomic.Int64 // staged, and not yet committed
	// A scan needs one of the run's own slots, and then one of all the tables'.
	ownSlots, sharedSlots *semaphore.Weighted
	batchBytes            int64
	rowsPlanned, rowsDone atomic.Int64
	resultSizes           sync.Map // field id to *resultSize
}

// Staged is a finished task: a file that no version names yet, if any value
// changed, and what must be true of a version for the work to hold in it.
type Staged struct {
	Fragment uint64
	File     *pb.DataFile
	Columns  []StagedColumn
	// moved takes the place of the file if only a few rows have changed.
	moved *movedRows
}

// StagedColumn is one step's result. The input digest and the deletions in its
// entry are its preconditions. Its JSON is part of a cluster job's format.
type StagedColumn struct {
	Field    int32       `json:"field"`
	Entry    state.Entry `json:"entry"`
	Computed int64       `json:"computed"`
	Changed  int64       `json:"changed"`
	Reused   int64       `json:"reused"` // from checkpoints

	deferred    int64           // of the entry's unfilled rows; the others are outside a where
	changedRows *roaring.Bitmap // when counting
	differences []report.Row    // the first changed rows, when verifying
}

// ColumnError gives up columns for the rest of a pass; the others go on.
type ColumnError struct {
	Fields   []int32
	Fragment uint64
	Cause    error
	Entry    state.Entry // the failed rows, under on_error: stop
}

func (e *ColumnError) Error() string { return e.Cause.Error() }
func (e *ColumnError) Unwrap() error { return e.Cause }

// blame turns an error in the table's contents into a ColumnError. An I/O error
// stays as it is, so that the pass is retried.
func blame(err error, fragment uint64, fields ...int32) error {
	if !fault.IsRefusal(err) && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return &ColumnError{Fields: fields, Fragment: fragment, Cause: fmt.Errorf("fragment %d: %w", fragment, err)}
}

// Holds reports whether the work behind an entry is still right in head.
func Holds(ctx context.Context, deletions *commit.Deletions, head *lance.Snapshot, c *computed.Column, fragment uint64, entry state.Entry) bool {
	f := head.Fragment(fragment)
	return f != nil && c != nil && c.Blocked == nil && c.Basis(f) == entry.Basis && deletions.NoneRestored(ctx, entry.Deletions, f)
}

// Results delivers staged work until all tasks are done or one has failed. The
// files of what it delivers are the receiver's, and it leaves no others.
type Results struct {
	// C gives nil for a task that other writers have superseded.
	C   chan *Staged
	Err error // set before C closes
	// Cancel ends the tasks, and reports whether some were deferred to the next plan.
	Cancel func() (deferred bool)
}

// ErrCluster marks the failure of a cluster. The results before it are as good as any.
var ErrCluster = errors.New("the cluster failed")

// NewResults counts the run's rows as planned.
func (r *Run) NewResults() *Results {
	var total int64
	for _, task := range r.Tasks {
		total += cmp.Or(int64(len(task.Sample)), lance.LiveRows(r.Snapshot.Fragment(task.Fragment)))
	}
	r.CountRows(total, 0)
	// The buffer lets workers go on while a group is being committed.
	return &Results{C: make(chan *Staged, min(len(r.Tasks), DefaultGroupLimits.Fragments))}
}

// Stop ends the tasks, and returns the results that nobody has taken.
func (r *Results) Stop() (left []*Staged, deferred bool) {
	deferred = r.Cancel()
	for result := range r.C {
		if result != nil {
			left = append(left, result)
		}
	}
	return left, deferred
}

// CountRows reports progress.
func (r *Run) CountRows(planned, done int64) {
	r.rowsPlanned.Add(planned)
	r.rowsDone.Add(done)
	r.Progress(planned, done)
}

func (r *Run) hasStep(matches func(policy.Step) bool) bool {
	return slices.ContainsFunc(r.Tasks, func(t policy.Task) bool { return slices.ContainsFunc(t.Steps, matches) })
}

// HasNewFragments reports whether rows have arrived since the run was planned.
func (r *Run) HasNewFragments(ctx context.Context) bool {
	head, err := r.Table.Head(ctx)
	return err == nil && slices.ContainsFunc(head.Fragments(), func(f *pb.Fragment) bool { return r.Snapshot.Fragment(f.GetId()) == nil })
}

// Start runs the tasks on this process's workers, and stages their files.
func (r *Run) Start(ctx context.Context) *Results { return r.start(ctx, storing{}) }

func (r *Run) start(ctx context.Context, purpose purpose) *Results {
	// So many finished files may wait for the disk while the workers go on.
	const mostSyncs = 16
	slots := r.Pool.Workers
	r.purpose, r.sharedSlots, r.batchBytes = purpose, r.Pool.ScanSlots, r.Pool.BatchBytes
	for _, f := range r.Functions {
		slots = max(slots, f.Config.Worker.Concurrency)
	}
	if r.ownSlots = semaphore.NewWeighted(int64(slots)); len(r.Functions) > 0 {
		r.sharedSlots = r.Shared.scanSlots
		r.batchBytes = max(r.batchBytes, r.Shared.bytes/int64(min(slots, len(r.Tasks))*r.Shared.passes()))
	}

	ctx, cancel := context.WithCancel(ctx)
	results := r.NewResults()
	results.Cancel = func() bool { cancel(); return false }
	workers, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range min(slots+mostSyncs, len(r.Tasks)) {
		workers.Go(func() error {
			for next.Load() < int64(len(r.Tasks)) {
				// The slot comes first, so that tasks start in their order.
				if err := r.takeSlot(ctx); err != nil {
					return err
				}
				i := next.Add(1) - 1
				if i >= int64(len(r.Tasks)) {
					r.releaseSlot()
					break
				}
				result, err := r.runTask(ctx, r.Tasks[i])
				if err != nil {
					return err
				}
				results.C <- result
			}
			return nil
		})
	}
	go func() {
		results.Err = workers.Wait()
		close(results.C)
	}()
	return results
}

func (r *Run) takeSlot(ctx context.Context) error {
	if err := r.ownSlots.Acquire(ctx, 1); err != nil {
		return err
	}
	err := r.sharedSlots.Acquire(ctx, 1)
	if err != nil {
		r.ownSlots.Release(1)
	}
	return err
}

func (r *Run) releaseSlot() {
	r.sharedSlots.Release(1)
	r.ownSlots.Release(1)
}

func (r *Run) runTask(ctx context.Context, task policy.Task) (result *Staged, err error) {
	err = pool.Guard(r.Log, func() error {
		result, err = r.scan(ctx, task)
		if errors.Is(err, errYielded) || errors.Is(err, fs.ErrNotExist) && r.isSuperseded(ctx, task) {
			return nil
		}
		return err
	})
	return result, err
}

// isSuperseded reports whether the newest version no longer has the task's files,
// so that cleanup had the right to remove them.
func (r *Run) isSuperseded(ctx context.Context, task policy.Task) bool {
	head, err := r.Table.Head(ctx)
	if err != nil {
		return errors.Is(err, lance.ErrNoTable)
	}
	then, now := r.Snapshot.Fragment(task.Fragment), head.Fragment(task.Fragment)
	if now == nil || lance.DeletionPath(now) != lance.DeletionPath(then) {
		return true
	}
	columns := computed.Bind(head)
	return slices.ContainsFunc(task.Steps, func(s policy.Step) bool {
		c := columns.ByID(s.Field)
		return c == nil || c.Blocked != nil || c.Basis(now) != r.Columns.ByID(s.Field).Basis(then)
	})
}
