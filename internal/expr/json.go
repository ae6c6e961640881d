package expr

import (
	"errors"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/jsonb"
	"lancekeeper/internal/expr/kernel"
	"lancekeeper/internal/expr/syntax"
)

// LanceDB plans a JSON column as large binary. A query then computes on its
// JSONB, but a refresh on its text, and fails in any function that insists on
// binary data. So casts and hashes get the text, and the JSON functions JSONB.

func init() {
	register(jsonFunctions)
	functions[syntax.JSONBLiteral] = function{minArgs: 1, maxArgs: 1, bind: bindJSONBLiteral} // its name has a space, so that no call reaches it
	castRules = append(castRules, (*binder).castJSON)
}

var (
	typeJSONB      = arrow.BinaryTypes.LargeBinary
	typeTaggedJSON = arrow.StructOf(
		arrow.Field{Name: "value", Type: typeJSONB, Nullable: true},
		arrow.Field{Name: "type_tag", Type: arrow.PrimitiveTypes.Uint8})
)

var jsonFunctions = []function{
	byKey("json_get", typeJSONB, kernel.JSONGet(kernel.JSONToDocument)),
	byKey("json_get_string", typeText, kernel.JSONGet(kernel.JSONToString)),
	byKey("json_get_int", typeInt64, kernel.JSONGet(kernel.JSONToInt)),
	byKey("json_get_float", typeFloat64, kernel.JSONGet(kernel.JSONToFloat)),
	byKey("json_get_bool", typeBool, kernel.JSONGet(kernel.JSONToBool)),
	byPath("json_extract", 2, typeText, kernel.JSONExtract),
	byPath("json_extract_with_type", 2, typeTaggedJSON, kernel.JSONExtractWithType),
	byPath("json_exists", 2, typeBool, kernel.JSONExists),
	byPath("json_array_length", 2, typeInt64, kernel.JSONArrayLength),
	byPath("json_array_contains", 3, typeBool, kernel.JSONArrayContains),
}

func bindJSONBLiteral(b *binder, args []*node) *node {
	text, _ := constantOf[string](args[0])
	v, err := jsonb.Parse(text)
	switch {
	case errors.Is(err, jsonb.ErrDuplicateKey):
		b.invalid("in the JSONB literal, %v", err)
	case err != nil:
		b.unsupported("a JSONB literal of %v", err)
	}
	return scalar(typeJSONB, string(v.AppendDocument(nil)))
}

// jsonArgs coerces a document and the texts after it.
func (b *binder) jsonArgs(name string, args []*node) []*node {
	if !is(args[0].typ, arrow.LARGE_BINARY, arrow.NULL) {
		b.invalid("%s() takes a JSON column or JSONB, not %s", name, args[0].typ)
	}
	return append([]*node{b.cast(args[0], typeJSONB)}, b.castAll(args[1:], typeText)...)
}

func byKey(name string, t arrow.DataType, f kernel.Func) function {
	return function{name, 2, 2, func(b *binder, args []*node) *node { return b.apply(name, t, f, b.jsonArgs(name, args)...) }}
}

func byPath(name string, count int, t arrow.DataType, prepare func(*jsonb.Path) kernel.Func) function {
	return function{name, count, count, func(b *binder, args []*node) *node {
		args = b.jsonArgs(name, args)
		var path *jsonb.Path
		if text, ok := constantOf[string](args[1]); ok {
			var err error
			if path, err = jsonb.ParsePath(text); err != nil {
				b.unsupported("%v", err)
			}
		}
		return b.apply(name, t, prepare(path), args...)
	}}
}

func isJSONColumn(n *node) bool { return n.field != nil && holdsJSON(*n.field) }

// jsonAsText returns the text of a JSON column, and any other node as it is.
func (b *binder) jsonAsText(n *node) *node {
	if !isJSONColumn(n) {
		return n
	}
	return b.apply("json_text", typeText, kernel.JSONText, n)
}

func (b *binder) castJSON(op string, n *node, to arrow.DataType) *node {
	if !isJSONColumn(n) || !isText(to) && !is(to, arrow.BINARY) {
		return nil
	}
	return b.convert(op, b.jsonAsText(n), to)
}

// checkJSONUse refuses every other use of JSON inputs under n, where text and JSONB would give different answers.
func (b *binder) checkJSONUse(n *node) {
	if n.field != nil && containsJSON(*n.field) {
		b.unsupported("this use of the JSON in %q; pass it to a json_ function or write CAST(... AS STRING)", n.field.Name)
	}
	for _, arg := range n.args {
		if arg.field == nil || n.op != "IS NOT NULL" && !strings.HasPrefix(n.op, "json_") {
			b.checkJSONUse(arg)
		}
	}
}

func containsJSON(f arrow.Field) bool {
	nested, ok := f.Type.(arrow.NestedType)
	return holdsJSON(f) || ok && slices.ContainsFunc(nested.Fields(), containsJSON)
}
