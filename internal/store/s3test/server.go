// Package s3test runs gofakes3 or MinIO on the loopback address, with a way in for faults.
package s3test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"lancekeeper/internal/store"
)

// The server's buckets, and the keys that its clients use.
const (
	Bucket = "bucket"
	// DirectoryBucket plays one of S3 Express. Only gofakes3 has it.
	DirectoryBucket = "bucket--use1-az4--x-s3"

	AccessKey = "dummy"
	SecretKey = "dummy-secret-key"
	Token     = "dummy-session-token"
)

// Hook stands between a request and the store, which is next.
type Hook func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Server is a store in memory, or stands before MinIO. Age, Objects, Put and
// Clear are only for the former, and the last three see only Bucket.
type Server struct {
	*httptest.Server
	// Age is taken off the time at which an object is put.
	Age atomic.Int64

	backend *s3mem.Backend
	token   string
	hook    atomic.Pointer[Hook]

	mu       sync.Mutex
	requests []string
}

type clock struct{ age *atomic.Int64 }

func (c clock) Now() time.Time                  { return time.Now().Add(-time.Duration(c.age.Load())) }
func (c clock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }

// Start returns a server that the caller closes.
func Start() *Server {
	s := &Server{token: Token}
	s.backend = s3mem.New(s3mem.WithTimeSource(clock{&s.Age}))
	must(s.backend.CreateBucket(Bucket))
	must(s.backend.CreateBucket(DirectoryBucket))
	s.serve(withDirectoryBucket(gofakes3.New(s.backend).Server()))
	return s
}

func (s *Server) serve(backend http.Handler) {
	logged := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests = append(s.requests, Describe(r))
		s.mu.Unlock()
		backend.ServeHTTP(w, r)
	})
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if hook := s.hook.Load(); hook != nil && *hook != nil {
			(*hook)(w, r, logged)
		} else {
			logged(w, r)
		}
	}))
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// Describe gives a request's kind, such as LIST or PUT, and its key or prefix.
func Describe(r *http.Request) string {
	kind, query := r.Method, r.URL.Query()
	switch {
	case query.Has("list-type"):
		kind = "LIST"
	case query.Has("uploads"), query.Has("uploadId"):
		kind += "-UPLOAD"
	}
	_, key, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	return kind + " " + key + query.Get("prefix")
}

// SetHook replaces the hook; nil is none.
func (s *Server) SetHook(hook Hook) { s.hook.Store(&hook) }

// Requests describes those that have reached the store since the last call.
func (s *Server) Requests() (requests []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests, s.requests = s.requests, nil
	return requests
}

// Settings are those of a client. They take nothing from the environment.
func (s *Server) Settings() aws.Config {
	return aws.Config{
		Credentials: credentials.NewStaticCredentialsProvider(AccessKey, SecretKey, s.token),
		HTTPClient:  s.Client(), BaseEndpoint: &s.URL,
	}
}

// Service is what a new process would have, except that it retries at once.
func (s *Server) Service() *store.S3Service {
	service, err := store.NewS3Service(s.Settings(), func(name string) string { return map[string]string{"AWS_ALLOW_HTTP": "true"}[name] })
	must(err)
	service.Backoff.InitialInterval = 0
	return service
}

// Environment has the variables that lead lancekeeper, and LanceDB, here and nowhere else.
func (s *Server) Environment() map[string]string {
	variables := map[string]string{
		"AWS_ENDPOINT": s.URL, "AWS_ALLOW_HTTP": "true", "AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_ACCESS_KEY_ID": AccessKey, "AWS_SECRET_ACCESS_KEY": SecretKey,
	}
	if s.token != "" {
		variables["AWS_SESSION_TOKEN"] = s.token
	}
	return variables
}

// Objects returns the contents of those under a prefix, by the rest of their key.
func (s *Server) Objects(prefix string) map[string]string {
	objects := map[string]string{}
	for _, key := range s.keys(prefix) {
		if object, err := s.backend.GetObject(Bucket, key, nil); err == nil {
			data, _ := io.ReadAll(object.Contents) // from memory
			objects[key[len(prefix):]] = string(data)
		}
	}
	return objects
}

func (s *Server) keys(prefix string) (keys []string) {
	list, err := s.backend.ListBucket(Bucket, &gofakes3.Prefix{HasPrefix: true, Prefix: prefix}, gofakes3.ListBucketPage{})
	must(err)
	for _, object := range list.Contents {
		keys = append(keys, object.Key)
	}
	return keys
}

// Put makes an object without a request.
func (s *Server) Put(key, data string) {
	_, err := s.backend.PutObject(Bucket, key, map[string]string{}, strings.NewReader(data), int64(len(data)), nil)
	must(err)
}

// Clear removes the objects under a prefix.
func (s *Server) Clear(prefix string) {
	_, err := s.backend.DeleteMulti(Bucket, s.keys(prefix)...)
	must(err)
}

// Refuse answers with one of S3's errors.
func Refuse(w http.ResponseWriter, r *http.Request, status int, code, message string) {
	_, _ = io.Copy(io.Discard, r.Body) // or the client sees a broken pipe
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", code, message)
}

// LoseReply carries a request out, and breaks the connection before the reply's end.
func LoseReply(w http.ResponseWriter, r *http.Request, next http.Handler) {
	reply := httptest.NewRecorder()
	if next.ServeHTTP(reply, r); r.Method == http.MethodGet && reply.Body.Len() > 0 {
		for name, values := range reply.Header() {
			w.Header()[name] = values
		}
		w.WriteHeader(reply.Code)
		_, _ = w.Write(reply.Body.Bytes()[:reply.Body.Len()/2])
		_ = http.NewResponseController(w).Flush()
	}
	panic(http.ErrAbortHandler)
}
