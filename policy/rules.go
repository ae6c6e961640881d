// Package policy holds the config, and decides from it what a pass does.
package policy

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"lancekeeper/internal/computed"
	"lancekeeper/internal/tidy"
)

// Rules are the settings in force for one table. The zero value fills every
// column at once, under the contract that it was declared with.
type Rules struct {
	// Settle is the pause in a burst of commits that starts a pass, and
	// MaxDelay the longest wait for one.
	Settle, MaxDelay time.Duration
	// CommitGap is the least time between two of our fills.
	CommitGap time.Duration
	// GiveWay is the longest that commits wait for another process's work.
	GiveWay time.Duration
	// URL is where writers open the table, if that is not where we do.
	URL string
	// ExternalBlobs are the folders in which its external blobs may be read.
	ExternalBlobs []string
	// Ray is nil unless large backlogs go to a cluster.
	Ray *Ray
	// Derive is nil unless the table's rows come from another table.
	Derive *Derive
	// Upkeep is for compaction, old versions, and indexes other than zone maps.
	Upkeep tidy.Rules

	indexGap    time.Duration
	zoneMaps    []string // to create if absent
	zoneMapsOff bool
	// zoneMapsNamed means that the list was given for this table exactly, so an
	// unknown column in it is an error.
	zoneMapsNamed bool
	// columnsNamed are the keys of `columns` in the entry for this very table.
	columnsNamed []string

	catchUp *schedule
	zone    *time.Location
	// layers hold the column settings, the least specific first.
	layers []layer
}

// layer is the column settings of one place in the config.
type layer struct {
	all   columnSettings
	named map[string]columnSettings
}

type contract string

const (
	auto      contract = "auto"
	recompute contract = "recompute"
	keep      contract = "keep"
)

type columnSettings struct {
	contract *contract
	stops    *bool
	schedule *schedule
	function *Function
	sql      string

	placement placementSettings
}

// ColumnRules are the settings in force for one column.
type ColumnRules struct {
	contract contract
	stops    bool
	schedule cron.Schedule // nil: as commits come
	function *Function
	sql      string
}

// Column returns the rules of a column. Settings for the column override those for the table.
func (r Rules) Column(name string) ColumnRules {
	var rules ColumnRules
	apply := func(s columnSettings) {
		override(&rules.contract, s.contract)
		override(&rules.stops, s.stops)
		if s.isDefinition() {
			rules.function, rules.sql = s.function, s.sql
		}
		if s.schedule != nil {
			rules.schedule = s.schedule.in(r.zone)
		}
	}
	for _, l := range r.layers {
		apply(l.all)
	}
	for _, l := range r.layers {
		apply(l.named[name])
	}
	return rules
}

// UnknownColumns returns the names that the table's own entry has settings for,
// but that are none of its computed columns. A folder's or a glob's entry may
// well name columns that only some tables have.
func (r Rules) UnknownColumns(computed []string) []string {
	return slices.DeleteFunc(slices.Clone(r.columnsNamed), func(name string) bool { return slices.Contains(computed, name) })
}

// Follows reports whether the column's values follow its inputs.
func (r ColumnRules) Follows(c *computed.Column) bool {
	if c.Declaration != nil {
		return !c.Declaration.Keeps
	}
	return r.contract == recompute || r.contract != keep && c.IsStamped() && !c.Keeps
}

// NextRun returns the column's first scheduled run after a time, or zero if it has
// no schedule or the time is zero.
func (r ColumnRules) NextRun(after time.Time) time.Time {
	if r.schedule == nil || after.IsZero() {
		return time.Time{}
	}
	return r.schedule.Next(after)
}

// NextCatchUp returns the first time after now at which the table is due a
// pass without any commit, or zero if there is none.
func (r Rules) NextCatchUp(now time.Time) time.Time {
	if s := r.catchUp.in(r.zone); s != nil {
		return s.Next(now)
	}
	return time.Time{}
}

func override[T any](value, with *T) {
	if with != nil {
		*value = *with
	}
}

// tableSettings are the keys that `defaults` and a `tables` entry share.
type tableSettings struct {
	externalBlobs                         *[]string
	zoneMaps                              *zoneMapSettings
	settle, maxDelay, commitGap, indexGap *time.Duration
	giveWay                               *time.Duration
	catchUp                               *schedule
	zone                                  *time.Location
	upkeep                                upkeepSettings
	layer
}

type zoneMapSettings struct {
	off     bool
	columns []string
}

func (r *Rules) apply(s tableSettings, named bool) {
	if s.zoneMaps != nil {
		r.zoneMaps, r.zoneMapsOff, r.zoneMapsNamed = s.zoneMaps.columns, s.zoneMaps.off, named
	}
	if named {
		r.columnsNamed = slices.Sorted(maps.Keys(s.named))
	}
	override(&r.ExternalBlobs, s.externalBlobs)
	override(&r.indexGap, s.indexGap)
	override(&r.Settle, s.settle)
	override(&r.MaxDelay, s.maxDelay)
	override(&r.CommitGap, s.commitGap)
	override(&r.GiveWay, s.giveWay)
	r.catchUp, r.zone = cmp.Or(s.catchUp, r.catchUp), cmp.Or(s.zone, r.zone)
	r.layers = append(r.layers, layer{s.all, maps.Clone(s.named)})
}

// entry is one item of `tables`.
type entry struct {
	path    string // resolved; may be a glob
	url     string
	exclude []string
	derive  *Derive
	tableSettings
}

// Rules returns the rules of the table at a resolved location, and false if
// the config excludes it. Every entry that covers the table applies, the more
// specific over the less.
func (c *Config) Rules(table string) (Rules, bool) {
	const unset = -1
	rules := Rules{
		Settle:    100 * time.Millisecond,
		MaxDelay:  unset,
		CommitGap: 250 * time.Millisecond,
		GiveWay:   10 * time.Second,
		indexGap:  10 * time.Second,
		catchUp:   everyQuarterHour,
		Ray:       c.ray,
		Derive:    c.resolveDerive(table),
	}
	rules.apply(c.defaults, false)
	upkeep := upkeepSettings{}.under(c.defaults.upkeep, false)
	included := true
	for _, e := range c.covering(table) {
		if e.excludes(table) {
			included = false
			continue
		}
		// Only an entry for the table itself overrides an exclusion.
		included = included || e.path == table
		rules.apply(e.tableSettings, e.path == table)
		upkeep = upkeep.under(e.upkeep, e.path == table)
		if e.url != "" {
			rules.URL = e.url + strings.TrimPrefix(table, e.path)
		}
	}
	if rules.MaxDelay == unset {
		rules.MaxDelay = max(2*time.Second, rules.Settle, 2*rules.Settle) // the double may overflow
	}
	rules.Upkeep = upkeep.rules(rules.zone)
	return rules, included
}

// covering returns the entries that cover a table, the least specific first.
func (c *Config) covering(table string) (entries []entry) {
	candidates := slices.Clone(c.patterns)
	for _, location := range []string{folderOf(table), table} {
		if at, listed := c.byPath[location]; listed {
			candidates = append(candidates, at)
		}
	}
	slices.Sort(candidates)
	for _, at := range slices.Compact(candidates) {
		if c.entries[at].specificity(table) >= 0 {
			entries = append(entries, c.entries[at])
		}
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return a.specificity(table) - b.specificity(table) })
	return entries
}

func folderOf(table string) string { return table[:max(strings.LastIndexByte(table, '/'), 1)] }

// specificity ranks how closely the entry names a table; -1 means not at all.
func (e entry) specificity(table string) int {
	const rank = 1 << 16 // among globs, the longer one is the closer
	folder := folderOf(table)
	switch {
	case e.path == table:
		return 3 * rank
	case matches(e.path, table):
		return 2*rank + len(e.path)
	case e.path == folder:
		return rank
	case matches(e.path, folder):
		return len(e.path)
	}
	return -1
}

func (e entry) excludes(table string) bool {
	name := path.Base(table)
	names := []string{table, name, strings.TrimSuffix(name, ".lance")}
	if m := namespacedFolder.FindStringSubmatch(name); m != nil && (m[1] != "" || !strings.HasSuffix(name, ".lance")) {
		names = append(names, m[2], strings.TrimSuffix(table, name)+strings.ReplaceAll(m[1], "$", "/")+m[2])
	}
	return slices.ContainsFunc(e.exclude, func(pattern string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return matches(pattern, name) })
	})
}

// namespacedFolder splits a folder such as 1f0c9a2e_prod$docs into "prod$" and "docs".
var namespacedFolder = regexp.MustCompile(`^[0-9a-f]{8}_(.*\$)?(.+)$`)

func matches(pattern, name string) bool {
	ok, _ := path.Match(pattern, name)
	return ok
}
