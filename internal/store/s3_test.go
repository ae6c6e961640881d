package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"lancekeeper/internal/store"
	"lancekeeper/internal/store/s3test"
	"lancekeeper/internal/store/storetest"
)

func newS3(t *testing.T) (*s3test.Server, *store.ObjectStore) {
	server := s3test.Start()
	t.Cleanup(server.Close)
	return server, tableOn(t, server.Service())
}

func tableOn(t *testing.T, service *store.S3Service) *store.ObjectStore {
	s, err := service.At("s3://bucket/t")
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// onRequests hooks the first n requests whose description starts so.
func onRequests(server *s3test.Server, start string, n int64, hook s3test.Hook) {
	var seen atomic.Int64
	server.SetHook(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasPrefix(s3test.Describe(r), start) && seen.Add(1) <= n {
			hook(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

func refusing(status int, code string) s3test.Hook {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) { s3test.Refuse(w, r, status, code, "no") }
}

func count(requests []string, start string) int {
	return len(slices.DeleteFunc(slices.Clone(requests), func(r string) bool { return !strings.HasPrefix(r, start) }))
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestS3(t *testing.T) {
	storetest.Suite(t, func(t *testing.T) store.Store { _, s := newS3(t); return s })
}

func TestS3WhenEachRequestIsThrottledOnce(t *testing.T) {
	storetest.Suite(t, func(t *testing.T) store.Store {
		server, s := newS3(t)
		// By its text, so that no request is refused at each of its attempts.
		refused := make(chan map[string]bool, 1)
		refused <- map[string]bool{}
		server.SetHook(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			seen, key := <-refused, r.Method+r.RequestURI+r.Header.Get("Range")
			again := seen[key]
			seen[key] = true
			if refused <- seen; again {
				next.ServeHTTP(w, r)
			} else {
				s3test.Refuse(w, r, http.StatusServiceUnavailable, "SlowDown", "")
			}
		})
		return s
	})
}

func TestS3ConditionalPut(t *testing.T) {
	const always = 1000
	for name, c := range map[string]struct {
		times  int64
		hook   s3test.Hook
		rival  bool
		want   error
		holds  string
		unsure bool
	}{
		"409 is tried again":        {times: 2, hook: refusing(409, "ConditionalRequestConflict"), holds: "ours"},
		"429 is tried again":        {times: 2, hook: refusing(429, "TooManyRequests"), holds: "ours"},
		"412 is lost":               {rival: true, want: fs.ErrExist, holds: "theirs"},
		"a lost reply to a win":     {times: 1, hook: s3test.LoseReply, holds: "ours"},
		"a lost reply to a loss":    {times: 1, hook: s3test.LoseReply, rival: true, want: fs.ErrExist, holds: "theirs"},
		"no reply at all":           {times: always, hook: s3test.LoseReply, want: store.ErrMayLand, holds: "ours", unsure: true},
		"500 leaves it open":        {times: always, hook: refusing(500, "InternalError"), want: store.ErrMayLand, unsure: true},
		"403 is no cause for doubt": {times: 1, hook: refusing(403, "AccessDenied"), want: fs.ErrPermission},
	} {
		t.Run(name, func(t *testing.T) {
			server, s := newS3(t)
			if c.rival {
				server.Put("t/m", "theirs")
			}
			onRequests(server, "PUT t/m", c.times, c.hook)
			err := s.PutIfAbsent(t.Context(), "m", []byte("ours"))
			if got := server.Objects("t/")["m"]; !errors.Is(err, c.want) || errors.Is(err, store.ErrMayLand) != c.unsure || got != c.holds {
				t.Errorf("got %v, and the object holds %q", err, got)
			}
		})
	}
}

func TestS3ChecksTheConditionOnceForABucket(t *testing.T) {
	server, _ := newS3(t)
	service := server.Service()
	for _, name := range []string{"a", "b"} {
		if err := tableOn(t, service).PutIfAbsent(t.Context(), name, nil); err != nil {
			t.Fatal(err)
		}
	}
	if requests := server.Requests(); count(requests, "PUT t/_lancekeeper/") != 2 || len(server.Objects("")) != 2 {
		t.Errorf("the requests were %v", requests)
	}
}

func TestS3WritesNothingWhereTheConditionIsNotHonoured(t *testing.T) {
	for name, hook := range map[string]s3test.Hook{
		"ignored": func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			r.Header.Del("If-None-Match")
			next.ServeHTTP(w, r)
		},
		"not implemented": refusing(501, "NotImplemented"),
	} {
		server, s := newS3(t)
		onRequests(server, "PUT", 1000, hook)
		for _, err := range []error{
			s.PutIfAbsent(t.Context(), "m", nil),
			store.WriteAll(t.Context(), s, "_transactions/a", nil),
			store.WriteAll(t.Context(), s, "data/a", make([]byte, 6<<20)),
		} {
			if !errors.Is(err, store.ErrScheme) || !strings.Contains(err.Error(), "If-None-Match") {
				t.Errorf("%s: %v", name, err)
			}
		}
		if left := server.Objects(""); len(left) > 0 {
			t.Errorf("%s: it wrote %v", name, slices.Collect(maps.Keys(left)))
		}
	}
}

func uploads(t *testing.T, server *s3test.Server) int {
	reply, err := server.Client().Get(server.URL + "/bucket?uploads")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = reply.Body.Close() }()
	text, _ := io.ReadAll(reply.Body)
	return strings.Count(string(text), "<UploadId>")
}

func TestS3Multipart(t *testing.T) {
	data := noise(11 << 20)
	completing := func(hook s3test.Hook) s3test.Hook {
		var done atomic.Bool
		return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.URL.Query().Has("uploadId") && !done.Swap(true) {
				hook(w, r, next)
			} else {
				next.ServeHTTP(w, r)
			}
		}
	}
	for name, c := range map[string]struct {
		request string
		times   int64
		hook    s3test.Hook
		want    error
	}{
		"sound":                     {},
		"a part's reply is lost":    {"PUT-UPLOAD", 1, s3test.LoseReply, nil},
		"the last reply is lost":    {"POST-UPLOAD", 9, completing(s3test.LoseReply), nil},
		"a part is refused":         {"PUT-UPLOAD", 1, refusing(403, "AccessDenied"), fs.ErrPermission},
		"the completion is refused": {"POST-UPLOAD", 9, completing(refusing(403, "AccessDenied")), fs.ErrPermission},
	} {
		t.Run(name, func(t *testing.T) {
			server, s := newS3(t)
			onRequests(server, c.request, c.times, c.hook)
			err := store.WriteAll(t.Context(), s, "f", data)
			got, exists := server.Objects("t/")["f"]
			if !errors.Is(err, c.want) || exists != (c.want == nil) || exists && got != string(data) {
				t.Errorf("got %v and %d bytes", err, len(got))
			}
			if parts := count(server.Requests(), "PUT-UPLOAD"); c.hook == nil && parts != 3 {
				t.Errorf("%d parts", parts)
			}
			if n := uploads(t, server); n > 0 {
				t.Errorf("%d uploads were not aborted", n)
			}
		})
	}
}

func TestS3CoalescesThePlannedRangesAndSkipsTheRest(t *testing.T) {
	server, s := newS3(t)
	data := noise(12 << 20)
	server.Put("t/f", string(data))
	// Two runs of pages with small gaps, and another column's 6 MiB between them.
	var pages []store.Range
	for _, first := range []int64{0, 8 << 20} {
		for start := first; start < first+2<<20; start += 32 << 10 {
			pages = append(pages, store.Range{Start: start, End: start + 30<<10})
		}
	}
	f, err := s.Open(t.Context(), "f")
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	// The first chunk is answered only once another has been asked for beside it.
	another, arrived := make(chan struct{}), atomic.Bool{}
	server.SetHook(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasPrefix(r.Header.Get("Range"), "bytes=0-") {
			<-another
		} else if !arrived.Swap(true) {
			close(another)
		}
		next.ServeHTTP(w, r)
	})
	server.Requests()
	column := f.(store.Planner).Plan(slices.Clone(pages))
	for _, page := range pages {
		got := make([]byte, page.End-page.Start)
		if _, err := column.ReadAt(got, page.Start); err != nil || !bytes.Equal(got, data[page.Start:page.End]) {
			t.Fatalf("the page at %d is wrong: %v", page.Start, err)
		}
	}
	if requests := server.Requests(); len(requests) > 4 {
		t.Errorf("%d requests for 4 MiB in %d pages", len(requests), len(pages))
	}
}

func TestS3ReadsAnyRangeWithOrWithoutAPlan(t *testing.T) {
	server, s := newS3(t)
	s.Buffers = &store.Buffers{Most: 2 << 20}
	data := noise(7<<20 + 3)
	server.Put("t/f", string(data))
	onRequests(server, "GET", 3, s3test.LoseReply)
	f, err := s.Open(t.Context(), "f")
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	readers := []io.ReaderAt{f, f.(store.Planner).Plan([]store.Range{{Start: 5 << 20, End: 9 << 20}, {Start: 100, End: 3 << 20}})}
	rng := rand.New(rand.NewPCG(1, 2))
	for i := range 200 {
		offset, size := rng.Int64N(int64(len(data))+100), rng.IntN(1<<rng.IntN(23))+1
		got, want := make([]byte, size), make([]byte, size)
		n, err := readers[i%2].ReadAt(got, offset)
		wantN, wantErr := bytes.NewReader(data).ReadAt(want, offset)
		if n != wantN || !errors.Is(err, wantErr) || !bytes.Equal(got, want) {
			t.Fatalf("%d bytes at %d: %d, %v", size, offset, n, err)
		}
	}
}

func TestS3ListsPageByPage(t *testing.T) {
	server, s := newS3(t)
	for i := range 1100 {
		server.Put(fmt.Sprintf("t/d/%04d", i), "")
		server.Put(fmt.Sprintf("t/d/%04d.lance/a", i), "")
	}
	server.Put("t/d/", "") // a console's mark of a folder
	entries, err := s.List(t.Context(), "d")
	folders := len(slices.DeleteFunc(slices.Clone(entries), func(e store.Entry) bool { return !e.IsDir }))
	if requests := server.Requests(); err != nil || len(entries) != 2200 || folders != 1100 || len(requests) != 3 {
		t.Errorf("%d entries with %d folders in %d requests: %v", len(entries), folders, len(requests), err)
	}
}

func TestS3ErrorsHoldNoSecret(t *testing.T) {
	server, s := newS3(t)
	server.SetHook(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		s3test.Refuse(w, r, 403, "InvalidToken", r.Header.Get("X-Amz-Security-Token")+" goes with "+s3test.SecretKey)
	})
	_, err := s.Open(t.Context(), "f")
	if want := "reading s3://bucket/t/f: 403 InvalidToken: [secret] goes with [secret]"; fmt.Sprint(err) != want {
		t.Errorf("got %v", err)
	}
	for _, location := range []string{"s3://key:hush@bucket/t", "s3://bucket/t?secret=hush", "s3://key:hush/more@bucket/t"} {
		if _, err := store.Resolve(location, ""); err == nil || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: %v", location, err)
		}
	}
}

func TestS3AMissingBucketIsNoMissingFile(t *testing.T) {
	server, _ := newS3(t)
	s, _ := server.Service().At("s3://other/t")
	if _, err := s.List(t.Context(), "."); err == nil || errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "NoSuchBucket") {
		t.Errorf("got %v", err)
	}
}

func TestS3FollowsABucketToItsRegion(t *testing.T) {
	server, s := newS3(t)
	server.SetHook(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.Contains(r.Header.Get("Authorization"), "/eu-north-1/") {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("X-Amz-Bucket-Region", "eu-north-1")
		s3test.Refuse(w, r, 301, "PermanentRedirect", "")
	})
	if _, err := s.List(t.Context(), "."); err != nil {
		t.Error(err)
	}
}
