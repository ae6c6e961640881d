package fill

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/engine/internal/job"
	"lancekeeper/engine/internal/rows"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/expr"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/state"
	"lancekeeper/policy"
)

// Caller calls a function for another job as it would for a column: with the same workers,
// checkpoints and search for bad rows. It lasts for one time slice.
type Caller struct{ scan *functionScan }

// Called are the results for those rows that were not deferred.
type Called struct {
	Positions rows.Set
	Values    arrow.Array     // of the positions; null where a row failed
	Errors    []expr.RowError // by ascending position

	Computed, Reused int64
}

// NewCaller takes a function of the rows of a version. Its checkpoint has the given number.
func (s *Shared) NewCaller(p *job.Pass, table *lance.Table, version *lance.Snapshot, c *computed.Column, config *policy.Function, w state.Workspace, checkpoint uint64) *Caller {
	run := &Run{Table: table, Snapshot: version, Pool: p.Pool, Shared: s, Log: p.Log, MayDefer: p.Mode == job.Write && !p.RetryFailed}
	f := run.AddFunction(c, config, w)
	f.meter.workspace = w
	return &Caller{&functionScan{FunctionRun: f, retries: p.RetryFailed, checkpoint: w.NewCheckpoint(checkpoint, 0)}}
}

// Call takes the rows' arguments and their keys. It fails with worker.ErrUnusable if the
// fault is the function's. The caller must be on a core of the pool.
func (c *Caller) Call(ctx context.Context, arguments []arrow.Array, keys []computed.RowKey, wanted rows.Set) (Called, error) {
	got, err := c.scan.evaluate(ctx, question{c.scan.inputsOf(arguments), wanted, func() []computed.RowKey { return keys }})
	return Called{got.positions, got.values, got.errors, got.computed, got.reused}, err
}

// IsOver reports whether the time slice has ended.
func (c *Caller) IsOver() bool { return c.scan.isOver(&c.scan.working) }
