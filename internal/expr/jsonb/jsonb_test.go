package jsonb

import (
	"errors"
	"strings"
	"testing"
)

// Agreement with LanceDB is tested in package expr. These are the cases that it cannot judge.

func mustParse(t testing.TB, text string) Value {
	t.Helper()
	v, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestParseRefusesWhatLanceDBReadsDifferently(t *testing.T) {
	deep := strings.Repeat("[", MaxDepth+1) + strings.Repeat("]", MaxDepth+1)
	for _, text := range []string{"", "{a: 1}", "[1,]", "NaN", "01", `"\ud800"`, `"\udc00\ud800"`, `"\ud800\u0041"`, deep} {
		if _, err := Parse(text); !errors.Is(err, errNotStandard) {
			t.Errorf("%.20s: got %v", text, err)
		}
	}
	if _, err := Parse(`[{"a": 1, "\u0061": 2}]`); !errors.Is(err, ErrDuplicateKey) {
		t.Errorf("got %v", err)
	}
}

func TestOpenRefusesDamage(t *testing.T) {
	whole := string(mustParse(t, `{"a": [1, "é", {"b": null}], "c": -2.5}`).AppendDocument(nil))
	damaged := []string{whole + "\x00", `{"a":1}`, "\x9f\xff\xff\xff", "\x20\x00\x00\x00\x20\x00\x00\x01\x70"}
	for end := range len(whole) {
		damaged = append(damaged, whole[:end])
	}
	for _, document := range damaged {
		if _, err := Open(document); err == nil {
			t.Errorf("opened %q", document)
		}
	}
}

func TestPathsThatAreRefused(t *testing.T) {
	for _, text := range []string{"$.a + 1", "$.a?(@ > 1.5)", "$[", `$.""`, "$.a-b", "@.a", "$?(-1 < @)", strings.Repeat("(", 1<<20)} {
		if _, err := ParsePath(text); err == nil {
			t.Errorf("accepted %.20s", text)
		}
	}
}

// LanceDB runs out of memory on these.
func TestRangesThatEndBeforeTheArray(t *testing.T) {
	for text, document := range map[string]string{"$[0 to 1]": "[]", "$[0 to last - 3]": "[1]"} {
		path, _ := ParsePath(text)
		if found, err := path.Select(mustParse(t, document)); len(found) > 0 || err != nil {
			t.Errorf("%s: got %v, %v", text, found, err)
		}
	}
}

func TestSelectingIsBounded(t *testing.T) {
	document := mustParse(t, strings.Repeat("[", 100)+strings.Repeat("]", 100))
	for _, text := range []string{
		"$" + strings.Repeat(".**", 20),
		"$" + strings.Repeat("[0,0,0,0]", 50),
		"$" + strings.Repeat(".**?(exists($", 20) + strings.Repeat("))", 20),
	} {
		path, err := ParsePath(text)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := path.Select(document); !errors.Is(err, errTooMuch) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func FuzzSelect(f *testing.F) {
	f.Add(mustParse(f, `{"a": [1, "é\n", {"b": null}], "c": -2.5e-7}`).AppendDocument(nil), `$.a[0 to last]?(@ != 1 || exists(@.b))`)
	f.Add(mustParse(f, `18446744073709551615`).AppendDocument(nil), `$.** > -1`)
	f.Fuzz(func(t *testing.T, document []byte, text string) {
		root, err := Open(string(document))
		path, pathErr := ParsePath(text)
		if err != nil || pathErr != nil {
			return
		}
		found, _ := path.Select(root)
		for _, v := range found {
			again, err := Open(string(v.AppendDocument(nil)))
			if err != nil || again != v {
				t.Errorf("%s reopens as %s, %v", v.AppendJSON(nil), again.AppendJSON(nil), err)
			}
			if _, err := Parse(string(v.AppendJSON(nil))); errors.Is(err, errNotStandard) {
				t.Errorf("%s is not JSON", v.AppendJSON(nil))
			}
		}
	})
}
