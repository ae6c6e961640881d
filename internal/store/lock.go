package store

import (
	"context"
	"errors"
	"os"
	"time"

	"lancekeeper/internal/filelock"
)

// Both locks are on the root folder, so they need no file in the table.

// Exclude implements Store.
func (l *Local) Exclude(ctx context.Context, waiting func()) (release func(), err error) {
	release, err = l.lock(ctx, filelock.Exclusive, 50*time.Millisecond, waiting)
	if errors.Is(err, errNoLocks) {
		return func() {}, nil // then nobody can be holding it
	}
	return release, err
}

// Hold waits for a commit in flight and keeps Exclude waiting. Holds do not
// keep each other out.
func (l *Local) Hold(ctx context.Context, waiting func()) (release func(), err error) {
	// It keeps polling fast, or busy committers would starve it.
	return l.lock(ctx, filelock.Shared, time.Millisecond, waiting)
}

// IsHeld reports whether a Hold is in force at this moment.
func (l *Local) IsHeld() bool {
	root, err := os.Open(l.root)
	if err != nil {
		return false
	}
	defer filelock.Close(root)
	// A commit in flight keeps both kinds of lock out.
	return errors.Is(filelock.Try(root, filelock.Exclusive), filelock.ErrHeld) && filelock.Try(root, filelock.Shared) == nil
}

var errNoLocks = errors.New("its file system cannot lock a folder")

func (l *Local) lock(ctx context.Context, mode filelock.Mode, slowPoll time.Duration, waiting func()) (release func(), err error) {
	root, err := os.Open(l.root)
	if err != nil {
		return nil, err
	}
	waiter := filelock.Waiter{Poll: time.Millisecond, SlowPoll: slowPoll, OnSlow: waiting}
	if err = waiter.Lock(ctx, root, mode); err == nil {
		return func() { filelock.Close(root) }, nil
	} else if !errors.Is(err, ctx.Err()) {
		err = errors.Join(errNoLocks, err)
	}
	return nil, errors.Join(err, root.Close())
}
