package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"lancekeeper/internal/judge"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/store"
	"lancekeeper/internal/store/storetest"
)

// The jobs' tables and right values are in testdata/faults.py.
var faultJobs = []string{"fill", "recompute", "blobs", "harvest", "evict", "add", "update"}

// syncCall is an fsync inside one of the store's calls.
const syncCall storetest.Op = "sync"

type storeHook func(op storetest.Op, name string, call func() error) error

// A storeFault strikes at one call. first is true for that one, and false for
// all that follow it.
type storeFault func(first bool, op storetest.Op, call func() error) error

func needsSpace(op storetest.Op) bool {
	return slices.Contains([]storetest.Op{storetest.Create, storetest.Write, storetest.Finish, storetest.Put, storetest.Hint, syncCall}, op)
}

func failIf(fails bool, errno syscall.Errno, call func() error) error {
	if fails {
		return errno
	}
	return call()
}

var namesFault = regexp.MustCompile("input/output error|no space left|read-only file system")

func loseReply(call func() error) error { _ = call(); return syscall.EIO }

var storeFaults = map[string]storeFault{
	"a failure": func(first bool, _ storetest.Op, call func() error) error { return failIf(first, syscall.EIO, call) },
	"a lost reply": func(first bool, _ storetest.Op, call func() error) error {
		if first {
			return loseReply(call)
		}
		return call()
	},
	"a lost reply and an outage": func(first bool, _ storetest.Op, call func() error) error {
		if first {
			return loseReply(call)
		}
		return syscall.EIO
	},
	"a full disk": func(_ bool, op storetest.Op, call func() error) error {
		return failIf(needsSpace(op), syscall.ENOSPC, call)
	},
	"a read-only table": func(_ bool, op storetest.Op, call func() error) error {
		return failIf(needsSpace(op) || op == storetest.Remove, syscall.EROFS, call)
	},
}

// TestFaultsAtEveryStorageCall checks each outcome itself, and has LanceDB
// judge one table of every shape that turns up.
func TestFaultsAtEveryStorageCall(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	runFaultScript(t, "make", home, faultJobs...)
	for _, name := range faultJobs {
		t.Run(name, func(t *testing.T) {
			j := newFaultJob(t, name, filepath.Join(home, name))
			defer j.restore(j.first)
			calls := j.crashAtEveryCall()
			for kind, fault := range storeFaults {
				for at, op := range calls {
					// To a read, a full or read-only disk makes no difference.
					if needsSpace(op) || kind != "a full disk" && kind != "a read-only table" {
						j.strike(kind, fault, at)
					}
				}
			}
			t.Logf("%d calls, %d faults and crashes, %d shapes for LanceDB", len(calls), j.recoveries, len(j.shapes))
		})
	}
	runFaultScript(t, "judge", home, faultJobs...)
}

func runFaultScript(t *testing.T, action, home string, jobs ...string) {
	script, err := os.ReadFile("testdata/faults.py")
	if err != nil {
		t.Fatal(err)
	}
	judge.Run(t, judge.LanceDB40, string(script), append([]string{action, home}, jobs...)...)
}

// faultJob runs one job again and again, on the real Local store.
type faultJob struct {
	t          *testing.T
	name, home string
	path       string
	request    Request
	capture    func() storetest.Image
	first      storetest.Image
	fault      string // the one being tried
	shapes     map[string]bool
	recoveries int
}

func newFaultJob(t *testing.T, name, home string) *faultJob {
	path := filepath.Join(home, "t.lance")
	capture := func() storetest.Image { return storetest.Capture(path) }
	return &faultJob{t: t, name: name, home: home, path: path, request: Request{Table: path}, capture: capture, first: capture(), shapes: map[string]bool{}}
}

func (j *faultJob) fatalf(format string, args ...any) {
	j.t.Helper()
	j.t.Fatalf("after %s: %s", j.fault, fmt.Sprintf(format, args...))
}

func (j *faultJob) restore(image storetest.Image) {
	if err := image.Restore(j.path); err != nil {
		j.t.Fatal(err)
	}
}

func noHook(_ storetest.Op, _ string, call func() error) error { return call() }

func noSync(*os.File) error { return nil }

func hook(e *Engine, around storeHook, sync func(*os.File) error) *Engine {
	e.open = func(location string) (store.Store, error) {
		local := store.NewLocal(location)
		local.Sync = func(f *os.File) error { return around(syncCall, f.Name(), func() error { return sync(f) }) }
		return storetest.Hooked{Store: local, Around: around}, nil
	}
	return e
}

func (j *faultJob) isBackfill() bool { return j.name == "add" || j.name == "update" }

// run returns no error only if the job is done.
func (j *faultJob) run(ctx context.Context, e *Engine) error {
	if j.isBackfill() {
		_, err := e.Backfill(ctx, Backfill{Request: j.request, From: filepath.Join(j.home, "source.parquet"), Key: "id", Update: j.name == "update"})
		return err
	}
	r := e.CatchUp(ctx, j.request)
	if r.State != Current && r.State != Error {
		j.fatalf("a fault that passes made the table %s: %+v", r.State, r)
	}
	return r.Err
}

// strike runs the job with a fault at one call. The same engine then finishes
// it, with whatever it remembers.
func (j *faultJob) strike(kind string, fault storeFault, at int) {
	j.restore(j.first)
	var mu sync.Mutex
	calls := 0
	e := hook(New(Options{Workers: 1}), func(op storetest.Op, name string, call func() error) error {
		mu.Lock()
		number := calls
		if calls++; number == at {
			j.fault = fmt.Sprintf("%s at call %d, %s %s", kind, at, op, name)
		}
		mu.Unlock()
		if number < at {
			return call()
		}
		return fault(number == at, op, call)
	}, noSync)
	err := j.run(j.t.Context(), e)
	if err != nil && (!namesFault.MatchString(err.Error()) || StateOf(err) != Error) {
		j.fatalf("the error is not the fault: %v", err)
	}
	left := j.inspect(storetest.Capture(j.path), err == nil)
	if j.isBackfill() && err != nil && !errors.Is(err, lance.ErrUnknownOutcome) && left.hasNewData {
		j.fatalf("it committed, but says %v", err)
	}
	if (kind == "a failure" || kind == "a full disk") && len(left.orphans) > 0 {
		j.fatalf("the pass did not remove %v", left.orphans)
	}
	j.finish(e, left, true)
}

// crashAtEveryCall runs the job once, and then goes on from all that a kill or
// a power loss would have left before and after each call. It returns the calls.
func (j *faultJob) crashAtEveryCall() (calls []storetest.Op) {
	disk, err := storetest.NewDisk(j.path)
	if err != nil {
		j.t.Fatal(err)
	}
	defer disk.Close()
	type crash struct {
		fault string
		image storetest.Image
	}
	var crashes []crash
	var mu sync.Mutex
	record := func(when string) {
		mu.Lock()
		defer mu.Unlock()
		for kind, image := range map[string]storetest.Image{
			"a kill":       storetest.Capture(j.path),
			"a power loss": disk.AfterPowerLoss(func(string) bool { return false }),
			"a power loss that keeps the names of manifests": disk.AfterPowerLoss(func(folder string) bool { return folder == lance.VersionsDir }),
			"a power loss that keeps all names":              disk.AfterPowerLoss(func(string) bool { return true }),
		} {
			if !slices.ContainsFunc(crashes, func(c crash) bool { return maps.Equal(c.image, image) }) {
				crashes = append(crashes, crash{kind + " " + when, image})
			}
		}
	}
	// One call at a time, so that an image is of one moment. A sync lies inside another call.
	var oneAtATime sync.Mutex
	e := hook(New(Options{Workers: 1}), func(op storetest.Op, name string, call func() error) error {
		if op != syncCall {
			oneAtATime.Lock()
			defer oneAtATime.Unlock()
		}
		mu.Lock()
		calls = append(calls, op)
		mu.Unlock()
		if op == syncCall {
			record("before the sync of " + name)
		}
		if needsSpace(op) || op == storetest.Remove {
			defer record(fmt.Sprintf("after %s %s", op, name))
		}
		return call()
	}, disk.Sync)
	if j.fault = "no fault"; j.run(j.t.Context(), e) != nil {
		j.fatalf("the job fails")
	}
	whole := j.inspect(storetest.Capture(j.path), true)
	j.fault = "a power loss once the job is done"
	if synced := j.inspect(disk.AfterPowerLoss(func(string) bool { return false }), true); synced.versions != whole.versions {
		j.fatalf("%d of its %d versions are left", synced.versions, whole.versions)
	}
	for _, c := range crashes {
		j.fault = c.fault
		j.restore(c.image)
		// A journal is not synced, so a power loss leaves files to Lance's cleanup.
		j.finish(New(Options{Workers: 1}), j.inspect(c.image, false), strings.HasPrefix(c.fault, "a kill"))
	}
	return calls
}

// finish runs the next pass, without faults.
func (j *faultJob) finish(e *Engine, before tableFacts, wantTidy bool) {
	if orphans := j.goOn(hook(e, noHook, noSync), before); wantTidy && len(orphans) > 0 {
		j.fatalf("%v are left", orphans)
	}
}

func (j *faultJob) goOn(e *Engine, before tableFacts) (orphans []string) {
	j.recoveries++
	if j.name == "add" && before.hasNewData { // the column cannot be added twice
		if r := e.CatchUp(j.t.Context(), j.request); r.State != Current {
			j.fatalf("the next pass: %+v", r)
		}
	} else if err := j.run(j.t.Context(), e); err != nil {
		j.fatalf("the next pass: %v", err)
	}
	j.fault += ", and the next pass"
	return j.inspect(j.capture(), true).orphans
}
