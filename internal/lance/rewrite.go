package lance

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"lancekeeper/internal/lance/pb"
)

// This file has the commits of upkeep.

// ReserveFragment takes a fragment id, so that a fragment can be indexed before it is committed.
type ReserveFragment struct {
	ID uint64 // set by the commit
}

func (r *ReserveFragment) apply(head *Snapshot, d *draft) (err error) {
	r.ID, err = d.takeFragmentID(head)
	d.transaction.Operation = &pb.Transaction_ReserveFragments_{ReserveFragments: &pb.Transaction_ReserveFragments{Count: 1}}
	return err
}

func (r *ReserveFragment) showsIn(later *Snapshot) bool { return later.IsReserved(r.ID) }

// IsReserved reports whether a fragment id has been given out, and nothing bears it.
func (s *Snapshot) IsReserved(id uint64) bool {
	return id <= s.MaxFragmentID() && s.Fragment(id) == nil &&
		!slices.ContainsFunc(s.Indexes(), func(index Index) bool { return index.Covered.Contains(uint32(id)) })
}

func (d *draft) takeFragmentID(head *Snapshot) (uint64, error) {
	var id uint64
	if head.manifest.MaxFragmentId != nil {
		id = head.MaxFragmentID() + 1
	}
	for _, f := range head.Fragments() { // old writers record no highest id
		id = max(id, f.GetId()+1)
	}
	if id > math.MaxUint32 {
		return 0, errors.New("the table has used up its fragment ids")
	}
	d.manifest.MaxFragmentId = proto.Uint32(uint32(id))
	return id, nil
}

// MergeFragments replaces fragments by one with their live rows. It leaves the
// indexes as a delete of those fragments would, so none covers the new one.
type MergeFragments struct {
	Old []uint64
	// New has a reserved id, or 0 to take the next.
	New *pb.Fragment
	// Flags are the features that its file needs.
	Flags Flags

	ID uint64 // set by the commit
}

func (m *MergeFragments) apply(head *Snapshot, d *draft) (err error) {
	group := &pb.Transaction_RewriteGroup{NewFragments: []*pb.Fragment{shallowClone(m.New)}}
	if m.ID = m.New.GetId(); m.ID == 0 {
		m.ID, err = d.takeFragmentID(head)
	}
	group.NewFragments[0].Id = m.ID
	d.manifest.Fragments = slices.DeleteFunc(slices.Clone(head.Fragments()), func(f *pb.Fragment) bool {
		if slices.Contains(m.Old, f.GetId()) {
			group.OldFragments = append(group.OldFragments, f)
		}
		return slices.Contains(m.Old, f.GetId())
	})
	if len(group.GetOldFragments()) != len(m.Old) {
		return fmt.Errorf("a fragment to merge is not in version %d", head.Version())
	}
	d.manifest.Fragments = append(d.manifest.Fragments, group.GetNewFragments()...)
	slices.SortFunc(d.manifest.GetFragments(), func(a, b *pb.Fragment) int { return int(a.GetId()) - int(b.GetId()) })
	if !slices.ContainsFunc(d.manifest.GetFragments(), func(f *pb.Fragment) bool { return f.GetDeletionFile() != nil }) {
		d.manifest.ReaderFlags &^= flagDeletionFiles
		d.manifest.WriterFlags &^= flagDeletionFiles
	}
	m.Flags.setIn(d.manifest)
	d.transaction.Operation = &pb.Transaction_Rewrite_{Rewrite: &pb.Transaction_Rewrite{Groups: []*pb.Transaction_RewriteGroup{group}}}
	return err
}

func (m *MergeFragments) showsIn(later *Snapshot) bool { return later.Names(m.ID, m.New.GetFiles()[0]) }

// SwapSegments adds some index segments and removes others.
type SwapSegments struct {
	Add    []*pb.Index
	Remove []string // by SegmentID
	Flags  Flags
}

func (s SwapSegments) apply(head *Snapshot, d *draft) error {
	operation := &pb.Transaction_CreateIndex{NewIndices: s.Add}
	d.indices = nil
	for _, old := range head.indices {
		if slices.Contains(s.Remove, SegmentID(old)) {
			operation.RemovedIndices = append(operation.RemovedIndices, old)
		} else {
			d.indices = append(d.indices, old)
		}
	}
	d.indices = append(d.indices, s.Add...)
	s.Flags.setIn(d.manifest)
	d.transaction.Operation = &pb.Transaction_CreateIndex_{CreateIndex: operation}
	return nil
}

func (s SwapSegments) showsIn(later *Snapshot) bool { return ReplaceSegments(s.Add).showsIn(later) }

// Flags are feature flags that a change sets.
type Flags struct{ Reader, Writer uint64 }

func (f Flags) setIn(m *pb.Manifest) {
	m.ReaderFlags, m.WriterFlags = m.GetReaderFlags()|f.Reader, m.GetWriterFlags()|f.Writer
}

// mergedSuffix ends the name of a file from our compaction, in place of eight random digits.
const mergedSuffix = "c0ac7ed1" + ourDataSuffix

// IsMerged reports whether a compaction of ours made a fragment.
func IsMerged(f *pb.Fragment) bool {
	return len(f.GetFiles()) > 0 && strings.HasSuffix(f.GetFiles()[0].GetPath(), mergedSuffix)
}

// IsOurs reports whether lancekeeper named a data file.
func IsOurs(f *pb.DataFile) bool { return strings.HasSuffix(f.GetPath(), ourDataSuffix) }

// NextRowID is the first stable row id that has not been given out.
func (s *Snapshot) NextRowID() uint64 { return s.manifest.GetNextRowId() }

// FirstRowID returns the lowest stable row id of a fragment, or 0 if its ids are not all in ranges.
func FirstRowID(f *pb.Fragment) uint64 {
	var ids pb.RowIDs
	if proto.Unmarshal(f.GetRowIds(), &ids) != nil || len(ids.GetSegments()) == 0 {
		return 0
	}
	first := uint64(math.MaxUint64)
	for _, s := range ids.GetSegments() {
		first = min(first, s.GetRange().GetStart()+s.GetWithHoles().GetStart()+s.GetWithBitmap().GetStart()) // one at most is set
	}
	return first
}

// HasSameColumns reports whether a file that was written for s suits the other version.
func (s *Snapshot) HasSameColumns(other *Snapshot) bool {
	return proto.Equal(s.manifest.GetDataFormat(), other.manifest.GetDataFormat()) && s.HasStableRowIDs() == other.HasStableRowIDs() &&
		slices.EqualFunc(s.manifest.GetFields(), other.manifest.GetFields(), func(a, b *pb.Field) bool {
			return a.GetId() == b.GetId() && a.GetLogicalType() == b.GetLogicalType() && a.GetNullable() == b.GetNullable()
		})
}

// OnlyDeletesSince reports whether the fragments that head has lost since a version can only have
// gone by deletes and updates. It is false if that cannot be told.
func (t *Table) OnlyDeletesSince(ctx context.Context, head *Snapshot, version uint64) bool {
	for v := version + 1; v <= head.Version(); v++ {
		if info, err := t.CommitInfo(ctx, head, v); err != nil || info.MayMoveRows {
			return false
		}
	}
	return head.Version() >= version
}
