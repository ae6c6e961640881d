package main

import (
	"errors"

	"github.com/spf13/cobra"

	"lancekeeper/engine"
)

func (a *app) verifyCommand() *cobra.Command {
	var t targets
	var sample int64
	var asJSON, callFunctions bool
	command := &cobra.Command{
		Use:   "verify [PATH...]",
		Short: "Compute every value again and name the rows that differ",
		Long: `Compute every value again from the plain columns and compare it with the stored
one, bit for bit, and check zone maps against the data. It only reads.
A row that is not filled yet differs too. The exit code is 3 if any row differs.

Functions may cost money, so their columns are checked by their fingerprints
alone, unless --call-functions is given.`,
		RunE: func(command *cobra.Command, args []string) error {
			if command.Flags().Changed("sample") && sample < 1 {
				return usageError(errors.New("--sample takes a number of rows above 0"))
			}
			if err := t.resolve(args); err != nil {
				return err
			}
			ctx, stop := a.untilSignal(command.Context())
			defer stop()
			e, bar := a.newEngine(t.config), newProgressBar(a.stderr)
			defer e.Close()
			reports := t.visit(ctx, func(r engine.Request) engine.Report {
				r.CallFunctions, r.Progress = callFunctions, bar.of(r.Table)
				return e.Verify(ctx, r, sample)
			})
			bar.close()
			if err := a.writeReports(document{Tables: reports, PassedOver: t.passedOver}, asJSON, describeVerification); err != nil {
				return err
			}
			return exitFor(reports, true)
		},
	}
	t.addFlag(command)
	command.Flags().Int64Var(&sample, "sample", 0, "check only this many `rows` of each table, picked at random")
	command.Flags().BoolVar(&callFunctions, "call-functions", false, "call functions for every row that is checked; best with --sample")
	command.Flags().BoolVar(&asJSON, "json", false, "print the report as JSON")
	return command
}

func describeVerification(out *text, r engine.Report) {
	out.heading(r)
	for _, c := range r.Columns {
		describeChecks(out, c.Name, c.State, c.Reason, c.Verification)
		if c.RowsFailed > 0 {
			out.linef("  %s fails on %s:", c.Name, count(c.RowsFailed, "row"))
			out.rows(c.Failures, c.RowsFailed)
		}
	}
	for _, i := range r.Indexes {
		if i.Kept || i.RowsChecked > 0 || i.State == engine.Blocked {
			describeChecks(out, "zone map "+i.Name, i.State, i.Reason, i.Verification)
		}
	}
}

func describeChecks(out *text, name string, state engine.State, reason string, v engine.Verification) {
	switch {
	case state == engine.Blocked:
		out.linef("  %s: blocked: %s", name, reason)
	case v.RowsChecked == 0 && reason != "":
		out.linef("  %s: not checked: %s", name, reason)
	case v.RowsDiffering > 0:
		out.linef("  %s: %s checked, %s different", name, count(v.RowsChecked, "row"), grouped(v.RowsDiffering))
		out.rows(v.Differences, v.RowsDiffering)
	default:
		out.linef("  %s: %s checked, none different", name, count(v.RowsChecked, "row"))
	}
}
