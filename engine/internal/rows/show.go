package rows

import (
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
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
