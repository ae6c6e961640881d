package regex

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"lancekeeper/internal/expr/charset"
)

// asciiClasses has the ends of each range of a class such as [:alpha:].
var asciiClasses = map[string]string{
	"alnum": "09AZaz", "alpha": "AZaz", "ascii": "\x00\x7f", "blank": "\t\t  ", "cntrl": "\x00\x1f\x7f\x7f", "digit": "09",
	"graph": "!~", "lower": "az", "print": " ~", "punct": "!/:@[`{~", "space": "\t\r  ", "upper": "AZ", "word": "09AZ__az",
	"xdigit": "09AFaf",
}

func asciiClass(name string) (set charset.Set) {
	for ends := asciiClasses[name]; ends != ""; ends = ends[2:] {
		set = append(set, charset.Range{Lo: rune(ends[0]), Hi: rune(ends[1])})
	}
	return set
}

func (p *parser) folded(set charset.Set) charset.Set {
	switch {
	case !p.ignoreCase:
		return set
	case p.unicode:
		return set.Folded()
	}
	return set.Union(set.Folded().Intersect(asciiClass("ascii")))
}

// negatedIf folds before it negates, so that (?i)[^x] excludes X too.
func (p *parser) negatedIf(negated bool, set charset.Set) charset.Set {
	set = p.folded(set)
	if negated {
		set = charset.All.Without(set)
	}
	if !p.unicode && !set.IsASCII() {
		unsupported("matching anything but ASCII with the flag u turned off")
	}
	return set
}

// escape reads what follows a backslash: a class, or a character whose case is not yet folded.
func (p *parser) escape() (set charset.Set, isCharacter bool) {
	c := p.next("escape")
	if i := strings.IndexRune("aftnrv", c); i >= 0 {
		return single(rune("\a\f\t\n\r\v"[i])), true
	}
	switch c {
	case 'd', 's', 'w', 'D', 'S', 'W':
		return p.negatedIf(unicode.IsUpper(c), p.perlClass(unicode.ToLower(c))), false
	case 'p', 'P':
		return p.property(c == 'P'), false
	case 'x':
		return single(p.codePoint(2)), true
	case 'u':
		return single(p.codePoint(4)), true
	case 'U':
		return single(p.codePoint(8)), true
	}
	switch {
	case '0' <= c && c <= '9':
		invalid("a backreference")
	case c >= utf8.RuneSelf, unicode.IsLetter(c), c == '<', c == '>':
		invalid(`the escape \%c`, c)
	}
	return single(c), true
}

func (p *parser) perlClass(letter rune) charset.Set {
	if !p.unicode {
		return asciiClass(map[rune]string{'d': "digit", 's': "space", 'w': "word"}[letter])
	}
	if letter == 'w' {
		return charset.Word()
	}
	set, _ := charset.Named(map[rune]string{'d': "gc=nd", 's': "whitespace"}[letter])
	return set
}

func (p *parser) codePoint(width int) rune {
	digits := ""
	if p.skipSpace(); p.eat("{") {
		digits = p.braced("escape")
	} else {
		for range width {
			digits += string(p.next("escape"))
			p.skipSpace()
		}
	}
	code, err := strconv.ParseUint(digits, 16, 31)
	if err != nil || !utf8.ValidRune(rune(code)) {
		invalid("the code point %q", digits)
	}
	return rune(code)
}

// propertyPrefixes says where charset keeps the values of a property; the empty name is for a value alone.
var propertyPrefixes = map[string][]string{
	"": {"", "gc=", "sc="}, "gc": {"gc="}, "generalcategory": {"gc="}, "sc": {"sc="}, "script": {"sc="},
}

func (p *parser) property(negated bool) charset.Set {
	var written string
	if p.skipSpace(); p.eat("{") {
		written = p.braced("Unicode class")
	} else {
		written = string(p.next("Unicode class"))
	}
	if !p.unicode {
		invalid("a Unicode class with the flag u turned off")
	}
	name, value := "", written
	if at := strings.IndexAny(written, ":="); at > 0 {
		name, value = written[:at], written[at+1:]
	}
	for _, prefix := range propertyPrefixes[looseName(name)] {
		if set, ok := charset.Named(prefix + looseName(value)); ok && !strings.ContainsAny(value, ":=") {
			return p.negatedIf(negated, set)
		}
	}
	unsupported(`the Unicode class \p{%s}`, written)
	return nil
}

// looseName drops what Unicode ignores in the name of a property.
func looseName(name string) string {
	name = strings.Map(func(c rune) rune {
		if c < utf8.RuneSelf {
			return unicode.ToLower(c)
		}
		return c
	}, name)
	loose := strings.NewReplacer(" ", "", "_", "", "-", "").Replace(strings.TrimPrefix(name, "is"))
	if strings.HasPrefix(name, "is") && len(loose) < 2 && (loose == "" || loose == "c") { // a property of its own
		return "is" + loose
	}
	return loose
}

// bracketed reads a class after its opening bracket. The operators &&, -- and
// ~~ bind alike, from the left, and less tightly than a union.
func (p *parser) bracketed() charset.Set {
	depth := p.depth
	defer func() { p.depth = depth }()
	p.depth++
	checkDepth(p.depth)
	p.skipSpace()
	negated := p.eat("^")
	var leading charset.Set
	for p.skipSpace(); p.eat("-"); p.skipSpace() {
		leading = single('-')
	}
	if leading == nil && p.eat("]") {
		leading = single(']')
	}
	set := p.folded(p.union().Union(leading))
	for !p.eat("]") {
		p.depth++
		checkDepth(p.depth)
		operator := p.rest[0]
		p.rest = p.rest[2:]
		switch other := p.folded(p.union()); operator {
		case '&':
			set = set.Intersect(other)
		case '-':
			set = set.Without(other)
		default:
			set = set.Union(other).Without(set.Intersect(other))
		}
	}
	return p.negatedIf(negated, set)
}

// union reads members up to an operator or the closing bracket.
func (p *parser) union() charset.Set {
	var ranges []charset.Range
	for p.skipSpace(); !p.at("]") && !p.at("&&") && !p.at("--") && !p.at("~~"); p.skipSpace() {
		if p.eat("[") {
			ranges = append(ranges, p.nested()...)
		} else {
			ranges = append(ranges, p.span()...)
		}
		checkWeight(len(ranges))
	}
	return charset.Of(ranges...)
}

func (p *parser) nested() charset.Set {
	if head, rest, closed := strings.Cut(p.rest, ":]"); closed && p.at(":") && head != "" {
		if name, negated := strings.CutPrefix(head[1:], "^"); asciiClasses[name] != "" {
			p.rest = rest
			return p.negatedIf(negated, asciiClass(name))
		}
	}
	return p.bracketed()
}

// span reads one member, or a range between two.
func (p *parser) span() charset.Set {
	first, isCharacter := p.member()
	if p.skipSpace(); !p.at("-") {
		return first
	}
	after := p.rest[1:]
	if p.spaced {
		if after = strings.TrimLeftFunc(after, unicode.IsSpace); strings.HasPrefix(after, "#") {
			unsupported("a comment inside a range of characters")
		}
	}
	if strings.HasPrefix(after, "]") || strings.HasPrefix(after, "-") {
		return first
	}
	p.rest = after
	last, endsInCharacter := p.member()
	if !isCharacter || !endsInCharacter || last[0].Lo < first[0].Lo {
		invalid("a range that does not run from one character up to another")
	}
	return charset.Set{{Lo: first[0].Lo, Hi: last[0].Lo}}
}

func (p *parser) member() (set charset.Set, isCharacter bool) {
	if p.eat(`\`) {
		return p.escape()
	}
	return single(p.next("class")), true
}
