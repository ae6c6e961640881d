package expr

import (
	"errors"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/kernel"
)

func init() { register(stringFunctions) }

var stringFunctions = []function{
	{"lower", 1, 1, func(b *binder, a []*node) *node { return b.apply("lower", a[0].typ, kernel.Lower, b.text(a[0])) }},
	{"upper", 1, 1, func(b *binder, a []*node) *node { return b.apply("upper", a[0].typ, kernel.Upper, b.text(a[0])) }},
	{"length char_length character_length", 1, 1, func(b *binder, a []*node) *node {
		return b.measure("length", b.anyText(a[0]), utf8.RuneCountInString)
	}},
	{"octet_length", 1, 1, func(b *binder, a []*node) *node {
		return b.measure("octet_length", b.text(a[0]), func(s string) int { return len(s) })
	}},
	{"strpos instr position", 2, 2, func(b *binder, a []*node) *node {
		return b.cast(b.apply("strpos", typeInt64, kernel.Pure2(position), b.text(a[0]), b.text(a[1])), lengthType(a[0].typ))
	}},
	{"reverse", 1, 1, func(b *binder, a []*node) *node {
		s := b.anyText(a[0])
		return b.apply("reverse", s.typ, kernel.Pure1(reverse), s)
	}},
	{"concat", 1, many, joining("concat", kernel.Concat)},
	{"concat_ws", 2, many, joining("concat_ws", kernel.ConcatSeparated)},
	{"btrim trim", 1, 2, trimming("btrim", strings.Trim)},
	{"ltrim", 1, 2, trimming("ltrim", strings.TrimLeft)},
	{"rtrim", 1, 2, trimming("rtrim", strings.TrimRight)},
	{"starts_with", 2, 2, predicate("starts_with", strings.HasPrefix)},
	{"ends_with", 2, 2, predicate("ends_with", strings.HasSuffix)},
	{"contains", 2, 2, predicate("contains", strings.Contains)},
	{"left", 2, 2, cutting("left", left)},
	{"right", 2, 2, cutting("right", right)},
	{"substr substring", 2, 3, func(b *binder, a []*node) *node {
		if len(a) == 2 {
			return b.apply("substr", typeView, kernel.Map2(substringFrom), b.text(a[0]), b.count(a[1]))
		}
		return b.apply("substr", typeView, kernel.Map3(substring), b.text(a[0]), b.count(a[1]), b.count(a[2]))
	}},
	{"replace", 3, 3, func(b *binder, a []*node) *node {
		t := commonType(commonType(b.text(a[0]).typ, b.text(a[1]).typ), b.text(a[2]).typ)
		return b.apply("replace", stored(t), kernel.Map3(replace), a...)
	}},
	{"split_part", 3, 3, func(b *binder, a []*node) *node {
		return b.apply("split_part", a[0].typ, kernel.Map3(splitPart), b.text(a[0]), b.text(a[1]), b.count(a[2]))
	}},
	{"lpad", 2, 3, padding("lpad", func(s, fill string) string { return fill + s })},
	{"rpad", 2, 3, padding("rpad", func(s, fill string) string { return s + fill })},
}

func lengthType(t arrow.DataType) arrow.DataType {
	if is(t, arrow.LARGE_STRING) {
		return typeInt64
	}
	return typeInt32
}

func (b *binder) measure(name string, s *node, size func(string) int) *node {
	if is(s.typ, arrow.LARGE_STRING) {
		return b.apply(name, typeInt64, kernel.Pure1(func(s string) int64 { return int64(size(s)) }), s)
	}
	return b.apply(name, typeInt32, kernel.Pure1(func(s string) int32 { return int32(size(s)) }), s)
}

func joining(name string, f kernel.Func) bindFunc {
	return func(b *binder, args []*node) *node {
		if !slices.ContainsFunc(args, func(n *node) bool { return !isBinary(n.typ) }) {
			b.unsupported("%s() of nothing but binary values", name)
		}
		args = b.uniform(args, typeView, typeText, typeLargeText)
		return b.apply(name, args[0].typ, f, args...)
	}
}

func trimming(name string, trim func(s, characters string) string) bindFunc {
	return func(b *binder, args []*node) *node {
		args = append(args, scalar(typeText, " "))
		return b.apply(name, args[0].typ, kernel.Pure2(trim), b.text(args[0]), b.text(args[1]))
	}
}

func predicate(name string, test func(s, part string) bool) bindFunc {
	return func(b *binder, args []*node) *node {
		return b.apply(name, typeBool, kernel.Pure2(test), b.text(args[0]), b.text(args[1]))
	}
}

func cutting(name string, cut func(string, int64) string) bindFunc {
	return func(b *binder, args []*node) *node {
		return b.apply(name, typeView, kernel.Pure2(cut), b.anyText(args[0]), b.count(args[1]))
	}
}

func padding(name string, attach func(s, fill string) string) bindFunc {
	pad := kernel.Map3(func(s string, width int64, fill string) (string, error) {
		missing := width - runes(s)
		switch {
		case width > kernel.MaxGrowth/utf8.UTFMax:
			return "", kernel.ErrTooLong
		case width <= 0 || missing <= 0 || fill == "":
			return left(s, max(width, 0)), nil
		}
		return attach(s, strings.Repeat(fill, int(missing/runes(fill)))+left(fill, missing%runes(fill))), nil
	})
	return func(b *binder, args []*node) *node {
		args = append(args, scalar(typeText, " "))
		s := b.anyText(args[0])
		if is(s.typ, arrow.LARGE_STRING) && !is(args[1].typ, arrow.INT64) {
			b.unsupported("%s() of large text to a width that is not a BIGINT", name)
		}
		return b.apply(name, stored(s.typ), pad, s, b.count(args[1]), b.text(args[2]))
	}
}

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

func reverse(s string) string {
	characters := []rune(s)
	slices.Reverse(characters)
	return string(characters)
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
