// Package expr parses, binds and evaluates the SQL of LanceDB's computed columns.
package expr

import (
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
)

// ErrUnsupported marks an expression that LanceDB may accept but whose result we cannot prove.
var ErrUnsupported = errors.New("not supported")

// Expr is a bound expression.
type Expr struct{ field arrow.Field }

// RowError is the failure of one row of a batch.
type RowError struct {
	Row int
	Err error
}

// Bind binds text as LanceDB 0.40 binds a declaration.
func Bind(text string, schema *arrow.Schema) (*Expr, error) {
	if fields, ok := schema.FieldsByName(text); ok {
		return &Expr{fields[0]}, nil
	}
	return nil, fmt.Errorf("%q: %w", text, ErrUnsupported)
}

// Type returns the type that LanceDB declares for the expression.
func (e *Expr) Type() arrow.DataType { return e.field.Type }

// Inputs returns the sorted dotted paths that LanceDB records as the inputs.
func (e *Expr) Inputs() []string { return []string{e.field.Name} }

// Eval computes one value for each row of batch.
func (e *Expr) Eval(batch arrow.RecordBatch) (arrow.Array, []RowError, error) {
	found := batch.Schema().FieldIndices(e.field.Name)
	if len(found) == 0 {
		return nil, nil, fmt.Errorf("the batch has no column %q", e.field.Name)
	}
	return batch.Column(found[0]), nil, nil
}
