package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"lancekeeper/daemon"
	"lancekeeper/engine"
	"lancekeeper/internal/lance"
)

func (a *app) onceCommand() *cobra.Command {
	t := targets{withSources: true}
	var columns []string
	var dryRun, asJSON, retryFailed bool
	command := &cobra.Command{
		Use:   "once [PATH...]",
		Short: "Catch up and exit",
		Long: `Bring derived tables, computed columns, zone maps and declared indexes up to date,
do the upkeep that is turned on, and exit.
Schedules and index_gap are for the daemon: once waits for neither.`,
		Example: "  lancekeeper once ./db\n  lancekeeper once ./db/docs.lance --column digest --dry-run",
		RunE: func(command *cobra.Command, args []string) error {
			if err := t.resolve(args); err != nil {
				return err
			}
			ctx, stop := a.untilSignal(command.Context())
			defer stop()
			e := a.newEngine(t.config)
			defer e.Close()
			pass := e.CatchUp
			if dryRun {
				pass = e.DryRun
			}
			bar := newProgressBar(a.stderr)
			reports := t.visit(ctx, func(r engine.Request) engine.Report {
				r.Columns, r.RetryFailed, r.Progress = columns, retryFailed, bar.of(r.Table)
				return pass(ctx, r)
			})
			bar.close()
			if len(columns) == 0 {
				for _, r := range reports {
					rules, _ := t.config.Rules(r.Table)
					daemon.WarnOfUnknownColumns(a.log, rules, r, nil)
				}
				for _, warning := range t.unusedDefinitions(reports) {
					a.log.Warn(warning)
				}
			}

			if err := a.writeReports(document{DryRun: &dryRun, Tables: reports, PassedOver: t.passedOver}, asJSON, describePass); err != nil {
				return err
			}
			if name, ok := unknownColumn(columns, reports); ok {
				return usageError(fmt.Errorf("--column: no table has a computed column %q", name))
			}
			return exitFor(reports, true)
		},
	}
	t.addFlag(command)
	t.addUpkeepFlag(command)
	command.Flags().StringArrayVar(&columns, "column", nil, "fill only the column of this `name`, and the computed columns it reads; may be repeated")
	command.Flags().BoolVar(&dryRun, "dry-run", false, "print the plan with its reasons, and change nothing")
	command.Flags().BoolVar(&retryFailed, "retry-failed", false, "call functions again for the rows on which they have failed")
	command.Flags().BoolVar(&asJSON, "json", false, "print the report as JSON")
	return command
}

// unknownColumn returns a requested name that is a computed column nowhere.
func unknownColumn(requested []string, reports []engine.Report) (string, bool) {
	for _, name := range requested {
		mayHaveIt := func(r engine.Report) bool {
			return r.Reason != "" || slices.ContainsFunc(r.Columns, func(c engine.ColumnReport) bool {
				return c.Name == name && c.Contract != ""
			})
		}
		if !slices.ContainsFunc(reports, mayHaveIt) {
			return name, true
		}
	}
	return "", false
}

func describePass(out *text, r engine.Report) {
	out.heading(r)
	for _, c := range r.Columns {
		var facts []string
		if c.Change != "" {
			facts = append(facts, fmt.Sprintf("to %s: %s", c.Change, c.Definition))
		}
		if c.RowsWritten > 0 {
			facts = append(facts, fmt.Sprintf("filled %s in %s", count(c.RowsWritten, "row"), count(c.FragmentsWritten, "fragment")))
		}
		if c.Function != "" && c.RowsComputed != c.RowsWritten {
			facts = append(facts, "called the function for "+count(c.RowsComputed, "row"))
		}
		if c.RowsPending > 0 || c.Change != "" {
			facts = append(facts, count(c.RowsPending, "row")+" pending")
		}
		if c.RowsFailed > 0 {
			facts = append(facts, count(c.RowsFailed, "row")+" failed")
		}
		if c.RowsWaiting > 0 {
			facts = append(facts, count(c.RowsWaiting, "row")+" left null by a failed input")
		}
		if c.RowsFiltered > 0 {
			facts = append(facts, count(c.RowsFiltered, "row")+" left null by a where")
		}
		if c.State == engine.Blocked {
			facts = append(facts, "blocked: "+c.Reason)
		}
		if facts == nil {
			facts = []string{string(c.State)}
		}
		out.linef("  %s: %s", c.Name, strings.Join(facts, "; "))
		describePlan(out, c.Plan)
		out.rows(c.Failures, c.RowsFailed)
	}
	for _, index := range r.Indexes {
		if index.Kept && index.Kind == lance.ZoneMapKind {
			out.linef("  zone map %s: %s", index.Name, indexSummary(index))
		} else if index.Kept {
			out.linef("  index %s: %s", index.Name, indexSummary(index))
		}
	}
	if r.Upkeep != nil {
		describeSteps(out, r.Upkeep)
	}
}

func indexSummary(index engine.IndexReport) string {
	summary := string(index.State)
	if index.Reason != "" {
		summary += ": " + index.Reason
	}
	if index.FragmentsHarvested+index.FragmentsScanned > 0 {
		summary += fmt.Sprintf("; %s harvested, %d scanned", count(index.FragmentsHarvested, "fragment"), index.FragmentsScanned)
	}
	return summary
}

// describePlan gives a line to each reason.
func describePlan(out *text, plan []engine.PlannedLook) {
	const mostNamed = 8
	var reasons []string
	fragments := map[string][]string{}
	for _, check := range plan {
		if fragments[check.Reason] == nil {
			reasons = append(reasons, check.Reason)
		}
		fragments[check.Reason] = append(fragments[check.Reason], fmt.Sprint(check.Fragment))
	}
	for _, reason := range reasons {
		ids := fragments[reason]
		named := strings.Join(ids[:min(len(ids), mostNamed)], ", ")
		if len(ids) > mostNamed {
			named += fmt.Sprintf(" and %d more", len(ids)-mostNamed)
		}
		out.linef("    fragment %s: %s", named, reason)
	}
}
