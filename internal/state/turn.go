package state

import (
	"context"
	"errors"
	"os"
	"strings"
	"syscall"
	"time"
)

// Processes take turns at a table's functions by flock on two empty files. The
// next in line holds the queue, so one that has just had its turn cannot overtake it.
func (d Dir) turnPaths(table string) (queue, turn string) {
	stem := strings.TrimSuffix(d.path(table), ".state")
	return stem + ".queue", stem + ".turn"
}

// TakeTurn waits until no other process with this folder is calling the table's
// functions. waiting is called if that takes long. It fails only with ctx: where
// nothing can be locked, the worst outcome is work done twice.
func (d Dir) TakeTurn(ctx context.Context, table string, waiting func()) (end func(), waited bool, err error) {
	if d == "" || os.MkdirAll(string(d), 0o700) != nil {
		return func() {}, false, nil
	}
	patience := time.After(time.Second)
	pause := func() error {
		waited = true
		select {
		case <-time.After(10 * time.Millisecond):
		case <-patience:
			waiting()
		case <-ctx.Done():
		}
		return ctx.Err()
	}
	queue, turn := d.turnPaths(table)
	leaveQueue, err := lockFile(queue, pause)
	if err != nil {
		return nil, waited, err
	}
	defer leaveQueue()
	end, err = lockFile(turn, pause)
	return end, waited, err
}

// lockFile polls, because a blocking flock cannot be cancelled.
func lockFile(path string, pause func() error) (unlock func(), _ error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return func() {}, nil //nolint:nilerr // see TakeTurn
	}
	for errors.Is(syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		if err := pause(); err != nil {
			return nil, errors.Join(err, f.Close())
		}
	}
	return func() {
		_ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN) // a child shares it from its fork to its exec
		_ = f.Close()
	}, nil
}
