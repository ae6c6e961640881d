package declare

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"lancekeeper/engine/internal/commit"
	"lancekeeper/engine/internal/job"
	"lancekeeper/engine/internal/report"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/policy"
)

// The config gives a function column its code, and the table a declaration that
// says which rows are current. A pass that writes commits the declarations
// first; one that only reads plans from the version that it would have made.

var (
	errNoFunction = errors.New("it is a function column, and the config has no function for it; " +
		"pass the config that does with --config, or drop the column")
	errDeclaredAnew = errors.New("another process has since declared it otherwise; " +
		"bring this one's config up to date, or restart it to take the column back")
)

// agreement is a declaration as it was when it matched our config.
type agreement struct {
	wanted   string
	revision int
}

func describeWanted(w computed.Wanted) string {
	return fmt.Sprintf("%q %q %q %t %q", w.Inputs, w.Version, w.Where, w.Keeps, w.Adopt)
}

// Job declares the config's function columns.
type Job struct {
	pass    *job.Pass
	state   *tableState
	refused map[string]error // in the last plan, by name
}

type tableState struct {
	agreed map[string]agreement // by column name
}

// New returns the job for a pass.
func New(p *job.Pass) *Job {
	state := job.StateOf[tableState](p)
	if state.agreed == nil {
		state.agreed = map[string]agreement{}
	}
	return &Job{pass: p, state: state}
}

// Run implements job.Job.
func (j *Job) Run(ctx context.Context, planner job.Planner) (job.Result, error) {
	if j.pass.Functions == nil {
		return job.Result{}, nil
	}
	// Most passes have nothing to declare, and must not wait for the lock.
	head, err := j.pass.Table.Head(ctx)
	if err != nil {
		return job.Result{}, err
	}
	next := func(head *lance.Snapshot) (lance.Change, error) {
		change, _ := j.nextDeclaration(head)
		return change, nil
	}
	if change, _ := next(head); change == nil {
		return job.Result{}, nil
	}
	planner.Invalidate()
	series := j.pass.Committer.Series()
	defer series.End()
	for range j.mostDeclarations() {
		if outcome, err := series.Commit(ctx, commit.Func(next)); err != nil || !outcome.Committed {
			return job.Result{}, err
		}
	}
	return job.Result{}, nil
}

// Inspect implements job.Job. Prepare has done all that is needed.
func (j *Job) Inspect(context.Context, job.Planner) (job.Result, error) { return job.Result{}, nil }

// mostDeclarations allows two commits for each column, and ends a dispute with another process.
func (j *Job) mostDeclarations() int { return 2*len(j.pass.Functions) + 1 }

// Prepare implements job.Job. It binds the columns of the version that the config
// would make, and blocks the function columns that the config cannot compute.
func (j *Job) Prepare(_ context.Context, facts policy.Facts) (_ policy.Facts, err error) {
	committed := facts.Snapshot
	for range j.mostDeclarations() {
		var change lance.Change
		if change, j.refused = j.nextDeclaration(facts.Snapshot); change == nil {
			break
		}
		if facts.Snapshot, err = facts.Snapshot.Preview(change); err != nil {
			return facts, err
		}
	}
	facts.Columns = computed.Bind(facts.Snapshot)
	for _, c := range facts.Columns {
		at := slices.IndexFunc(j.pass.Functions, func(f policy.FunctionColumn) bool { return f.Name == c.Name() })
		switch {
		case c.Declaration == nil:
		case j.refused[c.Name()] != nil:
			c.Blocked = j.refused[c.Name()]
		case at < 0:
			c.Blocked = errNoFunction
		case facts.Snapshot == committed:
			j.state.agreed[c.Name()] = agreement{describeWanted(j.pass.Functions[at].Wanted), c.Declaration.Revision}
		}
	}
	return facts, nil
}

// nextDeclaration returns a change that some column needs, or else the refusals
// by name. One column may be another's input, and is then simply declared by an earlier call.
func (j *Job) nextDeclaration(head *lance.Snapshot) (_ lance.Change, refused map[string]error) {
	refused = map[string]error{}
	for _, f := range j.pass.Functions {
		isAbsent := head.Field(f.Name) == nil
		if isAbsent && !j.isRequested(f.Name) {
			continue
		}
		change, err := computed.Reconcile(head, f.Wanted)
		switch {
		case isAbsent && !f.Named && errors.Is(err, computed.ErrNoInput):
			// A folder's entry applies to the tables that have the inputs.
		case err != nil:
			refused[f.Name] = err
		case change == nil:
		case j.isOverruled(head, f):
			refused[f.Name] = errDeclaredAnew
		default:
			return change, nil
		}
	}
	return nil, refused
}

// isOverruled keeps two processes with different configs from computing a
// column over each other for ever: the one that started later wins.
func (j *Job) isOverruled(head *lance.Snapshot, f policy.FunctionColumn) bool {
	agreed, ok := j.state.agreed[f.Name]
	return ok && agreed.wanted == describeWanted(f.Wanted) && computed.IsRevisedAfter(head.Field(f.Name), agreed.revision)
}

// isRequested reports whether --column asks for a column, or for a function that reads it.
func (j *Job) isRequested(name string) bool {
	requested := slices.Clone(j.pass.Only)
	for i := 0; i < len(requested); i++ {
		if f := j.pass.Function(requested[i]); f != nil {
			for _, input := range f.Inputs {
				if !slices.Contains(requested, input) {
					requested = append(requested, input)
				}
			}
		}
	}
	return len(requested) == 0 || slices.Contains(requested, name)
}

// Report implements job.Job. It adds the columns that the config or the request
// names, but that are not computed columns of that kind in the table.
func (j *Job) Report(plan *job.Plan, r *report.Report) {
	bound := func(name string) *computed.Column {
		if field := plan.Snapshot.Field(name); field != nil {
			return plan.Computed.ByID(field.ID)
		}
		return nil
	}
	for _, f := range j.pass.Functions {
		if c, err := bound(f.Name), j.refused[f.Name]; err != nil && j.isRequested(f.Name) && (c == nil || c.Declaration == nil) {
			r.Columns = append(r.Columns, report.ColumnReport{Name: f.Name, State: report.Blocked, Reason: err.Error(), Contract: report.ContractName(!f.Keeps)})
		}
	}
	for i, name := range j.pass.Only {
		if slices.Index(j.pass.Only, name) < i || j.refused[name] != nil || bound(name) != nil {
			continue
		}
		reason := fmt.Sprintf("the table has no column %q", name)
		if plan.Snapshot.Field(name) != nil {
			reason = fmt.Sprintf("%q is a plain column, not a computed one", name)
		}
		r.Columns = append(r.Columns, report.ColumnReport{Name: name, State: report.Blocked, Reason: reason})
	}
}
