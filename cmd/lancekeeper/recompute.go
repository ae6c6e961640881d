package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"lancekeeper/engine"
)

func (a *app) recomputeCommand() *cobra.Command {
	var flags editFlags
	var where string
	command := &cobra.Command{
		Use:   "recompute TABLE COLUMN",
		Short: "Have rows of a column computed again",
		Long: `Mark rows in the table, so that the next pass of any process computes them again.
A function column that follows its inputs keeps its values until then. Those of any other are null.`,
		Example: "  lancekeeper recompute ./db/docs.lance vector --where \"lang = 'de'\"",
		Args:    cobra.ExactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			// An unset shell variable must not cost a call for every row.
			if command.Flags().Changed("where") && strings.TrimSpace(where) == "" {
				return usageError(errors.New("--where is empty; leave it out to mark every row"))
			}
			mark := func(ctx context.Context, e *engine.Engine, table string) (engine.Edit, error) {
				return e.Recompute(ctx, table, args[1], where)
			}
			return a.edit(command.Context(), flags, args[0], engine.ErrRecompute, mark, func(edit engine.Edit) string {
				if edit.Rows == 0 {
					return fmt.Sprintf("no computed row of %s matches", args[1])
				}
				return fmt.Sprintf("marked %s of %s in version %d; lancekeeper once or run computes them", count(edit.Rows, "row"), args[1], edit.Version)
			})
		},
	}
	flags.addTo(command)
	command.Flags().StringVar(&where, "where", "", "only the rows for which this `SQL` is true")
	return command
}
