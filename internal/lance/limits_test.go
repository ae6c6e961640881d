package lance

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"

	"lancekeeper/internal/fuzzing"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
)

func wantRefusal(t *testing.T, err error, words string) {
	t.Helper()
	if !fault.IsRefusal(err) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want a refusal with %q", err, words)
	}
}

func TestManifestsBeyondTheLimits(t *testing.T) {
	var indexes []*pb.Index
	for i := range mostIndexes + 1 {
		indexes = append(indexes, &pb.Index{Name: fmt.Sprint(i)})
	}
	_, err := newSnapshot(&pb.Manifest{}, indexes, descending, nil)
	wantRefusal(t, err, "the limit is 10000")
	for words, m := range map[string]*pb.Manifest{
		"the limit is 100000": {Fields: make([]*pb.Field, mostFields+1)},
		"version number":      {Version: math.MaxUint64},
		"has the id -2":       {Fields: []*pb.Field{{Id: tombstone, ParentId: -1}}},
		"lists the field id":  {Fragments: []*pb.Fragment{{Files: []*pb.DataFile{{Fields: []int32{math.MaxInt32}}}}}},
	} {
		_, err := newSnapshot(m, nil, descending, nil)
		wantRefusal(t, err, words)
	}
}

// The files are holes, which take no room.
func TestHugeFilesAreRefusedUnread(t *testing.T) {
	const size = 8 << 30
	table, root := newTestTable(t)
	if err := table.Append(t.Context(), oneRow()); err != nil {
		t.Fatal(err)
	}
	head := must(table.Head(t.Context()))
	fragment := head.Fragments()[0]
	fragment.Files[0].Size = 0
	footer := binary.LittleEndian.AppendUint32(make([]byte, 28), size/32) // columns
	for _, name := range []string{descending.manifestPath(2), DataPath(fragment.GetFiles()[0])} {
		f := must(os.Create(filepath.Join(root, name)))
		must(f.WriteAt(append(footer, "\x02\x00\x02\x00LANC"...), size))
		_ = f.Close()
	}
	fuzzing.InProportion(t, 0, func() {
		_, err := table.Head(t.Context())
		wantRefusal(t, err, "limit of 1 GiB")
		reader := table.ReadFragment(fragment)
		defer func() { _ = reader.Close() }()
		_, err = reader.Cursor(t.Context(), head.Fields()[0])
		wantRefusal(t, err, "limit of 1 GiB")
	})
}

func TestAnIndexThatClaimsEveryFragment(t *testing.T) {
	every := must(roaring.Flip(roaring.New(), 0, math.MaxUint32).ToBytes())
	indexes := []*pb.Index{{Name: fragmentReuseIndex}, {Name: "i", Fields: []int32{0}, FragmentBitmap: every}}
	s := must(newSnapshot(&pb.Manifest{Fragments: []*pb.Fragment{{Id: 1}, {Id: 2}}}, indexes, descending, nil))
	fuzzing.InProportion(t, len(every), func() {
		if left := must(Covered(must(s.indicesWithout([]int32{0}, roaring.BitmapOf(1)))[1])); left.String() != "{2}" {
			t.Errorf("it covers %v", left)
		}
	})
}
