package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"
)

// args reads a function's keyword arguments as a JSON object with sorted keys, or "" if there are none.
func (d *decoder) args(n ast.Node) string {
	object := d.object(n, 0)
	if len(object) == 0 {
		return ""
	}
	text, err := json.Marshal(object)
	if err != nil {
		d.mistake(n, fmt.Errorf("args: %w", err))
	}
	return string(text)
}

func (d *decoder) object(n ast.Node, depth int) map[string]any {
	object := map[string]any{}
	d.pairs(n, func(name string, _, value ast.Node) { object[name] = d.argument(value, depth+1) })
	return object
}

// number is JSON's syntax. YAML has more, such as the octal 010, which is too easily meant otherwise.
var number = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)

func (d *decoder) argument(n ast.Node, depth int) any {
	if depth > maxNesting {
		d.mistake(n, errors.New("this value contains itself"))
		return nil
	}
	resolved, _ := d.resolve(n)
	switch v := resolved.(type) {
	case nil:
		return nil
	case *ast.MappingNode:
		return d.object(v, depth)
	case *ast.SequenceNode:
		items := []any{}
		d.sequence(v, func(item ast.Node) { items = append(items, d.argument(item, depth+1)) })
		return items
	case *ast.BoolNode:
		return v.Value
	case *ast.LiteralNode: // the white space of a prompt matters
		return d.expanded(n, v.Value.Value)
	case *ast.StringNode:
		// The parser takes 1e-5, and integers beyond 64 bits, for text.
		if v.Token.Type != token.StringType || !number.MatchString(v.Value) {
			return d.expanded(n, v.Value)
		}
	}
	text, _ := scalarText(resolved)
	if !number.MatchString(text) {
		d.mistake(n, fmt.Errorf("%s: write a number as in JSON, or quote the value", d.subject()))
		return nil
	}
	return json.Number(text)
}

func (d *decoder) expanded(n ast.Node, text string) string {
	text, err := d.expand(text)
	if err != nil {
		d.mistake(n, fmt.Errorf("%s: %w", d.subject(), err))
	}
	return text
}
