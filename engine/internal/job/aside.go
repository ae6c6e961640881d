package job

import (
	"context"

	"lancekeeper/internal/computed"
	"lancekeeper/internal/state"
)

// RemoveUnusedAsides removes the results of the rollouts that are no longer under way,
// and reports whether it could. What stays only takes space.
func RemoveUnusedAsides(ctx context.Context, p *Pass) bool {
	err := state.RemoveAsides(ctx, p.Table.Store, func() (computed.Columns, error) {
		head, err := p.Table.Head(ctx)
		if err != nil {
			return nil, err
		}
		return computed.Bind(head), nil
	})
	if err != nil && ctx.Err() == nil {
		p.Log.Warn("cannot remove the results of a rollout that has ended", "error", err)
	}
	return err == nil
}
