// Package derive keeps a derived table in step with its source. It compares the two by
// key, calls the function for the rows that differ, and replaces their derived rows.
package derive

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"time"

	"lancekeeper/engine/internal/commit"
	"lancekeeper/engine/internal/fill"
	"lancekeeper/engine/internal/job"
	"lancekeeper/engine/internal/report"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/state"
	"lancekeeper/policy"
)

// Name stands for the rows of a derived table where a report or a metric has a column's name.
const Name = "(rows)"

// Job derives a table's rows. It does nothing for a table that is not derived.
type Job struct {
	pass      *job.Pass
	sources   Sources
	functions *fill.Shared
	state     *tableState
	function  *policy.Function // nil for a copy, or without a config

	retries    bool // failed calls are yet to be made again
	isAssessed bool
	report     report.ColumnReport // without a name until the table is known to be derived
}

type tableState struct {
	// agreed is the declaration as it was when it last matched our config.
	agreed declaration
	outage state.Outage
}

// New returns the job for a pass.
func New(p *job.Pass, sources Sources, functions *fill.Shared) *Job {
	j := &Job{pass: p, sources: sources, functions: functions, state: job.StateOf[tableState](p), retries: p.RetryFailed}
	if d := p.Rules.Derive; d != nil {
		j.function = d.Function
	}
	return j
}

var (
	errNoConfig = fault.Refusedf("the table is derived, and the config has no derive for it; pass the config that does with --config")
	errRevised  = fault.Refusedf("another process has since defined it otherwise; bring this one's config up to date, or restart it to take the table back")
)

// definitionIn returns the config's definition, or else the table's own. It starts the report.
func (j *Job) definitionIn(version *lance.Snapshot) (d definition, isDerived bool, _ error) {
	found, err := storedIn(version)
	switch {
	case j.pass.Rules.Derive != nil:
		d = definitionOf(j.pass.Location, j.pass.Rules.Derive)
	case found.holder == nil || err == nil && found.Table != path.Base(j.pass.Location):
		return d, false, nil
	default:
		d = found.definition
	}
	j.report.Name, j.report.Definition, j.report.Function = Name, d.String(), d.Version
	switch j.report.Change = ""; {
	case version.Version() == 0:
		j.report.Change = "declare"
	case found.holder != nil && !found.equals(d):
		j.report.Change = "replace"
	}
	return d, true, err
}

// conclude keeps a refusal for the report, so that the table's columns are still filled. It
// ends the pass only if the table is not ours to fill.
func (j *Job) conclude(version *lance.Snapshot, err error) error {
	if j.report.Reason = ""; !fault.IsRefusal(err) || version.Version() == 0 || errors.Is(err, errNotOurs) {
		return err
	}
	j.report.Reason = err.Error()
	return nil
}

// Prepare implements job.Job. It gives a table that is yet to be created its columns.
func (j *Job) Prepare(ctx context.Context, facts policy.Facts) (_ policy.Facts, err error) {
	p, version := j.pass, facts.Snapshot
	// Only a dry run, or a pass without derive, estimates here. The others compare in Run or Inspect.
	estimates := !j.isAssessed && (p.Mode == job.Explain || p.Mode == job.Write && p.Rules.Derive == nil)
	if !estimates && version.Version() > 0 {
		return facts, nil
	}
	d, isDerived, err := j.definitionIn(version)
	if !isDerived {
		return facts, nil
	}
	j.isAssessed = true
	if err != nil {
		return facts, j.conclude(version, err)
	}
	// The source's plan needs a core too.
	err = p.Pool.OffCore(func() error {
		b, change, err := j.check(ctx, version, d)
		if err != nil {
			return err
		}
		if version.Version() == 0 {
			if facts.Snapshot, err = version.Preview(change); err != nil {
				return err
			}
		}
		if estimates && j.estimate(version, b) && p.Mode == job.Write {
			return errNoConfig
		}
		return nil
	})
	return facts, j.conclude(version, err)
}

// check binds a definition, and returns the next change that the table needs for it.
func (j *Job) check(ctx context.Context, version *lance.Snapshot, d definition) (*binding, lance.Change, error) {
	if found, _ := storedIn(version); found.holder == nil && version.Version() > 0 {
		return nil, nil, errNotOurs
	}
	b, err := j.bind(ctx, d)
	if err != nil {
		return nil, nil, err
	}
	if b.version.Version() == 0 && len(version.Fragments()) > 0 { // the source is derived too, and was dropped
		return nil, nil, sourceError(d.sourceOf(j.pass.Location), lance.ErrNoTable)
	}
	change, err := reconcile(version, j.pass.Location, b)
	return b, change, err
}

// Run implements job.Job.
func (j *Job) Run(ctx context.Context, planner job.Planner) (result job.Result, _ error) {
	p := j.pass
	if p.Rules.Derive == nil {
		return result, nil
	}
	// With this lock, `once` beside `run` does not pay for the same rows.
	unlock, err := j.functions.StateDir.LockFunctions(ctx, p.Location, func() {
		p.Log.Info("waiting for another process, which is deriving the table")
	})
	if err != nil {
		return result, err
	}
	defer unlock()
	defer planner.Invalidate()
	const mostAttempts = 8
	for attempt := 1; ; attempt++ {
		// The source is read after this, so it is never older than the one that the table follows.
		version, err := j.head(ctx)
		if err != nil {
			return result, err
		}
		commits := p.Committer.Commits
		result, err = j.catchUp(ctx, version)
		switch {
		case !isSuperseded(err):
			if p.Committer.Commits > commits {
				version, _ = j.head(ctx)
			}
			return result, j.conclude(cmp.Or(version, lance.Absent()), err)
		case attempt < mostAttempts:
		case errors.Is(err, fs.ErrNotExist): // no cleanup is that quick
			return result, j.conclude(version, fault.Refusedf("%v", err))
		default:
			return job.Result{Superseded: true}, nil
		}
	}
}

// isSuperseded includes a file that is gone, since a cleanup may have removed it.
func isSuperseded(err error) bool {
	return errors.Is(err, errSuperseded) || errors.Is(err, fill.ErrSuperseded) || errors.Is(err, fs.ErrNotExist)
}

func (j *Job) head(ctx context.Context) (*lance.Snapshot, error) {
	head, err := j.pass.Table.Head(ctx)
	switch {
	case errors.Is(err, lance.ErrNoTable):
		return lance.Absent(), nil
	case err != nil:
		return nil, err
	case j.pass.Mode == job.Write:
		return head, j.pass.Table.CheckWritable(ctx, head)
	}
	return head, j.pass.Table.CheckReadable(ctx, head)
}

func (j *Job) catchUp(ctx context.Context, version *lance.Snapshot) (result job.Result, err error) {
	d, _, err := j.definitionIn(version)
	if err != nil {
		return result, err
	}
	b, change, err := j.check(ctx, version, d)
	if err != nil {
		return result, err
	}
	if change != nil {
		if version, err = j.declare(ctx, version, b, change); err != nil {
			if j.outage() != nil { // a time in the past would have the daemon try again without a pause
				result.WakeBy(j.state.outage.RetryAt)
			}
			return result, err
		}
		// Another process may have derived rows meanwhile, from a newer source.
		if b, err = j.bind(ctx, d); err != nil {
			return result, err
		}
	}
	l, err := layoutOf(version)
	if err != nil {
		return result, err
	}
	j.state.agreed, j.report.Change = l.declaration, ""
	if b.isUnbuilt() && len(version.Fragments()) > 0 { // following it would delete rows that are about to come back
		j.estimate(version, b)
		return result, nil
	}
	return j.derive(ctx, b, l)
}

// declare creates the table, or makes it fit the definition.
func (j *Job) declare(ctx context.Context, version *lance.Snapshot, b *binding, change lance.Change) (_ *lance.Snapshot, err error) {
	p := j.pass
	if version.Version() == 0 {
		// A misspelt function should leave no table behind.
		if err := j.withFunction(func() error { return j.functions.Load(ctx, j.function, b.function.Type) }); err != nil {
			return nil, err
		}
		j.folder().Clear()
		j.state.agreed = declaration{}
		if version, err = p.Committer.Create(ctx, change.(lance.AddColumns).Fields); errors.Is(err, lance.ErrConflict) {
			err = errSuperseded
		}
		return version, err
	}
	series := p.Committer.Series()
	defer series.End()
	next := func(head *lance.Snapshot) (lance.Change, error) {
		// Of two processes with different configs, the one that started later wins.
		found, _ := storedIn(head)
		if agreed := j.state.agreed; agreed.equals(b.definition) && !found.equals(b.definition) && found.Revision > agreed.Revision {
			return nil, errRevised
		}
		return reconcile(head, p.Location, b)
	}
	for range 3 { // the metadata, the columns, and the check that nothing is left
		outcome, err := series.Commit(ctx, commit.Func(next))
		if err != nil || !outcome.Committed {
			return outcome.Head, err
		}
	}
	return nil, errSuperseded
}

// outage returns why the daemon leaves the function alone just now, if it does.
func (j *Job) outage() error {
	if outage := job.OutageOf(j.function, j.state.outage); !j.pass.Now.IsZero() && j.pass.Now.Before(outage.RetryAt) {
		return fault.Refusedf("%s", outage.Reason)
	}
	return nil
}

// withFunction runs use unless there is no function, or it is to be left alone. An error of use is an outage.
func (j *Job) withFunction(use func() error) error {
	if err := j.outage(); err != nil || j.function == nil {
		return err
	}
	err := use()
	if err == nil || errors.Is(err, context.Canceled) {
		j.state.outage = state.Outage{}
		return err
	}
	j.state.outage = job.NextOutage(j.function, j.state.outage, err)
	return fault.Refusedf("%v", err)
}

// derive does one time slice of work, and compares again to see what is left.
func (j *Job) derive(ctx context.Context, b *binding, l layout) (result job.Result, _ error) {
	p := j.pass
	others, err := othersOf(l)
	if err != nil {
		return result, err
	}
	c, after, err := j.compare(ctx, b, l)
	if err != nil {
		return result, err
	}
	defer c.close()
	j.warnOfNewCode(after)
	publisher := newPublisher(c, after, others, &j.report.Work)
	defer publisher.abort()
	d := &deriver{comparison: c, others: others, outage: j.outage(), deliver: publisher.add, work: &j.report.Work}
	workspace, checkpoint := j.folder().Workspace(), uint64(time.Now().UnixNano())
	if j.function != nil {
		d.caller = j.functions.NewCaller(p, b.Table, b.version, b.function, j.function, workspace, checkpoint)
	}
	p.Progress(c.toWrite, 0)
	defer func() { p.Progress(publisher.done-c.toWrite, 0) }()
	if err = d.run(ctx); errors.Is(err, errSliceOver) {
		result.Deferred, err = publisher.done < c.toWrite && d.outage == nil, nil
	}
	if err == nil {
		err = publisher.commit(ctx)
	}
	if !result.Deferred || err != nil {
		workspace.EndProgress()
	}
	if err != nil {
		return job.Result{}, err
	}
	outage := j.withFunction(func() error { return d.outage })
	if outage != nil {
		result.WakeBy(j.state.outage.RetryAt)
	} else {
		workspace.RemoveCheckpoints(func(id uint64, _ int64) bool { return id == checkpoint || !result.Deferred })
	}
	if after.Function.Outage = j.state.outage; publisher.committed.Serial != l.progress.Serial || outage != nil || c.before.Function != after.Function {
		j.save(after)
	}
	if publisher.committed.Serial != l.progress.Serial {
		err = j.compareAgain(ctx, b)
	}
	if j.report.RowsPending == 0 {
		outage = nil
	}
	return result, cmp.Or(err, outage)
}

// warnOfNewCode warns once of a function that has changed under the same version.
func (j *Job) warnOfNewCode(m *memo) {
	if f := j.function; f != nil {
		code := job.Digest(f.Worker.Python, f.Worker.Command, f.Worker.Args)
		if was := m.Function; was.Code != "" && was.Code != code && was.Version == f.Version {
			j.pass.Log.Warn("the python, command or args of derive's function changed, but its version did not, so the table will mix old and new rows; " +
				"give it a new version to derive every row again")
		}
		m.Function.Code, m.Function.Version = code, f.Version
	}
}

// Report implements job.Job.
func (j *Job) Report(_ *job.Plan, r *report.Report) {
	c := j.report
	switch {
	case c.Name == "":
		return
	case c.Reason != "":
		c.State = report.Blocked
	case c.RowsDiffering > 0:
		c.State = report.Differs
	case c.RowsFailed+c.RowsWaiting > 0:
		c.State = report.FailedRows
	case c.RowsPending > 0 || c.Change != "":
		c.State = report.Pending
	default:
		c.State = report.Current
	}
	c.Contract = report.ContractName(true)
	r.Columns = append([]report.ColumnReport{c}, r.Columns...)
}
