package computed

import (
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/zeebo/xxh3"

	"lancekeeper/internal/lance/schema"
)

// Tables hold these keys for good, so the bytes behind them are spelt out.
func TestRowKeysNeverChange(t *testing.T) {
	for _, text := range []arrow.DataType{arrow.BinaryTypes.String, arrow.BinaryTypes.LargeString} {
		c := &Column{Declaration: &Declaration{Salt: "salt", Version: "1"}}
		var arguments []arrow.Array
		for i, dataType := range []arrow.DataType{text, arrow.ListOf(arrow.PrimitiveTypes.Int16)} {
			field, _ := schema.FromArrow(arrow.Field{Type: dataType}, new(int32))
			values, _, err := array.FromJSON(memory.DefaultAllocator, dataType, strings.NewReader([]string{`["ab", null]`, `[[7, null], []]`}[i]))
			if err != nil {
				t.Fatal(err)
			}
			c.Arguments, arguments = append(c.Arguments, field), append(arguments, values)
		}
		seed := xxh3.HashString("salt\x001\x00string\x00list(int16)")
		const two, none = "\x02\x00\x00\x00\x00\x00\x00\x00", "\x00\x00\x00\x00\x00\x00\x00\x00"
		for row, encoded := range []string{"\x01" + two + "ab" + "\x01" + two + "\x01\x07\x00" + "\x00", "\x00" + "\x01" + none} {
			if got, want := c.RowKeys(arguments)[row], RowKey(xxh3.HashString128Seed(encoded, seed)); got != want {
				t.Errorf("%s, row %d: %x, want %x", text, row, got, want)
			}
		}
	}
	key := RowKey{Lo: 0xc000_0000_0003_ffff}
	for format, bits := range map[int]int64{1: -1<<62 + 0x3fffc, 2: -1<<52 + 0xfc} {
		for i, outcome := range []Outcome{GaveValue, GaveNull, Failed} {
			if got, want := (&Declaration{Format: format}).Fingerprint(key, outcome), bits+1+int64(i); got != want {
				t.Errorf("format %d, outcome %d: %x, want %x", format, outcome, got, want)
			}
		}
	}
}
