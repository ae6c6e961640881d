package fill

import (
	"context"
	"errors"
	"slices"

	"lancekeeper/engine/internal/job"
	"lancekeeper/internal/state"
	"lancekeeper/policy"
)

// Unready are the rows of a column in a fragment that another table must not use.
type Unready struct {
	// Pending are yet to get or change their value.
	Pending state.Rows
	// Failed are null because the column or an input failed, and Unfilled because they are outside a where.
	Failed, Unfilled state.Rows
}

// ErrSuperseded means that a cleanup has removed files of the version that was being read.
var ErrSuperseded = errors.New("the version that was being read is gone")

// FindUnready checks some fragments of the plan's columns. It changes nothing.
func (j *Job) FindUnready(ctx context.Context, plan *job.Plan, wanted map[uint64]bool) (map[state.Key]Unready, error) {
	run := j.newRun(plan)
	run.Tasks = slices.DeleteFunc(slices.Clone(plan.Tasks), func(task policy.Task) bool { return !wanted[task.Fragment] })
	if superseded, err := j.runInMemory(ctx, run, counting{}); err != nil {
		return nil, err
	} else if superseded {
		return nil, ErrSuperseded
	}
	found := map[state.Key]Unready{}
	for _, column := range plan.Columns {
		for _, s := range column.Settled {
			found[state.Key{Field: column.Column.Field.ID, Fragment: s.Fragment}] = Unready{Failed: s.Unusable(), Unfilled: s.Unfilled}
		}
	}
	for key, c := range j.inspected {
		found[key] = Unready{state.RowsOf(c.changedRows), c.Entry.Unusable(), c.Entry.Unfilled}
	}
	return found, nil
}
