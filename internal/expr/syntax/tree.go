// Package syntax parses the text of an expression into a tree.
//
// It reads the union of the two grammars that LanceDB uses; which constructs
// are allowed where is the binder's business.
package syntax

// Limits on an expression, so that no text can exhaust the stack or take long to refuse.
const (
	// MaxLength is in bytes.
	MaxLength = 64 << 10
	// MaxNesting is LanceDB's own limit on parentheses, calls and right operands within one another.
	MaxNesting = 48
	// MaxDepth bounds the tree, to which each operator of a chain adds a level.
	MaxDepth = 200
)

// Kind says what a Node is, and so what its Text and Args mean.
type Kind int

// The kinds of node.
const (
	Name       Kind = iota // Text; Quoted if in back quotes
	Number                 // Text, without a sign
	String                 // Text, unescaped
	Bytes                  // Text holds the bytes
	Bool                   // Text is TRUE or FALSE
	Null                   // no operands
	List                   // [Args...]
	Tuple                  // (Args...), two or more
	Quantified             // Args[0] Text ANY(Args[1]), or ALL if All
	Paren                  // (Args[0])
	Unary                  // Text Args[0]
	Binary                 // Args[0] Text Args[1]
	Is                     // Args[0] IS Text
	In                     // Args[0] IN (Args[1:]...)
	Between                // Args[0] BETWEEN Args[1] AND Args[2]
	Match                  // Args[0] Text Args[1], for LIKE, ILIKE and SIMILAR
	Cast                   // Args[0] as Type; Text is CAST or TRY_CAST
	Field                  // Args[0].Text
	Index                  // Args[0][Args[1]]
	Call                   // Text(Args...)
	Special                // a Call written with a syntax of its own, such as trim(BOTH 'a' FROM s)
	Case                   // Args: operand or nil, pairs of WHEN and THEN, ELSE or nil
)

// Node is one construct of an expression.
type Node struct {
	Kind    Kind
	Pos     int // byte offset in the text
	Text    string
	Args    []*Node
	Type    TypeName
	Quoted  bool
	All     bool
	Negated bool // for Is, In, Between and Match
	depth   int
}

// TypeName is a type as written.
type TypeName struct {
	Pos    int
	Name   string // upper case, words joined by a space: "INT UNSIGNED"
	Params []int
	Item   *TypeName // of ARRAY<T>
}

// Error is a refusal of the text at one place.
type Error struct {
	Pos     int
	Message string
	// Certain is set if LanceDB refuses the text too. Its parser knows far more
	// syntax than this one, so most surprises prove nothing.
	Certain bool
}

func (e *Error) Error() string { return e.Message }
