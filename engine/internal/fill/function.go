package fill

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/engine/internal/rows"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/state"
	"lancekeeper/internal/worker"
	"lancekeeper/policy"
)

// FunctionRun is what the tasks of one run share of a function column.
type FunctionRun struct {
	Config *policy.Function
	// Workspace takes checkpoints. It is empty if there is nowhere to keep them.
	Workspace state.Workspace
	// Earlier returns the checkpoints of earlier runs.
	Earlier func() *state.Checkpoints

	run      *Run
	workers  func() *worker.Pool
	column   *computed.Column
	use      functionUse
	messages map[int64]string // of failed rows, by fingerprint
	meter    *meter
	// buildsAside means that the results go only to checkpoints, so none may be left out of them.
	buildsAside bool

	began     stopwatch
	deferred  atomic.Bool // some rows were
	unsaved   sync.Once
	fragments sync.Map // id to *functionScan
	// reusedRowsMoved means that the earlier checkpoints may be needed once more.
	reusedRowsMoved bool
}

// functionUse says for which rows a run calls a function.
type functionUse int

const (
	callForStaleRows functionUse = iota
	callForEveryRow
	countCheckpoints // and call it for none
)

// AddFunction gives the run the function of a column that it has steps for.
func (r *Run) AddFunction(c *computed.Column, config *policy.Function, workspace state.Workspace) *FunctionRun {
	f := &FunctionRun{Config: config, Workspace: workspace, run: r, column: c, meter: &meter{}}
	f.workers = sync.OnceValue(func() *worker.Pool { return r.Shared.workersOf(config, c.Type) })
	f.Earlier = sync.OnceValue(func() *state.Checkpoints {
		if f.Workspace == "" {
			return &state.Checkpoints{}
		}
		return f.Workspace.Checkpoints()
	})
	if r.Functions == nil {
		r.Functions = map[int32]*FunctionRun{}
	}
	r.Functions[c.Field.ID] = f
	return f
}

// NoteResult does for a cluster's result what a local scan does as it goes.
func (r *FunctionRun) NoteResult(task policy.Task, c StagedColumn, took time.Duration) {
	r.fragments.Store(task.Fragment, &functionScan{FunctionRun: r, task: task})
	r.meter.add(int(c.Computed), took)
	for i, e := range c.Entry.Errors {
		if e.Message == unknownFailure {
			c.Entry.Errors[i].Message = r.messageOf(e.Fingerprint)
		}
	}
}

const unknownFailure = "the function failed on it earlier, and the message is gone; once --retry-failed tries again, and says why"

func (r *FunctionRun) messageOf(fingerprint int64) string {
	return cmp.Or(r.messages[fingerprint], unknownFailure)
}

// functionRows is the most rows in a batch: enough to keep all workers busy,
// and fewer if the results are large, or until we have seen how large they are.
func (s *fragmentScan) functionRows(start int64) int64 {
	const callsEach, firstRows, growth = 8, 8, 8
	most := int64(rows.MostInBatch)
	for _, f := range s.columns {
		if f.function == nil || f.function.use == countCheckpoints {
			continue
		}
		atOnce := int64(f.function.Config.Worker.BatchSize * f.function.Config.Worker.Concurrency)
		most = min(most, max(callsEach*atOnce, 2*rows.InFirstBatch))
		if f.nulls != file.AllNull || hasFixedSize(f.column.Type) { // the stored column tells the size
			continue
		}
		first := int64(firstRows)
		if atOnce <= 2*firstRows { // small enough as it is
			first = atOnce
		}
		// Rows that were passed without a call count too, or a narrow where would keep batches small.
		seen := f.function.workers().ResultSize()
		most = min(most, max(first, growth*max(seen.Rows, start)), max(s.run.batchBytes/max(seen.RowBytes, 1), 1))
	}
	return most
}

func hasFixedSize(t arrow.DataType) bool {
	if vector, ok := t.(*arrow.FixedSizeListType); ok {
		return hasFixedSize(vector.Elem())
	}
	_, fixed := t.(arrow.FixedWidthDataType)
	return fixed
}

// meter measures a function's rows a second, for status in another process.
type meter struct {
	workspace state.Workspace // empty if the rate is not to be saved

	mu           sync.Mutex
	since, saved time.Time
	rows         float64
}

// add counts from the start of the first call, and so leaves a model's loading out.
func (m *meter) add(n int, took time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	if m.since.IsZero() {
		m.since = now.Add(-took)
	}
	m.rows += float64(n)
	if gap := now.Sub(m.saved); gap >= time.Second && m.workspace != "" {
		if m.saved.IsZero() {
			gap = took
		}
		m.saved = now
		_ = m.workspace.SaveProgress(m.rows/max(now.Sub(m.since).Seconds(), 1e-6), max(3*gap, 10*time.Second)) // only a display
	}
}
