package expr

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"lancekeeper/internal/expr/kernel"
)

// This file computes the string functions on single values. Positions and lengths count code points.

func runes(s string) int64 { return int64(utf8.RuneCountInString(s)) }

// skip returns s without its first n characters.
func skip(s string, n int64) string {
	for i := range s {
		if n <= 0 {
			return s[i:]
		}
		n--
	}
	return ""
}

func left(s string, n int64) string {
	if n < 0 {
		n += runes(s)
	}
	return s[:len(s)-len(skip(s, n))]
}

func right(s string, n int64) string {
	if n < 0 {
		return skip(s, -max(n, -math.MaxInt64))
	}
	return skip(s, runes(s)-n)
}

func substringFrom(s string, start int64) (string, error) {
	if start == math.MinInt64 {
		return "", errors.New("the start of a substring overflows")
	}
	return skip(s, start-1), nil
}

func substring(s string, start, length int64) (string, error) {
	if length < 0 {
		return "", errors.New("the length of a substring is negative")
	}
	rest, err := substringFrom(s, start)
	return left(rest, max(0, length+min(start-1, 0))), err
}

func position(s, part string) int64 {
	before, _, found := strings.Cut(s, part)
	if !found {
		return 0
	}
	return runes(before) + 1
}

func appendReversed(dst []byte, s string) ([]byte, error) {
	for s != "" {
		_, size := utf8.DecodeLastRuneInString(s)
		dst, s = append(dst, s[len(s)-size:]...), s[:len(s)-size]
	}
	return dst, nil
}

func replace(s, from, to string) (string, error) {
	if len(to) > len(from) && strings.Count(s, from)*(len(to)-len(from)) > kernel.MaxGrowth {
		return "", kernel.ErrTooLong
	}
	return strings.ReplaceAll(s, from, to), nil
}

// splitPart counts a negative n from the end, and then also finds the delimiters from there.
func splitPart(s, delimiter string, n int64) (string, error) {
	if n == 0 {
		return "", errors.New("the position in split_part is 0")
	}
	for {
		part, at := s, -1
		if delimiter != "" && n > 0 {
			if at = strings.Index(s, delimiter); at >= 0 {
				part, s, n = s[:at], s[at+len(delimiter):], n-1
			}
		} else if delimiter != "" {
			if at = strings.LastIndex(s, delimiter); at >= 0 {
				part, s, n = s[at+len(delimiter):], s[:at], n+1
			}
		}
		switch {
		case n == 0, at < 0 && (n == 1 || n == -1):
			return part, nil
		case at < 0:
			return "", nil
		}
	}
}

// substringIndex returns what is before the nth delimiter, or after it if n counts from the end.
func substringIndex(s, delimiter string, n int64) (string, error) {
	if n == 0 || delimiter == "" {
		return "", nil
	}
	start, end := 0, len(s)
	for ; n > 0; n-- {
		at := strings.Index(s[start:], delimiter)
		if at < 0 {
			return s, nil
		}
		if start += at + len(delimiter); n == 1 {
			return s[:start-len(delimiter)], nil
		}
	}
	for ; n < 0; n++ {
		if end = strings.LastIndex(s[:end], delimiter); end < 0 {
			return s, nil
		}
	}
	return s[end+len(delimiter):], nil
}

func firstCodePoint(s string) int32 {
	for _, r := range s {
		return r
	}
	return 0
}

func appendCodePoint(dst []byte, code int64) ([]byte, error) {
	if code != int64(rune(code)) || !utf8.ValidRune(rune(code)) {
		return nil, fmt.Errorf("%d is not a Unicode character", code)
	}
	return utf8.AppendRune(dst, rune(code)), nil
}

func appendHexDigits[T int64 | uint64](dst []byte, n T) ([]byte, error) {
	return strconv.AppendUint(dst, uint64(n), 16), nil
}

func repeatText(s string, times int64) (string, error) {
	switch {
	case s == "" || times <= 0:
		return "", nil
	case times > 1 && times > int64(kernel.MaxGrowth/len(s)):
		return "", kernel.ErrTooLong
	}
	return strings.Repeat(s, int(times)), nil
}

// padded cuts s to width, and returns with it what would fill it up to that.
func padded(s string, width int64, fill string) (kept, filling string, err error) {
	missing := max(width, 0) - runes(s)
	switch {
	case width > math.MaxInt32:
		return "", "", fmt.Errorf("cannot pad to %d characters", width)
	case missing <= 0 || fill == "":
		return left(s, max(width, 0)), "", nil
	}
	whole, err := repeatText(fill, missing/runes(fill))
	return s, whole + left(fill, missing%runes(fill)), err
}

func padLeft(s string, width int64, fill string) (string, error) {
	kept, filling, err := padded(s, width, fill)
	return filling + kept, err
}

func padRight(s string, width int64, fill string) (string, error) {
	kept, filling, err := padded(s, width, fill)
	return kept + filling, err
}

func overlay(s, inserted string, start, length int64) (string, error) {
	if start < 1 {
		return "", errors.New("the position in overlay is below 1")
	}
	end := start - 1 + min(length, math.MaxInt64-(start-1))
	return left(s, start-1) + inserted + skip(s, end), nil
}

func findInSet(s, list string) int64 {
	place := int64(0)
	for item := range strings.SplitSeq(list, ",") {
		if place++; item == s {
			return place
		}
	}
	return 0
}

func levenshtein(a, b string) (int64, error) {
	const maxCells = 1 << 32 // several seconds
	if len(a) < len(b) {
		a, b = b, a
	}
	if runes(a)*runes(b) > maxCells {
		return 0, fmt.Errorf("%w: the edit distance between texts this long", ErrUnsupported)
	}
	shorter := []rune(b)
	distances := make([]int64, len(shorter)+1) // from what was read of a to each prefix of b
	for i := range distances {
		distances[i] = int64(i)
	}
	for _, x := range a {
		diagonal := distances[0]
		distances[0]++
		for i, y := range shorter {
			if x != y {
				diagonal++
			}
			diagonal, distances[i+1] = distances[i+1], min(diagonal, distances[i]+1, distances[i+1]+1)
		}
	}
	return distances[len(shorter)], nil
}

func separatesTokens(r rune) bool { return !kernel.IsAlphanumeric(r) }

func hasTokens(s string, wanted []string) bool {
	tokens := strings.FieldsFunc(s, separatesTokens)
	return !slices.ContainsFunc(wanted, func(token string) bool { return !slices.Contains(tokens, token) })
}
