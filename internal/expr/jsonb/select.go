package jsonb

import (
	"cmp"
	"errors"
	"math"
	"strings"
)

// maxEffort bounds what one search may visit and copy, beyond a few passes over its document.
const maxEffort = 16 << 20

var errTooMuch = errors.New("a JSON path that selects or compares too much")

// search is one application of a Path.
type search struct {
	root Value
	// budget is roughly in bytes. Once it is spent, every step finds nothing.
	budget int
}

func (s *search) spend(values int) bool {
	const bytesEach = 24
	s.budget -= values * bytesEach
	return s.budget >= 0
}

// step appends what it finds in one value.
type step func(s *search, found []Value, in Value) []Value

// Select returns the values that the path finds, in order.
func (p *Path) Select(root Value) ([]Value, error) {
	const passes = 32
	s := &search{root, maxEffort + passes*len(root.payload)}
	found := s.follow(p.steps, root)
	size := 0
	for _, v := range found {
		size += wordBytes + len(v.payload)
	}
	if size > s.budget || size > lengthMask {
		return nil, errTooMuch
	}
	return found, nil
}

// Gather returns the only value of a selection, or else an array of them.
func Gather(found []Value) Value {
	if len(found) == 1 {
		return found[0]
	}
	return arrayOf(found)
}

func (s *search) follow(steps []step, from Value) []Value {
	values := []Value{from}
	for _, step := range steps {
		var found []Value
		for _, v := range values {
			if s.spend(1 + v.Len()) {
				found = step(s, found, v)
			}
		}
		values = found
	}
	return values
}

func member(key string) step {
	return func(_ *search, found []Value, in Value) []Value {
		if v, ok := in.Member(key); ok {
			return append(found, v)
		}
		return found
	}
}

func appendChildren(found []Value, in Value) []Value {
	for _, v := range in.All() {
		found = append(found, v)
	}
	return found
}

func everyMember(_ *search, found []Value, in Value) []Value {
	if in.Kind != Object {
		return found
	}
	return appendChildren(found, in)
}

// everyItem takes any other value for an array of one.
func everyItem(_ *search, found []Value, in Value) []Value {
	if in.Kind != Array {
		return append(found, in)
	}
	return appendChildren(found, in)
}

// descendants finds, parents first, the values from first to last levels below.
func descendants(first, last int) step {
	var descend func(s *search, found []Value, in Value, level int) []Value
	descend = func(s *search, found []Value, in Value, level int) []Value {
		if first <= level && level <= last {
			found = append(found, in)
		}
		if level < last && s.spend(in.Len()) {
			for _, v := range in.All() {
				found = descend(s, found, v, level+1)
			}
		}
		return found
	}
	return func(s *search, found []Value, in Value) []Value { return descend(s, found, in, 0) }
}

// index is a place in an array, counted from its first item or from its last.
type index struct {
	offset   int
	fromLast bool
}

func (i index) in(length int) int {
	if i.fromLast {
		return length - 1 + i.offset
	}
	return i.offset
}

// items finds an array's items in each of some inclusive ranges.
func items(ranges [][2]index) step {
	return func(s *search, found []Value, in Value) []Value {
		if in.Kind != Array {
			return found
		}
		all := appendChildren(nil, in)
		for _, r := range ranges {
			start, end := max(r[0].in(len(all)), 0), min(r[1].in(len(all))+1, len(all))
			if start < end && s.spend(end-start) {
				found = append(found, all[start:end]...)
			}
		}
		return found
	}
}

// condition gives True, False, or Null if it compares what cannot be compared.
type condition func(s *search, current Value) Kind

// operand gives the values of one side of a comparison.
type operand func(s *search, current Value) []Value

func filter(test condition) step {
	return func(s *search, found []Value, in Value) []Value {
		if test(s, in) == True {
			return append(found, in)
		}
		return found
	}
}

func outcome(test condition) step {
	return func(s *search, found []Value, in Value) []Value { return append(found, Value{Kind: test(s, in)}) }
}

// connect is Null if any term is, unlike SQL's AND and OR.
func connect(terms []condition, or bool) condition {
	return func(s *search, current Value) Kind {
		result := boolOf(!or).Kind
		for _, term := range terms {
			switch k := term(s, current); k {
			case Null:
				return Null
			case boolOf(or).Kind:
				result = k
			}
		}
		return result
	}
}

func exists(find operand) condition {
	return func(s *search, current Value) Kind { return boolOf(len(find(s, current)) > 0).Kind }
}

// compare opens arrays on both sides; the first pair that is not False decides.
func compare(left operand, op string, right operand) condition {
	return func(s *search, current Value) Kind {
		xs, ys := s.opened(left(s, current)), s.opened(right(s, current))
		for _, x := range xs {
			if !s.spend(len(ys)) {
				break
			}
			for _, y := range ys {
				if k := comparePair(x, op, y); k != False {
					return k
				}
			}
		}
		return False
	}
}

func (s *search) opened(values []Value) (all []Value) {
	for _, v := range values {
		if s.spend(1 + v.Len()) {
			all = everyItem(s, all, v)
		}
	}
	return all
}

func comparePair(x Value, op string, y Value) Kind {
	isBool := func(v Value) bool { return v.Kind == False || v.Kind == True }
	unequal := op == "!=" || op == "<>"
	var order int
	switch {
	case x.nested() || y.nested():
		return Null
	case op == "starts with":
		if x.Kind != String || y.Kind != String {
			return Null
		}
		return boolOf(strings.HasPrefix(x.payload, y.payload)).Kind
	case x.Kind == Number && y.Kind == Number:
		order = compareNumbers(x, y)
	case x.Kind == y.Kind || isBool(x) && isBool(y):
		order = cmp.Or(cmp.Compare(x.Kind, y.Kind), strings.Compare(x.payload, y.payload))
	case unequal:
		return True
	default:
		return Null
	}
	if unequal {
		return boolOf(order != 0).Kind
	}
	return boolOf(strings.IndexByte(op, "<=>"[order+1]) >= 0).Kind
}

// compareNumbers is exact between integers, and puts NaN last.
func compareNumbers(x, y Value) int {
	xBits, xNegative, xExact := x.integer()
	yBits, yNegative, yExact := y.integer()
	switch a, b := x.Float(), y.Float(); {
	case xExact && yExact && xNegative == yNegative:
		return cmp.Compare(xBits, yBits)
	case math.IsNaN(a) || math.IsNaN(b):
		return cmp.Compare(b, a) // which puts it first
	default:
		return cmp.Compare(a, b)
	}
}
