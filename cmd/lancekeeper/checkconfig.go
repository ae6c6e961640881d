package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"lancekeeper/engine"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/store"
	"lancekeeper/policy"
)

func (a *app) checkConfigCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check-config FILE",
		Short: "Check a config file, and its SQL against the tables that it covers now",
		Long: `Check a config file, and its SQL and derived tables against the tables that exist.
It loads no function: a misspelt name or a missing package shows in once or run.`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			t := targets{configFile: args[0]}
			if err := t.resolve(nil); err != nil {
				return err
			}
			e := a.newEngine(t.config)
			defer e.Close()
			var notes text
			var reports []engine.Report
			var mistakes []error
			for _, table := range t.find(command.Context()) {
				if table.err != nil {
					notes.linef("  note: %v", table.err)
					continue
				}
				notes.linef("  %s", table.location)
				if d := table.rules.Derive; d != nil && d.Function != nil && d.Function.Worker.Missing() != "" {
					notes.linef("    note: the function of derive needs %s, which is missing or cannot be run", d.Function.Worker.Missing())
				}
				for _, c := range table.rules.FunctionColumns() {
					if missing := c.Function.Worker.Missing(); missing != "" {
						notes.linef("    note: the function of %q needs %s, which is missing or cannot be run", c.Name, missing)
					}
				}
				if table.rules.SQLColumns() == nil && table.rules.FunctionColumns() == nil && table.rules.Derive == nil {
					continue
				}
				r := e.DryRun(command.Context(), engine.Request{Table: table.location, Rules: table.rules})
				if reports = append(reports, r); r.Reason != "" {
					notes.linef("    note: its columns were not checked: %s", r.Reason)
				}
				mistakes = append(mistakes, sqlMistakes(table.rules, r)...)
				if d := table.rules.Derive; d != nil && isTable(command.Context(), d.From) {
					mistakes = append(mistakes, deriveMistakes(r)...)
				}
			}
			if mistakes != nil {
				return usageError(errors.Join(mistakes...))
			}
			for _, warning := range t.unusedDefinitions(reports) {
				notes.linef("  warning: %s", warning)
			}
			var out text
			out.linef("%s is valid", t.configFile)
			_, err := io.Copy(a.stdout, io.MultiReader(&out, &notes))
			return err
		},
	}
}

// sqlMistakes returns why a table cannot take the config's SQL columns.
func sqlMistakes(rules policy.Rules, r engine.Report) (mistakes []error) {
	for _, c := range r.Columns {
		isDefined := slices.ContainsFunc(rules.SQLColumns(), func(sql policy.SQLColumn) bool { return sql.Name == c.Name })
		// A row that fails under on_error: stop is no mistake of the config's.
		if isDefined && c.State == engine.Blocked && c.RowsFailed == 0 {
			mistakes = append(mistakes, errors.New(printable(fmt.Sprintf("%s: column %q: %s", r.Table, c.Name, c.Reason))))
		}
	}
	return mistakes
}

func isTable(ctx context.Context, location string) bool {
	s, err := store.At(location)
	if err == nil {
		_, err = lance.NewTable(s).HeadVersion(ctx)
	}
	return err == nil
}

// deriveMistakes returns why a derived table and its source do not fit the config. Its rows come first among the columns.
func deriveMistakes(r engine.Report) []error {
	reason := r.Reason
	if len(r.Columns) > 0 && r.Columns[0].State == engine.Blocked {
		reason = r.Columns[0].Reason
	}
	if r.State != engine.Blocked || reason == "" {
		return nil
	}
	return []error{errors.New(printable(fmt.Sprintf("%s: derive: %s", r.Table, reason)))}
}
