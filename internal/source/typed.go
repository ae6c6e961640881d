package source

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"lancekeeper/internal/arrays"
)

// decoder reads one open file that carries its own types.
type decoder interface {
	columns() []typedColumn
	metadata(key string) string
	// A decoder serves one call of scan or of rows.
	scan(ctx context.Context, columns []int, batchBytes int64, visit func([]rawColumn) error) error
	rows(ctx context.Context) (int64, error)
}

type typedColumn struct {
	arrow.Field
	HasInt96 bool
	// Problem says why the column cannot be read. It matters only if the column is asked for.
	Problem error
}

// typedFiles is the format of Parquet and of Arrow IPC.
type typedFiles struct {
	parts []*typedPart
	open  func(*openFile) (decoder, error)
}

type typedPart struct {
	*inputFile
	columns []typedColumn
	rows    int64 // as far as any scan has come
}

func (p *typedPart) names() []string {
	names := make([]string, len(p.columns))
	for i, c := range p.columns {
		names[i] = c.Name
	}
	return names
}

func openTyped(ctx context.Context, files []*inputFile, key string, open func(*openFile) (decoder, error)) (format, error) {
	t := &typedFiles{open: func(f *openFile) (decoder, error) {
		d, err := open(f)
		if err != nil {
			return nil, err
		}
		return addRangeIndex(d, f, key), nil
	}}
	for _, file := range files {
		err := file.read(ctx, func(f *openFile) error {
			d, err := t.open(f)
			if err == nil {
				t.parts = append(t.parts, &typedPart{inputFile: file, columns: d.columns()})
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		if names := t.parts[len(t.parts)-1].names(); !slices.Equal(names, t.names()) {
			return nil, inputErrorf("%s has the columns %q, but %s has %q", file.name, names, files[0].name, t.names())
		}
	}
	return t, nil
}

func fieldNames(fields []arrow.Field) []string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.Name
	}
	return names
}

func (t *typedFiles) names() []string { return t.parts[0].names() }

func (t *typedFiles) hasInt96(column int) bool {
	return slices.ContainsFunc(t.parts, func(p *typedPart) bool { return p.columns[column].HasInt96 })
}

func (t *typedFiles) checkReadable(columns []int) error {
	for _, part := range t.parts {
		for _, column := range columns {
			if c := part.columns[column]; c.Problem != nil {
				return part.named(inputErrorf("column %q: %w, or leave it out with --columns", c.Name, c.Problem))
			}
		}
	}
	return nil
}

func (t *typedFiles) infer(_ context.Context, columns []int) ([]arrow.Field, error) {
	if err := t.checkReadable(columns); err != nil {
		return nil, err
	}
	fields := make([]arrow.Field, len(columns))
	for i, column := range columns {
		var from *typedPart
		for _, part := range t.parts {
			switch f := part.columns[column].Field; {
			case from == nil || fields[i].Type.ID() == arrow.NULL:
				fields[i], from = f, part
			case f.Type.ID() != arrow.NULL && !arrays.SameType(f.Type, fields[i].Type):
				return nil, inputErrorf("column %q is %s in %s but %s in %s; state its type", f.Name, fields[i].Type, from.name, f.Type, part.name)
			}
		}
	}
	return fields, nil
}

func (t *typedFiles) scan(ctx context.Context, columns []int, batchBytes int64, visit func([]rawColumn) error) error {
	if err := t.checkReadable(columns); err != nil {
		return err
	}
	for _, part := range t.parts {
		err := part.read(ctx, func(f *openFile) error {
			d, err := t.open(f)
			if err != nil {
				return err
			}
			var rows int64
			return d.scan(ctx, columns, batchBytes, func(raw []rawColumn) error {
				rows += int64(raw[0].values.Len())
				part.rows = max(part.rows, rows)
				return visit(raw)
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *typedFiles) place(row int64) string {
	within := row
	for _, part := range t.parts {
		if within < part.rows {
			return part.at(rowPlace(within))
		}
		within -= part.rows
	}
	return rowPlace(row)
}

// detached returns the same bytes in an array that no reader will release.
func detached(data arrow.ArrayData) *array.Data {
	buffers := make([]*memory.Buffer, len(data.Buffers()))
	for i, b := range data.Buffers() {
		if b != nil {
			buffers[i] = memory.NewBufferBytes(b.Bytes())
		}
	}
	switch data.DataType().ID() {
	case arrow.NULL: // arrow-go's reader omits the empty slot that its validation wants
		buffers = []*memory.Buffer{nil}
	case arrow.DICTIONARY:
		return array.NewDataWithDictionary(data.DataType(), data.Len(), buffers, data.NullN(), data.Offset(), detached(data.Dictionary()))
	}
	children := make([]arrow.ArrayData, len(data.Children()))
	for i, child := range data.Children() {
		children[i] = detached(child)
	}
	return array.NewData(data.DataType(), data.Len(), buffers, children, data.NullN(), data.Offset())
}
