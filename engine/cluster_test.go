package engine

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"lancekeeper/engine/internal/cluster"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/ray"
)

const filledA, filledB = "[2, 4, 6, 8]", "[3, 5, 7, 9]"

func TestRayTaskRunTwiceIsCommittedOnce(t *testing.T) {
	m := newMockRay(t)
	m.engine.group.Fragments = 1
	m.drive = func(j *mockJob) error {
		j.stage(0)
		late, result := j.stage(0)
		versions := len(m.files("_versions"))
		m.check(j.run(0))
		// Results are committed as they arrive: the job has not ended.
		m.waitUntil(func() bool { return len(m.files("_versions")) > versions+1 })
		m.check(post(late, 0, result))
		return j.run(1)
	}
	r := m.pass(t.Context(), m.config("", ""), Current, "")
	if want := (Work{RowsComputed: 4, RowsWritten: 4, FragmentsWritten: 2}); r.Columns[0].Work != want || len(m.ourFiles()) != 2 || len(m.jobs) != 1 {
		t.Errorf("%+v, files %v, %d jobs", r.Columns[0].Work, m.ourFiles(), len(m.jobs))
	}
	m.wantSettled(filledA, filledB)
}

func TestRayJobThatBreaksOffKeepsItsResults(t *testing.T) {
	refuse := func(code int) func(*mockJob) error {
		return func(j *mockJob) error {
			j.mock.locked(func() { j.mock.refusal = code })
			return nil
		}
	}
	for reason, end := range map[string]func(*mockJob) error{
		"failed: the node is gone":      func(*mockJob) error { return errors.New("the node is gone") },
		"only 1 of its 2 tasks":         func(*mockJob) error { return nil },
		"no longer knows it":            refuse(http.StatusNotFound),
		"answered 503 Service Unavaila": refuse(http.StatusServiceUnavailable),
	} {
		t.Run(reason, func(t *testing.T) {
			m := newMockRay(t)
			m.drive = func(j *mockJob) error {
				j.stage(1)
				m.check(j.run(0))
				return end(j)
			}
			if r := m.pass(t.Context(), m.config("", ""), Error, reason); r.Columns[0].RowsWritten != 2 || len(m.ourFiles()) != 1 {
				t.Errorf("%+v, files %v", r, m.ourFiles())
			}
			m.locked(func() { m.refusal = 0 })
			if m.pass(t.Context(), m.config("", ""), Current, ""); len(m.last().Tasks) != 1 {
				t.Errorf("the next job has %d tasks", len(m.last().Tasks))
			}
			m.wantSettled(filledA, filledB)
		})
	}
}

func TestRayUnreachable(t *testing.T) {
	m := newMockRay(t)
	m.server.Config.Handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	if r := m.pass(t.Context(), m.config("", ""), Error, "cannot reach the Ray cluster at "+m.server.URL); r.Commits > 0 {
		t.Errorf("%+v", r)
	}
	// A smaller backlog does not need it.
	m.pass(t.Context(), m.config("", "columns: {a: {ray: {min_rows: 5}}, b: {ray: {min_rows: 5}}}"), Current, "")
	m.wantSettled(filledA, filledB)
}

func TestRayJobStopsWithItsPass(t *testing.T) {
	m := newMockRay(t)
	ctx, stop := context.WithCancel(t.Context())
	m.drive = func(j *mockJob) error {
		survivor, _ := j.stage(1)
		m.check(j.run(0))
		stop()
		<-j.stopped
		err := survivor.Handle(t.Context(), []byte(j.Tasks[1].Line))
		if _, createErr := survivor.Target.Store.Create(t.Context(), "data/late-lk.lance"); !errors.As(err, &ray.PermanentError{}) || createErr == nil {
			t.Errorf("a worker that outlives the job goes on: %v, %v", err, createErr)
		}
		return err
	}
	if r := m.pass(ctx, m.config("", ""), Error, "interrupted"); r.Commits > 0 || len(m.ourFiles()) > 0 {
		t.Errorf("%+v, files %v", r, m.ourFiles())
	}
}

func TestRayResultsThatWritersHaveSuperseded(t *testing.T) {
	m := newMockRay(t)
	m.drive = func(j *mockJob) error {
		w, stale := j.stage(0)
		m.lancedb(`
import lance
lance.dataset(sys.argv[1] + "/t.lance").merge_insert("id").when_matched_update_all().execute(pa.table({"id": [1, 2, 3, 4], "x": [10, 2, 30, 4]}))
t.checkout_latest(); t.optimize(); cleanup()`)
		return errors.Join(post(w, 0, stale), j.run(1))
	}
	if r := m.pass(t.Context(), m.config("", ""), Current, ""); r.RowsWasted != 4 || len(m.jobs) != 2 {
		t.Errorf("%+v, %d jobs", r, len(m.jobs))
	}
	m.wantSettled("[20, 4, 60, 8]", "[21, 5, 61, 9]")
}

func TestRayCommitsNothingOfAColumnThatStops(t *testing.T) {
	m := newMockRay(t)
	m.lancedb(`t.add_columns(computed={"c": "10 / (x - 4)"})`)
	r := m.pass(t.Context(), m.config("", "on_error: stop"), Blocked, "on_error is stop")
	if c := r.Columns[2]; c.RowsWritten > 0 || len(c.Failures) != 1 || c.Failures[0].Address != 1<<32+1 {
		t.Errorf("%+v", c)
	}
	if got := m.lancedb(`print(t.to_arrow()["c"].null_count, t.to_arrow()["b"].to_pylist())`); got != "4 "+filledB || len(m.ourFiles()) != 2 {
		t.Errorf("LanceDB reads %s; files %v", got, m.ourFiles())
	}
}

func TestRayRefusals(t *testing.T) {
	m := newMockRay(t)
	edited := func(old, new string) func(*mockJob) error {
		return func(j *mockJob) error {
			j.Header = strings.Replace(j.Header, old, new, 1)
			err := j.runAll()
			if !errors.As(err, &ray.PermanentError{}) {
				t.Errorf("Ray would try again after %v", err)
			}
			return err
		}
	}
	damaged := func(damage func(*cluster.Result)) func(*mockJob) error {
		return func(j *mockJob) error {
			w, result := j.stage(0)
			damage(&result)
			return post(w, 0, result)
		}
	}
	theirs := filepath.Base(m.files("data")[0])
	theirFile, _ := proto.Marshal(&pb.DataFile{Path: theirs, Fields: []int32{3, 4}})
	for _, c := range []struct {
		reason string
		drive  func(*mockJob) error
	}{
		{"but the job is for 9", edited(`"build":"`, `"build":"9`)},
		{"install that one", edited(`"format":1`, `"format":2`)},
		{"on shared storage", edited("t.lance", "elsewhere.lance")},
		{"not that of its task", damaged(func(r *cluster.Result) { r.Format++ })},
		{"not that of its task", damaged(func(r *cluster.Result) { r.File = theirFile })},
		{"not that of its task", damaged(func(r *cluster.Result) { r.File = []byte{0xff} })},
		{"not that of its task", damaged(func(r *cluster.Result) { r.Columns = r.Columns[:1] })},
		{"not that of its task", damaged(func(r *cluster.Result) { r.Columns[0].Entry.Basis = "other" })},
		{"not that of its task", damaged(func(r *cluster.Result) { r.GaveUp = &cluster.Failure{} })},
	} {
		m.locked(func() { m.drive = c.drive })
		if r := m.pass(t.Context(), m.config("", ""), Error, c.reason); r.Commits > 0 || len(m.files("data")) != 2 {
			t.Errorf("%+v, files %v", r, m.files("data"))
		}
	}
}

func TestRayFunctions(t *testing.T) {
	m := newMockRay(t)
	source := filepath.Join(t.TempDir(), "f.py")
	m.check(os.WriteFile(source, []byte("old"), 0o600))
	columns := func(more string) string {
		return fmt.Sprintf("columns: {a: {ray: {cpus: 2, gpus: 0.5}}, f: {ray: {gpus: 1}, function: {python: '%s:f', interpreter: ./absent, inputs: [x], type: int64, %s}}}", source, more)
	}
	m.drive = func(j *mockJob) error {
		if task := j.Tasks[0]; task.CPUs != 2 || task.GPUs != 2 || !strings.Contains(j.Header, `"dir":"/"`) {
			t.Errorf("%+v", j.Job)
		}
		m.check(os.WriteFile(source, []byte("new"), 0o600))
		return j.runAll()
	}
	m.pass(t.Context(), m.config("function_dir: /", columns("")), Error, "f.py is another version")

	// An outage blocks its column alone.
	r := m.pass(t.Context(), m.config("", columns("")), Blocked, "(on Ray)")
	if f := r.Columns[2]; !strings.HasPrefix(f.Reason, "its function does not start") || r.Columns[1].RowsWritten != 4 {
		t.Errorf("%+v", r)
	}
	jobs := len(m.jobs)
	if m.pass(t.Context(), m.config("", columns("rate_limit: 5/s")), Blocked, "does not start"); len(m.jobs) != jobs {
		t.Error("a function with a rate limit went to Ray")
	}
}

func TestRayJobMakesWayForNewerRows(t *testing.T) {
	m := newMockRay(t)
	m.drive = func(j *mockJob) error {
		m.check(j.run(0))
		m.lancedb("t.add(rows(5))")
		m.waitUntil(func() bool { return m.mailboxHas("closing") })
		return j.run(1)
	}
	if r := m.pass(t.Context(), m.config("replan_every: 1ms", ""), Current, ""); r.Columns[0].RowsComputed != 5 || len(m.last().Tasks) != 2 || len(m.jobs) != 2 {
		t.Errorf("%+v, %d jobs", r, len(m.jobs))
	}
	m.wantSettled("[2, 4, 6, 8, 10]", "[3, 5, 7, 9, 11]")
}

func TestRayWorkerGivesUpOnASilentOwner(t *testing.T) {
	m := newMockRay(t)
	m.engine.ray.Timing.Renew = time.Hour
	m.drive = func(j *mockJob) error {
		w, _ := j.stage(0)
		w.Timing.Expire = 0
		return w.Handle(t.Context(), []byte(j.Tasks[1].Line))
	}
	if m.pass(t.Context(), m.config("", ""), Error, "has not been heard of"); len(m.ourFiles()) > 0 {
		t.Errorf("left %v", m.ourFiles())
	}
}

func TestRayLeftoversOfOtherProcesses(t *testing.T) {
	m := newMockRay(t)
	write := func(name, text string) {
		path := filepath.Join(m.path, name)
		m.check(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)))
	}
	mailbox := func(tag string, age time.Duration) string {
		lease := fmt.Sprintf("_lancekeeper/%s.job1/%d.lease", tag, time.Now().Add(-age).UnixMilli())
		write(lease, "")
		write(filepath.Dir(lease)+"/0.result", "{}")
		write("data/0000000000000000"+tag+"-lk.lance", "")
		write("data/0000000000000000"+tag+"-lk/"+strings.Repeat("1", 32)+".blob", "")
		return lease
	}
	const dead, unseen, alive = "dddddddddddddddd", "eeeeeeeeeeeeeeee", "aaaaaaaaaaaaaaaa"
	write("_lancekeeper/x.journal", "lancekeeper-journal 1 "+bootID(t)+"\n1 "+mailbox(dead, 0)+"\n")
	mailbox(unseen, 2*time.Hour)
	mailbox(alive, time.Minute)
	m.engine.CatchUp(t.Context(), Request{Table: m.path, Rules: m.config("", "")})
	// Only an owner that is known to be gone cannot commit its files any more.
	if boxes, files := fmt.Sprint(m.files("_lancekeeper")), fmt.Sprint(m.files("data")); boxes != "["+alive+".job1]" ||
		strings.Contains(files, dead) || strings.Count(files, unseen) != 2 || strings.Count(files, alive) != 2 {
		t.Errorf("mailboxes %s, files %s", boxes, files)
	}
}

func bootID(t *testing.T) string {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(id))
}
