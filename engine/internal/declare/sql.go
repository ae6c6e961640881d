// Package declare makes a table's schema match the definitions of its columns.
package declare

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"lancekeeper/engine/internal/commit"
	"lancekeeper/engine/internal/job"
	"lancekeeper/engine/internal/report"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
)

// ErrRefused marks a change to a table's columns that cannot be made as asked.
var ErrRefused = errors.New("cannot declare")

type refusal struct{ error }

func (refusal) Is(target error) bool { return target == ErrRefused }
func (r refusal) Unwrap() error      { return r.error }

// Refusef returns an error that matches ErrRefused.
func Refusef(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

// SQL adds a computed column, unless the table has that very one. With replace,
// it changes the expression of a column that has another.
func SQL(ctx context.Context, p *job.Pass, name, expression string, replace bool) (report.Edit, error) {
	var edit report.Edit
	outcome, err := commitIfNeeded(ctx, p, func(head *lance.Snapshot) (change lance.Change, err error) {
		if change, edit.Columns, err = declaration(head, name, expression, replace); err != nil {
			return nil, Refusef("cannot declare %q: %w", name, err)
		}
		edit.Replaced, edit.DroppedIndexes = head.Field(name) != nil && change != nil, indexesLostTo(change, head)
		return change, nil
	})
	if err == nil {
		edit.Version, edit.Type = outcome.Head.Version(), report.TypeName(outcome.Head.Field(name))
	}
	return edit, err
}

func declaration(head *lance.Snapshot, name, expression string, replace bool) (_ lance.Change, affected []string, _ error) {
	field := head.Field(name)
	if field == nil {
		change, err := computed.Declare(head, name, expression)
		return change, []string{name}, err
	}
	old, err := computed.ExpressionOf(field)
	columns := computed.Bind(head).WithDependants(name)
	switch {
	case err != nil:
		return nil, nil, err
	// The same expression again binds a blocked column to the inputs that have those names now.
	case old == expression && (!replace || columns[0].Blocked == nil):
		return nil, nil, nil
	case !replace:
		return nil, nil, fmt.Errorf("it already exists, as %q; pass --replace to change it", old)
	}
	change, err := computed.Redefine(head, map[string]string{name: expression})
	return change, namesOf(columns), err
}

// Drop removes a computed or function column, and with cascade all that depend on it.
func Drop(ctx context.Context, p *job.Pass, name string, cascade bool) (report.Edit, error) {
	var edit report.Edit
	outcome, err := commitIfNeeded(ctx, p, func(head *lance.Snapshot) (lance.Change, error) {
		columns := computed.Bind(head).WithDependants(name)
		switch field := head.Field(name); {
		case field == nil:
			return nil, Refusef("cannot drop %q: the table has no such column", name)
		case len(columns) == 0 && computed.IsOfFunction(field):
			return nil, Refusef("cannot drop %q: it holds fingerprints, which go with their function's column", name)
		case len(columns) == 0:
			return nil, Refusef("cannot drop %q: it is a plain column, and none of ours", name)
		case len(columns) > 1 && !cascade:
			return nil, Refusef("cannot drop %q: it is needed by %q; pass --cascade to drop those too", name, namesOf(columns[1:]))
		}
		for _, c := range columns {
			if _, err := computed.ExpressionOf(c.Field); err != nil && c.Declaration == nil {
				return nil, Refusef("cannot drop %q: it is of a kind that only LanceDB's service manages", c.Name())
			}
		}
		change := columns.Drop()
		edit.Columns, edit.DroppedIndexes = namesOf(columns), indexesLostTo(change, head)
		return change, nil
	})
	if err == nil {
		edit.Version = outcome.Head.Version()
		job.RemoveUnusedAsides(ctx, p)
	}
	return edit, err
}

// commitIfNeeded does not wait for the lock if there is nothing to commit, or the change is refused.
func commitIfNeeded(ctx context.Context, p *job.Pass, decide commit.Func) (lance.Outcome, error) {
	head, err := p.Table.Head(ctx)
	if err == nil {
		err = p.Table.CheckWritable(ctx, head)
	}
	if err != nil {
		return lance.Outcome{}, err
	}
	if change, err := decide(head); err != nil || change == nil {
		return lance.Outcome{Head: head}, err
	}
	return p.Committer.Commit(ctx, decide)
}

func namesOf(columns computed.Columns) (names []string) {
	for _, c := range columns {
		names = append(names, c.Name())
	}
	return names
}

func indexesLostTo(change lance.Change, head *lance.Snapshot) (names []string) {
	if _, ok := change.(lance.ReplaceColumns); !ok {
		return nil
	}
	after, err := head.Preview(change)
	for _, index := range head.Indexes() {
		if err == nil && !slices.ContainsFunc(after.Indexes(), func(kept lance.Index) bool { return kept.Name == index.Name }) {
			names = append(names, index.Name)
		}
	}
	return names
}
