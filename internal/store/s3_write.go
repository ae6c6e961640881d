package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

const (
	// leastPartBytes is S3's least. A file of up to one part takes a single put.
	leastPartBytes = 5 << 20
	// mostParts is S3's limit. Parts cannot grow to stay within it, as R2 needs
	// all but the last to have one size.
	mostParts = 10_000
	// partsBehind are on their way, at most, while the next is filled.
	partsBehind = 4
)

type s3Writer struct {
	store  *S3
	name   string
	key    *string
	ctx    context.Context
	cancel func()
	// allowed waits for the check of the store and for the journal, which run beside the first writes.
	allowed func() error
	// begin starts the multipart upload, and sets uploadID.
	begin    func() error
	uploadID *string

	filling []byte
	size    int64
	parts   []*part
	arrived int // parts
	err     error
	ended   bool
}

type part struct {
	done    chan struct{} // closed once the fields below are set
	receipt types.CompletedPart
	err     error
}

// Create implements Store.
func (s *S3) Create(ctx context.Context, name string) (Writer, error) {
	key, err := s.key(name)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	w := &s3Writer{store: s, name: name, key: key}
	w.ctx, w.cancel = context.WithCancel(ctx)
	journal := s.journal.Load()
	w.begin, w.allowed = sync.OnceValue(w.beginUpload), sync.OnceValue(func() error {
		if err := s.checkCondition(w.ctx); err != nil {
			return err
		}
		return journal.note(w.ctx, name)
	})
	go w.allowed() //nolint:errcheck // asked again before the first request
	return w, nil
}

func (w *s3Writer) Write(p []byte) (n int, err error) {
	if w.ended {
		return 0, fs.ErrClosed
	}
	full := w.store.service.partBytes
	if w.err == nil && w.size+int64(len(p)) > mostParts*int64(full) {
		w.err = fmt.Errorf("writing %s: it takes more than %d parts of %d bytes; set %s to a larger size", w.store.urlOf(w.name), mostParts, full, partSizeVariable)
	}
	for n < len(p) && w.err == nil {
		if len(w.filling) == full {
			w.sendPart()
			w.filling = spareParts.get(full)
			continue
		}
		more := p[n:min(len(p), n+full-len(w.filling))]
		if need := len(w.filling) + len(more); need > cap(w.filling) {
			w.filling = append(spareParts.get(min(4*need, full)), w.filling...)
		}
		w.filling, n = append(w.filling, more...), n+len(more)
	}
	w.size += int64(n)
	return n, w.err
}

// sendPart waits only while earlier parts take up the room for this one.
func (w *s3Writer) sendPart() {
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
		s, attempts := w.store, 0
		_, p.err = s.request(w.ctx, "writing", w.name, func(ctx context.Context, option func(*s3.Options)) error {
			attempts++
			out, err := s.service.client.UploadPart(ctx, &s3.UploadPartInput{
				Bucket: &s.bucketName, Key: w.key, UploadId: w.uploadID, PartNumber: &number, Body: bytes.NewReader(data),
				ChecksumAlgorithm: s.service.checksum,
			}, option, s.service.withCustomerKey, s.withChecksum)
			if err == nil {
				p.receipt = types.CompletedPart{PartNumber: &number, ETag: out.ETag, ChecksumSHA256: out.ChecksumSHA256, ChecksumCRC64NVME: out.ChecksumCRC64NVME}
			}
			return err
		})
		if p.err == nil && attempts == 1 { // a failed attempt may be reading it still
			spareParts.put(data)
		}
	}()
}

func (w *s3Writer) awaitPart() {
	p := w.parts[w.arrived]
	<-p.done
	w.arrived, w.err = w.arrived+1, cmp.Or(w.err, p.err)
}

func (w *s3Writer) awaitParts() {
	for w.arrived < len(w.parts) {
		w.awaitPart()
	}
}

func (w *s3Writer) beginUpload() error {
	if err := cmp.Or(w.allowed(), w.ctx.Err()); err != nil {
		return err
	}
	s := w.store
	// Without the reply there would be no id by which to abort it.
	ctx, cancel := lingering(w.ctx)
	defer cancel()
	_, err := s.request(ctx, "writing", w.name, func(ctx context.Context, option func(*s3.Options)) error {
		out, err := s.service.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{
			Bucket: &s.bucketName, Key: w.key, ContentType: s.service.contentType, ChecksumAlgorithm: s.service.checksum,
			ServerSideEncryption: s.service.encryption, SSEKMSKeyId: s.service.kmsKey, BucketKeyEnabled: s.service.bucketKey,
		}, option, s.service.withCustomerKey)
		if err == nil {
			w.uploadID = out.UploadId
		}
		return err
	})
	return err
}

func (w *s3Writer) Finish() error {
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
		w.store.journal.Load().stray()
	}
	return err
}

func (w *s3Writer) putWhole() (mayExist bool, err error) {
	// A transaction goes out beside its note, as every round trip between reading
	// the head and the commit is a chance to lose the race.
	if strings.HasPrefix(w.name, transactionsDir+"/") {
		err = w.store.checkCondition(w.ctx)
	} else {
		err = w.allowed()
	}
	if err = cmp.Or(err, w.ctx.Err()); err != nil {
		return false, err
	}
	ctx, cancel := lingering(w.ctx) // so that a removal comes after it
	defer cancel()
	if _, inDoubt, err := w.store.put(ctx, w.name, w.filling, nil); err != nil {
		return inDoubt, err
	}
	return true, w.allowed()
}

func (w *s3Writer) complete() (inDoubt bool, err error) {
	if w.err == nil && len(w.filling) > 0 {
		w.sendPart()
	}
	if w.awaitParts(); w.err != nil {
		return false, w.err
	}
	parts := make([]types.CompletedPart, len(w.parts))
	for i, p := range w.parts {
		parts[i] = p.receipt
	}
	s := w.store
	ctx, cancel := lingering(w.ctx)
	defer cancel()
	inDoubt, err = s.request(ctx, "writing", w.name, func(ctx context.Context, option func(*s3.Options)) error {
		_, err := s.service.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
			Bucket: &s.bucketName, Key: w.key, UploadId: w.uploadID, MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
		}, option, s.service.withCustomerKey)
		return err
	})
	if !errors.Is(err, fs.ErrNotExist) {
		return inDoubt, err
	}
	// The upload is unknown once an attempt whose reply was lost has completed it.
	if size, sizeErr := s.size(ctx, w.name); sizeErr == nil && size == w.size {
		return false, nil
	}
	return inDoubt, err
}

func (w *s3Writer) Abort() {
	if w.ended {
		return
	}
	w.ended, w.filling = true, nil
	w.cancel()
	w.awaitParts()
	if _ = w.allowed(); w.uploadID != nil { // by now the check has removed its probe
		w.store.abortUpload(context.WithoutCancel(w.ctx), w.name, w.uploadID)
	}
}

// abortUpload leaves the parts to the bucket's lifecycle rule if it fails.
func (s *S3) abortUpload(ctx context.Context, name string, id *string) {
	_, _ = s.request(ctx, "aborting", name, func(ctx context.Context, option func(*s3.Options)) error {
		_, err := s.service.client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: &s.bucketName, Key: new(s.prefix + name), UploadId: id}, option)
		return err
	})
}

// lingering ends a little after ctx.
func lingering(ctx context.Context) (context.Context, func()) {
	const grace = 2 * time.Second
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return later, func() { stop(); cancel() }
}
