package lance

import (
	"cmp"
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

	details *pb.ZoneMapDetails
}

// AsZoneMap reads an index of ZoneMapKind, and refuses one that we cannot maintain.
func (s *Snapshot) AsZoneMap(index Index) (ZoneMap, error) {
	z := ZoneMap{Index: index}
	for _, segment := range index.Segments {
		z.details = &pb.ZoneMapDetails{} // the newest segment's count
		switch _, err := Covered(segment); {
		case segment.GetIndexVersion() != 0:
			return z, fault.Unsupportedf("zone map %q has index version %d, and only 0 is known", index.Name, segment.GetIndexVersion())
		case len(segment.GetFields()) != 1 || len(segment.GetCoveringFields()) > 0:
			return z, fault.Unsupportedf("zone map %q is on more than one field", index.Name)
		case segment.BaseId != nil:
			return z, fault.Unsupportedf("zone map %q lies under another base path", index.Name)
		case err != nil:
			return z, err
		case proto.Unmarshal(segment.GetDetails().GetValue(), z.details) != nil || z.details.GetRowsPerZone() > math.MaxUint32:
			return z, fault.Corruptf("the details of zone map %q", index.Name)
		}
	}
	z.RowsPerZone = cmp.Or(z.details.GetRowsPerZone(), defaultRowsPerZone)
	z.UsesSeeds = z.details.GetUseSeeds() && len(z.Path) == 1
	var err error
	z.Type, err = s.indexableType(index.Path)
	return z, err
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
	// Narrow values are as quick to scan as a seed is to find. With seeds on a
	// nested type, pylance refuses appends whose items differ in name or nullability.
	_, isNested := z.Type.(arrow.NestedType)
	narrow, isFixed := z.Type.(arrow.FixedWidthDataType)
	z.UsesSeeds = !isNested && (!isFixed || narrow.BitWidth() > 64)
	return z, nil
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
		IndexVersion: new(int32(0)), CreatedAt: new(uint64(time.Now().UnixMilli())),
	}, err
}

// ZoneMapsOn returns the zone maps on any of these fields.
func (s *Snapshot) ZoneMapsOn(fieldIDs []int32) (zoneMaps []ZoneMap, err error) {
	for _, index := range s.Indexes() {
		if index.Kind == ZoneMapKind && index.DependsOn(fieldIDs) {
			z, err := s.AsZoneMap(index)
			if err != nil {
				return nil, err
			}
			zoneMaps = append(zoneMaps, z)
		}
	}
	return zoneMaps, nil
}
