package commit

import (
	"context"

	"lancekeeper/engine/internal/pool"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/store"
)

// Open removes what dead passes have left in the table, which may free the disk
// space that we need, and starts this pass's journal. Files may be staged after it.
func (c *Committer) Open(ctx context.Context) {
	c.sweep(ctx)
	c.endJournal = c.Table.Journal()
}

// Close takes the pass's error, and sweeps up after a failure. An interrupted
// pass has removed its files itself, and must end promptly.
func (c *Committer) Close(ctx context.Context, err error) {
	if c.endJournal != nil && c.endJournal(err != nil && ctx.Err() == nil) {
		c.sweep(ctx)
	}
}

func (c *Committer) sweep(ctx context.Context) {
	var removed int
	err := pool.Guard(c.Log, func() (err error) {
		removed, err = c.Table.Sweep(ctx)
		return err
	})
	if removed > 0 {
		c.Log.Info("removed the files that an unfinished pass had left", "files", removed)
	}
	if err != nil && ctx.Err() == nil {
		c.Log.Warn("cannot remove all that an unfinished pass has left", "error", err)
	}
}

// Discard removes data files that will never be committed. It skips nil.
func (c *Committer) Discard(ctx context.Context, files ...*pb.DataFile) {
	_ = store.Each(c.Table.Store, len(files), func(i int) error {
		if files[i] != nil {
			c.WarnIfLeft(c.Table.RemoveDataFile(ctx, files[i]))
		}
		return nil
	})
}

// WarnIfLeft takes the error from removing a file of ours. The journal still has that file.
func (c *Committer) WarnIfLeft(removal error) {
	if removal != nil {
		c.Log.Warn("cannot remove an unused file of ours; a later pass will", "error", removal)
	}
}
