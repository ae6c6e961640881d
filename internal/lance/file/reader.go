package file

import (
	"fmt"
	"io"
	"math"

	"google.golang.org/protobuf/proto"

	"lancekeeper/internal/lance/encoding"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/store"
)

// tailBytes is read at once, and holds all the metadata of most files.
const tailBytes = 4 << 10

// Reader is an open data file. It is safe for concurrent use.
type Reader struct {
	source      io.ReaderAt
	planner     store.Planner // if the file is one
	size        int64
	version     Version
	rows        int64
	fields      []*schema.Field
	metadata    map[string]string
	columnTable []byte
	globalTable []byte
}

// tailCache serves the end of a file from memory.
type tailCache struct {
	file  io.ReaderAt
	start int64
	tail  []byte
}

func (c *tailCache) ReadAt(p []byte, offset int64) (int, error) {
	if at := offset - c.start; at >= 0 && at+int64(len(p)) <= int64(len(c.tail)) {
		return copy(p, c.tail[at:]), nil
	}
	return c.file.ReadAt(p, offset)
}

// Open reads the footer and the schema of a file of the given size.
func Open(r io.ReaderAt, size int64) (*Reader, error) {
	if size < footerBytes {
		return nil, fault.Corruptf("a data file of %d bytes", size)
	}
	start := max(0, size-tailBytes)
	tail, err := encoding.Buffer{File: r, Offset: start, Size: size - start}.ReadAll()
	if err != nil {
		return nil, err
	}
	footer := tail[len(tail)-footerBytes:]
	if string(footer[36:]) != magic {
		return nil, fault.Corruptf("the data file does not end in %q", magic)
	}
	f := &Reader{
		source: &tailCache{r, start, tail}, size: size,
		version: Version{uint32(le.Uint16(footer[32:])), uint32(le.Uint16(footer[34:]))},
	}
	f.planner, _ = r.(store.Planner)
	if f.version == footer20 {
		f.version = V20
	}
	if err := f.version.check(); err != nil {
		return nil, err
	}
	if f.columnTable, err = f.read(le.Uint64(footer[8:]), tableEntryBytes*uint64(le.Uint32(footer[28:]))); err != nil {
		return nil, err
	}
	if f.globalTable, err = f.read(le.Uint64(footer[16:]), tableEntryBytes*uint64(le.Uint32(footer[24:]))); err != nil {
		return nil, err
	}
	if err := f.readDescriptor(); err != nil {
		return nil, err
	}
	return f, nil
}

func (r *Reader) readDescriptor() error {
	src, err := r.GlobalBuffer(0)
	if err != nil {
		return err
	}
	var descriptor pb.FileDescriptor
	if proto.Unmarshal(src, &descriptor) != nil || descriptor.GetSchema() == nil || descriptor.GetLength() > math.MaxInt64 {
		return fault.Corruptf("the data file's schema is malformed")
	}
	r.rows, r.metadata = int64(descriptor.GetLength()), map[string]string{}
	for key, value := range descriptor.GetSchema().GetMetadata() {
		r.metadata[key] = string(value)
	}
	r.fields, err = schema.FromProto(descriptor.GetSchema().GetFields())
	return err
}

// Rows returns the number of rows in the file.
func (r *Reader) Rows() int64 { return r.rows }

// Size returns the bytes of the file.
func (r *Reader) Size() int64 { return r.size }

// Version returns the format that the footer names.
func (r *Reader) Version() Version { return r.version }

// Fields returns the file's own schema, which the caller must not change.
func (r *Reader) Fields() []*schema.Field { return r.fields }

// Metadata returns the metadata of the file's schema, which the caller must not change.
func (r *Reader) Metadata() map[string]string { return r.metadata }

// Locate returns the column of a field by the file's own schema.
func (r *Reader) Locate(id int32) (Column, bool) {
	index := 0
	var search func(fields []*schema.Field) bool
	search = func(fields []*schema.Field) bool {
		for _, f := range fields {
			if f.ID < 0 { // a member of a blob's descriptor
				continue
			}
			if f.IsLeaf() || r.version == V20 {
				if f.ID == id {
					return true
				}
				index++
			}
			if !f.IsLeaf() && search(f.Children) {
				return true
			}
		}
		return false
	}
	found := search(r.fields)
	return Column{r, index}, found
}

// GlobalBuffer reads a buffer that belongs to no column.
func (r *Reader) GlobalBuffer(index int) ([]byte, error) {
	return r.readEntry(r.globalTable, "global buffer", index)
}

func (r *Reader) readEntry(table []byte, what string, index int) ([]byte, error) {
	if index < 0 || index >= len(table)/tableEntryBytes {
		return nil, fault.Corruptf("the data file has no %s %d", what, index)
	}
	entry := table[index*tableEntryBytes:]
	return r.read(le.Uint64(entry), le.Uint64(entry[8:]))
}

func (r *Reader) buffer(offset, size uint64) (encoding.Buffer, error) {
	if offset > uint64(r.size) || size > uint64(r.size)-offset {
		return encoding.Buffer{}, fault.Corruptf("%d bytes at %d lie outside a data file of %d", size, offset, r.size)
	}
	return encoding.Buffer{File: r.source, Offset: int64(offset), Size: int64(size)}, nil
}

func (r *Reader) read(offset, size uint64) ([]byte, error) {
	buffer, err := r.buffer(offset, size)
	if err != nil {
		return nil, err
	}
	if size > store.MostWholeBytes {
		return nil, fault.Unsupportedf("metadata of %d bytes: %w", size, store.ErrTooLarge)
	}
	return buffer.ReadAll()
}

// openColumn checks the description of every page, so that a column that we
// cannot read is refused before any work is done on it.
func (r *Reader) openColumn(index int, shape *encoding.Shape, want int64) (*columnReader, error) {
	src, err := r.readEntry(r.columnTable, "column", index)
	if err != nil {
		return nil, err
	}
	var metadata pb.ColumnMetadata
	if proto.Unmarshal(src, &metadata) != nil {
		return nil, fault.Corruptf("the metadata of column %d is malformed", index)
	}
	column := &columnReader{file: r, shape: shape, starts: []int64{0}}
	source := r.sourceOf(&metadata)
	var rows int64
	for i, p := range metadata.GetPages() {
		if p.GetLength() == 0 {
			continue
		}
		page, err := r.openPage(p, column, source)
		if err != nil {
			return nil, fmt.Errorf("page %d: %w", i, err)
		}
		rows += int64(p.GetLength())
		column.pages, column.starts = append(column.pages, page), append(column.starts, rows)
	}
	if rows != want {
		return nil, fault.Corruptf("column %d has %d rows, not %d", index, rows, want)
	}
	return column, nil
}

// sourceOf lets an object store fetch a column's buffers, and no others, ahead of need.
func (r *Reader) sourceOf(column *pb.ColumnMetadata) io.ReaderAt {
	if r.planner == nil {
		return r.source
	}
	var ranges []store.Range
	for _, p := range column.GetPages() {
		for i := range min(len(p.GetBufferOffsets()), len(p.GetBufferSizes())) {
			if b, err := r.buffer(p.GetBufferOffsets()[i], p.GetBufferSizes()[i]); err == nil {
				ranges = append(ranges, store.Range{Start: b.Offset, End: b.Offset + b.Size})
			}
		}
	}
	return r.planner.Plan(ranges)
}

func (r *Reader) openPage(p *pb.Page, column *columnReader, source io.ReaderAt) (_ *encoding.Page, err error) {
	if p.GetEncoding().GetIndirect() != nil {
		return nil, fault.Unsupportedf("a page description stored out of line")
	}
	var wrapper pb.Any
	var layout pb.PageLayout
	var array pb.ArrayEncoding
	url, description := pageLayoutURL, proto.Message(&layout)
	if r.version == V20 {
		url, description = arrayEncodingURL, &array
	}
	if proto.Unmarshal(p.GetEncoding().GetDirect().GetEncoding(), &wrapper) != nil ||
		wrapper.GetTypeUrl() != url || proto.Unmarshal(wrapper.GetValue(), description) != nil ||
		len(p.GetBufferOffsets()) != len(p.GetBufferSizes()) {
		return nil, fault.Corruptf("the page's description is malformed")
	}
	buffers := make([]encoding.Buffer, len(p.GetBufferOffsets()))
	for i, offset := range p.GetBufferOffsets() {
		if buffers[i], err = r.buffer(offset, p.GetBufferSizes()[i]); err != nil {
			return nil, err
		}
		buffers[i].File = source
	}
	if r.version == V20 {
		earlierItems := column.items
		column.items += int64(array.GetList().GetItems())
		return encoding.OpenArrayPage(&array, column.shape, int64(p.GetLength()), buffers, uint64(earlierItems))
	}
	return encoding.OpenPage(&layout, column.shape, int64(p.GetLength()), buffers)
}
