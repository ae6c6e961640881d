package expr

import (
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// form is a line of testdata/forms/<family>.txt, such as "#N = round(#N, #K)":
// a kind, and a text of that kind with holes for others. Lines that start with
// "--" are comments. A kind that starts with "#_" is no expression by itself.
type form struct{ family, kind, text string }

var kindName = regexp.MustCompile(`#_?[A-Z][A-Za-z0-9_]*`)

// grammar generates random expressions from forms.
type grammar struct {
	rng *rand.Rand
	// favoured is the family that gives every root and half of the other forms, if set.
	favoured string
	roots    []form
	// By kind: the forms without holes, and those with.
	leaves, branches map[string][]form
}

func readForms(t *testing.T) (forms []form) {
	paths, _ := filepath.Glob("testdata/forms/*.txt")
	for _, path := range paths {
		for _, line := range readLines(t, path) {
			kind, text, ok := strings.Cut(line, " = ")
			if kind = strings.TrimSpace(kind); !ok || kindName.FindString(kind) != kind {
				t.Fatalf("%s: %q is not a form", path, line)
			}
			forms = append(forms, form{strings.TrimSuffix(filepath.Base(path), ".txt"), kind, text})
		}
	}
	return forms
}

// readLines leaves out comments and blank lines.
func readLines(t *testing.T, path string) (lines []string) {
	for line := range strings.Lines(string(readFile(t, path))) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "--") {
			lines = append(lines, line)
		}
	}
	return lines
}

func newGrammar(t *testing.T, seed uint64, favoured string) *grammar {
	g := &grammar{rng: rand.New(rand.NewPCG(seed, 0)), favoured: favoured, leaves: map[string][]form{}, branches: map[string][]form{}}
	forms, defined := readForms(t), map[string]bool{}
	for _, f := range forms {
		defined[f.kind] = true
	}
	for _, f := range forms {
		holes := kindName.FindAllString(f.text, -1)
		for _, kind := range holes {
			if !defined[kind] {
				t.Fatalf("%s.txt: no form gives the %s of %q", f.family, kind, f.text)
			}
		}
		if len(holes) > 0 && !strings.HasPrefix(f.kind, "#_") && (favoured == "" || f.family == favoured) {
			g.roots = append(g.roots, f)
		}
		switch {
		case callsLibm.MatchString(f.text): // only as a root: what is computed from it could magnify its last digit
		case len(holes) == 0:
			g.leaves[f.kind] = append(g.leaves[f.kind], f)
		default:
			g.branches[f.kind] = append(g.branches[f.kind], f)
		}
	}
	if len(g.roots) == 0 {
		t.Fatalf("testdata/forms/%s.txt has no form with a hole", favoured)
	}
	return g
}

func (g *grammar) expression() string {
	text := g.fill(g.roots[g.rng.IntN(len(g.roots))], 3)
	if g.rng.IntN(4) == 0 {
		return "coalesce(" + text + ")" // the same text means something else inside a call
	}
	return text
}

func (g *grammar) fill(f form, depth int) string {
	return kindName.ReplaceAllStringFunc(f.text, func(kind string) string {
		below := max(0, g.rng.IntN(depth+1)-1)
		forms := g.leaves[kind]
		if len(forms) == 0 || below > 0 && len(g.branches[kind]) > 0 {
			forms = g.branches[kind]
		}
		return g.fill(g.pick(forms), below)
	})
}

func (g *grammar) pick(forms []form) form {
	var favoured []form
	for _, f := range forms {
		if f.family == g.favoured {
			favoured = append(favoured, f)
		}
	}
	if len(favoured) > 0 && g.rng.IntN(2) == 0 {
		forms = favoured
	}
	return forms[g.rng.IntN(len(forms))]
}
