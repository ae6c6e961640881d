package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"lancekeeper/engine"
)

func (a *app) declareCommand() *cobra.Command {
	var flags editFlags
	var replace bool
	command := &cobra.Command{
		Use:   "declare TABLE NAME SQL",
		Short: "Declare a computed column, or change its expression",
		Long: `Declare a computed column, as LanceDB 0.40 would. Its rows stay null until
once or run fills them. The same declaration again changes nothing.
Put -- before SQL that starts with a minus sign.`,
		Example: "  lancekeeper declare ./db/orders.lance total 'price * quantity'\n" +
			"  lancekeeper declare ./db/prod/docs size 'length(text)'   # docs, in the namespace prod",
		Args: cobra.ExactArgs(3),
		RunE: func(command *cobra.Command, args []string) error {
			name := args[1]
			define := func(ctx context.Context, e *engine.Engine, table string) (engine.Edit, error) {
				return e.Define(ctx, table, name, args[2], replace)
			}
			return a.edit(command.Context(), flags, args[0], engine.ErrDeclaration, define, func(edit engine.Edit) string {
				switch {
				case edit.Columns == nil:
					return fmt.Sprintf("%s (%s) is already declared so", name, edit.Type)
				case edit.Replaced:
					return fmt.Sprintf("changed %s (%s) in version %d; lancekeeper once or run computes %s again",
						name, edit.Type, edit.Version, strings.Join(edit.Columns, ", "))
				}
				return fmt.Sprintf("declared %s (%s) in version %d; lancekeeper once or run fills it", name, edit.Type, edit.Version)
			})
		},
	}
	flags.addTo(command)
	command.Flags().BoolVar(&replace, "replace", false, "change the expression of a column that exists; it and its dependants are computed again")
	return command
}
