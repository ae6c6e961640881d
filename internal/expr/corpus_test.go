package expr

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"lancekeeper/internal/arrays"
)

// corpusCase is a model-written expression with what LanceDB 0.40.0 made of it.
type corpusCase struct {
	Name, Family, SQL, Status string
	Inputs                    []string
	Libm                      bool
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func readBatch(t testing.TB, path string) arrow.RecordBatch {
	t.Helper()
	data := readFile(t, path)
	reader, err := ipc.NewFileReader(bytes.NewReader(data), ipc.WithBodySizeLimit(int64(len(data))))
	if err != nil {
		t.Fatal(err)
	}
	batch, err := reader.RecordBatchAt(0)
	if err != nil {
		t.Fatal(err)
	}
	return batch
}

// readInput gives the JSON column j as a table does: as JSONB, which jb holds too.
func readInput(t testing.TB, path string) arrow.RecordBatch {
	batch := readBatch(t, path)
	fields, columns, j := batch.Schema().Fields(), slices.Clone(batch.Columns()), batch.Schema().FieldIndices("j")[0]
	columns[j] = columnNamed("jb", batch)
	fields[j].Type, fields[j].Metadata = columns[j].DataType(), arrow.MetadataFrom(map[string]string{"ARROW:extension:name": "lance.json"})
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, batch.NumRows())
}

func columnNamed(name string, batches ...arrow.RecordBatch) arrow.Array {
	for _, batch := range batches {
		if found := batch.Schema().FieldIndices(name); len(found) > 0 {
			return batch.Column(found[0])
		}
	}
	return nil
}

func TestCorpus(t *testing.T) {
	input := readInput(t, "testdata/input.arrow")
	expected, projected := readBatch(t, "testdata/expected.arrow"), readBatch(t, "testdata/projected.arrow")
	unsupported := map[string]bool{}
	for _, line := range readLines(t, "testdata/unsupported.txt") {
		unsupported[strings.Fields(line)[0]] = true
	}
	for line := range bytes.Lines(readFile(t, "testdata/cases.jsonl")) {
		var c corpusCase
		if err := json.Unmarshal(line, &c); err != nil {
			t.Fatal(err)
		}
		t.Run(c.Name, func(t *testing.T) {
			e, err := Bind(c.SQL, input.Schema())
			switch {
			case c.Status == "declare_error":
				if err == nil {
					t.Errorf("%s: accepted, but LanceDB refuses it", c.SQL)
				}
			case unsupported[c.Name]:
				if !errors.Is(err, ErrUnsupported) {
					t.Errorf("%s: is in testdata/unsupported.txt, but Bind gives %v", c.SQL, err)
				}
			case err != nil:
				t.Errorf("%s: %v", c.SQL, err)
			default:
				checkCase(t, c, e, input, columnNamed(c.Name, expected, projected))
			}
		})
	}
}

func checkCase(t *testing.T, c corpusCase, e *Expr, input arrow.RecordBatch, want arrow.Array) {
	wantType := e.Type()
	if want != nil {
		wantType, want = want.DataType(), withoutDictionaries(want)
	}
	got, failures, err := evalChecked(e, c.Inputs, wantType, input)
	switch {
	case err != nil:
		t.Errorf("%s: %v", c.SQL, err)
	case want == nil:
		// LanceDB's refresh failed. Only a guard by AND or OR may spare every row.
		if len(failures) == 0 && c.Family != "logic" {
			t.Errorf("%s: no row failed", c.SQL)
		}
	case len(failures) > 0:
		t.Errorf("%s: failed rows %v", c.SQL, failures)
	default:
		for _, row := range differingRows(got, want, c.Libm) {
			t.Errorf("%s: row %d is %s, want %s", c.SQL, row, show(got, int(row)), show(want, int(row)))
		}
	}
}

// evalChecked evaluates e, and checks its inputs, its type, and that a row's
// outcome does not depend on the batch that it is in.
func evalChecked(e *Expr, wantInputs []string, wantType arrow.DataType, input arrow.RecordBatch) (arrow.Array, []RowError, error) {
	if !slices.Equal(e.Inputs(), wantInputs) {
		return nil, nil, fmt.Errorf("inputs %v, want %v", e.Inputs(), wantInputs)
	}
	all, failures, err := e.Eval(input)
	if err != nil {
		return nil, nil, err
	}
	if e.Type().String() != wantType.String() || all.DataType().String() != stored(wantType).String() {
		return nil, nil, fmt.Errorf("type %s with values of %s, want %s", e.Type(), all.DataType(), wantType)
	}
	const tailEvery = 11 // so that tails start at different bits of a byte
	for start := range input.NumRows() {
		ends := []int64{start + 1}
		if start%tailEvery == 1 {
			ends = append(ends, start, input.NumRows())
		}
		for _, end := range ends {
			got, failed, err := e.Eval(input.NewSlice(start, end))
			wantFailed := 0
			for _, f := range failures {
				if start <= int64(f.Row) && int64(f.Row) < end {
					wantFailed++
				}
			}
			if err != nil || len(failed) != wantFailed || arrays.Differing(got, array.NewSlice(all, start, end)) != nil {
				return nil, nil, errors.Join(fmt.Errorf("rows %d to %d alone give %v and the failures %v", start, end, got, failed), err)
			}
		}
	}
	return all, failures, nil
}

// withoutDictionaries gives LanceDB's values as Eval gives ours.
func withoutDictionaries(a arrow.Array) arrow.Array {
	if encoded, ok := a.(*array.Dictionary); ok {
		rows := make([]int32, a.Len())
		for row := range rows {
			if rows[row] = -1; a.IsValid(row) {
				rows[row] = int32(encoded.GetValueIndex(row))
			}
		}
		return arrays.Take(encoded.Dictionary(), rows)
	}
	d := a.Data()
	var children []arrow.ArrayData
	for _, child := range d.Children() {
		children = append(children, withoutDictionaries(array.MakeFromData(child)).Data())
	}
	return array.MakeFromData(array.NewData(stored(d.DataType()), d.Len(), d.Buffers(), children, d.NullN(), d.Offset()))
}

// callsLibm finds the functions whose last digits LanceDB leaves to the host's C library.
var callsLibm = regexp.MustCompile(`(?i)\b(exp|ln|log|log2|log10|pow|power|cbrt|cot|atan2|a?(sin|cos|tan)h?)\(`)

// differingRows compares bit for bit, or with libm within the tolerance that docs/sql.md states.
func differingRows(got, want arrow.Array, libm bool) []int32 {
	return slices.DeleteFunc(arrays.Differing(got, want), func(row int32) bool {
		if !libm || got.IsNull(int(row)) || want.IsNull(int(row)) {
			return false
		}
		switch got := got.(type) {
		case *array.Float32:
			return near(float64(got.Value(int(row))), float64(want.(*array.Float32).Value(int(row))), 1e-6, 0x1p-126)
		case *array.Float64:
			return near(got.Value(int(row)), want.(*array.Float64).Value(int(row)), 1e-12, 0x1p-1022)
		}
		return false
	})
}

func near(got, want, tolerance, leastNormal float64) bool {
	if math.Signbit(got) != math.Signbit(want) || math.IsInf(want, 0) {
		return false
	}
	return math.IsNaN(got) && math.IsNaN(want) || math.Abs(got-want) <= tolerance*max(math.Abs(want), leastNormal)
}

func show(a arrow.Array, row int) string {
	if a.IsNull(row) {
		return "NULL"
	}
	switch a := a.(type) {
	case *array.Float32:
		return fmt.Sprintf("%v (%#x)", a.Value(row), math.Float32bits(a.Value(row)))
	case *array.Float64:
		return fmt.Sprintf("%v (%#x)", a.Value(row), math.Float64bits(a.Value(row)))
	case array.StringLike:
		return strconv.Quote(a.Value(row))
	}
	return fmt.Sprint(array.NewSlice(a, int64(row), int64(row)+1))
}
