package store

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"lancekeeper/internal/wait"
)

// ObjectStore is a Store under a prefix of a bucket. It adds retries, read-ahead
// and the journal to the bucket's single requests.
type ObjectStore struct {
	// Buffers may be replaced before the first call.
	Buffers *Buffers

	bucket *bucket
	prefix string // empty, or with a trailing slash
	url    string

	// isDown is set once a request has used up its attempts. Later requests then
	// get only one, as cleaning up in an outage would otherwise take minutes.
	isDown  atomic.Bool
	journal atomic.Pointer[objectJournal]
	// swept is when Abandoned last found nothing, unless we may have left a journal since.
	swept      atomic.Pointer[time.Time]
	skipsSweep atomic.Bool
	// manifest is the last one that was read or put.
	manifest atomic.Pointer[taggedFile]

	mu   sync.Mutex
	open map[string]*object // by name
}

func newObjectStore(b *bucket, prefix, location string) (*ObjectStore, error) {
	// As LanceDB does, decode percent escapes.
	key, err := url.PathUnescape(prefix)
	if err != nil {
		key = prefix
	}
	if key != "" {
		if !fs.ValidPath(key) || key == "." {
			return nil, fmt.Errorf(`%w: %q has an empty, "." or ".." part`, ErrScheme, prefix)
		}
		key += "/"
	}
	return &ObjectStore{Buffers: &defaultBuffers, bucket: b, prefix: key, url: SignedURL(location), open: map[string]*object{}}, nil
}

// RecheckAfter is how long a process goes by what it has found to be in order, where a new look costs a request.
const RecheckAfter = time.Minute

// Resume takes over what an earlier store for the same table has found: its last manifest, and
// that no journal was abandoned. The first call of Abandoned then costs no request.
func (s *ObjectStore) Resume(earlier *ObjectStore) {
	s.manifest.Store(earlier.manifest.Load())
	if swept := earlier.swept.Load(); swept != nil && time.Since(*swept) < RecheckAfter {
		s.swept.Store(swept)
		s.skipsSweep.Store(true)
	}
}

// URL implements Store.
func (s *ObjectStore) URL() string { return s.url }

// ObjectStore implements Store.
func (s *ObjectStore) ObjectStore() *ObjectStore { return s }

func (s *ObjectStore) urlOf(name string) string { return strings.TrimSuffix(s.url+"/"+name, "/.") }

// key refuses names that lead out of the prefix, as a manifest's might.
func (s *ObjectStore) key(name string) (string, error) {
	if !fs.ValidPath(name) || name == "." {
		return "", &fs.PathError{Op: "open", Path: name, Err: fs.ErrInvalid}
	}
	return s.prefix + name, nil
}

// List implements Store.
func (s *ObjectStore) List(ctx context.Context, dir string) (entries []Entry, err error) {
	err = s.Walk(ctx, dir, mostKeys, func(page []Listed, _ bool) bool {
		for _, listed := range page {
			entries = append(entries, listed.Entry)
		}
		return true
	})
	return entries, err
}

// ManifestEnds implements Store. Walk serves that purpose here.
func (s *ObjectStore) ManifestEnds(int) ([]string, int) { return nil, 0 }

// Listed is an entry with a tag, which differs between files of other contents.
type Listed struct {
	Entry
	Tag      string
	size     int64
	modified time.Time
}

// mostKeys is the longest page that a store gives.
const mostKeys = 1000

// Walk lists dir a page at a time, while visit returns true. The first page has
// at most firstPage entries. Files come in the order of their names if IsOrdered.
func (s *ObjectStore) Walk(ctx context.Context, dir string, firstPage int32, visit func(page []Listed, isLast bool) bool) error {
	prefix := s.prefix
	if dir != "." {
		key, err := s.key(dir)
		if err != nil {
			return err
		}
		prefix = key + "/"
	}
	for token, limit := "", firstPage; ; limit = mostKeys {
		var page listPage
		_, err := s.request(ctx, "listing", dir, func(ctx context.Context) (err error) {
			page, err = s.bucket.api.list(ctx, prefix, token, limit)
			return err
		})
		if err != nil || !visit(page.entries, !page.hasMore) || !page.hasMore {
			return err
		}
		if page.next == "" || page.next == token {
			return fmt.Errorf("listing %s: the store cut the list short, and gave no way to go on", s.urlOf(dir))
		}
		token = page.next
	}
}

// IsOrdered reports whether listings are sorted by name.
func (s *ObjectStore) IsOrdered() bool { return s.bucket.ordered }

// stat fails with fs.ErrNotExist if there is no such file.
func (s *ObjectStore) stat(ctx context.Context, name string) (size int64, tag string, err error) {
	_, err = s.requestFor(ctx, "looking for", name, func(ctx context.Context, key string) (err error) {
		size, tag, err = s.bucket.api.stat(ctx, key)
		return err
	})
	return size, tag, err
}

func (s *ObjectStore) put(ctx context.Context, name string, data []byte, ifAbsent bool) (tag string, inDoubt bool, err error) {
	inDoubt, err = s.requestFor(ctx, "writing", name, func(ctx context.Context, key string) (err error) {
		tag, err = s.bucket.api.put(ctx, key, data, ifAbsent)
		return err
	})
	return tag, inDoubt, err
}

// PutHint implements Store.
func (s *ObjectStore) PutHint(ctx context.Context, name string, data []byte) error {
	_, _, err := s.put(ctx, name, data, true)
	if statusOf(err) == http.StatusPreconditionFailed {
		return fs.ErrExist
	}
	return err
}

// PutIfAbsent implements Store.
func (s *ObjectStore) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	if err := s.checkConditionalPut(ctx); err != nil {
		return err
	}
	if path.Dir(name) == versionsDir {
		if err := s.journal.Load().noteManifest(ctx, name); err != nil {
			return err
		}
	}
	tag, inDoubt, err := s.put(ctx, name, data, true)
	if err == nil {
		s.remember(taggedFile{name, tag, data})
	}
	taken := statusOf(err) == http.StatusPreconditionFailed
	if taken && inDoubt { // perhaps by our own earlier attempt
		var found []byte
		if found, err = ReadAll(ctx, s, name); err == nil && bytes.Equal(found, data) {
			return nil
		}
		taken = err == nil
	}
	switch {
	case taken:
		return &fs.PathError{Op: "put", Path: s.urlOf(name), Err: fs.ErrExist}
	case err != nil && inDoubt:
		return fmt.Errorf("%s; %w", err.Error(), ErrMayLand)
	}
	return err
}

// checkConditionalPut finds out, once for a bucket, whether the store honours
// If-None-Match. One that ignores it would let us replace another's commit.
func (s *ObjectStore) checkConditionalPut(ctx context.Context) error {
	b := s.bucket
	b.probing.Lock()
	defer b.probing.Unlock()
	if b.probed || b.writeRefusal != nil {
		return b.writeRefusal
	}
	// The probe is named like an empty journal, so a sweep removes it if we die.
	id, end := newJournalID()
	defer end()
	name := partName(id, 0)
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := wait.WithGrace(ctx, writeGrace)
	defer cancel()
	var err error
	// The second put must fail. A third is needed if the table is dropped between the two.
	for puts := 0; err == nil && puts < 3; puts++ {
		_, _, err = s.put(ctx, name, nil, true)
	}
	_ = s.Remove(ctx, name)
	switch status := statusOf(err); {
	case err == nil || status == http.StatusNotImplemented:
		b.writeRefusal = fmt.Errorf("%w: the store of the bucket %s does not honour If-None-Match, so a commit of ours could replace another writer's", ErrScheme, b.name)
	case status != http.StatusPreconditionFailed:
		return err
	}
	b.probed = true
	return b.writeRefusal
}

// Remove implements Store.
func (s *ObjectStore) Remove(ctx context.Context, name string) error {
	_, err := s.requestFor(ctx, "removing", name, s.bucket.api.remove)
	if err = unlessGone(err); err != nil {
		s.swept.Store(nil)
	}
	return err
}

// Exclude implements Store. A bucket has no lock that ends with its owner, so it keeps nobody out.
func (s *ObjectStore) Exclude(ctx context.Context, _ func()) (release func(), err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return func() {}, nil
}
