package daemon

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"lancekeeper/engine"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/state"
	"lancekeeper/policy"
	"lancekeeper/watcher"
)

// rig runs the scheduler on synctest's clock, which starts at midnight UTC,
// between a watcher and an engine that the test plays.
type rig struct {
	watcher.Listener
	include func(table string) bool
	pass    func(ctx context.Context, table string) engine.Report
	start   time.Time
	log     bytes.Buffer

	metrics *metrics
	held    atomic.Bool
	pending atomic.Int64

	mu     sync.Mutex
	passes map[string][]time.Duration
}

func (r *rig) Tick(ctx context.Context, request engine.Request) engine.Report {
	r.mu.Lock()
	r.passes[request.Table] = append(r.passes[request.Table], time.Since(r.start))
	r.mu.Unlock()
	report := engine.Report{State: engine.Current}
	if r.pass != nil {
		report = r.pass(ctx, request.Table)
	}
	report.Table = request.Table
	return report
}

func (r *rig) DryRun(_ context.Context, request engine.Request) engine.Report {
	return engine.Report{Table: request.Table, Columns: []engine.ColumnReport{{Name: "c", RowsPending: r.pending.Load()}}}
}

func (r *rig) Forget(string) {}

func (r *rig) Close() {}

func (r *rig) want(t *testing.T, table string, milliseconds ...time.Duration) {
	t.Helper()
	for i := range milliseconds {
		milliseconds[i] *= time.Millisecond //nolint:durationcheck // callers give bare numbers
	}
	if got := r.passes[table]; !slices.Equal(got, milliseconds) {
		t.Errorf("passes over %s at %v, want %v", table, got, milliseconds)
	}
}

// play returns once the daemon has stopped.
func play(t *testing.T, defaults string, script func(r *rig)) *rig {
	return playConfig(t, "defaults: {"+defaults+"}", script)
}

func playConfig(t *testing.T, text string, script func(r *rig)) (r *rig) {
	file := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	config, err := policy.Load(file)
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		r = &rig{start: time.Now(), passes: map[string][]time.Duration{}}
		d := newDaemon(Options{Config: config, Paths: []string{"/db", "/db/named"}, Log: slog.New(slog.NewTextHandler(&r.log, nil))})
		r.metrics, d.isHeld = d.metrics, func(string) bool { return r.held.Load() }
		d.newEngine = func(engine.Options) passes { return r }
		d.watch = func(_ context.Context, o watcher.Options, l watcher.Listener) { r.Listener, r.include = l, o.Include }
		ctx, cancel := context.WithCancel(t.Context())
		stopped := make(chan error)
		go func() { stopped <- d.run(ctx) }()
		synctest.Wait()
		script(r)
		cancel()
		if err := <-stopped; err != nil {
			t.Error(err)
		}
	})
	return r
}

func TestABurstSettlesButNotBeyondMaxDelay(t *testing.T) {
	play(t, "settle: 100ms, max_delay: 1s", func(r *rig) {
		for range 50 {
			r.Changed("/db/a")
			time.Sleep(30 * time.Millisecond)
		}
		time.Sleep(time.Minute)
	}).want(t, "/db/a", 1000, 1570)
}

func TestOnePassAtATimeAndNoTableWaitsForAnother(t *testing.T) {
	r := play(t, "settle: 0", func(r *rig) {
		r.pass = func(_ context.Context, table string) engine.Report {
			if table == "/db/slow" {
				time.Sleep(10 * time.Second)
			}
			return engine.Report{State: engine.Current}
		}
		for range 3 {
			r.Changed("/db/slow")
			r.Changed("/db/quick")
			time.Sleep(time.Second)
		}
		time.Sleep(time.Minute)
	})
	r.want(t, "/db/slow", 0, 10000)
	r.want(t, "/db/quick", 0, 1000, 2000)
}

func TestErrorsBackOffAndAreLoggedSeldom(t *testing.T) {
	r := play(t, "settle: 0, catch_up: off", func(r *rig) {
		r.pass = func(context.Context, string) engine.Report {
			if time.Since(r.start) > 20*time.Minute {
				return engine.Report{State: engine.Current}
			}
			err := errors.New("disk full at " + time.Now().String())
			return engine.Report{State: engine.Error, Reason: err.Error(), Err: err}
		}
		for range 20 * 60 {
			r.Changed("/db/a")
			time.Sleep(time.Second)
		}
		time.Sleep(time.Hour)
	})
	if n := len(r.passes["/db/a"]); n < 20 || n > 35 {
		t.Errorf("%d passes in 20 minutes, want about one a minute", n)
	}
	if log := r.log.String(); strings.Count(log, "disk full") != 2 || strings.Count(log, "recovered") != 1 {
		t.Errorf("log:\n%s", log)
	}
}

func TestOnlyABlockOnAFileIsRetried(t *testing.T) {
	_, missing := os.Open(filepath.Join(t.TempDir(), "x.lance"))
	causes := map[string]error{"/db/missing": missing, "/db/short": fault.Corruptf("no footer"), "/db/odd": fault.Unsupportedf("a type")}
	r := play(t, "settle: 0, catch_up: off", func(r *rig) {
		r.pass = func(_ context.Context, table string) engine.Report {
			if time.Since(r.start) > 5*time.Second {
				return engine.Report{State: engine.Current}
			}
			return engine.Report{State: engine.Blocked, Columns: []engine.ColumnReport{{Name: "c", State: engine.Blocked, Reason: causes[table].Error()}}}
		}
		for table := range causes {
			r.Changed(table)
		}
		time.Sleep(time.Hour)
	})
	if len(r.passes["/db/missing"]) != 4 || len(r.passes["/db/short"]) != 4 || len(r.passes["/db/odd"]) != 1 {
		t.Errorf("passes at %v", r.passes)
	}
}

func TestCatchUpNeedsNoEvent(t *testing.T) {
	play(t, `settle: 0, catch_up: "* * * * *", time_zone: UTC`, func(r *rig) {
		r.Changed("/db/a")
		time.Sleep(150 * time.Second)
	}).want(t, "/db/a", 0, 60000, 120000)
}

func TestAVanishedTableEndsItsPassAndMayComeBack(t *testing.T) {
	play(t, `settle: 0, catch_up: "* * * * *"`, func(r *rig) {
		r.pass = func(ctx context.Context, _ string) engine.Report {
			<-ctx.Done()
			time.Sleep(time.Second)
			return engine.Report{State: engine.Error, Err: ctx.Err()}
		}
		r.Changed("/db/a")
		time.Sleep(time.Second)
		r.Searched(nil)
		r.Changed("/db/a")
		time.Sleep(5 * time.Second)
		r.Searched(nil)
		time.Sleep(time.Hour)
	}).want(t, "/db/a", 0, 2000)
}

func TestAMisspeltColumnIsLoggedOnce(t *testing.T) {
	r := playConfig(t, `tables: [{path: /db, columns: {other: {}}}, {path: /db/a, columns: {digest: {}, digets: {}}}]`, func(r *rig) {
		r.pass = func(context.Context, string) engine.Report {
			return engine.Report{State: engine.Current, Columns: []engine.ColumnReport{{Name: "digest"}}}
		}
		r.Changed("/db/a")
		time.Sleep(time.Hour)
	})
	if log := r.log.String(); strings.Count(log, "WARN") != 1 || !strings.Contains(log, "column=digets") {
		t.Errorf("log:\n%s", log)
	}
}

func TestNamingATableBeatsItsExclusion(t *testing.T) {
	r := playConfig(t, `tables: [{path: /db, exclude: "*"}]`, func(*rig) {})
	if !r.include("/db/named") || r.include("/db/other") {
		t.Error("want only the named table")
	}
}

func TestOnlyADroppedTableLosesItsState(t *testing.T) {
	db := t.TempDir()
	if err := os.MkdirAll(db+"/excluded.lance/_versions", 0o700); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]int{"dropped.lance": 0, "excluded.lance": 1, "unmounted/t.lance": 1} {
		d, location := newDaemon(Options{StateDir: t.TempDir()}), filepath.Join(db, name)
		if err := state.Dir(d.StateDir).Save(location, state.NewCache()); err != nil {
			t.Fatal(err)
		}
		d.startEngine()
		d.changed(location, time.Now())
		d.keepOnly(nil)
		d.goroutines.Wait()
		if files, _ := os.ReadDir(d.StateDir); len(files) != want {
			t.Errorf("%s: %d state files, want %d", name, len(files), want)
		}
	}
}

func TestAPassStartsOnlyOnceItMayCommit(t *testing.T) {
	r := play(t, "settle: 0, commit_gap: 10s, catch_up: off", func(r *rig) {
		r.pass = func(context.Context, string) engine.Report {
			return engine.Report{State: engine.Current, Commits: int(min(r.pending.Swap(0), 1))}
		}
		appendRow := func(wantPending int64) {
			r.pending.Add(1)
			r.Changed("/db/a")
			time.Sleep(time.Second)
			r.metrics.update("/db/a", func(m *tableMetrics) {
				if got := m.columns["c"].pending; got != wantPending {
					t.Errorf("%d rows pending after %s, want %d", got, time.Since(r.start), wantPending)
				}
			})
		}
		appendRow(0)
		r.Changed("/db/a") // our own commit, which leaves nothing to wait with
		time.Sleep(time.Second)
		appendRow(1)
		appendRow(2)
		time.Sleep(26 * time.Second)

		r.held.Store(true)
		appendRow(1)
		appendRow(2)
		time.Sleep(holdPoll / 2)
		r.held.Store(false)
		time.Sleep(time.Hour)
	})
	r.want(t, "/db/a", 0, 1000, 10000, 32200)
	if log := r.log.String(); strings.Count(log, "the table is held") != 1 {
		t.Errorf("log:\n%s", log)
	}
}
