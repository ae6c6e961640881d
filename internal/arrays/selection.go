package arrays

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// Selection is a sequence of rows from several arrays of one type. The zero value is empty.
type Selection struct{ plan runs }

// Add appends length rows from start on of the source with that index, or nulls for source -1.
func (s *Selection) Add(source, start, length int) { s.plan.add(source, start, length) }

// Gather copies the selected rows into an array of type t, which must be the
// SameType as the sources. It fails if 32-bit offsets would overflow.
func (s *Selection) Gather(t arrow.DataType, sources ...arrow.Array) (arrow.Array, error) {
	data := make([]arrow.ArrayData, len(sources))
	for i, source := range sources {
		data[i] = source.Data()
	}
	gathered, err := gather(t, data, s.plan)
	if err != nil {
		return nil, err
	}
	return array.MakeFromData(gathered), nil
}
