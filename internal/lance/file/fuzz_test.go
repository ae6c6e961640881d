package file_test

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"lancekeeper/internal/fuzzing"
	"lancekeeper/internal/judge"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/pb"
)

// All the targets read a whole file. Each starts from the small files of real
// Lance that need one decoder, so that the fuzzer spends its time there.

func FuzzFooter(f *testing.F)          { fuzzFiles(f, "constant", "flat") }
func FuzzMiniBlock(f *testing.F)       { fuzzFiles(f, "mini_block") }
func FuzzFullZip(f *testing.F)         { fuzzFiles(f, "full_zip") }
func FuzzConstant(f *testing.F)        { fuzzFiles(f, "constant") }
func FuzzBlobs(f *testing.F)           { fuzzFiles(f, "blob") }
func FuzzBitPacking(f *testing.F)      { fuzzFiles(f, "inline_bitpacking", "out_of_line_bitpacking") }
func FuzzRunsAndSplits(f *testing.F)   { fuzzFiles(f, "rle", "byte_stream_split") }
func FuzzDictionary(f *testing.F)      { fuzzFiles(f, "dictionary") }
func FuzzFSST(f *testing.F)            { fuzzFiles(f, "fsst") }
func FuzzCompression(f *testing.F)     { fuzzFiles(f, "LZ4", "ZSTD") }
func FuzzPackedStructs(f *testing.F)   { fuzzFiles(f, "packed_struct", "variable_packed_struct") }
func FuzzPagesOfFormat20(f *testing.F) { fuzzFiles(f, "format20") }

// sample is a file, and the words in the descriptions of its pages.
type sample struct {
	data  []byte
	words []string
}

var samples []sample

func fuzzFiles(f *testing.F, words ...string) {
	if fuzzing.NeedsSeeds() {
		addSamples(f, words)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		fuzzing.InProportion(t, len(data), func() {
			if err := readInBatches(data); err != nil && !fault.IsRefusal(err) {
				t.Fatal(err)
			}
		})
	})
}

func addSamples(f *testing.F, words []string) {
	if samples == nil {
		dir := f.TempDir()
		judge.Run(f, judge.LanceDB42, censusScript, "samples", dir)
		for _, path := range must(filepath.Glob(filepath.Join(dir, "*.sample"))) {
			data := must(os.ReadFile(path))
			if err := readInBatches(data); err != nil {
				f.Fatalf("%s: %v", path, err)
			}
			samples = append(samples, sample{data, pageWords(data)})
		}
		slices.SortStableFunc(samples, func(a, b sample) int { return len(a.data) - len(b.data) })
	}
	for _, word := range words {
		var added [][]string // the smallest of each kind
		for _, s := range samples {
			if slices.Contains(s.words, word) && !slices.ContainsFunc(added, func(w []string) bool { return slices.Equal(w, s.words) }) {
				added = append(added, s.words)
				f.Add(s.data)
			}
		}
		if added == nil {
			f.Fatalf("Lance wrote no page with %s", word)
		}
	}
}

var word = regexp.MustCompile(`[A-Za-z_][A-Za-z_0-9]+`)

func pageWords(data []byte) (words []string) {
	le, footer, r := binary.LittleEndian, data[len(data)-40:], must(open(data))
	for entry := range slices.Chunk(data[le.Uint64(footer[8:]):][:16*le.Uint32(footer[28:])], 16) {
		var column pb.ColumnMetadata
		check(proto.Unmarshal(data[le.Uint64(entry):][:le.Uint64(entry[8:])], &column))
		for _, page := range column.GetPages() {
			var wrapper pb.Any
			check(proto.Unmarshal(page.GetEncoding().GetDirect().GetEncoding(), &wrapper))
			description, prefix := proto.Message(&pb.PageLayout{}), ""
			if r.Version() == file.V20 {
				description, prefix, words = &pb.ArrayEncoding{}, "2.0 ", append(words, "format20")
			}
			check(proto.Unmarshal(wrapper.GetValue(), description))
			for _, found := range word.FindAll(quoted.ReplaceAll(must(prototext.Marshal(description)), nil), -1) {
				words = append(words, prefix+string(found))
			}
		}
	}
	if r.Fields()[0].IsBlob() {
		words = append(words, "blob")
	}
	return slices.Compact(slices.Sorted(slices.Values(append(words, "type "+r.Fields()[0].LogicalType))))
}

var quoted = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// readInBatches reads the start and the end of a file as a pass does: in
// batches sized by RowBytes. A row that announces its great size is left out.
func readInBatches(data []byte) error {
	const batchBytes, mostRows, mostFields = 1 << 20, 1100, 2
	r, err := file.Open(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return err
	}
	for _, field := range r.Fields()[:min(len(r.Fields()), mostFields)] {
		cursor, err := file.NewCursor(field, r.Rows(), r.Locate)
		if err != nil {
			return err
		}
		cursor.Nulls()
		n := min(batchBytes/cursor.RowBytes(), mostRows, r.Rows())
		for _, start := range []int64{0, r.Rows() - n/2} {
			values, err := cursor.Read(start, int(min(n, r.Rows()-start)))
			if err == nil {
				err = array.ValidateFull(values)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
