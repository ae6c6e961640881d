package expr

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"slices"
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
}

// completeFamilies may not be refused as unsupported.
var completeFamilies = strings.Fields("ident literal arith compare logic in like cond")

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
	reader, err := ipc.NewFileReader(bytes.NewReader(readFile(t, path)))
	if err != nil {
		t.Fatal(err)
	}
	batch, err := reader.RecordBatchAt(0)
	if err != nil {
		t.Fatal(err)
	}
	return batch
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
	input := readBatch(t, "testdata/input.arrow")
	expected, projected := readBatch(t, "testdata/expected.arrow"), readBatch(t, "testdata/projected.arrow")
	counts := map[string]map[string]int{}
	for line := range bytes.Lines(readFile(t, "testdata/cases.jsonl")) {
		var c corpusCase
		if err := json.Unmarshal(line, &c); err != nil {
			t.Fatal(err)
		}
		outcome := "agreed"
		t.Run(c.Name, func(t *testing.T) {
			e, err := Bind(c.SQL, input.Schema())
			switch {
			case c.Status == "declare_error":
				if err == nil {
					t.Errorf("%s: accepted, but LanceDB refuses it", c.SQL)
				}
			case errors.Is(err, ErrUnsupported) && !slices.Contains(completeFamilies, c.Family):
				outcome = "unsupported"
			case err != nil:
				t.Errorf("%s: %v", c.SQL, err)
			default:
				checkCase(t, c, e, input, columnNamed(c.Name, expected, projected))
			}
		})
		if counts[c.Family] == nil {
			counts[c.Family] = map[string]int{}
		}
		counts[c.Family][outcome]++
	}
	t.Log(counts)
}

func checkCase(t *testing.T, c corpusCase, e *Expr, input arrow.RecordBatch, want arrow.Array) {
	if !slices.Equal(e.Inputs(), c.Inputs) {
		t.Errorf("%s: inputs %v, want %v", c.SQL, e.Inputs(), c.Inputs)
	}
	got, failures, err := e.Eval(input)
	if err != nil {
		t.Fatalf("%s: %v", c.SQL, err)
	}
	checkRowByRow(t, e, input, got, failures)
	switch {
	case want == nil:
		// LanceDB's refresh failed. Only a guard by AND or OR may spare every row.
		if len(failures) == 0 && c.Family != "logic" {
			t.Errorf("%s: no row failed", c.SQL)
		}
	case len(failures) > 0:
		t.Errorf("%s: failed rows %v", c.SQL, failures)
	case got.DataType().String() != want.DataType().String():
		t.Errorf("%s: type %s, want %s", c.SQL, got.DataType(), want.DataType())
	default:
		for _, row := range arrays.Differing(got, want) {
			t.Errorf("%s: row %d is %s, want %s", c.SQL, row, got.ValueStr(int(row)), want.ValueStr(int(row)))
		}
	}
}

// checkRowByRow checks that a row's outcome does not depend on the batch that it is in.
func checkRowByRow(t *testing.T, e *Expr, input arrow.RecordBatch, all arrow.Array, failures []RowError) {
	for start := range input.NumRows() {
		for _, end := range []int64{start, start + 1, input.NumRows()} {
			got, failed, err := e.Eval(input.NewSlice(start, end))
			wantFailed := 0
			for _, f := range failures {
				if start <= int64(f.Row) && int64(f.Row) < end {
					wantFailed++
				}
			}
			if err != nil || len(failed) != wantFailed || arrays.Differing(got, array.NewSlice(all, start, end)) != nil {
				t.Fatalf("rows %d to %d alone give %v, %v, %v", start, end, got, failed, err)
			}
		}
	}
}
