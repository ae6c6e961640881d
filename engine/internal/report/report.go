// Package report holds what a pass tells its caller. The engine exports these types.
package report

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/schema"
)

// State is where a table or a column stands. A table has its worst column's.
type State string

// The states, from best to worst.
const (
	Current    State = "current"
	Pending    State = "pending"
	FailedRows State = "failed_rows"
	// Differs is Verify's finding of a stored value that is not the computed one.
	Differs State = "differs"
	// Blocked is a refusal: trying again does not help.
	Blocked State = "blocked"
	// Error is a pass that broke off, as on an I/O error.
	Error State = "error"
)

// Worse returns the worse of two states.
func Worse(a, b State) State {
	order := []State{Current, Pending, FailedRows, Differs, Blocked, Error}
	return order[max(slices.Index(order, a), slices.Index(order, b))]
}

// Report is what a pass did for a table, and what is left.
type Report struct {
	Table string `json:"table"`
	// Namespace and Name are set if the catalog of a database lists the table.
	Namespace []string `json:"namespace,omitempty"`
	Name      string   `json:"name,omitempty"`
	State     State    `json:"state"`
	Reason    string   `json:"reason,omitempty"`
	// Version is the newest that the pass saw.
	Version   uint64 `json:"version"`
	Commits   int    `json:"commits"`
	Conflicts int    `json:"conflicts"`
	// RowsWasted were computed for files that could not be committed.
	RowsWasted int64 `json:"rows_wasted"`
	// Unfinished means that some of the planned work was superseded by other writers, or deferred.
	Unfinished bool           `json:"unfinished,omitempty"`
	Columns    []ColumnReport `json:"columns"`
	Indexes    []IndexReport  `json:"indexes"`
	// Upkeep is absent if the pass was for some columns only, or could not read the table.
	Upkeep *UpkeepReport `json:"upkeep,omitempty"`
	// LateSignings are those of the Commits that only sign the fills of earlier passes.
	LateSignings int `json:"-"`
	// Wake is when Tick wants to run again, even if nothing is committed.
	Wake time.Time `json:"-"`
	// Err is the cause of Reason.
	Err error `json:"-"`
}

// ColumnReport is a Report's part on one column.
type ColumnReport struct {
	Name     string `json:"name"`
	State    State  `json:"state"`
	Reason   string `json:"reason,omitempty"`
	Contract string `json:"contract,omitempty"`
	// Definition is its SQL, or a description of its function.
	Definition string `json:"definition,omitempty"`
	// Change is "declare" or "replace" if the config's definition is not in the table yet.
	Change string `json:"change,omitempty"`
	Work
	// RowsPending are yet to get or change their value. If Estimated, it is an
	// upper bound: the live rows of the fragments that nobody has checked.
	RowsPending int64 `json:"rows_pending"`
	Estimated   bool  `json:"estimated,omitempty"`
	// LagSeconds is the age of the oldest commit with pending rows. Status finds it.
	LagSeconds float64 `json:"lag_seconds"`
	// RowsFailed counts earlier passes' too, and Failures names the first.
	RowsFailed int64 `json:"rows_failed"`
	// RowsWaiting are null because a computed input failed.
	RowsWaiting int64         `json:"rows_waiting"`
	Failures    []Row         `json:"failures,omitempty"`
	LastFill    time.Time     `json:"last_fill,omitzero"`
	Plan        []PlannedLook `json:"plan,omitempty"`
	Verification
	FunctionReport
}

// Verification is what Verify found.
type Verification struct {
	RowsChecked   int64 `json:"rows_checked,omitempty"`
	RowsDiffering int64 `json:"rows_differing,omitempty"`
	Differences   []Row `json:"differences,omitempty"`
}

// Add counts in what another check has found.
func (v *Verification) Add(more Verification) {
	v.RowsChecked += more.RowsChecked
	v.RowsDiffering += more.RowsDiffering
	v.Differences = append(v.Differences, more.Differences[:min(len(more.Differences), MostRowsNamed-len(v.Differences))]...)
}

// Work is what one pass did for a column.
type Work struct {
	// RowsComputed reached the expression, and RowsWritten got a new value.
	RowsComputed     int64 `json:"rows_computed"`
	RowsWritten      int64 `json:"rows_written"`
	FragmentsWritten int   `json:"fragments_written"`
	// RowsReused came from a checkpoint instead of a function.
	RowsReused int64 `json:"rows_reused,omitempty"`
}

// Row names a row by Lance's _rowaddr and its two halves.
type Row struct {
	Address  uint64 `json:"row_address"`
	Fragment uint64 `json:"fragment"`
	Offset   uint32 `json:"offset"`
	Error    string `json:"error,omitempty"`
}

// RowAt returns the row at an offset in a fragment.
func RowAt(fragment uint64, offset uint32, problem string) Row {
	return Row{lance.RowAddress(fragment, offset), fragment, offset, problem}
}

// PlannedLook says why a fragment needs a check.
type PlannedLook struct {
	Fragment uint64 `json:"fragment"`
	Rows     int64  `json:"rows"`
	Reason   string `json:"reason"`
}

// MostRowsNamed limits the rows that a report lists for a column or an index.
const MostRowsNamed = 20

// FailedRow is a row on which a column's expression or function has failed.
type FailedRow struct {
	Table   string `json:"table"`
	Column  string `json:"column"`
	Address uint64 `json:"row_address"`
	Error   string `json:"error"`
	// Values are those of the columns that were asked for.
	Values map[string]json.RawMessage `json:"values"`
}

// Edit is what a command has changed in a table.
type Edit struct {
	// Version is the one that it made, or the newest if there was nothing to change.
	Version uint64 `json:"version"`
	// Columns are the one that it named and the dependants that it affected; none if nothing changed.
	Columns []string `json:"columns"`
	// Type is that of a declared column, and Replaced says that it had another expression.
	Type     string `json:"type,omitempty"`
	Replaced bool   `json:"replaced,omitempty"`
	// DroppedIndexes went with a column, or with its old type.
	DroppedIndexes []string `json:"dropped_indexes,omitempty"`
	// Rows were marked to be computed again.
	Rows int64 `json:"rows"`
}

// ContractName is the Contract of a column that follows its inputs, or does not.
func ContractName(follows bool) string {
	if follows {
		return "recompute"
	}
	return "keep"
}

// TypeName spells a column's type for a user.
func TypeName(field *schema.Field) string {
	if field.IsBlob() {
		return "blob"
	}
	if f, err := field.Arrow(); err == nil && (arrow.IsNested(f.Type.ID()) || strings.Contains(field.LogicalType, ":")) {
		return f.Type.String()
	}
	return field.LogicalType
}
