package syntax

import (
	"strings"
)

// reservedWords are no column to LanceDB's parser. A column of such a name needs back quotes.
var reservedWords = setOf("EXISTS TRIM")

var clockWords = setOf("CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP LOCALTIME LOCALTIMESTAMP")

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
		items := p.expressions()
		p.expect(")")
		if len(items) > 1 {
			return newNode(Tuple, t.pos, "", items...)
		}
		return newNode(Paren, t.pos, "", items...)
	case p.comesNext("ARRAY", "["):
		p.next()
		fallthrough
	case t.key == "[":
		p.next()
		return newNode(List, t.pos, "", p.listUntil("]")...)
	case p.accept("-"), p.accept("+"):
		return signed(t, p.expression(bindsProduct))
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
	case p.accept("INTERVAL"):
		return p.interval(t.pos)
	case clockWords[t.key]:
		panic(&Error{Pos: t.pos, Message: strings.ToLower(t.key) + " is not deterministic", Certain: true})
	case t.kind != tokenWord && t.kind != tokenQuotedWord, reservedWords[t.key] && p.peekSecond().key != "(", p.mayBeKeyword():
		p.unexpected()
	}
	return p.word()
}

// mayBeKeyword reports whether the next word starts syntax that we do not read:
// `all - 1` is SELECT ALL -1, and `abs(distinct - 1)` has the argument -1.
func (p *parser) mayBeKeyword() bool {
	switch p.peek().key {
	case "ALL", "DISTINCT":
		return true
	case "TOP":
		return p.previous == ""
	case "ANY", "SOME", "SELECT", "WITH":
		return p.previous != ""
	}
	return false
}

var intervalUnits = setOf(`YEAR YEARS MONTH MONTHS WEEK WEEKS DAY DAYS HOUR HOURS MINUTE MINUTES SECOND SECONDS CENTURY DECADE DOW
	DOY EPOCH ISODOW ISOYEAR JULIAN MICROSECOND MICROSECONDS MILLENIUM MILLENNIUM MILLISECOND MILLISECONDS NANOSECOND
	NANOSECONDS QUARTER TIMEZONE TIMEZONE_HOUR TIMEZONE_MINUTE`)

// otherDateParts are those that EXTRACT takes beside intervalUnits.
var otherDateParts = setOf("DAYOFWEEK DAYOFYEAR DATE DATETIME ISOWEEK TIME TIMEZONE_ABBR TIMEZONE_REGION")

func (p *parser) interval(pos int) *Node {
	sign := ""
	if p.accept("-") {
		sign = "-"
	} else {
		p.accept("+")
	}
	if kind := p.peek().kind; kind != tokenString && kind != tokenNumber {
		p.unexpected()
	}
	// Even a number is read from its text, so that a long fraction stays exact.
	amount := p.next()
	args := []*Node{newNode(String, amount.pos, sign+amount.text)}
	if unit := p.peek(); intervalUnits[unit.key] {
		args = append(args, newNode(String, unit.pos, p.next().key))
	}
	return newNode(Special, pos, "interval", args...)
}

// signed applies + or - to n. LanceDB puts a minus into the text of an interval, where it negates only the first amount.
func signed(sign token, n *Node) *Node {
	if sign.key != "-" || n.Kind != Special || n.Text != "interval" {
		return newNode(Unary, sign.pos, sign.key, n)
	}
	if strings.HasPrefix(n.Args[0].Text, "-") {
		panic(&Error{Pos: sign.pos, Message: "a minus before an interval that starts with one"})
	}
	n.Args[0].Text = "-" + n.Args[0].Text
	return n
}

// word reads a column, a call or a typed string such as DATE '2024-01-01'.
func (p *parser) word() *Node {
	t := p.peek()
	if p.startsTypedString() {
		name := p.typeName()
		if p.peek().kind != tokenString {
			p.unexpected()
		}
		text := p.next()
		return castNode(t.pos, "CAST", newNode(String, text.pos, text.text), name)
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
		value := p.expression(0)
		p.expect("AS")
		return p.cast(name.pos, strings.Replace(name.key, "SAFE", "TRY", 1), value)
	case "EXTRACT":
		part := p.peek()
		if !intervalUnits[part.key] && !otherDateParts[part.key] {
			p.unexpected()
		}
		p.expect(part.key, "FROM")
		return newNode(Special, name.pos, "date_part", newNode(String, part.pos, part.key), p.expression(0))
	case "OVERLAY":
		args := []*Node{p.expression(0)}
		for _, keyword := range []string{"PLACING", "FROM"} {
			p.expect(keyword)
			args = append(args, p.expression(0))
		}
		if p.accept("FOR") {
			args = append(args, p.expression(0))
		}
		return newNode(Special, name.pos, "overlay", args...)
	case "FLOOR", "CEIL":
		return newNode(Special, name.pos, name.text, p.expression(0))
	case "POSITION":
		part := p.expression(bindsCompare)
		if p.accept(",") {
			return newNode(Call, name.pos, name.text, append([]*Node{part}, p.expressions()...)...)
		}
		p.expect("IN")
		return newNode(Special, name.pos, "strpos", p.expression(0), part)
	case "SUBSTR", "SUBSTRING":
		args := []*Node{p.expression(0)}
		if p.accept("FROM") || p.accept(",") {
			args = append(args, p.expression(0))
		} else if p.comesNext("FOR") {
			args = append(args, newNode(Number, name.pos, "1"))
		}
		if p.accept("FOR") || p.accept(",") {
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
