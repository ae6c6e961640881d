package daemon

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"lancekeeper/engine"
	"lancekeeper/internal/judge"
	"lancekeeper/policy"
)

const tablesPrelude = `
import sys, time, lancedb, pyarrow as pa
db = lancedb.connect(sys.argv[1])
def rows(first, count): return pa.table({"x": pa.array(range(first, first + count), pa.int64())})
names = ["a", "b", "c"]
`

const makeTables = tablesPrelude + `
for name in names:
    t = db.create_table(name, rows(0, 300))
    t.add(rows(300, 300))
    t.add_columns(computed={"doubled": "x * 2", "next": "doubled + 1"})
open(sys.argv[1] + "/functions.py", "w").write("def negate(x): return [-v for v in x.to_pylist()]")
print(sys.executable)`

const writeTables = tablesPrelude + `
for i in range(3):
    for t in map(db.open_table, names):
        t.add(rows(1000 + i, 5))
        t.update(f"x = {i}", values={"x": 77})
        t.delete(f"x = {300 + i}")`

const awaitTables = tablesPrelude + `
def is_right(name):
    t = db.open_table(name)
    right = "doubled = x * 2 AND next = doubled + 1 AND negated = -next"
    return "negated" in t.schema.names and t.count_rows(right) == t.count_rows() and t.list_indices()
deadline = time.monotonic() + 120
while not all(map(is_right, names)):
    assert time.monotonic() < deadline, "the tables never became right"
    time.sleep(0.05)`

const wholeConfig = `
workers: %d
poll: 1s
defaults: {settle: 0s, commit_gap: 0s, index_gap: 0s, give_way: 50ms}
tables:
  - path: .
    zone_maps: [doubled]
    columns:
      negated:
        function: {python: "functions.py:negate", interpreter: %q, inputs: [next], type: int64, concurrency: 2}
`

// addressLog passes on the address that the daemon says it listens on.
type addressLog struct {
	io.Writer
	address chan string
}

func (l addressLog) Write(line []byte) (int, error) {
	if _, address, found := strings.Cut(string(line), "msg=listening address="); found {
		l.address <- strings.TrimSpace(address)
	}
	return l.Writer.Write(line)
}

// Nothing is played here, so that the race detector and the leak check see the
// real watcher, engine, workers and listener at work together.
func TestAllPartsAtOnce(t *testing.T) {
	db := t.TempDir()
	python := strings.TrimSpace(judge.Run(t, judge.LanceDB40, makeTables, db))
	// Each load changes the workers, so a reload replaces the engine in mid-pass.
	workers := 2
	load := func() (*policy.Config, error) {
		workers++
		file := filepath.Join(db, "config.yaml")
		if err := os.WriteFile(file, fmt.Appendf(nil, wholeConfig, workers, python), 0o600); err != nil {
			return nil, err
		}
		return policy.Load(file)
	}
	config, err := load()
	if err != nil {
		t.Fatal(err)
	}

	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	stop := func() { cancel(); running.Wait() }
	defer stop()
	log, reload := addressLog{t.Output(), make(chan string, 1)}, make(chan os.Signal, 1)
	var scrapes atomic.Int64
	running.Go(func() {
		if err := Run(ctx, Options{
			Config: config, StateDir: t.TempDir(), Listen: "127.0.0.1:0", Reload: reload, Load: load,
			Log: slog.New(slog.NewTextHandler(log, nil)),
			Passed: func(r engine.Report) {
				if r.Err != nil && ctx.Err() == nil {
					t.Errorf("%s: %v", r.Table, r.Err)
				}
			},
		}); err != nil {
			t.Error(err)
		}
	})
	running.Go(func() {
		select {
		case address := <-log.address:
			scrape(ctx, "http://"+address+"/metrics", &scrapes)
		case <-ctx.Done():
		}
	})

	judge.Run(t, judge.LanceDB40, writeTables, db)
	reload <- syscall.SIGHUP
	judge.Run(t, judge.LanceDB40, writeTables, db)
	judge.Run(t, judge.LanceDB40, awaitTables, db)
	judge.Run(t, judge.LanceDB40, writeTables, db) // work to be stopped in
	stop()
	if workers != 4 || scrapes.Load() == 0 {
		t.Errorf("%d reloads and %d scrapes", workers-3, scrapes.Load())
	}
}

func scrape(ctx context.Context, url string, succeeded *atomic.Int64) {
	client := &http.Client{Transport: &http.Transport{}}
	defer client.CloseIdleConnections()
	for request, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil); ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		if reply, err := client.Do(request); err == nil {
			if _, err := io.Copy(io.Discard, reply.Body); err == nil && reply.StatusCode == http.StatusOK {
				succeeded.Add(1)
			}
			_ = reply.Body.Close()
		}
	}
}
