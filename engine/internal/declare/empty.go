package declare

import (
	"context"
	"errors"
	"fmt"

	"lancekeeper/engine/internal/rows"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
)

var errHasValue = errors.New("the column has a value")

// isEmpty reports whether a column has no value in any live row.
func (j *Job) isEmpty(ctx context.Context, head *lance.Snapshot, field *schema.Field) (bool, error) {
	for _, f := range head.Fragments() {
		source := lance.Source(f, field) + lance.DeletionPath(f)
		err, known := j.checked[source]
		if !known {
			err = j.checkEmpty(ctx, f, field)
			j.checked[source] = err
		}
		if errors.Is(err, errHasValue) {
			return false, nil
		} else if err != nil {
			return false, fmt.Errorf("cannot tell whether %q has values: fragment %d: %w", field.Name, f.GetId(), err)
		}
	}
	return true, nil
}

func (j *Job) checkEmpty(ctx context.Context, f *pb.Fragment, field *schema.Field) error {
	reader := j.pass.Table.ReadFragment(f)
	defer func() { _ = reader.Close() }() // read only
	if cursor, err := reader.Cursor(ctx, field); err != nil || cursor.Nulls() == file.AllNull {
		return err
	}
	deleted, err := j.pass.Table.Deleted(ctx, f)
	if err != nil {
		return err
	}
	return rows.Each(ctx, reader, deleted, []*schema.Field{field}, j.pass.Pool.BatchBytes, func(b rows.Batch, columns []*rows.Stored) error {
		values, err := columns[0].Read(b)
		if err == nil && len(b.Live.Minus(rows.Nulls(values))) > 0 {
			return errHasValue
		}
		return err
	})
}
