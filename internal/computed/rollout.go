package computed

import (
	"crypto/rand"
	"errors"
	"fmt"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/schema"
)

// An atomic rollout leaves the column and its declaration as they are, and only adds the
// next declaration. The new values get no column of their own meanwhile: a second vector
// column fails every LanceDB search that names none, and a write that had read it would
// fail once it is gone.

// adoptedVersion stands for whatever computed the values of a column that was not ours.
const adoptedVersion = "(adopted)"

// rollsOut reports whether the wanted values must be built aside.
func (r *reconciling) rollsOut() bool {
	if !r.Atomic || r.isNew {
		return false
	}
	if r.old.Format == 0 {
		return r.Adopt == Recompute
	}
	return r.isRetyped || r.old.Version != r.Version
}

// rollOut returns the change that makes next the declaration to come, if it is not yet.
func (r *reconciling) rollOut(next Declaration) (lance.Change, error) {
	if r.Keeps {
		return nil, errors.New("rollout: atomic replaces every value, which on_input_change: keep forbids; remove one of the two")
	}
	d := r.old
	if d.Format == 0 {
		d = next
		d.Version = adoptedVersion
	}
	// A cast, a rename or a copy of the table is followed at once, as both declarations share the ids.
	if d.Column.Field != next.Column.Field {
		d.Inputs = next.Inputs
	}
	d.Column, d.Fingerprints = next.Column, next.Fingerprints
	// The salt keeps the results of this rollout apart from those of any other.
	next.Format, next.Revision, next.Type, next.Salt = newestFormat, 0, r.Type, rand.Text()
	if last := d.Next; last != nil && last.Version == next.Version && namesSameType(last.Type, next.Type) {
		next.Salt = last.Salt
	}
	if d.Next = &next; d.String() == r.old.String() {
		return nil, nil
	}
	d.Revision++
	return r.change(d)
}

func namesSameType(a, b string) bool {
	x, errX := fieldOfType(a, 0)
	y, errY := fieldOfType(b, 0)
	return errX == nil && errY == nil && isSameType(x, y)
}

func fieldOfType(text string, id int32) (*schema.Field, error) {
	field, err := schema.ParseType(text)
	if err != nil {
		return nil, err
	}
	return schema.FieldOf(field, &id)
}

// Switch returns the change that ends the rollout of a column, without its files.
// Dependants follow as in Redefine. The column keeps its field id if it keeps its type,
// since Lance fails the append of an older handle whose rows have a field that is gone.
func Switch(head *lance.Snapshot, id int32) (change lance.ReplaceColumns, _ error) {
	columns := Bind(head)
	c := columns.ByID(id)
	if c == nil || c.Next == nil {
		return change, errors.New("its rollout was called off")
	}
	field, err := fieldOfType(c.Next.Type, head.NextFieldID())
	if err != nil {
		return change, err
	}
	if change.AsUpdate = isSameType(c.Field, field); change.AsUpdate {
		field.ID, field.Children, change.Cleared = id, c.Field.Children, []int32{id}
	}
	d := *c.Next
	d.Revision, d.Column, d.Type, d.Switched = c.Revision()+1, NamedField{c.Name(), field.ID}, "", true
	field.Name, field.Metadata = c.Name(), c.metadataFor(field)
	field.Metadata[keyFunction] = d.String()
	change.Fields = map[int32]*schema.Field{id: field}
	if sibling := siblingWith(head, d.Fingerprints); sibling != nil {
		change.Cleared = append(change.Cleared, sibling.ID)
	}
	if change, err = redefine(head, change, columns.WithDependants(c.Name())[1:], nil); err != nil {
		return change, fmt.Errorf("it cannot switch to %s: %w", c.Next.Type, err)
	}
	return change, nil
}
