package source

import (
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/lance/schema"
)

const (
	// jsonExtension marks JSON text, unlike schema.JSONExtension.
	jsonExtension = "arrow.json"
	// cellsKey marks, within this package, large binary values that are cells.
	cellsKey = "lancekeeper:cells"
	// int96Key marks a column that holds such timestamps, and problemKey says why one cannot be read.
	int96Key, problemKey = "lancekeeper:int96", "lancekeeper:problem"
)

// ErrOnlyNulls is the answer of Infer for a column of Arrow's type null, which could never take a value.
var ErrOnlyNulls = errors.New("it holds only nulls, and so has no type; state one with --type")

// storable returns the plain, nullable field for a source's field. It keeps only the metadata that
// gives the values' type. The rest, such as the definition of a computed column, describes the source.
func storable(f arrow.Field) (arrow.Field, error) {
	if f.Nullable = true; schema.IsArrowBlob(f) {
		return f, nil
	}
	extension := schema.ExtensionOf(f)
	parameters, _ := f.Metadata.GetValue(schema.ExtensionMetadataKey)
	if t, ok := f.Type.(arrow.ExtensionType); ok {
		f.Type, parameters = t.StorageType(), t.Serialize()
	}
	if extension == jsonExtension {
		return schema.JSONField(f.Name), nil
	}
	if f.Metadata = (arrow.Metadata{}); extension != "" {
		f.Metadata = arrow.NewMetadata([]string{schema.ExtensionKey, schema.ExtensionMetadataKey}, []string{extension, parameters})
	}
	switch t := f.Type.(type) {
	case *arrow.NullType:
		return f, ErrOnlyNulls
	case *arrow.DictionaryType:
		f.Type = t.ValueType
		return storable(f)
	case *arrow.RunEndEncodedType:
		f.Type = t.Encoded()
		return storable(f)
	case *arrow.MonthDayNanoIntervalType:
		f.Type = arrow.FixedWidthTypes.Duration_us
	case *arrow.Decimal32Type, *arrow.Decimal64Type:
		decimal := t.(arrow.DecimalType)
		f.Type = &arrow.Decimal128Type{Precision: decimal.GetPrecision(), Scale: decimal.GetScale()}
	case arrow.NestedType:
		children := t.Fields()
		for i := range children {
			if slices.Contains(fieldNames(children[:i]), children[i].Name) {
				return f, fmt.Errorf("the member %q appears twice", children[i].Name)
			}
			var err error
			if children[i], err = storable(children[i]); errors.Is(err, ErrOnlyNulls) {
				return f, fmt.Errorf("a part of %s has no values, and so no type; state the column's type with --type", t)
			} else if err != nil {
				return f, err
			}
		}
		if _, isList := t.(arrow.ListLikeType); isList {
			children[0].Name = "item" // Parquet says "element"
		}
		// A vector's items have no field to carry what they mean.
		if t.ID() == arrow.FIXED_SIZE_LIST && schema.ExtensionOf(children[0]) != "" {
			return f, fmt.Errorf("a fixed-size list of %s is not supported", schema.ExtensionOf(children[0]))
		}
		if f.Type = schema.WithChildren(t, children); t.ID() == arrow.FIXED_SIZE_LIST && children[0].Type.ID() == arrow.STRUCT {
			f.Type = arrow.ListOfField(children[0]) // as we write no vectors of structs
		}
	}
	return f, nil
}
