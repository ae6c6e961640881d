package jsonb

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Path selects values from a document.
type Path struct{ steps []step }

// ParsePath reads a path such as $.items[0 to 2]?(@.price > 10).name, or a
// condition such as $.age >= 18. It leaves out arithmetic, so an error does not
// prove that LanceDB rejects the text.
func ParsePath(text string) (*Path, error) {
	const maxBytes = 4096 // which also bounds the nesting
	p := &pathParser{text}
	p.skipSpace()
	start := p.rest
	if len(text) <= maxBytes && !startsAsFloat.MatchString(start) {
		if test := p.disjunction(false); test != nil && p.rest == "" {
			return &Path{[]step{outcome(test)}}, nil
		}
		p.rest = start
		var steps []step
		if !p.accept("$") {
			if name := p.match(bareName); name != nil {
				steps = append(steps, member(name[0]))
			}
		}
		if steps = append(steps, p.steps(true)...); p.rest == "" {
			return &Path{steps}, nil
		}
	}
	return nil, fmt.Errorf("the JSON path %.80q", text)
}

const (
	spaces     = `[ \t\r\n]*`
	nameBytes  = `[^ ,.:{}\[\]()?@$|<>!=+\-*/%"'\\]+`
	quotedText = `"((?:[^"\\]|\\.)+)"`
	position   = `(?:([+-]?\d{1,9})|(?i:last)(?: ([+-]) (\d{1,9}))?)`
)

// pattern anchors an expression in which a space, outside a class, stands for any white space.
func pattern(parts ...string) *regexp.Regexp {
	for i, part := range parts {
		if part != nameBytes {
			parts[i] = strings.ReplaceAll(part, " ", spaces)
		}
	}
	return regexp.MustCompile("^(?:" + strings.Join(parts, "") + ")")
}

var (
	// startsAsFloat finds the names that LanceDB first tries as a float, which can end its parsing.
	startsAsFloat = pattern(`\.\d|\d{20}`)
	bareName      = pattern(nameBytes)
	dottedName    = pattern(`[.:](`, nameBytes, `)`)
	quotedName    = pattern(`[.:]` + quotedText + `|\[ ` + quotedText + ` \]`)
	anyItem       = pattern(`\[ \* \]`)
	anyLevel      = pattern(`\.\*\*(?:\{ (\d{1,2})(?: (?i:to) (\d{1,2}|(?i:last)))? \})?`)
	itemRange     = pattern(` ` + position + `( (?i:to) ` + position + `)? `)
	filterStart   = pattern(`\? \(`)
	existsStart   = pattern(`exists \( `)
	comparator    = pattern(`==|!=|<>|<=|<|>=|>|starts\x20with`)
	literal       = pattern(`null|true|false|-?\d+|` + quotedText)
)

// pathParser's methods return nil for what is not there.
type pathParser struct{ rest string }

func (p *pathParser) skipSpace() { p.rest = strings.TrimLeft(p.rest, " \t\r\n") }

func (p *pathParser) accept(prefix string) (ok bool) {
	p.rest, ok = strings.CutPrefix(p.rest, prefix)
	return ok
}

func (p *pathParser) match(re *regexp.Regexp) []string {
	groups := re.FindStringSubmatch(p.rest)
	if groups != nil {
		p.rest = p.rest[len(groups[0]):]
	}
	return groups
}

// steps reads as many as follow, and the space after them.
func (p *pathParser) steps(withFilters bool) (steps []step) {
	for {
		p.skipSpace()
		before := p.rest
		next := p.step(withFilters)
		if next == nil {
			p.rest = before
			return steps
		}
		steps = append(steps, next)
	}
}

func (p *pathParser) step(withFilters bool) step {
	if groups := p.match(anyLevel); groups != nil {
		return levels(groups[1], groups[2])
	}
	if groups := p.match(dottedName); groups != nil {
		return member(groups[1])
	}
	if groups := p.match(quotedName); groups != nil {
		if name, ok := unescape(groups[1] + groups[2]); ok {
			return member(name.payload)
		}
		return nil
	}
	switch {
	case p.accept(".*"):
		return everyMember
	case p.match(anyItem) != nil:
		return everyItem
	case p.accept("["):
		return p.itemRanges()
	case withFilters && p.match(filterStart) != nil:
		if test := p.disjunction(true); test != nil && p.accept(")") {
			return filter(test)
		}
	}
	return nil
}

func unescape(quoted string) (Value, bool) {
	v, err := Parse(`"` + quoted + `"`)
	return v, err == nil
}

func levels(from, to string) step {
	first, _ := strconv.Atoi(from)
	last, err := strconv.Atoi(to)
	switch {
	case from != "" && to == "":
		last = first
	case err != nil:
		last = math.MaxInt
	}
	return descendants(first, last)
}

func (p *pathParser) itemRanges() step {
	var ranges [][2]index
	for more := true; more; more = p.accept(",") {
		groups := p.match(itemRange)
		if groups == nil {
			return nil
		}
		first := indexOf(groups[1:4])
		if ranges = append(ranges, [2]index{first, first}); groups[4] != "" {
			ranges[len(ranges)-1][1] = indexOf(groups[5:8])
		}
	}
	if !p.accept("]") {
		return nil
	}
	return items(ranges)
}

// indexOf reads the groups of position.
func indexOf(groups []string) index {
	offset, _ := strconv.Atoi(strings.Join(groups, "")) // "last" alone has no digits
	return index{offset, groups[0] == ""}
}

func (p *pathParser) disjunction(inFilter bool) condition {
	return p.chain("||", func() condition {
		return p.chain("&&", func() condition { return p.atom(inFilter) })
	})
}

func (p *pathParser) chain(op string, term func() condition) condition {
	var terms []condition
	for more := true; more; more = p.accept(op) {
		p.skipSpace()
		next := term()
		if next == nil {
			return nil
		}
		terms = append(terms, next)
		p.skipSpace()
	}
	return connect(terms, op == "||")
}

func (p *pathParser) atom(inFilter bool) condition {
	var test condition
	switch {
	case p.accept("("):
		test = p.disjunction(inFilter)
	case p.match(existsStart) != nil:
		if found := p.subpath(true, true); found != nil {
			test = exists(found)
		}
	case strings.HasPrefix(p.rest, "-"): // LanceDB reads a negation, which is no condition
	default:
		return p.comparison(inFilter)
	}
	if !p.accept(")") {
		return nil
	}
	return test
}

func (p *pathParser) comparison(inFilter bool) condition {
	left, op, right := p.operand(inFilter), p.match(comparator), p.operand(inFilter)
	if left == nil || op == nil || right == nil {
		return nil
	}
	return compare(left, op[0], right)
}

func (p *pathParser) operand(inFilter bool) operand {
	p.skipSpace()
	defer p.skipSpace()
	groups := p.match(literal)
	if groups == nil {
		return p.subpath(inFilter, false)
	}
	v, err := Parse(groups[0])
	if err != nil {
		return nil
	}
	return func(*search, Value) []Value { return []Value{v} }
}

func (p *pathParser) subpath(mayBeRelative, withFilters bool) operand {
	relative := mayBeRelative && p.accept("@")
	if !relative && !p.accept("$") {
		return nil
	}
	steps := p.steps(withFilters)
	return func(s *search, current Value) []Value {
		if !relative {
			current = s.root
		}
		return s.follow(steps, current)
	}
}
