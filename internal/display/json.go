package display

import (
	"encoding/json"
	"fmt"
	"io"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// JSONFormat is the version of the JSON documents. Keys are only ever added.
const JSONFormat = 1

// WriteJSON writes an indented document that is safe to show on a terminal.
func WriteJSON(w io.Writer, doc any) error {
	encoder := json.NewEncoder(Escaping{w})
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(doc)
}

// Escaping is a writer of whole JSON documents or log records. It escapes what their
// encoders do not and a terminal would obey: DEL, 8-bit controls and changes of direction.
type Escaping struct{ io.Writer }

func (w Escaping) Write(p []byte) (int, error) {
	out := make([]byte, 0, len(p))
	for _, r := range string(p) {
		if r == '\n' || unicode.IsGraphic(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	if _, err := w.Writer.Write(out); err != nil {
		return 0, err
	}
	return len(p), nil
}
