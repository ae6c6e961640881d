package lance

import (
	"testing"

	"github.com/RoaringBitmap/roaring/v2"

	"lancekeeper/internal/lance/pb"
)

func TestReplacementLeavesNoIndexCoveringItsFragment(t *testing.T) {
	both, zoneMap := must(roaring.BitmapOf(1, 2).ToBytes()), &pb.Any{TypeUrl: zoneMapDetailsURL}
	for name, c := range map[string]struct {
		index     *pb.Index
		covered   string
		firstFile string
	}{
		"unknown kind":      {&pb.Index{FragmentBitmap: both}, "{2}", "old"},
		"no fragment list":  {&pb.Index{}, "{}", "old"},
		"bad fragment list": {&pb.Index{FragmentBitmap: []byte("?")}, "{}", "old"},
		"unknown version":   {&pb.Index{FragmentBitmap: both, Details: zoneMap, IndexVersion: new(int32(2))}, "{2}", "new"},
		"unknown location":  {&pb.Index{FragmentBitmap: both, Details: zoneMap, BaseId: new(uint32(7))}, "{}", "new"},
		"unknown location, other fragment": {
			&pb.Index{FragmentBitmap: must(roaring.BitmapOf(2).ToBytes()), Details: zoneMap, BaseId: new(uint32(7))}, "{2}", "new",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c.index.Name, c.index.Fields = "i", []int32{1}
			manifest := &pb.Manifest{
				Fields:    []*pb.Field{{Id: 0, ParentId: -1, Name: "x", LogicalType: "int64"}, {Id: 1, ParentId: -1, Name: "c", LogicalType: "int64"}},
				Fragments: []*pb.Fragment{{Id: 1, Files: []*pb.DataFile{{Path: "old", Fields: []int32{0, 1}}}}, {Id: 2}},
			}
			head := must(newSnapshot(manifest, []*pb.Index{c.index}, descending, nil))
			next, _, err := successor(head, ReplaceData{1: {Path: "new", Fields: []int32{1}}})
			if err != nil {
				t.Fatal(err)
			}
			covered, first := must(Covered(next.indices[0])), next.Fragment(1).GetFiles()[0].GetPath()
			if covered.String() != c.covered || first != c.firstFile {
				t.Errorf("the index covers %v, and the %s file is the first", covered, first)
			}
		})
	}
}
