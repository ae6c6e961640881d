package kernel

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"lancekeeper/internal/arrays"
)

// Mask returns a with nulls in the hidden rows.
func Mask(a arrow.Array, hidden func(row int) bool) arrow.Array {
	rows := make([]int32, a.Len())
	for row := range rows {
		if rows[row] = int32(row); hidden(row) {
			rows[row] = -1
		}
	}
	return arrays.Take(a, rows)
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
	return Mask(structs.Field(i), structs.IsNull)
}

// castList converts the items; an item that fails takes its list with it.
func castList(from, to arrow.DataType) Func {
	castItems := Cast(from, to)
	if castItems == nil {
		return nil
	}
	return func(c *Call) arrow.Array {
		lists, r := Spread(c.Args[0], c.Rows).(*array.List), c.strict()
		ends := make([]int32, c.Rows+1)
		var items, owners []int32
		for row := range c.Rows {
			if start, end := lists.ValueOffsets(row); lists.IsValid(row) {
				for item := start; item < end; item++ {
					items, owners = append(items, int32(item)), append(owners, int32(row))
				}
			}
			ends[row+1] = int32(len(items))
		}
		converted := arrays.Nulls(to, 0)
		if len(items) > 0 {
			converted = castItems(&Call{
				Rows: len(items), Args: []arrow.Array{arrays.Take(lists.ListValues(), items)}, Type: to,
				Fail: func(item int, err error) { r.fail(int(owners[item]), fmt.Errorf("in a list: %w", err)) },
			})
		}
		return r.finish([]arrow.ArrayData{converted.Data()}, arrow.GetBytes(ends))
	}
}
