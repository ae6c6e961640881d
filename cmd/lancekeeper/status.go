package main

import (
	"fmt"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"lancekeeper/engine"
	"lancekeeper/internal/display"
	"lancekeeper/internal/lance"
)

func (a *app) statusCommand() *cobra.Command {
	var t targets
	var asJSON, onlyProblems bool
	command := &cobra.Command{
		Use:   "status [PATH...]",
		Short: "Show what is current, pending, failed or blocked",
		Long: `Show, for each computed column, what is pending and since when, which rows
failed, and why anything is blocked; and how many rows each index lacks.
It only reads, with or without a daemon. Pending rows alone leave the exit code at 0.

Among more than five tables, one that is current or merely pending gets a single line.`,
		RunE: func(command *cobra.Command, args []string) error {
			if err := t.resolve(args); err != nil {
				return err
			}
			ctx, stop := a.untilSignal(command.Context())
			defer stop()
			e := a.newEngine(t.config)
			defer e.Close()
			reports := t.visit(ctx, func(r engine.Request) engine.Report { return e.Status(ctx, r) })
			if err := a.writeStatus(document{Tables: reports, PassedOver: t.passedOver}, asJSON, onlyProblems); err != nil {
				return err
			}
			return exitFor(reports, false)
		},
	}
	t.addFlag(command)
	command.Flags().BoolVar(&asJSON, "json", false, "print the report as JSON")
	command.Flags().BoolVar(&onlyProblems, "problems", false, "show only the tables with failed rows, a block, an error or an index to rebuild")
	return command
}

func (a *app) writeStatus(doc document, asJSON, onlyProblems bool) error {
	all := doc.Tables
	problems := slices.DeleteFunc(slices.Clone(all), isHealthy)
	switch {
	case onlyProblems && !asJSON && len(all) > 0 && len(problems) == 0:
		_, err := fmt.Fprintf(a.stdout, "No problems in %s.\n", count(len(all), "table"))
		return err
	case onlyProblems:
		return a.writeReports(document{Tables: problems}, asJSON, describeStatus)
	case asJSON || len(all) <= display.ManyTables:
		return a.writeReports(doc, asJSON, describeStatus)
	}
	// The problems come last, where a terminal still shows them.
	doc.Tables = append(slices.DeleteFunc(slices.Clone(all), func(r engine.Report) bool { return !isHealthy(r) }), problems...)
	return writeText(a.stdout, doc, func(out *text, r engine.Report) {
		if isHealthy(r) {
			describeInOneLine(out, r)
		} else {
			describeStatus(out, r)
		}
	})
}

// isHealthy reports whether a table needs no person: a pass does whatever is left.
func isHealthy(r engine.Report) bool {
	needsRebuild := func(i engine.IndexReport) bool { return i.NeedsRebuild }
	return (r.State == engine.Current || r.State == engine.Pending) && !slices.ContainsFunc(r.Indexes, needsRebuild)
}

// describeInOneLine gives the pending rows and the lag of the columns that are furthest behind.
func describeInOneLine(out *text, r engine.Report) {
	var most engine.ColumnReport
	var lag, left float64
	for _, c := range r.Columns {
		if c.RowsPending > most.RowsPending {
			most = c
		}
		lag, left = max(lag, c.LagSeconds), max(left, c.SecondsLeft)
	}
	line := fmt.Sprintf("%s, %s", r.State, tableSummary(r))
	if most.RowsPending > 0 {
		line += fmt.Sprintf(", %s%s, lag %s", upTo(most), count(most.RowsPending, "row"), display.Seconds(lag))
	}
	if left > 0 {
		line += fmt.Sprintf(", about %s left", display.Seconds(left))
	}
	out.linef("%s: %s", tableTitle(r), line)
}

func upTo(c engine.ColumnReport) string {
	if c.Estimated {
		return "up to "
	}
	return ""
}

func describeStatus(out *text, r engine.Report) {
	if out.Len() > 0 {
		out.linef("")
	}
	out.heading(r)
	if len(r.Columns) > 0 {
		describeColumns(out, r.Columns)
	}
	if len(r.Indexes) > 0 {
		describeIndexes(out, r.Indexes)
	}
	if r.Upkeep != nil {
		describeUpkeep(out, r.Upkeep)
	}
}

func describeIndexes(out *text, indexes []engine.IndexReport) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "  INDEX\tSTATE\tKIND\tCOLUMN\tINDEXED\tUNINDEXED\tKEPT BY")
	for _, i := range indexes {
		keeper := "optimize"
		if i.Kept {
			keeper = "lancekeeper"
		}
		fmt.Fprintf(w, "  %s\t%s\t%s\t%s\t%s\t%s\t%s\n", printable(i.Name), i.State, printable(i.Kind), printable(i.Column),
			grouped(i.RowsIndexed), grouped(i.RowsUnindexed), keeper)
	}
	_ = w.Flush() // into memory
	for _, i := range indexes {
		if i.State == engine.Blocked {
			out.linef("  %s is blocked: %s", i.Name, i.Reason)
		} else if i.NeedsRebuild {
			out.linef("  %s needs a rebuild: %s", i.Name, i.Reason)
		} else if i.Kept && i.Kind != lance.ZoneMapKind && i.Reason != "" {
			out.linef("  %s: %s", i.Name, i.Reason)
		}
	}
}

func describeColumns(out *text, columns []engine.ColumnReport) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "  COLUMN\tSTATE\tCONTRACT\tPENDING\tLAG\tFAILED\tLAST FILL")
	for _, c := range columns {
		pending, lag, lastFill := upTo(c)+grouped(c.RowsPending), "-", "-"
		if c.RowsPending > 0 {
			lag = display.Seconds(c.LagSeconds)
		}
		if !c.LastFill.IsZero() {
			lastFill = display.Roughly(time.Since(c.LastFill)) + " ago"
		}
		if c.State == engine.Blocked {
			pending = "-"
		}
		fmt.Fprintf(w, "  %s\t%s\t%s\t%s\t%s\t%s\t%s\n", printable(c.Name), c.State, c.Contract, pending, lag, grouped(c.RowsFailed), lastFill)
	}
	_ = w.Flush() // into memory
	for _, c := range columns {
		if c.Definition != "" {
			out.linef("  %s = %s", c.Name, c.Definition)
		}
		if c.Change != "" {
			out.linef("  %s: the next pass will %s it", c.Name, c.Change)
		}
		if c.Reason != "" {
			out.linef("  %s is %s: %s", c.Name, c.State, c.Reason)
		}
		if c.RowsPerSecond > 0 {
			out.linef("  %s: %s rows a second, about %s left", c.Name, display.Rate(c.RowsPerSecond), display.Seconds(c.SecondsLeft))
		}
		if c.RowsCheckpointed > 0 {
			out.linef("  %s: %s computed, and yet to be published", c.Name, count(c.RowsCheckpointed, "row"))
		}
		if c.RowsFiltered > 0 {
			out.linef("  %s: %s left null by a where", c.Name, count(c.RowsFiltered, "row"))
		}
		if c.RowsWaiting > 0 {
			out.linef("  %s: %s left null by a failed input", c.Name, count(c.RowsWaiting, "row"))
		}
		if c.RowsFailed > 0 {
			out.linef("  %s failed on %s:", c.Name, count(c.RowsFailed, "row"))
			out.rows(c.Failures, c.RowsFailed)
		}
	}
}
