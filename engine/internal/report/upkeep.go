package report

import "time"

// UpkeepReport is a Report's part on fragments, index segments and old versions.
type UpkeepReport struct {
	// On is the config's switch. Declared indexes are kept without it.
	On bool `json:"on"`
	// State is Pending while steps are due, and Blocked if one has failed.
	State  State  `json:"state"`
	Reason string `json:"reason,omitempty"`
	// Advice is for a table that would gain by a change of the config.
	Advice string `json:"advice,omitempty"`

	Fragments   int   `json:"fragments"`
	RowsDeleted int64 `json:"rows_deleted"`
	// Segments are by the name of their index.
	Segments map[string]int `json:"segments,omitempty"`
	// OldVersions hold OldBytes in files that the newest does not need. Status finds them.
	OldVersions int   `json:"old_versions,omitempty"`
	OldBytes    int64 `json:"old_bytes,omitempty"`

	// Due are the first steps to a tidy table, and Done those of this pass.
	Due  []UpkeepStep `json:"due,omitempty"`
	Done []UpkeepStep `json:"done,omitempty"`
	// Last is the latest step that the state folder knows of.
	Last *UpkeepStep `json:"last,omitempty"`
	// Commits are those of the Report's that upkeep made. StepsLost were superseded by other writers.
	Commits   int `json:"commits,omitempty"`
	StepsLost int `json:"steps_lost,omitempty"`
}

// UpkeepStep is a piece of upkeep that is due or done.
type UpkeepStep struct {
	// Action is compact, extend, create, retrain or clean. A compaction also extends the indexes.
	Action string `json:"action"`
	Index  string `json:"index,omitempty"`
	Reason string `json:"reason"`
	// Bytes is about what it will write, what it wrote, or what a cleanup freed.
	Bytes int64 `json:"bytes"`
	// Waits says what keeps a step that is due from starting.
	Waits   string `json:"waits,omitempty"`
	Running bool   `json:"running,omitempty"`
	// Time is when it was done.
	Time time.Time `json:"time,omitzero"`
}
