package expr

import "lancekeeper/internal/expr/syntax"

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
