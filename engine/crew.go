package engine

import (
	"context"

	"golang.org/x/sync/semaphore"

	"lancekeeper/internal/store"
)

// crew is the workers on which tables take turns. Those on S3 have their own,
// so that a slow store keeps no local table waiting.
type crew struct {
	workers    int
	batchBytes int64

	// Both are first come, first served, and a pass queues for at most
	// `workers` places, which is what makes tables take turns. A core is held
	// for one batch or one plan; a scan, with its buffers, for a fragment.
	cores, scans *semaphore.Weighted
}

func newCrew(workers int, memory int64) *crew {
	scans := 2 * int64(workers)
	return &crew{
		workers: workers,
		// A batch lives in several forms at once, and the collector needs room.
		// Beyond a few megabytes, larger ones only miss the processor's caches.
		batchBytes: min(memory/scans/16, 2<<20),
		cores:      semaphore.NewWeighted(int64(workers)),
		scans:      semaphore.NewWeighted(scans),
	}
}

// newRemoteCrew is larger, as its workers mostly wait for the network.
func newRemoteCrew(workers int, memory int64) *crew {
	// Each of its two scans needs a part to upload, and chunks of its inputs.
	const workerBytes = 64 << 20
	return newCrew(int(min(4*int64(workers), max(memory/workerBytes, 1))), memory/2)
}

func (e *Engine) crewFor(table string) *crew {
	if store.IsLocal(table) {
		return e.local
	}
	return e.remote
}

// onCore runs work when a worker is free.
func (c *crew) onCore(ctx context.Context, work func() error) error {
	if err := c.cores.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.cores.Release(1)
	return work()
}

// offCore lends the caller's worker to others while it waits.
func (c *crew) offCore(wait func() error) error {
	c.cores.Release(1)
	defer c.cores.Acquire(context.Background(), 1) //nolint:errcheck // only a context that ends fails it
	return wait()
}
