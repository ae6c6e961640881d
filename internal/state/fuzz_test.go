package state

import (
	"encoding/base64"
	"fmt"
	"os"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"

	"lancekeeper/internal/fuzzing"
)

// The checksum is made to fit, or nothing would get past it.
func FuzzStateFile(f *testing.F) {
	runs := roaring.Flip(roaring.BitmapOf(9, 70_000), 0, 100)
	runs.RunOptimize()
	for _, failed := range []*roaring.Bitmap{roaring.BitmapOf(2, 5), runs} {
		bitmap, _ := failed.ToBytes()
		f.Add([]byte(format1Body), bitmap)
	}
	dir := Dir(f.TempDir())
	f.Fuzz(func(t *testing.T, body, bitmap []byte) {
		withBitmap := fmt.Appendf(nil, `{"entries":[{"failed":%q}]}`, base64.StdEncoding.EncodeToString(bitmap))
		for _, body := range [][]byte{body, withBitmap} {
			if err := os.WriteFile(dir.path("t"), append(header(body), body...), 0o600); err != nil {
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
