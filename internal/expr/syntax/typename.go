package syntax

import (
	"slices"
	"strconv"
)

// typeWords are the words that start a type. Any other word before a string is no typed string.
var typeWords = setOf(`BIGINT BINARY BOOL BOOLEAN BYTEA CHAR DATE DATETIME DECIMAL DOUBLE FLOAT FLOAT4 FLOAT8 INT INT2 INT4 INT8
	INTEGER JSONB NUMERIC REAL SMALLINT STRING TEXT TIME TIMESTAMP TIMESTAMPTZ TINYINT VARCHAR`)

// typeSuffixes are the words that may follow a type's first word and parameters.
var typeSuffixes = [][]string{{"UNSIGNED"}, {"PRECISION"}, {"WITH", "TIME", "ZONE"}, {"WITHOUT", "TIME", "ZONE"}}

func (p *parser) typeName() TypeName {
	if p.peek().kind != tokenWord {
		p.unexpected()
	}
	t := p.next()
	name := TypeName{Pos: t.pos, Name: t.key}
	switch {
	case name.Name == "ARRAY" && p.accept("<"):
		defer p.descend()()
		item := p.typeName()
		name.Item = &item
		p.closeAngle()
	case p.accept("("):
		for more := true; more; more = p.accept(",") {
			name.Params = append(name.Params, p.integer())
		}
		p.expect(")")
	}
	for _, suffix := range typeSuffixes {
		if p.comesNext(suffix...) {
			for range suffix {
				name.Name += " " + p.next().key
			}
		}
	}
	return name
}

func (p *parser) integer() int {
	sign := 1
	if p.accept("-") {
		sign = -1
	}
	v, err := strconv.Atoi(p.peek().text)
	if err != nil || p.peek().kind != tokenNumber {
		p.unexpected()
	}
	p.next()
	return sign * v
}

// closeAngle takes one > even where the lexer read two as a shift.
func (p *parser) closeAngle() {
	if t := &p.tokens[0]; t.key == ">>" {
		t.key, t.text, t.pos = ">", ">", t.pos+1
		return
	}
	p.expect(">")
}

// startsTypedString reports whether a type and a string come next, as in DATE '2024-01-01'.
func (p *parser) startsTypedString() bool {
	if !typeWords[p.peek().key] {
		return false
	}
	rest := p.tokens[1:]
	if rest[0].key == "(" {
		for rest = rest[1:]; rest[0].kind == tokenNumber || rest[0].key == "," || rest[0].key == "-"; {
			rest = rest[1:]
		}
		if rest[0].key != ")" {
			return false
		}
		rest = rest[1:]
	}
	ahead := parser{tokens: rest}
	return rest[0].kind == tokenString || slices.ContainsFunc(typeSuffixes, func(suffix []string) bool { return ahead.comesNext(suffix...) })
}

// cast reads the type that value is cast to.
func (p *parser) cast(pos int, op string, value *Node) *Node {
	return castNode(pos, op, value, p.typeName())
}

func castNode(pos int, op string, value *Node, to TypeName) *Node {
	if to.Name == "JSONB" && value.Kind == String {
		return newNode(Call, pos, JSONBLiteral, value)
	}
	n := newNode(Cast, pos, op, value)
	n.Type = to
	return n
}
