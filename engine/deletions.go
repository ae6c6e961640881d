package engine

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/state"
)

// deletionChecks tells a delete, after which work on a fragment still holds,
// from a restore, which brings back rows that the work passed over.
type deletionChecks struct {
	table *lance.Table
	known map[[2]string]deletionCheck // every column of a fragment asks the same
}

type deletionCheck struct {
	deleted state.Rows
	ok      bool
}

// stillDeleted returns the fragment's deleted rows if they include all those
// of an earlier deletion file. If either is unreadable the answer is no, and
// the scan that follows says why.
func (d *deletionChecks) stillDeleted(ctx context.Context, earlier string, now *pb.Fragment) (state.Rows, bool) {
	key := [2]string{earlier, lance.DeletionPath(now)}
	check, ok := d.known[key]
	if ok {
		return check.deleted, check.ok
	}
	if before, err := d.table.ReadDeletions(ctx, earlier); err == nil {
		if after, err := d.table.Deleted(ctx, now); err == nil {
			check = deletionCheck{state.RowsOf(after), roaring.AndNot(before, after).IsEmpty()}
		}
	}
	const mostKnown = 1024
	if d.known == nil || len(d.known) >= mostKnown {
		d.known = map[[2]string]deletionCheck{}
	}
	d.known[key] = check
	return check.deleted, check.ok
}

// noneRestored is stillDeleted without reading anything in the usual cases.
func (d *deletionChecks) noneRestored(ctx context.Context, earlier string, now *pb.Fragment) bool {
	if earlier == "" || earlier == lance.DeletionPath(now) {
		return true
	}
	_, ok := d.stillDeleted(ctx, earlier, now)
	return ok
}
