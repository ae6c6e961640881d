package regex

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"lancekeeper/internal/judge"
)

var (
	seed     = flag.Uint64("seed", 1, "seed of the random patterns")
	patterns = flag.Int("patterns", 600, "number of random patterns")
)

type generator struct{ *rand.Rand }

func newGenerator() generator { return generator{rand.New(rand.NewPCG(*seed, 0))} }

func (g generator) pick(choices string) string {
	all := strings.Split(choices, " ")
	return strings.ReplaceAll(all[g.IntN(len(all))], "␣", " ")
}

func (g generator) several(most int, one func() string) (s string) {
	for range g.IntN(most + 1) {
		s += one()
	}
	return s
}

func (g generator) text() string {
	return g.several(9, func() string {
		return g.pick("a a a b b ab A B k K \u212a é É ß ſ 1 ٣ _ - ␣ ␣ \n \r . ] 日 😀 \u0301 \u1c89 #")
	})
}

func (g generator) class() string {
	return "[" + g.pick("   ^ ] - ^]") + g.several(2, g.member) + g.member() + g.pick("    -") + "]"
}

func (g generator) member() string {
	if g.IntN(12) == 0 {
		return g.class()
	}
	return g.pick(`a b k a-z A-b é-日 \d \w \S \W \pL \P{Lu} [:alpha:] [:^lower:] [:punct:] && -- ~~ \- \n . ␣ ^ \x41-\x{5a} 0-9`)
}

func (g generator) atom(depth int) string {
	switch n := g.IntN(20); {
	case n < 7:
		return g.pick(`a a a b b ab A k é ß 1 _ - ␣ \n \. 日 \x{1c8a} \u0061 \#`)
	case n < 11:
		return g.pick(`. . \w \w \W \d \D \s \S \pL \p{Ll} \P{Lu} \p{Han} \p{sc=Latin} \p{Is_Alphabetic} \p{gc:Mn} \p{Emoji}`)
	case n < 13:
		return g.class()
	case n < 15:
		return g.pick(`^ $ \b \b \B \A \z (?-u:\b) (?-u:\w) (?i-u:k)`)
	case depth == 0:
		return "b"
	}
	return g.pick(`( ( ( (?: (?: (?i: (?-i: (?U: (?s: (?P<v> (?<w.1>`) + g.alternatives(depth-1) + ")"
}

func (g generator) alternatives(depth int) string {
	item := func() string {
		if g.IntN(25) == 0 {
			return g.pick("(?i) (?m) (?x) (?s) (?U) (?-i) (?R)")
		}
		return g.atom(depth) + g.pick("           * + + ? ? *? +? ?? {2} {1,2} {0,2}? {2,} {0} {␣1,␣3}")
	}
	start := g.pick("     a? a* \\w+ a+?")
	s := start + item() + g.several(2, item)
	for g.IntN(4) == 0 {
		s += "|" + start + g.several(2, item)
	}
	return s
}

// pattern is mostly well formed.
func (g generator) pattern() string {
	s := []rune(g.pick("     (?i) (?m) (?s) (?x) (?im) (?U)") + g.alternatives(2))
	if g.IntN(6) == 0 {
		s = slices.Insert(s, g.IntN(len(s)+1), []rune(g.pick(`( ) [ ] { } \ ? * - , # ␣ : ^ = < 1`))...)
	}
	return string(s)
}

func replace(re *Regexp, s, replacement string, limit int) (string, error) {
	matches, err := new(Searcher).Find(re, s, limit)
	var out []byte
	copied, template := 0, re.Template(replacement)
	for _, m := range matches {
		out, copied = template.Append(append(out, s[copied:m[0]]...), s, m, 1<<20), m[1]
	}
	return string(out) + s[copied:], err
}

const replaceInLanceDB = `
import json, sys, lancedb, pyarrow as pa
texts, cases = json.load(open(sys.argv[1]))
table = lancedb.connect("memory://").create_table("t", pa.table({"s": texts}))
def answer(cases):
    columns = {}
    for i, (pattern, replacement) in enumerate(cases):
        columns[f"r{i}"] = f"regexp_replace(s, '{pattern}', '{replacement}', 'g')"
        columns[f"m{i}"] = f"regexp_match(s, '{pattern}') IS NOT NULL"
    try:
        out = table.search().select(columns).limit(None).to_arrow()
    except (ValueError, RuntimeError, OSError):
        return [None] if len(cases) == 1 else answer(cases[:len(cases) // 2]) + answer(cases[len(cases) // 2:])
    return [{"Replaced": out[f"r{i}"].to_pylist(), "Matched": out[f"m{i}"].to_pylist()} for i in range(len(cases))]
print(json.dumps([a for i in range(0, len(cases), 4) for a in answer(cases[i:i + 4])]))
`

func TestRandomPatternsAgainstLanceDB(t *testing.T) {
	g := newGenerator()
	texts, cases := []string{""}, [][2]string{}
	for range 60 {
		texts = append(texts, g.text())
	}
	for range *patterns {
		odd := g.several(3, func() string { return g.pick(`$ $$ $1x ${1}x \1 \\2 \ ${v} $v ${w.1} ${ } ${+1} $01 \٣ ${} é`) })
		cases = append(cases, [2]string{g.pattern(), "<$0|$1|$2|$3>" + odd})
	}
	input, _ := json.Marshal([]any{texts, cases})
	path := filepath.Join(t.TempDir(), "cases.json")
	if err := os.WriteFile(path, input, 0o600); err != nil {
		t.Fatal(err)
	}
	var answers []*struct {
		Replaced []string
		Matched  []bool
	}
	if err := json.Unmarshal([]byte(judge.Run(t, judge.LanceDB40, replaceInLanceDB, path)), &answers); err != nil {
		t.Fatal(err)
	}
	compared := 0
	for i, want := range answers {
		pattern, replacement := cases[i][0], cases[i][1]
		re, err := Compile(pattern)
		if refusal, ok := errors.AsType[*Error](err); ok && refusal.Unsupported {
			continue
		}
		if (err != nil) != (want == nil) {
			t.Errorf("%s: error %v, but LanceDB compiles it: %t", pattern, err, want != nil)
		}
		if err != nil || want == nil {
			continue
		}
		compared++
		for row, s := range texts {
			matched := new(Searcher).Matches(re, s)
			replaced, err := replace(re, s, replacement, -1)
			if matched != want.Matched[row] || re.CanLocate() == nil && (err != nil || replaced != want.Replaced[row]) {
				t.Errorf("%s by %s in %q: %t %q %v, want %t %q", pattern, replacement, s, matched, replaced, err, want.Matched[row], want.Replaced[row])
				break
			}
		}
	}
	if t.Logf("compared %d patterns", compared); compared < len(cases)/2 {
		t.Error("too few patterns compile")
	}
}

// checkChain reports whether the pattern is simple.
func checkChain(t *testing.T, pattern string, texts ...string) bool {
	re, err := Compile(pattern)
	if err != nil || re.simple == nil || re.CanLocate() != nil {
		return false
	}
	for _, s := range texts {
		var w walk
		if want := slices.Concat(re.general.find(s, -1)...); w.run(re.simple, s, len(s)+1) && !slices.Equal(w.found, want) {
			t.Errorf("%s in %q: the chain finds %v, Go's regexp %v", pattern, s, w.found, want)
		}
	}
	checkReplacing(t, pattern, re, texts)
	return true
}

// checkReplacing puts the texts between others, as in a slice of an array.
func checkReplacing(t *testing.T, pattern string, re *Regexp, texts []string) {
	const replacement, neighbour = "<$0|$1>", "a 1"
	data, offsets := neighbour+strings.Join(texts, "")+neighbour, []int32{int32(len(neighbour))}
	for i, s := range texts {
		offsets = append(offsets, offsets[i]+int32(len(s)))
	}
	for _, limit := range []int{1, -1} {
		out, ends, ok := ReplaceInEach(re, re.Template(replacement), limit, data, offsets, 1<<20)
		for i := 0; ok && i < len(texts); i++ {
			if want, _ := replace(re, texts[i], replacement, limit); string(out[ends[i]:ends[i+1]]) != want {
				t.Errorf("%s in %q, limit %d: got %q, want %q", pattern, texts[i], limit, out[ends[i]:ends[i+1]], want)
			}
		}
	}
}

func TestReplacingInEachKeepsToItsRoom(t *testing.T) {
	re, err := Compile(`[0-9]+`)
	if err != nil {
		t.Fatal(err)
	}
	const want = "a<>b<><>cd"
	for most := range len(want) + 1 {
		out, _, ok := ReplaceInEach(re, re.Template("<>"), -1, "a1b23cd", []int32{0, 4, 7}, most)
		if ok != (most == len(want)) || ok && string(out) != want {
			t.Errorf("within %d bytes: %q, %t", most, out, ok)
		}
	}
}

func TestChainsFindWhatGoFinds(t *testing.T) {
	g := newGenerator()
	texts := make([]string, 40)
	for i := range texts {
		texts[i] = g.text()
	}
	for simple := 0; simple < 1000 && !t.Failed(); {
		if checkChain(t, g.pattern(), texts...) {
			simple++
		}
	}
	for _, common := range []string{`[0-9]+`, `\s+`, `[^a-z]`, `^\s+`, `(\w+) (\w+)`, `\bw`, `(?i)ab`, `://([^/:]+)`, ``} {
		if !checkChain(t, common, texts...) {
			t.Errorf("%s has no chain", common)
		}
	}
}

func FuzzPattern(f *testing.F) {
	g := newGenerator()
	for range 20 {
		f.Add(g.pattern(), g.text())
	}
	f.Fuzz(func(t *testing.T, pattern, s string) {
		checkChain(t, strings.ToValidUTF8(pattern, "?"), strings.ToValidUTF8(s, "?"))
	})
}

func TestAChainGivesUpOnHeavyBacktracking(t *testing.T) {
	re, err := Compile(`a.*a.*a.*a.*!`)
	if err != nil {
		t.Fatal(err)
	}
	s := strings.Repeat("a", 5000) + "\naaaa!"
	if new(walk).run(re.simple, s, 1) {
		t.Error("the chain did not give up")
	}
	if got, err := new(Searcher).Find(re, s, -1); err != nil || fmt.Sprint(got) != "[[5001 5006]]" {
		t.Errorf("found %v, %v", got, err)
	}
}

func TestRefusalsNameTheConstruct(t *testing.T) {
	var manyLetters []rune
	for c := range rune(70) {
		manyLetters = append(manyLetters, '一'+c)
	}
	for pattern, want := range map[string]string{
		`\<a`: "one-sided word boundary", `a\b{end}`: "one-sided word boundary", `(?mR)^a`: "flags m and R",
		`a{1001}`: "1000 counted repetitions", `\w{255}`: "so large", `\p{Age=6.0}`: `\p{Age=6.0}`, `(?-u)\B`: "flag u",
		`(a*)*`: "can be empty", `(a){0}`: "{0} times", `\b` + string(manyLetters): "more than 63", strings.Repeat("(", 100): "nesting",
	} {
		re, err := Compile(pattern)
		if err == nil {
			err = re.CanLocate()
		}
		if refusal, ok := errors.AsType[*Error](err); !ok || !refusal.Unsupported || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want it unsupported for %q", pattern, err, want)
		}
	}
}

func BenchmarkFind(b *testing.B) {
	const s = "Order 12345 shipped to 42 Wallaby Way on 2024-01-15"
	for _, pattern := range []string{`[0-9]+`, `\s+`, `(\w+) (\w+)`} {
		re, err := Compile(pattern)
		if err != nil {
			b.Fatal(err)
		}
		general := *re
		general.simple = nil
		for name, re := range map[string]*Regexp{"chain": re, "general": &general} {
			b.Run(pattern+"/"+name, func(b *testing.B) {
				var searcher Searcher
				for b.Loop() {
					if _, err := searcher.Find(re, s, -1); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
