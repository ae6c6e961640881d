package lance

import (
	"context"
	"errors"

	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
)

// Absent returns version 0, which stands for a table that is yet to be created.
func Absent() *Snapshot {
	return &Snapshot{manifest: &pb.Manifest{DataFormat: &pb.Manifest_DataFormat{FileFormat: "lance", Version: file.V22.String()}}}
}

// Create commits the first version of a table, which has no rows. It fails with
// ErrConflict if there is a table already. A local folder must exist.
func (t *Table) Create(ctx context.Context, fields []*schema.Field) (*Snapshot, error) {
	if _, err := t.HeadVersion(ctx); err == nil {
		return nil, ErrConflict
	} else if !errors.Is(err, ErrNoTable) {
		return nil, err
	}
	return t.commit(ctx, Absent(), create{fields})
}

type create struct{ fields []*schema.Field }

func (c create) apply(_ *Snapshot, d *draft) error {
	d.manifest.Fields = schema.ToProto(c.fields)
	d.transaction.Operation = &pb.Transaction_Overwrite_{Overwrite: &pb.Transaction_Overwrite{Schema: d.manifest.GetFields()}}
	return nil
}

// Every version descends from the first.
func (create) showsIn(*Snapshot) bool { return true }
