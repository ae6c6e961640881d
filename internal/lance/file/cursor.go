package file

import (
	"fmt"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/schema"
)

// Column is a leaf column of a file.
type Column struct {
	File  *Reader
	Index int
}

// NullState is what page metadata tells about the null rows of a field.
type NullState int

// The states; MaybeNull promises nothing.
const (
	MaybeNull NullState = iota
	NoNulls
	AllNull
)

// Cursor reads one top-level field of a fragment. It is not safe for
// concurrent use.
type Cursor struct {
	root     *node
	rows     int64
	columns  map[*node]*columnReader // the leaves that some file holds
	is20     bool
	rowBytes int64 // 0 until asked for
}

// NewCursor prepares to read a field, whose struct children may be pruned,
// from a fragment of the given rows. locate gives the column of a field id;
// a leaf without one reads as null.
func NewCursor(field *schema.Field, rows int64, locate func(id int32) (Column, bool)) (*Cursor, error) {
	root, err := plan(field)
	if err != nil {
		return nil, err
	}
	c := &Cursor{root: root, rows: rows, columns: map[*node]*columnReader{}}
	if c.is20, err = root.isIn20(locate); err != nil {
		return nil, err
	}
	if c.is20 {
		err = c.open20(root, rows, locate)
	} else {
		err = c.open(root, locate)
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Cursor) open(n *node, locate func(id int32) (Column, bool)) (err error) {
	column, found := locate(n.field.ID)
	switch {
	case !found || column.Index < 0:
	case n.shape == nil:
		return fault.Unsupportedf("the members of field %q are packed into one column", n.field.Name)
	case column.File.rows != c.rows:
		return fault.Corruptf("field %q has %d rows in a fragment of %d", n.field.Name, column.File.rows, c.rows)
	case n.isEmptyStruct() && n.shape.ListsWithin(len(n.shape.Layers)-1) > 0:
		return fault.Unsupportedf("field %q is an empty struct in a list", n.field.Name)
	case n.isEmptyStruct():
		c.columns[n] = emptyStructColumn(column.File, n.shape, c.rows)
	default:
		if c.columns[n], err = column.File.openColumn(column.Index, n.shape, c.rows*int64(pageRowsPerRow(n.shape.Layers))); err != nil {
			return fmt.Errorf("field %q: %w", n.field.Name, err)
		}
	}
	for _, child := range n.children {
		if err := c.open(child, locate); err != nil {
			return err
		}
	}
	return nil
}

// Read returns n rows from start. Sequential ranges are the cheapest, and a
// jump does not decode the values that it skips.
func (c *Cursor) Read(start int64, n int) (arrow.Array, error) {
	if start < 0 || n < 0 || int64(n) > c.rows-start {
		return nil, fmt.Errorf("%d rows from %d lie outside a fragment of %d", n, start, c.rows)
	}
	if c.is20 {
		data, err := c.read20(c.root, start, n)
		if err != nil {
			return nil, err
		}
		return array.MakeFromData(data), nil
	}
	leaves := make(assembly, len(c.columns))
	for _, leaf := range c.root.leaves() {
		column := c.columns[leaf]
		if column == nil {
			continue
		}
		each := pageRowsPerRow(leaf.shape.Layers)
		batch, err := column.read(start*int64(each), n*each)
		if err == nil {
			err = checkLevels(leaf.shape, batch)
		}
		if err != nil {
			return nil, fmt.Errorf("field %q: %w", leaf.field.Name, err)
		}
		leaves[leaf] = leafRows{batch, column.file}
	}
	data, err := leaves.build(c.root, 0, n)
	if err != nil {
		return nil, err
	}
	return array.MakeFromData(data), nil
}

// Nulls tells from page metadata alone whether top-level values are null.
func (c *Cursor) Nulls() NullState {
	if c.is20 {
		return c.nulls20()
	}
	return nullsOf(slices.Collect(maps.Values(c.columns))...)
}

func nullsOf(columns ...*columnReader) NullState {
	none, all := true, true
	for _, column := range columns {
		all = all && !column.allValid
		for _, page := range column.pages {
			none, all = none && page.NoNullRows(), all && page.OnlyNullRows()
		}
	}
	switch {
	case all:
		return AllNull
	case none:
		return NoNulls
	}
	return MaybeNull
}

// RowBytes estimates the decoded bytes of a row in the heaviest page, erring
// high. Where page metadata does not bound the size of strings, the first call
// reads their dictionaries or a few compressed values.
func (c *Cursor) RowBytes() int64 {
	if c.rowBytes > 0 {
		return c.rowBytes
	}
	if c.is20 {
		c.rowBytes = c.rowBytes20(c.root)
		return c.rowBytes
	}
	for _, leaf := range c.root.leaves() {
		size := blankBytes(leaf.shape)
		if column := c.columns[leaf]; column != nil {
			size = column.rowBytes()
		}
		c.rowBytes += size * int64(pageRowsPerRow(leaf.shape.Layers))
	}
	return c.rowBytes
}
