package lance

import (
	"fmt"
	"slices"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
)

// ChangeRows deletes some rows and adds others. Its transaction is the one that Lance
// would write for the same change: an append, a delete or an update.
type ChangeRows struct {
	// File, if set, becomes a fragment of this many Rows. Columns that it lacks are null.
	File *pb.DataFile
	Rows uint64
	// Shrunk come from WriteDeletions, and Removed are the fragments that lose all their rows.
	Shrunk  []*pb.Fragment
	Removed []uint64
}

func (c ChangeRows) apply(head *Snapshot, d *draft) error {
	changed := map[uint64]*pb.Fragment{}
	for _, id := range c.Removed {
		changed[id] = nil
	}
	for _, f := range c.Shrunk {
		changed[f.GetId()] = f
		d.manifest.ReaderFlags |= flagDeletionFiles
		d.manifest.WriterFlags |= flagDeletionFiles
	}
	for id := range changed {
		if head.Fragment(id) == nil {
			return fmt.Errorf("fragment %d is not in version %d", id, head.Version())
		}
	}
	d.manifest.Fragments = nil
	for _, f := range head.Fragments() {
		if now, isChanged := changed[f.GetId()]; !isChanged {
			d.manifest.Fragments = append(d.manifest.Fragments, f)
		} else if now != nil {
			d.manifest.Fragments = append(d.manifest.Fragments, now)
		}
	}
	if c.File == nil {
		d.transaction.Operation = &pb.Transaction_Delete_{Delete: &pb.Transaction_Delete{UpdatedFragments: c.Shrunk, RemovedFragmentIds: c.Removed}}
		return nil
	}
	added, err := c.addFragment(head, d)
	if len(changed) == 0 {
		d.transaction.Operation = &pb.Transaction_Append_{Append: &pb.Transaction_Append{Fragments: added}}
	} else {
		d.transaction.Operation = &pb.Transaction_Update_{Update: &pb.Transaction_Update{
			RemovedFragmentIds: c.Removed, UpdatedFragments: c.Shrunk, NewFragments: added,
		}}
	}
	return err
}

func (c ChangeRows) addFragment(head *Snapshot, d *draft) ([]*pb.Fragment, error) {
	if head.HasStableRowIDs() {
		return nil, fault.Unsupportedf("adding rows to a table with stable row ids is left to Lance")
	}
	id, err := d.takeFragmentID(head)
	fragment := &pb.Fragment{Id: id, Files: []*pb.DataFile{c.File}, PhysicalRows: c.Rows}
	d.manifest.Fragments = append(d.manifest.Fragments, fragment)
	return []*pb.Fragment{fragment}, err
}

func (c ChangeRows) showsIn(later *Snapshot) bool {
	switch {
	case c.File != nil:
		return later.HasFile(c.File)
	case c.Shrunk != nil:
		return slices.ContainsFunc(c.Shrunk, later.HasDeletionsOf)
	}
	return later.Fragment(c.Removed[0]) == nil
}

// HasSameFiles reports whether two versions of a fragment have the same value in every row and column.
func HasSameFiles(a, b *pb.Fragment) bool {
	return slices.EqualFunc(a.GetFiles(), b.GetFiles(), func(x, y *pb.DataFile) bool {
		return x.GetPath() == y.GetPath() && slices.Equal(x.GetFields(), y.GetFields())
	})
}

// HasFile reports whether any fragment has this file.
func (s *Snapshot) HasFile(file *pb.DataFile) bool {
	return slices.ContainsFunc(s.Fragments(), func(f *pb.Fragment) bool { return s.Names(f.GetId(), file) })
}

// HasDeletionsOf reports whether this version names the deletion file of f.
func (s *Snapshot) HasDeletionsOf(f *pb.Fragment) bool {
	return DeletionPath(s.Fragment(f.GetId())) == DeletionPath(f)
}
