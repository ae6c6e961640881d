package computed

import (
	"bytes"
	"encoding/json"
	"maps"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/schema"
)

// Declare returns the change by which LanceDB 0.40 would add this computed
// column to head. It refuses a column that we could not fill.
func Declare(head *lance.Snapshot, name, expression string) (lance.AddColumns, error) {
	if err := head.CheckNewName(name); err != nil {
		return lance.AddColumns{}, err
	}
	field, err := sqlField(head, name, expression, new(head.NextFieldID()))
	return lance.AddColumns{Fields: []*schema.Field{field}}, err
}

// sqlField returns a SQL column for head, numbered from *nextID.
func sqlField(head *lance.Snapshot, name, expression string, nextID *int32) (*schema.Field, error) {
	bound, err := expr.Bind(expression, scopeOf(head))
	if err != nil {
		return nil, err
	}
	_, signed, err := resolveInputs(head, bound.Inputs())
	if err != nil {
		return nil, err
	}
	var inputs bytes.Buffer
	encoder := json.NewEncoder(&inputs)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(append([]string{}, bound.Inputs()...)); err != nil {
		return nil, err
	}
	field, err := schema.FromArrow(arrow.Field{
		Name: name, Type: bound.Type(), Nullable: true,
		Metadata: arrow.MetadataFrom(map[string]string{
			keyComputed:   "true",
			keyKind:       "sql",
			keyExpression: expression,
			keyInputs:     strings.TrimSpace(inputs.String()),
			keySignatures: "{}",
		}),
	}, nextID)
	if err != nil {
		return nil, err
	}
	if len(bound.Inputs()) == 1 && (expr.IsProjection(expression) || strings.EqualFold(expression, bound.Inputs()[0])) {
		if source := head.FieldByID(signed[0].id()); source.IsBlob() && !source.IsOldBlob() {
			field = copyOfBlob(source, field)
			*nextID += int32(len(field.Children))
		}
	}
	version, err := head.FileVersion()
	if err != nil {
		return nil, err
	}
	return field, file.CanWrite(field, version)
}

// copyOfBlob makes a declared column a blob with the members and thresholds of its source.
func copyOfBlob(source, declared *schema.Field) *schema.Field {
	blob := *declared
	blob.LogicalType, blob.Metadata = source.LogicalType, WithoutDeclaration(source.Metadata)
	maps.Copy(blob.Metadata, declared.Metadata)
	for i, member := range source.Children {
		renumbered := *member
		renumbered.ID = blob.ID + int32(1+i)
		blob.Children = append(blob.Children, &renumbered)
	}
	return &blob
}

// IsDeclared reports whether a column is a computed one, of whatever kind.
func IsDeclared(column *schema.Field) bool { return column.Metadata[keyComputed] == "true" }

// WithoutDeclaration returns a copy of a column's metadata for another column.
func WithoutDeclaration(metadata map[string]string) map[string]string {
	metadata = maps.Clone(metadata)
	maps.DeleteFunc(metadata, func(key, _ string) bool {
		return strings.HasPrefix(key, keyComputed) || strings.HasPrefix(key, "computed_refresh.") ||
			key == keyFunction || key == keyFingerprints || key == keyInputFields || key == keyRevision || key == keyTraining
	})
	return metadata
}
