package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"lancekeeper/engine"
)

func (a *app) dropCommand() *cobra.Command {
	var t targets
	var flags editFlags
	var cascade bool
	command := &cobra.Command{
		Use:   "drop TABLE COLUMN",
		Short: "Remove a computed or function column",
		Long: `Remove a computed or function column, with its fingerprints and indexes.
Plain columns are refused, and so is a column that others depend on.`,
		Args: cobra.ExactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			if err := t.resolve(args[:1]); err != nil {
				return err
			}
			drop := func(ctx context.Context, e *engine.Engine, table string) (engine.Edit, error) {
				edit, err := e.Drop(ctx, table, args[1], cascade)
				if rules, included := t.config.Rules(table); err == nil && included && t.configFile != "" {
					for _, c := range e.DryRun(ctx, engine.Request{Table: table, Rules: rules}).Columns {
						if c.Change == "declare" && slices.Contains(edit.Columns, c.Name) {
							a.log.Warn("the config defines this column, so its next pass brings it back; remove it there", "column", c.Name, "config", t.configFile)
						}
					}
				}
				return edit, err
			}
			return a.edit(command.Context(), flags, args[0], engine.ErrDeclaration, drop, func(edit engine.Edit) string {
				return fmt.Sprintf("dropped %s in version %d", strings.Join(edit.Columns, ", "), edit.Version)
			})
		},
	}
	flags.addTo(command)
	command.Flags().StringVarP(&t.configFile, "config", "c", "", "config `file`, to warn if it would bring the column back")
	command.Flags().BoolVar(&cascade, "cascade", false, "also remove the columns that depend on it")
	return command
}
