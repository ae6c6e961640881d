package expr

import (
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/kernel"
)

func init() { register(recordFunctions) }

var recordFunctions = []function{
	{"struct row", 1, many, func(b *binder, args []*node) *node {
		names := make([]string, len(args))
		for i := range names {
			names[i] = "c" + strconv.Itoa(i)
		}
		return b.makeStruct(names, args)
	}},
	{"named_struct", 2, many, bindNamedStruct},
	{"get_field", 2, many, bindGetField},
	{"map", 2, 2, func(b *binder, args []*node) *node { return b.makeMap(args[0], args[1]) }},
	{"make_map", 2, many, func(b *binder, args []*node) *node {
		keys, values := b.pairs("make_map", args)
		return b.makeMap(b.invoke("make_array", keys...), b.invoke("make_array", values...))
	}},
	listOfMap("map_keys", kernel.MapKeys, func(m *arrow.MapType) arrow.Field {
		return arrow.Field{Type: m.KeyType(), Nullable: true}
	}),
	listOfMap("map_values", kernel.MapValues, (*arrow.MapType).ItemField),
	listOfMap("map_entries", kernel.MapEntries, func(m *arrow.MapType) arrow.Field {
		return arrow.Field{Type: arrow.MapOf(m.KeyType(), m.ItemType()).Elem()}
	}),
	{"map_extract element_at", 2, 2, bindMapExtract},
}

// pairs splits arguments that alternate.
func (b *binder) pairs(name string, args []*node) (firsts, seconds []*node) {
	if len(args)%2 != 0 {
		b.invalid("%s() takes its arguments in pairs", name)
	}
	for pair := range slices.Chunk(args, 2) {
		firsts, seconds = append(firsts, pair[0]), append(seconds, pair[1])
	}
	return firsts, seconds
}

func (b *binder) fieldName(n *node) string {
	if isText(n.typ) {
		if name, _ := constantOf[string](n); name != "" {
			return name
		}
	}
	b.invalid("a field's name must be a constant string, and not empty")
	return ""
}

func bindNamedStruct(b *binder, args []*node) *node {
	labels, values := b.pairs("named_struct", args)
	var names []string
	for _, label := range labels {
		name := b.fieldName(label)
		if slices.Contains(names, name) {
			b.unsupported("a struct with two fields called %q", name)
		}
		names = append(names, name)
	}
	return b.makeStruct(names, values)
}

func (b *binder) makeStruct(names []string, values []*node) *node {
	fields := make([]arrow.Field, len(values))
	for i, value := range values {
		fields[i] = arrow.Field{Name: names[i], Type: value.typ, Nullable: true}
	}
	return b.apply("struct", arrow.StructOf(fields...), kernel.MakeStruct, values...)
}

func bindGetField(b *binder, args []*node) *node {
	n := args[0]
	for _, key := range args[1:] {
		switch {
		case is(n.typ, arrow.MAP):
			n = b.mapValue(n, key)
		case is(n.typ, arrow.STRUCT):
			n = b.field(n, b.fieldName(key))
		case !is(n.typ, arrow.NULL):
			b.invalid("%s has no fields", n.typ)
		}
	}
	return n
}

func (b *binder) makeMap(keys, values *node) *node {
	switch {
	case !isList(keys.typ) || !isList(values.typ):
		b.invalid("map() takes a list of keys and a list of values")
	case (keys.constant == nil) != (values.constant == nil):
		b.unsupported("a map with constant keys or constant values but not both, which LanceDB cannot compute")
	case keys.isNull() || values.isNull() || keys.constant == nil && keys.typ.ID() != values.typ.ID():
		b.unsupported("a map of a constant null or of two kinds of list")
	}
	b.checkKeyType(itemType(keys.typ))
	return b.apply("map", arrow.MapOf(itemType(keys.typ), itemType(values.typ)), kernel.MakeMap, keys, values)
}

// checkKeyType refuses nested keys, which LanceDB's functions compare in several ways.
func (b *binder) checkKeyType(t arrow.DataType) {
	if isNested(t) || is(t, arrow.NULL) || !kernel.CanOrder(stored(t)) {
		b.unsupported("a map with keys of %s", t)
	}
}

func (b *binder) mapType(name string, n *node) *arrow.MapType {
	m, ok := n.typ.(*arrow.MapType)
	if !ok {
		b.invalid("%s() takes a map, not %s", name, n.typ)
	}
	return m
}

func listOfMap(name string, f kernel.Func, itemOf func(*arrow.MapType) arrow.Field) function {
	return function{name, 1, 1, func(b *binder, args []*node) *node {
		item := itemOf(b.mapType(name, args[0]))
		return b.apply(name, arrow.ListOfField(arrow.Field{Name: "item", Type: item.Type, Nullable: item.Nullable}), f, args...)
	}}
}

// mapValue binds m[key]. LanceDB converts neither side.
func (b *binder) mapValue(m, key *node) *node {
	if key.constant == nil || key.isNull() || !same(key.typ, m.typ.(*arrow.MapType).KeyType()) {
		b.unsupported("a map's subscript other than a constant of its key type; use map_extract()")
	}
	return b.lookUp(m, key)
}

func (b *binder) lookUp(m, key *node) *node {
	b.checkKeyType(key.typ)
	return b.apply("map value", m.typ.(*arrow.MapType).ItemType(), kernel.MapLookup, m, key)
}

// bindMapExtract gives a list of one item, which is null if the key or the map is missing.
func bindMapExtract(b *binder, args []*node) *node {
	if is(args[0].typ, arrow.NULL) {
		return args[0]
	}
	value := b.lookUp(args[0], b.cast(args[1], b.mapType("map_extract", args[0]).KeyType()))
	return b.apply("map_extract", arrow.ListOf(value.typ), kernel.MakeList, value)
}
