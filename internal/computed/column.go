// Package computed understands LanceDB's computed columns and our function
// columns: how they are declared, in which order they are filled, and how their
// inputs are signed or fingerprinted.
package computed

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/expr"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/schema"
)

// LanceDB's field metadata keys.
const (
	keyComputed   = "computed_column"
	keyKind       = "computed_column.kind"
	keyExpression = "computed_column.expression"
	keyInputs     = "computed_column.inputs"
	keySignatures = "computed_refresh.source_signature"
	keyDefinition = "computed_refresh.definition_version"
	keyRecordedAt = "computed_refresh.recorded_at_version"
)

// Function computes a column. Eval is safe for concurrent use; the rows that
// it lists as failed are null in its result.
type Function interface {
	Eval(inputs arrow.RecordBatch) (arrow.Array, []expr.RowError, error)
}

// Column is a computed column, bound to one version's schema.
type Column struct {
	Field      *schema.Field
	Expression string
	// Declaration is set for a function column, which has neither Expression
	// nor Function: its code is the config's.
	Declaration *Declaration
	// Blocked says why the column cannot be filled. If it is set, the fields
	// below may not be.
	Blocked error
	// Next is the Declaration's, unless the engine sets it to nil to leave the rollout out of a pass.
	Next *Declaration
	// Keeps is set by the engine for a SQL column that keeps its values when an input changes.
	Keeps bool

	Type     arrow.DataType // of its arrays, in which dictionaries are decoded
	Function Function
	// Reads are the columns that Function needs, structs cut down to the
	// fields that it names.
	Reads []*schema.Field
	// Upstream are the computed columns among Reads.
	Upstream []*Column

	// These are set for a function column.
	Arguments    []*schema.Field // among Reads, in the function's order
	Filter       Function        // its where, or nil
	FilterReads  []string        // the names of the Reads that Filter needs
	Fingerprints *schema.Field   // its sibling; nil is possible under keep

	snapshot   *lance.Snapshot
	inputs     []inputField
	inputPaths []string // those that its expression names
	definition []byte   // all that decides the values, apart from the data
}

// Name is the column's name in its version.
func (c *Column) Name() string { return c.Field.Name }

// Definition is the column's expression, or a description of its function.
func (c *Column) Definition() string {
	d := c.Declaration
	if d == nil {
		return c.Expression
	}
	var inputs []string
	for _, input := range d.Inputs {
		inputs = append(inputs, input.Name)
	}
	text := fmt.Sprintf("a function of %s, version %s", strings.Join(inputs, ", "), d.Version)
	if d.Where != "" {
		text += ", where " + d.Where
	}
	if d.Next != nil {
		text += ", to be replaced by version " + d.Next.Version
	}
	return text
}

// Columns are the computed columns of one version, inputs before dependants.
type Columns []*Column

// ByID returns the column with this field id, or nil.
func (cs Columns) ByID(id int32) *Column {
	if i := slices.IndexFunc(cs, func(c *Column) bool { return c.Field.ID == id }); i >= 0 {
		return cs[i]
	}
	return nil
}

// Bind returns the computed columns of a version, blocked ones too.
func Bind(s *lance.Snapshot) Columns {
	var declared Columns
	for _, field := range s.Fields() {
		if IsDeclared(field) {
			declared = append(declared, &Column{snapshot: s, Field: field, Expression: field.Metadata[keyExpression]})
		} else if d, err := declarationOf(field); d != nil {
			declared = append(declared, &Column{snapshot: s, Field: field, Declaration: d, Next: d.Next, Blocked: err})
		}
	}
	if declared == nil {
		return nil
	}
	scope := scopeOf(s)
	for _, c := range declared {
		if c.Declaration == nil {
			c.Blocked = c.bind(scope)
		} else if c.Blocked == nil {
			c.Blocked = c.bindFunction(scope)
		}
		for _, read := range c.Reads {
			if upstream := declared.ByID(read.ID); upstream != nil {
				c.Upstream = append(c.Upstream, upstream)
			}
		}
	}
	return inDependencyOrder(declared)
}

func (c *Column) bind(scope *arrow.Schema) error {
	switch kind := c.Field.Metadata[keyKind]; kind {
	case "sql":
	case "function":
		return fault.Unsupportedf("its kind is %q, which only LanceDB's remote service can fill", kind)
	default:
		return fault.Unsupportedf("its kind is %q, and only %q is known", kind, "sql")
	}
	bound, err := expr.Bind(c.Expression, scope)
	if err != nil {
		return fmt.Errorf("its expression %q: %w", c.Expression, err)
	}
	declared, err := c.Field.Arrow()
	if err != nil {
		return err
	}
	if !arrays.SameType(bound.Type(), declared.Type) {
		return fault.Unsupportedf("its expression %q gives %s, but it is declared as %s", c.Expression, bound.Type(), declared.Type)
	}
	c.Function, c.inputPaths = bound, bound.Inputs()
	return c.bindFields(bound.Inputs())
}

// bindFields checks that the inputs can be read and the outputs written.
func (c *Column) bindFields(inputs []string) (err error) {
	s := c.snapshot
	if c.Type, err = c.Field.ValueType(); err != nil {
		return err
	}
	if c.Reads, c.inputs, err = resolveInputs(s, inputs); err != nil {
		return err
	}
	c.definition = describe(c)

	version, err := s.FileVersion()
	if err != nil {
		return err
	}
	return file.CanWrite(c.Field, version)
}

// scopeOf returns a version's columns as an expression sees them.
func scopeOf(s *lance.Snapshot) *arrow.Schema {
	fields := make([]arrow.Field, len(s.Fields()))
	for i, f := range s.Fields() {
		var err error
		if fields[i], err = f.Arrow(); err != nil {
			// An opaque extension refuses any use, and keeps the name from
			// resolving to another column.
			opaque := arrow.MetadataFrom(map[string]string{"ARROW:extension:name": f.LogicalType})
			fields[i] = arrow.Field{Name: f.Name, Type: arrow.Null, Nullable: true, Metadata: opaque}
		}
	}
	return arrow.NewSchema(fields, nil)
}

// inDependencyOrder sorts the columns and blocks those on a cycle.
func inDependencyOrder(declared Columns) Columns {
	var ordered, path Columns
	var visit func(c *Column)
	visit = func(c *Column) {
		if at := slices.Index(path, c); at >= 0 {
			blockCycle(path[at:])
			return
		}
		if slices.Contains(ordered, c) {
			return
		}
		path = append(path, c)
		for _, upstream := range c.Upstream {
			visit(upstream)
		}
		path = path[:len(path)-1]
		ordered = append(ordered, c)
	}
	for _, c := range declared {
		visit(c)
	}
	for _, c := range ordered {
		if c.Blocked == nil {
			c.Blocked = c.checkRecordedInputs()
		}
		for _, upstream := range c.Upstream {
			if c.Blocked == nil && upstream.Blocked != nil {
				c.Blocked = InputBlocked(upstream)
			}
		}
	}
	return ordered
}

// InputBlocked returns the error for a column that reads a blocked one.
func InputBlocked(input *Column) error {
	return fmt.Errorf("it reads %q, which is blocked", input.Name())
}

func blockCycle(cycle Columns) {
	var names []string
	for _, c := range cycle {
		names = append(names, fmt.Sprintf("%q", c.Name()))
	}
	err := errors.New("dependency cycle: " + strings.Join(append(names, names[0]), " reads "))
	for _, c := range cycle {
		c.Blocked = err
	}
}
