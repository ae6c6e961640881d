// Package state remembers which fragments are settled and which rows failed. It is only a cache: each entry
// names its input digest, so a stale entry is ignored, and a lost one costs another check of its fragment.
package state

import (
	"time"

	"lancekeeper/internal/computed"
)

// Key is a column, by field id, in a fragment.
type Key struct {
	Field    int32
	Fragment uint64
}

// Cache is what we know of one table.
type Cache struct {
	// URL is the table's URL in the signatures that the entries rely on.
	URL string
	// ExternalBlobs are the folders that were allowed when its rows failed.
	ExternalBlobs []string
	Entries       map[Key]Entry
	Columns       map[int32]History          // by field id
	Indexes       map[string]CheckedIndex    // by name
	Functions     map[string]FunctionHistory // by column name
	Upkeep        Upkeep
	Pruning       Pruning
}

// CheckedIndex identifies a zone map that we have checked or written.
type CheckedIndex struct {
	Fingerprint string `json:"fingerprint"`
	Segment     string `json:"segment"`
}

// NewCache returns a cache that knows nothing.
func NewCache() Cache {
	return Cache{Entries: map[Key]Entry{}, Columns: map[int32]History{}, Indexes: map[string]CheckedIndex{}, Functions: map[string]FunctionHistory{}}
}

// History is when a column was last worked on.
type History struct {
	LastFill time.Time `json:"last_fill,omitzero"`
	// LastRun is when a column with a schedule last ran.
	LastRun time.Time `json:"last_run,omitzero"`
	Outage  Outage    `json:"outage,omitzero"`
}

// FunctionHistory is what the config last said of a function, whose column may not exist.
type FunctionHistory struct {
	// Code is a digest of the settings that choose the code.
	Code    string `json:"code"`
	Version string `json:"version"`
	// Outage is why the column was not added.
	Outage Outage `json:"outage,omitzero"`
}

// Outage is why a column's function could not be used when it was last tried.
type Outage struct {
	Reason string `json:"reason"`
	// Function identifies the settings that it was tried with.
	Function string `json:"function"`
	// The pause is not stored, so a new process tries at once.
	Pause   time.Duration `json:"-"`
	RetryAt time.Time     `json:"-"`
}

// Entry is the outcome of checking one column in one fragment.
type Entry struct {
	Basis computed.InputDigest `json:"basis"`
	// Version is the table's version when the entry was made.
	Version uint64 `json:"version"`
	// Deletions names the fragment's deletion file at the time. Its rows were skipped,
	// and a restore can bring them back.
	Deletions string `json:"deletions,omitempty"`
	// Followed means that the stored values were compared with their inputs or had a
	// matching signature, and were not merely kept.
	Followed bool `json:"followed,omitempty"`
	// Empty means that no row has a value.
	Empty bool `json:"empty,omitempty"`
	// Stopped means that the check ended at a failed row and stored nothing.
	Stopped bool `json:"stopped,omitempty"`
	// Failed are the rows on which the expression failed, and Errors the
	// messages of the first of them.
	Failed Rows       `json:"failed,omitzero"`
	Errors []RowError `json:"errors,omitempty"`
	// Waiting are the rows left null because a computed input failed.
	Waiting Rows `json:"waiting,omitzero"`
	// Unfilled are the rows that are null because no function was called for them or
	// for one of their inputs: they are outside a where, or deferred.
	Unfilled Rows `json:"unfilled,omitzero"`
	// Partial means that some of a function's rows were deferred, to publish the others.
	Partial bool `json:"partial,omitempty"`
}

// These bound the messages kept for a column in a fragment.
const (
	MaxErrors         = 50
	MaxFunctionErrors = 2000
)

// RowError says why a row failed.
type RowError struct {
	Offset  uint32 `json:"offset"`
	Message string `json:"message"`
	// Fingerprint finds a function's failed row again after the row has moved.
	Fingerprint int64 `json:"fingerprint,omitempty"`
}

// IsPlain reports whether the fragment is done, and no row in it stands out.
func (e Entry) IsPlain() bool {
	return !e.Stopped && !e.Partial && e.Errors == nil && e.Failed.IsZero() && e.Waiting.IsZero() && e.Unfilled.IsZero()
}

// Unusable returns the rows that a dependant must not read, as their null is not a result.
func (e Entry) Unusable() Rows { return e.Failed.Union(e.Waiting) }

// HoldsWith reports whether the entry is still valid for its fragment with this deletion file.
func (e Entry) HoldsWith(deletions string) bool {
	return e.Deletions == deletions || e.Deletions == "" && e.Failed.IsZero() && e.Waiting.IsZero() && e.Unfilled.IsZero()
}

// AfterDeleting returns the entry for a fragment that has lost more rows, or false
// if the fragment must be checked again.
func (e Entry) AfterDeleting(deletions string, deleted Rows) (Entry, bool) {
	var remaining []RowError
	for _, rowError := range e.Errors {
		if !deleted.Contains(rowError.Offset) {
			remaining = append(remaining, rowError)
		}
	}
	e.Deletions, e.Errors = deletions, remaining
	e.Failed, e.Waiting, e.Unfilled = e.Failed.Minus(deleted), e.Waiting.Minus(deleted), e.Unfilled.Minus(deleted)
	return e, len(e.Errors) > 0 || e.Failed.IsZero() && !e.Stopped
}
