package store

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Each calls work for 0 to n-1 until it fails: one at a time for a local Store,
// and several at once for an object store, where each call waits for the network.
func Each(s Store, n int, work func(i int) error) error {
	if s.ObjectStore() == nil || n == 1 {
		for i := range n {
			if err := work(i); err != nil {
				return err
			}
		}
		return nil
	}
	const atOnce = 64
	calls, failed := errgroup.WithContext(context.Background())
	calls.SetLimit(atOnce)
	var panicked atomic.Pointer[any]
	for i := 0; i < n && failed.Err() == nil; i++ {
		calls.Go(func() error {
			defer func() {
				if r := recover(); r != nil {
					panicked.Store(&r)
				}
			}()
			return work(i)
		})
	}
	err := calls.Wait()
	if r := panicked.Load(); r != nil {
		panic(*r) // where the caller can recover
	}
	return err
}

// Buffers bounds the bytes that files read ahead and write behind. Once they
// are taken, a reader keeps just the chunks that it is at, and a writer the part
// that it is filling and the one before.
type Buffers struct {
	Most int64
	held atomic.Int64
}

func (b *Buffers) hasRoom(bytes int64) bool { return b.held.Load()+bytes <= b.Most }

// defaultBuffers serve the stores that are given none, such as a backfill's source.
var defaultBuffers = Buffers{Most: 16 << 20}

// bufferPool reuses buffers of one size, as fresh memory costs more than the copy into it.
type bufferPool struct {
	size int
	pool sync.Pool
}

// get returns an empty buffer with room for at least n bytes.
func (s *bufferPool) get(n int) []byte {
	if n > s.size || n <= s.size/4 {
		return make([]byte, 0, n)
	}
	if spare, ok := s.pool.Get().(*[]byte); ok {
		return (*spare)[:0]
	}
	return make([]byte, 0, s.size)
}

func (s *bufferPool) put(buffer []byte) {
	if cap(buffer) == s.size {
		s.pool.Put(&buffer)
	}
}

var chunkPool, partPool = &bufferPool{size: chunkBytes}, &bufferPool{size: leastPartBytes}
