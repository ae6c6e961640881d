package daemon

import (
	"maps"
	"slices"

	"lancekeeper/engine"
	"lancekeeper/policy"
)

// chains connects derived tables to their sources, for one config. The watcher knows
// nothing of them: it finds only tables that exist, and reports each by itself.
type chains struct {
	derived   map[string][]string // by source
	isDerived map[string]bool
	// onlyRead are the sources that get no pass of their own.
	onlyRead map[string]bool
	// exists has the sources and the derived tables as of the last search.
	exists map[string]bool
}

func newChains(config *policy.Config, paths []string) *chains {
	c := &chains{derived: map[string][]string{}, isDerived: map[string]bool{}, onlyRead: map[string]bool{}}
	for table, source := range config.Sources(paths) {
		c.derived[source], c.isDerived[table] = append(c.derived[source], table), true
		if _, included := config.Rules(source); !policy.Covers(paths, source) || !included && !slices.Contains(paths, source) {
			c.onlyRead[source] = true
		}
	}
	return c
}

// watching adds the sources to what the watcher is to watch.
func (c *chains) watching(paths []string, include func(string) bool) ([]string, func(string) bool) {
	return slices.AppendSeq(slices.Clone(paths), maps.Keys(c.onlyRead)), func(table string) bool { return c.onlyRead[table] || include(table) }
}

// affectedBy returns the tables that need a pass after a commit to this one.
func (c *chains) affectedBy(table string) []string {
	if c.onlyRead[table] {
		return c.derived[table]
	}
	return append([]string{table}, c.derived[table]...)
}

// affectedByPass returns the tables that may have waited for a pass's calls. Without fingerprints,
// a null result or a failure shows only in the state folder, and there only after any commit.
func (c *chains) affectedByPass(r engine.Report) []string {
	if slices.ContainsFunc(r.Columns, func(c engine.ColumnReport) bool { return c.Function != "" && c.RowsComputed+c.RowsReused > 0 }) {
		return c.derived[r.Table]
	}
	return nil
}

// searched takes the sorted tables that exist. It returns the sorted tables to keep, and
// the derived ones that need a pass because they or their sources have gone or never were.
func (c *chains) searched(found []string) (kept, affected []string) {
	exists := map[string]bool{}
	isNewlyAbsent := func(table string) bool {
		_, exists[table] = slices.BinarySearch(found, table)
		return !exists[table] && (c.exists == nil || c.exists[table])
	}
	kept = slices.DeleteFunc(slices.Clone(found), func(table string) bool { return c.onlyRead[table] || c.isDerived[table] })
	for source, tables := range c.derived {
		for _, table := range tables {
			if sourceIsGone := isNewlyAbsent(source); isNewlyAbsent(table) || sourceIsGone {
				affected = append(affected, table)
			}
		}
		kept = append(kept, tables...)
	}
	c.exists = exists
	slices.Sort(kept)
	return kept, affected
}
