package main

import (
	"fmt"
	"runtime/debug"

	"github.com/spf13/cobra"

	"lancekeeper/internal/lance"
)

// version is the release, with the commit if the build recorded one.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				return fmt.Sprintf("%s (%.12s)", lance.WriterVersion, setting.Value)
			}
		}
	}
	return lance.WriterVersion
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Fprintln(a.stdout, "lancekeeper", version())
			return err
		},
	}
}
