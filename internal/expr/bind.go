package expr

import (
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/syntax"
)

// binder turns syntax into nodes. It unwinds by panicking with a refusal, which Bind recovers.
type binder struct {
	schema       *arrow.Schema
	inputs       map[string]input
	literalTypes map[*syntax.Node]arrow.DataType
	// inner is set inside a call, where DataFusion's grammar replaces Lance's.
	inner bool
	pos   int
	// constantBytes is the size of the values computed so far.
	constantBytes int
	// addedMetadata is set once with_metadata is bound, whose effect a constant may hide.
	addedMetadata bool
}

type refusal struct {
	pos int
	err error
}

// invalid refuses what LanceDB refuses too.
func (b *binder) invalid(format string, args ...any) *node {
	panic(refusal{b.pos, fmt.Errorf(format, args...)})
}

// unsupported refuses what LanceDB may accept.
func (b *binder) unsupported(format string, args ...any) *node {
	panic(refusal{b.pos, fmt.Errorf("%w: %s", ErrUnsupported, fmt.Sprintf(format, args...))})
}

func (b *binder) needInner(what string) {
	if !b.inner {
		b.invalid("LanceDB allows %s only inside a call; wrap the expression in coalesce(...)", what)
	}
}

func (b *binder) parse(text string) *syntax.Node {
	tree, err := syntax.Parse(text)
	switch {
	case err == nil:
		return tree
	case err.Certain:
		panic(refusal{err.Pos, errors.New(err.Message)})
	}
	panic(refusal{err.Pos, fmt.Errorf("%w: %s", ErrUnsupported, err.Message)})
}

func (b *binder) bindAll(list []*syntax.Node) []*node {
	nodes := make([]*node, len(list))
	for i, s := range list {
		if s != nil {
			nodes[i] = b.bind(s)
		}
	}
	return nodes
}

func (b *binder) bind(s *syntax.Node) *node {
	defer func(pos int) { b.pos = pos }(b.pos)
	b.pos = s.Pos
	if isLiteral(s) {
		return b.typedLiteral(s)
	}
	b.checkDots(s)
	if in, ok := b.resolve(s); ok {
		return b.column(in)
	}
	switch s.Kind {
	case syntax.Paren:
		return b.bind(s.Args[0])
	case syntax.Call, syntax.Special:
		return b.call(s)
	case syntax.Binary:
		if !b.inner && (s.Text == opAnd || s.Text == opOr) {
			return b.balanced(s)
		}
	}
	n := b.combine(s, b.bindAll(s.Args))
	if s.Negated && s.Kind != syntax.In {
		return b.not(n)
	}
	return n
}

// checkDots refuses, inside a call, a dot after anything but a name.
func (b *binder) checkDots(s *syntax.Node) {
	for ; b.inner && (s.Kind == syntax.Field || s.Kind == syntax.Index); s = unwrapped(s.Args[0]) {
		if before := s.Args[0].Kind; s.Kind == syntax.Field && before != syntax.Name && before != syntax.Field {
			b.pos = s.Pos
			b.invalid("inside a call LanceDB allows a dot only after a name; write ['%s']", s.Text)
		}
	}
}

func (b *binder) combine(s *syntax.Node, args []*node) *node {
	switch s.Kind {
	case syntax.Unary:
		return b.unary(s.Text, args[0])
	case syntax.Binary:
		return b.binary(s.Text, args[0], args[1])
	case syntax.Is:
		return b.is(s.Text, args[0])
	case syntax.In:
		return b.in(b.comparands(args...), s.Negated)
	case syntax.Between:
		return b.between(args[0], args[1], args[2])
	case syntax.Match:
		return b.patternMatch(s.Text, b.decoded(args[0]), args[1])
	case syntax.Cast:
		return b.writtenCast(s, args[0])
	case syntax.Field:
		return b.field(args[0], s.Text)
	case syntax.Index:
		if s.Args[1].Kind == syntax.String {
			return b.field(args[0], s.Args[1].Text)
		}
		return b.element(args[0], args[1])
	case syntax.Tuple:
		b.needInner("a tuple")
		return b.invoke("struct", args...)
	case syntax.Quantified:
		b.needInner("ANY and ALL")
		if s.All {
			return b.allOf(s.Text, args[0], args[1])
		}
		return b.anyOf(s.Text, args[0], args[1])
	case syntax.Case:
		b.needInner("CASE")
		return b.caseOf(args[0], args[1:len(args)-1], args[len(args)-1])
	}
	return b.list(s, args)
}

// balanced pairs up a chain of ANDs or ORs as Lance does; the shape decides which IN lists meet.
func (b *binder) balanced(s *syntax.Node) *node {
	chain := []*syntax.Node{s}
	for chain[0].Kind == syntax.Binary && chain[0].Text == s.Text {
		chain = append([]*syntax.Node{chain[0].Args[0], chain[0].Args[1]}, chain[1:]...)
	}
	terms := b.bindAll(chain)
	for len(terms) > 1 {
		var next []*node
		for ; len(terms) > 1; terms = terms[2:] {
			next = append(next, b.connective(s.Text, terms[0], terms[1]))
		}
		terms = append(next, terms...)
	}
	return terms[0]
}
