// Package declare makes a table's schema match the definitions of its columns.
package declare

import (
	"context"
	"errors"
	"fmt"

	"lancekeeper/engine/internal/commit"
	"lancekeeper/engine/internal/job"
	"lancekeeper/engine/internal/report"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
)

// ErrRefused marks a name or an expression that cannot be declared.
var ErrRefused = errors.New("cannot declare")

// SQL adds a computed column, and returns its type and the version that it appears in.
func SQL(ctx context.Context, p *job.Pass, name, expression string) (dataType string, version uint64, err error) {
	outcome, err := p.Committer.Commit(ctx, commit.Func(func(head *lance.Snapshot) (lance.Change, error) {
		change, err := computed.Declare(head, name, expression)
		if err != nil {
			return nil, fmt.Errorf("%w %q: %w", ErrRefused, name, err)
		}
		return change, nil
	}))
	if err != nil {
		return "", 0, err
	}
	return report.TypeName(outcome.Head.Field(name)), outcome.Head.Version(), nil
}
