package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"lancekeeper/internal/lance"
)

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Fprintln(a.stdout, "lancekeeper", lance.WriterBuild())
			return err
		},
	}
}
