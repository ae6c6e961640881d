package expr

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/expr/kernel"
	"lancekeeper/internal/expr/syntax"
)

// input is a column, or a field reached from one through structs.
type input struct {
	path  []string
	field arrow.Field
}

// find returns the input's values, or nil if batch lacks them.
func (in input) find(batch arrow.RecordBatch) arrow.Array {
	found := batch.Schema().FieldIndices(in.path[0])
	if len(found) == 0 {
		return nil
	}
	values := batch.Column(found[0])
	for _, name := range in.path[1:] {
		values = kernel.Child(values, name)
	}
	if values == nil || !arrays.SameType(values.DataType(), stored(in.field.Type)) {
		return nil
	}
	return values
}

func lowerASCII(s string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r - 'A' + 'a'
		}
		return r
	}, s)
}

func (b *binder) findColumn(name string, anyCase bool) (arrow.Field, bool) {
	fields := b.schema.Fields()
	i := slices.IndexFunc(fields, func(f arrow.Field) bool { return f.Name == name })
	if i < 0 && anyCase {
		i = slices.IndexFunc(fields, func(f arrow.Field) bool { return lowerASCII(f.Name) == lowerASCII(name) })
	}
	if i < 0 {
		return arrow.Field{}, false
	}
	return fields[i], true
}

// resolve returns the input that s names, if s is a name or a path from one.
func (b *binder) resolve(s *syntax.Node) (input, bool) {
	switch s = unwrapped(s); {
	case s.Kind == syntax.Name:
		field, ok := b.findColumn(s.Text, !b.inner && !s.Quoted)
		if !ok {
			b.pos = s.Pos
			if near, ok := b.findColumn(s.Text, true); ok {
				b.unsupported("%q for the column %q; match its case", s.Text, near.Name)
			}
			b.invalid("%w %q", ErrUnknownColumn, s.Text)
		}
		b.checkReadable(field)
		return input{[]string{field.Name}, field}, true
	case s.Kind == syntax.Field:
		return b.resolveField(s.Args[0], s.Text)
	case s.Kind == syntax.Index && s.Args[1].Kind == syntax.String:
		return b.resolveField(s.Args[0], s.Args[1].Text)
	case s.Kind == syntax.Call && lowerASCII(s.Text) == "get_field" && len(s.Args) == 2 && s.Args[1].Kind == syntax.String:
		defer func(inner bool) { b.inner = inner }(b.inner)
		b.inner = true
		return b.resolveField(s.Args[0], s.Args[1].Text)
	}
	return input{}, false
}

func (b *binder) resolveField(parent *syntax.Node, name string) (input, bool) {
	in, ok := b.resolve(parent)
	if !ok {
		return input{}, false
	}
	if is(in.field.Type, arrow.MAP) {
		b.invalid("LanceDB takes the key %q of a map column for a field that it cannot find; use map_extract()", name)
	}
	field := b.structField(in.field.Type, name)
	field.Nullable = field.Nullable || in.field.Nullable
	return input{append(in.path, name), field}, true
}

func (b *binder) structField(t arrow.DataType, name string) arrow.Field {
	parent, ok := t.(*arrow.StructType)
	if !ok {
		b.unsupported("the field %q of %s", name, t)
	}
	field, ok := parent.FieldByName(name)
	if !ok {
		b.invalid("no field %q in %s", name, t)
	}
	b.checkReadable(field)
	return field
}

const extensionKey = "ARROW:extension:name"

// holdsJSON reports whether f is a JSON column, whose values are JSONB.
func holdsJSON(f arrow.Field) bool {
	name, _ := f.Metadata.GetValue(extensionKey)
	return is(f.Type, arrow.LARGE_BINARY) && (name == "lance.json" || name == "arrow.json")
}

func (b *binder) checkReadable(f arrow.Field) {
	if f.Metadata.FindKey(extensionKey) >= 0 && !holdsJSON(f) || f.Metadata.FindKey("lance-encoding:blob") >= 0 || !isPlain(f.Type) {
		b.unsupported("reading %q, which is a blob or otherwise specially encoded", f.Name)
	}
}

func (b *binder) checkAllReadable(f arrow.Field) {
	b.checkReadable(f)
	if nested, ok := f.Type.(arrow.NestedType); ok {
		for _, child := range nested.Fields() {
			b.checkAllReadable(child)
		}
	}
}

func (b *binder) column(in input) *node {
	b.checkAllReadable(in.field)
	if strings.ContainsAny(strings.Join(in.path, ""), ".`") {
		b.unsupported("a dot or a back quote in the name of an input")
	}
	name := strings.Join(in.path, ".")
	b.inputs[name] = in
	n := b.newNode("column "+name, in.field.Type, nil, func(f *frame) arrow.Array { return f.column(name) })
	n.field, n.nullability = &in.field, neverNull
	if in.field.Nullable {
		n.nullability = maybeNull
	}
	return n
}
