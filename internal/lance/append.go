package lance

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"google.golang.org/protobuf/proto"

	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/store"
)

// Create makes an empty table of format 2.2 in an existing, empty folder.
// With Append, it lets the demo and tests play the application.
func Create(ctx context.Context, s store.Store, columns *arrow.Schema) (*Table, error) {
	t := NewTable(s)
	if _, err := t.HeadVersion(ctx); err == nil {
		return nil, errors.New("there is a table already")
	} else if !errors.Is(err, ErrNoTable) {
		return nil, err
	}
	var fields []*schema.Field
	var nextID int32
	for _, column := range columns.Fields() {
		field, err := schema.FromArrow(column, &nextID)
		if err != nil {
			return nil, err
		}
		fields = append(fields, field)
	}
	format := &pb.Manifest_DataFormat{FileFormat: "lance", Version: file.V22.String()}
	_, err := t.commit(ctx, &Snapshot{manifest: &pb.Manifest{DataFormat: format}}, create{fields})
	return t, err
}

type create struct{ fields []*schema.Field }

func (c create) apply(_ *Snapshot, d *draft) error {
	d.manifest.Fields = schema.ToProto(c.fields)
	d.transaction.Operation = &pb.Transaction_Overwrite_{Overwrite: &pb.Transaction_Overwrite{Schema: d.manifest.GetFields()}}
	return nil
}

// Every version descends from the first.
func (create) showsIn(*Snapshot) bool { return true }

// Append adds the rows as one fragment. Columns that they lack are null.
func (t *Table) Append(ctx context.Context, rows arrow.RecordBatch) error {
	read, err := t.Head(ctx)
	if err != nil {
		return err
	}
	written, err := t.writeRows(ctx, read, rows)
	if err != nil {
		return err
	}
	_, err = t.Update(ctx, func(head *Snapshot) (Change, error) {
		for _, column := range rows.Schema().Fields() {
			if now := head.Field(column.Name); now == nil || now.ID != read.Field(column.Name).ID {
				return nil, errors.New("the schema changed during the append")
			}
		}
		return &appendFragment{file: written, rows: uint64(rows.NumRows())}, nil
	})
	if err != nil && !errors.Is(err, ErrUnknownOutcome) {
		_ = t.RemoveDataFile(ctx, written)
	}
	return err
}

func (t *Table) writeRows(ctx context.Context, s *Snapshot, rows arrow.RecordBatch) (*pb.DataFile, error) {
	version, err := s.FileVersion()
	if err != nil {
		return nil, err
	}
	w, err := t.CreateDataFile(ctx, version)
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	for i, values := range rows.Columns() {
		field := s.Field(rows.ColumnName(i))
		if field == nil {
			return nil, fmt.Errorf("the table has no column %q", rows.ColumnName(i))
		}
		column, err := w.AddColumn(field)
		if err != nil {
			return nil, err
		}
		if err := column.Append(values); err != nil {
			return nil, err
		}
	}
	return w.Finish()
}

type appendFragment struct {
	file     *pb.DataFile
	rows, id uint64
}

func (a *appendFragment) apply(head *Snapshot, d *draft) error {
	if head.HasStableRowIDs() {
		return errors.New("appending to a table with stable row ids is left to Lance")
	}
	a.id = 0
	if head.manifest.MaxFragmentId != nil {
		a.id = uint64(head.manifest.GetMaxFragmentId()) + 1
	}
	if a.id > math.MaxUint32 {
		return errors.New("the table has used up its fragment ids")
	}
	fragment := &pb.Fragment{Id: a.id, Files: []*pb.DataFile{a.file}, PhysicalRows: a.rows}
	d.manifest.Fragments = append(slices.Clip(head.Fragments()), fragment)
	d.manifest.MaxFragmentId = proto.Uint32(uint32(a.id))
	d.transaction.Operation = &pb.Transaction_Append_{Append: &pb.Transaction_Append{Fragments: []*pb.Fragment{fragment}}}
	return nil
}

func (a *appendFragment) showsIn(later *Snapshot) bool { return later.Names(a.id, a.file) }
