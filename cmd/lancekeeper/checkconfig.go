package main

import (
	"github.com/spf13/cobra"
)

func (a *app) checkConfigCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check-config FILE",
		Short: "Check a config file, and list the tables that it covers now",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			t := targets{configFile: args[0]}
			if err := t.resolve(nil); err != nil {
				return err
			}
			var out text
			out.linef("%s is valid", t.configFile)
			for _, table := range t.find(command.Context()) {
				if table.err != nil {
					out.linef("  note: %v", table.err)
				} else {
					out.linef("  %s", table.location)
				}
				for _, c := range table.rules.FunctionColumns() {
					if missing := c.Function.Worker.Missing(); missing != "" {
						out.linef("    note: the function of %q needs %s, which is missing or cannot be run", c.Name, missing)
					}
				}
			}
			_, err := out.WriteTo(a.stdout)
			return err
		},
	}
}
