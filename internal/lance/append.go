package lance

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/store"
)

// Create makes an empty table of format 2.2 in an existing, empty folder.
// With Append, it lets the demo and tests play the application.
func Create(ctx context.Context, s store.Store, columns *arrow.Schema) (*Table, error) {
	var fields []*schema.Field
	var nextID int32
	for _, column := range columns.Fields() {
		field, err := schema.FromArrow(column, &nextID)
		if err != nil {
			return nil, err
		}
		fields = append(fields, field)
	}
	t := NewTable(s)
	_, err := t.Create(ctx, fields)
	return t, err
}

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
		return ChangeRows{File: written, Rows: uint64(rows.NumRows())}, nil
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
