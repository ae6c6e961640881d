package commit

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/state"
	"lancekeeper/internal/store"
)

// Deletions tells a delete, after which work on a fragment still holds,
// from a restore, which brings back rows that the work passed over.
type Deletions struct {
	Table *lance.Table
	known map[[2]string]deletionCheck // every column of a fragment asks the same question
}

type deletionCheck struct {
	deleted state.Rows
	ok      bool
}

// StillDeleted returns the fragment's deleted rows if they include all those
// of an earlier deletion file. If either is unreadable the answer is no, and
// the scan that follows says why.
func (d *Deletions) StillDeleted(ctx context.Context, earlier string, now *pb.Fragment) (state.Rows, bool) {
	key := [2]string{earlier, lance.DeletionPath(now)}
	check, ok := d.known[key]
	if ok {
		return check.deleted, check.ok
	}
	if before, err := d.Table.ReadDeletions(ctx, earlier); err == nil {
		if after, err := d.Table.Deleted(ctx, now); err == nil {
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

// NoneRestored is StillDeleted without reading anything in the usual cases.
func (d *Deletions) NoneRestored(ctx context.Context, earlier string, now *pb.Fragment) bool {
	if earlier == "" || earlier == lance.DeletionPath(now) {
		return true
	}
	_, ok := d.StillDeleted(ctx, earlier, now)
	return ok
}

// MissingFiles returns those of the staged files that are gone: a cleanup with
// delete_unverified, or a drop, removes staged files too. It skips nil.
func MissingFiles(ctx context.Context, table *lance.Table, files []*pb.DataFile) (missing map[*pb.DataFile]bool, err error) {
	there := make([]bool, len(files))
	err = store.Each(table.Store, len(files), func(i int) (err error) {
		if files[i] != nil {
			there[i], err = store.Exists(ctx, table.Store, lance.DataPath(files[i]))
		}
		return err
	})
	missing = map[*pb.DataFile]bool{}
	for i, f := range files {
		missing[f] = f != nil && !there[i]
	}
	return missing, err
}

// IsNamed reports whether any of the versions has a file in a fragment.
func IsNamed(versions []*lance.Snapshot, fragment uint64, f *pb.DataFile) bool {
	return slices.ContainsFunc(versions, func(s *lance.Snapshot) bool { return s.Names(fragment, f) })
}
