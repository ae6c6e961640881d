package computed

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/schema"
)

// BindUnstored binds a function of a version's rows whose results are stored elsewhere, as
// those of a derived table are. The declaration's inputs need only their names.
func BindUnstored(s *lance.Snapshot, d Declaration, result arrow.DataType) (*Column, error) {
	d.Format, d.Keeps, d.Inputs = newestFormat, true, slices.Clone(d.Inputs)
	for i, input := range d.Inputs {
		field := s.Field(input.Name)
		if field == nil {
			return nil, fmt.Errorf("its input %q %w", input.Name, ErrNoInput)
		}
		d.Inputs[i].Field = field.ID
	}
	// No file serves this field, and its type is one that any version can store.
	c := &Column{snapshot: s, Field: &schema.Field{ID: s.NextFieldID(), LogicalType: "int64"}, Declaration: &d}
	if err := c.bindFunction(scopeOf(s)); err != nil {
		return nil, err
	}
	c.Type = result
	for _, upstream := range Bind(s) {
		if slices.ContainsFunc(c.Reads, func(read *schema.Field) bool { return read.ID == upstream.Field.ID }) {
			c.Upstream = append(c.Upstream, upstream)
		}
	}
	return c, nil
}

// PlainInputs returns the ids of the columns that the values depend on, and that are not computed themselves.
func (c *Column) PlainInputs() (ids []int32) {
	for _, read := range c.Reads {
		if upstream := Columns(c.Upstream).ByID(read.ID); upstream != nil {
			ids = append(ids, upstream.PlainInputs()...)
		} else {
			ids = append(ids, read.ID)
		}
	}
	return ids
}
