package computed

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/schema"
)

// Declare returns the change by which LanceDB 0.40 would add this computed
// column to head. It refuses a column that we could not fill.
func Declare(head *lance.Snapshot, name, expression string) (lance.AddNullColumn, error) {
	var none lance.AddNullColumn
	if err := checkName(head, name); err != nil {
		return none, err
	}
	bound, err := expr.Bind(expression, scopeOf(head))
	if err != nil {
		return none, err
	}
	if _, _, err := resolveInputs(head, bound.Inputs()); err != nil {
		return none, err
	}
	var inputs bytes.Buffer
	encoder := json.NewEncoder(&inputs)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(append([]string{}, bound.Inputs()...)); err != nil {
		return none, err
	}
	nextID := head.NextFieldID()
	field, err := schema.FromArrow(arrow.Field{
		Name: name, Type: bound.Type(), Nullable: true,
		Metadata: arrow.MetadataFrom(map[string]string{
			keyComputed:   "true",
			keyKind:       "sql",
			keyExpression: expression,
			keyInputs:     strings.TrimSpace(inputs.String()),
			keySignatures: "{}",
		}),
	}, &nextID)
	if err != nil {
		return none, err
	}
	version, err := head.FileVersion()
	if err != nil {
		return none, err
	}
	return lance.AddNullColumn{Field: field}, file.CanWrite(field, version)
}

func checkName(head *lance.Snapshot, name string) error {
	switch name {
	case "":
		return errors.New("the name is empty")
	case "_rowid", "_rowaddr", "_rowoffset", "_row_last_updated_at_version", "_row_created_at_version":
		return fmt.Errorf("the name %q is reserved by Lance", name)
	}
	switch {
	case !utf8.ValidString(name):
		return errors.New("the name is not UTF-8")
	case strings.Contains(name, "."):
		return errors.New("a column's name cannot hold a dot")
	case head.Field(name) != nil:
		return fmt.Errorf("column %q already exists", name)
	}
	return nil
}
