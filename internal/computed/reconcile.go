package computed

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/schema"
)

// Adoption says what becomes of values that have no fingerprint.
type Adoption string

// With neither choice, a column that may hold such values is refused.
const (
	Trust     Adoption = "trust"
	Recompute Adoption = "recompute"
)

// Wanted is a function column as a config describes it.
type Wanted struct {
	Name    string
	Inputs  []string
	Version string
	Where   string
	Keeps   bool
	Adopt   Adoption
	// Atomic builds a new version or type aside. Type is the text of the type, which that records.
	Atomic bool
	Type   string
	// NewField returns a column of the function's type, numbered from *nextID.
	NewField func(nextID *int32) (*schema.Field, error)
	// IsEmpty, if set, reports whether a column of the table has no value.
	IsEmpty func(*schema.Field) (bool, error)
}

// ErrNoInput marks an input that the table lacks.
var ErrNoInput = errors.New("is not a top-level column of the table")

const adoptAdvice = "set adopt: trust to take its values as current, or adopt: recompute to replace them"

var errNoFingerprints = errors.New("it has no column of fingerprints to tell which values are current; " + adoptAdvice)

// Reconcile returns the next change that brings a table closer to what is
// wanted, nil if it needs none, or why the column is refused.
func Reconcile(head *lance.Snapshot, w Wanted) (lance.Change, error) {
	r := &reconciling{Wanted: w, head: head, nextID: head.NextFieldID(), field: head.Field(w.Name)}
	if err := r.findColumn(); err != nil {
		return nil, err
	}
	d := r.old
	d.Format, d.Column, d.Inputs = cmp.Or(d.Format, newestFormat), NamedField{w.Name, r.field.ID}, nil
	d.Version, d.Where, d.Keeps = w.Version, w.Where, w.Keeps
	for _, name := range w.Inputs {
		input, err := r.findInput(name)
		if err != nil {
			return nil, err
		}
		d.Inputs = append(d.Inputs, NamedField{name, input.ID})
	}
	if d.Salt == "" {
		d.Salt = rand.Text()
	}
	if err := r.findSibling(&d); err != nil {
		return nil, err
	}
	if w.Adopt != Trust {
		d.Trusted = ""
	} else if d.Trusted == "" || d.Fingerprints != r.old.Fingerprints {
		d.Trusted = w.Version
	}
	if d.Next = nil; r.rollsOut() {
		return r.rollOut(d)
	}
	if d.String() == r.old.String() {
		return nil, nil
	}
	d.Revision++
	return r.change(d)
}

type reconciling struct {
	Wanted
	head   *lance.Snapshot
	nextID int32
	field  *schema.Field
	isNew  bool
	// isRetyped means that the column has another type than the wanted one.
	isRetyped bool
	old       Declaration // zero unless the column is ours already
	// claimed is an application's empty column that becomes the sibling.
	claimed *schema.Field
	added   []*schema.Field
}

func (r *reconciling) findColumn() error {
	wanted, err := r.NewField(&r.nextID)
	if err != nil {
		return err
	}
	if r.field == nil {
		for _, f := range r.head.Fields() {
			// With a new version, the old column was moved aside on purpose.
			if d, _ := declarationOf(f); d != nil && d.Column.Name == r.Name && d.Version == r.Version {
				return fmt.Errorf("it was renamed to %q; use that name in the config, or a new version to compute another column", f.Name)
			}
		}
		wanted.Name, wanted.Nullable = r.Name, true
		r.field, r.isNew, r.added = wanted, true, []*schema.Field{wanted}
		return r.head.CheckNewName(r.Name)
	}
	r.nextID = r.head.NextFieldID()
	old, err := declarationOf(r.field)
	switch {
	case err != nil:
		return err
	case IsDeclared(r.field):
		return errors.New("it is a computed column of LanceDB's; give the function's column another name")
	case r.field.Metadata[keyFingerprints] != "":
		return errors.New("it holds another column's fingerprints; give the function's column another name")
	case old != nil:
		r.old = *old
	case r.Adopt == "":
		if isFree, err := r.isFree(r.field); !isFree {
			return cmp.Or(err, errors.New("the table has a column of this name that is not ours; choose another name, or "+adoptAdvice))
		}
	}
	have, err := r.field.ValueType()
	if err != nil {
		return err
	}
	want, err := wanted.ValueType()
	if r.isRetyped = err != nil || !arrays.SameType(have, want); r.isRetyped && !r.rollsOut() {
		advice := "set rollout: atomic"
		if old == nil {
			advice += " and adopt: recompute"
		}
		return fmt.Errorf("the config says %s, but the table has %s; correct the type, or %s to replace the column with one of the new type", want, have, advice)
	}
	return nil
}

// isFree reports whether a plain column can be taken without adopt, as nothing is lost.
// An application's model may list the function's column, and its sibling too.
func (r *reconciling) isFree(f *schema.Field) (bool, error) {
	if r.IsEmpty == nil || !f.Nullable || IsDeclared(f) || IsOfFunction(f) {
		return false, nil
	}
	return r.IsEmpty(f)
}

// findInput follows an input through renames.
func (r *reconciling) findInput(name string) (*schema.Field, error) {
	named := r.head.Field(name)
	var tracked *schema.Field
	// A copy of the table, or a cast of the column, may have numbered the fields anew.
	if at := slices.IndexFunc(r.old.Inputs, func(in NamedField) bool { return in.Name == name }); at >= 0 && r.old.Column.Field == r.field.ID {
		if f := r.head.FieldByID(r.old.Inputs[at].Field); f != nil && r.head.Field(f.Name) == f {
			tracked = f
		}
	}
	switch {
	case named == nil && tracked == nil:
		return nil, fmt.Errorf("its input %q %w", name, ErrNoInput)
	case named == nil:
		return tracked, nil
	case tracked != nil && tracked != named && r.old.Version == r.Version:
		return nil, fmt.Errorf("its input %q was renamed to %q, and another column has taken the name; "+
			"list %[2]q in inputs to go on with it, or give a new version to read the other", name, tracked.Name)
	}
	return named, nil
}

// findSibling keeps an existing fingerprint column in use even under keep, or it would go stale.
func (r *reconciling) findSibling(d *Declaration) error {
	if siblingWith(r.head, d.Fingerprints) != nil {
		return nil
	}
	if d.Fingerprints = ""; r.Keeps {
		return nil
	}
	if r.old.Format != 0 && r.Adopt == "" {
		return errNoFingerprints
	}
	for n := 1; ; n++ {
		name := r.Name + "_fingerprint"
		if n > 1 {
			name += fmt.Sprint("_", n)
		}
		switch f := r.head.Field(name); {
		case f == nil:
			d.Fingerprints = rand.Text()
			r.added = append(r.added, &schema.Field{
				ID: r.nextID, Name: name, LogicalType: "int64", Nullable: true,
				Metadata: map[string]string{keyFingerprints: d.Fingerprints},
			})
			return nil
		case r.isOrphan(f):
			d.Fingerprints = f.Metadata[keyFingerprints]
			return nil
		case n == 1 && f.LogicalType == "int64" && !slices.Contains(r.Inputs, name):
			if isFree, err := r.isFree(f); isFree || err != nil {
				d.Fingerprints, r.claimed = rand.Text(), f
				return err
			}
		}
	}
}

// isOrphan spots a sibling whose column was dropped, or is yet to be declared.
func (r *reconciling) isOrphan(sibling *schema.Field) bool {
	token := sibling.Metadata[keyFingerprints]
	return siblingWith(r.head, token) == sibling && !slices.ContainsFunc(r.head.Fields(), func(f *schema.Field) bool {
		d, _ := declarationOf(f)
		return d != nil && d.Fingerprints == token
	})
}

// change refuses a declaration that would be blocked. Unless a column and its
// sibling are both new, the sibling takes a change of its own, which comes first.
func (r *reconciling) change(d Declaration) (lance.Change, error) {
	metadata := map[string]string{keyFunction: d.String()}
	maps.Copy(metadata, r.replacingMetadata(d))
	var changes []lance.Change
	if r.claimed != nil {
		changes = append(changes, lance.SetFieldMetadata{r.claimed.ID: {keyFingerprints: d.Fingerprints}})
	}
	if r.added != nil {
		changes = append(changes, lance.AddColumns{Fields: r.added})
	}
	if r.isNew {
		maps.Copy(metadata, r.field.Metadata)
		r.field.Metadata = metadata
	} else {
		changes = append(changes, lance.SetFieldMetadata{r.field.ID: metadata})
	}
	after := r.head
	for _, change := range changes {
		var err error
		if after, err = after.Preview(change); err != nil {
			return nil, err
		}
	}
	c := &Column{snapshot: after, Field: after.FieldByID(r.field.ID), Declaration: cmp.Or(d.Next, &d)}
	if err := c.bindFunction(scopeOf(after)); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(c.Reads, func(read *schema.Field) bool { return read.ID == c.Field.ID || read == c.Fingerprints }) {
		return nil, errors.New("it reads itself; rows that are current are skipped without a where")
	}
	if d.Next != nil { // a dependant that could not follow is refused before any row is paid for
		if _, err := Switch(after, r.field.ID); err != nil {
			return nil, err
		}
	}
	return changes[0], nil
}
