package expr

import (
	"bytes"
	"flag"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/expr/libm"
	"lancekeeper/internal/judge"
)

var sweepRows = flag.Int("floats", 5000, "number of random arguments for each float function")

var edgeFloats = []float64{
	libm.PositiveNaN, math.Inf(1), 0, 0.5, 1, 2, 3, 10, 1000, 22, 88.8, 103.9, 709.9, 710.4, 745.1, 1074, 1075, 1 << 53, math.Pi / 2,
	math.SmallestNonzeroFloat64, math.SmallestNonzeroFloat32, math.MaxFloat64, math.MaxFloat32,
	0x1.6ac5b262ca1ffp849, // the float nearest to a multiple of π/2
}

// anyFloat favours the places where the elementary functions are hard to compute.
func anyFloat(rng *rand.Rand) float64 {
	scaled := func(low, high int) float64 { return math.Ldexp(rng.NormFloat64(), low+rng.IntN(high-low)) }
	choices := []float64{
		scaled(-1074, 1020), scaled(-140, 125), scaled(-30, 34), scaled(-2, 10), rng.Float64(), 1 + scaled(-53, -2),
		float64(rng.IntN(40)), float64(rng.IntN(1<<rng.IntN(31))) * math.Pi / 2, math.Pow10(rng.IntN(60) - 30),
	}
	return math.Copysign(choices[rng.IntN(len(choices))], rng.Float64()-0.3)
}

// sweepBatch has every pair of edges and then random pairs: as float64 in x and
// y, as float32 in xs and ys, and spread over the vectors a and b.
func sweepBatch() arrow.RecordBatch {
	edges := slices.Clone(edgeFloats)
	for _, x := range edgeFloats {
		edges = append(edges, -x)
	}
	b := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{
		{Name: "x", Type: typeFloat64}, {Name: "y", Type: typeFloat64}, {Name: "xs", Type: typeFloat32}, {Name: "ys", Type: typeFloat32},
		{Name: "a", Type: arrow.ListOf(typeFloat64)}, {Name: "b", Type: arrow.ListOf(typeFloat64)}, {Name: "k", Type: typeInt32},
	}, nil))
	rng := rand.New(rand.NewPCG(*randomSeed, 0))
	for row := range len(edges)*len(edges) + *sweepRows {
		pair := []float64{anyFloat(rng), anyFloat(rng)}
		if row < len(edges)*len(edges) {
			pair = []float64{edges[row/len(edges)], edges[row%len(edges)]}
		}
		for i, v := range pair {
			b.Field(i).(*array.Float64Builder).Append(v)
			b.Field(2 + i).(*array.Float32Builder).Append(float32(v))
			vectors := b.Field(4 + i).(*array.ListBuilder)
			vectors.Append(true)
			vectors.ValueBuilder().(*array.Float64Builder).AppendValues([]float64{rng.Float64(), v, rng.Float64(), pair[1-i]}, nil)
		}
		b.Field(6).(*array.Int32Builder).Append(rng.Int32N(2<<rng.IntN(9)) - rng.Int32N(2<<rng.IntN(9)))
	}
	return b.NewRecordBatch()
}

func projectInLanceDB(t *testing.T, input arrow.RecordBatch, texts []string) arrow.RecordBatch {
	var file bytes.Buffer
	writer, err := ipc.NewFileWriter(&file, ipc.WithSchema(input.Schema()))
	if err != nil || writer.Write(input) != nil || writer.Close() != nil {
		t.Fatal("cannot encode the rows")
	}
	in, out := filepath.Join(t.TempDir(), "in.arrow"), filepath.Join(t.TempDir(), "out.arrow")
	if err := os.WriteFile(in, file.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
	judge.Run(t, judge.LanceDB40, string(readFile(t, "testdata/project.py")), append([]string{in, out}, texts...)...)
	return readBatch(t, out)
}

// ulpsApart is infinite where a sign differs or only one value is NaN.
func ulpsApart(got, want arrow.Array, row int) float64 {
	var x, y, next float64
	switch got := got.(type) {
	case *array.Float64:
		x, y = got.Value(row), want.(*array.Float64).Value(row)
		next = math.Nextafter(y, x)
	case *array.Float32:
		single := want.(*array.Float32).Value(row)
		x, y, next = float64(got.Value(row)), float64(single), float64(math.Nextafter32(single, got.Value(row)))
	}
	if ulps := (x - y) / (next - y); math.Signbit(x) == math.Signbit(y) && ulps > 0 {
		return ulps
	}
	return math.Inf(1)
}

// With -v it prints how often and how far each function differs.
func TestFloatFunctionsOverTheirWholeRange(t *testing.T) {
	// Both are inside the stated tolerance. glibc itself is 14 ulps off for one tangent.
	allowed := map[arrow.Type]float64{arrow.FLOAT32: 6, arrow.FLOAT64: 16}
	texts := []string{
		"power(CASE WHEN x = 0 AND y < 0 THEN 1 ELSE x END, y)", "power(x, 2)", "power(10, k)", "atan2(x, y)", "atan2(xs, ys)", "log(x, y)", "log(xs, ys)",
		"round(x, k)", "round(xs, k)", "trunc(x, k)", "trunc(xs, k)", "nanvl(x, y)",
		"array_distance(a, b)", "cosine_distance(a, b)", "inner_product(a, b)", "array_normalize(a)",
	}
	for name := range strings.FieldsSeq("abs signum `floor` `ceil` round trunc sqrt degrees radians " +
		"cbrt exp ln log log2 log10 sin cos tan cot asin acos atan sinh cosh tanh asinh acosh atanh") {
		texts = append(texts, name+"(x)", name+"(xs)")
	}
	input := sweepBatch()
	for i, want := range projectInLanceDB(t, input, texts).Columns() {
		e := mustBind(t, texts[i], input.Schema())
		got, failures, err := e.Eval(input)
		if err != nil || len(failures) > 0 {
			t.Fatalf("%s: %v, %d failed rows", texts[i], err, len(failures))
		}
		differing, worst := arrays.Differing(got, want), 0.0
		for _, row := range differing {
			row := int(row)
			if worst = max(worst, ulpsApart(got, want, row)); worst > allowed[got.DataType().ID()] || !callsLibm.MatchString(texts[i]) {
				t.Errorf("%s with%s is %s, want %s", texts[i], showInputs(e, input, row), show(got, row), show(want, row))
				break
			}
		}
		if len(differing) > 0 {
			t.Logf("%s: %.2f%% differ, by up to %.0f ulps", texts[i], 100*float64(len(differing))/float64(got.Len()), worst)
		}
	}
}
