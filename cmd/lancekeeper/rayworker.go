package main

import (
	"github.com/spf13/cobra"

	"lancekeeper/engine"
)

func (a *app) rayWorkerCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "ray-worker",
		Short:  "Run the tasks that a Ray job's driver sends",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx, stop := a.untilSignal(command.Context())
			defer stop()
			return engine.ServeRay(ctx, command.InOrStdin(), a.stdout, a.log)
		},
	}
}
