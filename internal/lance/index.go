package lance

import (
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"google.golang.org/protobuf/proto"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
)

const fragmentReuseIndex = "__lance_frag_reuse"

func (s *Snapshot) hasIndex(name string) bool {
	return slices.ContainsFunc(s.indices, func(index *pb.Index) bool { return index.GetName() == name })
}

// Covered returns the ids of the fragments that an index segment answers for.
func Covered(index *pb.Index) (*roaring.Bitmap, error) {
	if len(index.GetFragmentBitmap()) == 0 {
		return nil, fault.Unsupportedf("index %q does not record which fragments it covers; build it again", index.GetName())
	}
	covered, err := decodeBitmap(index.GetFragmentBitmap())
	if err != nil {
		return nil, fault.Corruptf("the fragment list of index %q: %w", index.GetName(), err)
	}
	return covered, nil
}

func dependsOn(index *pb.Index, fieldIDs []int32) bool {
	return slices.ContainsFunc(fieldIDs, func(id int32) bool {
		return slices.Contains(index.GetFields(), id) || slices.Contains(index.GetCoveringFields(), id)
	})
}

// IsIndexed reports whether an index on the column may cover the fragment.
func (s *Snapshot) IsIndexed(column *schema.Field, fragment uint64) bool {
	return slices.ContainsFunc(s.indices, func(index *pb.Index) bool {
		if !dependsOn(index, FieldIDs(column)) {
			return false
		}
		covered, err := Covered(index)
		return err != nil || covered.Contains(uint32(fragment))
	})
}

// CheckReplaceable refuses fields with an index that ReplaceData could not
// take a fragment out of.
func (s *Snapshot) CheckReplaceable(fieldIDs []int32) error {
	_, err := s.indicesWithout(fieldIDs, roaring.New())
	return err
}

// indicesWithout takes fragments out of every index on these fields. Queries
// then scan those fragments; otherwise they would miss the new values.
func (s *Snapshot) indicesWithout(fieldIDs []int32, fragments *roaring.Bitmap) ([]*pb.Index, error) {
	indices := slices.Clone(s.indices)
	for i, index := range indices {
		if !dependsOn(index, fieldIDs) {
			continue
		}
		covered, err := Covered(index)
		if err != nil {
			return nil, err
		}
		covered.AndNot(fragments)
		// After a compaction that deferred its remapping, Lance reads a dead
		// id as the fragment made from it, which may be one of ours.
		if s.hasIndex(fragmentReuseIndex) {
			for _, id := range covered.ToArray() {
				if s.Fragment(uint64(id)) == nil {
					covered.Remove(id)
				}
			}
		}
		indices[i] = proto.CloneOf(index)
		if indices[i].FragmentBitmap, err = covered.ToBytes(); err != nil {
			return nil, err
		}
	}
	return indices, nil
}
