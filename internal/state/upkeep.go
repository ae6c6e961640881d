package state

import (
	"strings"
	"time"
)

// Upkeep is what we know of a table's compactions, indexes and old versions.
type Upkeep struct {
	Segments map[string]Segment  `json:"segments,omitempty"`  // by UUID
	Trained  map[string]Training `json:"trainings,omitempty"` // by index name
	// Setbacks are by the part of upkeep that has had one.
	Setbacks map[string]Setback `json:"setbacks,omitempty"`
	// Reserved is the last version in which a step took a fragment id and then failed.
	Reserved uint64 `json:"reserved,omitempty"`
	// The last cleanup was offered all versions below CleanedBelow. Those that it left have a tag or a branch.
	CleanedBelow uint64     `json:"cleaned_below,omitempty"`
	LastCleanup  time.Time  `json:"last_cleanup,omitzero"`
	Last         UpkeepStep `json:"last,omitzero"`
}

// UpkeepStep is one that was done.
type UpkeepStep struct {
	Action string    `json:"action"`
	Index  string    `json:"index,omitempty"`
	Reason string    `json:"reason"`
	Bytes  int64     `json:"bytes"`
	Time   time.Time `json:"time"`
}

// Segment says what an index segment may have entries for, which its coverage no longer tells.
type Segment struct {
	Fragments Rows   `json:"fragments"` // their ids
	NextRowID uint64 `json:"next_row_id,omitempty"`
	Rows      int64  `json:"rows"`
	// Capacity is the rows that a vector segment's partitions are meant for, and Model its kind and metric.
	Capacity int64  `json:"capacity,omitempty"`
	Model    string `json:"model,omitempty"`
}

// Training is our last of a vector index.
type Training struct {
	Rows int64 `json:"rows"`
	// WasOutdated means that it was for the new version of a function.
	WasOutdated bool `json:"was_outdated,omitempty"`
}

// Setback is why a step could not be done.
type Setback struct {
	Reason string `json:"reason"`
	// Awaits is set if that is no error, but too few values. It identifies the files that had too few.
	Awaits string `json:"awaits,omitempty"`
	// The pause is not stored, so a new process tries at once.
	Pause   time.Duration `json:"-"`
	RetryAt time.Time     `json:"-"`
}

// ScratchHome is where upkeep works on a table in an object store. It is empty if d is.
func (d Dir) ScratchHome(table string) string {
	if d == "" {
		return ""
	}
	return strings.TrimSuffix(d.path(table), ".state") + ".upkeep"
}
