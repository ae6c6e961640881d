package kernel

import (
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/expr/charset"
)

// Lower applies the full lower-case mappings of Unicode 17.
func Lower(c *Call) arrow.Array { return changeCase(c, 'A', appendLower) }

// Upper applies the full upper-case mappings of Unicode 17.
func Upper(c *Call) arrow.Array { return changeCase(c, 'a', appendUpper) }

// changeCase flips the ASCII alphabet that starts at first, and leaves other text to general.
func changeCase(c *Call, first byte, general func([]byte, string) ([]byte, error)) arrow.Array {
	in := readText(Spread(c.Args[0], c.Rows))
	if all := in.all(); isASCII(all) {
		return c.strict().finish(nil, in.rebasedOffsets(), appendFlipped(nil, all, first))
	}
	return buildText(c.strict(), func(dst []byte, row int) ([]byte, error) {
		s := in.at(row)
		if isASCII(s) {
			return appendFlipped(dst, s, first), nil
		}
		return general(dst, s)
	})
}

// Bytes views s as bytes, which must not be modified.
func Bytes(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

func isASCII(s string) bool { return arrays.IsASCII(Bytes(s)) }

func appendFlipped(dst []byte, s string, first byte) []byte {
	dst = append(dst, s...)
	arrays.FlipCase(dst[len(dst)-len(s):], first)
	return dst
}

// recentPairs are the runs of case pairs that Unicode 16 and 17 added; Go's tables stop at 15.
var recentPairs = []struct{ upper, lower, count rune }{
	{0x1C89, 0x1C8A, 1}, {0xA7CB, 0x0264, 1}, {0xA7CC, 0xA7CD, 1}, {0xA7CE, 0xA7CF, 1},
	{0xA7D2, 0xA7D3, 1}, {0xA7D4, 0xA7D5, 1}, {0xA7DA, 0xA7DB, 1}, {0xA7DC, 0x019B, 1},
	{0x10D50, 0x10D70, 22}, {0x16EA0, 0x16EBB, 25},
}

// specialCases holds the mappings that unicode.ToLower and unicode.ToUpper lack.
var specialCases = sync.OnceValues(func() (lower, upper map[rune]string) {
	lower, upper = map[rune]string{'İ': "i\u0307"}, map[rune]string{}
	full := cases.Upper(language.Und)
	for r := rune(utf8.RuneSelf); r <= 0xFFFF; r++ {
		if unicode.In(r, unicode.Ll, unicode.Lt) {
			if s := full.String(string(r)); utf8.RuneCountInString(s) > 1 {
				upper[r] = s
			}
		}
	}
	for _, pair := range recentPairs {
		for i := range pair.count {
			lower[pair.upper+i], upper[pair.lower+i] = string(pair.lower+i), string(pair.upper+i)
		}
	}
	return lower, upper
})

func appendMapped(dst []byte, r rune, special map[rune]string, simple func(rune) rune) []byte {
	if r >= utf8.RuneSelf {
		if s, ok := special[r]; ok {
			return append(dst, s...)
		}
	}
	return utf8.AppendRune(dst, simple(r))
}

func appendUpper(dst []byte, s string) ([]byte, error) {
	_, special := specialCases()
	for _, r := range s {
		dst = appendMapped(dst, r, special, unicode.ToUpper)
	}
	return dst, nil
}

func appendLower(dst []byte, s string) ([]byte, error) {
	special, _ := specialCases()
	for i, r := range s {
		if r == 'Σ' && endsWord(s[:i], s[i+len("Σ"):]) {
			r = 'ς'
		}
		dst = appendMapped(dst, r, special, unicode.ToLower)
	}
	return dst, nil
}

// endsWord reports whether a letter between two texts is the last of several.
func endsWord(before, after string) bool {
	ignorable, cased := charset.CaseIgnorable().Has, charset.Cased().Has
	previous, _ := utf8.DecodeLastRuneInString(strings.TrimRightFunc(before, ignorable))
	next, _ := utf8.DecodeRuneInString(strings.TrimLeftFunc(after, ignorable))
	return cased(previous) && !cased(next)
}

// Initcap puts each character that follows a letter or digit in lower case, and the others in upper case.
var Initcap = Append1(func(dst []byte, s string) ([]byte, error) {
	lower, upper := specialCases()
	inWord := false
	for _, r := range s {
		if inWord {
			dst = appendMapped(dst, r, lower, unicode.ToLower)
		} else {
			dst = appendMapped(dst, r, upper, unicode.ToUpper)
		}
		inWord = IsAlphanumeric(r)
	}
	return dst, nil
})

// IsAlphanumeric reports whether r is alphabetic or numeric in Unicode 17.
func IsAlphanumeric(r rune) bool {
	if r < utf8.RuneSelf {
		return 'a' <= r|0x20 && r|0x20 <= 'z' || '0' <= r && r <= '9'
	}
	return charset.Alphanumeric().Has(r)
}
