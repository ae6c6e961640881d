package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"lancekeeper/engine"
	"lancekeeper/internal/lance"
)

func (a *app) waitCommand() *cobra.Command {
	var t targets
	var columns []string
	var timeout time.Duration
	var asJSON bool
	command := &cobra.Command{
		Use:   "wait [PATH...]",
		Short: "Wait until the rows that exist now are current",
		Long: `Wait until every row that exists now has its values, wherever it moves. It only
reads: a daemon or once must do the work. It needs no config and no state folder.
With a config, it also waits until its columns, tables and full-text indexes exist.

Exit codes: 0 all current; 3 some rows failed or a column is blocked; 4 timed out.`,
		Example: "  lancekeeper wait ./db/docs.lance --column vector --timeout 30s",
		RunE: func(command *cobra.Command, args []string) error {
			if timeout < 0 {
				return usageError(errors.New("--timeout is negative"))
			}
			deadline := time.Now().Add(timeout)
			if err := t.resolve(args); err != nil {
				return err
			}
			ctx, stop := a.untilSignal(command.Context())
			defer stop()
			e := a.newEngine(t.config)
			defer e.Close()
			bar := newProgressBar(a.stderr)
			reports := t.visit(ctx, func(r engine.Request) engine.Report {
				r.Columns, r.Progress = columns, bar.of(r.Table)
				return e.Wait(ctx, r, deadline)
			})
			bar.close()
			if err := a.writeReports(document{Tables: reports, PassedOver: t.passedOver}, asJSON, describePass); err != nil {
				return err
			}
			if name, ok := unknownColumn(columns, reports); ok {
				return usageError(fmt.Errorf("--column: no table has a computed column %q", name))
			}
			return cmp.Or(timeoutIn(reports, timeout), exitFor(reports, false))
		},
	}
	t.addFlag(command)
	command.Flags().StringArrayVar(&columns, "column", nil, "wait only for the column of this `name`, and the computed columns it reads; may be repeated")
	command.Flags().DurationVar(&timeout, "timeout", time.Minute, "give up after this long; 0 checks once")
	command.Flags().BoolVar(&asJSON, "json", false, "print the report as JSON")
	return command
}

func timeoutIn(reports []engine.Report, timeout time.Duration) error {
	var pending []string
	for _, r := range reports {
		for _, c := range r.Columns {
			if r.Unfinished && r.Reason == "" && c.RowsPending > 0 && c.State != engine.Blocked {
				pending = append(pending, fmt.Sprintf("%s of %s in %s", count(c.RowsPending, "row"), c.Name, r.Table))
			}
		}
		for _, i := range r.Indexes {
			if r.Unfinished && i.Kept && i.State == engine.Pending && i.Kind != lance.ZoneMapKind {
				pending = append(pending, fmt.Sprintf("the index %s in %s", i.Name, r.Table))
			}
		}
	}
	if !slices.ContainsFunc(reports, func(r engine.Report) bool { return r.Unfinished && r.Reason == "" }) {
		return nil
	}
	return exitError{exitTimeout, errors.New(printable(fmt.Sprintf(
		"after %s, still pending: %s. Is a daemon running? Start one with lancekeeper run, or fill them with lancekeeper once", timeout, strings.Join(pending, ", "))))}
}
