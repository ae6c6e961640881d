package regex

import (
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/expr/charset"
)

// chain is a pattern that is a plain sequence of literals, repeated classes,
// assertions and group edges, such as [0-9]+ or ^(\w+)@(.+)$. It is matched by
// direct backtracking, which allocates nothing and is several times faster than
// Go's regexp; a text on which that takes long is handed over to the latter.
type chain struct {
	links []link
	width int // of a Match
	// opens has the bytes at which a match can start.
	opens arrays.ByteSet
	// leader is the link that a match starts with, if that is a run without a limit.
	leader *link
	// isRun says that the pattern is just its leader, and greedy, so that nothing is ever given back.
	isRun      bool
	mayBeEmpty bool
}

// link is a literal, a run of a class (opRepeat), one edge of a group (opCapture) or an assertion.
type link struct {
	op       op
	text     string
	set      charset.Set
	ascii    *[utf8.RuneSelf]bool
	min, max int
	lazy     bool
	slot     int
}

// maxLinks bounds the depth of the backtracking.
const maxLinks = 200

func newChain(tree *node, groups int) *chain {
	c := &chain{width: 2 * (groups + 1)}
	if !c.add(tree) || len(c.links) > maxLinks {
		return nil
	}
	if first := slices.IndexFunc(c.links, func(l link) bool { return l.op != opCapture }); first >= 0 && c.links[first].max == math.MaxInt {
		c.leader = &c.links[first]
		c.isRun = len(c.links) == 1 && !c.leader.lazy
	}
	for _, l := range c.links {
		switch l.op {
		case opLiteral:
			c.opens.Add(l.text[0])
			return c
		case opRepeat:
			c.open(l.set)
			if l.min > 0 {
				return c
			}
		}
	}
	c.open(charset.All)
	c.mayBeEmpty = true
	return c
}

func (c *chain) isAnchored() bool { return len(c.links) > 0 && c.links[0].op == opTextStart }

func (c *chain) open(set charset.Set) {
	for _, r := range set {
		for b := int(string(r.Lo)[0]); b <= int(string(r.Hi)[0]); b++ {
			if utf8.RuneStart(byte(b)) {
				c.opens.Add(byte(b))
			}
		}
	}
}

func (c *chain) add(n *node) bool {
	switch n.op {
	case opEmpty:
	case opAlternate:
		return false
	case opConcat:
		return !slices.ContainsFunc(n.subs, func(sub *node) bool { return !c.add(sub) })
	case opCapture:
		c.links = append(c.links, link{op: opCapture, slot: 2 * n.index})
		ok := c.add(n.subs[0])
		c.links = append(c.links, link{op: opCapture, slot: 2*n.index + 1})
		return ok
	case opClass:
		c.addRun(n.set, 1, 1, false)
	case opRepeat:
		switch sub := n.subs[0]; {
		case sub.op == opClass:
			c.addRun(sub.set, n.min, n.max, n.lazy)
		case utf8.RuneCountInString(sub.text) == 1:
			c.addRun(single([]rune(sub.text)[0]), n.min, n.max, n.lazy)
		default:
			return false
		}
	default:
		c.links = append(c.links, link{op: n.op, text: n.text})
	}
	return true
}

func (c *chain) addRun(set charset.Set, least, most int, lazy bool) {
	if most == unbounded {
		most = math.MaxInt
	}
	l := link{op: opRepeat, set: set, ascii: new([utf8.RuneSelf]bool), min: least, max: most, lazy: lazy}
	for b := range l.ascii {
		l.ascii[b] = set.Has(rune(b))
	}
	c.links = append(c.links, l)
}

// take passes up to most characters of the link's class, and says how many.
func (l *link) take(s string, at, most int) (end, count int) {
	for ; count < most && at < len(s); count++ {
		if b := s[at]; b < utf8.RuneSelf {
			if !l.ascii[b] {
				break
			}
			at++
			continue
		}
		c, size := utf8.DecodeRuneInString(s[at:])
		if !l.set.Has(c) {
			break
		}
		at += size
	}
	return at, count
}

// walk is the search of one text for a chain.
type walk struct {
	s      string
	slots  []int
	found  []int // the matches, one after another
	budget int   // steps left
}

func budgetFor(s string) int {
	const stepsPerByte, spareSteps = 32, 1024
	return stepsPerByte*len(s) + spareSteps
}

// run finds up to limit matches. It returns false if it gave up.
func (w *walk) run(c *chain, s string, limit int) bool {
	w.s, w.found, w.budget = s, w.found[:0], budgetFor(s)
	w.slots = slices.Grow(w.slots[:0], c.width)[:c.width]
	anchored, lastEnd := c.isAnchored(), -1
	for at := 0; at <= len(s) && limit > 0 && w.budget > 0; {
		if at += c.opens.Skip(s[at:]); anchored && at > 0 {
			break
		}
		after, matched := w.try(c, at)
		if matched && after != lastEnd {
			w.found, lastEnd, limit = append(w.found, w.slots...), after, limit-1
		}
		at = max(after, at+1)
	}
	return w.budget > 0
}

// try leaves the match that starts at a place in slots, and returns its end.
// If there is none, it returns the next place that is worth trying.
func (w *walk) try(c *chain, at int) (after int, matched bool) {
	if c.isRun {
		var count int
		after, count = c.leader.take(w.s, at, math.MaxInt)
		matched = count >= c.leader.min
	} else if after = w.follow(c.links, at); after >= 0 {
		matched = true
	} else if after = at; c.leader != nil {
		after, _ = c.leader.take(w.s, at, math.MaxInt)
	}
	if !matched {
		// A later start within the leader's run could only end it at places that have just failed.
		return after + 1, false
	}
	w.slots[0], w.slots[1] = at, after
	return after, true
}

// follow returns where the links end if they match at a place, and else -1.
func (w *walk) follow(links []link, at int) int {
	for i := range links {
		w.budget--
		switch l := &links[i]; l.op {
		case opRepeat:
			return w.followRun(l, links[i+1:], at)
		case opCapture:
			w.slots[l.slot] = at
		case opLiteral:
			if !strings.HasPrefix(w.s[at:], l.text) {
				return -1
			}
			at += len(l.text)
		default:
			if !holds(l.op, w.s[:at], w.s[at:]) {
				return -1
			}
		}
	}
	return at
}

func (w *walk) followRun(l *link, rest []link, at int) int {
	first := l.max
	if l.lazy {
		first = l.min
	}
	at, count := l.take(w.s, at, first)
	for w.budget -= count; l.min <= count && count <= l.max && w.budget > 0; w.budget-- {
		if end := w.follow(rest, at); end >= 0 {
			return end
		}
		if !l.lazy {
			_, size := utf8.DecodeLastRuneInString(w.s[:at])
			at, count = at-size, count-1
		} else if next, taken := l.take(w.s, at, 1); taken == 1 {
			at, count = next, count+1
		} else {
			break
		}
	}
	return -1
}

func holds(assertion op, before, after string) bool {
	switch assertion {
	case opTextStart:
		return before == ""
	case opTextEnd:
		return after == ""
	case opLineStart:
		return before == "" || before[len(before)-1] == '\n'
	case opLineEnd:
		return after == "" || after[0] == '\n'
	case opASCIIBoundary:
		return (before != "" && isASCIIWord(before[len(before)-1])) != (after != "" && isASCIIWord(after[0]))
	}
	previous, _ := utf8.DecodeLastRuneInString(before)
	next, _ := utf8.DecodeRuneInString(after)
	return isWord(previous) != isWord(next) == (assertion == opBoundary)
}
