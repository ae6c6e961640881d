package source

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/lance/schema"
)

const (
	extensionKey         = "ARROW:extension:name"
	extensionMetadataKey = "ARROW:extension:metadata"
	blobExtension        = "lance.blob.v2"
	// jsonbExtension marks Lance's binary JSON; jsonExtension marks text.
	jsonbExtension = "lance.json"
	jsonExtension  = "arrow.json"
	// cellsKey marks, within this package, large binary values that are cells.
	cellsKey = "lancekeeper:cells"
)

var blobStorage = arrow.StructOf(
	arrow.Field{Name: "data", Type: arrow.BinaryTypes.LargeBinary, Nullable: true},
	arrow.Field{Name: "uri", Type: arrow.BinaryTypes.String, Nullable: true},
	arrow.Field{Name: "position", Type: arrow.PrimitiveTypes.Uint64, Nullable: true},
	arrow.Field{Name: "size", Type: arrow.PrimitiveTypes.Uint64, Nullable: true},
)

// FieldOf is schema.FromArrow, with every blob in the form of Lance's version 2.
func FieldOf(f arrow.Field, nextID *int32) (*schema.Field, error) {
	field, err := schema.FromArrow(withLanceBlobs(f), nextID)
	if err != nil {
		return nil, err
	}
	if _, err := field.ValueType(); err != nil {
		return nil, err
	}
	return field, nil
}

func withLanceBlobs(f arrow.Field) arrow.Field {
	if isBlob(f) {
		f.Type, f.Metadata = blobStorage, arrow.MetadataFrom(blobMetadata(f.Metadata.ToMap()))
	} else if nested, ok := f.Type.(arrow.NestedType); ok {
		children := nested.Fields()
		for i := range children {
			children[i] = withLanceBlobs(children[i])
		}
		f.Type = withChildren(f.Type, children)
	}
	return f
}

func jsonField(name string) arrow.Field {
	metadata := arrow.NewMetadata([]string{extensionKey, extensionMetadataKey}, []string{jsonbExtension, ""})
	return arrow.Field{Name: name, Type: arrow.BinaryTypes.LargeBinary, Nullable: true, Metadata: metadata}
}

func extensionOf(f arrow.Field) string {
	if t, ok := f.Type.(arrow.ExtensionType); ok {
		return t.ExtensionName()
	}
	name, _ := f.Metadata.GetValue(extensionKey)
	return name
}

func isBlob(f arrow.Field) bool {
	old, _ := f.Metadata.GetValue(schema.BlobKey)
	return extensionOf(f) == blobExtension || old == "true" && f.Type.ID() == arrow.LARGE_BINARY
}

// blobMetadata marks a blob, and keeps the thresholds among its old metadata.
func blobMetadata(old map[string]string) map[string]string {
	metadata := map[string]string{extensionKey: blobExtension, extensionMetadataKey: ""}
	for key, value := range old {
		if strings.HasPrefix(key, schema.BlobKey+"-") {
			metadata[key] = value
		}
	}
	return metadata
}

// withChildren returns a nested type with other children. List views become lists.
func withChildren(t arrow.DataType, children []arrow.Field) arrow.DataType {
	switch t := t.(type) {
	case *arrow.StructType:
		return arrow.StructOf(children...)
	case *arrow.MapType:
		entry := children[0].Type.(*arrow.StructType)
		key := entry.Field(0)
		key.Nullable = false
		return arrow.MapOfFields(key, entry.Field(1))
	case *arrow.FixedSizeListType:
		return arrow.FixedSizeListOfField(t.Len(), children[0])
	case *arrow.ListType, *arrow.ListViewType:
		return arrow.ListOfField(children[0])
	case *arrow.LargeListType, *arrow.LargeListViewType:
		return arrow.LargeListOfField(children[0])
	}
	return t
}

// storable returns the plain, nullable field for a source's. Of the metadata
// only what says what the values are stays: the rest, such as the definition
// of a computed column, is about the source.
func storable(f arrow.Field) (arrow.Field, error) {
	if f.Nullable = true; isBlob(f) {
		return f, nil
	}
	extension := extensionOf(f)
	parameters, _ := f.Metadata.GetValue(extensionMetadataKey)
	if t, ok := f.Type.(arrow.ExtensionType); ok {
		f.Type, parameters = t.StorageType(), t.Serialize()
	}
	if extension == jsonExtension {
		return jsonField(f.Name), nil
	}
	if f.Metadata = (arrow.Metadata{}); extension != "" {
		f.Metadata = arrow.NewMetadata([]string{extensionKey, extensionMetadataKey}, []string{extension, parameters})
	}
	switch t := f.Type.(type) {
	case *arrow.DictionaryType:
		f.Type = t.ValueType
		return storable(f)
	case *arrow.RunEndEncodedType:
		f.Type = t.Encoded()
		return storable(f)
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
			if children[i], err = storable(children[i]); err != nil {
				return f, err
			}
		}
		if _, isList := t.(arrow.ListLikeType); isList {
			children[0].Name = "item" // Parquet says "element"
		}
		// A vector's items have no field to carry what they mean.
		if t.ID() == arrow.FIXED_SIZE_LIST && extensionOf(children[0]) != "" {
			return f, fmt.Errorf("a fixed-size list of %s is not supported", extensionOf(children[0]))
		}
		f.Type = withChildren(t, children)
	}
	return f, nil
}
