package policy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// decoder walks a YAML tree strictly, and collects every mistake with its line.
type decoder struct {
	file, folder string
	lookupEnv    func(string) (string, bool)

	anchors  map[string]ast.Node
	key      string // the key whose value is being read
	visits   int
	mistakes []error
}

// keys say how to read each key that a mapping may have.
type keys map[string]func(ast.Node)

func (k keys) with(more keys) keys {
	maps.Copy(k, more)
	return k
}

const (
	maxConfigBytes = 1 << 20
	maxNesting     = 32
	maxKeyBytes    = 1 << 10
	maxVisits      = 1 << 20 // aliases can multiply a small file
)

func readBounded(name string) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	_, _ = f.Seek(0, io.SeekStart) // on macOS, /dev/fd/N keeps its offset between opens; a pipe has none
	data, err := io.ReadAll(io.LimitReader(f, maxConfigBytes+1))
	if err == nil && len(data) > maxConfigBytes {
		err = fmt.Errorf("%s is larger than 1 MiB", name)
	}
	return data, err
}

// plainText undoes what editors do to a file: byte order marks, UTF-16, CRLF.
func (d *decoder) plainText(data []byte) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.file, err)
	}
	data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	for i, line := range bytes.Split(data, []byte("\n")) {
		content := bytes.TrimLeft(line, " \t\u00a0")
		if bytes.HasPrefix(content, []byte("#")) || len(content) == 0 {
			continue
		}
		switch indent := line[:len(line)-len(content)]; {
		case !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0:
			return nil, fmt.Errorf("%s:%d: this line is not UTF-8; save the file as UTF-8", d.file, i+1)
		case len(bytes.Trim(indent, " ")) > 0:
			return nil, fmt.Errorf("%s:%d: this line is indented with a tab or a no-break space; use spaces", d.file, i+1)
		case bytes.Contains(content, []byte(":\u00a0")):
			return nil, fmt.Errorf("%s:%d: a no-break space follows the colon; type a plain one", d.file, i+1)
		}
	}
	return data, nil
}

func (d *decoder) parse(data []byte) (ast.Node, error) {
	data, err := d.plainText(data)
	if err != nil {
		return nil, err
	}
	tokens := withoutEmptyDocuments(lexer.Tokenize(string(data)))
	if err := d.checkPaths(tokens); err != nil {
		return nil, err
	}
	file, err := parser.Parse(tokens, 0)
	if syntax, ok := errors.AsType[yaml.Error](err); ok && syntax.GetToken() != nil {
		return nil, fmt.Errorf("%s:%d: %s; check the indentation, and quote values that start with * or @ or hold \": \"",
			d.file, syntax.GetToken().Position.Line, syntax.GetMessage())
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", d.file, err)
	}
	var root ast.Node
	for _, doc := range file.Docs {
		switch doc.Body.(type) {
		case nil, *ast.DirectiveNode, *ast.CommentGroupNode:
			continue
		}
		if root != nil {
			return nil, fmt.Errorf("%s:%d: a second YAML document; remove the ---", d.file, doc.Body.GetToken().Position.Line)
		}
		root = doc.Body
	}
	d.anchors = map[string]ast.Node{}
	return root, nil
}

// checkPaths bounds nesting and keys, as the parser spells out the whole path
// of every node.
func (d *decoder) checkPaths(tokens token.Tokens) error {
	var brackets int
	var indents []int // of the open blocks
	for i, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets = max(0, brackets-1)
		case token.SequenceEntryType, token.MappingKeyType, token.MappingValueType:
			if t.Type == token.MappingValueType && i > 0 {
				t = tokens[i-1]
			}
			if len(t.Value) > maxKeyBytes {
				return fmt.Errorf("%s:%d: a key is longer than %d bytes", d.file, t.Position.Line, maxKeyBytes)
			}
			if brackets == 0 {
				outer, _ := slices.BinarySearch(indents, t.Position.Column)
				indents = append(indents[:outer], t.Position.Column)
			}
		}
		if brackets+len(indents) > maxNesting {
			return fmt.Errorf("%s:%d: brackets or blocks nest more than %d deep", d.file, t.Position.Line, maxNesting)
		}
	}
	return nil
}

// withoutEmptyDocuments drops comments, and each marker that follows a ---: the
// parser would take a second --- for the end of the file.
func withoutEmptyDocuments(tokens token.Tokens) (kept token.Tokens) {
	for _, t := range tokens {
		isMarker := t.Type == token.DocumentHeaderType || t.Type == token.DocumentEndType
		endsEmpty := isMarker && len(kept) > 0 && kept[len(kept)-1].Type == token.DocumentHeaderType
		if t.Type != token.CommentType && !endsEmpty {
			kept = append(kept, t)
		}
	}
	return kept
}

func (d *decoder) mistake(at ast.Node, err error) {
	const mostMistakes = 20
	if len(d.mistakes) < mostMistakes {
		d.mistakes = append(d.mistakes, fmt.Errorf("%s:%d: %w", d.file, at.GetToken().Position.Line, err))
	}
}

// resolve follows anchors and aliases. It returns nil both for no value and after
// an error, when ok is false.
func (d *decoder) resolve(n ast.Node) (resolved ast.Node, ok bool) {
	if d.visits++; d.visits > maxVisits && n != nil {
		d.mistake(n, errors.New("aliases make the config too large"))
		return nil, false
	}
	switch n := n.(type) {
	case *ast.AnchorNode:
		resolved, ok = d.resolve(n.Value)
		d.anchors[n.Name.GetToken().Value] = resolved
		return resolved, ok
	case *ast.AliasNode:
		name := n.Value.GetToken().Value
		if resolved, ok = d.anchors[name]; !ok {
			d.mistake(n, fmt.Errorf("*%s is no anchor defined above; quote a value that starts with *", name))
		}
		return resolved, ok
	case *ast.NullNode:
		return nil, true
	}
	return n, true
}

func (d *decoder) isScalar(n ast.Node) bool {
	before := d.mistakes // the caller resolves it again
	n, _ = d.resolve(n)
	d.mistakes = before
	_, ok := scalarText(n)
	return ok
}

func scalarText(n ast.Node) (string, bool) {
	switch n := n.(type) {
	case *ast.StringNode:
		return n.Value, true
	case *ast.LiteralNode:
		return strings.TrimSpace(n.Value.Value), true
	case *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode, *ast.InfinityNode, *ast.NanNode:
		return n.GetToken().Value, true // as typed: 007 stays 007
	}
	return "", false
}

// pairs visits a mapping's pairs, starting with those that << merges in.
func (d *decoder) pairs(n ast.Node, visit func(name string, key, value ast.Node)) {
	d.nestedPairs(n, 0, visit)
}

func (d *decoder) nestedPairs(n ast.Node, depth int, visit func(name string, key, value ast.Node)) {
	resolved, _ := d.resolve(n)
	mapping, ok := resolved.(*ast.MappingNode)
	switch {
	case resolved == nil:
		return
	case !ok:
		d.mistake(n, fmt.Errorf("%s takes lines of the form `key: value`", d.subject()))
		return
	case depth > maxNesting:
		d.mistake(n, errors.New("this mapping merges itself"))
		return
	}
	for _, pair := range mapping.Values {
		if pair.Key.IsMergeKey() {
			d.nestedPairs(pair.Value, depth+1, visit)
		}
	}
	for _, pair := range mapping.Values {
		if name, ok := scalarText(pair.Key); ok {
			outer := d.key
			d.key = name
			visit(name, pair.Key, pair.Value)
			d.key = outer
		} else if !pair.Key.IsMergeKey() {
			d.mistake(pair.Key, errors.New("this key is not plain text; quote it"))
		}
	}
}

func (d *decoder) subject() string {
	if d.key == "" {
		return "the config"
	}
	return d.key
}

func (d *decoder) mapping(n ast.Node, allowed keys) {
	d.pairs(n, func(name string, key, value ast.Node) {
		if read := allowed[name]; read != nil {
			read(value)
		} else {
			d.mistake(key, fmt.Errorf("unknown key %q here; %s", name, suggest(name, slices.Sorted(maps.Keys(allowed)))))
		}
	})
}

func (d *decoder) sequence(n ast.Node, visit func(item ast.Node)) {
	resolved, _ := d.resolve(n)
	if sequence, ok := resolved.(*ast.SequenceNode); ok {
		for _, item := range sequence.Values {
			visit(item)
		}
	} else if resolved != nil {
		d.mistake(n, fmt.Errorf("%s takes a list; start each item with `- `", d.subject()))
	}
}

// value returns the reader of a key that takes one value.
func value[T any](d *decoder, into *T, parse func(string) (T, error)) func(ast.Node) {
	return func(n ast.Node) {
		resolved, ok := d.resolve(n)
		if !ok {
			return
		}
		text, ok := scalarText(resolved)
		if !ok {
			d.mistake(n, fmt.Errorf("%s takes a single value; give one, or remove the key", d.subject()))
			return
		}
		text, err := d.expand(text)
		if err == nil {
			*into, err = parse(text)
		}
		if err != nil {
			d.mistake(n, fmt.Errorf("%s: %w", d.subject(), err))
		}
	}
}

// optional is value for a setting whose absence means "inherit".
func optional[T any](d *decoder, into **T, parse func(string) (T, error)) func(ast.Node) {
	return value(d, into, func(text string) (*T, error) {
		parsed, err := parse(text)
		return &parsed, err
	})
}

var variable = regexp.MustCompile(`\$(?:\$|([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(:-[^}]*)?\}|\{)`)

// expand replaces $NAME, ${NAME} and ${NAME:-default}; $$ is a dollar sign.
// An unset variable is a mistake: left empty, it would name another folder.
func (d *decoder) expand(text string) (expanded string, err error) {
	expanded = variable.ReplaceAllStringFunc(text, func(reference string) string {
		m := variable.FindStringSubmatch(reference)
		name := m[1] + m[2]
		found, _ := d.lookupEnv(name)
		switch {
		case reference == "$$":
			return "$"
		case name == "":
			err = errors.New("a ${ is not of the form ${NAME} or ${NAME:-default}")
		case found == "" && m[3] != "":
			return strings.TrimPrefix(m[3], ":-")
		case found == "":
			err = fmt.Errorf("the environment variable %s is not set; set it, or write ${%[1]s:-default}, or $$ for a dollar sign", name)
		}
		return found
	})
	return expanded, err
}
