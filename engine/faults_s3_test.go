package engine

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/store"
	"lancekeeper/internal/store/s3test"
	"lancekeeper/internal/store/storetest"
	"lancekeeper/policy"
)

// A requestFault strikes at one request, and may go on for all that follow.
type requestFault struct {
	first, later s3test.Hook
	// named matches the error that a job may fail with. The reply to a HEAD has only a status.
	named string
}

func refusing(status int, code string) s3test.Hook {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		s3test.Refuse(w, r, status, code, "the fault")
	}
}

const (
	lostReply = "a lost reply"
	refusal   = "a refusal"
)

var requestFaults = map[string]requestFault{
	lostReply: {first: s3test.LoseReply},
	refusal:   {first: refusing(403, "AccessDenied"), named: ": 403 "},
	// To the bucket, this is a kill. The lost reply is not asked for again once another request has found the outage.
	"a lost reply and an outage": {s3test.LoseReply, refusing(500, "InternalError"), `: 500 |\bEOF\b`},
}

// bucketJob runs a faultJob on a copy of its table in a bucket. It signs for the
// local path, at which LanceDB judges what has become of the copy.
type bucketJob struct {
	*faultJob
	server *s3test.Server
}

const bucketTable = "s3://bucket/t.lance"

func newBucketJob(t *testing.T, name, home string) bucketJob {
	j := bucketJob{newFaultJob(t, name, filepath.Join(home, name)), s3test.Start()}
	t.Cleanup(j.server.Close)
	delete(j.first, hintFile) // a bucket with ordered listings has none
	j.request = Request{Table: bucketTable, Rules: policy.Rules{URL: j.path}}
	j.capture = func() storetest.Image {
		image := storetest.Image(j.server.Objects("t.lance/"))
		for name := range j.first {
			if strings.HasSuffix(name, "/") {
				image[name] = ""
			}
		}
		return image
	}
	return j
}

// begin puts the table back, and returns the engine of a new process.
func (j bucketJob) begin(hook s3test.Hook) *Engine {
	j.server.Clear("t.lance/")
	for name, data := range j.first {
		if !strings.HasSuffix(name, "/") {
			j.server.Put("t.lance/"+name, data)
		}
	}
	j.server.SetHook(hook)
	e, service := New(Options{Workers: 1}), j.server.Service()
	e.open = func(location string) (store.Store, error) { return service.At(location) }
	return e
}

var s3Jobs = flag.String("s3-jobs", "fill,blobs,harvest,update", "which of the faultJobs to run on S3")

func TestFaultsAtEveryS3Request(t *testing.T) {
	t.Parallel()
	home, jobs := t.TempDir(), strings.Split(*s3Jobs, ",")
	runFaultScript(t, "make", home, jobs...)
	for _, name := range jobs {
		t.Run(name, func(t *testing.T) {
			j := newBucketJob(t, name, home)
			if j.fault = "no fault"; j.run(t.Context(), j.begin(nil)) != nil {
				j.fatalf("the job fails")
			}
			requests := len(j.server.Requests())
			for kind := range requestFaults {
				for at := range requests {
					j.strike(kind, at)
				}
			}
			t.Logf("%d requests, %d faults, %d shapes for LanceDB", requests, j.recoveries, len(j.shapes))
		})
	}
	runFaultScript(t, "judge", home, jobs...)
}

func (j bucketJob) strike(kind string, at int) {
	var mu sync.Mutex
	requests := 0
	e := j.begin(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		mu.Lock()
		number := requests
		if requests++; number == at {
			j.fault = fmt.Sprintf("%s at request %d, %s", kind, at, s3test.Describe(r))
		}
		mu.Unlock()
		switch fault := requestFaults[kind]; {
		case number == at:
			fault.first(w, r, next)
		case number > at && fault.later != nil:
			fault.later(w, r, next)
		default:
			next.ServeHTTP(w, r)
		}
	})
	err := j.run(j.t.Context(), e)
	j.server.SetHook(nil)
	mu.Lock()
	defer mu.Unlock()
	if err != nil && (kind == lostReply || StateOf(err) != Error || !regexp.MustCompile(requestFaults[kind].named).MatchString(err.Error())) {
		j.fatalf("the job fails with %v", err)
	}
	left := j.inspect(j.capture(), err == nil)
	if j.isBackfill() && err != nil && !errors.Is(err, lance.ErrUnknownOutcome) && left.hasNewData {
		j.fatalf("it committed, but says %v", err)
	}
	if kind == lostReply && len(left.orphans) > 0 {
		j.fatalf("the pass did not remove %v", left.orphans)
	}
	// A transaction goes out beside its note, so an outage can leave one to Lance's cleanup.
	if orphans := slices.DeleteFunc(j.goOn(e, left), func(name string) bool {
		return kind != refusal && strings.HasPrefix(name, "_transactions/")
	}); len(orphans) > 0 {
		j.fatalf("%v are left", orphans)
	}
}

func isManifestPut(r *http.Request) bool {
	return strings.HasPrefix(s3test.Describe(r), "PUT t.lance/_versions/")
}

func TestS3RacesAtTheCommit(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	runFaultScript(t, "make", home, "fill")
	j := newBucketJob(t, "fill", home)

	j.fault = "a commit that lands after its pass has ended, and after a sweep"
	var late func()
	e := j.begin(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !isManifestPut(r) {
			next.ServeHTTP(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		held := r.Clone(t.Context())
		held.Body = io.NopCloser(bytes.NewReader(body))
		late = func() { next.ServeHTTP(httptest.NewRecorder(), held) }
		s3test.Refuse(w, r, http.StatusGatewayTimeout, "Timeout", "")
	})
	if err := j.run(t.Context(), e); !errors.Is(err, lance.ErrUnknownOutcome) {
		j.fatalf("got %v", err)
	}
	j.server.SetHook(nil)
	late()
	landed := j.inspect(j.capture(), false)
	if orphans := j.goOn(e, landed); !landed.hasNewData || len(orphans) > 0 {
		j.fatalf("%+v, and then %v are left", landed, orphans)
	}
	runFaultScript(t, "judge", home, "fill")

	j.fault = "a drop just before the commit"
	e = j.begin(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if isManifestPut(r) {
			j.server.Clear("t.lance/")
		}
		next.ServeHTTP(w, r)
	})
	if err, left := j.run(t.Context(), e), j.server.Objects(""); !errors.Is(err, lance.ErrNoTable) || len(left) > 0 {
		j.fatalf("got %v, and %v are left", err, slices.Collect(maps.Keys(left)))
	}
}
