package rows

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"lancekeeper/internal/expr/jsonb"
	"lancekeeper/internal/lance/schema"
)

// Show spells a value for a message.
func Show(values arrow.Array, row int32) string {
	if values.IsNull(int(row)) {
		return "null"
	}
	return Clip(values.ValueStr(int(row)))
}

// Clip shortens a message that quotes a long value.
func Clip(message string) string {
	const most = 300
	if len(message) > most {
		message = message[:most] + "..."
	}
	return strings.ToValidUTF8(message, "")
}

// JSON spells a value of a field in JSON. Bytes are in base64, and a float that JSON lacks is a string.
func JSON(field *schema.Field, values arrow.Array, row int) json.RawMessage {
	if stored, ok := values.(*array.LargeBinary); ok && field.LogicalType == "json" && values.IsValid(row) {
		if document, err := jsonb.Open(stored.ValueString(row)); err == nil {
			return document.AppendJSON(nil)
		}
	}
	if values.IsValid(row) && slices.ContainsFunc(field.Children, (*schema.Field).HoldsJSON) {
		var parts [][]byte
		switch values := values.(type) {
		case *array.Struct:
			for i, member := range field.Children {
				name, _ := json.Marshal(member.Name) // a string
				parts = append(parts, slices.Concat(name, []byte(":"), JSON(member, values.Field(i), row)))
			}
			return slices.Concat([]byte("{"), bytes.Join(parts, []byte(",")), []byte("}"))
		case array.ListLike:
			for at, end := values.ValueOffsets(row); at < end; at++ {
				parts = append(parts, JSON(field.Children[0], values.ListValues(), int(at)))
			}
			return slices.Concat([]byte("["), bytes.Join(parts, []byte(",")), []byte("]"))
		}
	}
	var one []json.RawMessage
	if text, err := array.NewSlice(values, int64(row), int64(row)+1).MarshalJSON(); err == nil && json.Unmarshal(text, &one) == nil {
		return one[0]
	}
	text, _ := json.Marshal(values.ValueStr(row)) // a string
	return text
}
