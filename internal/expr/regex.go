package expr

import (
	"errors"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/kernel"
	"lancekeeper/internal/expr/regex"
)

func init() {
	registerKeepers([]function{
		{"regexp_like", 2, 3, bindRegexpLike},
		{"regexp_match", 2, 3, bindRegexpMatch},
		{"regexp_replace", 3, 4, bindRegexpReplace},
		{"regexp_count", 2, 4, bindRegexpCount},
		{"regexp_instr", 2, 6, bindRegexpInstr},
	})
	operatorRules = append(operatorRules, (*binder).regexOperator)
}

// argumentOr returns an optional argument.
func argumentOr(args []*node, i int, otherwise *node) *node {
	if i < len(args) {
		return args[i]
	}
	return otherwise
}

func anyVaries(args ...*node) bool { return slices.ContainsFunc(args, varies) }

// prepare compiles a constant pattern, and refuses it if we cannot match it.
// One that LanceDB cannot compile either is left to fail on its rows.
func (b *binder) prepare(p *kernel.Patterns, rule kernel.FlagRule, pattern, flags *node) *kernel.Patterns {
	text, ok := constantOf[string](pattern)
	if !ok || varies(flags) {
		return p
	}
	if letters, ok := constantOf[string](flags); ok {
		prefix, err := rule(letters)
		if err != nil {
			return p
		}
		text = prefix + text
	}
	if _, err := p.Compile(text); errors.Is(err, ErrUnsupported) {
		panic(refusal{b.pos, err})
	}
	return p
}

func (b *binder) isMatch(subject, pattern, flags *node) *node {
	// With nothing but constants, LanceDB looks for a null before it compiles.
	p := b.prepare(&kernel.Patterns{Constant: varies(subject) && !anyVaries(pattern, flags)}, kernel.MatchFlags, pattern, flags)
	return b.apply("regexp_like", typeBool, p.IsMatch, subject, pattern, flags)
}

func bindRegexpLike(b *binder, args []*node) *node {
	args = b.textArguments("TTT", args)
	flags := argumentOr(args, 2, scalar(typeText, ""))
	if letters, ok := constantOf[string](flags); ok && is(flags.typ, arrow.STRING) && (letters == "" || letters == "i") {
		return b.search(args[0], args[1], letters == "i", false)
	}
	return b.isMatch(args[0], args[1], flags)
}

func (b *binder) regexOperator(op string, subject, pattern *node) *node {
	if !slices.Contains([]string{"~", "~*", "!~", "!~*"}, op) {
		return nil
	}
	b.needInner(op)
	args := b.textArguments("TT", []*node{subject, pattern})
	return b.search(args[0], args[1], strings.HasSuffix(op, "*"), op[0] == '!')
}

// search binds the operator ~ and its kin, with DataFusion's rewrites of a constant pattern.
func (b *binder) search(subject, pattern *node, ignoreCase, negated bool) *node {
	flags := null(typeText)
	if ignoreCase {
		flags = scalar(typeText, "i")
	}
	var n *node
	switch text, isConstant := constantOf[string](pattern); {
	case subject.isNull() && !varies(pattern), pattern.isNull():
		return null(typeBool)
	case text == ".*" && !negated:
		return b.notNull(subject)
	case isConstant:
		re, err := new(kernel.Patterns).Compile(text)
		if err != nil {
			panic(refusal{b.pos, err})
		}
		if varies(subject) {
			n = b.anyComparison(subject, re.Comparisons(ignoreCase), ignoreCase)
		}
	}
	if n == nil {
		n = b.isMatch(subject, pattern, flags)
	}
	if negated {
		return b.not(n)
	}
	return n
}

// anyComparison returns the OR of the comparisons, or nil if there are none.
func (b *binder) anyComparison(subject *node, comparisons []regex.Comparison, ignoreCase bool) (all *node) {
	for _, c := range comparisons {
		args := []*node{subject}
		for _, text := range c.Texts {
			args = append(args, scalar(subject.typ, text))
		}
		var n *node
		switch {
		case c.IsLike:
			n = b.like(subject, args[1], ignoreCase)
		case c.IsList:
			n = b.in(args, false)
		default:
			n = b.compare("=", subject, args[1])
		}
		if all != nil {
			n = b.connective(opOr, all, n)
		}
		all = n
	}
	return all
}

func bindRegexpMatch(b *binder, args []*node) *node {
	args = b.textArguments("sss", args)
	flags := argumentOr(args, 2, null(typeText))
	p := b.prepare(&kernel.Patterns{Locating: true}, kernel.MatchFlags, args[1], flags)
	return b.apply("regexp_match", arrow.ListOf(args[0].typ), p.Groups, args[0], args[1], flags)
}

func bindRegexpReplace(b *binder, args []*node) *node {
	args = b.overloaded("ssss", args, typeView, typeLargeText, typeText)
	flags := argumentOr(args, 3, null(typeText))
	p := b.prepare(&kernel.Patterns{Locating: true, Constant: !anyVaries(args[1:]...)}, kernel.ReplaceFlags, args[1], flags)
	op, f := "regexp_replace with flags", p.Replace(true)
	if len(args) == 3 {
		op, f = "regexp_replace", p.Replace(false)
		if head := extractedHead(args[1], args[2]); head != nil {
			f = p.Extract(head)
		}
	}
	return b.apply(op, args[0].typ, f, args[0], args[1], flags, args[2])
}

// extractedHead returns the pattern for Patterns.Extract, or nil where DataFusion does not take that short cut.
func extractedHead(pattern, replacement *node) *regex.Regexp {
	text, _ := constantOf[string](pattern)
	template, _ := constantOf[string](replacement)
	head, ok := strings.CutSuffix(text, ".*$")
	if !ok || !strings.HasPrefix(head, "^") || regex.DollarSyntax(template) != "${1}" {
		return nil
	}
	if re, err := regex.Compile(head); err == nil && re.Groups() == 1 {
		return re
	}
	return nil
}

func bindRegexpCount(b *binder, args []*node) *node {
	args = b.textArguments("ssis", args)
	start, flags := argumentOr(args, 2, scalar(typeInt64, int64(1))), argumentOr(args, 3, null(typeText))
	p := b.prepare(&kernel.Patterns{Locating: true}, kernel.CountFlags, args[1], flags)
	return b.apply("regexp_count", typeInt64, p.Count, args[0], args[1], flags, start)
}

func bindRegexpInstr(b *binder, args []*node) *node {
	args = b.textArguments("ssiisi", args)
	number := func(i int, otherwise int64) *node {
		n := argumentOr(args, i, scalar(typeInt64, otherwise))
		if n.isNull() { // LanceDB reads the 0 under it
			return scalar(typeInt64, int64(0))
		}
		return n
	}
	flags := argumentOr(args, 4, null(typeText))
	p := b.prepare(&kernel.Patterns{Locating: true}, kernel.CountFlags, args[1], flags)
	return b.apply("regexp_instr", typeInt64, p.Position, args[0], args[1], flags, number(2, 1), number(3, 1), number(5, 0))
}
