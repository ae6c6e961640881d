package lance

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	"google.golang.org/protobuf/proto"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
)

const fragmentReuseIndex = "__lance_frag_reuse"

// Index is all the segments of one name.
type Index struct {
	Name string
	// Kind is in lower case: zonemap, btree, inverted, vector and so on.
	Kind string
	// Path leads from a column to the indexed field. It is empty if that is gone.
	Path     []*schema.Field
	Segments []*pb.Index
	Covered  *roaring.Bitmap
}

// Column is the top-level field that the index is on, or in.
func (i Index) Column() *schema.Field { return i.Path[0] }

// Indexes returns the table's indexes, without those of Lance's own bookkeeping.
func (s *Snapshot) Indexes() (indexes []Index) {
	places := map[string]int{}
	for _, segment := range s.indices {
		if len(segment.GetFields()) == 0 {
			continue
		}
		at, known := places[segment.GetName()]
		if !known {
			places[segment.GetName()] = len(indexes)
			at, indexes = len(indexes), append(indexes, Index{
				Name: segment.GetName(), Kind: kindOf(segment), Path: pathTo(s.fields, segment.GetFields()[0]), Covered: roaring.New(),
			})
		}
		indexes[at].Segments = append(indexes[at].Segments, segment)
		if covered, err := Covered(segment); err == nil {
			indexes[at].Covered.Or(covered)
		}
	}
	return indexes
}

func kindOf(segment *pb.Index) string {
	url := strings.ToLower(segment.GetDetails().GetTypeUrl())
	return cmp.Or(strings.TrimSuffix(url[strings.LastIndexByte(url, '.')+1:], "indexdetails"), "unknown")
}

func pathTo(fields []*schema.Field, id int32) []*schema.Field {
	for _, f := range fields {
		if below := pathTo(f.Children, id); f.ID == id || below != nil {
			return append([]*schema.Field{f}, below...)
		}
	}
	return nil
}

// Fingerprint changes whenever the index's files or its coverage do.
func (i Index) Fingerprint() string {
	h := sha256.New()
	for _, segment := range i.Segments {
		h.Write(segment.GetUuid().GetUuid())
		h.Write(segment.GetFragmentBitmap())
	}
	return hex.EncodeToString(h.Sum(nil)[:16])
}

// DependsOn reports whether the index holds values of any of these fields.
func (i Index) DependsOn(fieldIDs []int32) bool {
	return slices.ContainsFunc(i.Segments, func(segment *pb.Index) bool { return dependsOn(segment, fieldIDs) })
}

// DefersRemapping reports whether indexes may still address rows by the
// fragments that a compaction has replaced.
func (s *Snapshot) DefersRemapping() bool { return s.hasIndex(fragmentReuseIndex) }

func (s *Snapshot) hasIndex(name string) bool {
	return slices.ContainsFunc(s.indices, func(index *pb.Index) bool { return index.GetName() == name })
}

// Covered returns the ids of the fragments that an index segment answers for.
func Covered(index *pb.Index) (*roaring.Bitmap, error) {
	if len(index.GetFragmentBitmap()) == 0 {
		return nil, fault.Unsupportedf("index %q does not record which fragments it covers; build it again", index.GetName())
	}
	covered, err := DecodeBitmap(index.GetFragmentBitmap())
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

// indicesWithout takes fragments out of every index on these fields. Queries
// then scan those fragments; otherwise they would miss the new values. An
// index from which they cannot be taken alone is left covering nothing, so that
// Lance's optimize builds it anew.
func (s *Snapshot) indicesWithout(fieldIDs []int32, fragments *roaring.Bitmap) ([]*pb.Index, error) {
	emptied := map[string]bool{}
	for _, index := range s.Indexes() {
		emptied[index.Name] = index.DependsOn(fieldIDs) && s.keepsStaleNulls(index, fragments)
	}
	indices := slices.Clone(s.indices)
	for i, index := range indices {
		if !dependsOn(index, fieldIDs) {
			continue
		}
		covered, err := Covered(index)
		// Lance would infer a missing list from the index's old contents.
		if err != nil || emptied[index.GetName()] {
			covered = roaring.New()
		}
		covered.AndNot(fragments)
		// After a compaction that deferred its remapping, Lance reads a dead
		// id as the fragment made from it, which may be one of ours.
		if s.DefersRemapping() {
			live := roaring.New()
			for _, f := range s.Fragments() {
				live.Add(uint32(f.GetId()))
			}
			covered.And(live)
		}
		indices[i] = proto.CloneOf(index)
		if indices[i].FragmentBitmap, err = covered.ToBytes(); err != nil {
			return nil, err
		}
	}
	return indices, nil
}
