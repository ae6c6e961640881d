package expr

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

func mustBind(t testing.TB, text string, schema *arrow.Schema) *Expr {
	t.Helper()
	e, err := Bind(text, schema)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func batchOf(t testing.TB, rows string, fields ...arrow.Field) arrow.RecordBatch {
	t.Helper()
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), strings.NewReader(rows))
	if err != nil {
		t.Fatal(err)
	}
	return batch
}

func TestOnlyOffendingRowsFail(t *testing.T) {
	batch := batchOf(t, `[{"z":5},{"z":0},{"z":null},{"z":0},{"z":300}]`, arrow.Field{Name: "z", Type: typeInt32, Nullable: true})
	for text, want := range map[string][]int{
		"10 / z":                      {1, 3},
		"coalesce(10 / z, 10 / z, 7)": {1, 3},
		"CAST(z AS TINYINT) / z":      {1, 3, 4},
		"z != 0 AND 10 / z > 1":       nil,
		"10 / z > 1 AND z != 0":       {1, 3},
		"5 IN (z, 10 / (z - 5))":      nil,
		"coalesce(CASE nullif(z, 0) WHEN 10 / z THEN 1 END)": nil,
		"coalesce(z, 1 / 0)":                     {2},
		"coalesce(CASE WHEN z > 9 THEN 1/0 END)": {4},
	} {
		values, failures, err := mustBind(t, text, batch.Schema()).Eval(batch)
		var got []int
		for _, f := range failures {
			if got = append(got, f.Row); !values.IsNull(f.Row) {
				t.Errorf("%s: failed row %d has a value", text, f.Row)
			}
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: failed rows %v, %v, want %v", text, got, err, want)
		}
	}
}

func TestConstantsThatDifferOnlyInWhereTheirNullIsAreNotMerged(t *testing.T) {
	batch := batchOf(t, `[{"a":null,"b":false},{"a":false,"b":null},{"a":false,"b":false}]`,
		arrow.Field{Name: "a", Type: typeBool, Nullable: true}, arrow.Field{Name: "b", Type: typeBool, Nullable: true})
	const text = "struct(a, b) = struct(NULL::BOOLEAN, false) OR struct(a, b) = struct(false, NULL::BOOLEAN)"
	if got, _, err := mustBind(t, text, batch.Schema()).Eval(batch); err != nil || got.String() != "[true true false]" {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestStructFieldsAreFoundByName(t *testing.T) {
	batch := batchOf(t, `[{"st":{"userId":4}},{"st":null}]`,
		arrow.Field{Name: "st", Type: arrow.StructOf(arrow.Field{Name: "userId", Type: typeInt64}), Nullable: true})
	schema := readBatch(t, "testdata/input.arrow").Schema()
	if got, _, err := mustBind(t, "st.userId + 1", schema).Eval(batch); err != nil || got.String() != "[5 (null)]" {
		t.Errorf("got %v, %v", got, err)
	}
	if _, _, err := mustBind(t, "st.a", schema).Eval(batch); err == nil {
		t.Error("a missing field gave no error")
	}
}

func TestRefusals(t *testing.T) {
	schema := readBatch(t, "testdata/input.arrow").Schema()
	for _, c := range []struct {
		text, want  string
		unsupported bool
	}{
		{"n + nope", `unknown column "nope" (at character 5)`, false},
		{"n * 1.5", "coalesce(...) (at character 5)", false},
		{"", "ends too soon", false},
		{"'é' || sha1(s)", "sha1() (at character 8)", true},
		{"n IN (1, 2) AND b AND n IN (3, 4)", "may merge", true},
		{strings.Repeat("(", 1000) + "n", "nesting", false},
		{strings.Repeat("n + ", 1000) + "n", "a chain", true},
		{strings.Repeat("n", 1<<17), "longer than", true},
		{"concat(" + strings.Repeat("repeat('a', 16000000), ", 1000) + "s)", "constants of more than", true},
		{"arrow_cast(NULL, 'FixedSizeList(60000 x FixedSizeList(60000 x Int8))')", "the type", true},
		{`arrow_cast(NULL, 'Struct("a": FixedSizeList(60000 x Int64), "b": FixedSizeList(60000 x Int64))')`, "the type", true},
		{"array_has(range(2000000), n)", "a constant list of more than", true},
		{"make_array(round(dec, 1), 0)", "CAST it", true},
		{"coalesce(struct(round(dec, 1))['c0'], 0)", "CAST it", true},
		{"make_array(struct(round(dec, 1)), struct(1))", "CAST it", true},
		{"coalesce(d + arrow_cast(n, 'Dictionary(Int8, Int32)'))", "+ between dictionary", true},
		{"CAST(n AS TEXT)", "only inside a call; wrap the expression in coalesce(...) (at character 11)", false},
		{"b" + strings.Repeat(" BETWEEN b AND b2", 60), "steps", true},
	} {
		_, err := Bind(c.text, schema)
		if err == nil || !strings.Contains(err.Error(), c.want) || errors.Is(err, ErrUnsupported) != c.unsupported {
			t.Errorf("%.40s: got %v, want %q, unsupported %v", c.text, err, c.want, c.unsupported)
		}
	}
}

func BenchmarkEval(b *testing.B) {
	const row = `{"x":1234,"s":"The Quick Brown Fox Jumps Over 1234"}`
	batch := batchOf(b, "["+strings.Repeat(row+",", 1<<16-1)+row+"]",
		arrow.Field{Name: "x", Type: typeInt32}, arrow.Field{Name: "s", Type: typeText})
	for _, text := range []string{"x * 2", "lower(s)"} {
		e := mustBind(b, text, batch.Schema())
		b.Run(text, func(b *testing.B) {
			for b.Loop() {
				if _, _, err := e.Eval(batch); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
