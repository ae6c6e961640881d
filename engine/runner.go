package engine

import (
	"context"

	"lancekeeper/policy"
)

// runner turns tasks into staged files. It commits nothing. The files of the
// results that it delivers are the caller's, and it leaves no others.
type runner interface {
	start(ctx context.Context, tasks []policy.Task) *runningTasks
}

// localPool runs tasks on this process's workers.
type localPool struct{ *pass }

func (l localPool) start(ctx context.Context, tasks []policy.Task) *runningTasks {
	return l.startTasks(ctx, tasks)
}

// runner picks one for the plan. allAtOnce means that none of its tasks may be put off.
func (p *pass) runner(allAtOnce bool) runner {
	if p.Rules.Ray != nil && p.isForRay() {
		return &rayJob{pass: p, putsOff: !allAtOnce && !p.RetryFailed}
	}
	return localPool{p}
}

func (p *pass) isForRay() bool {
	for _, r := range p.runs {
		if r.function.Worker.Interval > 0 { // only one process can keep to a rate limit
			return false
		}
	}
	for _, c := range p.plan.Columns {
		var rows int64
		for _, u := range c.Unsettled {
			if !u.Deferred {
				rows += u.Rows
			}
		}
		if rows > 0 && rows >= p.Rules.Placement(c.Column.Name()).MinRows {
			return true
		}
	}
	return false
}
