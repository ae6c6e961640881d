package file

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/lance/encoding"
	"lancekeeper/internal/lance/fault"
)

// In format 2.0 every field has a column, depth first, and no page has levels.
// A list's column says where its items are in the next; a struct's is empty,
// so a struct cannot be null.

// shape20 is that of a node's own column, or nil for a struct.
func (n *node) shape20() *encoding.Shape {
	switch {
	case n.field.IsList():
		return encoding.ListShape
	case n.shape == nil:
		return nil
	}
	alone := *n.shape
	alone.Layers = alone.Layers[:1]
	return &alone
}

// isIn20 reports whether the files that hold n's leaves are of format 2.0.
func (n *node) isIn20(locate func(id int32) (Column, bool)) (bool, error) {
	seen := map[bool]bool{}
	for _, leaf := range n.leaves() {
		if column, found := locate(leaf.field.ID); found {
			seen[column.File.version == V20] = true
		}
	}
	if len(seen) > 1 {
		return false, fault.Unsupportedf("field %q lies in files of format 2.0 and of a later one", n.field.Name)
	}
	return seen[true], nil
}

// open20 opens the columns of a node that has the given number of values.
func (c *Cursor) open20(n *node, values int64, locate func(id int32) (Column, bool)) (err error) {
	if column, found := locate(n.field.ID); n.field.StructVectorSize() > 0 {
		return fault.Unsupportedf("field %q is a vector of structs, which needs file format 2.2", n.field.Name)
	} else if found && n.isEmptyStruct() {
		c.columns[n] = emptyStructColumn(column.File, n.shape20(), values)
	} else if found && n.shape20() != nil {
		if c.columns[n], err = column.File.openColumn(column.Index, n.shape20(), values); err != nil {
			return fmt.Errorf("field %q: %w", n.field.Name, err)
		}
		values = c.columns[n].items
	} else if n.field.IsList() {
		return nil // it is null, whatever the columns below
	}
	for _, child := range n.children {
		if err := c.open20(child, values, locate); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cursor) holdsAny(n *node) bool {
	return c.columns[n] != nil || slices.ContainsFunc(n.children, c.holdsAny)
}

func (c *Cursor) read20(n *node, start int64, length int) (arrow.ArrayData, error) {
	if !c.holdsAny(n) {
		return arrays.Nulls(n.dataType, length).Data(), nil
	}
	s, buffers := &structure{length: length}, [][]byte{nil}
	if column := c.columns[n]; column != nil {
		batch, err := column.read(start, length)
		if err != nil {
			return nil, fmt.Errorf("field %q: %w", n.field.Name, err)
		}
		if *s = unravel(column.shape, batch, 0); n.shape != nil {
			return leafData(n, s, &batch.Values)
		}
		if start, s.ends, err = itemRanges(batch.Data); err != nil {
			return nil, err
		}
		offsets, err := offsetBuffer(n, s.ends, n.dataType.ID() == arrow.LARGE_LIST)
		if err != nil {
			return nil, err
		}
		if buffers = [][]byte{s.validity, offsets}; length > 0 {
			length = int(s.ends[length-1])
		}
	}
	children := make([]arrow.ArrayData, len(n.children))
	for i, child := range n.children {
		var err error
		if children[i], err = c.read20(child, start, length); err != nil {
			return nil, err
		}
	}
	return newData(n.dataType, s, buffers, children...), nil
}

// itemRanges returns where the first list starts, and each list's end from there.
func itemRanges(pairs []byte) (first int64, ends []int64, err error) {
	words := arrow.Int64Traits.CastFromBytes(pairs)
	for i := 0; i < len(words); i += 2 {
		if i > 0 && words[i] != words[i-1] {
			return 0, nil, fault.Corruptf("a list does not start where the one before it ends")
		}
		first = words[0]
		ends = append(ends, words[i+1]-first)
	}
	return first, ends, nil
}

func (c *Cursor) nulls20() NullState {
	if own := c.columns[c.root]; own != nil {
		return nullsOf(own)
	}
	return NoNulls
}

// rowBytes20 is the decoded size of one of a node's values.
func (c *Cursor) rowBytes20(n *node) (size int64) {
	for _, child := range n.children {
		size += c.rowBytes20(child)
	}
	column := c.columns[n]
	if column == nil {
		return max(size, 1)
	}
	return size*(column.items/max(column.starts[len(column.pages)], 1)+1) + column.rowBytes()
}

// append20 adds the values [from, to) to the columns of n, which start at
// c.leaves[at]. It returns the position of the column after them.
func (c *ColumnWriter) append20(n *node, at int, a arrow.Array, from, to int) (next int, err error) {
	column := c.leaves[at]
	switch {
	case n.shape != nil:
		column.arrays[0] = a
		defer clear(column.arrays)
		for ; from < to && err == nil; from += column.stepRows20() {
			if err = column.shred(0, from, min(to, from+column.stepRows20()), 0); err == nil {
				err = c.flushIfFull(column)
			}
		}
		return at + 1, err
	case n.field.IsList():
		return c.appendLists20(n, at, a.(array.ListLike), from, to)
	}
	if end, null := nullRun(a, from, to); from < to && (null || end < to) {
		return 0, fault.Unsupportedf("a null in field %q: file format 2.0 cannot store a null struct", n.field.Name)
	}
	column.batch.Entries += to - from
	next = at + 1
	for i, child := range n.children {
		if next, err = c.append20(child, next, a.(*array.Struct).Field(i), from, to); err != nil {
			return 0, err
		}
	}
	return next, nil
}

// stepRows20 keeps one step's values to a part of a page.
func (leaf *leafWriter) stepRows20() int {
	const guessedBytes = 512
	return max(1, stepBytes/cmp.Or(leaf.shape.ValueBytes(), guessedBytes))
}

func (c *ColumnWriter) appendLists20(n *node, at int, lists array.ListLike, from, to int) (next int, err error) {
	batch := c.leaves[at].batch
	// Even without items, this finds the end of the child's columns.
	if next, err = c.append20(n.children[0], at+1, lists.ListValues(), 0, 0); err != nil {
		return 0, err
	}
	for i := from; i < to; i++ {
		def := encoding.Valid
		start, end := lists.ValueOffsets(i)
		if lists.IsNull(i) {
			def, end = encoding.NullAt(0), start
		}
		batch.AppendEntries(1, def, 0, 0)
		batch.Data = binary.LittleEndian.AppendUint64(batch.Data, uint64(end-start))
		if _, err := c.append20(n.children[0], at+1, lists.ListValues(), int(start), int(end)); err != nil {
			return 0, err
		}
		if err := c.flushIfFull(c.leaves[at]); err != nil {
			return 0, err
		}
	}
	return next, nil
}

func (c *ColumnWriter) addColumns20(n *node) {
	c.addLeaf(n.shape20(), []*node{n})
	for _, child := range n.children {
		c.addColumns20(child)
	}
}

func (w *Writer) flush20(leaf *leafWriter) (err error) {
	page := encoding.StructPage()
	if leaf.shape != nil {
		if page, err = encoding.EncodeArray(leaf.shape, leaf.batch, leaf.nodes[0].dataType.ID() == arrow.STRING); err != nil {
			return err
		}
	}
	return w.addPage(leaf, int64(leaf.batch.Entries), w.directEncoding(arrayEncodingURL, w.marshal(page.Encoding)), page.Buffers)
}
