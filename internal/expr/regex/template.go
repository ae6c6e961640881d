package regex

import (
	"strconv"
	"strings"
	"sync"
)

// Template is the replacement of regexp_replace, with its references resolved for one pattern.
type Template []piece

// piece is some text and then a group.
type piece struct {
	text  string
	group int // or noGroup
}

const noGroup = -1

var backslashReference = sync.OnceValue(func() *Regexp {
	re, _ := Compile(`\\{1,2}(\d+)`)
	return re
})

// DollarSyntax rewrites the references \1 and \\1 as ${1}, which DataFusion
// does before Rust sees a replacement: so $\1 becomes the plain text ${1}.
func DollarSyntax(replacement string) string {
	if !strings.Contains(replacement, `\`) {
		return replacement
	}
	return backslashReference().general.direct.ReplaceAllString(replacement, "$${${1}}")
}

// Template parses a replacement. $$ is a dollar. $name, which takes all the
// letters, digits and underscores that follow, and ${name} are a group by name
// or number, or nothing if there is none. Any other dollar stands for itself.
func (re *Regexp) Template(replacement string) Template {
	var t Template
	for rest := DollarSyntax(replacement); rest != ""; {
		text, after, found := strings.Cut(rest, "$")
		group := noGroup
		if name, tail, ok := cutReference(after); ok {
			group, after = re.groupNamed(name), tail
		} else if found {
			text, after = rest[:len(text)+1], strings.TrimPrefix(after, "$")
		}
		t, rest = append(t, piece{text, group}), after
	}
	return t
}

func cutReference(s string) (name, rest string, ok bool) {
	if braced, ok := strings.CutPrefix(s, "{"); ok {
		return strings.Cut(braced, "}")
	}
	end := 0
	for end < len(s) && isASCIIWord(s[end]) {
		end++
	}
	return s[:end], s[end:], end > 0
}

func (re *Regexp) groupNamed(name string) int {
	if number, err := strconv.ParseUint(strings.TrimPrefix(name, "+"), 10, 31); err == nil {
		return int(number)
	}
	if index, ok := re.names[name]; ok {
		return index
	}
	return noGroup
}

// Append appends the replacement for a match in s. It stops once dst is longer than limit.
func (t Template) Append(dst []byte, s string, m Match, limit int) []byte {
	for _, p := range t {
		if len(dst) > limit {
			break
		}
		dst = append(dst, p.text...)
		if p.group != noGroup {
			text, _ := m.Group(s, p.group)
			dst = append(dst, text...)
		}
	}
	return dst
}
