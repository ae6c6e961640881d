package source

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// textCell is one value of a text file. Its zero value is null.
type textCell struct {
	text    string
	present bool
}

// rowVisitor may not keep the slice of cells.
type rowVisitor func(f *inputFile, line int64, cells []textCell) error

// textSyntax is what differs between CSV and JSON Lines.
type textSyntax interface {
	names() []string
	eachRow(ctx context.Context, columns []int, visit rowVisitor) error
	newProfile() profile
	// textAdder returns the conversion for a column's cells. Calling whole costs a
	// pass over the source, so it is only for cells that are ambiguous by themselves.
	textAdder(whole func() (profile, error)) func(b *builder, text string) error
}

// profile sums up all the cells of a column.
type profile interface {
	observe(f *inputFile, line int64, text string) error
	dataType() (arrow.DataType, error)
}

// textFiles is the format of CSV and of JSON Lines.
type textFiles struct {
	textSyntax
	profiles map[int]profile
}

func openText(ctx context.Context, files []*inputFile) (format, error) {
	var first string
	err := readLines(ctx, files[0], func(l *lines) (err error) {
		for first == "" && err == nil {
			first, err = l.next()
			first = strings.TrimSpace(first)
		}
		return err
	})
	t := &textFiles{profiles: map[int]profile{}}
	switch name := strings.ToLower(files[0].name); {
	case errors.Is(err, io.EOF):
		return nil, files[0].named(inputErrorf("the file is empty"))
	case err != nil:
	case first == "[" || strings.HasPrefix(first, "[{"):
		return nil, inputErrorf("it is one JSON array, not an object on each line; convert it with jq -c '.[]'")
	case first == "{" || strings.HasPrefix(first, `{"`) || first[0] == '{' && checkJSON(first) == nil,
		strings.HasSuffix(name, ".jsonl") || strings.HasSuffix(name, ".ndjson") || strings.HasSuffix(name, ".json"):
		t.textSyntax, err = openJSONLines(ctx, files)
	default:
		t.textSyntax, err = openCSV(ctx, files)
	}
	return t, err
}

// profileAll makes one pass for the columns that no earlier pass has covered.
func (t *textFiles) profileAll(ctx context.Context, columns []int) error {
	columns = slices.DeleteFunc(slices.Clone(columns), func(column int) bool { return t.profiles[column] != nil })
	if len(columns) == 0 {
		return nil
	}
	profiles := make([]profile, len(columns))
	for i := range profiles {
		profiles[i] = t.newProfile()
	}
	err := t.eachRow(ctx, columns, func(f *inputFile, line int64, cells []textCell) error {
		for i, cell := range cells {
			if !cell.present {
				continue
			}
			if err := profiles[i].observe(f, line, cell.text); err != nil {
				return inputErrorf("%s, column %q: %w", linePlace(f, line), t.names()[columns[i]], err)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for i, column := range columns {
		t.profiles[column] = profiles[i]
	}
	return nil
}

func (t *textFiles) infer(ctx context.Context, columns []int) (fields []arrow.Field, err error) {
	if err := t.profileAll(ctx, columns); err != nil {
		return nil, err
	}
	for _, column := range columns {
		f := arrow.Field{Name: t.names()[column]}
		if f.Type, err = t.profiles[column].dataType(); err != nil {
			return nil, inputErrorf("column %q: %w", f.Name, err)
		}
		fields = append(fields, f)
	}
	return fields, nil
}

func (t *textFiles) scan(ctx context.Context, columns []int, batchBytes int64, visit func([]rawColumn) error) error {
	var batch []*builder
	var size int64
	var profileErr error
	flush := func() error {
		raw := make([]rawColumn, len(batch))
		for i, b := range batch {
			data, err := b.finish()
			if err != nil {
				return err
			}
			raw[i].values = array.MakeFromData(data)
			raw[i].addText = t.textAdder(func() (profile, error) {
				if t.profiles[columns[i]] == nil {
					profileErr = t.profileAll(ctx, columns)
				}
				return t.profiles[columns[i]], profileErr
			})
		}
		batch, size = nil, 0
		err := visit(raw)
		if profileErr != nil { // not the fault of the cell that asked
			return profileErr
		}
		return err
	}
	err := t.eachRow(ctx, columns, func(_ *inputFile, _ int64, cells []textCell) error {
		for len(batch) < len(cells) {
			batch = append(batch, newBuilder(nil, arrow.BinaryTypes.LargeString))
		}
		for i, cell := range cells {
			batch[i].data = append(batch[i].data, cell.text...)
			batch[i].endRow(cell.present)
			size += int64(len(cell.text)) + 8
		}
		if size < batchBytes && batch[0].rows < maxBatchRows {
			return nil
		}
		return flush()
	})
	if err != nil || batch == nil {
		return err
	}
	return flush()
}

// place falls back on the row's number if the source no longer reads.
func (t *textFiles) place(row int64) string {
	place := rowPlace(row)
	_ = t.eachRow(context.Background(), nil, func(f *inputFile, line int64, _ []textCell) error {
		if row--; row == -1 {
			place = linePlace(f, line)
		}
		if row < 0 {
			return errStop
		}
		return nil
	})
	return place
}
