package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"

	"lancekeeper/internal/wait"
)

const (
	// leastPartBytes is the smallest part that S3 takes. A file of up to one part takes a single put.
	leastPartBytes = 5 << 20
	// mostParts is S3's limit. Parts cannot grow to stay within it, as R2 needs
	// all but the last to have one size.
	mostParts = 10_000
	// partsBehind is the most that are being sent while the next is filled.
	partsBehind = 4
)

type objectWriter struct {
	store  *ObjectStore
	name   string
	key    string
	ctx    context.Context
	cancel func()
	// allowed waits until the bucket has been probed and the journal names the file.
	// Both run in the background during the first writes.
	allowed func() error
	// begin sets upload, once.
	begin  func() error
	upload upload

	filling []byte
	size    int64
	parts   []*part
	arrived int // parts
	err     error
	ended   bool
}

type part struct {
	done chan struct{} // closed once err is set
	err  error
}

// Create implements Store.
func (s *ObjectStore) Create(ctx context.Context, name string) (Writer, error) {
	key, err := s.key(name)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	w := &objectWriter{store: s, name: name, key: key}
	w.ctx, w.cancel = context.WithCancel(ctx)
	journal := s.journal.Load()
	w.begin, w.allowed = sync.OnceValue(w.beginUpload), sync.OnceValue(func() error {
		if err := s.checkConditionalPut(w.ctx); err != nil {
			return err
		}
		return journal.note(w.ctx, name)
	})
	go w.allowed() //nolint:errcheck // asked again before the first request
	return w, nil
}

func (w *objectWriter) Write(p []byte) (n int, err error) {
	if w.ended {
		return 0, fs.ErrClosed
	}
	full := w.store.bucket.partBytes
	if w.err == nil && w.size+int64(len(p)) > mostParts*int64(full) {
		w.err = fmt.Errorf("writing %s: it takes more than %d parts of %d bytes; set %s to a larger size", w.store.urlOf(w.name), mostParts, full, partSizeVariable)
	}
	for n < len(p) && w.err == nil {
		if len(w.filling) == full {
			w.sendPart()
			w.filling = partPool.get(full)
			continue
		}
		more := p[n:min(len(p), n+full-len(w.filling))]
		if need := len(w.filling) + len(more); need > cap(w.filling) {
			w.filling = append(partPool.get(min(4*need, full)), w.filling...)
		}
		w.filling, n = append(w.filling, more...), n+len(more)
	}
	w.size += int64(n)
	return n, w.err
}

// sendPart waits only while earlier parts take up the room for this one.
func (w *objectWriter) sendPart() {
	data, size := w.filling, int64(len(w.filling))
	for w.arrived < len(w.parts) && (len(w.parts)-w.arrived >= partsBehind || !w.store.Buffers.hasRoom(size)) {
		w.awaitPart()
	}
	p := &part{done: make(chan struct{})}
	w.parts, w.filling = append(w.parts, p), nil
	number := int32(len(w.parts))
	w.store.Buffers.held.Add(size)
	go func() {
		defer close(p.done)
		defer w.store.Buffers.held.Add(-size)
		if p.err = w.begin(); p.err != nil {
			return
		}
		attempts := 0
		_, p.err = w.store.request(w.ctx, "writing", w.name, func(ctx context.Context) error {
			attempts++
			return w.upload.putPart(ctx, number, data)
		})
		if p.err == nil && attempts == 1 { // a failed attempt may be reading it still
			partPool.put(data)
		}
	}()
}

func (w *objectWriter) awaitPart() {
	p := w.parts[w.arrived]
	<-p.done
	w.arrived, w.err = w.arrived+1, cmp.Or(w.err, p.err)
}

func (w *objectWriter) awaitParts() {
	for w.arrived < len(w.parts) {
		w.awaitPart()
	}
}

func (w *objectWriter) beginUpload() error {
	if err := cmp.Or(w.allowed(), w.ctx.Err()); err != nil {
		return err
	}
	// Without the reply there would be no way to abort the upload.
	ctx, cancel := wait.WithGrace(w.ctx, writeGrace)
	defer cancel()
	_, err := w.store.request(ctx, "writing", w.name, func(ctx context.Context) (err error) {
		w.upload, err = w.store.bucket.api.beginUpload(ctx, w.key)
		return err
	})
	return err
}

func (w *objectWriter) Finish() error {
	if w.ended {
		return fs.ErrClosed
	}
	defer w.Abort()
	finish := w.complete
	if w.parts == nil && w.err == nil {
		finish = w.putWhole
	}
	mayExist, err := finish()
	if err == nil {
		w.ended, w.filling = true, nil
		w.cancel()
	} else if mayExist && w.store.Remove(context.WithoutCancel(w.ctx), w.name) != nil {
		w.store.journal.Load().noteLeftover()
	}
	return err
}

func (w *objectWriter) putWhole() (mayExist bool, err error) {
	// A transaction file does not wait for its journal line, as every round trip between
	// reading the head and the commit is a chance to lose the race.
	if strings.HasPrefix(w.name, transactionsDir+"/") {
		err = w.store.checkConditionalPut(w.ctx)
	} else {
		err = w.allowed()
	}
	if err = cmp.Or(err, w.ctx.Err()); err != nil {
		return false, err
	}
	ctx, cancel := wait.WithGrace(w.ctx, writeGrace)
	defer cancel()
	if _, inDoubt, err := w.store.put(ctx, w.name, w.filling, false); err != nil {
		return inDoubt, err
	}
	return true, w.allowed()
}

func (w *objectWriter) complete() (inDoubt bool, err error) {
	if w.err == nil && len(w.filling) > 0 {
		w.sendPart()
	}
	if w.awaitParts(); w.err != nil {
		return false, w.err
	}
	ctx, cancel := wait.WithGrace(w.ctx, writeGrace)
	defer cancel()
	inDoubt, err = w.store.request(ctx, "writing", w.name, w.upload.complete)
	if !errors.Is(err, fs.ErrNotExist) {
		return inDoubt, err
	}
	// The upload is unknown once an attempt whose reply was lost has completed it.
	if size, _, sizeErr := w.store.stat(ctx, w.name); sizeErr == nil && size == w.size {
		return false, nil
	}
	return inDoubt, err
}

func (w *objectWriter) Abort() {
	if w.ended {
		return
	}
	w.ended, w.filling = true, nil
	w.cancel()
	w.awaitParts()
	if _ = w.allowed(); w.upload != nil { // by now the check has removed its probe
		w.store.abortUpload(context.WithoutCancel(w.ctx), w.name, w.upload)
	}
}

// abortUpload leaves the parts to the bucket's lifecycle rule if it fails.
func (s *ObjectStore) abortUpload(ctx context.Context, name string, u upload) {
	_, _ = s.request(ctx, "aborting", name, u.abort)
}
