package commit

import (
	"context"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/store"
)

// Deleting is the part of staged work that deletes rows in order to add them anew.
type Deleting struct {
	committer *Committer
	read      *lance.Snapshot
	// shrunk has the deletion files of all the attempts, by the fragment and the file that each replaces.
	shrunk map[string]*pb.Fragment
}

// Deleting takes the version from which the rows were read.
func (c *Committer) Deleting(read *lance.Snapshot) *Deleting {
	return &Deleting{c, read, map[string]*pb.Fragment{}}
}

// Add puts the deletion of some rows into a change of head. It reports false if any of them has
// been deleted or moved since it was read, or may have another value in any column.
func (d *Deleting) Add(ctx context.Context, head *lance.Snapshot, id uint64, rows *roaring.Bitmap, change *lance.ChangeRows) (holds bool, _ error) {
	table, f := d.committer.Table, head.Fragment(id)
	if f == nil || !head.HasSameColumns(d.read) || !lance.HasSameFiles(f, d.read.Fragment(id)) {
		return false, nil
	}
	deleted, err := table.Deleted(ctx, f)
	if err != nil || deleted.Intersects(rows) {
		return false, err
	}
	if deleted.Or(rows); deleted.GetCardinality() == f.GetPhysicalRows() {
		change.Removed = append(change.Removed, id)
		return true, nil
	}
	key, isThere := fmt.Sprint(id, lance.DeletionPath(f)), false
	// A cleanup with delete_unverified may have removed the file of an earlier attempt.
	if earlier := d.shrunk[key]; earlier != nil {
		isThere, err = store.Exists(ctx, table.Store, lance.DeletionPath(earlier))
	}
	if err == nil && !isThere {
		f, err = table.WriteDeletions(ctx, head, f, deleted)
	} else {
		f = d.shrunk[key]
	}
	if err != nil {
		return false, err
	}
	d.shrunk[key], change.Shrunk = f, append(change.Shrunk, f)
	return true, nil
}

// Finish is for the work's own Finish.
func (d *Deleting) Finish(ctx context.Context, versions []*lance.Snapshot) {
	for _, f := range d.shrunk {
		if !slices.ContainsFunc(versions, func(s *lance.Snapshot) bool { return s.HasDeletionsOf(f) }) {
			d.committer.WarnIfLeft(d.committer.Table.Store.Remove(ctx, lance.DeletionPath(f)))
		}
	}
}

// DiscardUnlessIn removes the file of a new fragment, which may be nil, unless one of the versions has it.
func (c *Committer) DiscardUnlessIn(ctx context.Context, versions []*lance.Snapshot, file *pb.DataFile) {
	if file != nil && !slices.ContainsFunc(versions, func(s *lance.Snapshot) bool { return s.HasFile(file) }) {
		c.Discard(ctx, file)
	}
}
