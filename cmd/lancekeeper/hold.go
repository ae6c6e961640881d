package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"lancekeeper/internal/store"
)

func (a *app) holdCommand() *cobra.Command {
	var t targets
	command := &cobra.Command{
		Use:   "hold PATH... -- COMMAND...",
		Short: "Run a command while lancekeeper commits nothing to the tables",
		Long: `Wait for a commit in flight, run COMMAND while every lancekeeper on this machine
commits nothing to the tables, and exit with COMMAND's exit code. Use it for
optimize, changes of columns and index builds, which any other commit can fail.`,
		Example: "  lancekeeper hold ./db -- python optimize.py",
		RunE: func(command *cobra.Command, args []string) error {
			dash := command.ArgsLenAtDash()
			if dash < 0 || dash == len(args) {
				return usageError(errors.New("name the command after --, as in: lancekeeper hold ./db -- python optimize.py"))
			}
			if err := t.resolve(args[:dash]); err != nil {
				return err
			}
			tables := t.find(command.Context())
			for _, p := range t.passedOver {
				a.log.Warn("passing over a table", "table", p.Table, "reason", p.Reason)
			}
			if len(tables) == 0 {
				return errors.New("found no table to hold, so the command was not run; check the paths and the config's exclude")
			}
			for _, table := range tables {
				release, err := a.hold(command.Context(), table)
				if table.err == nil && !table.named && errors.Is(err, fs.ErrNotExist) {
					continue // only a catalog names it
				}
				if err != nil {
					return fmt.Errorf("cannot hold %s: %w", table.location, err)
				}
				defer release()
			}
			return a.runHeld(args[dash:])
		},
	}
	t.addFlag(command)
	return command
}

func (a *app) hold(ctx context.Context, table target) (release func(), err error) {
	if table.err != nil {
		return nil, table.err
	}
	if !store.IsLocal(table.location) {
		return nil, errors.New("a hold is a lock on a local folder, and S3 has none; stop the daemon for the time of the command, or let the command retry")
	}
	return store.NewLocal(table.location).Hold(ctx, func() {
		a.log.Info("waiting for a commit in flight", "table", table.location)
	})
}

// runHeld gives the exit codes of a shell: 126 and 127 if the command cannot
// start, and 128 plus the signal that killed it.
func (a *app) runHeld(args []string) error {
	child := exec.Command(args[0], args[1:]...)
	child.Stdin, child.Stdout, child.Stderr = os.Stdin, a.stdout, a.stderr
	signals := make(chan os.Signal, 4)
	for _, s := range []os.Signal{os.Interrupt, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP} {
		// If we caught a signal that nohup ignores, the command would get its default action back.
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	defer func() {
		signal.Stop(signals)
		close(signals)
	}()
	if err := child.Start(); errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exitError{127, err}
	} else if err != nil {
		return exitError{126, err}
	}
	go func() {
		for s := range signals {
			// A terminal sends its keys to the command as well.
			if fromKeys := s == os.Interrupt || s == syscall.SIGQUIT; !fromKeys || !term.IsTerminal(syscall.Stdin) {
				_ = child.Process.Signal(s)
			}
		}
	}()
	err := child.Wait()
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return err
	}
	if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return exitError{code: 128 + int(status.Signal())}
	}
	return exitError{code: exit.ExitCode()}
}
