// Lancekeeper keeps what is derived from Lance and LanceDB tables current.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"lancekeeper/engine"
	"lancekeeper/internal/display"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/state"
)

const (
	exitFailed        = 1
	exitUsage         = 2
	exitSomethingLeft = 3
	exitTimeout       = 4
)

// exitError ends the program with a code. Without a cause, the command's own
// output has said why.
type exitError struct {
	code  int
	cause error
}

func (e exitError) Error() string { return fmt.Sprint(e.cause) }
func (e exitError) Unwrap() error { return e.cause }

func usageError(cause error) error { return exitError{exitUsage, cause} }

// tableError gives a command's failure on one table its exit code. An error
// that matches wrongUse is the user's to correct.
func tableError(table string, err, wrongUse error) error {
	code := exitFailed
	if errors.Is(err, wrongUse) {
		code = exitUsage
	} else if engine.StateOf(err) == engine.Blocked {
		code = exitSomethingLeft
	}
	// The error stays on one line, or a name in it could imitate another message.
	return exitError{code, errors.New(printable(fmt.Sprintf("%s: %v", table, err)))}
}

// app is what all commands share.
type app struct {
	stdout, stderr      io.Writer
	stateDir            string
	logFormat, logLevel string
	log                 *slog.Logger
	started             bool // the arguments were accepted
	supervised          bool
	supervisor          *supervisor // nil unless supervised
}

func main() {
	delayFirstCollection()
	os.Exit(run(os.Args[1:], os.Stdout, os.Stderr))
}

func run(args []string, stdout, stderr io.Writer) int {
	a := &app{stdout: stdout, stderr: stderr}
	root := a.rootCommand()
	root.SetArgs(args)
	command, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	exit, ok := errors.AsType[exitError](err)
	switch {
	case ok:
	case a.started:
		exit = exitError{exitFailed, err}
	default:
		// Cobra indents its suggestions with a tab, which would be printed escaped.
		said := strings.ReplaceAll(strings.TrimSpace(err.Error()), "\n\t", "\n  ")
		if command.HasParent() {
			said += "\nUsage: " + command.UseLine()
		}
		exit = exitError{exitUsage, fmt.Errorf("%s\nSee '%s --help'", said, command.CommandPath())}
	}
	if exit.cause != nil && a.started && a.supervised {
		a.log.Error("exiting", "error", printableLines(exit.cause.Error()))
	} else if exit.cause != nil {
		_, _ = fmt.Fprintln(stderr, "lancekeeper:", printableLines(exit.cause.Error()))
	}
	return exit.code
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "lancekeeper",
		Short: "Keep what is derived from Lance and LanceDB tables current",
		Long: `Keep what is derived from Lance and LanceDB tables current: SQL columns, embeddings
and other function columns, derived tables, indexes and compaction.
For a first look, run: lancekeeper demo

A PATH is a table (x.lance), a LanceDB database folder, or a glob of either.
SQL columns need no config. Functions, derived tables and declared indexes need --config.

Exit codes: 0 everything is current; 1 failed; 2 wrong usage or config;
3 finished with something left (failed rows, a blocked column or table); 4 wait timed out.`,
		Version:           lance.WriterBuild(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(*cobra.Command, []string) error { return a.start() },
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	flags := root.PersistentFlags()
	flags.StringVar(&a.stateDir, "state-dir", "", "`folder` for the cache of what is settled (default $STATE_DIRECTORY, else under $XDG_STATE_HOME)")
	flags.StringVar(&a.logFormat, "log-format", "text", "text or json")
	flags.StringVar(&a.logLevel, "log-level", "info", "debug, info, warn or error")
	flags.BoolVar(&a.supervised, "supervised", false, "log to the socket that is standard input, and stop when it closes")
	_ = flags.MarkHidden("supervised") // it exists
	root.AddCommand(a.demoCommand(), a.runCommand(), a.onceCommand(), a.statusCommand(), a.verifyCommand(),
		a.waitCommand(), a.errorsCommand(), a.declareCommand(), a.dropCommand(), a.recomputeCommand(),
		a.backfillCommand(), a.holdCommand(), a.checkConfigCommand(), a.versionCommand(), a.manualCommand(), a.rayWorkerCommand())
	return root
}

func (a *app) start() (err error) {
	logTo := a.stderr
	if a.supervised {
		if a.supervisor, err = findSupervisor(); err != nil {
			return err
		}
		logTo = a.supervisor.socket
	}
	var level slog.Level
	if err := level.UnmarshalText([]byte(a.logLevel)); err != nil {
		return fmt.Errorf("--log-level %q: use debug, info, warn or error", a.logLevel)
	}
	switch options := (&slog.HandlerOptions{Level: level}); a.logFormat {
	case "text":
		a.log = slog.New(slog.NewTextHandler(display.Escaping{Writer: logTo}, options))
	case "json":
		a.log = slog.New(slog.NewJSONHandler(display.Escaping{Writer: logTo}, options))
	default:
		return fmt.Errorf("--log-format %q: use text or json", a.logFormat)
	}
	if a.stateDir == "" {
		a.stateDir = string(state.DefaultDir())
	}
	a.started = true
	return nil
}

// untilSignal ends the context at SIGINT or SIGTERM, and the process at a second.
func (a *app) untilSignal(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	if a.supervised {
		go a.supervisor.cancelWhenGone(cancel)
	}
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		first := <-signals
		cancel()
		// timeout(1) sends one signal twice: to the process, and then to its group.
		echoUntil := time.Now().Add(100 * time.Millisecond)
		for next := range signals {
			if next != first || time.Now().After(echoUntil) {
				a.log.Warn("aborting at the second signal")
				os.Exit(exitFailed)
			}
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		close(signals)
		cancel()
	}
}
