package charset

import (
	_ "embed"
	"strconv"
	"strings"
	"sync"
)

//go:embed tables.txt
var tables string

// The sets behind string functions and \w.
var (
	// Word is what \w matches.
	Word = property("@word")
	// Alphanumeric is what words consist of for initcap and contains_tokens.
	Alphanumeric = property("@alphanumeric")
	// CaseIgnorable is what lower looks past to see whether Σ ends a word.
	CaseIgnorable = property("@caseignorable")
	// Cased is the letters with a case, other than those in CaseIgnorable.
	Cased = property("@cased")
)

func property(name string) func() Set { return sync.OnceValue(func() Set { return byName()[name]() }) }

// byName parses a set only when it is asked for.
var byName = sync.OnceValue(func() map[string]func() Set {
	sets := map[string]func() Set{}
	for line := range strings.Lines(tables) {
		names, members, _ := strings.Cut(line, ":")
		if line[0] == '#' || names == "@orbits" {
			continue
		}
		parse := sync.OnceValue(func() (s Set) {
			for _, ends := range codePoints(members) {
				s = append(s, Range{ends[0], ends[len(ends)-1]})
			}
			return s
		})
		for name := range strings.FieldsSeq(names) {
			sets[name] = parse
		}
	}
	return sets
})

// codePoints reads groups such as "41-5a 5f".
func codePoints(text string) (groups [][]rune) {
	for field := range strings.FieldsSeq(text) {
		var group []rune
		for digits := range strings.SplitSeq(field, "-") {
			c, err := strconv.ParseInt(digits, 16, 32)
			if err != nil {
				panic("charset: tables.txt: " + err.Error())
			}
			group = append(group, rune(c))
		}
		groups = append(groups, group)
	}
	return groups
}

// Named returns a binary property ("alphabetic"), a general category ("gc=lu")
// or a script ("sc=greek"). Names are in lower case, without separators.
func Named(name string) (Set, bool) {
	if parse := byName()[name]; parse != nil && name[0] != '@' {
		return parse(), true
	}
	return nil, false
}

var orbits = sync.OnceValue(func() map[rune][]rune {
	_, rest, _ := strings.Cut(tables, "\n@orbits:")
	line, _, _ := strings.Cut(rest, "\n")
	all := map[rune][]rune{}
	for _, orbit := range codePoints(line) {
		for _, c := range orbit {
			all[c] = orbit
		}
	}
	return all
})

var withOtherCases = sync.OnceValue(func() Set {
	var all []Range
	for c := range orbits() {
		all = append(all, Range{c, c})
	}
	return Of(all...)
})

// Orbit returns the characters that equal c when case is ignored, c among
// them, or nil if there is only c.
func Orbit(c rune) []rune { return orbits()[c] }
