package file

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/arrays"
)

// AppendLive is Append for rows of which all but live, which is sorted, are
// deleted. Those get zeros where nulls will not do: format 2.0 has no null
// struct, and Lance 15 cannot compact a non-nullable column that stores a null.
func (c *ColumnWriter) AppendLive(a arrow.Array, live []int32) (err error) {
	field := c.root.field
	storesNulls := field.Nullable && (c.file.version != V20 || !field.IsStruct())
	if storesNulls || len(live) == a.Len() || a.NullN() == 0 {
		return c.Append(a)
	}
	var deleted []int32
	for row := range int32(a.Len()) {
		if _, isLive := slices.BinarySearch(live, row); !isLive {
			deleted = append(deleted, row)
		}
	}
	if a, err = arrays.Patch(a, deleted, arrays.Zeros(a.DataType(), len(deleted))); err != nil {
		return err
	}
	return c.Append(a)
}
