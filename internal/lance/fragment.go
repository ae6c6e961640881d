package lance

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"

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
	store    store.Store
	fragment *pb.Fragment
	readers  map[*pb.DataFile]*file.Reader
	open     []store.File
}

// ReadFragment returns a reader that the caller closes.
func (t *Table) ReadFragment(f *pb.Fragment) *FragmentReader {
	return &FragmentReader{store: t.Store, fragment: f, readers: map[*pb.DataFile]*file.Reader{}}
}

// Cursor reads one column, deleted rows included. A field that no file serves
// reads as null.
func (r *FragmentReader) Cursor(ctx context.Context, field *schema.Field) (*Cursor, error) {
	columns := map[int32]file.Column{}
	var paths []string
	for _, id := range FieldIDs(field) {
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
		columns[id] = file.Column{File: reader, Index: index}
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
	return &Cursor{cursor, source}, nil
}

// Cursor is a file.Cursor whose errors name the column and its files.
type Cursor struct {
	*file.Cursor
	source string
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

// Holder returns the one file that serves a whole column, and the name that
// the column had when that was written. It returns nil if there is no such
// file, or if the file's own schema does not bear the manifest out.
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
	if len(f.Children) == 0 {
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
	if f.BaseId != nil {
		return nil, fault.Unsupportedf("it lies under another base path, as in a shallow clone")
	}
	if !fs.ValidPath(DataPath(f)) {
		return nil, fault.Corruptf("its name leads out of the table")
	}
	opened, err := r.store.Open(ctx, DataPath(f))
	if err != nil {
		return nil, err
	}
	r.open = append(r.open, opened)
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
	for _, f := range r.open {
		err = errors.Join(err, f.Close())
	}
	return err
}

// DataFileWriter streams a new data file, which no version names yet.
type DataFileWriter struct {
	*file.Writer
	name    string
	version file.Version
	buffer  *bufio.Writer
	sink    store.Writer
}

// CreateDataFile starts a data file that ends with Finish or Abort.
func (t *Table) CreateDataFile(ctx context.Context, version file.Version) (*DataFileWriter, error) {
	// Random first, to spread over an object store's partitions; the suffix
	// tells our files from Lance's.
	id := uuid.New()
	name := fmt.Sprintf("%x-lk.lance", id[:])
	sink, err := t.Store.Create(ctx, DataDir+"/"+name)
	if err != nil {
		return nil, err
	}
	buffer := bufio.NewWriterSize(sink, 32<<10)
	return &DataFileWriter{file.NewWriter(buffer, version), name, version, buffer, sink}, nil
}

// Finish completes the file and returns its manifest entry.
func (w *DataFileWriter) Finish() (*pb.DataFile, error) {
	defer w.Abort()
	summary, err := w.Close()
	if err != nil {
		return nil, err
	}
	if err := w.buffer.Flush(); err != nil {
		return nil, err
	}
	if err := w.sink.Finish(); err != nil {
		return nil, err
	}
	return &pb.DataFile{
		Path:          w.name,
		Fields:        summary.FieldIDs,
		ColumnIndices: summary.ColumnIndices,
		MajorVersion:  w.version.Major,
		MinorVersion:  w.version.Minor,
		Size:          uint64(summary.Size),
	}, nil
}

// Abort removes an unfinished file.
func (w *DataFileWriter) Abort() { w.sink.Abort() }
