package regex

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"

	"lancekeeper/internal/expr/charset"
)

// translation is a pattern compiled by Go's regexp.
//
// Go's \b knows only ASCII words. For a pattern with Unicode's, other text is
// first respelt with an ASCII stand-in for each character, and matched by the
// pattern respelt likewise.
type translation struct {
	direct   *regexp.Regexp
	respelt  *regexp.Regexp // nil without such a boundary
	alphabet *alphabet
}

func translate(tree *node) (t *translation, err error) {
	t = &translation{}
	if t.direct, err = compileGo(tree, func(set charset.Set) charset.Set { return set }); err != nil {
		return nil, err
	}
	if !tree.contains(opBoundary, opNotBoundary) {
		return t, nil
	}
	if tree.contains(opASCIIBoundary) {
		return nil, &Error{Construct: "both Unicode and ASCII word boundaries", Unsupported: true}
	}
	if t.alphabet = newAlphabet(tree); t.alphabet == nil {
		return nil, &Error{Construct: `\b or \B and more than 63 different letters and digits, or other characters`, Unsupported: true}
	}
	t.respelt, err = compileGo(tree, t.alphabet.standIns)
	return t, err
}

func compileGo(tree *node, spell func(charset.Set) charset.Set) (*regexp.Regexp, error) {
	var out strings.Builder
	writeGo(&out, tree, spell)
	compiled, err := regexp.Compile(out.String())
	if refusal, ok := errors.AsType[*syntax.Error](err); ok && refusal.Code == syntax.ErrInvalidRepeatSize {
		return nil, &Error{Construct: "more than 1000 counted repetitions", Unsupported: true}
	} else if err != nil {
		return nil, &Error{Construct: "more parts than Go can compile", Unsupported: true}
	}
	return compiled, nil
}

var goAssertions = map[op]string{
	opTextStart: `\A`, opTextEnd: `\z`, opLineStart: `(?m:^)`, opLineEnd: `(?m:$)`,
	opBoundary: `\b`, opNotBoundary: `\B`, opASCIIBoundary: `\b`,
}

func writeGo(out *strings.Builder, n *node, spell func(charset.Set) charset.Set) {
	switch n.op {
	case opLiteral:
		for _, c := range n.text {
			writeGoClass(out, spell(single(c)))
		}
		return
	case opClass:
		writeGoClass(out, spell(n.set))
		return
	case opCapture:
		out.WriteString("(")
	default:
		out.WriteString("(?:" + goAssertions[n.op])
	}
	for i, sub := range n.subs {
		if i > 0 && n.op == opAlternate {
			out.WriteString("|")
		}
		writeGo(out, sub, spell)
	}
	out.WriteString(")")
	if n.op != opRepeat {
		return
	}
	if n.max == unbounded {
		fmt.Fprintf(out, "{%d,}", n.min)
	} else {
		fmt.Fprintf(out, "{%d,%d}", n.min, n.max)
	}
	if n.lazy {
		out.WriteString("?")
	}
}

func writeGoClass(out *strings.Builder, set charset.Set) {
	if len(set) == 0 {
		out.WriteString(`[^\x00-\x{10FFFF}]`)
		return
	}
	out.WriteString("[")
	for _, r := range set {
		fmt.Fprintf(out, `\x{%x}-\x{%x}`, r.Lo, r.Hi)
	}
	out.WriteString("]")
}

func (t *translation) needsRespelling(s string) bool {
	return t.respelt != nil && utf8.RuneCountInString(s) != len(s)
}

func (t *translation) matches(s string) bool {
	if t.needsRespelling(s) {
		return t.respelt.Match(t.alphabet.respell(s))
	}
	return t.direct.MatchString(s)
}

func (t *translation) find(s string, limit int) [][]int {
	if !t.needsRespelling(s) {
		return t.direct.FindAllStringSubmatchIndex(s, limit)
	}
	found := t.respelt.FindAllSubmatchIndex(t.alphabet.respell(s), limit)
	if found == nil {
		return nil
	}
	offsets := make([]int, 0, len(s)+1)
	for offset := range s {
		offsets = append(offsets, offset)
	}
	offsets = append(offsets, len(s))
	for _, match := range found {
		for i, place := range match {
			if place >= 0 {
				match[i] = offsets[place]
			}
		}
	}
	return found
}

// alphabet gives one stand-in to all characters that a pattern cannot tell
// apart. It is a word character exactly if they are, and a line feed stays one.
type alphabet struct {
	starts  []rune // of the intervals in which no set of the pattern begins or ends
	standIn []byte // for each interval
}

// newAlphabet returns nil if ASCII has too few characters.
func newAlphabet(tree *node) *alphabet {
	sets, seen := []charset.Set{charset.Word(), single('\n')}, map[rune]bool{}
	tree.has(func(n *node) bool {
		if n.op == opClass {
			sets = append(sets, n.set)
		}
		for _, c := range n.text {
			if !seen[c] {
				sets, seen[c] = append(sets, single(c)), true
			}
		}
		return false
	})
	a := &alphabet{starts: []rune{0}}
	for _, r := range slices.Concat(sets...) {
		a.starts = append(a.starts, r.Lo, r.Hi+1)
	}
	slices.Sort(a.starts)
	a.starts = slices.Compact(a.starts)

	kinds := make([]int, len(a.starts)) // intervals of one kind are in the same sets
	for _, set := range sets {
		var split [2 * utf8.RuneSelf]int
		count := 0
		for i, start := range a.starts {
			half := 2 * kinds[i]
			if set.Has(start) {
				half++
			}
			if split[half] == 0 {
				count++
				split[half] = count
			}
			kinds[i] = split[half] - 1
		}
		if count > utf8.RuneSelf {
			return nil
		}
	}
	if !a.assign(kinds) {
		return nil
	}
	return a
}

func (a *alphabet) assign(kinds []int) bool {
	spare := map[bool][]byte{} // by whether they are word characters
	for c := range byte(utf8.RuneSelf) {
		if c != '\n' {
			spare[isASCIIWord(c)] = append(spare[isASCIIWord(c)], c)
		}
	}
	chosen := map[int]byte{kinds[a.interval('\n')]: '\n'}
	for i, start := range a.starts {
		if _, done := chosen[kinds[i]]; !done {
			word := isWord(start)
			if len(spare[word]) == 0 {
				return false
			}
			chosen[kinds[i]], spare[word] = spare[word][0], spare[word][1:]
		}
		a.standIn = append(a.standIn, chosen[kinds[i]])
	}
	return true
}

func (a *alphabet) interval(c rune) int {
	next, _ := slices.BinarySearch(a.starts, c+1)
	return next - 1
}

func (a *alphabet) standIns(set charset.Set) charset.Set {
	var ranges []charset.Range
	for _, r := range set {
		for _, c := range a.standIn[a.interval(r.Lo) : a.interval(r.Hi)+1] {
			ranges = append(ranges, single(rune(c))...)
		}
	}
	return charset.Of(ranges...)
}

func (a *alphabet) respell(s string) []byte {
	out := make([]byte, 0, len(s))
	for _, c := range s {
		out = append(out, a.standIn[a.interval(c)])
	}
	return out
}

func isASCIIWord(c byte) bool {
	return 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' || c == '_'
}

func isWord(c rune) bool {
	if c < utf8.RuneSelf {
		return isASCIIWord(byte(c))
	}
	return charset.Word().Has(c)
}
