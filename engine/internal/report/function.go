package report

// FunctionReport is what only a function column has to report.
type FunctionReport struct {
	// Function is the version of its function.
	Function string `json:"function_version,omitempty"`
	// NextVersion is being built aside. Until the switch every row is pending, and those that are done are checkpointed.
	NextVersion string `json:"next_function_version,omitempty"`
	// RowsFiltered have no value because they are outside a where.
	RowsFiltered int64 `json:"rows_filtered,omitempty"`
	// RowsCheckpointed are pending, but computed already. Status finds them, and
	// the speed and time left of a process that is at work on the column.
	RowsCheckpointed int64   `json:"rows_checkpointed,omitempty"`
	RowsPerSecond    float64 `json:"rows_per_second,omitempty"`
	SecondsLeft      float64 `json:"seconds_left,omitempty"`
}
