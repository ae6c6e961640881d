package syntax

import (
	"strconv"
	"strings"
)

// ambiguousWords may mean something other than a column to LanceDB's parser:
// `all - 1` is SELECT ALL -1. A column of such a name needs back quotes.
var ambiguousWords = setOf(`ALL AND ANY ARRAY AS CASE CONNECT_BY_ROOT CURRENT_CATALOG CURRENT_DATE CURRENT_TIME
	CURRENT_TIMESTAMP CURRENT_USER DISTINCT ELSE EXISTS FALSE FROM INTERVAL LAMBDA LOCALTIME LOCALTIMESTAMP NOT NULL OR
	PRIOR SELECT SESSION_USER SOME STRUCT THEN TOP TRUE USER WHEN WITH`)

var literalKinds = map[tokenKind]Kind{tokenNumber: Number, tokenString: String, tokenBytes: Bytes}

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

func (p *parser) operand() *Node {
	t := p.peek()
	if kind, ok := literalKinds[t.kind]; ok {
		return newNode(kind, t.pos, p.next().text)
	}
	switch {
	case p.accept("("):
		n := newNode(Paren, t.pos, "", p.expression(0))
		p.expect(")")
		return n
	case p.accept("["):
		return newNode(List, t.pos, "", p.listUntil("]")...)
	case p.accept("-"), p.accept("+"):
		return newNode(Unary, t.pos, t.key, p.expression(bindsProduct))
	case p.accept("~"):
		return newNode(Unary, t.pos, t.key, p.expression(bindsSum))
	case p.accept("NOT"):
		return newNode(Unary, t.pos, t.key, p.expression(bindsNot))
	case p.accept("TRUE"), p.accept("FALSE"):
		return newNode(Bool, t.pos, t.key)
	case p.accept("NULL"):
		return newNode(Null, t.pos, t.key)
	case p.accept("CASE"):
		return p.caseBody(t.pos)
	case t.kind != tokenWord && t.kind != tokenQuotedWord, ambiguousWords[t.key]:
		p.unexpected()
	}
	return p.word()
}

var typesWithParams = setOf("DECIMAL NUMERIC TIMESTAMP DATETIME")

// word reads a column, a call or a typed string such as DATE '2024-01-01'.
func (p *parser) word() *Node {
	t, second := p.peek(), p.peekSecond()
	if t.kind == tokenWord && (second.kind == tokenString || second.key == "(" && typesWithParams[t.key]) {
		name := p.typeName()
		if p.peek().kind != tokenString {
			p.unexpected()
		}
		n := newNode(Cast, t.pos, "CAST", newNode(String, t.pos, p.next().text))
		n.Type = name
		return n
	}
	p.next()
	if !p.accept("(") {
		n := newNode(Name, t.pos, t.text)
		n.Quoted = t.kind == tokenQuotedWord
		return n
	}
	n := p.specialCall(t)
	if n == nil {
		return newNode(Call, t.pos, t.text, p.listUntil(")")...)
	}
	p.expect(")")
	return n
}

func (p *parser) listUntil(closer string) []*Node {
	if p.accept(closer) {
		return nil
	}
	list := p.expressions()
	p.expect(closer)
	return list
}

// specialCall reads the arguments of a call that has its own syntax, or returns nil.
func (p *parser) specialCall(name token) *Node {
	switch name.key {
	case "CAST", "TRY_CAST", "SAFE_CAST":
		n := newNode(Cast, name.pos, strings.Replace(name.key, "SAFE", "TRY", 1), p.expression(0))
		p.expect("AS")
		n.Type = p.typeName()
		return n
	case "FLOOR", "CEIL":
		return newNode(Special, name.pos, name.text, p.expression(0))
	case "POSITION":
		part := p.expression(bindsCompare)
		p.expect("IN")
		return newNode(Special, name.pos, "strpos", p.expression(0), part)
	case "SUBSTR", "SUBSTRING":
		args := []*Node{p.expression(0)}
		for _, keyword := range []string{"FROM", "FOR"} {
			if !p.accept(keyword) && !p.accept(",") {
				break
			}
			args = append(args, p.expression(0))
		}
		return newNode(Special, name.pos, "substr", args...)
	case "TRIM":
		return p.trim(name.pos)
	}
	return nil
}

var trimSides = map[string]string{"BOTH": "btrim", "LEADING": "ltrim", "TRAILING": "rtrim"}

func (p *parser) trim(pos int) *Node {
	function := "btrim"
	if side, ok := trimSides[p.peek().key]; ok {
		function = side
		p.next()
	}
	first := p.expression(0)
	if p.accept("FROM") {
		return newNode(Special, pos, function, p.expression(0), first)
	}
	return newNode(Special, pos, function, first)
}

func (p *parser) caseBody(pos int) *Node {
	args := []*Node{nil}
	if !p.accept("WHEN") {
		args[0] = p.expression(0)
		p.expect("WHEN")
	}
	for more := true; more; more = p.accept("WHEN") {
		args = append(args, p.expression(0))
		p.expect("THEN")
		args = append(args, p.expression(0))
	}
	var otherwise *Node
	if p.accept("ELSE") {
		otherwise = p.expression(0)
	}
	p.expect("END")
	return newNode(Case, pos, "CASE", append(args, otherwise)...)
}

func (p *parser) typeName() TypeName {
	if p.peek().kind != tokenWord {
		p.unexpected()
	}
	name := TypeName{Name: p.next().key}
	if p.accept("(") {
		for more := true; more; more = p.accept(",") {
			param, err := strconv.Atoi(p.peek().text)
			if err != nil || p.peek().kind != tokenNumber {
				p.unexpected()
			}
			p.next()
			name.Params = append(name.Params, param)
		}
		p.expect(")")
	}
	if key := p.peek().key; key == "UNSIGNED" || key == "PRECISION" {
		name.Name += " " + p.next().key
	}
	return name
}
