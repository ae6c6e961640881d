package expr

import (
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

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
