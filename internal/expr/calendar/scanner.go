package calendar

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// scanner consumes text. After a mismatch it is failed, and what it returns is junk.
type scanner struct {
	rest   string
	failed bool
}

func unreadable(text, as string) error { return fmt.Errorf("cannot read %.60q as %s", text, as) }

func (s *scanner) require(ok bool) { s.failed = s.failed || !ok }
func (s *scanner) done() bool      { return !s.failed && s.rest == "" }
func (s *scanner) skipSpace()      { s.rest = strings.TrimLeftFunc(s.rest, unicode.IsSpace) }

func (s *scanner) skip(prefix string) (found bool) {
	s.rest, found = strings.CutPrefix(s.rest, prefix)
	return found
}

// skipFolded is skip for an ASCII word in either case.
func (s *scanner) skipFolded(word string) bool {
	if len(s.rest) < len(word) || !strings.EqualFold(s.rest[:len(word)], word) {
		return false
	}
	s.rest = s.rest[len(word):]
	return true
}

// sign returns 1, -1, or 0 if there is none.
func (s *scanner) sign() int64 {
	switch {
	case s.skip("+"):
		return 1
	case s.skip("-"):
		return -1
	}
	return 0
}

func (s *scanner) digitsAhead() int {
	n := 0
	for n < len(s.rest) && s.rest[n]-'0' <= 9 {
		n++
	}
	return n
}

// number reads as many digits as there are, within the bounds.
func (s *scanner) number(fewest, most int) int64 {
	n := min(s.digitsAhead(), most)
	if n < fewest {
		s.failed = true
		return 0
	}
	v, err := strconv.ParseInt(s.rest[:n], 10, 64)
	s.require(err == nil)
	s.rest = s.rest[n:]
	return v
}

// nanos reads the digits after a decimal point. Those past the ninth are dropped.
func (s *scanner) nanos() int64 {
	n := s.digitsAhead()
	rest, v := s.rest[n:], s.number(1, 9)
	s.rest = rest
	return v * powerOfTen(9-n)
}

// powerOfTen is 1 for a negative exponent.
func powerOfTen(exponent int) int64 {
	power := int64(1)
	for range exponent {
		power *= 10
	}
	return power
}
