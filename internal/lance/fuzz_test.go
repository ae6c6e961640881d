package lance

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"lancekeeper/internal/fuzzing"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/store"
)

// addRealFiles seeds a target with files that Lance wrote.
func addRealFiles(f *testing.F, pattern string) {
	paths := must(filepath.Glob("../../seed/testdata/*/" + pattern))
	if len(paths) == 0 {
		f.Fatalf("no file matches %s", pattern)
	}
	for _, path := range paths {
		f.Add(must(os.ReadFile(path)))
	}
}

// FuzzManifest also checks that what we would commit on top can be read again.
func FuzzManifest(f *testing.F) {
	addRealFiles(f, "_versions/*.manifest")
	f.Fuzz(func(t *testing.T, data []byte) {
		fuzzing.InProportion(t, len(data), func() {
			if err := useManifest(t, data); err != nil && !fault.IsRefusal(err) {
				t.Fatal(err)
			}
		})
	})
}

func useManifest(t *testing.T, data []byte) error {
	manifest, _, err := decodeManifest(data, nil)
	if err != nil {
		return err
	}
	s, err := decodeSnapshot(data, descending, manifest.GetVersion(), nil)
	if err != nil {
		return err
	}
	for _, field := range s.Fields() {
		_, _ = field.Arrow()
		_ = file.CanWrite(field, file.V22)
	}
	for _, index := range s.Indexes() {
		_, _ = s.AsZoneMap(index)
	}
	if id := s.NextFieldID(); id < 0 || s.FieldByID(id) != nil {
		t.Fatalf("the next field would get the id %d", id)
	}
	if len(s.Fields()) == 0 || len(s.Fragments()) == 0 {
		return nil
	}
	added := &pb.DataFile{Path: "new.lance", Fields: FieldIDs(s.Fields()[len(s.Fields())-1])}
	next, _, err := successor(s, ReplaceData{s.Fragments()[0].GetId(): added})
	if err != nil {
		return err
	}
	again, err := decodeSnapshot(next.encoded, descending, next.Version(), s)
	if err != nil || again.Version() <= s.Version() || !again.Names(s.Fragments()[0].GetId(), added) {
		t.Fatalf("after version %d we would commit a version %d that does not hold: %v", s.Version(), next.Version(), err)
	}
	return nil
}

func FuzzDeletionList(f *testing.F) {
	addRealFiles(f, "_deletions/*.arrow")
	columns := arrow.NewSchema([]arrow.Field{{Name: "row_id", Type: arrow.PrimitiveTypes.Uint32}}, nil)
	rows, _, _ := array.RecordFromJSON(memory.DefaultAllocator, columns, strings.NewReader(`[{"row_id": 7}, {"row_id": 1}]`))
	for _, compression := range []ipc.Option{ipc.WithZstd(), ipc.WithLZ4(), ipc.WithSchema(columns)} {
		var out bytes.Buffer
		w := must(ipc.NewFileWriter(&out, ipc.WithSchema(columns), compression))
		if w.Write(rows) != nil || w.Close() != nil {
			f.Fatal("cannot write a deletion file")
		}
		f.Add(out.Bytes())
	}
	fuzzDeletions(f, decodeRowList)
}

func FuzzDeletionBitmap(f *testing.F) {
	sparse, dense, runs := roaring.BitmapOf(1, 70_000), roaring.New(), roaring.Flip(roaring.New(), 5, 200_000)
	for row := range uint32(5000) {
		dense.Add(2 * row)
	}
	for _, b := range []*roaring.Bitmap{sparse, dense, runs} {
		f.Add(must(b.ToBytes()))
	}
	fuzzDeletions(f, DecodeBitmap)
}

func fuzzDeletions(f *testing.F, decode func([]byte) (*roaring.Bitmap, error)) {
	f.Fuzz(func(t *testing.T, data []byte) {
		fuzzing.InProportion(t, len(data), func() {
			if rows, err := decode(data); err == nil && !rows.IsEmpty() {
				kept := roaring.Flip(rows, 0, 1<<18)
				if !rows.Contains(rows.Maximum()) || kept.CardinalityInRange(0, 1<<18)+rows.CardinalityInRange(0, 1<<18) != 1<<18 {
					t.Fatal("it accepted a set that contradicts itself")
				}
			}
		})
	})
}

func FuzzPathInManifest(f *testing.F) {
	for _, name := range []string{"a.lance", "a/b.lance", "../a", "a/../../b", "/a", "", ".", "..", "a//b", "a\x00", `..\a`, "%2e%2e/a", "file:///a", "~/a"} {
		f.Add(name)
	}
	table := NewTable(store.NewLocal("/table"))
	table.newest.Store(&Snapshot{manifest: &pb.Manifest{BasePaths: []*pb.BasePath{{Id: 1, Path: "/base"}, {Id: 2, Path: "/clone", IsDatasetRoot: true}}}})
	f.Fuzz(func(t *testing.T, name string) {
		inside := func(s store.Store, name, folder string) {
			if full := filepath.Join(strings.TrimPrefix(s.URL(), "file://"), name); !strings.HasPrefix(full, folder) || strings.Contains(full, "\x00") {
				t.Errorf("%q is not a file inside %s", full, folder)
			}
		}
		for id, folder := range map[*uint32]string{nil: "/table/data/", new(uint32(1)): "/base/", new(uint32(2)): "/clone/data/", new(uint32(3)): "nothing"} {
			if s, found, err := table.under(id, DataDir, name); err == nil {
				inside(s, found, folder)
			} else if !fault.IsRefusal(err) {
				t.Error(err)
			}
		}
		for _, blob := range []file.Blob{{ID: 1, URI: name}, {URI: "file:///base/" + name}, {URI: "/base" + name}} {
			if s, found, err := table.locateExternal(blob); err == nil && s.URL() != "file:///clone" {
				inside(s, found, "/base/")
			}
		}
	})
}
