package computed

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/schema"
)

// A function column is a plain one to LanceDB, which locks writers out of a
// table that has a computed column of a kind it does not know.
const (
	keyFunction     = "lancekeeper.function"     // a Declaration in JSON
	keyFingerprints = "lancekeeper.fingerprints" // on the sibling: the Declaration's Fingerprints

	// A column keeps the format that it was declared in. They differ only in Fingerprint.
	wideFormat, newestFormat = 1, 2
)

// Declaration is what a table records of a function column: all that decides
// which rows are current, and no code.
type Declaration struct {
	Format int `json:"format"`
	// Revision counts the changes to the declaration.
	Revision int          `json:"revision"`
	Column   NamedField   `json:"column"`
	Inputs   []NamedField `json:"inputs"`
	Version  string       `json:"version"`
	Where    string       `json:"where,omitempty"`
	// Keeps leaves a value alone when its inputs or the version change.
	Keeps bool `json:"keeps,omitempty"`
	// Salt is random, so that a column which is dropped and added again starts afresh.
	Salt string `json:"salt"`
	// Fingerprints is a random token that the sibling column carries too. Unlike
	// a name or a field id, it survives both a rename and a copy of the table.
	Fingerprints string `json:"fingerprints,omitempty"`
	// Trusted is the function version that is assumed for values without a fingerprint.
	Trusted string `json:"trusted,omitempty"`
	// Next takes over at the switch of an atomic rollout. It alone has a Type, as the config spells it.
	Next *Declaration `json:"next,omitempty"`
	Type string       `json:"type,omitempty"`
	// Switched means that a rollout has replaced the column, and cleared its dependants.
	Switched bool `json:"switched,omitempty"`
}

// NamedField pairs a column's name in the config with the id of the field that it meant.
type NamedField struct {
	Name  string `json:"name"`
	Field int32  `json:"field"`
}

// Trusts reports whether a value without a fingerprint counts as current.
func (d *Declaration) Trusts() bool { return d.Trusted == d.Version }

func (d *Declaration) String() string {
	text, _ := json.Marshal(d) // plain data
	return string(text)
}

// declarationOf returns nil unless the column is a function column. A copy of one
// under another name and id is a plain column.
func declarationOf(field *schema.Field) (*Declaration, error) {
	text, ok := field.Metadata[keyFunction]
	if !ok || IsDeclared(field) {
		return nil, nil
	}
	d := &Declaration{}
	if err := json.Unmarshal([]byte(text), d); err != nil || d.Format < wideFormat || d.Format > newestFormat {
		return &Declaration{}, fault.Unsupportedf("its metadata %s is damaged, or of a later lancekeeper", keyFunction)
	}
	if d.Column.Name != field.Name && d.Column.Field != field.ID {
		return nil, nil
	}
	return d, nil
}

// IsOfFunction reports whether a column holds a function's results or their fingerprints.
func IsOfFunction(field *schema.Field) bool {
	d, _ := declarationOf(field)
	return d != nil || field.Metadata[keyFingerprints] != ""
}

// IsRevisedAfter reports whether a column, which may be nil, has a declaration that
// is later than the revision and was made for this field id. A cast does not count.
func IsRevisedAfter(field *schema.Field, revision int) bool {
	if field == nil {
		return false
	}
	if IsDeclared(field) {
		return sqlRevision(field) > revision
	}
	d, _ := declarationOf(field)
	return d != nil && d.Revision > revision && d.Column.Field == field.ID
}

// siblingWith returns the column that holds the fingerprints with this token.
func siblingWith(s *lance.Snapshot, token string) *schema.Field {
	for _, f := range s.Fields() {
		if token != "" && f.Metadata[keyFingerprints] == token && f.LogicalType == "int64" && f.Nullable {
			return f
		}
	}
	return nil
}

func (c *Column) bindFunction(scope *arrow.Schema) (err error) {
	s, d := c.snapshot, c.Declaration
	var paths []string
	for _, input := range d.Inputs {
		at := slices.IndexFunc(s.Fields(), func(f *schema.Field) bool { return f.ID == input.Field })
		if at < 0 {
			return fmt.Errorf("its input %q is not in the table", input.Name)
		}
		field := s.Fields()[at]
		if field.HoldsJSON() {
			return fault.Unsupportedf("its input %q holds JSON, which is stored in a binary form; "+
				"declare a column that extracts what the function needs, and read that", input.Name)
		}
		c.Arguments, paths = append(c.Arguments, field), append(paths, field.Name)
	}
	if d.Where != "" {
		filter, err := bindWhere(d.Where, scope)
		if err != nil {
			return err
		}
		c.Filter, paths = filter, append(paths, filter.Inputs()...)
		for _, path := range filter.Inputs() {
			c.FilterReads = append(c.FilterReads, splitPath(path)[0])
		}
	}
	if c.Fingerprints = siblingWith(s, d.Fingerprints); c.Fingerprints == nil && !d.Keeps {
		return errNoFingerprints
	}
	if c.Field.HoldsJSON() {
		return fault.Unsupportedf("a function cannot return JSON; return a string")
	}
	return c.bindFields(paths)
}

func bindWhere(where string, scope *arrow.Schema) (*expr.Expr, error) {
	filter, err := expr.Bind(where, scope)
	if err != nil {
		return nil, fmt.Errorf("its where %q: %w", where, err)
	}
	if filter.Type().ID() != arrow.BOOL {
		return nil, fmt.Errorf("its where %q gives %s, not true or false", where, filter.Type())
	}
	return filter, nil
}

// BindFilter binds a condition on a version's rows, and returns the columns that it reads.
func BindFilter(s *lance.Snapshot, where string) (filter *expr.Expr, reads []*schema.Field, err error) {
	if filter, err = bindWhere(where, scopeOf(s)); err == nil {
		reads, _, err = resolveInputs(s, filter.Inputs())
	}
	return filter, reads, err
}

// LacksFingerprints is true for a function column whose null results and failures the
// table cannot tell from rows that are pending.
func (c *Column) LacksFingerprints() bool { return c.Declaration != nil && c.Fingerprints == nil }

// Outputs are the columns that a fill writes.
func (c *Column) Outputs() []*schema.Field {
	if c.Fingerprints == nil {
		return []*schema.Field{c.Field}
	}
	return []*schema.Field{c.Field, c.Fingerprints}
}
