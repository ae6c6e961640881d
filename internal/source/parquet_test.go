package source

import (
	"bytes"
	"encoding/binary"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

// No library at hand writes these files by itself, so they are made with arrow-go's column writer.

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var required, repeated = parquet.Repetitions.Required, parquet.Repetitions.Repeated

func group(name string, repetition parquet.Repetition, logical schema.LogicalType, children ...schema.Node) *schema.GroupNode {
	return must(schema.NewGroupNodeLogical(name, repetition, children, logical, -1))
}

// writeParquet gives every leaf the values 1, 2 and 3, at the given levels.
func writeParquet(t *testing.T, codec compress.Compression, def, rep []int16, columns ...schema.Node) string {
	t.Helper()
	var out bytes.Buffer
	properties := parquet.NewWriterProperties(parquet.WithCompression(codec))
	w := file.NewParquetWriter(&out, group("root", required, nil, columns...), file.WithWriterProps(properties))
	rows := must(w.AppendRowGroupChecked())
	for range w.Schema.NumColumns() {
		must(must(rows.NextColumn()).(*file.Int32ColumnChunkWriter).WriteBatch([]int32{1, 2, 3}, def, rep))
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestLegacyLists(t *testing.T) {
	list, ints := schema.NewListLogicalType(), func(name string, r parquet.Repetition) schema.Node { return schema.NewInt32Node(name, r, -1) }
	entries := group("key_value", repeated, nil, ints("key", required), ints("value", required))
	for want, c := range map[string]struct {
		item     schema.Node
		def, rep []int16
	}{
		"[[1 2 3]]":                   {ints("array", repeated), []int16{1, 1, 1}, []int16{0, 1, 1}},
		"[{[1 2 3]}]":                 {group("array", repeated, nil, ints("a", required)), []int16{1, 1, 1}, []int16{0, 1, 1}},
		"[[[1 2] []] [] [[3]]]":       {group("array", repeated, list, ints("array", repeated)), []int16{2, 2, 1, 0, 2}, []int16{0, 2, 1, 0, 0}},
		"[[[[1] [2]] [[3]]]]":         {group("array", repeated, list, group("array", repeated, list, ints("array", repeated))), []int16{3, 3, 3}, []int16{0, 2, 1}},
		"[[{[1 2] [1 2]} {[3] [3]}]]": {group("array", repeated, schema.MapLogicalType{}, entries), []int16{2, 2, 2}, []int16{0, 2, 1}},
	} {
		content := writeParquet(t, compress.Codecs.Uncompressed, c.def, c.rep, group("v", required, list, c.item))
		_, got, _ := strings.Cut(describe(t, writeFile(t, t.TempDir(), "a", content), ""), " [")
		expect(t, "the list", "["+got, want)
	}
}

func TestAColumnThatCannotBeReadSparesTheOthers(t *testing.T) {
	date := must(schema.NewPrimitiveNodeLogical("new", required, schema.DateLogicalType{}, parquet.Types.Int32, -1, -1))
	content := writeParquet(t, compress.Codecs.Lz4, nil, nil, date, schema.NewInt32Node("lzo", required, -1), schema.NewInt32Node("plain", required, -1))
	// In Thrift, the logical type DATE becomes the unassigned number 9, and LZ4 becomes LZO.
	content = strings.NewReplacer("\x4c\x6c\x00\x00", "\x4c\x9c\x00\x00", "lzo\x15\x0a", "lzo\x15\x06").Replace(content)
	path := writeFile(t, t.TempDir(), "a", content)
	for column, want := range map[string]string{"new": "error: logical type is newer", "lzo": "error: lacks the compression LZO", "plain": "plain int32 [1 2 3]"} {
		expect(t, column, describe(t, path, "", column), want)
		expect(t, column, describe(t, path, "int32", column), want)
	}
}

func TestCodecs(t *testing.T) {
	c := compress.Codecs
	sized := func(size int, rest string) string {
		return string(binary.BigEndian.AppendUint32(nil, uint32(size))) + rest
	}
	block := func(text string) string {
		packed := must(compress.GetCodec(c.Lz4Raw)).Encode(nil, []byte(text))
		return sized(len(packed), string(packed))
	}
	decode := func(id compress.Compression, size int, page string) (string, error) {
		plain, err := compress.Decode(must(compress.GetCodec(id)), make([]byte, size), []byte(page))
		return string(plain), err
	}
	for name, page := range map[string]string{
		"bare":       block("abcdef")[4:],
		"two frames": sized(2, block("ab")) + sized(4, block("cdef")),
		"two blocks": sized(6, block("ab")+block("cdef")),
	} {
		if got, err := decode(c.Lz4, 6, page); got != "abcdef" || err != nil {
			t.Errorf("%s: %q, %v", name, got, err)
		}
	}
	if got, err := decode(c.Lz4, 6, sized(6, block("ab"))); err == nil {
		t.Errorf("half a frame reads as %q", got)
	}
	for _, id := range []compress.Compression{c.Snappy, c.Gzip, c.Brotli, c.Zstd, c.Lz4, c.Lz4Raw} {
		if got, err := decode(id, 0, ""); got != "" || err != nil {
			t.Errorf("an empty page of %s: %q, %v", id, got, err)
		}
	}
}
