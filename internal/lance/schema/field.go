// Package schema is Lance's tree of numbered fields, and its mapping to
// protobuf and to Arrow.
package schema

import (
	"slices"
	"strings"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
)

const (
	noParent = -1
	// maxDepth bounds the recursion of everything that walks a schema.
	maxDepth = 100
)

// Field is one node of a schema. A vector is a single field without children, unless its items are structs.
type Field struct {
	ID          int32
	Name        string
	LogicalType string
	Nullable    bool
	Metadata    map[string]string
	Children    []*Field
}

// IsStruct reports whether f is a struct.
func (f *Field) IsStruct() bool { return f.LogicalType == "struct" }

// IsList reports whether f is a list of either offset width, or a map, which
// is stored as a list of its entries.
func (f *Field) IsList() bool {
	kind := strings.TrimSuffix(f.LogicalType, ".struct")
	return kind == "list" || kind == "large_list" || f.IsMap()
}

// StructVectorSize returns the length of a vector of structs, and 0 for any other field.
func (f *Field) StructVectorSize() int {
	if text, ok := strings.CutPrefix(f.LogicalType, "fixed_size_list:struct:"); ok && len(f.Children) == 1 {
		if size, ok := parseSize(text); ok {
			return size
		}
	}
	return 0
}

// IsMap reports whether f is a map.
func (f *Field) IsMap() bool { return f.LogicalType == "map" }

const (
	blobExtension = "lance.blob.v2"
	// BlobKey marks a blob of version 1, and any blob in a data file's schema.
	BlobKey = "lance-encoding:blob"
	// PackedKey marks a struct that is stored as one column.
	PackedKey = "lance-encoding:packed"
)

func (f *Field) isSet(key string) bool {
	value, ok := f.Metadata[key]
	return ok && !slices.Contains([]string{"false", "0", "no", "off", "n", ""}, strings.ToLower(value))
}

// IsBlob reports whether f is a blob of either version.
func (f *Field) IsBlob() bool {
	return f.Metadata[ExtensionKey] == blobExtension || f.LogicalType == "blob" || f.isSet(BlobKey)
}

// IsOldBlob reports whether f is a blob of version 1: a large binary, not a struct.
func (f *Field) IsOldBlob() bool { return f.IsBlob() && !f.IsStruct() }

// IsPacked reports whether f is a struct whose members share one column.
func (f *Field) IsPacked() bool { return f.IsStruct() && (f.isSet(PackedKey) || f.isSet("packed")) }

// IsLeaf reports whether f is stored as one column.
func (f *Field) IsLeaf() bool { return len(f.Children) == 0 || f.IsBlob() || f.IsPacked() }

// HasBlob reports whether f is or holds a blob.
func (f *Field) HasBlob() bool {
	return f.IsBlob() || slices.ContainsFunc(f.Children, (*Field).HasBlob)
}

// IsPlain reports whether f holds no map, dictionary, blob or JSON at any depth, so
// that Lance and we see its values as the same Arrow type.
func (f *Field) IsPlain() bool {
	return !f.IsMap() && !f.IsBlob() && !f.IsPacked() && f.Dictionary() == nil && f.LogicalType != "json" &&
		!slices.ContainsFunc(f.Children, func(child *Field) bool { return !child.IsPlain() })
}

// FromProto builds the tree from fields in which parents precede their
// children. It does not interpret logical types.
func FromProto(fields []*pb.Field) ([]*Field, error) {
	type placed struct {
		field *Field
		depth int
	}
	var roots []*Field
	byID := make(map[int32]placed, len(fields))
	for _, p := range fields {
		f := &Field{
			ID: p.GetId(), Name: p.GetName(), LogicalType: p.GetLogicalType(),
			Nullable: p.GetNullable(), Metadata: metadataOf(p),
		}
		depth := 0
		if p.GetParentId() == noParent {
			roots = append(roots, f)
		} else {
			parent, ok := byID[p.GetParentId()]
			if !ok {
				return nil, fault.Corruptf("field %q has the unknown parent %d", f.Name, p.GetParentId())
			}
			if depth = parent.depth + 1; depth > maxDepth {
				return nil, fault.Unsupportedf("field %q is nested more than %d deep", f.Name, maxDepth)
			}
			parent.field.Children = append(parent.field.Children, f)
		}
		// The members of a blob descriptor in a data file all have the id -1.
		if f.ID < 0 {
			continue
		}
		if other, taken := byID[f.ID]; taken {
			return nil, fault.Corruptf("fields %q and %q share the id %d", other.field.Name, f.Name, f.ID)
		}
		byID[f.ID] = placed{f, depth}
	}
	return roots, nil
}

func metadataOf(p *pb.Field) map[string]string {
	if len(p.GetMetadata()) == 0 && p.GetExtensionName() == "" {
		return nil
	}
	metadata := make(map[string]string, len(p.GetMetadata()))
	for key, value := range p.GetMetadata() {
		metadata[key] = string(value)
	}
	if name := p.GetExtensionName(); name != "" {
		metadata[ExtensionKey] = name
	}
	return metadata
}

// ToProto flattens fields depth first. Like Lance, it leaves every type at
// zero and sets the legacy encoding.
func ToProto(fields []*Field) []*pb.Field {
	return appendProto(nil, fields, noParent)
}

func appendProto(out []*pb.Field, fields []*Field, parent int32) []*pb.Field {
	for _, f := range fields {
		p := &pb.Field{
			Id: f.ID, ParentId: parent, Name: f.Name, LogicalType: f.LogicalType, Nullable: f.Nullable,
			Encoding: legacyEncoding(f.LogicalType), ExtensionName: f.Metadata[ExtensionKey],
		}
		if f.ID < 0 { // as Lance writes the members of a blob's descriptor
			p.ParentId = noParent
		}
		if len(f.Metadata) > 0 {
			p.Metadata = make(map[string][]byte, len(f.Metadata))
			for key, value := range f.Metadata {
				p.Metadata[key] = []byte(value)
			}
		}
		out = appendProto(append(out, p), f.Children, f.ID)
	}
	return out
}

func legacyEncoding(logicalType string) pb.Field_LegacyEncoding {
	switch kind, _, _ := strings.Cut(logicalType, ":"); kind {
	case "struct", "null":
		return pb.Field_NONE
	case "string", "binary", "large_string", "large_binary", "json", "blob":
		return pb.Field_VAR_BINARY
	case "dict":
		return pb.Field_DICTIONARY
	}
	return pb.Field_PLAIN
}

// HoldsJSON reports whether the field or any of its descendants is JSON, which is stored in a binary form.
func (f *Field) HoldsJSON() bool {
	return f.LogicalType == "json" || slices.ContainsFunc(f.Children, (*Field).HoldsJSON)
}
