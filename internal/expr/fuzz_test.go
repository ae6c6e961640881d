package expr

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"lancekeeper/internal/arrays"
)

// FuzzBind checks that any text is either refused at some place, or gives a value of its type or a failure for each row.
func FuzzBind(f *testing.F) {
	const oneIn = 4 // of the corpus
	input, count := readInput(f, "testdata/input.arrow"), 0
	for line := range bytes.Lines(readFile(f, "testdata/cases.jsonl")) {
		var c corpusCase
		if err := json.Unmarshal(line, &c); err != nil {
			f.Fatal(err)
		}
		if count++; count%oneIn == 0 {
			f.Add(c.SQL)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		e, err := Bind(text, input.Schema())
		if err != nil {
			if !strings.Contains(err.Error(), "(at character ") {
				t.Fatalf("the refusal names no place: %v", err)
			}
			return
		}
		values, failures, err := e.Eval(input)
		if err != nil || values.Len() != int(input.NumRows()) || !arrays.SameType(values.DataType(), stored(e.Type())) {
			t.Fatalf("got %v, %v for the type %s", values, err, e.Type())
		}
		for _, failure := range failures {
			if !values.IsNull(failure.Row) && values.NullN() != values.Len() {
				t.Fatalf("row %d failed and has a value", failure.Row)
			}
		}
	})
}
