package expr

import (
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/kernel"
)

func init() {
	operatorRules = append(operatorRules, func(b *binder, op string, l, r *node) *node {
		if !strings.Contains(op, "~~") {
			return nil
		}
		b.needInner(op)
		args := b.textArguments("TT", []*node{l, r})
		n := b.strict(strings.TrimPrefix(op, "!"), typeBool, kernel.Like(strings.HasSuffix(op, "*")), args[0], args[1])
		if op[0] == '!' {
			return b.not(n)
		}
		return n
	})
}

// patternMatch binds LIKE, ILIKE and SIMILAR TO.
func (b *binder) patternMatch(op string, subject, pattern *node) *node {
	if op == "SIMILAR" {
		return b.similar(subject, pattern)
	}
	pattern = b.decoded(pattern)
	args := []*node{subject, pattern}
	for i, arg := range args {
		if other := args[1-i].typ; isBinary(arg.typ) && is(other, arrow.STRING, arrow.LARGE_STRING) {
			args[i] = b.cast(arg, other)
		}
	}
	if !is(subject.typ, arrow.NULL) && !is(pattern.typ, arrow.NULL) {
		args = b.textArguments("TT", args)
	} else if t := commonType(subject.typ, pattern.typ); !isText(t) && !is(t, arrow.NULL) {
		b.unsupported("%s between NULL and %s", op, t)
	} else {
		return null(typeBool)
	}
	args = b.unify(commonType, args)
	return b.like(args[0], args[1], op == "ILIKE")
}

func (b *binder) like(subject, pattern *node, ignoreCase bool) *node {
	switch text, isConstant := constantOf[string](pattern); {
	case pattern.isNull():
		return null(typeBool)
	case ignoreCase:
		return b.apply("ILIKE", typeBool, kernel.Like(true), subject, pattern)
	case isConstant && !strings.ContainsAny(text, `%_\`):
		return b.compare("=", subject, pattern) // which DataFusion may merge with others
	}
	return b.apply("LIKE", typeBool, kernel.Like(false), subject, pattern)
}

// similar binds SIMILAR TO, which to DataFusion is a search for a regular
// expression that it neither coerces nor rewrites.
func (b *binder) similar(subject, pattern *node) *node {
	b.needInner("SIMILAR TO")
	if !is(pattern.typ, arrow.STRING, arrow.NULL) {
		b.invalid("the pattern of SIMILAR TO must be a string, not %s", pattern.typ)
	}
	if !isText(subject.typ) || pattern.isNull() || !same(subject.typ, pattern.typ) && (varies(pattern) || !varies(subject)) {
		b.unsupported("%s SIMILAR TO %s with these operands, which LanceDB cannot compute", subject.typ, pattern.typ)
	}
	return b.isMatch(subject, pattern, null(typeText))
}
