package file

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/lance/encoding"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/schema"
)

const (
	// maxValueBytes bounds a vector or a fixed binary, which takes its full
	// size in memory even when it is null.
	maxValueBytes = 64 << 20
	// maxBoolVector is the longest vector of booleans that we write: Lance
	// cannot zip them reliably, so two must fit a mini-block chunk.
	maxBoolVector = 16 << 10
	// maxStructVectorItems bounds a vector of structs, with those around it, for the same reason as maxValueBytes.
	maxStructVectorItems = 1 << 20
)

// node is a field, prepared for reading or writing.
type node struct {
	field    *schema.Field
	dataType arrow.DataType
	children []*node
	members  []*node         // of a packed struct, which is a leaf
	shape    *encoding.Shape // for a leaf
}

// CanRead says why a field cannot be read, if it cannot. The pages of a file
// may still use an encoding that NewCursor refuses.
func CanRead(field *schema.Field) error {
	_, err := plan(field)
	return err
}

// CanWrite says why a field cannot be written in a version, if it cannot.
func CanWrite(field *schema.Field, v Version) error {
	_, err := planWrite(field, v)
	return err
}

func planWrite(field *schema.Field, v Version) (*node, error) {
	if err := v.check(); err != nil {
		return nil, err
	}
	root, err := plan(field)
	if err != nil {
		return nil, err
	}
	if v != V22 && root.holdsMap() {
		return nil, fault.Unsupportedf("field %q holds a map, which needs file format 2.2", field.Name)
	}
	for _, leaf := range root.leaves() {
		if leaf.isEmptyStruct() || leaf.inStructVector() {
			return nil, fault.Unsupportedf("field %q holds an empty struct or a vector of structs, which we only read", field.Name)
		}
		if leaf.field.IsBlob() && (leaf.field.IsOldBlob() || v != V22) {
			return nil, fault.Unsupportedf("field %q is a blob, which we write only in its version 2 and file format 2.2", leaf.field.Name)
		}
		if leaf.members != nil {
			return nil, fault.Unsupportedf("field %q is a packed struct, which we only read", leaf.field.Name)
		}
		if leaf.shape.KeyBytes > 0 && leaf.shape.Kind != encoding.Variable && leaf.shape.Kind != encoding.Fixed {
			return nil, fault.Unsupportedf("field %q is a dictionary of %s", leaf.field.Name, leaf.dataType)
		}
		if leaf.shape.Kind == encoding.Bool && leaf.shape.ValueBytes() > maxBoolVector {
			return nil, fault.Unsupportedf("field %q is a vector of over %d booleans", leaf.field.Name, maxBoolVector)
		}
	}
	return root, nil
}

func plan(field *schema.Field) (*node, error) {
	dataType, err := field.ValueType()
	if err != nil {
		return nil, err
	}
	return planNode(field, dataType, nil)
}

func planNode(field *schema.Field, dataType arrow.DataType, outer []encoding.Layer) (_ *node, err error) {
	n := &node{field: field, dataType: dataType}
	layers := slices.Concat([]encoding.Layer{{List: field.IsList(), Nullable: field.Nullable, Size: field.StructVectorSize()}}, outer)
	if layers[0].Size > 0 && (field.HasBlob() || pageRowsPerRow(layers) > maxStructVectorItems) {
		return nil, fault.Unsupportedf("field %q is a vector of over %d structs, or of structs with blobs", field.Name, maxStructVectorItems)
	}
	if field.IsBlob() {
		n.shape = &encoding.Shape{Kind: encoding.Variable, OffsetBytes: 8, Layers: layers, Members: encoding.BlobMembers, Blob: true}
		return n, nil
	}
	if n.isEmptyStruct() {
		n.shape = &encoding.Shape{Kind: encoding.Null, Layers: layers}
		return n, nil
	}
	if !field.IsList() && !field.IsStruct() && layers[0].Size == 0 {
		n.shape, err = leafShape(field, dataType, layers)
		return n, err
	}
	for i, child := range dataType.(arrow.NestedType).Fields() {
		planned, err := planNode(field.Children[i], child.Type, layers)
		if err != nil {
			return nil, err
		}
		n.children = append(n.children, planned)
	}
	if field.IsPacked() {
		n.children, n.members = nil, n.children
		n.shape, err = packedShape(n, layers)
	}
	return n, err
}

// packedShape is that of a struct whose members share its column.
func packedShape(n *node, layers []encoding.Layer) (*encoding.Shape, error) {
	s := &encoding.Shape{Kind: encoding.Variable, OffsetBytes: 8, Layers: layers}
	for _, member := range n.members {
		if member.shape == nil || member.shape.Members != nil || member.shape.KeyBytes > 0 ||
			member.shape.Kind == encoding.Bool || member.shape.Kind == encoding.Null {
			return nil, fault.Unsupportedf("field %q is a packed struct with a member of type %s", n.field.Name, member.dataType)
		}
		s.Members = append(s.Members, member.shape.ValueBytes())
	}
	return s, nil
}

func leafShape(field *schema.Field, dataType arrow.DataType, layers []encoding.Layer) (*encoding.Shape, error) {
	s, items := &encoding.Shape{Layers: layers}, pageRowsPerRow(layers)
	for dataType.ID() == arrow.FIXED_SIZE_LIST {
		vector := dataType.(*arrow.FixedSizeListType)
		s.Dims, dataType = append(s.Dims, int(vector.Len())), vector.Elem()
		items = min(items*int(vector.Len()), maxValueBytes+1)
	}
	switch dataType.ID() {
	case arrow.NULL:
		s.Kind = encoding.Null
	case arrow.BOOL:
		s.Kind, s.ItemBytes = encoding.Bool, 1
	case arrow.STRING, arrow.BINARY:
		s.Kind, s.OffsetBytes = encoding.Variable, 4
	case arrow.LARGE_STRING, arrow.LARGE_BINARY:
		s.Kind, s.OffsetBytes = encoding.Variable, 8
	default:
		s.Kind, s.ItemBytes = encoding.Fixed, dataType.(arrow.FixedWidthDataType).BitWidth()/8
	}
	if dictionary := field.Dictionary(); dictionary != nil {
		s.KeyBytes = dictionary.IndexType.(arrow.FixedWidthDataType).BitWidth() / 8
	}
	if (len(s.Dims) > 0 && s.ItemBytes == 0) || items*s.ItemBytes > maxValueBytes {
		return nil, fault.Unsupportedf("type %q of field %q", field.LogicalType, field.Name)
	}
	return s, nil
}

func (n *node) isEmptyStruct() bool {
	return n.field.IsStruct() && len(n.field.Children) == 0 && !n.field.IsBlob()
}

// inStructVector is for a leaf.
func (n *node) inStructVector() bool {
	return slices.ContainsFunc(n.shape.Layers, func(l encoding.Layer) bool { return l.Size > 0 })
}

// pageRowsPerRow is 1, except under vectors of structs.
func pageRowsPerRow(layers []encoding.Layer) int {
	rows := 1
	for _, layer := range layers {
		rows *= max(layer.Size, 1)
	}
	return rows
}

func (n *node) holdsMap() bool {
	return n.field.IsMap() || slices.ContainsFunc(n.children, (*node).holdsMap)
}

// leaves returns the leaves at and under n, depth first.
func (n *node) leaves() (leaves []*node) {
	if n.shape != nil {
		return []*node{n}
	}
	for _, child := range n.children {
		leaves = append(leaves, child.leaves()...)
	}
	return leaves
}
