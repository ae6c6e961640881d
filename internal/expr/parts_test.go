package expr

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/kernel"
)

func numberedRows(t *testing.T, count int) arrow.RecordBatch {
	rows := make([]string, count)
	for i := range rows {
		rows[i] = `{"n":` + strconv.Itoa(i) + `}`
	}
	return batchOf(t, "["+strings.Join(rows, ",")+"]", arrow.Field{Name: "n", Type: typeInt64, Nullable: true})
}

// Each takes more memory for the whole batch than one part has. Row 7 divides by zero.
func TestRowsDoNotFailForTheSizeOfTheirBatch(t *testing.T) {
	const rows = 10
	batch := numberedRows(t, rows)
	for size, base := range map[string]int{
		"octet_length(repeat('a', 8000000 + n))":                                        8000000,
		"array_length(range(1000000 + n))":                                              1000000,
		"octet_length(coalesce(CASE WHEN n < 0 THEN '' END, repeat('a', 8000000))) + n": 8000000,
	} {
		text := "CAST(" + size + " AS BIGINT) + 0 / (n - 7)"
		got, failures, err := mustBind(t, text, batch.Schema()).Eval(batch)
		if err != nil || len(failures) != 1 || failures[0].Row != 7 || errors.Is(failures[0].Err, ErrUnsupported) {
			t.Fatalf("%s: failed rows %v, error %v", text, failures, err)
		}
		for row := range rows {
			if row != 7 && got.ValueStr(row) != strconv.Itoa(base+row) {
				t.Errorf("%s: row %d is %s", text, row, got.ValueStr(row))
			}
		}
	}
}

// Row 1 of each would take gigabytes.
func TestARowThatOutgrowsItsMemoryFailsAlone(t *testing.T) {
	batch := numberedRows(t, 2)
	for text, want := range map[string]error{
		"concat(" + strings.Repeat("repeat('a', n * 16000000), ", 500) + "'')":              kernel.ErrFull,
		"concat_ws(repeat('a', n * 16000000)" + strings.Repeat(", ''", 500) + ")":           kernel.ErrTooLong,
		"arrow_try_cast(array_repeat([1], n * 9000), 'List(FixedSizeList(60000 x Int64))')": kernel.ErrFull,
	} {
		got, failures, err := mustBind(t, text, batch.Schema()).Eval(batch)
		if err != nil || got.IsNull(0) || len(failures) != 1 || failures[0].Row != 1 || !errors.Is(failures[0].Err, want) {
			t.Errorf("%.50s: failed rows %v, error %v", text, failures, err)
		}
	}
}

func TestConstantsAndPaddingCountTowardsAPart(t *testing.T) {
	schema := numberedRows(t, 1).Schema()
	for text, least := range map[string]int{
		"struct(n, repeat('a', 1000), repeat('b', 1000))":           2000,
		"struct(n, arrow_cast(NULL, 'FixedSizeList(500 x Int32)'))": 2000,
		"arrow_try_cast([n], 'FixedSizeList(500 x Int32)') IS NULL": 2000,
	} {
		if got := mustBind(t, text, schema).root.rowBytes; got < least {
			t.Errorf("%s: %d bytes a row, want at least %d", text, got, least)
		}
	}
}

func TestABudgetLimitsThePartsAndChangesNoResult(t *testing.T) {
	const rows, rowBytes, spare = 64, 10_000, 50_000
	batch := numberedRows(t, rows)
	e := mustBind(t, "repeat('a', CASE WHEN n = 40 THEN 100000 ELSE 10000 END)", batch.Schema()).Within(spare)
	all := &evaluation{root: e.root, columns: map[string]arrow.Array{"n": batch.Column(0)}, rows: rows, failed: map[int]error{}, spare: e.spare, mostRows: rows}
	all.add(0, rows)
	for _, part := range all.parts {
		if part.Len() > spare/rowBytes {
			t.Errorf("a part of %d rows", part.Len())
		}
	}
	got, failures, err := all.result()
	if err != nil || failures != nil || len(got.ValueStr(40)) != 100000 || len(got.ValueStr(63)) != rowBytes {
		t.Errorf("failed rows %v, error %v", failures, err)
	}
}
