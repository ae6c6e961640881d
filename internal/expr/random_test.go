package expr

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/judge"
)

var (
	randomSeed   = flag.Uint64("seed", 1, "seed of the random expressions and rows")
	randomCount  = flag.Int("expressions", 200, "number of random expressions")
	randomFamily = flag.String("family", "", "favour the forms of testdata/forms/`NAME`.txt")
	givenTexts   = flag.String("sql", "", "judge the lines of this `file` instead of random expressions")
)

// expressionsPerTable is how many expressions share one set of random rows.
const expressionsPerTable = 500

// verdict is what LanceDB made of an expression; see testdata/judge.py.
type verdict struct {
	corpusCase
	Error string
	// Failed has the message of each row that fails in a query of its own.
	Failed map[int]string
}

// With -v it also lists the expressions that we refuse as unsupported.
func TestRandomExpressionsAgainstLanceDB(t *testing.T) {
	var texts []string
	if *givenTexts != "" {
		texts = readLines(t, *givenTexts)
	} else {
		texts = append(randomTexts(t), readLines(t, "testdata/rare.txt")...)
	}
	counts, seed := map[string]int{}, *randomSeed<<20
	for some := range slices.Chunk(texts, expressionsPerTable) {
		dir := t.TempDir()
		verdicts := askLanceDB(t, some, seed, dir)
		input := roughen(readInput(t, filepath.Join(dir, "input.arrow")))
		for _, v := range verdicts {
			counts[v.Status]++
			if err := checkVerdict(t, v, input, filepath.Join(dir, v.Name+".arrow"), counts); err != nil {
				t.Errorf("%s\n\t%v", v.SQL, err)
			}
		}
		seed++
	}
	t.Log(counts)
	if counts["rows not supported"] > counts["rows compared"]/5 && *givenTexts == "" {
		t.Error("too many rows fail as not supported for the comparison to mean much")
	}
	if computed := counts["ok"] + counts["refresh_error"]; computed < len(texts)/4 && *givenTexts == "" {
		t.Errorf("LanceDB computed only %d of %d expressions", computed, len(texts))
	}
}

func randomTexts(t *testing.T) (texts []string) {
	g, schema := newGrammar(t, *randomSeed, *randomFamily), readInput(t, "testdata/input.arrow").Schema()
	seen := map[string]bool{}
	for attempts := 0; len(texts) < *randomCount && attempts < 20**randomCount; attempts++ {
		text := g.expression()
		if seen[text] {
			continue
		}
		seen[text] = true
		if _, err := bindGuarded(text, schema); !errors.Is(err, ErrUnsupported) {
			texts = append(texts, text)
		} else if testing.Verbose() {
			t.Logf("%s: %v", text, err)
		}
	}
	return texts
}

// bindGuarded names the expression that makes Bind panic.
func bindGuarded(text string, schema *arrow.Schema) (*Expr, error) {
	defer nameInPanic(text)
	return Bind(text, schema)
}

func nameInPanic(text string) {
	if r := recover(); r != nil {
		panic(fmt.Sprintf("%s: %v", text, r))
	}
}

func askLanceDB(t *testing.T, texts []string, seed uint64, dir string) (verdicts []verdict) {
	list, _ := json.Marshal(texts)
	if err := os.WriteFile(filepath.Join(dir, "texts.json"), list, 0o600); err != nil {
		t.Fatal(err)
	}
	answer := judge.RunAlone(t, judge.LanceDB40, string(readFile(t, "testdata/judge.py")), "testdata/input.arrow", strconv.FormatUint(seed, 10), dir)
	if err := json.Unmarshal([]byte(answer), &verdicts); err != nil {
		t.Fatal(err)
	}
	return verdicts
}

// checkVerdict returns the first way in which we differ from LanceDB, and counts the rows.
func checkVerdict(t *testing.T, v verdict, input arrow.RecordBatch, valuesPath string, counts map[string]int) error {
	defer nameInPanic(v.SQL)
	e, err := Bind(v.SQL, input.Schema())
	switch {
	case v.Status == "no_verdict", errors.Is(err, ErrUnsupported):
		t.Logf("%s: %v; LanceDB: %s %s", v.SQL, err, v.Status, v.Error)
		return nil
	case v.Status == "declare_error" && err == nil:
		return fmt.Errorf("accepted, but LanceDB refuses it: %s", v.Error)
	case v.Status == "declare_error":
		return nil
	case err != nil:
		return fmt.Errorf("LanceDB declares it (%s %s), but: %w", v.Status, v.Error, err)
	}
	want := readBatch(t, valuesPath).Column(0)
	got, failures, err := evalChecked(e, v.Inputs, want.DataType(), input)
	if err != nil {
		return err
	}
	want = withoutDictionaries(want)
	failed := map[int]error{}
	for _, f := range failures {
		failed[f.Row] = f.Err
	}
	differing := differingRows(got, want, callsLibm.MatchString(v.SQL))
	for row := range got.Len() {
		ours, theirs := show(got, row), show(want, row)
		message, theyFail := v.Failed[row]
		if theyFail {
			theirs = "a failure: " + message
		}
		if failed[row] != nil {
			ours = "a failure: " + failed[row].Error()
		}
		if errors.Is(failed[row], ErrUnsupported) {
			if counts["rows not supported"]++; !theyFail && *givenTexts != "" {
				t.Logf("%s with%s: %s; LanceDB: %s", v.SQL, showInputs(e, input, row), ours, theirs)
			}
			continue
		}
		counts["rows compared"]++
		if theyFail != (failed[row] != nil) || slices.Contains(differing, int32(row)) {
			return fmt.Errorf("with%s\n\tgot  %s\n\twant %s (%s %s)", showInputs(e, input, row), ours, theirs, v.Status, v.Error)
		}
	}
	return nil
}

func showInputs(e *Expr, input arrow.RecordBatch, row int) (text string) {
	for _, name := range e.Inputs() {
		text += fmt.Sprintf(" %s=%s", name, show(e.inputs[name].find(input), row))
	}
	return text
}

// roughen returns the same rows as slices of longer arrays, with values under the nulls.
func roughen(batch arrow.RecordBatch) arrow.RecordBatch {
	columns := make([]arrow.Array, batch.NumCols())
	for i, column := range batch.Columns() {
		columns[i] = roughenArray(column)
	}
	return array.NewRecordBatch(batch.Schema(), columns, batch.NumRows())
}

func roughenArray(a arrow.Array) arrow.Array {
	const margin = 3
	var valid []int32
	for row := range a.Len() {
		if a.IsValid(row) {
			valid = append(valid, int32(row))
		}
	}
	if len(valid) == 0 {
		return a
	}
	rows := make([]int32, margin+a.Len()+margin)
	validity := make([]byte, len(rows)/8+1)
	for i := range rows {
		rows[i] = valid[i%len(valid)]
		if row := i - margin; row >= 0 && row < a.Len() && a.IsValid(row) {
			rows[i] = int32(row)
			bitutil.SetBit(validity, i)
		}
	}
	padded := arrays.Take(a, rows).Data()
	var children []arrow.ArrayData
	for _, child := range padded.Children() {
		children = append(children, roughenArray(array.MakeFromData(child)).Data())
	}
	buffers := append([]*memory.Buffer{memory.NewBufferBytes(validity)}, padded.Buffers()[1:]...)
	return array.MakeFromData(array.NewData(a.DataType(), a.Len(), buffers, children, a.NullN(), margin))
}
