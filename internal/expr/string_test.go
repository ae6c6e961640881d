package expr

import (
	"errors"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
)

func TestOversizedTextFailsOnlyItsRow(t *testing.T) {
	batch := batchOf(t, `[{"n": 2}, {"n": 100000}]`, arrow.Field{Name: "n", Type: typeInt64})
	for _, text := range []string{
		"repeat('ab', n * n)",
		"lpad('a', n * 1000, 'xy')",
		"rpad('a', n * 1000)",
		"replace(repeat('a', n), 'a', repeat('b', n))",
		"regexp_replace(repeat('a', n), 'a', repeat('b', n), 'g')",
		"regexp_replace(repeat('a', n), '.+', repeat('$0', n))",
		"regexp_count(repeat('a', n * 30), 'a')",
		"levenshtein(repeat('a', n), repeat('b', n))",
	} {
		got, failures, err := mustBind(t, text, batch.Schema()).Eval(batch)
		if err != nil || got.IsNull(0) || len(failures) != 1 || failures[0].Row != 1 || !errors.Is(failures[0].Err, ErrUnsupported) {
			t.Errorf("%s: failed rows %v, error %v", text, failures, err)
		}
	}
}

func TestAPatternFromAColumnFailsOnlyItsRow(t *testing.T) {
	batch := batchOf(t, `[{"p": "b+"}, {"p": "("}, {"p": "\\<a"}, {"p": "a"}]`, arrow.Field{Name: "p", Type: typeText})
	got, failures, err := mustBind(t, "regexp_replace('abb', p, '#')", batch.Schema()).Eval(batch)
	if err != nil || got.String() != `["a#" (null) (null) "#bb"]` || len(failures) != 2 {
		t.Fatalf("got %v, %v, %v", got, failures, err)
	}
	if errors.Is(failures[0].Err, ErrUnsupported) || !errors.Is(failures[1].Err, ErrUnsupported) {
		t.Errorf("only the second failure is ours alone: %v", failures)
	}
}

func TestAnUnprovenPatternBlocksItsColumn(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{{Name: "s", Type: typeText}}, nil)
	for text, construct := range map[string]string{
		`regexp_like(s, '\<a')`:            "word boundary",
		`regexp_replace(s, '(a*)*', '')`:   "can be empty",
		`regexp_count(s, '^a', 1, 'mR')`:   "flags m and R",
		`regexp_match(s, '\p{scx=Greek}')`: "scx=Greek",
	} {
		if _, err := Bind(text, schema); !errors.Is(err, ErrUnsupported) || !strings.Contains(err.Error(), construct) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestANumberMakesRegexpReplaceGiveLargeText(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{{Name: "s", Type: typeText}}, nil)
	for text, want := range map[string]arrow.DataType{
		"regexp_replace(s, 'a', '1')": typeText,
		"regexp_replace(s, 'a', 1)":   typeLargeText,
		"replace(s, 'a', '1')":        typeText,
	} {
		if got := mustBind(t, text, schema).Type(); !same(got, want) {
			t.Errorf("%s is %s, want %s", text, got, want)
		}
	}
}
