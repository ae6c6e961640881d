// Package job is the contract between the engine and the jobs of a pass.
package job

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"lancekeeper/engine/internal/commit"
	"lancekeeper/engine/internal/pool"
	"lancekeeper/engine/internal/report"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/state"
	"lancekeeper/policy"
)

// Job is one part of a pass, such as filling columns. The engine makes a new one
// for each pass, and calls it from one goroutine.
type Job interface {
	// Prepare returns the facts for a plan, with the job's own added.
	Prepare(ctx context.Context, facts policy.Facts) (policy.Facts, error)
	// Run does the job's part of the plan. A pass may call it several times.
	Run(ctx context.Context, planner Planner) (Result, error)
	// Inspect replaces Run in the modes that only read. It changes nothing.
	Inspect(ctx context.Context, planner Planner) (Result, error)
	// Report adds what the job has done, and what is left of the last plan. Later jobs report first.
	Report(plan *Plan, r *report.Report)
}

// Planner gives jobs the plan.
type Planner interface {
	// Plan returns the last plan, or makes one from the newest version if that is invalid.
	Plan(ctx context.Context) (*Plan, error)
	// Invalidate is for a job that has changed the table or its own facts.
	Invalidate()
}

// Plan is what to do for one version of a table.
type Plan struct {
	policy.Plan
	Snapshot *lance.Snapshot
	Computed computed.Columns
}

// HasWork reports whether anything is due.
func (p *Plan) HasWork() bool {
	rollsOut := func(c policy.ColumnPlan) bool { return c.Column.Next != nil && c.Blocked == nil && c.NextRun.IsZero() }
	return len(p.Tasks) > 0 || slices.ContainsFunc(p.Columns, rollsOut) || slices.ContainsFunc(p.Indexes, func(i policy.IndexPlan) bool { return i.Due })
}

// Result says what a job has left for later.
type Result struct {
	// Superseded means that other writers have voided some of its work.
	Superseded bool
	// Deferred means that its time slice ended before its work did.
	Deferred bool
	// Wake, if set, is when it has work again without any commit.
	Wake time.Time
}

// Unfinished reports whether a new plan may have work for the job.
func (r Result) Unfinished() bool { return r.Superseded || r.Deferred }

// WakeBy brings Wake forward to t, unless t is zero.
func (r *Result) WakeBy(t time.Time) {
	if !t.IsZero() && (r.Wake.IsZero() || t.Before(r.Wake)) {
		r.Wake = t
	}
}

// Mode is what a pass is for.
type Mode int

// Only Write changes the table or the state folder.
const (
	Write   Mode = iota
	Explain      // plans, and reports the reasons
	Count        // finds the rows that are pending or have failed
	Verify       // compares stored values with computed ones
	Await        // waits until the rows that exist are current
	List         // sends every failed row to Failed
)

// GoesByFingerprints reports whether the mode can serve a function column without its function.
func (m Mode) GoesByFingerprints() bool { return m == Count || m == Await || m == List }

// Pass is what every job gets: a table, its rules and its limits. Jobs only read it.
type Pass struct {
	Location string
	URL      string // as the table's signatures spell it
	Table    *lance.Table

	Rules     policy.Rules
	Functions []policy.FunctionColumn // of the rules
	Only      []string                // the columns asked for, if not all
	Mode      Mode
	// IsSource means that the table is only read for one that is derived from it.
	IsSource bool
	// Now is zero unless schedules count.
	Now                        time.Time
	RetryFailed, CallFunctions bool
	Sample                     int64     // the rows to verify, if not all
	Deadline                   time.Time // of Await
	Select                     []string  // the columns that List reads for each row
	Failed                     func(report.FailedRow) error

	Pool      *pool.Pool
	Committer *commit.Committer
	Cache     *Cache
	// States is for StateOf.
	States map[any]any

	Log *slog.Logger
	// Progress is told of rows as they are planned and as they are done.
	Progress func(planned, done int64)
	// Interim sends the caller the report so far.
	Interim func()
}

// Function returns the function that the rules give a column, or nil.
func (p *Pass) Function(column string) *policy.Function {
	if at := slices.IndexFunc(p.Functions, func(f policy.FunctionColumn) bool { return f.Name == column }); at >= 0 {
		return p.Functions[at].Function
	}
	return nil
}

// StateOf returns what a job keeps in memory for a table from pass to pass. Each
// job has a type of its own for that, which starts as its zero value.
func StateOf[T any](p *Pass) *T {
	key := (*T)(nil)
	if p.States[key] == nil {
		p.States[key] = new(T)
	}
	return p.States[key].(*T)
}

// Cache is the table's file in the state folder. Each job has its own maps in it.
type Cache struct {
	*state.Cache
	// Changed tells the next Save that there is something to write.
	Changed bool
	Write   func(state.Cache)
	// Read returns the file as it is now, which another process may have written.
	Read func() (state.Cache, error)
}

// Save writes the cache if it has changed.
func (c *Cache) Save() {
	if c.Changed {
		c.Changed = false
		c.Write(*c.Cache)
	}
}
