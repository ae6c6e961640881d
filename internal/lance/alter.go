package lance

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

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

// WithMetadata is a change that also sets our own field metadata, to save a commit. Its transaction
// omits the metadata, so it causes no extra conflicts. Use it only for keys whose loss does no harm.
type WithMetadata struct {
	Change
	Metadata SetFieldMetadata
}

func (c WithMetadata) apply(head *Snapshot, d *draft) error {
	if err := c.Metadata.apply(head, d); err != nil {
		return err
	}
	return c.Change.apply(head, d)
}

// AddColumns adds columns whose ids start at the head's NextFieldID. They are
// null in a fragment that gets none of the Files, by fragment id.
type AddColumns struct {
	Fields []*schema.Field
	Files  map[uint64]*pb.DataFile
}

func (c AddColumns) apply(head *Snapshot, d *draft) (err error) {
	nullable := true
	for i, field := range c.Fields {
		repeated := slices.ContainsFunc(c.Fields[:i], func(f *schema.Field) bool { return f.Name == field.Name })
		if repeated || head.Field(field.Name) != nil || field.ID < head.NextFieldID() {
			return fmt.Errorf("column %q cannot be added to version %d", field.Name, head.Version())
		}
		nullable = nullable && field.Nullable
	}
	d.manifest.Fields = slices.Concat(d.manifest.GetFields(), schema.ToProto(c.Fields))
	d.manifest.Fragments = slices.Clone(head.Fragments())
	for i, fragment := range d.manifest.GetFragments() {
		added := c.Files[fragment.GetId()]
		if added == nil && !nullable {
			return fmt.Errorf("fragment %d has no values for a column that may not be null", fragment.GetId())
		} else if added != nil {
			if d.manifest.Fragments[i], err = head.withFiles(fragment, append(slices.Clip(fragment.GetFiles()), added)); err != nil {
				return err
			}
		}
	}
	d.transaction.Operation = &pb.Transaction_Merge_{Merge: &pb.Transaction_Merge{
		Fragments:            d.manifest.GetFragments(),
		Schema:               d.manifest.GetFields(),
		SchemaMetadata:       d.manifest.GetSchemaMetadata(),
		PreservesNullability: nullable,
	}}
	return nil
}

func (c AddColumns) showsIn(later *Snapshot) bool {
	field := later.Field(c.Fields[0].Name)
	return field != nil && field.ID == c.Fields[0].ID
}

// Preview returns this version as a change would leave it, in memory only.
func (s *Snapshot) Preview(change Change) (*Snapshot, error) {
	d := &draft{manifest: shallowClone(s.manifest), indices: s.indices, transaction: &pb.Transaction{}}
	if err := change.apply(s, d); err != nil {
		return nil, err
	}
	return newSnapshot(d.manifest, d.indices, s.naming, nil)
}

// CheckNewName says why a new column cannot have a name, if it cannot.
func (s *Snapshot) CheckNewName(name string) error {
	switch name {
	case "":
		return errors.New("a column's name is empty")
	case "_rowid", "_rowaddr", "_rowoffset", "_row_last_updated_at_version", "_row_created_at_version",
		"_distance", "_score": // with either of these, LanceDB's searches fail
		return fmt.Errorf("the name %q is reserved by Lance", name)
	}
	switch {
	case !utf8.ValidString(name):
		return fmt.Errorf("the name %q is not UTF-8", name)
	case strings.Contains(name, "."):
		return fmt.Errorf("the name %q holds a dot, which no column's can", name)
	case strings.Contains(name, "`"):
		return fmt.Errorf("the name %q holds a backtick, with which LanceDB cannot scan the table", name)
	case s.Field(name) != nil:
		return fmt.Errorf("column %q already exists", name)
	}
	return nil
}
