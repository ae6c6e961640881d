package computed

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/schema"
)

// keyRevision counts the changes to a SQL column's expression. It is absent until the first.
const keyRevision = "lancekeeper.revision"

// ErrBreaksDependant marks a new expression whose result a dependant cannot read.
var ErrBreaksDependant = errors.New("it would break")

// Revision counts the changes to a column's definition.
func (c *Column) Revision() int {
	if c.Declaration != nil {
		return c.Declaration.Revision
	}
	return sqlRevision(c.Field)
}

func sqlRevision(field *schema.Field) int {
	revision, _ := strconv.Atoi(field.Metadata[keyRevision])
	return revision
}

// MayHaveBeenCleared reports whether Redefine or Switch may have taken the column's values away.
func (c *Column) MayHaveBeenCleared() bool {
	return (c.Declaration == nil || c.Declaration.Keeps) && c.followsRedefinition()
}

func (c *Column) followsRedefinition() bool {
	return sqlRevision(c.Field) > 0 || c.Declaration != nil && c.Declaration.Switched || slices.ContainsFunc(c.Upstream, (*Column).followsRedefinition)
}

// ExpressionOf returns the expression of a SQL column, or says what else the column is.
func ExpressionOf(field *schema.Field) (string, error) {
	switch {
	case IsOfFunction(field):
		return "", fmt.Errorf("column %q already exists, and belongs to a function; drop it first, or choose another name", field.Name)
	case !IsDeclared(field):
		return "", fmt.Errorf("column %q already exists, and is a plain column, whose values would be lost; choose another name", field.Name)
	case field.Metadata[keyKind] != "sql":
		return "", fmt.Errorf("column %q already exists, and its kind is %q", field.Name, field.Metadata[keyKind])
	}
	return field.Metadata[keyExpression], nil
}

// reads reports whether the column reads another, even if it is blocked.
func (c *Column) reads(other *schema.Field) bool {
	var paths []string
	_ = json.Unmarshal([]byte(c.Field.Metadata[keyInputs]), &paths) // a function column has none
	return slices.ContainsFunc(c.Reads, func(read *schema.Field) bool { return read.ID == other.ID }) ||
		slices.ContainsFunc(paths, func(path string) bool { return splitPath(path)[0] == other.Name }) ||
		c.Declaration != nil && slices.ContainsFunc(c.Declaration.Inputs, func(in NamedField) bool { return in.Field == other.ID })
}

// WithDependants returns the named columns, and then all that read them, however indirectly.
func (cs Columns) WithDependants(names ...string) Columns {
	found := slices.DeleteFunc(slices.Clone(cs), func(c *Column) bool { return !slices.Contains(names, c.Name()) })
	for i := 0; i < len(found); i++ {
		for _, c := range cs {
			if !slices.Contains(found, c) && slices.ContainsFunc(found[i].storedIn(), c.reads) {
				found = append(found, c)
			}
		}
	}
	return found
}

// storedIn is Outputs for a column that may be blocked.
func (c *Column) storedIn() []*schema.Field {
	if c.Declaration != nil {
		if sibling := siblingWith(c.snapshot, c.Declaration.Fingerprints); sibling != nil {
			return []*schema.Field{c.Field, sibling}
		}
	}
	return []*schema.Field{c.Field}
}

// Drop returns the change that removes these columns with their fingerprints.
func (cs Columns) Drop() lance.ReplaceColumns {
	change := lance.ReplaceColumns{Fields: map[int32]*schema.Field{}}
	for _, c := range cs {
		for _, field := range c.storedIn() {
			change.Fields[field.ID] = nil
		}
	}
	return change
}

// Redefine returns the change that gives SQL columns new expressions, by name. It
// clears those columns and their dependants, so that no stale value is served
// under any contract, and the dependants' types follow. A function that has
// fingerprints keeps its values: those tell which rows must be paid for again.
func Redefine(head *lance.Snapshot, expressions map[string]string) (lance.ReplaceColumns, error) {
	affected := Bind(head).WithDependants(slices.Collect(maps.Keys(expressions))...)
	return redefine(head, lance.ReplaceColumns{Fields: map[int32]*schema.Field{}}, affected, expressions)
}

// redefine adds the affected columns to a change.
func redefine(head *lance.Snapshot, change lance.ReplaceColumns, affected Columns, expressions map[string]string) (lance.ReplaceColumns, error) {
	after, err := head.Preview(change)
	if err != nil {
		return change, err
	}
	for _, c := range affected {
		field := *c.Field
		field.Metadata = maps.Clone(field.Metadata)
		if change.Fields[field.ID] = &field; c.Declaration == nil || c.Declaration.Keeps {
			field.Nullable, change.Cleared = true, append(change.Cleared, field.ID)
		}
	}
	problems := map[*Column]error{}
	nextID := max(head.NextFieldID(), after.NextFieldID())
	// The new expressions may read each other in any order, so we go round until the types settle.
	for round, retyped := 0, true; retyped && round <= len(affected); round++ {
		retyped = false
		for _, c := range affected {
			expression, isNew := expressions[c.Name()]
			if !isNew && (c.Declaration != nil || c.Blocked != nil) {
				continue
			}
			if !isNew {
				expression = c.Expression
			}
			declared, err := sqlField(after, c.Name(), expression, &nextID)
			if problems[c] = err; err != nil {
				continue
			}
			was := change.Fields[c.Field.ID]
			change.Fields[c.Field.ID] = c.redeclared(declared, isNew)
			retyped = retyped || !isSameType(was, declared)
			if after, err = head.Preview(change); err != nil {
				return change, err
			}
		}
	}
	for _, c := range affected {
		c.followRetypedInputs(change)
	}
	return change, checkRedefined(head, change, affected, expressions, problems)
}

// redeclared returns the column's next form, given a new declaration of it.
func (c *Column) redeclared(declared *schema.Field, isNew bool) *schema.Field {
	next := *declared
	if isSameType(c.Field, declared) {
		next.ID, next.Children = c.Field.ID, c.Field.Children
	}
	next.Metadata = c.metadataFor(declared)
	if !c.IsStamped() { // or its contract would change
		delete(next.Metadata, keySignatures)
	}
	if revision := c.Revision(); isNew {
		next.Metadata[keyRevision] = strconv.Itoa(revision + 1)
	} else if revision > 0 {
		next.Metadata[keyRevision] = strconv.Itoa(revision)
	}
	return &next
}

// metadataFor returns that of the column's next form, with the user's own keys carried over.
func (c *Column) metadataFor(declared *schema.Field) map[string]string {
	metadata := WithoutDeclaration(c.Field.Metadata)
	if !isSameType(c.Field, declared) {
		maps.DeleteFunc(metadata, func(key, _ string) bool {
			return strings.HasPrefix(key, "ARROW:") || strings.HasPrefix(key, "lance-encoding:") // they describe the old type
		})
	}
	maps.Copy(metadata, declared.Metadata)
	return metadata
}

func isSameType(a, b *schema.Field) bool {
	return a.LogicalType == b.LogicalType && a.IsBlob() == b.IsBlob() && slices.EqualFunc(a.Children, b.Children, func(a, b *schema.Field) bool {
		return a.Name == b.Name && a.Nullable == b.Nullable && isSameType(a, b)
	})
}

// followRetypedInputs gives a function column the new ids of its inputs.
func (c *Column) followRetypedInputs(change lance.ReplaceColumns) {
	if c.Declaration == nil || c.Declaration.Format == 0 {
		return
	}
	change.Fields[c.Field.ID].Metadata[keyFunction] = c.Declaration.withInputsOf(change).String()
}

func (d *Declaration) withInputsOf(change lance.ReplaceColumns) *Declaration {
	if d == nil {
		return nil
	}
	after := *d
	after.Inputs, after.Next = slices.Clone(d.Inputs), d.Next.withInputsOf(change)
	for i, input := range d.Inputs {
		if field := change.Fields[input.Field]; field != nil {
			after.Inputs[i].Field = field.ID
		}
	}
	return &after
}

// checkRedefined refuses a change that would block a column, and completes one
// that would not with the records of the columns' inputs.
func checkRedefined(head *lance.Snapshot, change lance.ReplaceColumns, affected Columns, expressions map[string]string, problems map[*Column]error) error {
	after, err := head.Preview(change)
	if err != nil {
		return err
	}
	columns := Bind(after)
	for _, c := range affected {
		field := change.Fields[c.Field.ID]
		now := columns.ByID(field.ID)
		_, isNew := expressions[c.Name()]
		switch problem := cmp.Or(problems[c], now.Blocked); {
		case problem != nil && isNew && len(expressions) == 1:
			return problem
		case problem != nil && (isNew || c.Blocked == nil):
			return fmt.Errorf("%w the column %q: %w", ErrBreaksDependant, c.Name(), problem)
		case problem == nil && len(now.inputPaths) > 0:
			field.Metadata[keyInputFields] = now.recordIn(after).String()
		}
	}
	return nil
}
