package computed

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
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
	_, signed, err := resolveInputs(head, bound.Inputs())
	if err != nil {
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
	if len(bound.Inputs()) == 1 && (expr.IsProjection(expression) || strings.EqualFold(expression, bound.Inputs()[0])) {
		if source := head.FieldByID(signed[0].lineage[len(signed[0].lineage)-1]); source.IsBlob() && !source.IsOldBlob() {
			field = copyOfBlob(source, field)
		}
	}
	version, err := head.FileVersion()
	if err != nil {
		return none, err
	}
	return lance.AddNullColumn{Field: field}, file.CanWrite(field, version)
}

// copyOfBlob makes a declared column a blob with the members and thresholds of its source.
func copyOfBlob(source, declared *schema.Field) *schema.Field {
	blob := *declared
	blob.LogicalType, blob.Metadata = source.LogicalType, maps.Clone(source.Metadata)
	maps.DeleteFunc(blob.Metadata, func(key, _ string) bool {
		return strings.HasPrefix(key, keyComputed) || strings.HasPrefix(key, "computed_refresh.")
	})
	maps.Copy(blob.Metadata, declared.Metadata)
	for i, member := range source.Children {
		renumbered := *member
		renumbered.ID = blob.ID + int32(1+i)
		blob.Children = append(blob.Children, &renumbered)
	}
	return &blob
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
