package lance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/store"
)

// DataDir holds a table's data files.
const DataDir = "data"

// DataPath is where a data file of the table itself lies in its Store.
func DataPath(f *pb.DataFile) string { return DataDir + "/" + f.GetPath() }

// FragmentReader reads columns of one fragment, opening only the files that
// serve them. It is for one goroutine.
type FragmentReader struct {
	table    *Table
	fragment *pb.Fragment
	readers  map[*pb.DataFile]*file.Reader
	open     map[*pb.DataFile]store.File

	sidecarName string
	sidecarFile store.File
}

// ReadFragment returns a reader that the caller closes.
func (t *Table) ReadFragment(f *pb.Fragment) *FragmentReader {
	return &FragmentReader{table: t, fragment: f, readers: map[*pb.DataFile]*file.Reader{}, open: map[*pb.DataFile]store.File{}}
}

// Cursor reads one column, deleted rows included. A field that no file serves
// reads as null.
func (r *FragmentReader) Cursor(ctx context.Context, field *schema.Field) (*Cursor, error) {
	columns, holders := map[int32]file.Column{}, map[int32]*pb.DataFile{}
	var paths []string
	for _, id := range storedIDs(field) {
		f, index, err := r.locate(id)
		if err != nil {
			return nil, err
		}
		if f == nil {
			continue
		}
		reader, err := r.reader(ctx, f)
		if err != nil {
			return nil, fmt.Errorf("data file %s: %w", f.GetPath(), err)
		}
		columns[id], holders[id] = file.Column{File: reader, Index: index}, f
		if !slices.Contains(paths, f.GetPath()) {
			paths = append(paths, f.GetPath())
		}
	}
	source := fmt.Sprintf("reading %q from data file %s", field.Name, strings.Join(paths, ", "))
	cursor, err := file.NewCursor(field, int64(r.fragment.GetPhysicalRows()), func(id int32) (file.Column, bool) {
		column, ok := columns[id]
		return column, ok
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return &Cursor{cursor, source, r, field, holders}, nil
}

// storedIDs returns the fields whose columns may hold data. In format 2.0 a struct's
// own column is empty, and is repeated in each file that has one of its members.
func storedIDs(f *schema.Field) (ids []int32) {
	if f.IsLeaf() {
		return []int32{f.ID}
	}
	if f.IsList() {
		ids = append(ids, f.ID)
	}
	for _, child := range f.Children {
		ids = append(ids, storedIDs(child)...)
	}
	return ids
}

// Cursor is a file.Cursor that can fetch blobs, and whose errors name the
// column and its files.
type Cursor struct {
	*file.Cursor
	source  string
	reader  *FragmentReader
	field   *schema.Field
	holders map[int32]*pb.DataFile // by field id
}

// Read returns n rows from the offset start.
func (c *Cursor) Read(start int64, n int) (arrow.Array, error) {
	values, err := c.Cursor.Read(start, n)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.source, err)
	}
	return values, nil
}

// Rows counts the fragment's rows, deleted ones too.
func (r *FragmentReader) Rows() int64 { return int64(r.fragment.GetPhysicalRows()) }

// Holder returns the one file that serves a whole column, and the column's name when that file was
// written. It returns nil if there is no such file, or if the file's schema disagrees with the manifest.
func (r *FragmentReader) Holder(ctx context.Context, column *schema.Field) (holder *file.Reader, storedName string, err error) {
	var serving *pb.DataFile
	for _, id := range leafIDs(column) {
		f, index, err := r.locate(id)
		if f == nil || serving != nil && f != serving {
			return nil, "", err
		}
		if holder, err = r.reader(ctx, f); err != nil {
			return nil, "", fmt.Errorf("data file %s: %w", f.GetPath(), err)
		}
		if stored, ok := holder.Locate(id); !ok || stored.Index != index {
			return nil, "", nil
		}
		serving = f
	}
	for _, stored := range holder.Fields() {
		if stored.ID == column.ID && stored.LogicalType == column.LogicalType {
			return holder, stored.Name, nil
		}
	}
	return nil, "", nil
}

func leafIDs(f *schema.Field) (ids []int32) {
	if f.IsLeaf() {
		return []int32{f.ID}
	}
	for _, child := range f.Children {
		ids = append(ids, leafIDs(child)...)
	}
	return ids
}

// FilesWithout returns the fragment's files that serve no part of the column.
func (r *FragmentReader) FilesWithout(ctx context.Context, column *schema.Field) (others []*file.Reader, err error) {
	for _, f := range r.fragment.GetFiles() {
		if overlaps(f.GetFields(), FieldIDs(column)) {
			continue
		}
		reader, err := r.reader(ctx, f)
		if err != nil {
			return nil, fmt.Errorf("data file %s: %w", f.GetPath(), err)
		}
		others = append(others, reader)
	}
	return others, nil
}

// Source identifies the stored values of a field in a fragment: it changes
// whenever they may have.
func Source(f *pb.Fragment, field *schema.Field) string {
	source, ids := fmt.Sprint(f.GetPhysicalRows(), field.LogicalType), FieldIDs(field)
	for _, df := range f.GetFiles() {
		for at, id := range df.GetFields() {
			if slices.Contains(ids, id) {
				source += fmt.Sprintf(" %d:%d:%s", id, at, df.GetPath())
			}
		}
	}
	return source
}

// locate finds the file and column that serve a field, if any does.
func (r *FragmentReader) locate(id int32) (found *pb.DataFile, column int, err error) {
	for _, f := range r.fragment.GetFiles() {
		at := slices.Index(f.GetFields(), id)
		switch {
		case at < 0:
		case len(f.GetColumnIndices()) != len(f.GetFields()):
			return nil, 0, fault.Corruptf("the manifest lists %d fields but %d columns for data file %s",
				len(f.GetFields()), len(f.GetColumnIndices()), f.GetPath())
		case f.GetColumnIndices()[at] < 0: // a parent, which has no column
		case found != nil:
			return nil, 0, fault.Corruptf("data files %s and %s both serve field %d", found.GetPath(), f.GetPath(), id)
		default:
			found, column = f, int(f.GetColumnIndices()[at])
		}
	}
	return found, column, nil
}

func (r *FragmentReader) reader(ctx context.Context, f *pb.DataFile) (*file.Reader, error) {
	if reader := r.readers[f]; reader != nil {
		return reader, nil
	}
	s, name, err := r.table.under(f.BaseId, DataDir, f.GetPath())
	if err != nil {
		return nil, err
	}
	opened, err := store.OpenSized(ctx, s, name, f.GetSize())
	if err != nil {
		return nil, err
	}
	if r.open[f] != nil { // after an attempt that failed
		_ = r.open[f].Close()
	}
	r.open[f] = opened
	if size := f.GetSize(); size != 0 && size != uint64(opened.Size()) {
		return nil, fault.Corruptf("it has %d bytes, the manifest says %d", opened.Size(), size)
	}
	reader, err := file.Open(opened, opened.Size())
	if err != nil {
		return nil, err
	}
	if uint64(reader.Rows()) != r.fragment.GetPhysicalRows() {
		return nil, fault.Corruptf("it has %d rows, the manifest says %d", reader.Rows(), r.fragment.GetPhysicalRows())
	}
	r.readers[f] = reader
	return reader, nil
}

// Close closes the files; the cursors are of no use afterwards.
func (r *FragmentReader) Close() error {
	var err error
	if r.sidecarFile != nil {
		err = r.sidecarFile.Close()
	}
	for _, f := range r.open {
		err = errors.Join(err, f.Close())
	}
	return err
}
