package expr

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/kernel"
)

func init() { registerKeepers(stringFunctions) } // a dictionary becomes a view

var stringFunctions = []function{
	{"lower", 1, 1, editing("lower", "T", kernel.Lower)},
	{"upper", 1, 1, editing("upper", "T", kernel.Upper)},
	{"initcap", 1, 1, editing("initcap", "T", kernel.Initcap)},
	{"reverse", 1, 1, editing("reverse", "s", kernel.Append1(appendReversed))},
	{"repeat", 2, 2, editing("repeat", "TN", kernel.Map2(repeatText))},
	{"translate", 3, 3, editing("translate", "suu", kernel.Translate)},
	{"split_part", 3, 3, bindSplitPart},
	{"substr_index substring_index", 3, 3, editing("substr_index", "ssi", kernel.Map3(substringIndex))},
	{"btrim trim", 1, 2, orSpace(2, editing("btrim", "TT", kernel.Pure2(strings.Trim)))},
	{"ltrim", 1, 2, orSpace(2, editing("ltrim", "TT", kernel.Pure2(strings.TrimLeft)))},
	{"rtrim", 1, 2, orSpace(2, editing("rtrim", "TT", kernel.Pure2(strings.TrimRight)))},
	{"lpad", 2, 3, orSpace(3, rebuilding("lpad", "sit", kernel.Map3(padLeft)))},
	{"rpad", 2, 3, orSpace(3, rebuilding("rpad", "sit", kernel.Map3(padRight)))},
	{"overlay", 3, 4, byArity(3,
		rebuilding("overlay", "ssi", kernel.Map3(func(s, inserted string, start int64) (string, error) {
			return overlay(s, inserted, start, runes(inserted))
		})),
		rebuilding("overlay", "ssii", kernel.Splice(overlay)))},
	{"replace", 3, 3, bindReplace},
	{"left", 2, 2, yielding("left", "si", typeView, kernel.Pure2(left))},
	{"right", 2, 2, yielding("right", "si", typeView, kernel.Pure2(right))},
	{"substr substring", 2, 3, byArity(2,
		yielding("substr", "TI", typeView, kernel.Map2(substringFrom)),
		yielding("substr", "TII", typeView, kernel.Map3(substring)))},
	{"concat", 1, many, bindConcat},
	{"concat_ws", 2, many, bindConcatSeparated},

	{"length char_length character_length", 1, 1, func(b *binder, a []*node) *node {
		if !isText(a[0].typ) {
			a = b.textArguments("u", a)
		}
		if is(a[0].typ, arrow.LARGE_STRING) {
			return b.apply("length", typeInt64, kernel.Length[int64], a[0])
		}
		return b.apply("length", typeInt32, kernel.Length[int32], a[0])
	}},
	{"octet_length", 1, 1, func(b *binder, a []*node) *node {
		return b.textSize("octet_length", b.textArguments("T", a)[0], func(s string) int { return len(s) })
	}},
	{"bit_length", 1, 1, func(b *binder, a []*node) *node {
		return b.textSize("bit_length", b.textArguments("T", a)[0], func(s string) int { return 8 * len(s) })
	}},
	{"strpos instr position", 2, 2, locating("strpos", "TT", position)},
	{"find_in_set", 2, 2, locating("find_in_set", "ss", findInSet)},
	{"levenshtein", 2, 2, bindLevenshtein},

	{"starts_with", 2, 2, yielding("starts_with", "TT", typeBool, kernel.Pure2(strings.HasPrefix))},
	{"ends_with", 2, 2, yielding("ends_with", "TT", typeBool, kernel.Pure2(strings.HasSuffix))},
	{"contains", 2, 2, yielding("contains", "TT", typeBool, kernel.Pure2(strings.Contains))},
	{"contains_tokens", 2, 2, bindContainsTokens},

	{"ascii", 1, 1, yielding("ascii", "T", typeInt32, kernel.Pure1(firstCodePoint))},
	{"chr", 1, 1, yielding("chr", "i", typeText, kernel.Append1(appendCodePoint))},
	{"to_hex", 1, 1, func(b *binder, a []*node) *node {
		if n := b.decoded(a[0]); is(n.typ, arrow.UINT64) {
			return b.apply("to_hex", typeText, kernel.Append1(appendHexDigits[uint64]), n)
		}
		return b.apply("to_hex", typeText, kernel.Append1(appendHexDigits[int64]), b.textArguments("N", a)...)
	}},
}

// editing binds a function whose result has the type of its first argument.
func editing(name, shape string, f kernel.Func) bindFunc {
	return func(b *binder, args []*node) *node {
		args = b.textArguments(shape, args)
		return b.apply(name, args[0].typ, f, args...)
	}
}

// rebuilding is editing for a function that never gives a view.
func rebuilding(name, shape string, f kernel.Func) bindFunc {
	return func(b *binder, args []*node) *node {
		args = b.textArguments(shape, args)
		return b.apply(name, stored(args[0].typ), f, args...)
	}
}

func yielding(name, shape string, t arrow.DataType, f kernel.Func) bindFunc {
	return func(b *binder, args []*node) *node { return b.apply(name, t, f, b.textArguments(shape, args)...) }
}

func locating(name, shape string, find func(a, b string) int64) bindFunc {
	return func(b *binder, args []*node) *node {
		args = b.textArguments(shape, args)
		if is(args[0].typ, arrow.LARGE_STRING) {
			return b.apply(name, typeInt64, kernel.Pure2(find), args...)
		}
		return b.apply(name, typeInt32, kernel.Pure2(func(x, y string) int32 { return int32(find(x, y)) }), args...)
	}
}

// orSpace makes a space the default of the last of count arguments.
func orSpace(count int, bind bindFunc) bindFunc {
	return func(b *binder, args []*node) *node { return bind(b, append(args, scalar(typeText, " "))[:count]) }
}

func byArity(fewest int, forms ...bindFunc) bindFunc {
	return func(b *binder, args []*node) *node { return forms[len(args)-fewest](b, args) }
}

func (b *binder) textSize(name string, s *node, size func(string) int) *node {
	if is(s.typ, arrow.LARGE_STRING) {
		return b.apply(name, typeInt64, kernel.Pure1(func(s string) int64 { return int64(size(s)) }), s)
	}
	return b.apply(name, typeInt32, kernel.Pure1(func(s string) int32 { return int32(size(s)) }), s)
}

func bindReplace(b *binder, args []*node) *node {
	args = b.textArguments("TTT", args)
	t := commonType(commonType(args[0].typ, args[1].typ), args[2].typ)
	return b.apply("replace", stored(t), kernel.Map3(replace), args...)
}

func bindConcat(b *binder, args []*node) *node {
	if slices.ContainsFunc(args, func(n *node) bool { return !is(n.typ, arrow.BINARY) }) {
		args = b.textArguments(strings.Repeat("s", len(args)), args)
		return b.apply("concat", args[0].typ, kernel.Concat, args...)
	}
	// Only the whole has to be UTF-8.
	n := b.apply("concat", typeText, kernel.Then(kernel.Concat, typeBinary, kernel.Cast(typeBinary, typeText)), args...)
	if slices.ContainsFunc(args, func(arg *node) bool { return arg.isNull() || !varies(arg) && varies(n) }) {
		b.invalid("concat() takes a binary constant only if it is not null and the result is constant text")
	}
	return n
}

func bindSplitPart(b *binder, args []*node) *node {
	args = b.textArguments("TTN", args)
	_, hasDelimiter := constantOf[string](args[1])
	if place, ok := constantOf[int64](args[2]); ok && place == 0 && hasDelimiter && varies(args[0]) {
		return b.failing(args[0].typ, args, "the position in split_part is 0") // in null rows too
	}
	return b.apply("split_part", args[0].typ, kernel.Map3(splitPart), args...)
}

func bindConcatSeparated(b *binder, args []*node) *node {
	args = b.textArguments(strings.Repeat("s", len(args)), args)
	if args[0].isNull() {
		return args[0]
	}
	return b.apply("concat_ws", args[0].typ, kernel.ConcatSeparated, args...)
}

func bindLevenshtein(b *binder, args []*node) *node {
	args = b.textArguments("TT", args)
	if is(args[0].typ, arrow.STRING) && is(args[1].typ, arrow.LARGE_STRING) {
		b.unsupported("levenshtein() of text and large text, which LanceDB cannot compute; swap the arguments")
	}
	if is(commonType(args[0].typ, args[1].typ), arrow.LARGE_STRING) {
		return b.apply("levenshtein", typeInt64, kernel.Map2(levenshtein), args...)
	}
	return b.apply("levenshtein", typeInt32, kernel.Map2(func(x, y string) (int32, error) {
		distance, err := levenshtein(x, y)
		return int32(distance), err
	}), args...)
}

func bindContainsTokens(b *binder, args []*node) *node {
	args = b.textArguments("uu", args)
	if args[1].constant == nil {
		b.unsupported("contains_tokens() with tokens that vary by row: LanceDB uses those of each batch's first row")
	}
	query, _ := constantOf[string](args[1]) // null asks for no tokens
	wanted := strings.FieldsFunc(query, separatesTokens)
	contains := kernel.Pure2(func(s, _ string) bool { return hasTokens(s, wanted) })
	return b.apply("contains_tokens", typeBool, contains, args[0], scalar(typeText, query))
}
