// Package expr parses, binds and evaluates the SQL of LanceDB's computed columns.
//
// Package syntax reads the text. The binder here types, coerces and simplifies
// it bottom-up into a tree of nodes, each of which runs a function of package
// kernel on whole arrays.
package expr

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/expr/kernel"
	"lancekeeper/internal/expr/syntax"
)

// ErrUnsupported marks an expression, or a row, that LanceDB may accept but
// whose result we cannot prove.
var ErrUnsupported = kernel.ErrUnsupported

// Expr is a bound expression.
type Expr struct {
	spare  int // see Within
	root   *node
	inputs map[string]input // by dotted path
}

// ErrUnknownColumn marks a name that the schema lacks.
var ErrUnknownColumn = errors.New("unknown column")

// CheckSyntax refuses a text that no table could make valid.
func CheckSyntax(text string) error {
	if _, refusal := syntax.Parse(text); refusal != nil {
		return fmt.Errorf("%s (at character %d)", refusal.Message, utf8.RuneCountInString(text[:refusal.Pos])+1)
	}
	return nil
}

// Names returns the names in a text that may be those of columns, without binding it.
func Names(text string) (names []string) {
	var visit func(n *syntax.Node)
	visit = func(n *syntax.Node) {
		if n == nil {
			return
		}
		if n.Kind == syntax.Name {
			names = append(names, n.Text)
		}
		for _, child := range n.Args {
			visit(child)
		}
	}
	tree, _ := syntax.Parse(text)
	visit(tree)
	return names
}

// RowError is the failure of one row of a batch.
type RowError struct {
	Row int
	Err error
}

// Bind binds text as LanceDB 0.40 binds a declaration. The error names the
// cause and the place in the text; it wraps ErrUnsupported unless LanceDB
// refuses the text too.
func Bind(text string, schema *arrow.Schema) (e *Expr, err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case refusal:
			e, err = nil, fmt.Errorf("%w (at character %d)", r.err, utf8.RuneCountInString(text[:r.pos])+1)
		default:
			panic(r)
		}
	}()
	b := &binder{schema: schema, inputs: map[string]input{}, literalTypes: map[*syntax.Node]arrow.DataType{}}
	tree := &syntax.Node{Kind: syntax.Name, Text: text}
	if _, isColumn := b.findColumn(text, true); !isColumn {
		tree = b.parse(text)
	}
	b.typeRootLiterals(tree)
	root := b.bind(tree)
	if b.pos = tree.Pos; !isStorable(root.typ) {
		b.invalid("LanceDB cannot store %s", root.typ)
	}
	b.checkJSONUse(root)
	return &Expr{root: root, inputs: b.inputs, spare: spareBytes}, nil
}

// Within returns the expression for a memory budget: it computes only as many rows at once
// as need about so many bytes beyond their inputs. The results are the same.
func (e *Expr) Within(bytes int64) *Expr {
	within := *e
	within.spare = int(min(max(bytes, 1), spareBytes))
	return &within
}

// Type returns the type that LanceDB declares for the expression. Where that
// is or holds a dictionary, Eval gives the decoded values.
func (e *Expr) Type() arrow.DataType { return declared(e.root.typ) }

// Inputs returns the sorted dotted paths that LanceDB records as the inputs.
func (e *Expr) Inputs() []string {
	return append([]string{}, slices.Sorted(maps.Keys(e.inputs))...)
}

// Eval computes one value for each row of batch, in which it finds columns and
// struct fields by name, with dictionaries decoded. Failed rows are null in the result and listed once
// each, ascending. Eval is safe for concurrent use.
func (e *Expr) Eval(batch arrow.RecordBatch) (arrow.Array, []RowError, error) {
	columns := make(map[string]arrow.Array, len(e.inputs))
	for name, in := range e.inputs {
		if columns[name] = in.find(batch); columns[name] == nil {
			return nil, nil, fmt.Errorf("the batch has no input %q of type %s", name, in.field.Type)
		}
	}
	rows := int(batch.NumRows())
	if rows == 0 {
		return arrays.Nulls(stored(e.root.typ), 0), nil, nil
	}
	all := &evaluation{root: e.root, columns: columns, rows: rows, failed: map[int]error{}, spare: e.spare, mostRows: rows}
	all.add(0, rows)
	return all.result()
}

// IsProjection reports whether an expression that binds to one input is
// nothing but that input: a column, or a field of a struct.
func IsProjection(text string) bool {
	tree, err := syntax.Parse(text)
	for err == nil {
		switch {
		case tree.Kind == syntax.Name:
			return true
		case tree.Kind == syntax.Paren, tree.Kind == syntax.Field,
			tree.Kind == syntax.Index && tree.Args[1].Kind == syntax.String,
			tree.Kind == syntax.Call && lowerASCII(tree.Text) == "get_field" && len(tree.Args) == 2:
			tree = tree.Args[0]
		default:
			return false
		}
	}
	return false
}
