package engine

import (
	"errors"

	"lancekeeper/engine/internal/backfill"
	"lancekeeper/engine/internal/report"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/store"
)

// The parts of a report. They are defined where the jobs can fill them in.
type (
	// Report is what a pass did for a table, and what is left.
	Report = report.Report
	// ColumnReport is a Report's part on one column.
	ColumnReport = report.ColumnReport
	// FunctionReport is what only a function column has to report.
	FunctionReport = report.FunctionReport
	// IndexReport is a Report's part on one index.
	IndexReport = report.IndexReport
	// UpkeepReport is a Report's part on fragments, index segments and old versions.
	UpkeepReport = report.UpkeepReport
	// UpkeepStep is a piece of upkeep that is due or done.
	UpkeepStep = report.UpkeepStep
	// Work is what one pass did for a column.
	Work = report.Work
	// IndexWork is what one pass did for an index.
	IndexWork = report.IndexWork
	// Verification is what Verify found.
	Verification = report.Verification
	// Row names a row by Lance's _rowaddr and its two halves.
	Row = report.Row
	// PlannedLook says why a fragment needs a check.
	PlannedLook = report.PlannedLook
	// State is where a table or a column stands. A table has its worst column's.
	State = report.State
	// FailedRow is a row on which a column's expression or function has failed.
	FailedRow = report.FailedRow
	// Edit is what a command has changed in a table.
	Edit = report.Edit
	// BackfillReport is what a backfill did, or in a dry run would.
	BackfillReport = backfill.BackfillReport
	// BackfillColumn is a column that a backfill adds or updates.
	BackfillColumn = backfill.BackfillColumn
)

// The states, from best to worst.
const (
	Current    = report.Current
	Pending    = report.Pending
	FailedRows = report.FailedRows
	Differs    = report.Differs // Verify has found a stored value that is not the computed one
	Blocked    = report.Blocked // a refusal: trying again does not help
	Error      = report.Error   // the pass broke off, as on an I/O error
)

// StateOf tells a refusal from an error that may pass.
func StateOf(err error) State {
	if fault.IsRefusal(err) || errors.Is(err, store.ErrScheme) {
		return Blocked
	}
	return Error
}
