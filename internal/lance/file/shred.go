package file

import (
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/lance/encoding"
)

// shredder turns rows of an Arrow array into the entries of one leaf.
// Whatever lies under a null is left behind.
type shredder struct {
	shape *encoding.Shape
	// nodes and arrays run from the leaf to the root, like the shape's layers.
	nodes  []*node
	arrays []arrow.Array
	batch  *encoding.Batch
}

// bind finds, in an array of the root's type, the arrays on the way to the leaf.
func (s *shredder) bind(a arrow.Array) {
	for layer := len(s.nodes) - 1; layer > 0; layer-- {
		s.arrays[layer] = a
		if list, ok := a.(array.ListLike); ok {
			a = list.ListValues()
		} else {
			a = a.(*array.Struct).Field(slices.Index(s.nodes[layer].children, s.nodes[layer-1]))
		}
	}
	s.arrays[0] = a
}

// shred adds the elements [from, to) of a layer; the first repeats at level rep.
func (s *shredder) shred(layer, from, to int, rep uint16) error {
	a, sibling := s.arrays[layer], s.shape.ListsWithin(layer)
	for from < to {
		end, null := nullRun(a, from, to)
		var err error
		switch {
		case null:
			err = s.addNulls(layer, end-from, rep)
		case layer == 0:
			s.batch.AppendEntries(end-from, encoding.Valid, rep, 0)
			err = s.addValues(from, end)
		case s.shape.Layers[layer].List:
			err = s.addLists(layer, from, end, rep)
		default:
			err = s.shred(layer-1, from, end, rep)
		}
		if err != nil {
			return err
		}
		from, rep = end, sibling
	}
	return nil
}

// nullRun finds the end of the run of nulls, or of valid elements, at from.
func nullRun(a arrow.Array, from, to int) (end int, null bool) {
	if a.DataType().ID() == arrow.NULL {
		return to, true
	}
	validity, offset := a.NullBitmapBytes(), a.Data().Offset()
	if len(validity) == 0 || a.NullN() == 0 {
		return to, false
	}
	null = bitutil.BitIsNotSet(validity, offset+from)
	for end = from + 1; end < to && bitutil.BitIsNotSet(validity, offset+end) == null; {
		end++
	}
	return end, null
}

func (s *shredder) addNulls(layer, n int, rep uint16) error {
	if field := s.nodes[layer].field; !field.Nullable && field.LogicalType != "null" {
		return fmt.Errorf("a null in field %q, which is not nullable", field.Name)
	}
	lists := s.shape.ListsWithin(layer)
	s.batch.AppendEntries(n, encoding.NullAt(layer), rep, lists)
	if lists == 0 {
		s.batch.AppendBlanks(s.shape, n)
	}
	return nil
}

func (s *shredder) addLists(layer, from, to int, rep uint16) error {
	list, sibling := s.arrays[layer].(array.ListLike), s.shape.ListsWithin(layer)
	for i := from; i < to; i, rep = i+1, sibling {
		start, end := list.ValueOffsets(i)
		if start == end {
			s.batch.AppendEntries(1, encoding.EmptyAt(layer), rep, 0)
		} else if err := s.shred(layer-1, int(start), int(end), rep); err != nil {
			return err
		}
	}
	return nil
}

func (s *shredder) addValues(from, to int) error {
	values, data := &s.batch.Values, s.arrays[0].Data()
	if s.shape.Kind != encoding.Variable {
		s.addFixed(from, to)
		return nil
	}
	from, to = from+data.Offset(), to+data.Offset()
	firstByte, firstValue := len(values.Data), len(values.Ends)
	if offsets := data.Buffers()[1].Bytes(); s.shape.OffsetBytes == 4 {
		addStrings(values, arrow.Int32Traits.CastFromBytes(offsets)[from:to+1], data)
	} else {
		addStrings(values, arrow.Int64Traits.CastFromBytes(offsets)[from:to+1], data)
	}
	// Lance would refuse to read the whole page.
	if data.DataType().(arrow.BinaryDataType).IsUtf8() && !isText(values.Data, firstByte, values.Ends[firstValue:]) {
		return fmt.Errorf("a string in field %q is not UTF-8", s.nodes[0].field.Name)
	}
	return nil
}

func addStrings[T int32 | int64](values *encoding.Values, offsets []T, data arrow.ArrayData) {
	first, last := offsets[0], offsets[len(offsets)-1]
	shift := int64(len(values.Data)) - int64(first)
	if last > first {
		values.Data = append(values.Data, data.Buffers()[2].Bytes()[first:last]...)
	}
	values.Ends = slices.Grow(values.Ends, len(offsets)-1)[:len(values.Ends)+len(offsets)-1]
	ends := values.Ends[len(values.Ends)-(len(offsets)-1):]
	for i, end := range offsets[1:][:len(ends)] {
		ends[i] = int64(end) + shift
	}
	values.Len += len(offsets) - 1
}

func (s *shredder) addFixed(from, to int) {
	values, a, n := &s.batch.Values, s.arrays[0], to-from
	for depth, dim := range s.shape.Dims {
		offset := a.Data().Offset()
		from, to, a = (from+offset)*dim, (to+offset)*dim, a.(*array.FixedSizeList).ListValues()
		if end, null := nullRun(a, from, to); null || end < to {
			for i, mask := 0, values.NextItemNulls(s.shape, depth, to-from); i < to-from; i++ {
				if a.IsNull(from + i) {
					mask[i] = 1
				}
			}
		}
	}
	items, offset := a.Data().Buffers()[1].Bytes(), a.Data().Offset()
	if s.shape.Kind == encoding.Bool {
		for i := from + offset; i < to+offset; i++ {
			values.Data = append(values.Data, items[i>>3]>>(i&7)&1)
		}
	} else {
		values.Data = append(values.Data, items[(from+offset)*s.shape.ItemBytes:(to+offset)*s.shape.ItemBytes]...)
	}
	values.Len += n
}

// isText reports whether each of the strings from byte start on is UTF-8 by itself.
func isText(data []byte, start int, ends []int64) bool {
	if arrays.IsASCII(data[start:]) {
		return true
	}
	for _, end := range ends {
		if end < int64(len(data)) && !utf8.RuneStart(data[end]) {
			return false
		}
	}
	return utf8.Valid(data[start:])
}
