package lance

import (
	"bytes"
	"math"
	"slices"
	"time"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
)

// Snapshot is one version of a table. Nothing reachable from it is ever
// changed, so versions share what they have in common.
type Snapshot struct {
	manifest  *pb.Manifest
	indices   []*pb.Index
	fields    []*schema.Field
	fragments map[uint64]*pb.Fragment
	naming    naming
	encoded   []byte
}

func decodeSnapshot(data []byte, scheme naming, version uint64, earlier *Snapshot) (*Snapshot, error) {
	manifest, indices, err := decodeManifest(data, earlier)
	if err != nil {
		return nil, err
	}
	if manifest.GetVersion() != version {
		return nil, fault.Corruptf("it describes version %d, not %d", manifest.GetVersion(), version)
	}
	return newSnapshot(manifest, indices, scheme, data)
}

func newSnapshot(manifest *pb.Manifest, indices []*pb.Index, scheme naming, encoded []byte) (*Snapshot, error) {
	// Flags come first: an unknown feature may change what the rest means.
	if err := checkFlags(manifest.GetReaderFlags()); err != nil {
		return nil, err
	}
	if err := checkLimits(manifest, indices); err != nil {
		return nil, err
	}
	fields, err := schema.FromProto(manifest.GetFields())
	if err != nil {
		return nil, err
	}
	fragments := make(map[uint64]*pb.Fragment, len(manifest.GetFragments()))
	for _, f := range manifest.GetFragments() {
		if f.GetId() > math.MaxUint32 || f.GetPhysicalRows() > math.MaxUint32 {
			return nil, fault.Corruptf("fragment %d of %d rows does not fit a row address", f.GetId(), f.GetPhysicalRows())
		}
		if fragments[f.GetId()] != nil {
			return nil, fault.Corruptf("fragment %d is listed twice", f.GetId())
		}
		fragments[f.GetId()] = f
	}
	return &Snapshot{manifest, indices, fields, fragments, scheme, encoded}, nil
}

// Metadata returns a value of the table's own metadata, or "" if it has no such key.
func (s *Snapshot) Metadata(key string) string { return s.manifest.GetTableMetadata()[key] }

func (s *Snapshot) isEncodedAs(data []byte) bool { return bytes.Equal(s.encoded, data) }

// Version is the number of this version.
func (s *Snapshot) Version() uint64 { return s.manifest.GetVersion() }

// Time is when this version was committed, by its writer's clock.
func (s *Snapshot) Time() time.Time {
	t := s.manifest.GetTimestamp()
	return time.Unix(t.GetSeconds(), int64(t.GetNanos()))
}

// Fields are the table's columns.
func (s *Snapshot) Fields() []*schema.Field { return s.fields }

// Field returns the column with this exact name, or nil.
func (s *Snapshot) Field(name string) *schema.Field {
	for _, f := range s.fields {
		if f.Name == name {
			return f
		}
	}
	return nil
}

// FieldByID returns a field at any depth, or nil.
func (s *Snapshot) FieldByID(id int32) *schema.Field {
	if path := pathTo(s.fields, id); path != nil {
		return path[len(path)-1]
	}
	return nil
}

// WholeColumns returns all the field ids of the columns that hold any of these.
// Files list leaves only, but an index may name their parents.
func (s *Snapshot) WholeColumns(fieldIDs []int32) (ids []int32) {
	for _, column := range s.fields {
		if family := FieldIDs(column); overlaps(family, fieldIDs) {
			ids = append(ids, family...)
		}
	}
	return ids
}

// NextFieldID is the lowest id that is safe for a new field. Data files count
// too: a file that still lists a dropped field would serve the new one.
func (s *Snapshot) NextFieldID() int32 {
	highest := int32(-1)
	for _, f := range s.manifest.GetFields() {
		highest = max(highest, f.GetId())
	}
	for _, fragment := range s.Fragments() {
		for _, f := range fragment.GetFiles() {
			for _, id := range f.GetFields() {
				highest = max(highest, id)
			}
		}
	}
	return highest + 1
}

// Fragments are the table's fragments, in scan order.
func (s *Snapshot) Fragments() []*pb.Fragment { return s.manifest.GetFragments() }

// Fragment returns the fragment with this id, or nil.
func (s *Snapshot) Fragment(id uint64) *pb.Fragment { return s.fragments[id] }

// HasHadFragment reports whether the id has been given out by this version.
func (s *Snapshot) HasHadFragment(id uint32) bool {
	return s.Fragment(uint64(id)) != nil || s.manifest.MaxFragmentId != nil && id <= s.manifest.GetMaxFragmentId()
}

// HasStableRowIDs reports whether rows keep their ids when they move.
func (s *Snapshot) HasStableRowIDs() bool {
	return s.manifest.GetReaderFlags()&flagStableRowIDs != 0
}

// LiveRows counts the rows of a fragment that are not deleted.
func LiveRows(f *pb.Fragment) int64 {
	return int64(f.GetPhysicalRows() - min(f.GetDeletionFile().GetDeletedRows(), f.GetPhysicalRows()))
}

// IsSameFragment reports whether two versions' fragments have the same rows at the
// same offsets. An id is not enough, as an overwrite numbers fragments from 0 again.
func IsSameFragment(a, b *pb.Fragment) bool {
	return a != nil && b != nil && a.GetPhysicalRows() == b.GetPhysicalRows() && slices.ContainsFunc(a.GetFiles(), func(f *pb.DataFile) bool {
		return slices.ContainsFunc(b.GetFiles(), func(other *pb.DataFile) bool { return f.GetPath() == other.GetPath() })
	})
}

// RowAddress is Lance's _rowaddr.
func RowAddress(fragment uint64, offset uint32) uint64 { return fragment<<32 | uint64(offset) }

// FieldIDs returns the ids of fields and of all their descendants.
func FieldIDs(fields ...*schema.Field) []int32 {
	var ids []int32
	for _, f := range fields {
		ids = append(append(ids, f.ID), FieldIDs(f.Children...)...)
	}
	return ids
}
