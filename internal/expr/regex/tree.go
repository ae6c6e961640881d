package regex

import (
	"reflect"
	"slices"
	"unicode/utf8"

	"lancekeeper/internal/expr/charset"
)

type op int

const (
	opEmpty     op = iota
	opLiteral      // text
	opClass        // one character of set
	opRepeat       // subs[0], from min to max times
	opCapture      // subs[0], as group number index
	opConcat       // subs
	opAlternate    // the first of subs that leads to a match

	// The rest test the place and consume nothing.
	opTextStart
	opTextEnd
	opLineStart
	opLineEnd
	opBoundary
	opNotBoundary
	opASCIIBoundary
)

const unbounded = -1

// node is a pattern with its flags applied. The constructors below give it the
// shape that Rust does, because LanceDB's results depend on that shape.
type node struct {
	op       op
	text     string
	set      charset.Set
	min, max int
	lazy     bool
	index    int
	subs     []*node
}

func class(set charset.Set) *node {
	if len(set) == 1 && set[0].Lo == set[0].Hi {
		return &node{op: opLiteral, text: string(set[0].Lo)}
	}
	return &node{op: opClass, set: set}
}

func single(c rune) charset.Set { return charset.Set{{Lo: c, Hi: c}} }

func repeat(sub *node, least, most int, lazy bool) *node {
	if !sub.contains(opLiteral, opClass) {
		if least = min(least, 1); most != 0 {
			most = 1
		}
	}
	switch {
	case most == 0:
		return &node{op: opEmpty}
	case least == 1 && most == 1:
		return sub
	}
	return &node{op: opRepeat, min: least, max: most, lazy: lazy, subs: []*node{sub}}
}

func concat(parts []*node) *node {
	var subs []*node
	var text []byte
	flush := func() {
		if len(text) > 0 {
			subs, text = append(subs, &node{op: opLiteral, text: string(text)}), text[:0]
		}
	}
	for _, part := range flatten(opConcat, parts) {
		if part.op == opLiteral || part.op == opEmpty {
			text = append(text, part.text...)
		} else {
			flush()
			subs = append(subs, part)
		}
	}
	switch flush(); len(subs) {
	case 0:
		return &node{op: opEmpty}
	case 1:
		return subs[0]
	}
	return &node{op: opConcat, subs: subs}
}

func alternate(branches []*node) *node {
	branches = flatten(opAlternate, branches)
	if len(branches) == 1 {
		return branches[0]
	}
	var ranges []charset.Range
	characters, classes := 0, 0
	for _, branch := range branches {
		if c, size := utf8.DecodeRuneInString(branch.text); size > 0 && size == len(branch.text) {
			ranges, characters = append(ranges, single(c)...), characters+1
		} else if branch.op == opClass {
			ranges, classes = append(ranges, branch.set...), classes+1
		}
	}
	if max(characters, classes) == len(branches) {
		return class(charset.Of(ranges...))
	}
	shared := sharedStart(branches)
	if len(shared) == 0 {
		return &node{op: opAlternate, subs: branches}
	}
	// Factoring out a repetition changes which match wins: a?a|a?b finds all
	// of "ab". That is a fault of the Rust release in LanceDB, and so its result.
	rests := make([]*node, len(branches))
	for i, branch := range branches {
		rests[i] = concat(branch.subs[len(shared):])
	}
	return concat(append(slices.Clone(shared), alternate(rests)))
}

func sharedStart(branches []*node) []*node {
	shared := branches[0].subs
	for _, branch := range branches {
		if branch.op != opConcat {
			return nil
		}
		n := 0
		for n < min(len(shared), len(branch.subs)) && reflect.DeepEqual(shared[n], branch.subs[n]) {
			n++
		}
		shared = shared[:n]
	}
	return shared
}

func flatten(kind op, nodes []*node) (flat []*node) {
	for _, n := range nodes {
		if n.op == kind {
			flat = append(flat, n.subs...)
		} else {
			flat = append(flat, n)
		}
	}
	return flat
}

func (n *node) has(test func(*node) bool) bool {
	return test(n) || slices.ContainsFunc(n.subs, func(sub *node) bool { return sub.has(test) })
}

func (n *node) contains(ops ...op) bool {
	return n.has(func(n *node) bool { return slices.Contains(ops, n.op) })
}

func (n *node) canBeEmpty() bool {
	switch n.op {
	case opLiteral, opClass:
		return false
	case opAlternate:
		return slices.ContainsFunc(n.subs, (*node).canBeEmpty)
	case opRepeat:
		return n.min == 0 || n.subs[0].canBeEmpty()
	}
	return !slices.ContainsFunc(n.subs, func(sub *node) bool { return !sub.canBeEmpty() })
}

// maxWeight keeps clear of the 10 MiB that Rust allows a compiled pattern,
// which \w{200} nearly fills.
const maxWeight = 120_000

// weight estimates the size of Rust's automaton in ranges of characters. It stops counting past maxWeight.
func (n *node) weight() int {
	const beyondASCII = 24 // the states that tell the lengths of UTF-8 apart
	total := 1 + len(n.text) + len(n.set)
	if !n.set.IsASCII() {
		total += beyondASCII
	}
	for _, sub := range n.subs {
		total += sub.weight() * min(max(n.min, n.max, 1), maxWeight)
	}
	return min(total, maxWeight+1)
}
