// Package mark has rows computed again, by removing what says that they are current.
//
// A function that follows its inputs keeps its values meanwhile, and loses only
// their fingerprints. Any other column's values become null, since nothing else
// makes a row due under every contract and stays with the row when it moves.
package mark

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"lancekeeper/engine/internal/commit"
	"lancekeeper/engine/internal/job"
	"lancekeeper/engine/internal/report"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/expr"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
)

// ErrRefused marks a request that does not fit the table.
var ErrRefused = errors.New("cannot recompute")

var errSuperseded = errors.New("writers kept changing the rows; nothing was marked: try again when the table is quieter")

// marking is one request under way.
type marking struct {
	pass        *job.Pass
	name, where string
	parts       map[uint64]part // by fragment
}

// target is the request, bound to one version.
type target struct {
	column *computed.Column
	// filter is the request's where, and scope that of a function whose values a mark removes.
	filter, scope condition
	writes        []*schema.Field
}

// condition selects rows. Its zero value selects all.
type condition struct {
	expr  *expr.Expr
	reads []*schema.Field
}

// part is a fragment as it was read, with its new file if any row matched.
type part struct {
	source string
	rows   int64
	file   *pb.DataFile
}

// Run marks the rows of a column for which where is true, or all, in one commit.
func Run(ctx context.Context, p *job.Pass, name, where string) (report.Edit, error) {
	m := &marking{pass: p, name: name, where: where, parts: map[uint64]part{}}
	defer func() {
		for _, part := range m.parts {
			p.Committer.Discard(ctx, part.file)
		}
	}()
	const mostRounds = 20
	for round := 1; ; round++ {
		var outcome lance.Outcome
		err := m.stage(ctx)
		if err == nil {
			outcome, err = p.Committer.Commit(ctx, m)
		}
		// Cleanup may take the files of a version that is no longer the newest.
		if (errors.Is(err, errSuperseded) || errors.Is(err, fs.ErrNotExist)) && round < mostRounds {
			continue
		} else if err != nil {
			return report.Edit{}, err
		}
		edit := report.Edit{Version: outcome.Head.Version(), Columns: []string{name}}
		for _, part := range m.parts {
			edit.Rows += part.rows
		}
		return edit, nil
	}
}

func (m *marking) bind(head *lance.Snapshot) (t target, err error) {
	refusef := func(format string, args ...any) error {
		return fmt.Errorf("%w %q: %w", ErrRefused, m.name, fmt.Errorf(format, args...))
	}
	field := head.Field(m.name)
	if field == nil {
		return t, refusef("the table has no such column")
	}
	switch t.column = computed.Bind(head).ByID(field.ID); {
	case t.column == nil:
		return t, refusef("it is not a computed column")
	case t.column.Next != nil:
		return t, refusef("version %s is being rolled out; wait for the switch, or give the function another version", t.column.Next.Version)
	case t.column.Blocked != nil:
		return t, fault.Unsupportedf("%q is blocked, so it could not be computed again: %w", m.name, t.column.Blocked)
	}
	if t.writes = t.column.Outputs(); t.column.Declaration != nil && !t.column.Declaration.Keeps {
		t.writes = t.writes[1:]
	} else if !field.Nullable {
		return t, refusef("it was made non-nullable; make it nullable again")
	}
	// No pass would give a value back to a row outside the function's where.
	if d := t.column.Declaration; d != nil && d.Keeps && d.Where != "" {
		if t.scope.expr, t.scope.reads, err = computed.BindFilter(head, d.Where); err != nil {
			return t, err
		}
	}
	if m.where != "" {
		if t.filter.expr, t.filter.reads, err = computed.BindFilter(head, m.where); err != nil {
			return t, refusef("%w", err)
		}
	}
	return t, nil
}

// sourceOf changes whenever a part must be made again.
func (t target) sourceOf(f *pb.Fragment) string {
	source := string(t.column.Basis(f)) + lance.DeletionPath(f)
	for _, field := range slices.Concat(t.filter.reads, t.scope.reads) {
		source += lance.Source(f, field)
	}
	return source
}

// hasResults is false for a fragment that has never been filled, and so needs no mark.
func (t target) hasResults(f *pb.Fragment) bool {
	return t.column.HasFile(f) || (&computed.Column{Field: t.writes[0]}).HasFile(f)
}

// stale returns the fragments of head that lack a part which holds, and the parts
// whose fragments are gone.
func (m *marking) stale(t target, head *lance.Snapshot) (ids []uint64) {
	for _, f := range head.Fragments() {
		if part, ok := m.parts[f.GetId()]; ok && part.source != t.sourceOf(f) || !ok && t.hasResults(f) {
			ids = append(ids, f.GetId())
		}
	}
	for id := range m.parts {
		if head.Fragment(id) == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

func (m *marking) stage(ctx context.Context) error {
	head, err := m.pass.Table.Head(ctx)
	if err == nil {
		err = m.pass.Table.CheckWritable(ctx, head)
	}
	if err != nil {
		return err
	}
	t, err := m.bind(head)
	if err != nil {
		return err
	}
	for _, id := range m.stale(t, head) {
		m.pass.Committer.Discard(ctx, m.parts[id].file)
		delete(m.parts, id)
		if f := head.Fragment(id); f != nil && t.hasResults(f) {
			part, err := m.markFragment(ctx, t, head, f)
			if err != nil {
				return fmt.Errorf("fragment %d: %w", id, err)
			}
			m.parts[id] = part
		}
	}
	return nil
}

// Change implements commit.Staged.
func (m *marking) Change(ctx context.Context, head *lance.Snapshot) (lance.Change, error) {
	t, err := m.bind(head)
	if err != nil {
		return nil, err
	}
	files := lance.ReplaceData{}
	for id, part := range m.parts {
		if part.file != nil {
			files[id] = part.file
		}
	}
	missing, err := commit.MissingFiles(ctx, m.pass.Table, slices.Collect(maps.Values(files)))
	maps.DeleteFunc(m.parts, func(_ uint64, p part) bool { return missing[p.file] })
	switch {
	case err != nil:
		return nil, err
	case m.stale(t, head) != nil:
		return nil, errSuperseded
	case len(files) == 0:
		return nil, nil
	}
	return files, nil
}

// Finish implements commit.Staged. It gives up the files that the table has now.
// The others stay for the next round, and Run removes what is left.
func (m *marking) Finish(_ context.Context, versions []*lance.Snapshot) {
	for id, p := range m.parts {
		if p.file != nil && commit.IsNamed(versions, id, p.file) {
			m.parts[id] = part{rows: p.rows}
		}
	}
}
