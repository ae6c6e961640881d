// Command program uses each exported package as another module would. It was
// written against the release e83ef79: if it breaks, mend the API and not this file.
//
//	program CONFIG STATE_DIR
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"lancekeeper/daemon"
	"lancekeeper/engine"
	"lancekeeper/policy"
	"lancekeeper/seed"
	"lancekeeper/watcher"
)

var quiet = slog.New(slog.DiscardHandler)

func main() {
	ctx := context.Background()
	config, err := policy.Load(os.Args[1])
	check(err)
	found, err := watcher.Find(ctx, config.Paths()[0])
	check(err)
	table := found.Tables[0]
	rules, included := config.Rules(table)
	fmt.Println("found", filepath.Base(table), included, watcher.IsGone(table), rules.Settle)

	watch(ctx, config)
	fill(ctx, engine.Request{Table: table, Rules: rules}, os.Args[2])
	serve(ctx, config, os.Args[2])

	// The functions of seed take internal types, so this is all that a program can use.
	fmt.Println("seed", len(seed.Summaries{0: seed.Summary{}}), seed.ErrNoSeed != nil)
}

func watch(ctx context.Context, config *policy.Config) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	tables := 0
	options := watcher.Options{Paths: config.Paths(), Include: func(string) bool { return true }, Poll: time.Hour, Log: quiet}
	watcher.Watch(ctx, options, watcher.Listener{
		Changed:  func(string) {},
		Searched: func(found []string) { tables = len(found); stop() },
	})
	fmt.Println("watched", tables)
}

func fill(ctx context.Context, request engine.Request, stateDir string) {
	e := engine.New(engine.Options{Workers: 1, Memory: engine.DefaultMemory, StateDir: stateDir, Log: quiet})
	defer e.Close()
	dataType, _, err := e.Declare(ctx, request.Table, "c", "x * 2")
	check(err)
	_, _, err = e.Declare(ctx, request.Table, "c", "x * 3")
	fmt.Println("declared", dataType, errors.Is(err, engine.ErrDeclaration))

	show("status", e.Status(ctx, request))
	show("catch up", e.CatchUp(ctx, request))
	show("verify", e.Verify(ctx, request, 0))

	// This one is left to the daemon.
	_, _, err = e.Declare(ctx, request.Table, "d", "c + 1")
	check(err)
}

func serve(ctx context.Context, config *policy.Config, stateDir string) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	reports := make(chan engine.Report, 1)
	passed := func(r engine.Report) {
		select {
		case reports <- r:
		default:
		}
		stop()
	}
	check(daemon.Run(ctx, daemon.Options{Config: config, Paths: config.Paths(), StateDir: stateDir, Log: quiet, Passed: passed}))
	show("daemon", <-reports)
}

func show(step string, r engine.Report) {
	check(r.Err)
	var c engine.ColumnReport = r.Columns[len(r.Columns)-1]
	fmt.Println(step, r.State, c.Name, c.RowsPending, c.Work.RowsWritten, c.RowsChecked)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
