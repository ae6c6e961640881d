package engine

import "context"

// beginWriting removes what dead passes have left in the table, which may be
// the disk space that we need, and starts this pass's own journal.
func (p *pass) beginWriting(ctx context.Context) {
	if p.endJournal == nil {
		p.sweep(ctx)
		p.withdrawOldJobs(ctx)
		p.endJournal = p.table.Journal()
	}
}

// endWriting takes the pass's error. An interrupted pass has removed its files
// itself, and must not linger.
func (p *pass) endWriting(ctx context.Context, err error) {
	if p.endJournal != nil && p.endJournal(err != nil && ctx.Err() == nil) {
		p.sweep(ctx)
	}
}

func (p *pass) repairHint(ctx context.Context) {
	switch repaired, err := p.table.RepairHint(ctx, p.snapshot); {
	case repaired:
		p.log.Debug("replaced a stale version hint")
	case err != nil && ctx.Err() == nil:
		p.log.Warn("cannot repair the version hint", "error", err)
	}
}

func (p *pass) sweep(ctx context.Context) {
	var removed int
	err := p.guarded(func() (err error) {
		removed, err = p.table.Sweep(ctx)
		return err
	})
	if removed > 0 {
		p.log.Info("removed the files that an unfinished pass had left", "files", removed)
	}
	if err != nil && ctx.Err() == nil {
		p.log.Warn("cannot remove all that an unfinished pass has left", "error", err)
	}
}
