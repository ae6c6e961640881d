package storetest

import (
	"context"

	"lancekeeper/internal/store"
)

// Op names a method of Store, or of its files.
type Op string

// The methods that Hooked reports.
const (
	Open   Op = "open"
	List   Op = "list"
	Create Op = "create"
	Put    Op = "put"
	Hint   Op = "hint"
	Remove Op = "remove"
	Read   Op = "read"
	Write  Op = "write" // twice a call, with half of the bytes each, so that it can tear
	Finish Op = "finish"
)

// Hooked passes each call through Around, which can act before or after it,
// fail it without running it, or run it and lose its reply.
type Hooked struct {
	store.Store
	Around func(op Op, name string, call func() error) error
}

// Open implements store.Store.
func (h Hooked) Open(ctx context.Context, name string) (f store.File, err error) {
	err = h.Around(Open, name, func() (err error) { f, err = h.Store.Open(ctx, name); return err })
	if err != nil && f != nil {
		_ = f.Close()
	}
	if err != nil {
		return nil, err
	}
	return hookedFile{f, h, name}, nil
}

type hookedFile struct {
	store.File
	hooked Hooked
	name   string
}

func (f hookedFile) ReadAt(p []byte, offset int64) (n int, err error) {
	var own error
	err = f.hooked.Around(Read, f.name, func() error { n, own = f.File.ReadAt(p, offset); return own })
	if err != nil && own == nil { // a torn read, for a caller that misses the error
		n /= 2
		clear(p[n:])
	}
	return n, err
}

// List implements store.Store.
func (h Hooked) List(ctx context.Context, dir string) (entries []store.Entry, err error) {
	err = h.Around(List, dir, func() (err error) { entries, err = h.Store.List(ctx, dir); return err })
	return entries, err
}

// Create implements store.Store.
func (h Hooked) Create(ctx context.Context, name string) (w store.Writer, err error) {
	err = h.Around(Create, name, func() (err error) { w, err = h.Store.Create(ctx, name); return err })
	if err != nil && w != nil {
		w.Abort()
	}
	if err != nil {
		return nil, err
	}
	return hookedWriter{w, h, name}, nil
}

type hookedWriter struct {
	store.Writer
	hooked Hooked
	name   string
}

func (w hookedWriter) Write(p []byte) (written int, err error) {
	for _, half := range [][]byte{p[:len(p)/2], p[len(p)/2:]} {
		if err := w.hooked.Around(Write, w.name, func() error {
			n, err := w.Writer.Write(half)
			written += n
			return err
		}); err != nil {
			return written, err
		}
	}
	return written, nil
}

func (w hookedWriter) Finish() error {
	defer w.Abort()
	return w.hooked.Around(Finish, w.name, w.Writer.Finish)
}

// PutIfAbsent implements store.Store.
func (h Hooked) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	return h.Around(Put, name, func() error { return h.Store.PutIfAbsent(ctx, name, data) })
}

// PutHint implements store.Store.
func (h Hooked) PutHint(ctx context.Context, name string, data []byte) error {
	return h.Around(Hint, name, func() error { return h.Store.PutHint(ctx, name, data) })
}

// Remove implements store.Store.
func (h Hooked) Remove(ctx context.Context, name string) error {
	return h.Around(Remove, name, func() error { return h.Store.Remove(ctx, name) })
}
