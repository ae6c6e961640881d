package state

import (
	"context"
	"errors"
	"os"
	"strings"
	"syscall"
	"time"

	"lancekeeper/internal/filelock"
)

// lockPaths names the two empty files that guard a table's functions. The next
// process in line locks the queue file, so the one that has just released the
// lock cannot take it again first.
func (d Dir) lockPaths(table string) (queue, lock string) {
	stem := strings.TrimSuffix(d.path(table), ".state")
	return stem + ".queue", stem + ".turn"
}

// LockFunctions waits until no other process with this folder is calling the table's
// functions, and calls waiting if that takes long. It fails only if ctx ends:
// where files cannot be locked, the worst outcome is work done twice.
func (d Dir) LockFunctions(ctx context.Context, table string, waiting func()) (unlock func(), err error) {
	if d == "" || os.MkdirAll(string(d), 0o700) != nil {
		return func() {}, nil
	}
	const poll = 10 * time.Millisecond
	waiter := &filelock.Waiter{Poll: poll, SlowPoll: poll, OnSlow: waiting}
	queue, lock := d.lockPaths(table)
	leaveQueue, err := lockFile(ctx, waiter, queue)
	if err == nil {
		defer leaveQueue()
		unlock, err = lockFile(ctx, waiter, lock)
	}
	return unlock, err
}

func lockFile(ctx context.Context, waiter *filelock.Waiter, path string) (unlock func(), _ error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return func() {}, nil //nolint:nilerr // see LockFunctions
	}
	if err := waiter.Lock(ctx, f, filelock.Exclusive); err != nil && errors.Is(err, ctx.Err()) {
		return nil, errors.Join(err, f.Close())
	}
	return func() { filelock.Close(f) }, nil
}
