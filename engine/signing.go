package engine

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"lancekeeper/engine/internal/fill"
	"lancekeeper/engine/internal/job"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/store"
)

// signPostponed has a time limit, and skips a table that is held or in a pass.
// The next process signs those, from the state folder or after a check.
func (e *Engine) signPostponed() {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	var passes errgroup.Group
	passes.SetLimit(16)
	for _, known := range e.tables.Range {
		passes.Go(func() error {
			if kept := known.(*tableState); kept.TryLock() {
				defer kept.Unlock()
				e.signTable(ctx, kept)
			}
			return nil
		})
	}
	_ = passes.Wait()
}

func (e *Engine) signTable(ctx context.Context, kept *tableState) {
	table := kept.ticked.Table
	if !fill.HasPostponed(kept.jobs) || store.IsLocal(table) && store.NewLocal(table).IsHeld() {
		return
	}
	report := e.visit(ctx, kept.ticked, job.Write, kept, func(p *pass) error {
		p.allJobs()
		_, err := p.fill.SignSettled(ctx, p)
		return err
	})
	if report.Err != nil && !errors.Is(report.Err, lance.ErrNoTable) {
		e.log.Warn("leaving the last fills for the next start to sign", "table", table, "error", report.Err)
	}
}
