package kernel

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"lancekeeper/internal/arrays"
)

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
