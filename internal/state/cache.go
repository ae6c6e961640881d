// Package state remembers which fragments are settled and which rows failed.
// It is only a cache: every entry names the basis it was made for, so a stale
// one is never believed, and a lost one costs a second look at its fragment.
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
	// URL is the one that its entries were signed under.
	URL string
	// ExternalBlobs are the folders that were allowed when its rows failed.
	ExternalBlobs []string
	Entries       map[Key]Entry
	Columns       map[int32]History       // by field id
	Indexes       map[string]CheckedIndex // by name
}

// CheckedIndex is a zone map as it was when we found it sound, or made it so.
type CheckedIndex struct {
	Fingerprint string `json:"fingerprint"`
	Segment     string `json:"segment"`
}

// NewCache returns a cache that knows nothing.
func NewCache() Cache {
	return Cache{Entries: map[Key]Entry{}, Columns: map[int32]History{}, Indexes: map[string]CheckedIndex{}}
}

// History is when a column was last worked on.
type History struct {
	LastFill time.Time `json:"last_fill,omitzero"`
	// LastRun is when a column with a schedule last had its turn.
	LastRun time.Time `json:"last_run,omitzero"`
	Outage  Outage    `json:"outage,omitzero"`
}

// Outage is why a column's function could not be used when it was last tried.
type Outage struct {
	Reason string `json:"reason"`
	// Function identifies the settings that it was tried with.
	Function string `json:"function"`
	// A process that starts anew tries at once.
	Pause   time.Duration `json:"-"`
	RetryAt time.Time     `json:"-"`
}

// Entry is the outcome of a look at one column in one fragment.
type Entry struct {
	Basis computed.Basis `json:"basis"`
	// Version is the table's version when the entry was made.
	Version uint64 `json:"version"`
	// Deletions names the fragment's deletion file at the time. Those rows
	// were passed over, and a restore can bring them back.
	Deletions string `json:"deletions,omitempty"`
	// Followed means that stored values were checked or vouched for by a
	// signature, and not merely kept.
	Followed bool `json:"followed,omitempty"`
	// Empty means that no row has a value.
	Empty bool `json:"empty,omitempty"`
	// Stopped means that the look ended at a failed row and stored nothing.
	Stopped bool `json:"stopped,omitempty"`
	// Failed are the rows on which the expression failed, and Errors the
	// messages of the first MaxErrors of them.
	Failed Rows       `json:"failed,omitzero"`
	Errors []RowError `json:"errors,omitempty"`
	// Waiting are the rows left null because a computed input failed.
	Waiting Rows `json:"waiting,omitzero"`
	// Unfilled are the rows that are null because no function was called for
	// them, or for an input of theirs: they are outside a where, or put off.
	Unfilled Rows `json:"unfilled,omitzero"`
	// Partial means that a function's rows were put off, to publish the others.
	Partial bool `json:"partial,omitempty"`
}

// MaxErrors bounds the messages kept for a column in a fragment.
const MaxErrors = 50

// RowError says why a row failed.
type RowError struct {
	Offset  uint32 `json:"offset"`
	Message string `json:"message"`
	// Fingerprint lets the message follow a function's failed row when that moves.
	Fingerprint int64 `json:"fingerprint,omitempty"`
}

// Unusable are the rows whose null is no value for a dependant to read.
func (e Entry) Unusable() Rows { return e.Failed.Union(e.Waiting) }

// HoldsWith reports whether the entry is still true, as it stands, of its
// fragment with this deletion file.
func (e Entry) HoldsWith(deletions string) bool {
	return e.Deletions == deletions || e.Deletions == "" && e.Failed.IsZero() && e.Waiting.IsZero() && e.Unfilled.IsZero()
}

// AfterDeleting returns the entry for a fragment that has lost more rows, or
// false if only a new look can tell.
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
