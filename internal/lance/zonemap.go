package lance

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
)

// ZoneMapKind is the Kind of an Index that is a zone map.
const ZoneMapKind = "zonemap"

// NewestZoneMapVersion is the highest index version of a zone map that we know.
// Version 1 counts NaNs by their sign, and leaves them out of the bounds.
const NewestZoneMapVersion = 1

const (
	zoneMapDetailsURL  = "/lance.table.ZoneMapIndexDetails"
	defaultRowsPerZone = 8192
)

// ZoneMap is a zone map that we can maintain. One that is yet to be made has no segments.
type ZoneMap struct {
	Index
	Type        arrow.DataType // of the indexed values
	RowsPerZone uint64
	UsesSeeds   bool
	// Version is the index version that its next segment gets: the lowest among
	// its segments, so that every reader of a part can use the whole.
	Version int32

	details *pb.ZoneMapDetails
}

// AsZoneMap reads an index of ZoneMapKind. It refuses one that we cannot
// maintain, and then returns the Index alone, which asks for no seeds.
func (s *Snapshot) AsZoneMap(index Index) (ZoneMap, error) {
	z, refused := ZoneMap{Index: index, Version: NewestZoneMapVersion}, ZoneMap{Index: index}
	for _, segment := range index.Segments {
		z.details = &pb.ZoneMapDetails{} // the newest segment's count
		switch _, err := Covered(segment); {
		case !hasKnownVersion(segment):
			return refused, fault.Unsupportedf("zone map %q has index version %d, and only 0 and 1 are known; LanceDB's optimize can extend it",
				index.Name, segment.GetIndexVersion())
		case len(segment.GetFields()) != 1 || len(segment.GetCoveringFields()) > 0:
			return refused, fault.Unsupportedf("zone map %q is on more than one field", index.Name)
		case err != nil:
			return refused, err
		case proto.Unmarshal(segment.GetDetails().GetValue(), z.details) != nil || z.details.GetRowsPerZone() > math.MaxUint32:
			return refused, fault.Corruptf("the details of zone map %q", index.Name)
		}
		if segment.BaseId != nil {
			if _, _, err := s.openBase(segment.GetBaseId()); err != nil {
				return refused, fmt.Errorf("zone map %q lies under another base path: %w", index.Name, err)
			}
		}
		z.Version = min(z.Version, segment.GetIndexVersion())
	}
	z.RowsPerZone = cmp.Or(z.details.GetRowsPerZone(), defaultRowsPerZone)
	z.UsesSeeds = z.details.GetUseSeeds() && len(z.Path) == 1
	var err error
	if z.Type, err = s.indexableType(index.Path); err != nil {
		return refused, err
	}
	return z, nil
}

func hasKnownVersion(segment *pb.Index) bool {
	return segment.GetIndexVersion() >= 0 && segment.GetIndexVersion() <= NewestZoneMapVersion
}

func (s *Snapshot) indexableType(path []*schema.Field) (arrow.DataType, error) {
	if len(path) == 0 || slices.ContainsFunc(path[:len(path)-1], func(f *schema.Field) bool { return !f.IsStruct() }) {
		return nil, fault.Unsupportedf("a zone map on a field that is neither a column nor a member of a struct")
	}
	version, err := s.FileVersion()
	if err != nil {
		return nil, err
	}
	if err := file.CanWrite(path[len(path)-1], version); err != nil {
		return nil, err
	}
	if !path[len(path)-1].IsPlain() {
		return nil, fault.Unsupportedf("a zone map on a map, a dictionary or JSON")
	}
	field, err := path[len(path)-1].Arrow()
	if err == nil && field.Type.ID() == arrow.NULL {
		err = fault.Unsupportedf("a zone map on the null type, whose nulls Lance does not count")
	}
	return field.Type, err
}

// NewZoneMap returns a zone map for a top-level column, unless that would break a writer's calls.
func (s *Snapshot) NewZoneMap(column *schema.Field) (ZoneMap, error) {
	name := column.Name + "_idx"
	for s.hasIndex(name) {
		name += "_zonemap"
	}
	z := ZoneMap{
		Index:       Index{Name: name, Kind: ZoneMapKind, Path: []*schema.Field{column}, Covered: roaring.New()},
		RowsPerZone: defaultRowsPerZone, details: &pb.ZoneMapDetails{},
	}
	var err error
	if z.Type, err = s.indexableType(z.Path); err != nil {
		return z, err
	}
	if s.DefersRemapping() {
		return z, fault.Unsupportedf("a new zone map on a table with a fragment-reuse index: after each compaction " +
			"with defer_index_remap, LanceDB 0.38 would miss rows; take the column off zone_maps")
	}
	if hasRequiredMember(column) {
		return z, fault.Unsupportedf("a new zone map on a struct with a non-nullable member, which would make LanceDB's optimize fail")
	}
	// Narrow values need no seed, as scanning them is as quick as finding one. Nested types
	// get none, or pylance would refuse appends whose items differ in name or nullability.
	_, isNested := z.Type.(arrow.NestedType)
	narrow, isFixed := z.Type.(arrow.FixedWidthDataType)
	z.UsesSeeds = !isNested && (!isFixed || narrow.BitWidth() > 64)
	return z, nil
}

// NewZoneMapVersion returns the index version for a zone map that is yet to be
// made. Lance before 15 ignores a map of version 1, and 11 even drops it.
func (t *Table) NewZoneMapVersion(ctx context.Context, s *Snapshot) (int32, error) {
	if usable, err := t.hasOnlyNewWriters(ctx, s); !usable {
		return 0, err
	}
	return 1, nil
}

func hasRequiredMember(f *schema.Field) bool {
	return f.IsStruct() && slices.ContainsFunc(f.Children, func(member *schema.Field) bool {
		return !member.Nullable || hasRequiredMember(member)
	})
}

// NewSegment describes a segment for these fragments of head, without its files.
func (z ZoneMap) NewSegment(head *Snapshot, fragments []uint64) (*pb.Index, error) {
	details := proto.CloneOf(z.details)
	details.RowsPerZone, details.HasNullBitmap = new(z.RowsPerZone), new(true)
	details.UseSeeds = new(z.UsesSeeds || details.GetUseSeeds())
	encoded, err := proto.Marshal(details)
	if err != nil {
		return nil, err
	}
	covered := roaring.New()
	for _, id := range fragments {
		covered.Add(uint32(id))
	}
	bitmap, err := covered.ToBytes()
	id := uuid.New()
	return &pb.Index{
		Uuid: &pb.Index_UUID{Uuid: id[:]}, Name: z.Name, Fields: []int32{z.Path[len(z.Path)-1].ID},
		DatasetVersion: head.Version(), FragmentBitmap: bitmap, Details: &pb.Any{TypeUrl: zoneMapDetailsURL, Value: encoded},
		IndexVersion: new(z.Version), CreatedAt: new(uint64(time.Now().UnixMilli())),
	}, err
}

// ZoneMapsOn returns the zone maps on any of these fields that we can maintain.
func (s *Snapshot) ZoneMapsOn(fieldIDs []int32) (zoneMaps []ZoneMap) {
	for _, index := range s.Indexes() {
		if index.Kind == ZoneMapKind && index.DependsOn(fieldIDs) {
			if z, err := s.AsZoneMap(index); err == nil {
				zoneMaps = append(zoneMaps, z)
			}
		}
	}
	return zoneMaps
}

// keepsStaleNulls reports whether the index is a zone map that we cannot rewrite, and
// whose file lists null rows of these fragments. Lance before 15 counts those rows
// again once it has extended the map. It cannot extend a map of an unknown version.
func (s *Snapshot) keepsStaleNulls(index Index, fragments *roaring.Bitmap) bool {
	if index.Kind != ZoneMapKind || !slices.ContainsFunc(index.Segments, hasKnownVersion) {
		return false
	}
	_, err := s.AsZoneMap(index)
	return err != nil && (index.Covered.Intersects(fragments) || s.DefersRemapping())
}
