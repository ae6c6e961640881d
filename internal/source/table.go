package source

import (
	"context"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/store"
)

// table is the format of a Lance table at one version.
type table struct {
	*lance.Table
	version *lance.Snapshot
}

func openTable(ctx context.Context, location string) (format, error) {
	s, err := store.At(location)
	if err != nil {
		return nil, err
	}
	t := &table{Table: lance.NewTable(s)}
	t.version, err = t.Head(ctx)
	return t, blameTable(err)
}

func blameTable(err error) error {
	if fault.IsRefusal(err) || errors.Is(err, lance.ErrNoTable) {
		return inputError{err}
	}
	return err
}

func (t *table) names() (names []string) {
	for _, f := range t.version.Fields() {
		names = append(names, f.Name)
	}
	return names
}

func (t *table) place(row int64) string { return rowPlace(row) }

func (t *table) infer(_ context.Context, columns []int) (fields []arrow.Field, err error) {
	for _, column := range columns {
		f, err := tableField(t.version.Fields()[column])
		if err != nil {
			return nil, blameTable(err)
		}
		fields = append(fields, f)
	}
	return fields, nil
}

// tableField is Field.Arrow with each blob marked as holding cells.
func tableField(f *schema.Field) (arrow.Field, error) {
	field, err := f.Arrow()
	if err != nil || !f.HasBlob() {
		return field, err
	}
	if f.IsBlob() {
		metadata := schema.BlobMetadata(f.Metadata)
		metadata[cellsKey] = "true"
		field.Metadata = arrow.MetadataFrom(metadata)
		return field, nil
	}
	children := make([]arrow.Field, len(f.Children))
	for i, child := range f.Children {
		if children[i], err = tableField(child); err != nil {
			return field, err
		}
	}
	field.Type = schema.WithChildren(field.Type, children)
	return field, nil
}

func (t *table) scan(ctx context.Context, columns []int, batchBytes int64, visit func([]rawColumn) error) error {
	fields, err := t.infer(ctx, columns)
	if err != nil {
		return err
	}
	for _, fragment := range t.version.Fragments() {
		if err := t.scanFragment(ctx, fragment, columns, fields, batchBytes, visit); err != nil {
			return blameTable(err)
		}
	}
	return nil
}

func (t *table) scanFragment(ctx context.Context, fragment *pb.Fragment, columns []int, fields []arrow.Field, batchBytes int64, visit func([]rawColumn) error) error {
	deleted, err := t.Deleted(ctx, fragment)
	if err != nil {
		return err
	}
	reader := t.ReadFragment(fragment)
	defer func() { _ = reader.Close() }()
	cursors := make([]*lance.Cursor, len(columns))
	for i, column := range columns {
		if cursors[i], err = reader.Cursor(ctx, t.version.Fields()[column]); err != nil {
			return err
		}
	}
	for start, n := int64(0), nextBatchRows(nil, batchBytes); start < reader.Rows(); {
		n = int(min(int64(n), reader.Rows()-start))
		live := make([]int32, 0, n)
		for i := range int32(n) {
			if deleted == nil || !deleted.Contains(uint32(start)+uint32(i)) {
				live = append(live, i)
			}
		}
		raw := make([]rawColumn, len(columns))
		for i, cursor := range cursors {
			raw[i].field = fields[i]
			if raw[i].values, err = cursor.Read(start, n); err != nil {
				return err
			}
		}
		if err := t.visitLive(ctx, raw, columns, cursors, live, batchBytes, visit); err != nil {
			return err
		}
		start, n = start+int64(n), nextBatchRows(raw, batchBytes)
	}
	return nil
}

// visitLive halves the rows until their payloads fit a batch, then fetches those.
func (t *table) visitLive(ctx context.Context, raw []rawColumn, columns []int, cursors []*lance.Cursor, live []int32, batchBytes int64, visit func([]rawColumn) error) error {
	if len(live) == 0 {
		return nil
	}
	taken := make([]rawColumn, len(raw))
	var payloadBytes uint64
	for i, column := range raw {
		if taken[i] = column; len(live) < column.values.Len() || cursors[i].HasBlobs() {
			taken[i].values = arrays.Take(column.values, live)
		}
		err := cursors[i].EachBlob(taken[i].values, func(blob file.Blob) error {
			if blob.Kind != file.ExternalBlob {
				payloadBytes += blob.Size
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if half := len(live) / 2; half > 0 && payloadBytes > uint64(batchBytes) {
		if err := t.visitLive(ctx, raw, columns, cursors, live[:half], batchBytes, visit); err != nil {
			return err
		}
		return t.visitLive(ctx, raw, columns, cursors, live[half:], batchBytes, visit)
	}
	for i, cursor := range cursors {
		if !cursor.HasBlobs() {
			continue
		}
		cells, err := cursor.FetchCells(ctx, taken[i].values)
		if err != nil {
			return err
		}
		if taken[i].values, err = file.MapBlobs(t.version.Fields()[columns[i]], cells, t.appendPortableCell); err != nil {
			return err
		}
	}
	return visit(taken)
}

// appendPortableCell makes a reference absolute: base ids mean nothing to another table.
func (t *table) appendPortableCell(dst []byte, _ *schema.Field, cell []byte) ([]byte, error) {
	if !file.IsExternalCell(cell) {
		return append(dst, cell...), nil
	}
	blob, err := t.version.AbsoluteExternal(file.ParseBlob(cell))
	return file.AppendExternalCell(dst, blob), err
}
