package syntax

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind int

const (
	tokenEnd tokenKind = iota
	tokenWord
	tokenQuotedWord
	tokenNumber
	tokenString
	tokenBytes
	tokenSymbol
)

type token struct {
	kind tokenKind
	pos  int
	text string
	key  string // what the parser matches: a symbol, or an unquoted word in upper case
}

// symbols lists longer spellings before their prefixes.
var symbols = strings.Fields("!~~* <=> !~~ !~* ~~* ~~ !~ ~* <= >= <> != == << >> || :: @> <@ + - * / % = < > ~ & | ^ ( ) [ ] , . : ;")

var (
	numberPattern = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?`)
	hexPattern    = regexp.MustCompile(`^(?:0x([0-9a-fA-F]+)|[xX]'([0-9a-fA-F]*)')`)
)

func isWordStart(r rune) bool { return r == '_' || unicode.IsLetter(r) }
func isWordPart(r rune) bool {
	return isWordStart(r) || '0' <= r && r <= '9' || strings.ContainsRune("@$#", r)
}

func lex(text string) []token {
	var tokens []token
	for pos := skipBlank(text, 0); pos < len(text); {
		t, size := scan(text[pos:], pos)
		if next, _ := utf8.DecodeRuneInString(text[pos+size:]); (t.kind == tokenNumber || t.kind == tokenBytes) && (isWordPart(next) || next == '\'') {
			panic(&Error{Pos: pos, Message: "a number runs into other text"})
		}
		t.pos = pos
		tokens = append(tokens, t)
		pos = skipBlank(text, pos+size)
	}
	return append(tokens, token{kind: tokenEnd, pos: len(text)})
}

func skipBlank(text string, pos int) int {
	for {
		rest := strings.TrimLeft(text[pos:], " \t\r\n")
		pos = len(text) - len(rest)
		switch {
		case strings.HasPrefix(rest, "--"):
			comment, _, _ := strings.Cut(rest, "\n")
			pos += len(comment)
		case strings.HasPrefix(rest, "/*"):
			comment, _, closed := strings.Cut(rest[2:], "*/")
			if !closed || strings.Contains(comment, "/*") || strings.HasPrefix(comment, "!") {
				panic(&Error{Pos: pos, Message: "an unclosed, nested or conditional comment", Certain: !closed})
			}
			pos += len(comment) + len("/**/")
		default:
			return pos
		}
	}
}

// scan reads the token that rest starts with and returns its size in bytes.
func scan(rest string, pos int) (token, int) {
	if m := hexPattern.FindStringSubmatch(rest); m != nil {
		digits := m[1] + m[2]
		decoded, _ := hex.DecodeString(strings.Repeat("0", len(digits)%2) + digits) // the pattern admits only hex digits
		return token{kind: tokenBytes, text: string(decoded)}, len(m[0])
	}
	if number := numberPattern.FindString(rest); number != "" {
		return token{kind: tokenNumber, text: number}, len(number)
	}
	first, _ := utf8.DecodeRuneInString(rest)
	switch {
	case first == '\'' || first == '"':
		return scanQuoted(tokenString, rest, pos)
	case first == '`':
		return scanQuoted(tokenQuotedWord, rest, pos)
	case isWordStart(first):
		word := rest[:len(rest)-len(strings.TrimLeftFunc(rest, isWordPart))]
		t := token{kind: tokenWord, text: word}
		if len(word) == utf8.RuneCountInString(word) { // only ASCII spells a keyword
			t.key = strings.ToUpper(word)
		}
		return t, len(word)
	}
	for _, symbol := range symbols {
		if strings.HasPrefix(rest, symbol) {
			return token{kind: tokenSymbol, text: symbol, key: symbol}, len(symbol)
		}
	}
	panic(&Error{Pos: pos, Message: fmt.Sprintf("the character %q", first)})
}

// scanQuoted reads up to the closing quote; a doubled quote stands for itself.
func scanQuoted(kind tokenKind, rest string, pos int) (token, int) {
	quote := rest[:1]
	for end := 1; end < len(rest); end++ {
		switch {
		case strings.HasPrefix(rest[end:], quote+quote):
			end++
		case rest[end] == rest[0]:
			return token{kind: kind, text: strings.ReplaceAll(rest[1:end], quote+quote, quote)}, end + 1
		}
	}
	panic(&Error{Pos: pos, Message: "the quote " + quote + " is never closed", Certain: true})
}
