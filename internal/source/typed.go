package source

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/arrays"
)

// decoder reads one open file that carries its own types.
type decoder interface {
	schema() *arrow.Schema
	scan(ctx context.Context, columns []int, batchBytes int64, visit func([]rawColumn) error) error
}

// typedFiles is the format of Parquet and of Arrow IPC.
type typedFiles struct {
	parts []*typedPart
	key   string
	open  func(*openFile) (decoder, error)
}

type typedPart struct {
	*inputFile
	fields []arrow.Field
	rows   int64 // as far as any scan has come
}

func (p *typedPart) problem(column int) error {
	if problem, ok := p.fields[column].Metadata.GetValue(problemKey); ok {
		return p.named(inputErrorf("column %q: %s, or leave it out with --columns", p.fields[column].Name, problem))
	}
	return nil
}

func openTyped(ctx context.Context, files []*inputFile, key string, open func(*openFile) (decoder, error)) (format, error) {
	t := &typedFiles{open: open, key: key}
	for _, file := range files {
		err := file.read(ctx, func(f *openFile) error {
			d, err := open(f)
			if err == nil {
				t.parts = append(t.parts, &typedPart{inputFile: file, fields: withRangeIndex(d, key).schema().Fields()})
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		if names := fieldNames(t.parts[len(t.parts)-1].fields); !slices.Equal(names, t.names()) {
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

func (t *typedFiles) names() []string { return fieldNames(t.parts[0].fields) }

func (t *typedFiles) infer(_ context.Context, columns []int) ([]arrow.Field, error) {
	fields := make([]arrow.Field, len(columns))
	for i, column := range columns {
		var from *typedPart
		for _, part := range t.parts {
			switch f := part.fields[column]; {
			case part.problem(column) != nil:
				return nil, part.problem(column)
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
	for _, part := range t.parts {
		for _, column := range columns {
			if err := part.problem(column); err != nil {
				return err
			}
		}
		err := part.read(ctx, func(f *openFile) error {
			d, err := t.open(f)
			if err != nil {
				return err
			}
			var rows int64
			return withRangeIndex(d, t.key).scan(ctx, columns, batchBytes, func(raw []rawColumn) error {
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
