package expr

import (
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/judge"
)

func TestTimesAsTextAgainstLanceDB(t *testing.T) {
	const rowsPerExpression, shown = 25, 5
	path := filepath.Join(t.TempDir(), "answers.arrow")
	judge.Run(t, judge.LanceDB40, string(readFile(t, "testdata/time_texts.py")),
		strconv.FormatUint(*randomSeed, 10), strconv.Itoa(*randomCount*rowsPerExpression), path)
	batch := readBatch(t, path)
	for i, field := range batch.Schema().Fields() {
		if !strings.Contains(field.Name, "(") {
			continue
		}
		e := mustBind(t, "("+field.Name+")", batch.Schema()) // the bare text would be the answer's column
		got, failures, err := e.Eval(batch)
		if err != nil || len(failures) > 0 || !same(got.DataType(), field.Type) {
			t.Errorf("%s: %s, %v, %v", field.Name, e.Type(), err, failures[:min(len(failures), shown)])
			continue
		}
		differing := arrays.Differing(got, batch.Column(i))
		for _, row := range differing[:min(len(differing), shown)] {
			t.Errorf("%s with%s: got %s, want %s", field.Name, showInputs(e, batch, int(row)), show(got, int(row)), show(batch.Column(i), int(row)))
		}
	}
}
