package main

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"lancekeeper/daemon"
	"lancekeeper/policy"
)

func (a *app) runCommand() *cobra.Command {
	var t targets
	var listen string
	command := &cobra.Command{
		Use:   "run [PATH...]",
		Short: "Run the daemon",
		Long: `Catch up, then follow every commit until stopped.

The config is reloaded when its file changes, and on SIGHUP.
SIGTERM or SIGINT stops cleanly; a second one aborts.`,
		Example: "  lancekeeper run ./db\n  lancekeeper run --config /etc/lancekeeper/config.yaml",
		RunE: func(command *cobra.Command, args []string) (err error) {
			reload := make(chan os.Signal, 1)
			signal.Notify(reload, syscall.SIGHUP)
			defer signal.Stop(reload)
			ctx, stop := a.untilSignal(command.Context())
			defer stop()
			watch := newConfigWatch(t.configFile)
			if err := t.resolve(args); err != nil {
				return err
			}
			if listen != "" {
				if listen, err = policy.ParseListen(listen); err != nil {
					return usageError(fmt.Errorf("--listen: %w", err))
				}
			}
			go watch.run(ctx, reload)
			return daemon.Run(ctx, daemon.Options{
				Config: t.config, Paths: t.given, StateDir: a.stateDir, Listen: listen,
				Reload: reload, Load: func() (*policy.Config, error) { return watch.load(t.loadConfig) }, Log: a.log,
			})
		},
	}
	t.addFlag(command)
	t.addUpkeepFlag(command)
	command.Flags().StringVar(&listen, "listen", "", "serve a status page, /status, /metrics, /healthz and /readyz on this `address`; a port alone means loopback")
	return command
}
