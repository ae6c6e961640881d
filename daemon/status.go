package daemon

import (
	"maps"
	"slices"
	"sync"
	"time"

	"lancekeeper/daemon/internal/statuspage"
	"lancekeeper/engine"
)

// status keeps the latest report of each table, so that /status and the page
// read no table and wait for no pass.
type status struct {
	mu            sync.Mutex
	tables        map[string]*tableStatus
	configRefused bool
}

type tableStatus struct {
	report   engine.Report
	progress progress
	held     bool
	// cause is the first event that the latest pass was started for.
	cause time.Time
	// pendingSince has the columns with pending rows.
	pendingSince map[string]time.Time
}

func (s *status) update(table string, change func(*tableStatus)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tables[table] == nil {
		s.tables[table] = &tableStatus{report: engine.Report{Table: table, State: engine.Pending}}
	}
	change(s.tables[table])
}

// found lists a table as pending, until its first pass reports.
func (s *status) found(table string) { s.update(table, func(*tableStatus) {}) }

func (s *status) forget(table string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.tables, table)
}

func (s *status) reloaded(ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.configRefused = !ok
}

func (s *status) startPass(table string, cause time.Time) {
	s.update(table, func(t *tableStatus) {
		t.cause = cause
		t.progress.startPass()
	})
}

func (s *status) countRows(table string, planned, done int64) {
	s.update(table, func(t *tableStatus) { t.progress.add(planned, done, time.Now()) })
}

// interim takes the report of a pass that is under way.
func (s *status) interim(r engine.Report) {
	s.update(r.Table, func(t *tableStatus) {
		// Upkeep comes after the fills, so it has nothing to say yet.
		if last := t.report; r.Upkeep == nil && last.Upkeep != nil {
			if r.Upkeep = last.Upkeep; last.Upkeep.On {
				r.Indexes = last.Indexes
			}
		}
		t.held = false
		t.take(r)
	})
}

// planned takes a dry run's report, which does not know what the last pass gave up on.
func (s *status) planned(r engine.Report) {
	s.update(r.Table, func(t *tableStatus) {
		r.Columns = slices.Clone(r.Columns)
		for _, last := range t.report.Columns {
			i := slices.IndexFunc(r.Columns, func(c engine.ColumnReport) bool { return c.Name == last.Name })
			if i >= 0 && last.State == engine.Blocked {
				r.Columns[i].State, r.Columns[i].Reason, r.State = last.State, last.Reason, last.State
			}
		}
		t.take(r)
	})
}

func (s *status) postponed(table string, held bool) {
	s.update(table, func(t *tableStatus) { t.held = held })
}

// interrupted ends a pass that was cancelled, whose report says nothing about the table.
func (s *status) interrupted(table string) {
	s.update(table, func(t *tableStatus) { t.progress = progress{} })
}

// passed ends a pass. nextEvent is the first event since its start, if any.
func (s *status) passed(r engine.Report, nextEvent time.Time) {
	s.update(r.Table, func(t *tableStatus) {
		t.held = false
		t.take(r)
		if !r.Unfinished || r.Err != nil {
			t.progress = progress{}
		}
		for _, c := range r.Columns {
			// The pass has caught up with this column, so the rows that are pending came after its start.
			if c.RowsPending > 0 && c.Reason == "" && r.Reason == "" && !r.Unfinished {
				t.pendingSince[c.Name] = earlier(nextEvent, time.Now())
			}
		}
	})
}

func (t *tableStatus) take(r engine.Report) {
	if r.Err != nil && len(r.Columns)+len(r.Indexes) == 0 {
		t.report.State, t.report.Reason = r.State, r.Reason
		return // the pass saw no columns, which does not mean that they are gone
	}
	since := map[string]time.Time{}
	for _, c := range r.Columns {
		if c.RowsPending > 0 {
			since[c.Name] = earlier(t.pendingSince[c.Name], t.cause)
		}
	}
	// Options.Passed gets the same report, and may change it.
	r.Columns, r.Indexes = slices.Clone(r.Columns), slices.Clone(r.Indexes)
	t.report, t.pendingSince = r, since
}

// snapshot returns a copy, with the tables in the order of their locations.
func (s *status) snapshot(now time.Time) statuspage.Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := statuspage.Status{Now: now, ConfigRefused: s.configRefused}
	for _, location := range slices.Sorted(maps.Keys(s.tables)) {
		all.Tables = append(all.Tables, s.tables[location].at(now))
	}
	return all
}

// at returns the report as the status command would give it: with the lag and
// the time left, and without the work of any one pass.
func (t *tableStatus) at(now time.Time) statuspage.Table {
	r, progress := t.report, t.progress.at(now)
	r.Commits, r.Conflicts, r.RowsWasted, r.Unfinished = 0, 0, 0, false
	r.Columns, r.Indexes = append([]engine.ColumnReport{}, r.Columns...), append([]engine.IndexReport{}, r.Indexes...)
	for i := range r.Columns {
		c := &r.Columns[i]
		c.Work, c.Plan = engine.Work{}, nil
		if since, isPending := t.pendingSince[c.Name]; isPending {
			c.LagSeconds = max(now.Sub(since), 0).Round(time.Millisecond).Seconds()
			if c.Reason == "" { // a column with a reason is blocked, or waits for its schedule
				c.RowsPerSecond, c.SecondsLeft = progress.RowsPerSecond, progress.SecondsLeft
			}
		}
	}
	for i := range r.Indexes {
		r.Indexes[i].IndexWork = engine.IndexWork{}
	}
	if r.Upkeep != nil {
		r.Upkeep = new(*r.Upkeep)
		r.Upkeep.Done, r.Upkeep.Commits, r.Upkeep.StepsLost = nil, 0, 0
	}
	return statuspage.Table{Report: r, Progress: progress, Held: t.held}
}
