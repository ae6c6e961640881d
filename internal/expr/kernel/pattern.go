package kernel

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/charset"
)

// Like matches the first argument against the LIKE pattern in the second.
func Like(ignoreCase bool) Func {
	return func(c *Call) arrow.Array {
		subjects, patterns := readText(c.Args[0]), readText(c.Args[1])
		var (
			compiled string
			matches  func(string) bool
		)
		return build(c.strict(), func(row int) (bool, error) {
			if pattern := patterns.at(row); matches == nil || pattern != compiled {
				compiled, matches = pattern, compileLike(pattern, ignoreCase)
			}
			return matches(subjects.at(row)), nil
		})
	}
}

// The wildcards of a parsed LIKE pattern.
const (
	anyRune rune = -1 - iota
	anyRunes
)

func compileLike(pattern string, ignoreCase bool) func(string) bool {
	if core := strings.Trim(pattern, "%"); !ignoreCase && !strings.ContainsAny(core, `%_\`) {
		switch open, openEnd := strings.HasPrefix(pattern, "%"), strings.HasSuffix(pattern, "%"); {
		case open && openEnd:
			return func(s string) bool { return strings.Contains(s, core) }
		case open:
			return func(s string) bool { return strings.HasSuffix(s, core) }
		case openEnd:
			return func(s string) bool { return strings.HasPrefix(s, core) }
		}
	}
	var parts []rune
	escaped := false
	for i, r := range pattern {
		switch {
		case escaped:
			escaped = false
		case r == '\\' && i+1 < len(pattern):
			escaped = true
			continue
		case r == '_':
			r = anyRune
		case r == '%':
			r = anyRunes
		}
		parts = append(parts, r)
	}
	return func(s string) bool { return matchLike(parts, s, ignoreCase) }
}

// matchLike backtracks only to the latest %, which is enough: an earlier one
// cannot make room that the latest could not.
func matchLike(parts []rune, s string, ignoreCase bool) bool {
	next, retryPart, retryText := 0, -1, ""
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case next < len(parts) && parts[next] == anyRunes:
			next++
			retryPart, retryText = next, s
		case next < len(parts) && (parts[next] == anyRune || parts[next] == r || ignoreCase && foldsTo(parts[next], r)):
			next, s = next+1, s[size:]
		case retryPart < 0:
			return false
		default:
			_, size = utf8.DecodeRuneInString(retryText)
			retryText = retryText[size:]
			next, s = retryPart, retryText
		}
	}
	for next < len(parts) && parts[next] == anyRunes {
		next++
	}
	return next == len(parts)
}

func foldsTo(a, b rune) bool {
	if a < utf8.RuneSelf && b < utf8.RuneSelf {
		return a^b == 0x20 && 'a' <= a|b && a|b <= 'z'
	}
	return slices.Contains(charset.Orbit(a), b)
}
