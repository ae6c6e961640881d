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

// listRows has kinds of list that the corpus lacks.
func listRows(t *testing.T) arrow.RecordBatch {
	t.Helper()
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "k", Type: typeInt64, Nullable: true},
		{Name: "l", Type: arrow.ListOf(typeInt64), Nullable: true},
		{Name: "large", Type: arrow.LargeListOf(typeInt32), Nullable: true},
		{Name: "named", Type: arrow.ListOfField(arrow.Field{Name: "element", Type: typeInt64}), Nullable: true},
		{Name: "f", Type: arrow.ListOf(typeFloat32), Nullable: true},
	}, nil)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(`[
		{"k": 2, "l": [3, 1], "large": [1, 2], "named": [5, 4], "f": [-3607341.25, 3607341.75, 0.2, 1e20]},
		{"k": null, "l": [7], "large": [], "named": [], "f": []},
		{"k": 4000000000000, "l": null, "large": null, "named": null, "f": null}
	]`))
	if err != nil {
		t.Fatal(err)
	}
	return batch
}

func TestListResults(t *testing.T) {
	batch := listRows(t)
	for _, c := range []struct {
		sql, typ, values string
		// unproven are the rows that fail although LanceDB may fill them.
		unproven []int
	}{
		{"array_reverse(named)", "list<item: int64>", "[[4 5] [] (null)]", nil},
		{"coalesce(named, named)", "list<element: int64>", "[[5 4] [] (null)]", nil},
		{"array_concat(named, large)", "large_list<item: int64, nullable>", "[[5 4 1 2] [] (null)]", nil},
		{"large[4000000000]", "int32", "[(null) (null) (null)]", nil},
		{"array_to_string(f, ' ')", "utf8", `["-3607341.3 3607341.8 0.2 100000000000000000000" "" (null)]`, nil},
		{"array_any_value(large)", "int32", "[1 (null) (null)]", nil},

		{"l[k]", "int64", "[1 (null) (null)]", nil},
		{"l[k - 1]", "int64", "[3 (null) (null)]", []int{1}},
		{"array_append(array_pop_back(l), 0)", "list<item: int64, nullable>", "[[3 0] [0] [(null) 0]]", nil},
		{"array_append(nullif(l, [7]), 0)", "list<item: int64, nullable>", "[[3 1 0] (null) (null)]", []int{1, 2}},

		{"range(k)", "list<item: int64, nullable>", "[[0 1] (null) (null)]", []int{2}},
		{"array_repeat(true, k)", "list<item: bool, nullable>", "[[true true] (null) (null)]", []int{2}},
		{"array_resize([1], k)", "list<item: int64, nullable>", "[[1 (null)] [] (null)]", []int{2}},
		{"cardinality(array_repeat(range(100000), k * 1000))", "uint64", "[(null) (null) (null)]", []int{0, 2}},
		{"length(array_to_string(range(k % 7 * 10000), repeat('-', 1000)))", "int32", "[(null) (null) (null)]", []int{0, 2}},
	} {
		e, err := Bind(c.sql, batch.Schema())
		if err != nil {
			t.Errorf("%s: %v", c.sql, err)
			continue
		}
		got, failures, err := e.Eval(batch)
		if err != nil {
			t.Fatalf("%s: %v", c.sql, err)
		}
		var unproven []int
		for _, f := range failures {
			if unproven = append(unproven, f.Row); !errors.Is(f.Err, ErrUnsupported) {
				t.Errorf("%s: row %d: %v", c.sql, f.Row, f.Err)
			}
		}
		if got.DataType().String() != c.typ || got.String() != c.values || !slices.Equal(unproven, c.unproven) {
			t.Errorf("%s: %s %s, failing %v; want %s %s, failing %v", c.sql, got.DataType(), got, unproven, c.typ, c.values, c.unproven)
		}
	}
}
