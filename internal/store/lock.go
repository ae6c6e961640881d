package store

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"
)

// Both locks are flock on the root folder: it needs no file in the table, and
// the kernel lets go of it when its process dies.

// Exclude implements Store.
func (l *Local) Exclude(ctx context.Context, waiting func()) (release func(), err error) {
	release, err = l.lock(ctx, syscall.LOCK_EX, waiting)
	if errors.Is(err, errNoLocks) {
		return func() {}, nil // then nobody can be holding it
	}
	return release, err
}

// Hold waits for a commit in flight and keeps Exclude waiting. Holds do not
// keep each other out.
func (l *Local) Hold(ctx context.Context, waiting func()) (release func(), err error) {
	return l.lock(ctx, syscall.LOCK_SH, waiting)
}

// IsHeld reports whether a Hold is in force at this moment.
func (l *Local) IsHeld() bool {
	root, err := os.Open(l.root)
	if err != nil {
		return false
	}
	defer unlockAndClose(root)
	// A commit in flight keeps both kinds of lock out.
	return errors.Is(tryLock(root, syscall.LOCK_EX), syscall.EWOULDBLOCK) && tryLock(root, syscall.LOCK_SH) == nil
}

func tryLock(f *os.File, how int) error { return syscall.Flock(int(f.Fd()), how|syscall.LOCK_NB) }

// unlockAndClose does not leave it to Close, as a child process shares the lock
// from its fork to its exec.
func unlockAndClose(f *os.File) {
	_ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN)
	_ = f.Close()
}

var errNoLocks = errors.New("its file system cannot lock a folder")

// lock polls, because a blocking flock cannot be cancelled.
func (l *Local) lock(ctx context.Context, how int, waiting func()) (release func(), err error) {
	root, err := os.Open(l.root)
	if err != nil {
		return nil, err
	}
	patience := time.After(time.Second)
	for pause := time.Millisecond; ; {
		err := tryLock(root, how)
		if err == nil {
			return func() { unlockAndClose(root) }, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) && !errors.Is(err, syscall.EINTR) {
			return nil, errors.Join(errNoLocks, err, root.Close())
		}
		select {
		case <-time.After(pause):
		case <-patience:
			waiting()
			if how == syscall.LOCK_EX { // a hold stays eager, or busy committers would starve it
				pause = 50 * time.Millisecond
			}
		case <-ctx.Done():
			return nil, errors.Join(ctx.Err(), root.Close())
		}
	}
}
