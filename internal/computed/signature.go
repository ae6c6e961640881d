package computed

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strconv"

	"lancekeeper/internal/lance/pb"
)

// Signature is LanceDB 0.40's digest of the files that serve a column's inputs
// in a fragment. tableURL is the URL by which LanceDB opens the table.
//
// What is hashed is Rust's debug text of LanceDB's own structure, a part for
// each input field, joined by "|":
//
//	m.a=InputBasis { files: [("<url>/data", "<file>", <column>)], overlays: [] }
func (c *Column) Signature(tableURL string, f *pb.Fragment) uint64 {
	text := make([]byte, 0, 512)
	for i, input := range c.inputs {
		if i > 0 {
			text = append(text, '|')
		}
		for depth, name := range input.path {
			if depth > 0 {
				text = append(text, '.')
			}
			text = append(text, name...)
		}
		text = append(text, "=InputBasis { files: ["...)
		separator := "("
		for df, column := range filesServing(f, input.lineage) {
			text = appendQuoted(append(text, separator...), c.snapshot.DataURL(tableURL, df))
			text = appendQuoted(append(text, ", "...), df.GetPath())
			text = append(strconv.AppendInt(append(text, ", "...), int64(column), 10), ')')
			separator = ", ("
		}
		text = append(text, "], overlays: [] }"...)
	}
	return shortHash(text)
}

// appendQuoted relies on Rust and Go quoting printable text alike.
func appendQuoted(to []byte, text string) []byte {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			return strconv.AppendQuote(to, text)
		}
	}
	return append(append(append(to, '"'), text...), '"') // ten times as fast
}

func shortHash(text []byte) uint64 {
	sum := sha256.Sum256(text)
	return binary.BigEndian.Uint64(sum[:])
}

func (c *Column) definitionVersion() string {
	return fmt.Sprintf("%016x", shortHash([]byte(c.Expression)))
}
