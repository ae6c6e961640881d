package expr

import (
	"cmp"
	"maps"
	"runtime"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"lancekeeper/internal/expr/kernel"
)

func init() { register(typeFunctions) }

var typeFunctions = []function{
	{"arrow_cast", 2, 2, castToNamed(opCast)},
	{"arrow_try_cast", 2, 2, castToNamed(opTryCast)},
	{"cast_to_type", 2, 2, func(b *binder, args []*node) *node { return b.convert(opCast, args[0], args[1].typ) }},
	{"try_cast_to_type", 2, 2, func(b *binder, args []*node) *node { return b.convert(opTryCast, args[0], args[1].typ) }},
	{"arrow_typeof", 1, 1, func(b *binder, args []*node) *node {
		return b.describe(args[0], scalar(typeText, b.arrowTypeName(args[0].typ)))
	}},
	{"arrow_field", 1, 1, bindArrowField},
	{"arrow_metadata", 1, 2, bindArrowMetadata},
	{"with_metadata", 3, many, bindWithMetadata},
	{"version", 0, 0, func(*binder, []*node) *node { return scalar(typeText, engineVersion()) }},
}

// engineVersion is what LanceDB 0.40 answers on this kind of machine.
func engineVersion() string {
	rustNames := map[string]string{"amd64": "x86_64", "arm64": "aarch64", "darwin": "macos"}
	return "Apache DataFusion 54.1.0, " + cmp.Or(rustNames[runtime.GOARCH], runtime.GOARCH) + " on " + cmp.Or(rustNames[runtime.GOOS], runtime.GOOS)
}

// literalText returns an argument that the planner reads before it computes anything.
func (b *binder) literalText(n *node, what string) string {
	if !n.written || !is(n.typ, arrow.STRING) {
		b.unsupported("%s that is not a string literal", what)
	}
	text, _ := constantOf[string](n)
	return text
}

func castToNamed(op string) bindFunc {
	return func(b *binder, args []*node) *node {
		n, to := args[0], b.readArrowType(b.literalText(args[1], "a type"))
		if op == opCast && n.written && is(n.typ, arrow.INT64) && is(to, arrow.TIME32) {
			return b.retype(n, to) // Lance's own addition
		}
		return b.convert(op, n, to)
	}
}

// describe returns the constant answer to a question about n. LanceDB computes n all the same, so its failures count.
func (b *binder) describe(n, answer *node) *node {
	return b.apply("describe", answer.typ, func(c *kernel.Call) arrow.Array { return c.Args[1] }, n, answer)
}

var metadataType = arrow.MapOfFields(arrow.Field{Name: "keys", Type: typeText}, arrow.Field{Name: "values", Type: typeText, Nullable: true})

// metadataOf knows the metadata of an input, and that there is none where no input has any.
func (b *binder) metadataOf(n *node) map[string]string {
	if n.field != nil && !holdsJSON(*n.field) {
		return n.field.Metadata.ToMap()
	}
	if b.addedMetadata || n.field != nil || slices.ContainsFunc(n.args, func(arg *node) bool { return len(b.metadataOf(arg)) > 0 }) {
		b.unsupported("the metadata of JSON, or of a value computed from one that has metadata")
	}
	return map[string]string{}
}

func metadataArray(metadata map[string]string) arrow.Array {
	entries := array.NewMapBuilderWithType(memory.DefaultAllocator, metadataType)
	entries.Append(true)
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		entries.KeyBuilder().(*array.StringBuilder).Append(key)
		entries.ItemBuilder().(*array.StringBuilder).Append(metadata[key])
	}
	return entries.NewArray()
}

func bindArrowMetadata(b *binder, args []*node) *node {
	metadata := b.metadataOf(args[0])
	if len(args) == 1 {
		return b.describe(args[0], constant(metadataType, metadataArray(metadata)))
	}
	if !is(args[1].typ, arrow.STRING) || args[1].constant == nil || args[1].isNull() {
		b.unsupported("a key of arrow_metadata() that is not a constant string")
	}
	key, _ := constantOf[string](args[1])
	if value, ok := metadata[key]; ok {
		return b.describe(args[0], scalar(typeText, value))
	}
	return b.describe(args[0], null(typeText))
}

func bindArrowField(b *binder, args []*node) *node {
	n := args[0]
	if n.field == nil {
		b.unsupported("arrow_field() of anything but a column or a field of one")
	}
	t := arrow.StructOf(arrow.Field{Name: "name", Type: typeText}, arrow.Field{Name: "data_type", Type: typeText},
		arrow.Field{Name: "nullable", Type: typeBool}, arrow.Field{Name: "metadata", Type: metadataType})
	parts := []arrow.ArrayData{
		kernel.Scalar(typeText, n.field.Name).Data(), kernel.Scalar(typeText, b.arrowTypeName(n.typ)).Data(),
		kernel.Scalar(typeBool, n.field.Nullable).Data(), metadataArray(b.metadataOf(n)).Data(),
	}
	return b.describe(n, constant(t, array.MakeFromData(array.NewData(t, 1, []*memory.Buffer{nil}, parts, 0, 0))))
}

// bindWithMetadata changes no value: only the functions above see the metadata, and the column does not get it.
func bindWithMetadata(b *binder, args []*node) *node {
	if len(args)%2 == 0 {
		b.invalid("with_metadata() takes a value and then pairs of a key and a text")
	}
	added := map[string]string{}
	for pair := range slices.Chunk(args[1:], 2) {
		key := b.literalText(pair[0], "a key")
		if key == "" || key == extensionKey {
			b.unsupported("the metadata key %q", key)
		}
		added[key] = b.literalText(pair[1], "the text of a key")
	}
	value := args[0]
	n := b.newNode("with_metadata", value.typ, args, value.eval)
	n.nullability, b.addedMetadata = value.nullability, true
	if value.field != nil {
		field, metadata := *value.field, value.field.Metadata.ToMap()
		maps.Copy(metadata, added)
		field.Metadata = arrow.MetadataFrom(metadata)
		n.field = &field
	}
	return n
}
