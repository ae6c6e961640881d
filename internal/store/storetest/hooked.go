package storetest

import (
	"context"

	"lancekeeper/internal/store"
)

// Op names a method of Store.
type Op string

// The methods that Hooked reports.
const (
	Open   Op = "open"
	List   Op = "list"
	Create Op = "create"
	Put    Op = "put"
	Remove Op = "remove"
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
	return f, err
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
	return w, err
}

// PutIfAbsent implements store.Store.
func (h Hooked) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	return h.Around(Put, name, func() error { return h.Store.PutIfAbsent(ctx, name, data) })
}

// Remove implements store.Store.
func (h Hooked) Remove(ctx context.Context, name string) error {
	return h.Around(Remove, name, func() error { return h.Store.Remove(ctx, name) })
}
