package rows

import (
	"math/rand/v2"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"lancekeeper/internal/lance"
	"lancekeeper/policy"
)

// Sampled limits the tasks to n of their live rows, each as likely as any other.
func Sampled(s *lance.Snapshot, tasks []policy.Task, n int64) []policy.Task {
	var total int64
	for _, task := range tasks {
		total += lance.LiveRows(s.Fragment(task.Fragment))
	}
	if n <= 0 || n >= total {
		return tasks
	}
	picked := roaring64.New()
	for bound := total - n; bound < total; bound++ { // Floyd's algorithm
		if !picked.CheckedAdd(rand.Uint64N(uint64(bound) + 1)) {
			picked.Add(uint64(bound))
		}
	}
	var kept []policy.Task
	var first uint64
	ranks := picked.Iterator()
	for _, task := range tasks {
		end := first + uint64(lance.LiveRows(s.Fragment(task.Fragment)))
		for ranks.HasNext() && ranks.PeekNext() < end {
			task.Sample = append(task.Sample, uint32(ranks.Next()-first))
		}
		if first = end; task.Sample != nil {
			kept = append(kept, task)
		}
	}
	return kept
}

// WithRanks picks rows by their ranks in the set.
func WithRanks(rows *roaring.Bitmap, ranks []uint32) *roaring.Bitmap {
	picked := roaring.New()
	for _, rank := range ranks {
		if offset, err := rows.Select(rank); err == nil {
			picked.Add(offset)
		}
	}
	return picked
}
