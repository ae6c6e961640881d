package expr

import (
	"errors"
	"testing"
)

func TestAmbiguousUsesOfAJSONColumnAreRefused(t *testing.T) {
	schema := readInput(t, "testdata/input.arrow").Schema()
	for _, text := range []string{"j", "md5(j)", "j = jb", "coalesce(j, jb)", "struct(j)", "encode(j, 'hex')", "json_extract(jb, '$.a + 1')"} {
		if _, err := Bind(text, schema); !errors.Is(err, ErrUnsupported) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

// LanceDB computes this neither in a refresh nor in a query.
func TestAJSONColumnIsTextAndJSONBInOneExpression(t *testing.T) {
	input := readInput(t, "testdata/input.arrow").NewSlice(0, 1)
	got, failures, err := mustBind(t, "concat(json_get_string(j, 'name'), substr(CAST(j AS STRING), 1, 7))", input.Schema()).Eval(input)
	if err != nil || len(failures) > 0 || got.ValueStr(0) != `Ada{"addr"` {
		t.Errorf("got %v, %v, %v", got, failures, err)
	}
}

func TestBytesThatAreNotJSONBFailTheirRow(t *testing.T) {
	input := readInput(t, "testdata/input.arrow").NewSlice(0, 1)
	_, failures, err := mustBind(t, "json_extract(arrow_cast(sjson, 'LargeBinary'), '$')", input.Schema()).Eval(input)
	if err != nil || len(failures) != 1 || !errors.Is(failures[0].Err, ErrUnsupported) {
		t.Errorf("got %v, %v", failures, err)
	}
}
