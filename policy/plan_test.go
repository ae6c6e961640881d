package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"lancekeeper/internal/computed"
	"lancekeeper/internal/judge"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/state"
	"lancekeeper/internal/store"
)

// scene is a table with fragments 0 and 1, in which b reads a. It starts out
// signed and settled; each case disturbs it.
type scene struct {
	Facts
	t    *testing.T
	a, b *computed.Column
}

func (s *scene) edit(c *computed.Column, fragment uint64, change func(*state.Entry)) {
	key := state.Key{Field: c.Field.ID, Fragment: fragment}
	entry := s.Cache.Entries[key]
	change(&entry)
	s.Cache.Entries[key] = entry
}

func (s *scene) forget(c *computed.Column, fragment uint64) {
	delete(s.Cache.Entries, state.Key{Field: c.Field.ID, Fragment: fragment})
}

func (s *scene) configure(entry string) {
	s.Rules, _ = mustParse(s.t, "tables: [{path: /db, "+entry+"}]").Rules("/db/t.lance")
}

func (s *scene) failRow(c *computed.Column, fragment uint64) {
	s.edit(c, fragment, func(e *state.Entry) { e.Failed = state.RowsOf(roaring.BitmapOf(1)) })
}

func (s *scene) lastRan(c *computed.Column, ago time.Duration) {
	s.Now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	s.Cache.Columns[c.Field.ID] = state.History{LastRun: s.Now.Add(-ago)}
}

// summary gives each step as column@fragment, with ! if it recomputes, and
// then what is blocked, unsigned or deferred.
func summary(plan Plan, columns computed.Columns) string {
	var parts []string
	for _, task := range plan.Tasks {
		for _, step := range task.Steps {
			part := fmt.Sprintf("%s@%d", columns.ByID(step.Field).Name(), task.Fragment)
			if step.Recomputes {
				part += "!"
			}
			parts = append(parts, part)
		}
		for field, rows := range task.Unusable {
			parts = append(parts, fmt.Sprintf("(without %d of %s)", rows.Count(), columns.ByID(field).Name()))
		}
	}
	for _, c := range plan.Columns {
		if c.Blocked != nil {
			parts = append(parts, c.Column.Name()+" blocked")
		}
		for _, u := range c.Unsigned {
			parts = append(parts, fmt.Sprintf("%s@%d unsigned", c.Column.Name(), u.Fragment))
		}
		for _, u := range c.Unsettled {
			if u.Deferred {
				parts = append(parts, fmt.Sprintf("%s@%d deferred", c.Column.Name(), u.Fragment))
			}
		}
	}
	return strings.Join(parts, " ")
}

func TestDecide(t *testing.T) {
	dir := t.TempDir()
	judge.Run(t, judge.LanceDB40, `
import sys, lancedb
t = lancedb.connect(sys.argv[1]).create_table("t", [{"x": 1}, {"x": 2}])
t.add([{"x": 3}])
t.add_columns(computed={"a": "x + 1", "b": "a * 2"})
t.refresh_column("a"); t.refresh_column("b")`, dir)
	table := lance.NewTable(store.NewLocal(dir + "/t.lance"))
	head, err := table.Head(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	columns := computed.Bind(head)
	const nightly = `time_zone: UTC, columns: {a: {schedule: "0 2 * * *"}}`

	for _, c := range []struct {
		name, want, reason string
		disturb            func(s *scene)
	}{
		{"settled", "", "", func(*scene) {}},
		{"state lost", "a@0 b@0 a@1 b@1", "not been checked", func(s *scene) { s.Cache = state.NewCache() }},
		{"stale entry", "b@1!", "someone else", func(s *scene) { s.edit(s.b, 1, func(e *state.Entry) { e.Basis = "old" }) }},
		{"rows restored", "b@1", "", func(s *scene) { s.edit(s.b, 1, func(e *state.Entry) { e.Deletions = "old" }) }},
		{"a dependant goes along", "a@1 b@1", `input "a" may change`, func(s *scene) { s.forget(s.a, 1) }},
		{"unsigned", "a@0! b@0", "not signed", func(s *scene) { delete(s.Stamps[s.a.Field.ID].Signatures, 0); s.forget(s.a, 0) }},
		{"inputs changed", "b@0!", "inputs have changed", func(s *scene) { s.Stamps[s.b.Field.ID].Signatures[0]++; s.forget(s.b, 0) }},
		{"filled, and yet to be signed", "a@0 unsigned", "", func(s *scene) { delete(s.Stamps[s.a.Field.ID].Signatures, 0) }},
		{"filled again, and yet to be signed", "b@0 unsigned", "", func(s *scene) { s.Stamps[s.b.Field.ID].Signatures[0]++ }},
		{"unsigned, and changed since", "b@0!", "not signed", func(s *scene) {
			delete(s.Stamps[s.b.Field.ID].Signatures, 0)
			s.edit(s.b, 0, func(e *state.Entry) { e.Basis = "old" })
		}},
		{"unsigned, and merely kept", "b@0!", "not signed", func(s *scene) {
			delete(s.Stamps[s.b.Field.ID].Signatures, 0)
			s.edit(s.b, 0, func(e *state.Entry) { e.Followed = false })
		}},
		{"signed since under another URL", "", "", func(s *scene) {
			s.Stamps[s.b.Field.ID].Signatures[0]++
			s.edit(s.b, 0, func(e *state.Entry) { e.Version = 1 })
		}},
		{"keep ignores signatures", "", "", func(s *scene) { s.configure("on_input_change: keep"); s.Stamps = nil }},
		{"kept values are not followed ones", "b@0", "", func(s *scene) { s.edit(s.b, 0, func(e *state.Entry) { e.Followed = false }) }},
		{"no values, no signatures", "", "", func(s *scene) {
			delete(s.Stamps, s.b.Field.ID)
			s.edit(s.b, 0, func(e *state.Entry) { e.Empty = true })
			s.edit(s.b, 1, func(e *state.Entry) { e.Empty = true })
		}},
		{"a failed row is not retried", "", "", func(s *scene) { s.failRow(s.a, 0) }},
		{"nor read", "b@0 (without 1 of a)", "", func(s *scene) { s.failRow(s.a, 0); s.forget(s.b, 0) }},
		{"stop", "a blocked b blocked", "", func(s *scene) { s.configure("on_error: stop"); s.failRow(s.a, 0); s.forget(s.a, 1) }},
		{"skip after stop", "a@0 b@0", "", func(s *scene) { s.edit(s.a, 0, func(e *state.Entry) { e.Stopped = true }) }},
		{"given up", "a@0 b blocked", "", func(s *scene) {
			s.forget(s.a, 0)
			s.Blocked = map[int32]error{s.b.Field.ID: errors.New("damaged")}
		}},
		{"only an input", "a@0", "", func(s *scene) { s.forget(s.a, 0); s.Only = []string{"a"} }},
		{"only a dependant", "a@0 b@0", "", func(s *scene) { s.forget(s.a, 0); s.Only = []string{"b"} }},
		{"before its schedule", "b@0 a@1 deferred b@1 deferred", "next at 2026-01-02T02:00:00Z", func(s *scene) {
			s.configure(nightly)
			s.lastRan(s.a, time.Hour)
			s.forget(s.a, 1)
			s.forget(s.b, 0)
		}},
		{"a missed schedule", "a@1 b@1", "", func(s *scene) { s.configure(nightly); s.lastRan(s.a, 11*time.Hour); s.forget(s.a, 1) }},
		{"without a clock", "a@1 b@1", "", func(s *scene) {
			s.configure(nightly)
			s.lastRan(s.a, time.Hour)
			s.forget(s.a, 1)
			s.Now = time.Time{}
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := &scene{t: t, a: columns[0], b: columns[1], Facts: Facts{
				URL: table.Store.URL(), Snapshot: head, Columns: columns, Cache: state.NewCache(), Stamps: map[int32]computed.SignatureSet{},
			}}
			for _, column := range columns {
				if s.Stamps[column.Field.ID], err = column.ReadStamp(t.Context(), table.Store); err != nil {
					t.Fatal(err)
				}
				for _, f := range head.Fragments() {
					s.edit(column, f.GetId(), func(e *state.Entry) {
						*e = state.Entry{Basis: column.Basis(f), Followed: true, Version: head.Version()}
					})
				}
			}
			c.disturb(s)
			plan := Decide(s.Facts)
			if got := summary(plan, columns); got != c.want {
				t.Errorf("planned %q, want %q", got, c.want)
			}
			if c.reason != "" && !slices.ContainsFunc(plan.Columns, func(p ColumnPlan) bool {
				return slices.ContainsFunc(p.Unsettled, func(u Unsettled) bool { return strings.Contains(u.Reason, c.reason) })
			}) {
				t.Errorf("no reason says %q: %+v", c.reason, plan.Columns)
			}
		})
	}
}
