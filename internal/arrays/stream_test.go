package arrays

import (
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

func TestAStreamMayExceedArrowsDefaultLimit(t *testing.T) {
	const rows = 256<<20 + 1
	kind, buffer := arrow.PrimitiveTypes.Uint8, memory.NewBufferBytes(make([]byte, rows))
	buffer.Bytes()[rows-1] = 7
	column := array.MakeFromData(array.NewData(kind, rows, []*memory.Buffer{nil, buffer}, nil, 0, 0))
	schema := arrow.NewSchema([]arrow.Field{{Name: "v", Type: kind}}, nil)
	stream, err := ToStream(schema, array.NewRecordBatch(schema, []arrow.Array{column}, rows))
	if err != nil {
		t.Fatal(err)
	}
	got, err := ColumnFromStream(stream, kind)
	if err != nil {
		t.Fatal(err)
	}
	if got.Len() != rows || got.(*array.Uint8).Value(rows-1) != 7 {
		t.Errorf("%d rows came back, or the last has changed", got.Len())
	}
}
