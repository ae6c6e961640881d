package file

import (
	"bytes"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/lance/encoding"
	"lancekeeper/internal/lance/fault"
)

// assembly turns the same rows of a field's leaves into one Arrow array. A
// leaf that no file holds is absent.
type assembly map[*node]leafRows

type leafRows struct {
	batch *encoding.Batch
	file  *Reader
}

// structure is one layer of nesting, as the levels of a leaf describe it.
type structure struct {
	length, nulls int
	validity      []byte  // nil without nulls
	ends          []int64 // for a list
}

// checkLevels rejects levels that put items into a null or empty list.
func checkLevels(s *encoding.Shape, b *encoding.Batch) error {
	if len(b.Rep) == 0 {
		return nil
	}
	top := len(s.Layers) - 1
	closes := make([]uint16, encoding.EmptyAt(top)+1)
	for layer := range s.Layers {
		lists := s.ListsWithin(layer)
		closes[encoding.NullAt(layer)], closes[encoding.EmptyAt(layer)] = lists, lists
	}
	rowLevel := s.ListsWithin(top)
	least := rowLevel
	for i, rep := range b.Rep {
		closed := closes[b.DefAt(i)]
		if rep > rowLevel || rep < least || rep < closed {
			return fault.Corruptf("repetition level %d is out of place", rep)
		}
		least = closed
	}
	return nil
}

// firstItems keeps the levels of the first item of each vector of structs at a layer.
// The other items only repeat what those say of the vector and all around it.
func firstItems(s *encoding.Shape, b *encoding.Batch, layer int) *encoding.Batch {
	kept, begins, items := &encoding.Batch{}, s.ListsWithin(layer), 0
	for i := range b.Entries {
		if begins > 0 && b.Rep[i] < begins { // within an item
			continue
		}
		if items++; (items-1)%s.Layers[layer].Size == 0 {
			kept.Entries, kept.Def = kept.Entries+1, append(kept.Def, b.DefAt(i))
			if len(b.Rep) > 0 {
				kept.Rep = append(kept.Rep, b.Rep[i])
			}
		}
	}
	return kept
}

// unravel recovers one layer, counted from the leaf.
func unravel(s *encoding.Shape, b *encoding.Batch, layer int) structure {
	for inner, l := range s.Layers[:layer+1] {
		if l.Size > 0 {
			b = firstItems(s, b, inner)
		}
	}
	list, begins := s.Layers[layer].List, s.ListsWithin(layer)
	if len(b.Def) == 0 && begins == 0 {
		return structure{length: b.Entries}
	}
	reaches, null, empty := s.MaxDefReaching(layer), encoding.NullAt(layer), encoding.EmptyAt(layer)
	out := structure{validity: make([]byte, (b.Entries+7)/8)}
	var items int64
	for i := range b.Entries {
		def := b.DefAt(i)
		var rep uint16
		if begins > 0 {
			rep = b.Rep[i]
		}
		if rep >= begins && def <= reaches {
			if def < null || def == empty {
				out.validity[out.length>>3] |= 1 << (out.length & 7)
			} else {
				out.nulls++
			}
			out.length++
			if list {
				out.ends = append(out.ends, items)
			}
		}
		if list && rep >= begins-1 && def < null {
			items++
			out.ends[out.length-1] = items
		}
	}
	if out.nulls == 0 {
		out.validity = nil
	} else {
		out.validity = out.validity[:(out.length+7)/8]
	}
	return out
}

// structureOf returns the layer of n, which lies depth below the root, or nil
// if no file holds any of its leaves.
func (a assembly) structureOf(n *node, depth int) (*structure, error) {
	var merged *structure
	byFile := map[*Reader][]byte{}
	for _, leaf := range n.leaves() {
		rows, held := a[leaf]
		if !held {
			continue
		}
		s := unravel(leaf.shape, rows.batch, len(leaf.shape.Layers)-1-depth)
		sibling, sameFile := byFile[rows.file]
		byFile[rows.file] = s.validity
		switch {
		case merged == nil:
			merged = &s
		case s.length != merged.length || !slices.Equal(s.ends, merged.ends):
			return nil, fault.Corruptf("the members of field %q disagree on the lengths of its lists", n.field.Name)
		case !sameFile:
			merged.unite(s.validity)
		case !bytes.Equal(s.validity, sibling):
			return nil, fault.Corruptf("the members of field %q disagree on which of its values are null", n.field.Name)
		}
	}
	return merged, nil
}

// unite follows Lance: a value whose members lie in several files is null only
// where all of them say so.
func (s *structure) unite(validity []byte) {
	if s.validity == nil || validity == nil {
		s.validity, s.nulls = nil, 0
		return
	}
	s.validity = slices.Clone(s.validity)
	for i, bits := range validity {
		s.validity[i] |= bits
	}
	s.nulls = s.length - bitutil.CountSetBits(s.validity, 0, s.length)
}

func (a assembly) build(n *node, depth, length int) (arrow.ArrayData, error) {
	s, err := a.structureOf(n, depth)
	switch {
	case err != nil:
		return nil, err
	case s == nil:
		return arrays.Nulls(n.dataType, length).Data(), nil
	case s.length != length || (n.shape != nil && a[n].batch.Len != length):
		return nil, fault.Corruptf("field %q has %d values where %d belong", n.field.Name, s.length, length)
	case n.shape != nil:
		return leafData(n, s, &a[n].batch.Values)
	}
	buffers, childLength := [][]byte{s.validity}, length*max(n.field.StructVectorSize(), 1)
	if n.field.IsList() {
		offsets, err := offsetBuffer(n, s.ends, n.dataType.ID() == arrow.LARGE_LIST)
		if err != nil {
			return nil, err
		}
		buffers = append(buffers, offsets)
		if length > 0 {
			childLength = int(s.ends[length-1])
		}
	}
	children := make([]arrow.ArrayData, len(n.children))
	for i, child := range n.children {
		if children[i], err = a.build(child, depth+1, childLength); err != nil {
			return nil, err
		}
	}
	return newData(n.dataType, s, buffers, children...), nil
}

func newData(t arrow.DataType, s *structure, buffers [][]byte, children ...arrow.ArrayData) arrow.ArrayData {
	wrapped := make([]*memory.Buffer, len(buffers))
	for i, buffer := range buffers {
		if i > 0 || buffer != nil {
			wrapped[i] = memory.NewBufferBytes(buffer)
		}
	}
	return array.NewData(t, s.length, wrapped, children, s.nulls, 0)
}

func leafData(n *node, s *structure, v *encoding.Values) (arrow.ArrayData, error) {
	if n.members != nil {
		return packedData(n, s, v)
	} else if n.isEmptyStruct() {
		return newData(n.dataType, s, [][]byte{s.validity}), nil
	}
	switch n.shape.Kind {
	case encoding.Null:
		return arrays.Nulls(n.dataType, s.length).Data(), nil
	case encoding.Variable:
		if n.dataType.(arrow.BinaryDataType).IsUtf8() && !isText(v.Data, 0, v.Ends) {
			return nil, fault.Corruptf("field %q holds a string that is not UTF-8", n.field.Name)
		}
		offsets, err := offsetBuffer(n, v.Ends, n.shape.OffsetBytes == 8)
		if err != nil {
			return nil, err
		}
		return newData(n.dataType, s, [][]byte{s.validity, offsets, v.Data}), nil
	}
	return fixedData(n.dataType, s, v.Data, v.ItemNulls), nil
}

// packedData gives the members their struct's nulls, as they have none of their own.
func packedData(n *node, s *structure, rows *encoding.Values) (_ arrow.ArrayData, err error) {
	members := make([]arrow.ArrayData, len(n.members))
	for i, values := range encoding.Unpack(n.shape, rows) {
		if members[i], err = leafData(n.members[i], s, &values); err != nil {
			return nil, err
		}
	}
	return newData(n.dataType, s, [][]byte{s.validity}, members...), nil
}

// fixedData builds scalars, or vectors with a mask of null items for each depth.
func fixedData(t arrow.DataType, s *structure, data []byte, itemNulls [][]byte) arrow.ArrayData {
	vector, ok := t.(*arrow.FixedSizeListType)
	if !ok {
		if t.ID() == arrow.BOOL {
			data = encoding.AppendBits(nil, data, false)
		}
		return newData(t, s, [][]byte{s.validity, data})
	}
	items := &structure{length: s.length * int(vector.Len())}
	if len(itemNulls) > 0 {
		if items.nulls = bytes.Count(itemNulls[0], []byte{1}); items.nulls > 0 {
			mask := append(itemNulls[0], make([]byte, items.length-len(itemNulls[0]))...)
			items.validity = encoding.AppendBits(nil, mask, true)
		}
		itemNulls = itemNulls[1:]
	}
	return newData(t, s, [][]byte{s.validity}, fixedData(vector.Elem(), items, data, itemNulls))
}

func offsetBuffer(n *node, ends []int64, large bool) ([]byte, error) {
	if large {
		return arrow.Int64Traits.CastToBytes(slices.Concat([]int64{0}, ends)), nil
	}
	if len(ends) > 0 && ends[len(ends)-1] > math.MaxInt32 {
		return nil, fault.Unsupportedf("%d rows of field %q overflow 32-bit offsets", len(ends), n.field.Name)
	}
	offsets := make([]int32, len(ends)+1)
	for i, end := range ends {
		offsets[i+1] = int32(end)
	}
	return arrow.Int32Traits.CastToBytes(offsets), nil
}
