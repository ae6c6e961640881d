package report

// IndexReport is a Report's part on one index.
type IndexReport struct {
	Name   string `json:"name"`
	Column string `json:"column"`
	Kind   string `json:"kind"`
	// Kept marks the zone maps that we keep current. The state of any other
	// index is no part of the table's.
	Kept          bool   `json:"kept"`
	State         State  `json:"state"`
	Reason        string `json:"reason,omitempty"`
	RowsIndexed   int64  `json:"rows_indexed"`
	RowsUnindexed int64  `json:"rows_unindexed"`
	// NeedsRebuild marks a vector index that was trained on an earlier version of its column's function.
	NeedsRebuild bool `json:"needs_rebuild,omitempty"`
	IndexWork
}

// IndexWork is what one pass did for an index.
type IndexWork struct {
	FragmentsHarvested int `json:"fragments_harvested"`
	FragmentsScanned   int `json:"fragments_scanned"`
	Verification
}
