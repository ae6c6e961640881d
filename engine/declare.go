package engine

import (
	"context"
	"errors"
	"fmt"

	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
)

// ErrDeclaration marks a name or an expression that cannot be declared.
var ErrDeclaration = errors.New("cannot declare")

// Declare adds a computed column as LanceDB 0.40 would, without filling it.
// It returns the column's type and the version that it appears in.
func (e *Engine) Declare(ctx context.Context, table, name, expression string) (dataType string, version uint64, err error) {
	s, err := e.open(table)
	if err == nil {
		_, err = e.catalogs.Check(ctx, table)
	}
	if err != nil {
		return "", 0, err
	}
	release, err := s.Exclude(ctx, func() { e.log.Info("waiting to commit: the table is held", "table", table) })
	if err != nil {
		return "", 0, err
	}
	defer release()
	t := lance.NewTable(s)
	defer t.Journal()(false)
	outcome, err := t.Update(ctx, func(head *lance.Snapshot) (lance.Change, error) {
		change, err := computed.Declare(head, name, expression)
		if err != nil {
			return nil, fmt.Errorf("%w %q: %w", ErrDeclaration, name, err)
		}
		dataType = typeName(change.Fields[0])
		return change, nil
	})
	if err != nil {
		return "", 0, err
	}
	return dataType, outcome.Head.Version(), nil
}
