package lance

import (
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
)

// ReplaceColumns changes or drops top-level columns in one commit.
type ReplaceColumns struct {
	// Fields has the new form of each column, by its present id. It keeps its place
	// in the schema. A column with a new id loses its indexes, and nil drops it.
	Fields map[int32]*schema.Field
	// Cleared are the columns among those that keep their ids but lose their values.
	Cleared []int32
	// Files have the first values of new and cleared columns, by fragment id.
	Files map[uint64]*pb.DataFile
	// AsUpdate is for a change in which every column keeps its id. Lance then takes the fragments
	// out of an index that a writer has built from the old values, and commits later.
	AsUpdate bool
}

func (c ReplaceColumns) apply(head *Snapshot, d *draft) (err error) {
	// A column that stays is taken from the manifest, with any fields that we do not know.
	var fields []*pb.Field
	var live []int32
	onlyDrops := true
	for _, column := range head.Fields() {
		replacement, isReplaced := c.Fields[column.ID]
		if family := FieldIDs(column); !isReplaced {
			fields = append(fields, slices.DeleteFunc(slices.Clone(head.manifest.GetFields()), func(f *pb.Field) bool { return !slices.Contains(family, f.GetId()) })...)
			live = append(live, family...)
		} else if replacement != nil {
			fields = append(fields, schema.ToProto([]*schema.Field{replacement})...)
			live, onlyDrops = append(live, FieldIDs(replacement)...), false
		}
	}
	cleared, every := head.WholeColumns(c.Cleared), roaring.New()
	d.manifest.Fields, d.manifest.Fragments = fields, slices.Clone(head.Fragments())
	for i, fragment := range d.manifest.GetFragments() {
		every.Add(uint32(fragment.GetId()))
		files := filesWithout(fragment.GetFiles(), cleared, live)
		if added := c.Files[fragment.GetId()]; added != nil {
			files = withoutStaleSeedsFirst(append(files, added), added, live)
		}
		switch {
		case len(files) == 0:
			return fault.Unsupportedf("fragment %d would be left without a data file", fragment.GetId())
		case slices.Equal(files, fragment.GetFiles()):
		case onlyDrops: // no row that stays has changed
			d.manifest.Fragments[i] = shallowClone(fragment)
			d.manifest.Fragments[i].Files = files
		default:
			if d.manifest.Fragments[i], err = head.withFiles(fragment, files); err != nil {
				return err
			}
		}
	}
	if d.indices, err = head.indicesWithout(cleared, every); err != nil {
		return err
	}
	gone := slices.DeleteFunc(FieldIDs(head.Fields()...), func(id int32) bool { return slices.Contains(live, id) })
	if d.indices = slices.DeleteFunc(d.indices, func(index *pb.Index) bool { return dependsOn(index, gone) }); len(d.indices) == 0 {
		d.manifest.WriterFlags &^= flagRowAddressIndex
	}
	switch {
	case onlyDrops:
		d.transaction.Operation = &pb.Transaction_Project_{Project: &pb.Transaction_Project{Schema: fields, PreservesNullability: true}}
	case c.AsUpdate:
		d.transaction.Operation = &pb.Transaction_Update_{Update: updateOf(head, d.manifest.GetFragments(), cleared)}
	default:
		d.transaction.Operation = &pb.Transaction_Merge_{Merge: &pb.Transaction_Merge{
			Fragments: d.manifest.GetFragments(), Schema: fields, SchemaMetadata: d.manifest.GetSchemaMetadata(), PreservesNullability: true,
		}}
	}
	return nil
}

// updateOf describes the fragments that differ from head's as Lance's own rewrite of columns would.
func updateOf(head *Snapshot, fragments []*pb.Fragment, fields []int32) *pb.Transaction_Update {
	const rewritesColumns = 1
	update := &pb.Transaction_Update{UpdateMode: rewritesColumns}
	for _, fragment := range fragments {
		if fragment != head.Fragment(fragment.GetId()) {
			update.UpdatedFragments = append(update.UpdatedFragments, fragment)
		}
	}
	for _, id := range fields {
		update.FieldsModified = append(update.FieldsModified, uint32(id))
	}
	return update
}

func (c ReplaceColumns) showsIn(later *Snapshot) bool {
	for id, field := range c.Fields {
		if field == nil && later.FieldByID(id) != nil {
			return false
		} else if field == nil {
			continue
		}
		// A later signature changes other keys, so only the definition is compared.
		const expression, function = "computed_column.expression", "lancekeeper.function"
		if found := later.FieldByID(field.ID); found == nil || found.Metadata[expression] != field.Metadata[expression] || found.Metadata[function] != field.Metadata[function] {
			return false
		}
	}
	return true
}
