package tidy

import (
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// Rules are a table's settings for upkeep. The zero value does nothing.
type Rules struct {
	// On is the config's switch. Declared indexes are kept without it.
	On bool
	// Compact and Indexes turn on those parts. Indexes is about the ones that are not declared.
	Compact, Indexes bool
	// KeepVersions is how long a replaced version stays; nil keeps all.
	KeepVersions *time.Duration
	// Schedule, if set, gives the starts of the hours in which heavy steps may begin.
	Schedule    cron.Schedule
	Interpreter string
	Declared    []Declared
}

// IsActive reports whether there can be any work.
func (r Rules) IsActive() bool { return r.On || r.Declared != nil }

// AllowsHeavySteps reports whether a scheduled time lies in the hour before now.
func (r Rules) AllowsHeavySteps(now time.Time) bool {
	return r.Schedule == nil || !r.Schedule.Next(now.Add(-time.Hour)).After(now)
}

// Declared is an index that the config asks for.
type Declared struct {
	Column, Name string
	// Kind is btree, bitmap, label_list, fts, or one of Lance's vector kinds, which start with ivf_.
	Kind string
	// Options are keyword arguments for pylance.
	Options map[string]any
	// Named means that the config names this very table, so a missing column is an error.
	Named bool
}

// IsVector reports whether the index must be trained.
func (d Declared) IsVector() bool { return strings.HasPrefix(d.Kind, "ivf_") }

// Family is the kind as a manifest spells it.
func (d Declared) Family() string {
	switch {
	case d.IsVector():
		return "vector"
	case d.Kind == "fts":
		return "inverted"
	}
	return strings.ReplaceAll(d.Kind, "_", "")
}
