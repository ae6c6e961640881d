package file

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/lance/schema"
)

// AppendLive is Append for rows of which all but live, which is sorted, are
// deleted. Format 2.0 has no null struct for those, and gets one of nulls.
func (c *ColumnWriter) AppendLive(a arrow.Array, live []int32) (err error) {
	if c.file.version != V20 || !c.root.field.IsStruct() || len(live) == a.Len() || !membersMayBeNull(c.root.field) {
		return c.Append(a)
	}
	var deleted []int32
	for row := range int32(a.Len()) {
		if _, isLive := slices.BinarySearch(live, row); !isLive {
			deleted = append(deleted, row)
		}
	}
	if a, err = arrays.Patch(a, deleted, array.MakeFromData(structsOfNulls(a.DataType(), len(deleted)))); err != nil {
		return err
	}
	return c.Append(a)
}

func membersMayBeNull(field *schema.Field) bool {
	return !slices.ContainsFunc(field.Children, func(member *schema.Field) bool {
		return member.IsStruct() && !membersMayBeNull(member) || !member.IsStruct() && !member.Nullable
	})
}

func structsOfNulls(t arrow.DataType, rows int) arrow.ArrayData {
	structType, isStruct := t.(*arrow.StructType)
	if !isStruct {
		return arrays.Nulls(t, rows).Data()
	}
	var members []arrow.ArrayData
	for _, member := range structType.Fields() {
		members = append(members, structsOfNulls(member.Type, rows))
	}
	return array.NewData(t, rows, []*memory.Buffer{nil}, members, 0, 0)
}
