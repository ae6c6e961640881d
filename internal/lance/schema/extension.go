package schema

import (
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// The metadata keys of an Arrow extension type.
const (
	ExtensionKey         = "ARROW:extension:name"
	ExtensionMetadataKey = "ARROW:extension:metadata"
)

// BlobStorage is the struct that holds a blob of version 2.
var BlobStorage = arrow.StructOf(
	arrow.Field{Name: "data", Type: arrow.BinaryTypes.LargeBinary, Nullable: true},
	arrow.Field{Name: "uri", Type: arrow.BinaryTypes.String, Nullable: true},
	arrow.Field{Name: "position", Type: arrow.PrimitiveTypes.Uint64, Nullable: true},
	arrow.Field{Name: "size", Type: arrow.PrimitiveTypes.Uint64, Nullable: true},
)

// FieldOf is FromArrow, with every blob in the form of Lance's version 2.
func FieldOf(f arrow.Field, nextID *int32) (*Field, error) {
	field, err := FromArrow(withLanceBlobs(f), nextID)
	if err != nil {
		return nil, err
	}
	if _, err := field.ValueType(); err != nil {
		return nil, err
	}
	return field, nil
}

func withLanceBlobs(f arrow.Field) arrow.Field {
	if IsArrowBlob(f) {
		f.Type, f.Metadata = BlobStorage, arrow.MetadataFrom(BlobMetadata(f.Metadata.ToMap()))
	} else if nested, ok := f.Type.(arrow.NestedType); ok {
		children := nested.Fields()
		for i := range children {
			children[i] = withLanceBlobs(children[i])
		}
		f.Type = WithChildren(f.Type, children)
	}
	return f
}

// JSONField returns a nullable field of Lance's binary JSON.
func JSONField(name string) arrow.Field {
	metadata := arrow.NewMetadata([]string{ExtensionKey, ExtensionMetadataKey}, []string{JSONExtension, ""})
	return arrow.Field{Name: name, Type: arrow.BinaryTypes.LargeBinary, Nullable: true, Metadata: metadata}
}

// ExtensionOf returns the name of a field's extension type, if it has one.
func ExtensionOf(f arrow.Field) string {
	if t, ok := f.Type.(arrow.ExtensionType); ok {
		return t.ExtensionName()
	}
	name, _ := f.Metadata.GetValue(ExtensionKey)
	return name
}

// IsArrowBlob reports whether an Arrow field is a blob of either version.
func IsArrowBlob(f arrow.Field) bool {
	old, _ := f.Metadata.GetValue(BlobKey)
	return ExtensionOf(f) == blobExtension || old == "true" && f.Type.ID() == arrow.LARGE_BINARY
}

// BlobMetadata marks a blob, and keeps the thresholds among its old metadata.
func BlobMetadata(old map[string]string) map[string]string {
	metadata := map[string]string{ExtensionKey: blobExtension, ExtensionMetadataKey: ""}
	for key, value := range old {
		if strings.HasPrefix(key, BlobKey+"-") {
			metadata[key] = value
		}
	}
	return metadata
}

// WithChildren returns a nested type with other children. List views become lists.
func WithChildren(t arrow.DataType, children []arrow.Field) arrow.DataType {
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
