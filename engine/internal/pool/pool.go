// Package pool shares the cores and the memory budget among tables.
package pool

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"

	"golang.org/x/sync/semaphore"
)

// Pool is the workers on which tables take turns. Its semaphores serve in order
// of arrival, and a pass queues for at most Workers scan slots, so no table can
// keep the others out.
type Pool struct {
	Workers    int
	BatchBytes int64
	// ScanSlots limit the fragments being scanned, since each needs buffers.
	ScanSlots *semaphore.Weighted
	cores     *semaphore.Weighted // each is held for one batch or one plan
}

// New returns a pool for local tables, with a memory budget in bytes.
func New(workers int, memory int64) *Pool {
	scans := 2 * int64(workers)
	return &Pool{
		Workers: workers,
		// A batch lives in several forms at once, and the collector needs room.
		// Beyond a few megabytes, larger ones only miss the processor's caches.
		BatchBytes: min(memory/scans/16, 2<<20),
		ScanSlots:  semaphore.NewWeighted(scans),
		cores:      semaphore.NewWeighted(int64(workers)),
	}
}

// ForObjectStores returns a larger pool, as its workers mostly wait for the network.
func ForObjectStores(workers int, memory int64) *Pool {
	// Each of a worker's two scans needs a part to upload, and chunks of its inputs.
	const workerBytes = 64 << 20
	return New(int(min(4*int64(workers), max(memory/workerBytes, 1))), memory/2)
}

// OnCore runs work when a worker is free.
func (p *Pool) OnCore(ctx context.Context, work func() error) error {
	if err := p.cores.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.cores.Release(1)
	return work()
}

// OffCore lends the caller's worker to others while the caller waits.
func (p *Pool) OffCore(wait func() error) error {
	p.cores.Release(1)
	defer p.cores.Acquire(context.Background(), 1) //nolint:errcheck // only a context that ends fails it
	return wait()
}

// Guard turns a panic into an error, so that a bug met in one table does not end
// the work on the others.
func Guard(log *slog.Logger, work func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			log.Error("panic", "value", r, "stack", string(debug.Stack()))
			err = fmt.Errorf("a bug in lancekeeper: %v", r)
		}
	}()
	return work()
}
