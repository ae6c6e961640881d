package statuspage

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"time"

	"lancekeeper/engine"
	"lancekeeper/internal/display"
	"lancekeeper/internal/namespace"
)

// view is a Status, arranged for the template.
type view struct {
	Status
	// Sections have the worst tables first.
	Sections                   []section
	Problems, Pending, Current int64
}

type section struct {
	Table
	Title      string
	IsOpen     bool
	LagSeconds float64 // of the column that is furthest behind
}

// worstFirst lacks the state that only Verify reports, which therefore sorts first.
var worstFirst = []engine.State{engine.Error, engine.Blocked, engine.FailedRows, engine.Pending, engine.Current}

func newView(s Status) view {
	v := view{Status: s}
	for _, t := range s.Tables {
		part := section{Table: t, Title: title(t.Report), IsOpen: len(s.Tables) <= display.ManyTables}
		switch t.State {
		case engine.Current:
			v.Current++
		case engine.Pending:
			v.Pending++
		default:
			v.Problems++
			part.IsOpen = true
		}
		for _, c := range t.Columns {
			part.LagSeconds = max(part.LagSeconds, c.LagSeconds)
		}
		v.Sections = append(v.Sections, part)
	}
	slices.SortStableFunc(v.Sections, func(a, b section) int {
		return cmp.Compare(slices.Index(worstFirst, a.State), slices.Index(worstFirst, b.State))
	})
	return v
}

func title(r engine.Report) string {
	if r.Name != "" {
		return namespace.Table{Namespace: r.Namespace, Name: r.Name}.String()
	}
	return strings.TrimSuffix(path.Base(r.Table), namespace.TableSuffix)
}

// Ago says how long before the snapshot something happened.
func (v view) Ago(t time.Time) string {
	return display.Roughly(v.Now.Sub(t).Round(time.Second)) + " ago"
}

func label(s engine.State) string { return strings.ReplaceAll(string(s), "_", " ") }
