package state

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"

	"lancekeeper/internal/computed"
	"lancekeeper/internal/fuzzing"
)

// The checksum is made to fit, or nothing would get past it.
func FuzzStateFile(f *testing.F) {
	runs := roaring.Flip(roaring.BitmapOf(9, 70_000), 0, 100)
	runs.RunOptimize()
	for _, failed := range []*roaring.Bitmap{roaring.BitmapOf(2, 5), runs} {
		bitmap, _ := failed.ToBytes()
		f.Add([]byte(format2Body), bitmap)
	}
	dir := Dir(f.TempDir())
	f.Fuzz(func(t *testing.T, body, bitmap []byte) {
		withBitmap := fmt.Appendf(nil, `{"entries":[{"failed":%q}]}`, base64.StdEncoding.EncodeToString(bitmap))
		for _, body := range [][]byte{body, withBitmap} {
			if err := os.WriteFile(dir.path("t"), append(header(format, body), body...), 0o600); err != nil {
				t.Fatal(err)
			}
			fuzzing.InProportion(t, len(body), func() {
				cache, _ := dir.Load("t")
				for _, entry := range cache.Entries {
					entry.AfterDeleting("", rows(2, 3))
					for _, row := range entry.Unusable().Within(0, 1000) {
						if row < 0 || row >= 1000 {
							t.Fatalf("row %d is among the first 1000", row)
						}
					}
				}
				if err := dir.Save("t", cache); err != nil {
					t.Fatal(err)
				}
			})
		}
	})
}

func FuzzCheckpoint(f *testing.F) {
	workspace, key := Workspace(f.TempDir()), computed.RowKey{Hi: 1, Lo: 2}
	w := workspace.NewCheckpoint(0, 3)
	err := errors.Join(w.Append([]computed.RowKey{key, {}}, Block{Body: []byte("values")}), w.Append([]computed.RowKey{{Lo: 3}}, Block{Failed: true}))
	sound, readErr := os.ReadFile(w.path)
	if err != nil || readErr != nil {
		f.Fatal(err, readErr)
	}
	f.Add(sound)
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := os.WriteFile(w.path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		fuzzing.InProportion(t, len(data), func() {
			found := workspace.Checkpoints()
			if place, ok := found.Find(key); ok {
				if block, ok, _ := found.Read(t.Context(), place.Block); ok && (string(block.Body) != "values" || place.Row != 0) {
					t.Errorf("it believes %q at row %d", block.Body, place.Row)
				}
			}
		})
	})
}
