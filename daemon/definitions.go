package daemon

import "lancekeeper/engine"

// noteColumns follows a pass that has seen all of a table's columns.
func (d *daemon) noteColumns(t *table, columns []engine.ColumnReport) {
	t.computed, t.computedUnder = nil, t.config
	for _, c := range columns {
		t.computed = append(t.computed, c.Name)
	}
	d.warnOfUnusedDefinitions()
}

// warnOfUnusedDefinitions logs once for each config. It waits until the columns of
// all the config's tables are known, since any of them may take a definition.
func (d *daemon) warnOfUnusedDefinitions() {
	if !d.checkDefinitions || len(d.Paths) > 0 {
		return
	}
	columns := map[string][]string{}
	for location, t := range d.tables {
		if t.computedUnder != d.Config {
			return
		}
		columns[location] = t.computed
	}
	d.checkDefinitions = false
	for _, warning := range d.Config.UnusedDefinitions(columns) {
		d.Log.Warn(warning)
	}
}
