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
	"lancekeeper/internal/expr"
	"lancekeeper/internal/lance"
	"lancekeeper/policy"
)

// The config defines columns, and the table holds a declaration of each. A pass
// that writes commits the declarations first. One that only reads plans from the
// version that it would have made.

var (
	errNoFunction = errors.New("it is a function column, and the config has no function for it; " +
		"pass the config that does with --config, or drop the column")
	errDeclaredAnew = errors.New("another process has since declared it otherwise; " +
		"bring this one's config up to date, or restart it to take the column back")
)

// Job declares the config's columns.
type Job struct {
	pass        *job.Pass
	load        Loader
	definitions []definition
	state       *tableState
	checked     map[string]error // what checkEmpty has found, by the source of the values

	// These are of the last plan.
	committed *lance.Snapshot  // without the declarations that it assumes
	refused   map[string]error // by name
}

// definition is a column of the config, of either kind.
type definition struct {
	name string
	// settings change whenever the declaration should.
	settings string
	// named means that the entry is for this very table, so that a missing input is a mistake.
	named, keeps bool
	// inputs are the names that it may read.
	inputs []string
	// reconcile returns the next change that the table needs for it, or nil.
	reconcile func(ctx context.Context, head *lance.Snapshot) (lance.Change, error)
}

type tableState struct {
	agreed map[string]agreement // by column name
}

// agreement is a declaration as it was when it matched our config.
type agreement struct {
	settings string
	revision int
}

// New returns the job for a pass.
func New(p *job.Pass, load Loader) *Job {
	j := &Job{pass: p, load: load, state: job.StateOf[tableState](p), checked: map[string]error{}}
	if j.state.agreed == nil {
		j.state.agreed = map[string]agreement{}
	}
	for _, c := range p.Rules.SQLColumns() {
		j.definitions = append(j.definitions, definition{
			name: c.Name, settings: c.Expression, named: c.Named, inputs: expr.Names(c.Expression),
			reconcile: func(_ context.Context, head *lance.Snapshot) (lance.Change, error) { return j.reconcileSQL(head, c) },
		})
	}
	for _, f := range p.Functions {
		j.definitions = append(j.definitions, definition{
			name: f.Name, settings: fmt.Sprintf("%q %q %q %t %q %t %q", f.Inputs, f.Version, f.Where, f.Keeps, f.Adopt, f.Atomic, f.Type),
			named: f.Named, keeps: f.Keeps,
			inputs: slices.Concat(f.Inputs, expr.Names(f.Where)),
			reconcile: func(ctx context.Context, head *lance.Snapshot) (lance.Change, error) {
				return j.reconcileFunction(ctx, head, f)
			},
		})
	}
	return j
}

func (j *Job) reconcileSQL(head *lance.Snapshot, c policy.SQLColumn) (lance.Change, error) {
	field := head.Field(c.Name)
	if field == nil {
		change, err := computed.Declare(head, c.Name, c.Expression)
		if err != nil {
			return nil, fmt.Errorf("its expression %q: %w", c.Expression, err)
		}
		return change, nil
	}
	if old, err := computed.ExpressionOf(field); err != nil || old == c.Expression {
		return nil, err
	}
	expressions := map[string]string{c.Name: c.Expression}
	change, err := computed.Redefine(head, expressions)
	if errors.Is(err, computed.ErrBreaksDependant) {
		// The config may change the dependants to match.
		for _, dependant := range computed.Bind(head).WithDependants(c.Name)[1:] {
			d := j.definitionOf(dependant.Name())
			if d != nil && j.pass.Function(d.name) == nil && dependant.Declaration == nil && d.settings != dependant.Expression && !j.isOverruled(head, *d) {
				expressions[d.name] = d.settings
			}
		}
		change, err = computed.Redefine(head, expressions)
	}
	if err != nil {
		return nil, fmt.Errorf("its expression cannot be changed to %q: %w", c.Expression, err)
	}
	return change, nil
}

func (j *Job) definitionOf(name string) *definition {
	if at := slices.IndexFunc(j.definitions, func(d definition) bool { return d.name == name }); at >= 0 {
		return &j.definitions[at]
	}
	return nil
}

// Run implements job.Job.
func (j *Job) Run(ctx context.Context, planner job.Planner) (job.Result, error) {
	if j.definitions == nil {
		return job.Result{}, nil
	}
	head, err := j.pass.Table.HeadToPlan(ctx)
	if err != nil {
		return job.Result{}, err
	}
	j.warnOfNewCode(head)
	result, err := j.loadNewFunctions(ctx, head, planner)
	if err != nil {
		return result, err
	}
	return result, j.declareAll(ctx, head, planner)
}

func (j *Job) declareAll(ctx context.Context, head *lance.Snapshot, planner job.Planner) error {
	var name string
	next := func(head *lance.Snapshot) (change lance.Change, _ error) {
		change, name, _ = j.nextDeclaration(ctx, head)
		return change, nil
	}
	// Most passes have nothing to declare, and must not wait for the lock.
	if change, _ := next(head); change == nil {
		return nil
	}
	planner.Invalidate()
	series := j.pass.Committer.Series()
	defer series.End()
	for range j.mostDeclarations() {
		outcome, err := series.Commit(ctx, commit.Func(next))
		if err != nil || !outcome.Committed {
			return err
		}
		j.pass.Log.Debug("declared", "column", name, "version", outcome.Head.Version())
		// At once, or a rival that answers before our next plan would go unnoticed.
		if change, err := j.definitionOf(name).reconcile(ctx, outcome.Head); change == nil && err == nil {
			j.agree(computed.Bind(outcome.Head).ByID(outcome.Head.Field(name).ID))
		}
	}
	return nil
}

// Inspect implements job.Job. Prepare has done all that is needed.
func (j *Job) Inspect(context.Context, job.Planner) (job.Result, error) { return job.Result{}, nil }

// mostDeclarations allows two commits for each column, and ends a dispute with another process.
func (j *Job) mostDeclarations() int { return 2*len(j.definitions) + 1 }

// Prepare implements job.Job. It binds the columns of the version that the config
// would make, and blocks those that do not match the config.
func (j *Job) Prepare(ctx context.Context, facts policy.Facts) (_ policy.Facts, err error) {
	j.committed = facts.Snapshot
	if facts.Snapshot, err = j.withDeclarations(ctx, facts.Snapshot); err != nil {
		return facts, err
	}
	facts.Columns = computed.Bind(facts.Snapshot)
	for _, c := range facts.Columns {
		switch {
		case j.refused[c.Name()] != nil:
			c.Blocked, c.Next = j.refused[c.Name()], nil
		case c.Declaration != nil && j.pass.Function(c.Name()) == nil && !j.pass.Mode.GoesByFingerprints():
			c.Blocked, c.Next = errNoFunction, nil
		case facts.Snapshot == j.committed:
			j.agree(c)
		}
	}
	return facts, nil
}

// withDeclarations returns the version that the config would make of head, and notes the refusals.
func (j *Job) withDeclarations(ctx context.Context, head *lance.Snapshot) (_ *lance.Snapshot, err error) {
	for range j.mostDeclarations() {
		var change lance.Change
		if change, _, j.refused = j.nextDeclaration(ctx, head); change == nil {
			break
		}
		if head, err = head.Preview(change); err != nil {
			return nil, err
		}
	}
	return head, nil
}

func (j *Job) agree(c *computed.Column) {
	if d := j.definitionOf(c.Name()); d != nil {
		j.state.agreed[d.name] = agreement{d.settings, c.Revision()}
	}
}

// nextDeclaration returns a change that some column needs, or else the refusals by
// name. A column whose input is yet to be declared is refused now, and tried again next time.
func (j *Job) nextDeclaration(ctx context.Context, head *lance.Snapshot) (_ lance.Change, name string, refused map[string]error) {
	refused = map[string]error{}
	for _, d := range j.definitions {
		isAbsent := head.Field(d.name) == nil
		if isAbsent && !j.isRequested(d.name) {
			continue
		}
		switch change, err := d.reconcile(ctx, head); {
		case isAbsent && !d.named && (errors.Is(err, computed.ErrNoInput) || errors.Is(err, expr.ErrUnknownColumn)):
			// A folder's entry applies to the tables that have the inputs.
		case err != nil:
			refused[d.name] = err
		case change == nil:
		case j.isOverruled(head, d):
			refused[d.name] = errDeclaredAnew
		default:
			return change, d.name, nil
		}
	}
	return nil, "", refused
}

// isOverruled keeps two processes with different configs from computing a
// column over each other for ever: the one that started later wins.
func (j *Job) isOverruled(head *lance.Snapshot, d definition) bool {
	agreed, ok := j.state.agreed[d.name]
	return ok && agreed.settings == d.settings && computed.IsRevisedAfter(head.Field(d.name), agreed.revision)
}

// isRequested reports whether --column asks for a column, or for a definition that reads it.
func (j *Job) isRequested(name string) bool {
	requested := slices.Clone(j.pass.Only)
	for i := 0; i < len(requested); i++ {
		if d := j.definitionOf(requested[i]); d != nil {
			for _, input := range d.inputs {
				if !slices.Contains(requested, input) {
					requested = append(requested, input)
				}
			}
		}
	}
	return len(requested) == 0 || slices.Contains(requested, name)
}

// Report implements job.Job. It says what is yet to be declared, and adds the columns
// that the config or the request names, but that are not computed columns of the table.
func (j *Job) Report(plan *job.Plan, r *report.Report) {
	isComputed := func(name string) bool {
		return slices.ContainsFunc(plan.Computed, func(c *computed.Column) bool { return c.Name() == name })
	}
	if plan.Snapshot != j.committed {
		j.noteChanges(r.Columns)
	}
	for _, d := range j.definitions {
		if err := j.refused[d.name]; err != nil && j.isRequested(d.name) && !isComputed(d.name) {
			r.Columns = append(r.Columns, report.ColumnReport{Name: d.name, State: report.Blocked, Reason: err.Error(), Contract: report.ContractName(!d.keeps)})
		}
	}
	for i, name := range j.pass.Only {
		if slices.Index(j.pass.Only, name) < i || j.refused[name] != nil || isComputed(name) {
			continue
		}
		reason := fmt.Sprintf("the table has no column %q", name)
		if plan.Snapshot.Field(name) != nil {
			reason = fmt.Sprintf("%q is a plain column, not a computed one", name)
		}
		r.Columns = append(r.Columns, report.ColumnReport{Name: name, State: report.Blocked, Reason: reason})
	}
}

func (j *Job) noteChanges(columns []report.ColumnReport) {
	stored := map[string]string{}
	for _, c := range computed.Bind(j.committed) {
		stored[c.Name()] = c.Definition()
	}
	for i, c := range columns {
		if was, exists := stored[c.Name]; !exists {
			columns[i].Change = "declare"
		} else if was != c.Definition {
			columns[i].Change = "replace"
		}
		if columns[i].Change != "" {
			columns[i].State = report.Worse(c.State, report.Pending)
		}
	}
}
