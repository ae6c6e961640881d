package syntax

import (
	"strings"
	"testing"
)

// shape writes a tree with every node in parentheses.
func shape(n *Node) string {
	if n == nil {
		return "-"
	}
	if len(n.Args) == 0 {
		return n.Text
	}
	parts := []string{n.Text + n.Type.Name}
	for _, arg := range n.Args {
		parts = append(parts, shape(arg))
	}
	return "(" + strings.TrimSpace(strings.Join(parts, " ")) + ")"
}

var shapes = map[string]string{
	"a + b * c || d":                      "(+ a (|| (* b c) d))",
	"NOT a = b IS NULL AND c":             "(AND (NOT (NULL (= a b))) c)",
	"a * b AT TIME ZONE 'z'":              "(* a (AT TIME ZONE b z))",
	"a = b @> c":                          "(@> (= a b) c)",
	"-INTERVAL '1 day' + INTERVAL 2 hour": "(+ (interval -1 day) (interval 2 HOUR))",
	"l[1:n + 1:2][3].top":                 "(top ((array_slice l 1 (+ n 1) 2) 3))",
	"x = ANY(l)":                          "(array_has l x)",
	"extract(dow FROM d)":                 "(date_part DOW d)",
	"overlay(s PLACING t FROM 1 FOR 2)":   "(overlay s t 1 2)",
	"substring(s FOR 2)":                  "(substr s 1 2)",
	"'{}'::jsonb":                         "(jsonb literal {})",
	"CAST(l AS ARRAY<ARRAY<INT>>)":        "(CASTARRAY l)",
	"date(d) < DECIMAL(3,2) '1'":          "(< (date d) (CASTDECIMAL 1))",
	"CASE WHEN user THEN 1 END, b":        "(CASE - user 1 -)",
}

func TestShapes(t *testing.T) {
	for text, want := range shapes {
		if tree, err := Parse(text); err != nil || shape(tree) != want {
			t.Errorf("%s: got %s, %v, want %s", text, shape(tree), err, want)
		}
	}
}

func TestNestingStopsWhereLanceDBStops(t *testing.T) {
	for depth, accepted := range map[int]bool{47: true, 48: false} {
		if _, err := Parse(strings.Repeat("abs(", depth) + "n" + strings.Repeat(")", depth)); (err == nil) != accepted {
			t.Errorf("%d calls deep: %v", depth, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range shapes {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		switch tree, err := Parse(text); {
		case (tree == nil) == (err == nil):
			t.Fatalf("got %v and %v", tree, err)
		case err != nil && (err.Pos < 0 || err.Pos > len(text)):
			t.Fatalf("%v at byte %d", err, err.Pos)
		case err == nil && tree.depth > MaxDepth:
			t.Fatalf("a tree %d deep", tree.depth)
		}
	})
}
