package daemon

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"lancekeeper/engine"
	"lancekeeper/internal/lance"
	"lancekeeper/policy"
)

// repeatAfter is how long a problem that has not changed stays out of the log.
const repeatAfter = 15 * time.Minute

// problemLog throttles one table's problems, by column, by "index." and an
// index's name (no column has a dot), by ".upkeep", or by "" for the table itself.
type problemLog map[string]*problem

type problem struct {
	state    engine.State
	cause    string
	logged   time.Time
	silenced int
}

func (l *problemLog) log(log *slog.Logger, r engine.Report, now time.Time) {
	log = log.With("table", r.Table)
	before := *l
	*l = nil
	note := func(column string, state engine.State, cause string, level slog.Level, message string, args ...any) {
		p := before[column]
		delete(before, column)
		// An I/O error names a new file each time, so its text cannot identify a repeat.
		if p == nil || p.state != state || p.cause != cause && state != engine.Error {
			p = &problem{state: state, cause: cause}
		}
		if *l == nil {
			*l = problemLog{}
		}
		(*l)[column] = p
		if now.Sub(p.logged) < repeatAfter {
			p.silenced++
			return
		}
		if p.silenced > 0 {
			args = append(args, "repeats", p.silenced)
		}
		log.Log(context.Background(), level, message, args...)
		p.logged, p.silenced = now, 0
	}

	switch {
	case r.State == engine.Error:
		note("", r.State, r.Reason, slog.LevelError, "pass failed; it will be retried", "error", r.Reason)
	case r.Reason != "":
		note("", r.State, r.Reason, slog.LevelError, "table is blocked", "reason", r.Reason)
	}
	for _, c := range r.Columns {
		if c.State == engine.Blocked {
			note(c.Name, c.State, c.Reason, slog.LevelError, "column is blocked", "column", c.Name, "reason", c.Reason)
		} else if len(c.Failures) > 0 {
			first := c.Failures[0]
			note(c.Name, c.State, first.Error, slog.LevelWarn, "rows failed and stay null; lancekeeper errors lists them",
				"column", c.Name, "rows", c.RowsFailed, "row_address", first.Address, "error", first.Error)
		}
	}
	for _, i := range r.Indexes {
		if i.State == engine.Blocked {
			message := "index is blocked"
			if i.Kind == lance.ZoneMapKind {
				message = "zone map is blocked"
			}
			note("index."+i.Name, i.State, i.Reason, slog.LevelError, message, "index", i.Name, "reason", i.Reason)
		}
	}
	if u := r.Upkeep; u != nil && u.State == engine.Blocked {
		note(".upkeep", u.State, u.Reason, slog.LevelError, "upkeep is blocked", "reason", u.Reason)
	}
	if len(before) > 0 && len(*l) == 0 {
		log.Info("recovered")
	}
}

// WarnOfUnknownColumns logs the column settings that apply to nothing, given
// the report of a pass over all columns. It returns their names, and leaves
// those in warned out of the log.
func WarnOfUnknownColumns(log *slog.Logger, rules policy.Rules, r engine.Report, warned []string) []string {
	if r.Reason != "" {
		return warned
	}
	var computed []string
	for _, c := range r.Columns {
		computed = append(computed, c.Name)
	}
	unknown := rules.UnknownColumns(computed)
	for _, name := range unknown {
		if !slices.Contains(warned, name) {
			log.Warn("the config has settings for a column that is not a computed column of the table; check its spelling",
				"table", r.Table, "column", name, "computed", computed)
		}
	}
	return unknown
}

func logWork(log *slog.Logger, r engine.Report, took time.Duration) {
	for _, c := range r.Columns {
		if c.RowsWritten > 0 {
			log.Info("filled", "table", r.Table, "column", c.Name, "rows", c.RowsWritten,
				"version", r.Version, "took", took.Round(100*time.Microsecond).String())
		}
	}
	for _, i := range r.Indexes {
		if i.FragmentsHarvested+i.FragmentsScanned > 0 {
			log.Info("indexed", "table", r.Table, "index", i.Name, "harvested", i.FragmentsHarvested, "scanned", i.FragmentsScanned)
		}
	}
	if r.Upkeep != nil {
		for _, step := range r.Upkeep.Done {
			log.Info("upkeep", "table", r.Table, "action", step.Action, "index", step.Index, "reason", step.Reason, "bytes", step.Bytes)
		}
	}
}
