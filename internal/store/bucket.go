package store

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"lancekeeper/internal/wait"
)

// bucketAPI is what ObjectStore needs from a cloud. Each method makes one
// request, does not retry, and fails with a *requestError. To add a cloud,
// implement it and give At a case for the scheme.
type bucketAPI interface {
	// list returns a page of the entries directly under prefix. The first has no token.
	list(ctx context.Context, prefix, token string, limit int32) (listPage, error)
	stat(ctx context.Context, key string) (size int64, tag string, err error)
	// get passes the reply to receive. If they are set, span is an HTTP range and
	// tag must match the object's, or the status is 412.
	get(ctx context.Context, key, span, tag string, receive func(download) error) error
	// put with ifAbsent fails with status 412 if the key exists.
	put(ctx context.Context, key string, data []byte, ifAbsent bool) (tag string, err error)
	remove(ctx context.Context, key string) error
	beginUpload(ctx context.Context, key string) (upload, error)
	// listUploads returns the unfinished uploads under prefix, by key.
	listUploads(ctx context.Context, prefix string) (map[string][]upload, error)
}

// upload is an object that is sent in parts, which are numbered from 1 and may
// be sent concurrently. Its methods follow the rules of bucketAPI.
type upload interface {
	putPart(ctx context.Context, number int32, data []byte) error
	complete(ctx context.Context) error
	abort(ctx context.Context) error
}

type listPage struct {
	entries []Listed
	hasMore bool
	next    string // the token of the next page
}

// download is the reply to a get.
type download struct {
	body              io.Reader
	length            int64 // negative if the reply does not say
	contentRange, tag string
}

// bucket is shared by the stores of all the tables in it.
type bucket struct {
	api  bucketAPI
	name string
	// ordered says that listings are sorted by name.
	ordered bool
	// listsUploadsByFolder says that listUploads takes a folder, and not a whole key.
	listsUploadsByFolder bool
	partBytes, attempts  int
	backoff              backoff.ExponentialBackOff // each request takes a copy

	// probing guards what checkConditionalPut has found out.
	probing      sync.Mutex
	probed       bool
	writeRefusal error // set if the bucket can only be read
}

// requestError is a failed request. Its text holds no secrets.
type requestError struct {
	text   string
	status int // HTTP's, or 0 without a reply
	// notFound says that the object or upload is missing, in a bucket that exists.
	notFound bool
	// transient says that the request may succeed after a pause, and redirected
	// that the next attempt goes to another address and needs no pause.
	transient, redirected bool
	// mayHaveArrived says that the request may have taken effect, or still may.
	mayHaveArrived bool
}

func (e *requestError) Error() string { return e.text }

func (e *requestError) Is(target error) bool {
	return target == fs.ErrNotExist && e.notFound || target == fs.ErrPermission && e.status == http.StatusForbidden
}

func statusOf(err error) int {
	if failure, ok := errors.AsType[*requestError](err); ok {
		return failure.status
	}
	return 0
}

const (
	// attemptTimeout ends a request that has stalled. It allows for a part at 50 kB/s.
	attemptTimeout = 2 * time.Minute
	// writeGrace lets a write finish after its context has ended, so that the
	// clean-up comes after the write and knows its outcome.
	writeGrace = 2 * time.Second
)

// requestFor is request for one file, whose key attempt gets.
func (s *ObjectStore) requestFor(ctx context.Context, verb, name string, attempt func(ctx context.Context, key string) error) (inDoubt bool, err error) {
	key, err := s.key(name)
	if err != nil {
		return false, err
	}
	return s.request(ctx, verb, name, func(ctx context.Context) error { return attempt(ctx, key) })
}

// request retries attempt while its failure is transient. verb and name go into the error.
// inDoubt says that a failed attempt may have taken effect, or still may.
func (s *ObjectStore) request(ctx context.Context, verb, name string, attempt func(context.Context) error) (inDoubt bool, err error) {
	pauses := s.bucket.backoff
	for attempts := 1; ctx.Err() == nil; attempts++ {
		limited, cancel := context.WithTimeout(ctx, attemptTimeout)
		err := attempt(limited)
		if cancel(); err == nil {
			s.isDown.Store(false)
			return inDoubt, nil
		}
		failure, ok := errors.AsType[*requestError](err)
		if !ok {
			failure = &requestError{text: err.Error(), mayHaveArrived: true}
		}
		if inDoubt = inDoubt || failure.mayHaveArrived; ctx.Err() != nil {
			break
		}
		isLast := attempts >= s.bucket.attempts
		if failure.redirected && !isLast {
			continue
		}
		if !failure.transient || isLast || s.isDown.Load() {
			s.isDown.Store(failure.transient)
			failure.text = verb + " " + s.urlOf(name) + ": " + failure.text
			return inDoubt, failure
		}
		_ = wait.Sleep(ctx, pauses.NextBackOff()) // the loop's condition checks ctx
	}
	return inDoubt, ctx.Err()
}
