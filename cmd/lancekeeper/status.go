package main

import (
	"fmt"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"lancekeeper/engine"
)

func (a *app) statusCommand() *cobra.Command {
	var t targets
	var asJSON bool
	command := &cobra.Command{
		Use:   "status [PATH...]",
		Short: "Show what is current, pending, failed or blocked",
		Long: `Show, for each computed column, what is pending and since when, which rows
failed, and why anything is blocked; and how many rows each index lacks.
It only reads, with or without a daemon. Pending rows alone leave the exit code at 0.`,
		RunE: func(command *cobra.Command, args []string) error {
			if err := t.resolve(args); err != nil {
				return err
			}
			ctx, stop := a.untilSignal(command.Context())
			defer stop()
			e := a.newEngine(t.config)
			defer e.Close()
			reports := t.visit(ctx, func(r engine.Request) engine.Report { return e.Status(ctx, r) })
			if err := a.writeReports(document{Tables: reports, PassedOver: t.passedOver}, asJSON, describeStatus); err != nil {
				return err
			}
			return exitFor(reports, false)
		},
	}
	t.addFlag(command)
	command.Flags().BoolVar(&asJSON, "json", false, "print the report as JSON")
	return command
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
		}
	}
}

func describeColumns(out *text, columns []engine.ColumnReport) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "  COLUMN\tSTATE\tCONTRACT\tPENDING\tLAG\tFAILED\tLAST FILL")
	for _, c := range columns {
		pending, lag, lastFill := grouped(c.RowsPending), "-", "-"
		if c.Estimated {
			pending = "up to " + pending
		}
		if c.RowsPending > 0 {
			lag = roughly(time.Duration(c.LagSeconds * float64(time.Second)))
		}
		if !c.LastFill.IsZero() {
			lastFill = roughly(time.Since(c.LastFill)) + " ago"
		}
		if c.State == engine.Blocked {
			pending = "-"
		}
		fmt.Fprintf(w, "  %s\t%s\t%s\t%s\t%s\t%s\t%s\n", printable(c.Name), c.State, c.Contract, pending, lag, grouped(c.RowsFailed), lastFill)
	}
	_ = w.Flush() // into memory
	for _, c := range columns {
		if c.Reason != "" {
			out.linef("  %s is %s: %s", c.Name, c.State, c.Reason)
		}
		if c.RowsPerSecond > 0 {
			out.linef("  %s: %s rows a second, about %s left", c.Name, rate(c.RowsPerSecond), roughly(time.Duration(min(c.SecondsLeft, 1e9))*time.Second))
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

func rate(perSecond float64) string {
	if perSecond < 10 {
		return fmt.Sprint(perSecond)
	}
	return grouped(int64(perSecond))
}

func roughly(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < time.Minute:
		return max(d, 0).Round(100 * time.Millisecond).String()
	case d < 2*day:
		return d.Round(time.Second).String()
	default:
		return count(int64(d/day), "day")
	}
}
