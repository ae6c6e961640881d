package engine

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/state"
	"lancekeeper/internal/store"
	"lancekeeper/policy"
)

// State is where a table or a column stands. A table has its worst column's.
type State string

// The states, from best to worst.
const (
	Current    State = "current"
	Pending    State = "pending"
	FailedRows State = "failed_rows"
	// Differs is Verify's finding of a stored value that is not the computed one.
	Differs State = "differs"
	// Blocked is a refusal: trying again does not help.
	Blocked State = "blocked"
	// Error is a pass that broke off, as on an I/O error.
	Error State = "error"
)

// StateOf tells a refusal from an error that may pass.
func StateOf(err error) State {
	if fault.IsRefusal(err) || errors.Is(err, store.ErrScheme) {
		return Blocked
	}
	return Error
}

func worse(a, b State) State {
	order := []State{Current, Pending, FailedRows, Differs, Blocked, Error}
	return order[max(slices.Index(order, a), slices.Index(order, b))]
}

// Report is what a pass did for a table, and what is left.
type Report struct {
	Table string `json:"table"`
	// Namespace and Name are set if the catalog of a database lists the table.
	Namespace []string `json:"namespace,omitempty"`
	Name      string   `json:"name,omitempty"`
	State     State    `json:"state"`
	Reason    string   `json:"reason,omitempty"`
	// Version is the newest that the pass saw.
	Version   uint64 `json:"version"`
	Commits   int    `json:"commits"`
	Conflicts int    `json:"conflicts"`
	// RowsWasted were computed for files that could not be committed.
	RowsWasted int64 `json:"rows_wasted"`
	// Unfinished means that writers outran some of the planned work.
	Unfinished bool           `json:"unfinished,omitempty"`
	Columns    []ColumnReport `json:"columns"`
	Indexes    []IndexReport  `json:"indexes"`
	// Wake is when Tick wants to run again, even if nothing is committed.
	Wake time.Time `json:"-"`
	// Err is the cause of Reason.
	Err error `json:"-"`
}

// ColumnReport is a Report's part on one column.
type ColumnReport struct {
	Name     string `json:"name"`
	State    State  `json:"state"`
	Reason   string `json:"reason,omitempty"`
	Contract string `json:"contract,omitempty"`
	Work
	// RowsPending are yet to get or change their value. If Estimated, it is an
	// upper bound: the live rows of the fragments that nobody has looked at.
	RowsPending int64 `json:"rows_pending"`
	Estimated   bool  `json:"estimated,omitempty"`
	// LagSeconds is the age of the oldest commit with pending rows. Status finds it.
	LagSeconds float64 `json:"lag_seconds"`
	// RowsFailed counts earlier passes' too, and Failures names the first.
	RowsFailed int64 `json:"rows_failed"`
	// RowsWaiting are null because a computed input failed.
	RowsWaiting int64         `json:"rows_waiting"`
	Failures    []Row         `json:"failures,omitempty"`
	LastFill    time.Time     `json:"last_fill,omitzero"`
	Plan        []PlannedLook `json:"plan,omitempty"`
	Verification
	FunctionReport
}

// FunctionReport is what only a function column has to report.
type FunctionReport struct {
	// Function is the version of its function.
	Function string `json:"function_version,omitempty"`
	// RowsFiltered have no value because they are outside a where.
	RowsFiltered int64 `json:"rows_filtered,omitempty"`
	// RowsCheckpointed are pending, but computed already. Status finds them, and
	// the speed and time left of a process that is at work on the column.
	RowsCheckpointed int64   `json:"rows_checkpointed,omitempty"`
	RowsPerSecond    float64 `json:"rows_per_second,omitempty"`
	SecondsLeft      float64 `json:"seconds_left,omitempty"`
}

// Verification is what Verify found.
type Verification struct {
	RowsChecked   int64 `json:"rows_checked,omitempty"`
	RowsDiffering int64 `json:"rows_differing,omitempty"`
	Differences   []Row `json:"differences,omitempty"`
}

func (v *Verification) add(more Verification) {
	v.RowsChecked += more.RowsChecked
	v.RowsDiffering += more.RowsDiffering
	v.Differences = append(v.Differences, more.Differences[:min(len(more.Differences), mostRowsNamed-len(v.Differences))]...)
}

// Work is what one pass did for a column.
type Work struct {
	// RowsComputed reached the expression, and RowsWritten got a new value.
	RowsComputed     int64 `json:"rows_computed"`
	RowsWritten      int64 `json:"rows_written"`
	FragmentsWritten int   `json:"fragments_written"`
	// RowsReused came from a checkpoint instead of a function.
	RowsReused int64 `json:"rows_reused,omitempty"`
}

// Row names a row by Lance's _rowaddr and its two halves.
type Row struct {
	Address  uint64 `json:"row_address"`
	Fragment uint64 `json:"fragment"`
	Offset   uint32 `json:"offset"`
	Error    string `json:"error,omitempty"`
}

func rowAt(fragment uint64, offset uint32, problem string) Row {
	return Row{lance.RowAddress(fragment, offset), fragment, offset, problem}
}

// PlannedLook says why a fragment needs a look.
type PlannedLook struct {
	Fragment uint64 `json:"fragment"`
	Rows     int64  `json:"rows"`
	Reason   string `json:"reason"`
}

const mostRowsNamed = 20

func (p *pass) workOn(field int32) *Work {
	if p.work[field] == nil {
		p.work[field] = &Work{}
	}
	return p.work[field]
}

func (p *pass) countComputed(s *staged) {
	for _, c := range s.columns {
		p.workOn(c.field).RowsComputed += c.computed
		p.workOn(c.field).RowsReused += c.reused
	}
}

func (p *pass) countWritten(c stagedColumn) {
	if c.changed == 0 {
		return
	}
	work := p.workOn(c.field)
	work.RowsWritten += c.changed
	work.FragmentsWritten++
	history := p.cache.Columns[c.field]
	history.LastFill = time.Now().UTC().Truncate(time.Millisecond)
	p.cache.Columns[c.field], p.cacheDirty = history, true
}

func (p *pass) countCommit(outcome lance.Outcome) {
	p.report.Conflicts += outcome.Conflicts
	if outcome.Committed {
		p.report.Commits++
		p.report.Version = outcome.Head.Version()
	}
}

func (p *pass) progress(planned, done int64) {
	if p.Progress != nil {
		p.rowsPlanned.Add(planned)
		p.rowsDone.Add(done)
		p.Progress(planned, done)
	}
}

func (p *pass) tellInterim() {
	if p.Interim != nil {
		p.Interim(p.reportSoFar(nil))
	}
}

func (p *pass) reportSoFar(err error) Report {
	r := p.report
	r.State, r.Columns, r.Indexes = Current, []ColumnReport{}, []IndexReport{}
	if p.snapshot != nil {
		r.Version = max(r.Version, p.snapshot.Version())
		for _, plan := range p.plan.Columns {
			r.Columns = append(r.Columns, p.columnReport(plan))
		}
		r.Columns = append(append(r.Columns, p.refusedColumns()...), p.unknownColumns()...)
		for _, plan := range p.plan.Indexes {
			index := p.indexReport(plan)
			if r.Indexes = append(r.Indexes, index); index.Kept || index.State != Pending {
				r.State = worse(r.State, index.State)
			}
		}
	}
	for _, c := range r.Columns {
		r.State = worse(r.State, c.State)
	}
	// Status reads a table that we may not write to, and so could never catch up.
	if err == nil && p.snapshot != nil && !p.verifies && r.hasPendingWork() {
		err = p.snapshot.CheckWriterFlags()
	}
	if err != nil {
		r.State, r.Reason, r.Err = StateOf(err), err.Error(), err
	}
	return r
}

func (r Report) hasPendingWork() bool {
	return r.State == Pending || slices.ContainsFunc(r.Columns, func(c ColumnReport) bool { return c.RowsPending > 0 })
}

func (p *pass) columnReport(plan policy.ColumnPlan) ColumnReport {
	field := plan.Column.Field.ID
	r := ColumnReport{
		Name: plan.Column.Name(), State: Current, Contract: contractName(plan.Follows),
		Work: *p.workOn(field), LastFill: p.cache.Columns[field].LastFill,
	}
	for _, s := range plan.Settled {
		r.addFailures(s.Fragment, s.Entry)
	}
	for _, u := range plan.Unsettled {
		seen, inspected := p.inspected[state.Key{Field: field, Fragment: u.Fragment}]
		switch {
		case inspected && p.verifies:
			r.addFailures(u.Fragment, seen.entry)
			r.add(Verification{seen.computed + seen.entry.Waiting.Count(), seen.changed, seen.differences})
		case inspected:
			r.addFailures(u.Fragment, seen.entry)
			r.RowsPending += seen.changed
		case !p.verifies && (u.Deferred || !p.finished[u.Fragment]):
			r.RowsPending, r.Estimated = r.RowsPending+u.Rows, true
		}
		if u.Deferred {
			r.Reason = u.Reason
		}
		if p.explains {
			r.Plan = append(r.Plan, PlannedLook{u.Fragment, u.Rows, u.Reason})
		}
	}
	if since, ok := p.pendingSince[field]; ok {
		r.LagSeconds = max(time.Since(since), 0).Round(time.Millisecond).Seconds()
		if !p.Rules.Column(r.Name).NextRun(since).IsZero() {
			r.Reason = "the daemon fills it on its schedule"
		}
	}
	if plan.Column.Declaration != nil && plan.Blocked == nil {
		plan.Blocked = p.describeFunction(plan, &r)
	}
	switch {
	case plan.Blocked != nil:
		r.State, r.Reason = Blocked, plan.Blocked.Error()
	case r.RowsDiffering > 0:
		r.State = Differs
	case r.RowsFailed+r.RowsWaiting > 0:
		r.State = FailedRows
	case r.RowsPending > 0:
		r.State = Pending
	}
	return r
}

func contractName(follows bool) string {
	if follows {
		return "recompute"
	}
	return "keep"
}

// describeFunction returns the outage that keeps pending rows waiting, if the state knows of one.
func (p *pass) describeFunction(plan policy.ColumnPlan, r *ColumnReport) error {
	c := plan.Column
	r.Function = c.Declaration.Version
	for _, s := range plan.Settled {
		r.RowsFiltered += s.Unfilled.Count()
	}
	for _, u := range plan.Unsettled {
		seen := p.inspected[state.Key{Field: c.Field.ID, Fragment: u.Fragment}]
		r.RowsCheckpointed += seen.reused
		r.RowsFiltered += seen.entry.Unfilled.Count() - seen.putOff
	}
	if p.verifies && !p.CallFunctions && c.Fingerprints == nil {
		r.Reason = "it has no fingerprints, so only --call-functions can check it"
	}
	if !p.readOnly || r.RowsPending == 0 {
		return nil
	}
	if r.RowsPerSecond = p.workspaceOf(c).RowsPerSecond(); r.RowsPerSecond > 0 {
		r.SecondsLeft = math.Ceil(float64(r.RowsPending-r.RowsCheckpointed) / r.RowsPerSecond)
		r.RowsPerSecond = math.Ceil(r.RowsPerSecond*100) / 100
	} else if outage := p.outageOf(c); outage.Reason != "" && !p.explains {
		return errors.New(outage.Reason)
	}
	return nil
}

func (r *ColumnReport) addFailures(fragment uint64, entry state.Entry) {
	r.RowsFailed += entry.Failed.Count()
	r.RowsWaiting += entry.Waiting.Count()
	for _, e := range entry.Errors[:min(len(entry.Errors), mostRowsNamed-len(r.Failures))] {
		r.Failures = append(r.Failures, rowAt(fragment, e.Offset, e.Message))
	}
}

// unknownColumns refuses the requested names that are not computed columns.
func (p *pass) unknownColumns() (refused []ColumnReport) {
	for i, name := range p.Columns {
		field := p.snapshot.Field(name)
		if slices.Index(p.Columns, name) < i || p.refused[name] != nil || field != nil && p.columns.ByID(field.ID) != nil {
			continue
		}
		reason := fmt.Sprintf("the table has no column %q", name)
		if field != nil {
			reason = fmt.Sprintf("%q is a plain column, not a computed one", name)
		}
		refused = append(refused, ColumnReport{Name: name, State: Blocked, Reason: reason})
	}
	return refused
}
