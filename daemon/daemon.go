// Package daemon keeps tables current for as long as it runs.
package daemon

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"slices"
	"sync"
	"time"

	"lancekeeper/engine"
	"lancekeeper/internal/store"
	"lancekeeper/policy"
	"lancekeeper/watcher"
)

// Options configure Run.
type Options struct {
	Config *policy.Config
	// Paths, if given, are watched instead of those that the config lists. A
	// table that they name is watched even if the config excludes it.
	Paths    []string
	StateDir string
	// Listen, if given, overrides the config's.
	Listen string
	// Reload asks for Load's config. If Load fails, the old one stays.
	Reload <-chan os.Signal
	Load   func() (*policy.Config, error)
	Log    *slog.Logger
	// Passed, if set, gets the report of each pass.
	Passed func(engine.Report)
}

// passes is the part of engine.Engine that the scheduler drives.
type passes interface {
	Tick(context.Context, engine.Request) engine.Report
	DryRun(context.Context, engine.Request) engine.Report
	Forget(table string)
	Close()
}

// daemon's fields belong to the scheduler loop. Other goroutines reach them
// by sending it a function.
type daemon struct {
	Options
	engine  passes
	tables  map[string]*table
	chains  *chains
	metrics *metrics
	status  *status
	health  *health
	systemd systemd
	// mostRunning is the peak number of passes since memory was last returned to the system.
	mostRunning int
	// checkDefinitions is set from a config's first search for tables until its unused definitions are logged.
	checkDefinitions bool

	inbox        chan func()
	stopWatching context.CancelFunc
	goroutines   sync.WaitGroup

	// Tests replace these.
	newEngine func(engine.Options) passes
	watch     func(context.Context, watcher.Options, watcher.Listener)
	isHeld    func(table string) bool
}

// Run serves until ctx ends, and returns once no pass is running any more.
func Run(ctx context.Context, o Options) error {
	return newDaemon(o).run(ctx)
}

func newDaemon(o Options) *daemon {
	o.Config = cmp.Or(o.Config, &policy.Config{})
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	return &daemon{
		Options: o, tables: map[string]*table{}, metrics: newMetrics(), health: &health{},
		status:  &status{tables: map[string]*tableStatus{}},
		systemd: systemd{o.Log}, inbox: make(chan func(), 256),
		newEngine: func(o engine.Options) passes { return engine.New(o) },
		watch:     watcher.Watch,
		isHeld:    func(table string) bool { return store.IsLocal(table) && store.NewLocal(table).IsHeld() },
	}
}

func (d *daemon) run(ctx context.Context) error {
	d.health.beat()
	if address := cmp.Or(d.Listen, d.Config.Listen); address != "" {
		stop, err := d.serveHTTP(ctx, address)
		if err != nil {
			return fmt.Errorf("cannot listen: %w", err)
		}
		defer stop()
	}
	d.startEngine()
	d.startWatching(ctx)
	d.schedule(ctx)

	d.health.ready.Store(false)
	d.systemd.stopping()
	d.Log.Info("stopping")
	d.goroutines.Wait()
	d.engine.Close()
	return nil
}

func (d *daemon) schedule(ctx context.Context) {
	// The loop feeds the watchdog itself, so that systemd notices if it hangs.
	watchdog := d.systemd.watchdogPeriod()
	heartbeat := time.NewTicker(min(cmp.Or(watchdog, heartbeatPeriod), heartbeatPeriod))
	defer heartbeat.Stop()
	for {
		var due <-chan time.Time
		if next := d.startDue(ctx, time.Now()); !next.IsZero() {
			due = time.After(time.Until(next))
		}
		select {
		case <-ctx.Done():
			return
		case message := <-d.inbox:
			message()
			for range len(d.inbox) { // a burst costs one scan of the tables
				(<-d.inbox)()
			}
		case <-due:
		case <-heartbeat.C:
			d.health.beat()
			if watchdog > 0 {
				d.systemd.alive()
			}
		case <-d.Reload:
			d.reload(ctx)
		}
	}
}

// send has the scheduler run message, unless ctx has ended by then.
func (d *daemon) send(ctx context.Context, message func()) {
	select {
	case d.inbox <- func() {
		if ctx.Err() == nil {
			message()
		}
	}:
	case <-ctx.Done():
	}
}

func (d *daemon) startEngine() {
	if d.engine != nil {
		d.goroutines.Go(d.engine.Close)
	}
	d.engine = d.newEngine(engine.Options{Workers: d.Config.Workers, Memory: d.Config.Memory, StateDir: d.StateDir, Log: d.Log})
}

// startWatching also queues every table, since the watcher finds them all anew.
func (d *daemon) startWatching(ctx context.Context) {
	if d.stopWatching != nil {
		d.stopWatching()
	}
	ctx, d.stopWatching = context.WithCancel(ctx)
	config := d.Config
	options := watcher.Options{
		Paths: d.Paths, Poll: config.Poll, PollAlways: config.PollAlways, Log: d.Log,
		Include: func(table string) bool {
			_, included := config.Rules(table)
			return included || slices.Contains(d.Paths, table)
		},
	}
	if len(options.Paths) == 0 {
		options.Paths = config.Paths()
	}
	if len(options.Paths) == 0 {
		d.Log.Warn("the config lists no tables; add some and reload")
	}
	chains := newChains(config, options.Paths)
	d.chains, options.Expected = chains, chains.isDerived
	options.Paths, options.Include = chains.watching(options.Paths, options.Include)
	announced := false
	d.checkDefinitions = false
	listener := watcher.Listener{
		Changed: func(table string) { d.send(ctx, func() { d.changedAll(chains.affectedBy(table)) }) },
		Searched: func(tables []string) {
			d.send(ctx, func() {
				tables, affected := chains.searched(tables)
				d.keepOnly(tables)
				d.changedAll(affected)
				if !announced {
					announced, d.checkDefinitions = true, true
					d.Log.Info("watching", "tables", len(tables))
					d.health.ready.Store(true)
					d.systemd.ready()
				}
				d.warnOfUnusedDefinitions()
			})
		},
	}
	d.goroutines.Go(func() { d.watch(ctx, options, listener) })
}

func (d *daemon) changedAll(tables []string) {
	for _, table := range tables {
		d.changed(table, time.Now())
	}
}

func (d *daemon) keepOnly(sorted []string) {
	for location, t := range d.tables {
		if _, present := slices.BinarySearch(sorted, location); !present && !t.gone {
			d.Log.Info("no longer watching", "table", location)
			d.drop(t)
		}
	}
}

func (d *daemon) reload(ctx context.Context) {
	d.systemd.reloading()
	config, err := d.Load()
	d.metrics.reloaded(err == nil)
	d.status.reloaded(err == nil)
	if err != nil {
		d.Log.Error("the new config is wrong, so the old one stays", "error", err)
		d.systemd.ready()
		return
	}
	old := d.Config
	d.Config = config
	if d.Listen == "" && config.Listen != old.Listen {
		d.Log.Warn("a new listen address takes a restart")
	}
	if config.Workers != old.Workers || config.Memory != old.Memory {
		d.startEngine()
	}
	for location, t := range d.tables {
		rules, _ := config.Rules(location)
		// A backlog or a commit gap could keep the old rules at work for hours.
		if t.cancel != nil && !reflect.DeepEqual(rules, t.rules) {
			t.cancel()
		}
		t.rules, t.wake, t.notBefore = rules, rules.NextCatchUp(time.Now()), time.Time{}
	}
	d.Log.Info("reloaded the config")
	d.startWatching(ctx)
}
