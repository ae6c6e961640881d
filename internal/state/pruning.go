package state

import "time"

// Pruning says when to search a table for signature files that no version names.
type Pruning struct {
	// Removed is how many versions were gone at the last search.
	Removed uint64 `json:"removed,omitempty"`
	// Counted is the newest version when we last listed all versions only to count them.
	Counted uint64 `json:"counted,omitempty"`
	// RetryAt is set if the last search failed, or left files because they were young.
	RetryAt time.Time `json:"retry_at,omitzero"`
}
