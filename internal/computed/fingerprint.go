package computed

import (
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/lance/schema"
)

// RowKey identifies a row's inputs under one version of one function column.
type RowKey struct{ Hi, Lo uint64 }

// Outcome is what came of calling the function for a row.
type Outcome int64

// The outcome is part of a fingerprint, so that a value which a writer has set to
// null differs from a null result.
const (
	GaveValue Outcome = 1 + iota
	GaveNull
	Failed
)

// Fingerprint is what the sibling column stores: 52 bits of the key, and the outcome.
// A float64 holds that exactly, and pandas makes floats of integers beside a null.
// The wide format has 62 bits.
func (d *Declaration) Fingerprint(k RowKey, o Outcome) int64 {
	bits := int64(k.Lo)
	if d.Format != wideFormat {
		bits >>= 10
	}
	return bits&^3 | int64(o)
}

// Proves reports whether a stored fingerprint shows a row's value to be current.
// What a float64 leaves of a wide fingerprint is still enough of the key.
func (d *Declaration) Proves(stored int64, k RowKey) bool {
	want := d.Fingerprint(k, GaveValue)
	return stored == want || stored == int64(float64(want))
}

// RowKeys hashes the rows of a function's Arguments. Tables store these keys, so a
// change here would make every user compute every row again.
func (c *Column) RowKeys(arguments []arrow.Array) []RowKey {
	definition := fmt.Sprintf("%s\x00%s", c.Declaration.Salt, c.Declaration.Version)
	encoders := make([]arrays.Encoder, len(arguments))
	for i, argument := range arguments {
		definition += "\x00" + shapeOf(c.Arguments[i])
		encoders[i] = arrays.EncoderOf(argument)
	}
	seed := xxh3.HashString(definition)
	keys := make([]RowKey, arguments[0].Len())
	var encoded []byte
	for row := range keys {
		encoded = encoded[:0]
		for _, encode := range encoders {
			encoded = encode(encoded, row)
		}
		keys[row] = RowKey(xxh3.Hash128Seed(encoded, seed))
	}
	return keys
}

// shapeOf describes the parts of a type that a function can observe in its values.
func shapeOf(f *schema.Field) string {
	if f.IsBlob() {
		return "binary"
	}
	shape := strings.TrimPrefix(f.LogicalType, "large_")
	for _, child := range f.Children {
		if f.IsStruct() {
			shape += " " + child.Name
		}
		shape += "(" + shapeOf(child) + ")"
	}
	return shape
}
