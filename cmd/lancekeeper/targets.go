package main

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"lancekeeper/engine"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/namespace"
	"lancekeeper/internal/store"
	"lancekeeper/policy"
	"lancekeeper/watcher"
)

// targets are the tables that a command line names, by paths or by a config.
type targets struct {
	configFile string
	upkeep     bool

	config *policy.Config
	given  []string // the PATH arguments, resolved
	// withSources visits the source of a derived table first, if a PATH or the config covers it.
	withSources bool
	// passedOver is set by find and visit.
	passedOver []passedOver
}

// passedOver is a table in a database that is skipped, which is not an error.
type passedOver struct {
	Table  string `json:"table"`
	Reason string `json:"reason"`
}

func (t *targets) addFlag(command *cobra.Command) {
	command.Flags().StringVarP(&t.configFile, "config", "c", "", "config `file`; its tables are used unless a PATH is given")
}

func (t *targets) addUpkeepFlag(command *cobra.Command) {
	command.Flags().BoolVar(&t.upkeep, "upkeep", false, "compact fragments and keep indexes current, as upkeep: on in the config's defaults does")
}

func (t *targets) resolve(args []string) (err error) {
	if len(args) == 0 && t.configFile == "" {
		return usageError(errors.New("name a table or a database folder, or give --config"))
	}
	for _, arg := range args {
		path, err := resolvePath(arg)
		if err != nil {
			return usageError(err)
		}
		t.given = append(t.given, path)
	}
	if t.config, err = t.loadConfig(); err != nil {
		return usageError(err)
	}
	return nil
}

// resolvePath takes a path from the command line, where DATABASE/NAMESPACE/NAME
// stands for that table's folder.
func resolvePath(arg string) (string, error) {
	path, err := store.Resolve(arg, "")
	if err != nil {
		return "", err
	}
	return namespace.Locate(context.Background(), path) // it reads only the local disk
}

func (t *targets) loadConfig() (config *policy.Config, err error) {
	config = &policy.Config{}
	if t.configFile != "" {
		if config, err = policy.Load(t.configFile); err != nil {
			return nil, err
		}
	}
	if t.upkeep {
		config.TurnOnUpkeep()
	}
	tuneCollector(cmp.Or(config.Memory, engine.DefaultMemory))
	return config, nil
}

func (a *app) newEngine(config *policy.Config) *engine.Engine {
	return engine.New(engine.Options{Workers: config.Workers, Memory: config.Memory, StateDir: a.stateDir, Log: a.log})
}

// target is a table, or a path that could not be searched.
type target struct {
	location string
	rules    policy.Rules
	named    bool // on its own, not as one of a folder
	err      error
}

func (t *targets) find(ctx context.Context) (all []target) {
	paths := t.given
	if len(paths) == 0 {
		paths = t.config.Paths()
	}
	seen, reasons := map[string]bool{}, map[string]string{}
	var add func(table string, named bool)
	add = func(table string, named bool) {
		rules, included := t.config.Rules(table)
		if seen[table] || !included && (!named || len(t.given) == 0) {
			return
		}
		seen[table] = true
		// A source comes before the tables that are derived from it.
		if d := rules.Derive; d != nil && t.withSources && policy.Covers(slices.Concat(paths, t.config.Paths()), d.From) {
			add(d.From, d.Source.Derive != nil)
		}
		all = append(all, target{location: table, rules: rules, named: named})
	}
	for _, path := range paths {
		found, err := watcher.Find(ctx, path)
		derived := slices.Sorted(maps.Keys(t.config.Sources([]string{path}))) // they need not exist yet
		if err != nil && (len(derived) == 0 || !errors.Is(err, fs.ErrNotExist)) {
			all = append(all, target{location: path, err: err})
		}
		maps.Copy(reasons, found.PassedOver)
		for _, table := range found.Tables {
			add(table, found.Named)
		}
		for _, table := range derived {
			add(table, table == path)
		}
	}
	for _, table := range slices.Sorted(maps.Keys(reasons)) {
		if _, included := t.config.Rules(table); included && !seen[table] {
			t.passedOver = append(t.passedOver, passedOver{table, reasons[table]})
		}
	}
	return all
}

// visit runs a pass over each table, a few at a time, and returns their reports in order.
func (t *targets) visit(ctx context.Context, pass func(engine.Request) engine.Report) []engine.Report {
	const atOnce = 16 // the engine shares its workers among them
	all := t.find(ctx)
	reports := make([]engine.Report, len(all))
	var passes errgroup.Group
	passes.SetLimit(atOnce)
	ended := map[string]chan struct{}{}
	for i, table := range all {
		if table.err != nil {
			reports[i] = engine.Report{
				Table: table.location, State: engine.StateOf(table.err), Reason: table.err.Error(),
				Columns: []engine.ColumnReport{}, Indexes: []engine.IndexReport{},
			}
			continue
		}
		var source chan struct{}
		if d := table.rules.Derive; d != nil && t.withSources {
			source = ended[d.From]
		}
		end := make(chan struct{})
		ended[table.location] = end
		passes.Go(func() error {
			defer close(end)
			if source != nil {
				<-source
			}
			reports[i] = pass(engine.Request{Table: table.location, Rules: table.rules})
			return nil
		})
	}
	_ = passes.Wait() // errors are in the reports
	kept := []engine.Report{}
	for i, r := range reports {
		// A failed create_table leaves a folder without a version.
		if all[i].named || !errors.Is(r.Err, lance.ErrNoTable) {
			kept = append(kept, r)
		} else if r.Name != "" {
			t.passedOver = append(t.passedOver, passedOver{r.Table, "the catalog lists it as " + catalogName(r) + ", but it has no version yet"})
		}
	}
	return kept
}

// unusedDefinitions can tell only if the reports are of all the config's tables.
func (t *targets) unusedDefinitions(reports []engine.Report) []string {
	if len(t.given) > 0 {
		return nil
	}
	columns := map[string][]string{}
	for _, r := range reports {
		if r.Reason != "" {
			return nil
		}
		columns[r.Table] = nil
		for _, c := range r.Columns {
			columns[r.Table] = append(columns[r.Table], c.Name)
		}
	}
	return t.config.UnusedDefinitions(columns)
}

// exitFor gives the exit code of reports. Pending rows are a failure only if the
// command was meant to fill them and other writers kept superseding its work.
func exitFor(reports []engine.Report, mustFinish bool) error {
	var err error
	for _, r := range reports {
		switch {
		case r.State == engine.Error:
			return exitError{code: exitFailed}
		case r.State != engine.Current && r.State != engine.Pending, mustFinish && r.Unfinished:
			err = exitError{code: exitSomethingLeft}
		}
	}
	return err
}
