package expr

import (
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/kernel"
)

func (b *binder) regexOperator(op string, subject, pattern *node) *node {
	b.needInner(op)
	n := b.regex(subject, pattern, strings.HasSuffix(op, "*"))
	if op[0] == '!' {
		return b.not(n)
	}
	return n
}

func (b *binder) regex(subject, pattern *node, ignoreCase bool) *node {
	if !isText(subject.typ) || !is(pattern.typ, arrow.STRING) || pattern.constant == nil || pattern.isNull() {
		b.unsupported("a regular expression other than a constant one on text")
	}
	text, _ := constantOf[string](pattern)
	// DataFusion rewrites these to comparisons that treat null or case differently.
	if strings.Trim(text, ".*()|") == "" || ignoreCase && strings.ContainsAny(text, "^$") {
		b.unsupported("the regular expression %q", text)
	}
	f, err := kernel.Regex(text, ignoreCase)
	if err != nil {
		panic(refusal{b.pos, err})
	}
	if ignoreCase {
		return b.apply("~*", typeBool, f, subject, pattern)
	}
	return b.apply("~", typeBool, f, subject, pattern)
}
