package engine

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"lancekeeper/engine/internal/cluster"
	"lancekeeper/internal/ray"
	"lancekeeper/policy"
)

// mockRay is a Jobs API whose driver is a test's function, with real workers in this process.
type mockRay struct {
	*fixture
	server *httptest.Server

	mu      sync.Mutex
	drive   func(*mockJob) error
	next    ray.Job
	jobs    []*mockJob
	refusal int // the code with which it answers about jobs, if any
	drivers sync.WaitGroup
}

type mockJob struct {
	ray.Job
	mock    *mockRay
	stopped chan struct{}
	status  map[string]string
}

func newMockRay(t *testing.T) *mockRay {
	m := &mockRay{fixture: newFixture(t), drive: (*mockJob).runAll}
	m.engine.ray.Timing = cluster.Timing{Check: time.Millisecond, Renew: 30 * time.Millisecond, Expire: time.Minute, Silence: 20 * time.Millisecond}
	routes := http.NewServeMux()
	routes.HandleFunc("PUT /api/packages/gcs/{name}", func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		archive, _ := zip.NewReader(bytes.NewReader(body), int64(len(body)))
		job, _ := fs.ReadFile(archive, "job.json")
		m.next = ray.Job{}
		m.check(json.Unmarshal(job, &m.next))
	})
	routes.HandleFunc("GET /api/packages/gcs/{name}", http.NotFound)
	routes.HandleFunc("POST /api/jobs/{$}", func(w http.ResponseWriter, _ *http.Request) {
		m.startJob()
		fmt.Fprint(w, "{}")
	})
	routes.HandleFunc("POST /api/jobs/{id}/stop", func(http.ResponseWriter, *http.Request) { close(m.last().stopped) })
	routes.HandleFunc("GET /api/jobs/{id}", func(w http.ResponseWriter, _ *http.Request) {
		if m.refusal != 0 {
			w.WriteHeader(m.refusal)
		}
		m.check(json.NewEncoder(w).Encode(m.last().status))
	})
	m.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.locked(func() { routes.ServeHTTP(w, r) })
	}))
	t.Cleanup(m.drivers.Wait)
	t.Cleanup(m.server.Close)
	return m
}

func (m *mockRay) locked(do func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	do()
}

func (m *mockRay) check(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Error(err)
	}
}

func (m *mockRay) last() *mockJob { return m.jobs[len(m.jobs)-1] }

// startJob leaves later jobs to run all their tasks.
func (m *mockRay) startJob() {
	job, drive := &mockJob{m.next, m, make(chan struct{}), map[string]string{"status": "RUNNING"}}, m.drive
	m.jobs, m.drive = append(m.jobs, job), (*mockJob).runAll
	m.drivers.Go(func() {
		status := map[string]string{"status": "SUCCEEDED"}
		if err := drive(job); err != nil {
			status = map[string]string{"status": "FAILED", "message": err.Error()}
		}
		m.locked(func() { job.status = status })
	})
}

// config takes more keys of ray, and of the table's entry.
func (m *mockRay) config(ofRay, ofTable string) policy.Rules {
	return m.rules(fmt.Sprintf("ray: {address: %q, binary: lancekeeper, min_rows: 1, %s}\ntables: [{path: %q, commit_gap: 0, %s}]",
		m.server.URL, ofRay, m.path, ofTable))
}

// pass also wants the reason, of the table or a column, to hold some text.
func (m *mockRay) pass(ctx context.Context, rules policy.Rules, want State, reason string) Report {
	m.t.Helper()
	r := m.engine.CatchUp(ctx, Request{Table: m.path, Rules: rules})
	m.drivers.Wait()
	if r.State != want || !strings.Contains(fmt.Sprint(r), reason) {
		m.t.Fatalf("want %s with %q, got %+v", want, reason, r)
	}
	if left := m.files("_lancekeeper"); len(left) > 0 {
		m.t.Errorf("left %v", left)
	}
	return r
}

func (m *mockRay) ourFiles() []string {
	names, _ := filepath.Glob(filepath.Join(m.path, "data", "*-lk*"))
	return names
}

func (m *mockRay) waitUntil(condition func() bool) {
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			m.t.Error("the condition never held")
			return
		}
	}
}

func (m *mockRay) mailboxHas(pattern string) bool {
	names, _ := filepath.Glob(filepath.Join(m.path, "_lancekeeper", "*", pattern))
	return len(names) > 0
}

func (j *mockJob) newWorker() (*cluster.Worker, error) {
	w := &cluster.Worker{Log: slog.New(slog.DiscardHandler), Timing: j.mock.engine.ray.Timing, Open: j.mock.engine.open}
	j.mock.t.Cleanup(w.Close)
	return w, w.Handle(context.Background(), []byte(j.Header))
}

// run gives some tasks to a new worker.
func (j *mockJob) run(tasks ...int) error {
	w, err := j.newWorker()
	for _, task := range tasks {
		if err == nil {
			err = w.Handle(context.Background(), []byte(j.Tasks[task].Line))
		}
	}
	return err
}

func (j *mockJob) runAll() error {
	var all []int
	for task := range j.Tasks {
		all = append(all, task)
	}
	return j.run(all...)
}

// stage runs a task as a worker does that is killed before it can post the result.
func (j *mockJob) stage(task int) (*cluster.Worker, cluster.Result) {
	w, err := j.newWorker()
	j.mock.check(err)
	var decoded cluster.Task
	j.mock.check(json.Unmarshal([]byte(j.Tasks[task].Line), &decoded))
	result, err := w.Stage(context.Background(), decoded)
	j.mock.check(err)
	return w, result
}

func post(w *cluster.Worker, task int, result cluster.Result) error {
	data, _ := json.Marshal(result)
	return w.Box.Post(context.Background(), task, data)
}
