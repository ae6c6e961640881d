package expr

import (
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
)

// The corpus has no column of these types. The values are LanceDB 0.40.0's.
func TestDictionaryAndHalfColumns(t *testing.T) {
	words := &arrow.DictionaryType{IndexType: signedTypes[0], ValueType: typeText}
	fields := []arrow.Field{
		{Name: "w", Type: words, Nullable: true}, {Name: "l", Type: arrow.ListOf(words), Nullable: true},
		{Name: "h", Type: typeFloat16, Nullable: true, Metadata: arrow.MetadataFrom(map[string]string{"unit": "m"})},
	}
	schema := arrow.NewSchema(fields, nil)
	for i, f := range fields {
		fields[i].Type = stored(f.Type)
	}
	batch := batchOf(t, `[{"w":"a","l":["x"],"h":1.5},{}]`, fields...)
	for _, c := range []struct {
		text string
		typ  arrow.DataType
		want string
	}{
		{"w", words, `["a" (null)]`},
		{"w = 'a'", typeBool, `[true (null)]`},
		{"upper(w)", typeText, `["A" (null)]`},
		{"coalesce(w, 'b')", words, `["a" "b"]`},
		{"l[1]", words, `["x" (null)]`},
		{"arrow_typeof(w)", typeText, `["Dictionary(Int8, Utf8)" "Dictionary(Int8, Utf8)"]`},
		{"h * 3", typeFloat16, `[4.5 (null)]`},
		{"coalesce(h * 0.1)", typeFloat64, `[0.15000000000000002 (null)]`},
		{"arrow_metadata(h, 'unit')", typeText, `["m" "m"]`},
		{"arrow_metadata(with_metadata(h, 'unit', 'km'), 'unit')", typeText, `["km" "km"]`},
	} {
		e := mustBind(t, c.text, schema)
		if got, _, err := e.Eval(batch); err != nil || !same(e.Type(), c.typ) || got.String() != c.want {
			t.Errorf("%s: got %v of %s, %v; want %s of %s", c.text, got, e.Type(), err, c.want, c.typ)
		}
	}
}

func TestArrowTypesReadBackAsWritten(t *testing.T) {
	for _, name := range []string{
		"UInt16", "Timestamp(µs)", `Timestamp(s, "+02:00")`, "Time32(ms)", "Duration(ns)", "FixedSizeBinary(3)", "Decimal128(10, 2)",
		"Dictionary(Int8, LargeUtf8)", "LargeList(non-null Utf8View, field: 'word')", "FixedSizeList(4 x Float16)",
		`Struct("a": non-null Date64, "b c": List(Null))`,
	} {
		b := &binder{}
		if got := b.arrowTypeName(b.readArrowType(name)); got != name {
			t.Errorf("%s reads back as %s", name, got)
		}
	}
}
