package lance

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
)

// SetFieldMetadata merges keys into the metadata of fields, by field id.
type SetFieldMetadata map[int32]map[string]string

func (c SetFieldMetadata) apply(head *Snapshot, d *draft) error {
	updates := map[int32]*pb.Transaction_MapUpdate{}
	d.manifest.Fields = slices.Clone(d.manifest.GetFields())
	for i, field := range d.manifest.GetFields() {
		entries, ok := c[field.GetId()]
		if !ok {
			continue
		}
		field = proto.CloneOf(field)
		if field.Metadata == nil {
			field.Metadata = map[string][]byte{}
		}
		update := &pb.Transaction_MapUpdate{}
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			field.Metadata[key] = []byte(entries[key])
			update.Entries = append(update.Entries, &pb.Transaction_MapEntry{Key: key, Value: proto.String(entries[key])})
		}
		d.manifest.Fields[i], updates[field.GetId()] = field, update
	}
	if len(updates) != len(c) {
		return fmt.Errorf("a field to update is not in version %d", head.Version())
	}
	d.transaction.Operation = &pb.Transaction_UpdateConfig_{
		UpdateConfig: &pb.Transaction_UpdateConfig{FieldMetadata: updates},
	}
	return nil
}

func (c SetFieldMetadata) showsIn(later *Snapshot) bool {
	return slices.ContainsFunc(later.manifest.GetFields(), func(field *pb.Field) bool {
		entries, ok := c[field.GetId()]
		for key, value := range entries {
			ok = ok && string(field.GetMetadata()[key]) == value
		}
		return ok
	})
}

// AddNullColumn adds a nullable column that no file serves yet. Its ids start
// at the head's NextFieldID.
type AddNullColumn struct{ Field *schema.Field }

func (c AddNullColumn) apply(head *Snapshot, d *draft) error {
	if head.Field(c.Field.Name) != nil || c.Field.ID < head.NextFieldID() || !c.Field.Nullable {
		return fmt.Errorf("column %q cannot be added to version %d", c.Field.Name, head.Version())
	}
	d.manifest.Fields = slices.Concat(d.manifest.GetFields(), schema.ToProto([]*schema.Field{c.Field}))
	d.transaction.Operation = &pb.Transaction_Merge_{Merge: &pb.Transaction_Merge{
		Fragments:            head.Fragments(),
		Schema:               d.manifest.GetFields(),
		SchemaMetadata:       d.manifest.GetSchemaMetadata(),
		PreservesNullability: true,
	}}
	return nil
}

func (c AddNullColumn) showsIn(later *Snapshot) bool {
	field := later.Field(c.Field.Name)
	return field != nil && field.ID == c.Field.ID
}
