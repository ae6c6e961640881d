package expr

import (
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/expr/kernel"
)

const (
	// maxSteps bounds the work per batch. BETWEEN and IN repeat their subject, so
	// the length of the text does not.
	maxSteps = 50_000
	// maxConstantBytes bounds the values that binding one expression computes.
	maxConstantBytes = 64 << 20
)

// node is a typed expression.
type node struct {
	op   string
	typ  arrow.DataType
	args []*node
	// planned is the type that LanceDB's planner coerces the node's parent for,
	// if that is not typ. plannedUnknown marks decimals computed from such a node.
	planned        arrow.DataType
	plannedUnknown bool
	nullability    nullability
	// written is set on a literal, as opposed to a constant that was computed.
	written bool
	// field is set if the node reads an input.
	field *arrow.Field
	// constant is the single value of a node that was computed while binding.
	constant arrow.Array
	// eval returns a value for each row of the frame, or one value for all.
	eval func(*frame) arrow.Array
	// id is the same for nodes that are built alike.
	id    [sha256.Size]byte
	steps int
	// rowBytes is what a row may take whatever the input: kernels repeat constants, and pad nulls to a fixed size.
	rowBytes int
}

func (n *node) plannedType() arrow.DataType {
	if n.planned != nil {
		return n.planned
	}
	return n.typ
}

func (n *node) isNull() bool { return n.constant != nil && kernel.IsNull(n.constant, 0) }

// constantOf returns n's value if n is a constant other than null.
func constantOf[T kernel.Value](n *node) (v T, ok bool) {
	if n.constant == nil || n.isNull() {
		return v, false
	}
	return kernel.Read[T](n.constant)(0), true
}

// frame is the rows that a node is evaluated for; there is at least one.
type frame struct {
	rows    int
	columns map[string]arrow.Array
	picked  []int32 // the frame's rows in columns; nil for all
	fail    func(row int, err error)
	budget  *budget // nil inside a kernel, and while binding
}

// narrow returns a frame of some of f's rows.
func (f *frame) narrow(rows []int32) *frame {
	if len(rows) == f.rows {
		return f
	}
	picked := rows
	if f.picked != nil {
		picked = make([]int32, len(rows))
		for i, row := range rows {
			picked[i] = f.picked[row]
		}
	}
	return &frame{len(rows), f.columns, picked, func(row int, err error) { f.fail(int(rows[row]), err) }, f.budget}
}

// sparing returns a frame of the same rows in which those that are decided already cannot fail.
func (f *frame) sparing(decided func(row int) bool) *frame {
	return &frame{f.rows, f.columns, f.picked, func(row int, err error) {
		if !decided(row) || errors.Is(err, kernel.ErrFull) {
			f.fail(row, err)
		}
	}, f.budget}
}

func (f *frame) column(name string) arrow.Array {
	if f.picked == nil {
		return f.columns[name]
	}
	return arrays.Take(f.columns[name], f.picked)
}

func constant(t arrow.DataType, value arrow.Array) *node {
	n := &node{op: "constant", typ: t, constant: value, steps: 1, eval: func(*frame) arrow.Array { return value }}
	identity := sha256.New()
	identity.Write([]byte(t.String()))
	if n.isNull() {
		n.nullability, n.rowBytes = maybeNull, kernel.FixedBytes(stored(t))
	} else { // Take leaves the one value and nothing else in the buffers
		eachBuffer(arrays.Take(value, []int32{0}).Data(), func(bytes []byte) {
			identity.Write(fmt.Appendf(nil, " %d ", len(bytes)))
			identity.Write(bytes)
			n.rowBytes += len(bytes)
		})
	}
	identity.Sum(n.id[:0])
	return n
}

func sizeOf(a arrow.Array) (size int) {
	eachBuffer(a.Data(), func(bytes []byte) { size += len(bytes) })
	return size
}

// eachBuffer visits an absent buffer too, as an empty one, so that a null is not mistaken for the value beside it.
func eachBuffer(data arrow.ArrayData, visit func(bytes []byte)) {
	for _, buffer := range data.Buffers() {
		if buffer == nil {
			visit(nil)
		} else {
			visit(buffer.Bytes())
		}
	}
	for _, child := range data.Children() {
		eachBuffer(child, visit)
	}
}

func scalar[T kernel.Value](t arrow.DataType, v T) *node {
	return constant(t, kernel.Scalar(stored(t), v))
}

func null(t arrow.DataType) *node { return constant(t, arrays.Nulls(stored(t), 1)) }

// apply returns the node that runs f on args. op and the arguments must determine f.
func (b *binder) apply(op string, t arrow.DataType, f kernel.Func, args ...*node) *node {
	return b.newNode(op, t, args, func(fr *frame) arrow.Array {
		c := &kernel.Call{Rows: fr.rows, Type: stored(t), Fail: fr.fail}
		if fr.budget != nil {
			c.Spare = fr.budget.spare
		}
		for _, arg := range args {
			c.Args = append(c.Args, arg.eval(fr))
		}
		return f(c)
	})
}

// alias returns a node with the values of n, which must suit the type t.
func (b *binder) alias(op string, t arrow.DataType, n *node) *node {
	return b.newNode(op, t, []*node{n}, n.eval)
}

// newNode computes a node with constant arguments at once. If that fails it is
// left to fail on each row, except that a bad cast refuses the declaration.
func (b *binder) newNode(op string, t arrow.DataType, args []*node, eval func(*frame) arrow.Array) *node {
	n := &node{op: op, typ: t, args: args, eval: budgeted(eval), steps: 1, nullability: nullabilityOf(op, args)}
	identity, foldable := fmt.Appendf(nil, "%s %s", op, t), len(args) > 0
	for _, arg := range args {
		identity, foldable = append(identity, arg.id[:]...), foldable && arg.constant != nil
		n.steps, n.rowBytes = n.steps+arg.steps, n.rowBytes+arg.rowBytes
		if (arg.planned != nil || arg.plannedUnknown) && holdsDecimal(t) && op != opCast && op != opTryCast {
			n.plannedUnknown = true
		}
	}
	if len(args) > 0 {
		n.rowBytes = max(n.rowBytes, kernel.FixedBytes(stored(t)))
	}
	n.id = sha256.Sum256(identity)
	if n.steps > maxSteps {
		b.unsupported("an expression of more than %d steps", maxSteps)
	}
	if !foldable {
		return n
	}
	var failure error
	value := eval(&frame{rows: 1, fail: func(_ int, err error) { failure = err }})
	switch {
	case failure == nil:
		if b.constantBytes += sizeOf(value); b.constantBytes > maxConstantBytes {
			b.unsupported("constants of more than %d bytes in all", maxConstantBytes)
		}
		folded := constant(t, value)
		folded.plannedUnknown = n.plannedUnknown
		return folded
	case op == opCast, errors.Is(failure, ErrUnsupported):
		panic(refusal{b.pos, failure})
	}
	return n
}
