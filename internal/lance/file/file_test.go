package file_test

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/schema"
)

var intField = &schema.Field{Name: "x", LogicalType: "int32"}

func fromJSON(field *schema.Field, text string) arrow.Array {
	values, _, err := array.FromJSON(memory.DefaultAllocator, must(field.Arrow()).Type, strings.NewReader(text))
	check(err)
	return values
}

func write(field *schema.Field, values arrow.Array) []byte {
	var out bytes.Buffer
	w := file.NewWriter(&out, file.V22)
	check(must(w.AddColumn(field)).Append(values))
	must(w.Close())
	return out.Bytes()
}

func manyInts(n int) arrow.Array {
	builder := array.NewInt32Builder(memory.DefaultAllocator)
	for i := range n {
		builder.Append(int32(i * 7919 % 200_000))
	}
	return builder.NewArray()
}

func TestStructMembersInSeveralFilesOrNone(t *testing.T) {
	member := func(id int32, name string) *schema.Field {
		return &schema.Field{ID: id, Name: name, LogicalType: "int32", Nullable: true}
	}
	parent := func(members ...*schema.Field) *schema.Field {
		return &schema.Field{Name: "s", LogicalType: "struct", Nullable: true, Children: members}
	}
	a, b := parent(member(1, "a")), parent(member(2, "b"))
	all := parent(member(3, "absent"), member(1, "a"), member(2, "b"))
	locate := locator(must(open(write(a, fromJSON(a, `[{"a":1},null,null]`)))), must(open(write(b, fromJSON(b, `[null,{"b":2},null]`)))))
	got := must(must(file.NewCursor(all, 3, locate)).Read(0, 3))
	if want := fromJSON(all, `[{"a":1},{"b":2},null]`); !array.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestJumpReadsOnlyWhatItNeeds(t *testing.T) {
	want := manyInts(2_000_000)
	source := &spy{data: write(intField, want)}
	r := must(file.Open(source, int64(len(source.data))))
	got := must(must(file.NewCursor(intField, r.Rows(), locator(r))).Read(1_500_000, 10))
	total := 0
	for _, read := range source.reads {
		total += read[1]
	}
	if total > 16<<10 || !array.Equal(got, array.NewSlice(want, 1_500_000, 1_500_010)) {
		t.Errorf("read %d bytes for %v", total, got)
	}
}

func TestGlobalBuffersAndMetadata(t *testing.T) {
	var out bytes.Buffer
	w := file.NewWriter(&out, file.V21)
	must(w.AddColumn(intField))
	index := must(w.AddGlobalBuffer([]byte("seed")))
	w.SetMetadata("key", "value")
	must(w.Close())
	if r := must(open(out.Bytes())); string(must(r.GlobalBuffer(index))) != "seed" || r.Metadata()["key"] != "value" {
		t.Errorf("buffer %q, metadata %v", must(r.GlobalBuffer(index)), r.Metadata())
	}
}

func TestWriterRefusesBadColumns(t *testing.T) {
	other := &schema.Field{ID: 1, Name: "y", LogicalType: "int64"}
	for message, values := range map[string]arrow.Array{
		"not nullable":   fromJSON(intField, `[1,null]`),
		"values of type": fromJSON(other, `[1]`),
		"has 0 rows":     fromJSON(intField, `[1]`),
	} {
		w := file.NewWriter(io.Discard, file.V22)
		must(w.AddColumn(other))
		_ = must(w.AddColumn(intField)).Append(values) // Close repeats the error.
		if _, err := w.Close(); err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("got %v, want %q", err, message)
		}
	}
}

type brokenDisk struct{}

func (brokenDisk) ReadAt([]byte, int64) (int, error) { return 0, io.ErrClosedPipe }

func TestRefusalsAreNamedAndIOErrorsAreNotRefusals(t *testing.T) {
	if _, err := file.Open(brokenDisk{}, 100); !errors.Is(err, io.ErrClosedPipe) || fault.IsRefusal(err) {
		t.Errorf("an I/O error became %v", err)
	}
	newer := write(intField, manyInts(1))
	newer[len(newer)-6] = 3
	_, err := open(newer)
	for name, err := range map[string]error{
		"2.3":          err,
		"struct:2":     file.CanRead(&schema.Field{LogicalType: "fixed_size_list:struct:2"}),
		"empty struct": file.CanWrite(&schema.Field{LogicalType: "struct"}, file.V22),
		"blob":         file.CanWrite(&schema.Field{LogicalType: "large_binary", Metadata: map[string]string{"lance-encoding:blob": "true"}}, file.V21),
		"packed":       file.CanWrite(&schema.Field{LogicalType: "struct", Metadata: map[string]string{"packed": "true"}, Children: []*schema.Field{intField}}, file.V22),
	} {
		if !errors.Is(err, fault.ErrUnsupported) || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func BenchmarkTenMillionInts(b *testing.B) {
	const rows, batch = 10_000_000, 50_000
	data := write(intField, manyInts(rows))
	for b.Loop() {
		r, w := must(open(data)), file.NewWriter(io.Discard, file.V22)
		cursor, column := must(file.NewCursor(intField, rows, locator(r))), must(w.AddColumn(intField))
		for from := int64(0); from < rows; from += batch {
			check(column.Append(must(cursor.Read(from, batch))))
		}
		b.ReportMetric(float64(must(w.Close()).Size), "file-bytes")
	}
}
