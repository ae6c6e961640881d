package main

import (
	"github.com/spf13/cobra"

	"lancekeeper/engine"
	"lancekeeper/policy"
)

func (a *app) declareCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "declare TABLE NAME SQL",
		Short: "Declare a computed column",
		Long: `Declare a computed column, as LanceDB 0.40 would. Its rows stay null until
once or run fills them. Put -- before SQL that starts with a minus sign.`,
		Example: "  lancekeeper declare ./db/orders.lance total 'price * quantity'\n" +
			"  lancekeeper declare ./db/prod/docs size 'length(text)'   # docs, in the namespace prod",
		Args: cobra.ExactArgs(3),
		RunE: func(command *cobra.Command, args []string) error {
			table, err := resolvePath(args[0])
			if err != nil {
				return usageError(err)
			}
			ctx, stop := a.untilSignal(command.Context())
			defer stop()
			dataType, version, err := a.newEngine(&policy.Config{}).Declare(ctx, table, args[1], args[2])
			if err != nil {
				return tableError(table, err, engine.ErrDeclaration)
			}
			var out text
			out.linef("%s: declared %s (%s) in version %d; lancekeeper once or run fills it", table, args[1], dataType, version)
			_, err = out.WriteTo(a.stdout)
			return err
		},
	}
}
