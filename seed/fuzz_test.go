package seed

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/fuzzing"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/file"
)

type realFile struct {
	data []byte
	*file.Reader
}

// realFiles were written by Lance.
func realFiles(f *testing.F, pattern string) (files []realFile) {
	paths, _ := filepath.Glob("testdata/*/" + pattern)
	for _, path := range paths {
		data, _ := os.ReadFile(path)
		r, err := file.Open(bytes.NewReader(data), int64(len(data)))
		if err != nil {
			f.Fatal(err)
		}
		files = append(files, realFile{data, r})
	}
	return files
}

// indexedTypes are those of the real zone maps. A fuzzer picks one by its place.
func indexedTypes(f *testing.F) (types []arrow.DataType) {
	for _, index := range realFiles(f, "_indices/*/"+indexFile) {
		bounds, err := index.Fields()[0].Arrow()
		if err != nil {
			f.Fatal(err)
		}
		types = append(types, bounds.Type)
	}
	return types
}

func FuzzSeed(f *testing.F) {
	types, seeds := indexedTypes(f), 0
	for _, r := range realFiles(f, "data/*.lance") {
		for key, pointer := range r.Metadata() {
			buffer, size, _ := strings.Cut(pointer, ":")
			index, _ := strconv.Atoi(buffer)
			rowsPerZone, _ := strconv.Atoi(size)
			data, _ := r.GlobalBuffer(index)
			if columns, _, err := lance.DecodeArrowFile(data); err == nil && strings.HasPrefix(key, keyPrefix) {
				at := slices.IndexFunc(types, func(t arrow.DataType) bool { return arrow.TypeEqual(t, columns.Field(0).Type) })
				f.Add(data, uint8(at), uint16(rowsPerZone), uint16(r.Rows()))
				seeds++
			}
		}
	}
	if seeds == 0 {
		f.Fatal("no real file has a seed")
	}
	f.Fuzz(func(t *testing.T, data []byte, kind uint8, rowsPerZone, rows uint16) {
		values := types[int(kind)%len(types)]
		fuzzing.InProportion(t, len(data), func() {
			if summary, err := decodeSeed(data, values, max(1, uint64(rowsPerZone)), uint64(rows)); err == nil {
				if columnsOf(indexColumns[0], values, 0, summary.zones); !summary.outside(uint64(rows)).IsEmpty() {
					t.Error("it accepted a seed that leaves rows out")
				}
			}
		})
	})
}

func FuzzIndexFile(f *testing.F) {
	types := indexedTypes(f)
	for i, index := range realFiles(f, "_indices/*/"+indexFile) {
		f.Add(index.data, uint8(i))
	}
	f.Fuzz(func(t *testing.T, data []byte, kind uint8) {
		values, names := types[int(kind)%len(types)], indexColumns[0]
		if bytes.Contains(data, []byte(negativeNaNCount)) {
			names = indexColumns[1]
		}
		fuzzing.InProportion(t, len(data), func() {
			r, err := file.Open(bytes.NewReader(data), int64(len(data)))
			var summaries Summaries
			if err == nil {
				summaries, err = decodeSegment(r, names, values)
			}
			if err != nil && !fault.IsRefusal(err) {
				t.Fatal(err)
			}
			for id, summary := range summaries {
				if summary.validate(values, 1<<16, roaring.Flip(roaring.New(), 0, 1<<16)) == nil {
					columnsOf(names, values, id, summary.zones)
				}
			}
		})
	})
}
