package expr

import (
	"math"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/syntax"
)

// function is an entry of the registry. Each family keeps a table of them in a file of its own.
type function struct {
	names            string // separated by spaces
	minArgs, maxArgs int
	bind             bindFunc
}

// bindFunc coerces the arguments and chooses the result type and the kernel.
type bindFunc func(b *binder, args []*node) *node

const many = math.MaxInt

var volatileFunctions = strings.Fields("now today current_date current_time current_timestamp random rand uuid")

func (b *binder) call(s *syntax.Node) *node {
	name := lowerASCII(s.Text)
	if s.Kind == syntax.Special {
		b.needInner(name + "()")
	}
	if s.Text == "is_valid" && !b.inner && len(s.Args) > 0 { // Lance's own, so its argument stays in the outer grammar
		return b.notNull(b.bind(s.Args[0]))
	}
	if slices.Contains(volatileFunctions, name) {
		b.invalid("%s() is not deterministic", name)
	}
	f := b.function(name, len(s.Args))
	if name == syntax.JSONBLiteral && b.inner {
		b.invalid("LanceDB allows a JSONB literal only outside a call")
	}
	defer func(inner bool) { b.inner = inner }(b.inner)
	b.inner = true
	args := b.bindArguments(name, s.Args)
	if slices.ContainsFunc(args, func(n *node) bool { return isDictionary(n.typ) }) && !slices.Contains(dictionaryKeepers, name) {
		return b.callDecoded(name, f, args)
	}
	return f.bind(b, args)
}

// bindArguments lets get_field(st, 'geo', 'lat') read the input st.geo, as LanceDB records it.
func (b *binder) bindArguments(name string, list []*syntax.Node) []*node {
	if name == "get_field" && len(list) > 2 && list[1].Kind == syntax.String {
		if in, ok := b.resolveField(list[0], list[1].Text); ok {
			return append([]*node{b.column(in)}, b.bindAll(list[2:])...)
		}
	}
	return b.bindAll(list)
}

func (b *binder) function(name string, args int) function {
	f, ok := functions[name]
	switch {
	case !ok:
		b.unsupported("the function %s()", name)
	case args < f.minArgs || args > f.maxArgs:
		b.unsupported("%s() with %d arguments", name, args)
	}
	return f
}

// invoke binds a call of a registered function.
func (b *binder) invoke(name string, args ...*node) *node {
	return b.function(name, len(args)).bind(b, args)
}

// uniform casts all arguments to the type that they share, if that is a
// candidate, and else to the first candidate that accepts them all.
func (b *binder) uniform(args []*node, candidates ...arrow.DataType) []*node {
	for _, fits := range []func(to, from arrow.DataType) bool{same, accepts} {
		for _, t := range candidates {
			if !slices.ContainsFunc(args, func(n *node) bool { return !fits(t, n.typ) }) {
				return b.castAll(args, t)
			}
		}
	}
	b.unsupported("an argument of type %s here", args[0].typ)
	return nil
}

// accepts reports whether DataFusion converts an argument implicitly.
func accepts(to, from arrow.DataType) bool {
	switch {
	case same(to, from), is(from, arrow.NULL), is(to, arrow.STRING, arrow.LARGE_STRING):
		return true
	case is(to, arrow.STRING_VIEW):
		return isText(from)
	case is(to, arrow.FLOAT64):
		return isNumeric(from) || is(from, arrow.FLOAT16)
	case is(to, arrow.FLOAT32):
		return isInteger(from) || is(from, arrow.FLOAT16)
	}
	return isInteger(to) && isInteger(from) && same(numberType(to, from), to)
}

// A family of types or functions adds itself from its own file's init: its
// functions by register, and what operators and casts mean for its
// types by a rule. A rule returns nil for what is not its own, and is asked
// before the rules for numbers and text.
var (
	functions = map[string]function{}

	// operatorRules bind a binary operator other than AND and OR.
	operatorRules []func(b *binder, op string, l, r *node) *node
	// comparisonRules rewrite the comparison of l with a constant r of the same type.
	comparisonRules []func(b *binder, op string, l, r *node) *node
	// castRules bind opCast or opTryCast between different types.
	castRules []func(b *binder, op string, n *node, to arrow.DataType) *node
)

func register(family []function) {
	for _, f := range family {
		for name := range strings.FieldsSeq(f.names) {
			if _, taken := functions[name]; taken {
				panic("expr: two functions are called " + name)
			}
			functions[name] = f
		}
	}
}

// registerKeepers registers functions that get a dictionary argument as it is: see dictionaryKeepers.
func registerKeepers(family []function) {
	register(family)
	for _, f := range family {
		dictionaryKeepers = append(dictionaryKeepers, strings.Fields(f.names)...)
	}
}
