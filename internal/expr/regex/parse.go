package regex

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"lancekeeper/internal/expr/charset"
)

// Limits on a pattern. Rust counts up to four levels for one of ours, and allows 250.
const (
	maxDepth  = 60
	maxLength = 64 << 10
)

type flags struct{ ignoreCase, multiLine, dotAll, swapGreed, unicode, crlf, spaced bool }

// parser reads Rust's syntax. It unwinds by panicking with an *Error, which parse recovers.
type parser struct {
	rest string
	flags
	depth  int
	weight int            // of the classes so far
	groups int            // not counting the whole match
	names  map[string]int // of groups
	// unplaced names a construct with which only whether there is a match is certain.
	unplaced string
}

func parse(pattern string) (p *parser, tree *node, err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case *Error:
			err = r
		default:
			panic(r)
		}
	}()
	p = &parser{rest: pattern, flags: flags{unicode: true}, names: map[string]int{}}
	if len(pattern) > maxLength {
		unsupported("more than %d bytes", maxLength)
	}
	if tree = p.alternatives(); p.rest != "" {
		invalid("an unopened group")
	}
	checkWeight(tree.weight())
	return p, tree, nil
}

func invalid(format string, args ...any) { panic(&Error{Construct: fmt.Sprintf(format, args...)}) }

func unsupported(format string, args ...any) {
	panic(&Error{Construct: fmt.Sprintf(format, args...), Unsupported: true})
}

func checkWeight(weight int) {
	if weight > maxWeight {
		unsupported("classes or counts so large that LanceDB may fail to compile them")
	}
}

func checkDepth(depth int) {
	if depth > maxDepth {
		unsupported("more than %d levels of nesting", maxDepth)
	}
}

func (p *parser) at(prefix string) bool { return strings.HasPrefix(p.rest, prefix) }

func (p *parser) eat(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, prefix)
	return found
}

// next takes a character of a construct that cannot end here.
func (p *parser) next(construct string) rune {
	if p.rest == "" {
		invalid("an unfinished %s", construct)
	}
	c, size := utf8.DecodeRuneInString(p.rest)
	p.rest = p.rest[size:]
	return c
}

// skipSpace skips what the flag x ignores.
func (p *parser) skipSpace() {
	for p.spaced {
		if p.rest = strings.TrimLeftFunc(p.rest, unicode.IsSpace); !p.at("#") {
			return
		}
		_, p.rest, _ = strings.Cut(p.rest, "\n")
	}
}

// braced takes what is before the next closing brace, and the brace.
func (p *parser) braced(construct string) string {
	var text []rune
	for p.skipSpace(); !p.eat("}"); p.skipSpace() {
		text = append(text, p.next(construct))
	}
	return string(text)
}

func (p *parser) alternatives() *node {
	branches := []*node{p.sequence()}
	for p.eat("|") {
		branches = append(branches, p.sequence())
	}
	return alternate(branches)
}

func (p *parser) sequence() *node {
	var parts []*node
	for p.skipSpace(); p.rest != "" && !p.at("|") && !p.at(")"); p.skipSpace() {
		if part := p.atom(); part != nil {
			parts = append(parts, p.repeated(part))
		}
	}
	return concat(parts)
}

// atom returns nil for a group that only sets flags.
func (p *parser) atom() *node {
	switch c := p.next("pattern"); c {
	case '(':
		return p.group()
	case '[':
		return p.class(p.bracketed())
	case '.':
		return p.class(p.dot())
	case '^':
		return p.anchor(opTextStart, opLineStart)
	case '$':
		return p.anchor(opTextEnd, opLineEnd)
	case '*', '+', '?', '{':
		invalid("%c with nothing to repeat", c)
	case '\\':
		if n := p.assertion(); n != nil {
			return n
		}
		set, isCharacter := p.escape()
		if isCharacter {
			set = p.folded(set)
		}
		return p.class(set)
	default:
		return p.class(p.folded(single(c)))
	}
	return nil
}

func (p *parser) class(set charset.Set) *node {
	if !p.unicode && !set.IsASCII() {
		unsupported("matching anything but ASCII with the flag u turned off")
	}
	p.weight += len(set)
	checkWeight(p.weight)
	return class(set)
}

func (p *parser) dot() charset.Set {
	switch {
	case p.dotAll:
		return charset.All
	case p.crlf:
		return charset.All.Without(single('\n')).Without(single('\r'))
	}
	return charset.All.Without(single('\n'))
}

func (p *parser) anchor(ofText, ofLine op) *node {
	if !p.multiLine {
		return &node{op: ofText}
	}
	if p.crlf {
		unsupported("^ or $ with the flags m and R")
	}
	return &node{op: ofLine}
}

// assertion reads an escape that consumes nothing, if there is one.
func (p *parser) assertion() *node {
	switch {
	case p.eat("A"):
		return &node{op: opTextStart}
	case p.eat("z"):
		return &node{op: opTextEnd}
	case p.at("<"), p.at(">"), p.at("b{"):
		unsupported(`a one-sided word boundary (\<, \> or \b{...})`)
	case p.unicode && p.eat("b"):
		return &node{op: opBoundary}
	case p.unicode && p.eat("B"):
		return &node{op: opNotBoundary}
	case p.eat("b"):
		return &node{op: opASCIIBoundary}
	case p.at("B"):
		unsupported(`\B with the flag u turned off`)
	}
	return nil
}

func (p *parser) repeated(n *node) *node {
	for stacked := 1; ; stacked++ {
		least, most := 0, unbounded
		switch p.skipSpace(); {
		case p.eat("*"):
		case p.eat("+"):
			least = 1
		case p.eat("?"):
			most = 1
		case p.eat("{"):
			least, most = p.counts()
		default:
			return n
		}
		if stacked > 2 {
			unsupported("more than two repetition operators in a row")
		}
		if most == 0 && n.contains(opCapture) {
			p.unplaced = "a group that is repeated {0} times"
		}
		if n = repeat(n, least, most, p.eat("?") != p.swapGreed); n.max == unbounded && n.subs[0].canBeEmpty() {
			p.unplaced = "unlimited repetition of something that can be empty"
		}
	}
}

func (p *parser) counts() (least, most int) {
	number := func(text string) int {
		n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 32)
		if err != nil {
			invalid("the repetition count %q", text)
		}
		return int(n)
	}
	first, second, isRange := strings.Cut(p.braced("repetition"), ",")
	p.skipSpace()
	switch least = number(first); {
	case !isRange:
		return least, least
	case second == "":
		return least, unbounded
	}
	if most = number(second); most < least {
		invalid("the repetition {%d,%d}", least, most)
	}
	return least, most
}

func (p *parser) group() *node {
	outer, index := p.flags, 0
	switch p.skipSpace(); {
	case p.at("?="), p.at("?!"), p.at("?<="), p.at("?<!"):
		invalid("look-around")
	case p.eat("?P<"), p.eat("?<"):
		p.groups++
		index = p.groups
		p.nameGroup()
	case !p.eat("?"):
		p.groups++
		index = p.groups
	case p.at(")"):
		invalid("an empty list of flags")
	default:
		if p.setFlags() == ')' {
			return nil
		}
	}
	p.depth++
	checkDepth(p.depth)
	n := p.alternatives()
	p.next("group")
	p.flags, p.depth = outer, p.depth-1
	if index > 0 {
		return &node{op: opCapture, index: index, subs: []*node{n}}
	}
	return n
}

func (p *parser) nameGroup() {
	name, rest, closed := strings.Cut(p.rest, ">")
	if !closed || name == "" || p.names[name] > 0 {
		invalid("a missing or repeated group name")
	}
	for i, c := range name {
		switch {
		case c == '_', c < utf8.RuneSelf && unicode.IsLetter(c):
		case i > 0 && (strings.ContainsRune(".[]", c) || charset.Alphanumeric().Has(c)), unicode.IsLetter(c):
		case c >= utf8.RuneSelf:
			unsupported("the group name %q", name)
		default:
			invalid("the group name %q", name)
		}
	}
	p.rest, p.names[name] = rest, p.groups
}

// setFlags returns the colon or parenthesis that ends the flags.
func (p *parser) setFlags() rune {
	byLetter := map[rune]*bool{
		'i': &p.ignoreCase, 'm': &p.multiLine, 's': &p.dotAll, 'U': &p.swapGreed, 'u': &p.unicode, 'R': &p.crlf, 'x': &p.spaced,
	}
	for on := true; ; {
		switch c := p.next("list of flags"); {
		case c == ':', c == ')':
			return c
		case c == '-' && on && !p.at(":") && !p.at(")"):
			on = false
		case byLetter[c] == nil:
			invalid("the unknown or repeated flag %q", c)
		default:
			*byLetter[c] = on
			delete(byLetter, c)
		}
	}
}
