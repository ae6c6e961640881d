package arrays

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

var samples = []struct {
	typ    arrow.DataType
	values []string // distinct, as JSON
}{
	{arrow.Null, nil},
	{arrow.FixedWidthTypes.Boolean, []string{"true", "false"}},
	{arrow.PrimitiveTypes.Int16, []string{"1", "-2", "0"}},
	{&arrow.Decimal128Type{Precision: 10, Scale: 2}, []string{`"1.25"`, `"-3"`}},
	{&arrow.FixedSizeBinaryType{ByteWidth: 3}, []string{`"YWJj"`, `"YWJk"`}},
	{arrow.BinaryTypes.String, []string{`""`, `"a"`, `"aa"`}},
	{arrow.BinaryTypes.LargeBinary, []string{`""`, `"YWJj"`}},
	{arrow.ListOf(arrow.BinaryTypes.String), []string{`[]`, `["a",null]`, `["a"]`, `[null]`}},
	{arrow.LargeListOf(arrow.PrimitiveTypes.Int8), []string{`[]`, `[1,2]`, `[1]`}},
	{arrow.FixedSizeListOf(2, arrow.PrimitiveTypes.Float32), []string{`[1,2]`, `[1,null]`}},
	{arrow.MapOf(arrow.BinaryTypes.String, arrow.PrimitiveTypes.Int8), []string{`[]`, `[{"key":"a","value":1}]`}},
	{arrow.StructOf(
		arrow.Field{Name: "a", Type: arrow.PrimitiveTypes.Int8, Nullable: true},
		arrow.Field{Name: "l", Type: arrow.ListOf(arrow.PrimitiveTypes.Int8), Nullable: true},
	), []string{`{"a":1,"l":[1]}`, `{"a":1,"l":null}`, `{"a":null,"l":[]}`}},
}

// sliced builds the values behind some padding, so that the array has an offset.
func sliced(t *testing.T, typ arrow.DataType, padding, values []string) arrow.Array {
	t.Helper()
	text := "[" + strings.Join(slices.Concat(padding, values), ",") + "]"
	a, _, err := array.FromJSON(memory.DefaultAllocator, typ, strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return array.NewSlice(a, int64(len(padding)), int64(a.Len()))
}

func TestAgainstSlices(t *testing.T) {
	for _, sample := range samples {
		t.Run(sample.typ.String(), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(1, 2))
			pool := append([]string{"null"}, sample.values...)
			draw := func(n int) (values []string) {
				for range n {
					values = append(values, pool[rng.IntN(len(pool))])
				}
				return values
			}
			build := func(values []string) arrow.Array { return sliced(t, sample.typ, draw(rng.IntN(11)), values) }
			for range 20 {
				values := draw(rng.IntN(400))
				base, patched := build(values), slices.Clone(values)
				var rows, changed []int32
				var fresh []string
				taken := []string{"null"}
				for row, density := 0, rng.Float64(); row < len(values); row++ {
					if rng.Float64() < density*density {
						patched[row] = draw(1)[0]
						rows, fresh, taken = append(rows, int32(row)), append(fresh, patched[row]), append(taken, values[row])
					}
					if patched[row] != values[row] {
						changed = append(changed, int32(row))
					}
				}
				if got := Take(base, append([]int32{-1}, rows...)); !array.Equal(got, build(taken)) {
					t.Fatalf("Take = %v, want %v", got, taken)
				}
				got, err := Patch(base, rows, build(fresh))
				if err != nil || !array.Equal(got, build(patched)) {
					t.Fatalf("Patch = %v, %v, want %v", got, err, patched)
				}
				if got := Differing(base, got); !slices.Equal(got, changed) {
					t.Fatalf("Differing = %v, want %v", got, changed)
				}
			}
			if got := Nulls(sample.typ, 2); !array.Equal(got, build([]string{"null", "null"})) {
				t.Errorf("Nulls = %v", got)
			}
		})
	}
}

func TestDifferingComparesBitsOfValidRows(t *testing.T) {
	build := func(values ...float64) arrow.Array {
		b := array.NewFloat64Builder(memory.DefaultAllocator)
		b.AppendValues(values, []bool{true, true, true, false})
		return b.NewArray()
	}
	nan := math.NaN()
	got := Differing(build(0, nan, nan, 1), build(math.Copysign(0, -1), nan, math.Copysign(nan, -1), 2))
	if want := []int32{0, 2}; !slices.Equal(got, want) {
		t.Errorf("Differing = %v, want %v", got, want)
	}
}

func TestPatchKeepsTheTypeOfBase(t *testing.T) {
	named := arrow.ListOfField(arrow.Field{Name: "element", Type: arrow.PrimitiveTypes.Int8, Nullable: true})
	got, err := Patch(Nulls(named, 1), []int32{0}, sliced(t, arrow.ListOf(arrow.PrimitiveTypes.Int8), nil, []string{"[1]"}))
	if err != nil || got.DataType().String() != named.String() {
		t.Errorf("Patch = %v, %v, want type %s", got, err, named)
	}
}

func TestPatchRefuses(t *testing.T) {
	const items = 1 << 30 // null items take no memory
	list := arrow.ListOf(arrow.Null)
	huge := func(ends ...int32) arrow.Array {
		buffers := []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(ends))}
		return array.MakeFromData(array.NewData(list, len(ends)-1, buffers, []arrow.ArrayData{array.NewNull(items).Data()}, 0, 0))
	}
	for name, c := range map[string]struct {
		rows   []int32
		values arrow.Array
	}{
		"overflow":     {[]int32{1}, huge(0, items)},
		"descending":   {[]int32{1, 0}, Nulls(list, 2)},
		"out of range": {[]int32{2}, Nulls(list, 1)},
		"other type":   {[]int32{0}, Nulls(arrow.Null, 1)},
	} {
		if _, err := Patch(huge(0, items, items), c.rows, c.values); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}
