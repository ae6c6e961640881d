// Package regex matches patterns in the syntax, and with the results, of Rust's
// regex crate as LanceDB has it.
//
// A pattern is parsed here and written out again for Go's regexp with every
// flag applied and every class spelt out, so that nothing rests on Go's Unicode
// tables or its reading of an escape. What Go cannot match as Rust does is
// refused by name. Patterns without alternatives also get a faster matcher.
package regex

import (
	"errors"
	"strings"
)

// Error is the refusal of a pattern.
type Error struct {
	Construct string
	// Unsupported is set unless Rust refuses the pattern too.
	Unsupported bool
}

func (e *Error) Error() string { return "a regular expression with " + e.Construct }

// maxOffsets bounds the memory for the matches in one text.
const maxOffsets = 1 << 22

// ErrTooManyMatches refuses a text whose matches would take too much memory.
var ErrTooManyMatches = errors.New("millions of matches of a regular expression in one value")

// Regexp is a compiled pattern. It is safe for concurrent use.
type Regexp struct {
	tree     *node
	groups   int
	names    map[string]int
	unplaced string
	general  *translation
	simple   *chain // nil if the pattern is not simple
}

// Compile returns the pattern's matcher, or an *Error.
func Compile(pattern string) (*Regexp, error) {
	p, tree, err := parse(pattern)
	if err != nil {
		return nil, err
	}
	general, err := translate(tree)
	if err != nil {
		return nil, err
	}
	return &Regexp{tree, p.groups, p.names, p.unplaced, general, newChain(tree, p.groups)}, nil
}

// CanLocate returns an *Error if only Searcher.Matches is sure to agree with Rust.
func (re *Regexp) CanLocate() error {
	if re.unplaced != "" {
		return &Error{Construct: re.unplaced, Unsupported: true}
	}
	return nil
}

// Groups returns the number of capturing groups.
func (re *Regexp) Groups() int { return re.groups }

// Match holds the start and end of a match and then of each group, in bytes.
// A group that took no part has -1.
type Match []int

// Group returns the text of a group, where 0 is the whole match, and whether it took part.
func (m Match) Group(s string, index int) (string, bool) {
	if index >= len(m)/2 || m[2*index] < 0 {
		return "", false
	}
	return s[m[2*index]:m[2*index+1]], true
}

// Searcher keeps the memory that searches reuse. It is for one goroutine.
type Searcher struct {
	walk    walk
	matches []Match
}

// Matches reports whether re matches anywhere in s.
func (sr *Searcher) Matches(re *Regexp, s string) bool {
	if re.simple != nil && sr.walk.run(re.simple, s, 1) {
		return len(sr.walk.found) > 0
	}
	return re.general.matches(s)
}

// Find returns the first limit matches, or all if limit is negative. They do
// not overlap, and none is empty at the end of another. They are valid until the next search.
func (sr *Searcher) Find(re *Regexp, s string, limit int) ([]Match, error) {
	width := 2 * (re.groups + 1)
	most := maxOffsets / width
	if limit < 0 || limit > most {
		limit = most + 1
	}
	sr.matches = sr.matches[:0]
	if re.simple != nil && sr.walk.run(re.simple, s, limit) {
		for found := sr.walk.found; len(found) > 0; found = found[width:] {
			sr.matches = append(sr.matches, found[:width])
		}
	} else {
		for _, m := range re.general.find(s, limit) {
			sr.matches = append(sr.matches, m)
		}
	}
	if len(sr.matches) > most {
		return nil, ErrTooManyMatches
	}
	return sr.matches, nil
}

// Comparison is a test that DataFusion puts in the place of a pattern.
type Comparison struct {
	// Texts has one LIKE pattern, or else the texts that the subject may equal.
	Texts  []string
	IsLike bool
	// IsList is set for a group, which becomes an IN list however short it is.
	IsList bool
}

// Comparisons returns the tests whose OR DataFusion puts in the place of re
// after the operator ~, or nil if it keeps the pattern. They are not always its
// equal: a backslash to be matched becomes LIKE's escape.
func (re *Regexp) Comparisons(ignoreCase bool) []Comparison {
	const maxBranches = 4
	branches := flatten(opAlternate, []*node{re.tree})
	if len(branches) > maxBranches {
		return nil
	}
	all := make([]Comparison, len(branches))
	for i, branch := range branches {
		if all[i] = comparison(branch, ignoreCase); all[i].Texts == nil {
			return nil
		}
	}
	return all
}

func comparison(n *node, ignoreCase bool) (c Comparison) {
	parts, before, after := flatten(opConcat, []*node{n}), "%", "%"
	if len(parts) > 1 && parts[0].op == opTextStart {
		parts, before = parts[1:], ""
	}
	if last := len(parts) - 1; n.op == opConcat && parts[last].op == opTextEnd {
		parts, after = parts[:last], ""
	}
	whole := before+after == ""
	switch body := concat(parts); {
	case body.op == opCapture && whole && !ignoreCase:
		for _, branch := range flatten(opAlternate, body.subs) {
			if branch.op != opLiteral {
				return Comparison{}
			}
			c.Texts, c.IsList = append(c.Texts, branch.text), true
		}
	case (body.op == opLiteral || body.op == opEmpty) && !strings.ContainsAny(body.text, "%_"):
		c.Texts, c.IsLike = []string{before + body.text + after}, !whole || ignoreCase
	}
	return c
}
