package declare

import (
	"context"
	"errors"
	"maps"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/engine/internal/job"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/state"
	"lancekeeper/policy"
)

// Loader starts a worker for a function with results of this type.
type Loader func(context.Context, *policy.Function, arrow.DataType) error

// reconcileFunction adds no column for a function that did not load when it was last tried.
func (j *Job) reconcileFunction(ctx context.Context, head *lance.Snapshot, f policy.FunctionColumn) (lance.Change, error) {
	f.IsEmpty = func(field *schema.Field) (bool, error) { return j.isEmpty(ctx, head, field) }
	change, err := computed.Reconcile(head, f.Wanted)
	// A process that waits or plans expects another try.
	if mode := j.pass.Mode; err == nil && head.Field(f.Name) == nil && mode != job.Await && mode != job.Explain {
		if outage := j.outageOf(f); outage.Reason != "" {
			return nil, errors.New(outage.Reason)
		}
	}
	return change, err
}

func (j *Job) outageOf(f policy.FunctionColumn) state.Outage {
	return job.OutageOf(f.Function, j.pass.Cache.Functions[f.Name].Outage)
}

// loadNewFunctions tries the functions whose columns are about to be added, so that
// a misspelt name changes no table. With a cluster, they may load only on its nodes.
func (j *Job) loadNewFunctions(ctx context.Context, head *lance.Snapshot, planner job.Planner) (result job.Result, _ error) {
	p := j.pass
	due := map[string]state.Outage{}
	for _, f := range p.Functions {
		if outage := j.outageOf(f); head.Field(f.Name) == nil && p.Rules.Ray == nil {
			if !p.Now.IsZero() && p.Now.Before(outage.RetryAt) {
				result.WakeBy(outage.RetryAt)
				continue
			}
			due[f.Name] = outage
		}
		j.editHistory(f.Name, func(h *state.FunctionHistory) { h.Outage = state.Outage{} })
	}
	if len(due) == 0 {
		return result, nil
	}
	declared, err := j.withDeclarations(ctx, head)
	if err != nil {
		return result, err
	}
	for _, c := range computed.Bind(declared) {
		last, isDue := due[c.Name()]
		if !isDue || c.Blocked != nil {
			continue
		}
		planner.Invalidate()
		if err := j.load(ctx, p.Function(c.Name()), c.Type); ctx.Err() != nil {
			return result, ctx.Err()
		} else if err != nil {
			outage := job.NextOutage(p.Function(c.Name()), last, err)
			j.editHistory(c.Name(), func(h *state.FunctionHistory) { h.Outage = outage })
			result.WakeBy(outage.RetryAt)
		}
	}
	return result, nil
}

// warnOfNewCode warns once of a function that has changed under the same version.
func (j *Job) warnOfNewCode(head *lance.Snapshot) {
	p := j.pass
	maps.DeleteFunc(p.Cache.Functions, func(name string, _ state.FunctionHistory) bool {
		return head.Field(name) == nil && p.Function(name) == nil
	})
	for _, f := range p.Functions {
		was, worker := p.Cache.Functions[f.Name], f.Function.Worker
		code := job.Digest(worker.Python, worker.Command, worker.Args)
		if head.Field(f.Name) != nil && was.Code != "" && was.Code != code && was.Version == f.Version {
			p.Log.Warn("the function's python, command or args changed, but its version did not, so the column will mix old and new results; "+
				"give it a new version to compute every row again", "column", f.Name)
		}
		j.editHistory(f.Name, func(h *state.FunctionHistory) { h.Code, h.Version = code, f.Version })
	}
}

func (j *Job) editHistory(name string, edit func(*state.FunctionHistory)) {
	cache := j.pass.Cache
	history := cache.Functions[name]
	if edit(&history); history != cache.Functions[name] {
		cache.Functions[name], cache.Changed = history, true
	}
}
