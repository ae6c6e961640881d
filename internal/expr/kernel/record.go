package kernel

import (
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"lancekeeper/internal/arrays"
)

var (
	errNullKey     = errors.New("a map's key is null")
	errRepeatedKey = errors.New("a map has a key twice")
	// LanceDB fails, or pairs keys with the values of other rows.
	errUnpaired = fmt.Errorf("%w: a map with more or fewer values than keys", ErrUnsupported)
)

// MakeStruct returns the struct of its arguments, which is never null.
func MakeStruct(c *Call) arrow.Array {
	fields, r := make([]arrow.ArrayData, len(c.Args)), c.nullWith()
	for i, arg := range c.Args {
		fields[i] = Spread(arg, c.Rows).Data()
	}
	return r.finish(fields)
}

// MakeMap pairs a list of keys with a list of values. It is null where the keys are.
func MakeMap(c *Call) arrow.Array {
	r, keys, values := c.nullWith(c.Args[0]), readLists(c.Args[0]), readLists(c.Args[1])
	order := orderItems(false, keys.items)
	var sorted []item
	for row := range c.Rows {
		sorted = keys.appendItems(sorted[:0], 0, row)
		slices.SortFunc(sorted, order)
		switch start, end := values.span(row); {
		case len(sorted) > 0 && IsNull(keys.items, sorted[0].index):
			r.fail(row, errNullKey)
		case len(slices.CompactFunc(sorted, func(x, y item) bool { return order(x, y) == 0 })) < len(sorted):
			r.fail(row, errRepeatedKey)
		case values.null(row) || end-start != len(sorted):
			r.fail(row, errUnpaired)
		}
	}
	var columns [2]arrow.ArrayData
	ends := make([]int64, c.Rows+1)
	for i, l := range []lists{keys, values} {
		var picked []int32
		for row := range c.Rows {
			for at, end := l.span(row); at < end && r.valid.has(row); at++ {
				picked = append(picked, int32(at))
			}
			ends[row+1] = int64(len(picked))
		}
		columns[i] = arrays.Take(l.items, picked).Data()
	}
	entries := &result{Call: &Call{Rows: columns[0].Len(), Type: itemType(c.Type)}}
	return finishLists(r, entries.finish(columns[:]), ends)
}

func keysAndValues(maps lists) (keys, values arrow.Array) {
	entries := maps.items.(*array.Struct)
	return entries.Field(0), entries.Field(1)
}

// listOfEntries lists one part of each map's entries.
func listOfEntries(part func(maps lists) arrow.Array) Func {
	return func(c *Call) arrow.Array {
		maps := readLists(c.Args[0])
		return buildLists(c.strict(), []arrow.Array{part(maps)}, func(out *picker, row int) error {
			start, end := maps.span(row)
			out.addRange(0, start, end)
			return nil
		})
	}
}

// MapKeys, MapValues and MapEntries give lists in the map's order.
var (
	MapKeys    = listOfEntries(func(maps lists) arrow.Array { keys, _ := keysAndValues(maps); return keys })
	MapValues  = listOfEntries(func(maps lists) arrow.Array { _, values := keysAndValues(maps); return values })
	MapEntries = listOfEntries(func(maps lists) arrow.Array { return maps.items })
)

// MapLookup returns each map's first value for a key, or null.
func MapLookup(c *Call) arrow.Array {
	maps, wanted := readLists(c.Args[0]), c.Args[1]
	keys, values := keysAndValues(maps)
	order := orderItems(false, keys, wanted)
	return chooseItems(c.strict(), lists{items: values}, func(row int) (int, error) {
		for at, end := maps.span(row); at < end; at++ {
			if order(item{0, at}, item{1, row & stride(wanted)}) == 0 {
				return at, nil
			}
		}
		return -1, nil
	})
}

// Child returns the named field of structs, null where the struct is, or nil if there is no such field.
func Child(a arrow.Array, name string) arrow.Array {
	structs, ok := a.(*array.Struct)
	if !ok {
		return nil
	}
	i, ok := structs.DataType().(*arrow.StructType).FieldIdx(name)
	if !ok {
		return nil
	}
	if structs.NullN() == 0 {
		return structs.Field(i)
	}
	return arrays.Mask(structs.Field(i), structs.IsNull)
}
