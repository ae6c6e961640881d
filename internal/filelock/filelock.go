// Package filelock wraps flock, whose locks the kernel releases when their process dies.
package filelock

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"lancekeeper/internal/wait"
)

// Mode is the kind of a lock.
type Mode int

// Shared locks keep out only an Exclusive one.
const (
	Shared    Mode = syscall.LOCK_SH
	Exclusive Mode = syscall.LOCK_EX
)

// ErrHeld means that someone else has a conflicting lock. Any other error from
// Try means that the file system cannot lock the file.
const ErrHeld = syscall.EWOULDBLOCK

// Try locks f without waiting.
func Try(f *os.File, mode Mode) error { return syscall.Flock(int(f.Fd()), int(mode)|syscall.LOCK_NB) }

// Close unlocks and closes f. Closing alone is not enough, as a child process
// shares the lock between its fork and its exec.
func Close(f *os.File) {
	_ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN)
	_ = f.Close()
}

// Waiter polls for locks, because a blocking flock cannot be cancelled.
type Waiter struct {
	// After a second of waiting, OnSlow is called once and SlowPoll replaces Poll.
	Poll, SlowPoll time.Duration
	OnSlow         func()

	since  time.Time // when a lock was first found held
	isSlow bool
}

// Lock waits until f is locked. It fails if ctx ends or f cannot be locked.
func (w *Waiter) Lock(ctx context.Context, f *os.File, mode Mode) error {
	for {
		if err := Try(f, mode); !errors.Is(err, ErrHeld) && !errors.Is(err, syscall.EINTR) {
			return err
		}
		if w.since.IsZero() {
			w.since = time.Now()
		} else if !w.isSlow && time.Since(w.since) >= time.Second {
			w.isSlow, w.Poll = true, w.SlowPoll
			w.OnSlow()
		}
		if err := wait.Sleep(ctx, w.Poll); err != nil {
			return err
		}
	}
}
