package syntax

import (
	"fmt"
	"slices"
	"unicode/utf8"
)

// How tightly operators bind, as in LanceDB's parser.
const (
	bindsOr       = 5
	bindsAnd      = 10
	bindsNot      = 15
	bindsContains = 16
	bindsIs       = 17
	bindsLike     = 19
	bindsCompare  = 20
	bindsColon    = 21
	bindsSum      = 30
	bindsProduct  = 40
	bindsZone     = 41
	bindsCast     = 50
)

var precedences = map[string]int{
	"OR": bindsOr, "AND": bindsAnd, "IS": bindsIs,
	"LIKE": bindsLike, "ILIKE": bindsLike, "SIMILAR": bindsLike,
	"IN": bindsCompare, "BETWEEN": bindsCompare,
	"=": bindsCompare, "==": bindsCompare, "!=": bindsCompare, "<>": bindsCompare, "<=>": bindsCompare,
	"<": bindsCompare, "<=": bindsCompare, ">": bindsCompare, ">=": bindsCompare,
	"~": bindsCompare, "~*": bindsCompare, "!~": bindsCompare, "!~*": bindsCompare,
	"~~": bindsCompare, "~~*": bindsCompare, "!~~": bindsCompare, "!~~*": bindsCompare,
	"@>": bindsContains, "<@": bindsContains,
	"|": 21, "^": 22, "<<": 22, ">>": 22, "&": 23,
	"+": bindsSum, "-": bindsSum,
	"*": bindsProduct, "/": bindsProduct, "%": bindsProduct, "||": bindsProduct,
	"::": bindsCast,
}

// The Text of the Binary nodes whose operator is several words.
const (
	Distinct    = "IS DISTINCT FROM"
	NotDistinct = "IS NOT DISTINCT FROM"
	AtTimeZone  = "AT TIME ZONE"
)

// JSONBLiteral is the Text of the Call that stands for JSONB '...'.
const JSONBLiteral = "jsonb literal"

var synonyms = map[string]string{"==": "=", "<>": "!=", "<=>": NotDistinct}

// Parse returns the tree of text, or the reason for refusing it.
func Parse(text string) (root *Node, refusal *Error) {
	if len(text) > MaxLength {
		return nil, &Error{Message: fmt.Sprintf("an expression longer than %d bytes", MaxLength)}
	}
	if !utf8.ValidString(text) {
		return nil, &Error{Message: "the text is not UTF-8", Certain: true}
	}
	defer func() {
		switch r := recover().(type) {
		case nil:
		case *Error:
			root, refusal = nil, r
		default:
			panic(r)
		}
	}()
	p := parser{tokens: lex(text)}
	// LanceDB reads the text as a select list and keeps the first item.
	root = p.expressions()[0]
	if p.accept(";"); p.peek().kind != tokenEnd {
		p.unexpected()
	}
	return root, nil
}

// parser unwinds by panicking with an *Error, which Parse recovers.
type parser struct {
	tokens   []token
	previous string // the text of the last token read
	nesting  int
}

func (p *parser) peek() token { return p.tokens[0] }

func (p *parser) peekSecond() token { return p.tokens[min(1, len(p.tokens)-1)] }

func (p *parser) next() token {
	t := p.peek()
	if t.kind == tokenEnd {
		p.unexpected()
	}
	p.tokens, p.previous = p.tokens[1:], t.text
	return t
}

func (p *parser) accept(key string) bool {
	found := p.peek().key == key
	if found {
		p.next()
	}
	return found
}

func (p *parser) comesNext(keys ...string) bool {
	return slices.EqualFunc(p.tokens[:min(len(keys), len(p.tokens))], keys, func(t token, key string) bool { return t.key == key })
}

func (p *parser) expect(keys ...string) {
	for _, key := range keys {
		if !p.accept(key) {
			p.unexpected()
		}
	}
}

func (p *parser) unexpected() {
	t := p.peek()
	if t.kind == tokenEnd {
		panic(&Error{Pos: t.pos, Message: "the expression ends too soon", Certain: true})
	}
	panic(&Error{Pos: t.pos, Message: fmt.Sprintf("unexpected %q", t.text)})
}

// descend counts a level of recursion, and returns the function that leaves it.
func (p *parser) descend() func() {
	p.nesting++
	if p.nesting > MaxNesting {
		panic(&Error{Pos: p.peek().pos, Message: fmt.Sprintf("nesting deeper than %d levels", MaxNesting), Certain: true})
	}
	return func() { p.nesting-- }
}

func newNode(kind Kind, pos int, text string, args ...*Node) *Node {
	n := &Node{Kind: kind, Pos: pos, Text: text, Args: args}
	for _, arg := range args {
		if arg != nil {
			n.depth = max(n.depth, arg.depth+1)
		}
	}
	if n.depth > MaxDepth {
		panic(&Error{Pos: pos, Message: fmt.Sprintf("a chain of more than %d operations", MaxDepth)})
	}
	return n
}

func (p *parser) expressions() []*Node {
	list := []*Node{p.expression(0)}
	for p.accept(",") {
		list = append(list, p.expression(0))
	}
	return list
}

// expression reads operators that bind more tightly than floor.
func (p *parser) expression(floor int) *Node {
	defer p.descend()()
	left := p.accessors(p.operand())
	for p.precedence() > floor {
		left = p.infix(left)
	}
	return left
}

var negatable = []string{"IN", "BETWEEN", "LIKE", "ILIKE", "SIMILAR"}

func (p *parser) precedence() int {
	switch {
	case p.comesNext("AT", "TIME", "ZONE"):
		return bindsZone
	case p.comesNext("NOT", "NULL"):
		return bindsIs
	}
	key := p.peek().key
	if second := p.peekSecond().key; key == "NOT" && slices.Contains(negatable, second) {
		key = second
	}
	return precedences[key]
}

func (p *parser) infix(left *Node) *Node {
	precedence := p.precedence()
	negated := p.accept("NOT")
	op := p.next()
	var n *Node
	switch op.key {
	case "::":
		return p.cast(op.pos, "CAST", left)
	case "AT":
		p.expect("TIME", "ZONE")
		return newNode(Binary, op.pos, AtTimeZone, left, p.expression(precedence))
	case "NULL":
		n = newNode(Is, op.pos, op.key, left)
	case "IS":
		return p.is(left, op.pos)
	case "IN":
		p.expect("(")
		n = newNode(In, op.pos, op.key, append([]*Node{left}, p.expressions()...)...)
		p.expect(")")
	case "BETWEEN":
		low := p.expression(precedence)
		p.expect("AND")
		n = newNode(Between, op.pos, op.key, left, low, p.expression(precedence))
	case "SIMILAR":
		p.expect("TO")
		n = newNode(Match, op.pos, op.key, left, p.expression(precedence))
	case "LIKE", "ILIKE":
		n = newNode(Match, op.pos, op.key, left, p.expression(precedence))
		if p.accept("ESCAPE") {
			if escape := p.next(); escape.kind != tokenString || escape.text != `\` {
				panic(&Error{Pos: escape.pos, Message: "an ESCAPE other than backslash"})
			}
		}
	default:
		if synonym, ok := synonyms[op.key]; ok {
			op.key = synonym
		}
		if p.comesNext("ANY", "(") || p.comesNext("SOME", "(") || p.comesNext("ALL", "(") {
			return p.quantified(left, op)
		}
		n = newNode(Binary, op.pos, op.key, left, p.expression(precedence))
	}
	n.Negated = negated
	return n
}

func (p *parser) quantified(left *Node, op token) *Node {
	if !slices.Contains([]string{"=", "!=", "<", "<=", ">", ">="}, op.key) {
		p.unexpected()
	}
	all := p.next().key == "ALL"
	p.expect("(")
	list := p.expression(bindsCompare)
	p.expect(")")
	if op.key == "=" && !all {
		return newNode(Special, op.pos, "array_has", list, left)
	}
	n := newNode(Quantified, op.pos, op.key, left, list)
	n.All = all
	return n
}

func (p *parser) is(left *Node, pos int) *Node {
	negated := p.accept("NOT")
	if p.accept("DISTINCT") {
		p.expect("FROM")
		op := Distinct
		if negated {
			op = NotDistinct
		}
		// LanceDB's parser takes all that follows as the right operand, even AND and OR.
		return newNode(Binary, pos, op, left, p.expression(0))
	}
	if !slices.Contains([]string{"NULL", "TRUE", "FALSE", "UNKNOWN"}, p.peek().key) {
		p.unexpected()
	}
	n := newNode(Is, pos, p.next().key, left)
	n.Negated = negated
	return n
}

// accessors reads any .field, [index] and [from:to:step] that follow an operand.
func (p *parser) accessors(n *Node) *Node {
	for {
		pos := p.peek().pos
		switch {
		case p.accept("."):
			if t := p.peek(); t.kind != tokenWord && t.kind != tokenQuotedWord || t.key == "TRUE" || t.key == "FALSE" || t.key == "NULL" {
				p.unexpected()
			}
			n = newNode(Field, pos, p.next().text, n)
		case p.accept("["):
			args := []*Node{n, p.expression(bindsColon)}
			for len(args) < 4 && p.accept(":") {
				args = append(args, p.expression(bindsColon))
			}
			p.expect("]")
			if n = newNode(Index, pos, "", args...); len(args) > 2 {
				n.Kind, n.Text = Special, "array_slice"
			}
		default:
			return n
		}
	}
}
