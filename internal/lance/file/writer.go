package file

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"google.golang.org/protobuf/proto"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/lance/encoding"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
)

const (
	// pageBytes is the decoded size at which a page of fixed-width values goes out, in a narrow file.
	pageBytes = 2 << 20
	// An array is taken in steps of about a quarter of a page, so that one
	// large array does not make one large page.
	stepBytes   = pageBytes / 4
	maxStepRows = 64 << 10
)

// plainColumn is the ColumnEncoding message that says "just values".
var plainColumn = []byte{0x0a, 0x00}

var (
	errClosed          = errors.New("the data file is already closed")
	errEncoderPanicked = errors.New("a bug in lancekeeper: encoding a page panicked")
)

// Writer streams a data file. Neither it nor its columns are safe for
// concurrent use. After a failed write or append, every call fails.
type Writer struct {
	out      io.Writer
	version  Version
	size     int64
	columns  []*ColumnWriter
	leaves   int    // of all columns
	globals  []byte // the table entries of the buffers after the descriptor
	metadata map[string][]byte
	seeds    []SeedWriter
	sidecars sidecars
	queue    pageQueue
	err      error
}

// ColumnWriter takes the rows of one top-level field.
type ColumnWriter struct {
	file       *Writer
	root       *node
	leaves     []*leafWriter
	rows       int64
	stepRows   int
	takesCells bool
}

// SkipDictionaries is for a column whose repeats are not worth the search: hashes, or a few statistics.
func (c *ColumnWriter) SkipDictionaries() {
	for _, leaf := range c.leaves {
		leaf.history.NoDictionaries = true
	}
}

type leafWriter struct {
	shredder
	pages   []*pb.Page
	rows    uint64 // in pages
	history encoding.History
	// distinct are the values so far, of a dictionary with narrow keys.
	distinct map[string]struct{}
}

// Summary is what a manifest records about a data file.
type Summary struct {
	FieldIDs, ColumnIndices []int32
	Rows, Size              int64
}

// NewWriter starts a file. It writes nothing until a page is full.
func NewWriter(w io.Writer, v Version) *Writer {
	return &Writer{
		out: w, version: v,
		metadata: map[string][]byte{}, err: v.check(),
		queue: pageQueue{unclaimed: make(chan *fullPage, mostWaitingPages+1)},
	}
}

// AddColumn starts a top-level field at row 0. Columns may be added at any
// time, and each advances at its own pace.
func (w *Writer) AddColumn(field *schema.Field) (*ColumnWriter, error) {
	if w.err != nil {
		return nil, w.err
	}
	root, err := planWrite(field, w.version)
	if err != nil {
		return nil, err
	}
	for _, other := range w.columns {
		if f := other.root.field; f.ID == field.ID || f.Name == field.Name {
			return nil, fmt.Errorf("field %q (id %d) clashes with %q (id %d)", field.Name, field.ID, f.Name, f.ID)
		}
	}
	c := &ColumnWriter{file: w, root: root, stepRows: 1}
	if w.version == V20 {
		c.addColumns20(root)
	} else {
		c.addLeaves(root, nil)
	}
	w.columns = append(w.columns, c)
	return c, nil
}

func (c *ColumnWriter) addLeaves(n *node, outer []*node) {
	path := slices.Concat([]*node{n}, outer)
	if n.shape != nil {
		c.addLeaf(n.shape, path)
	}
	for _, child := range n.children {
		c.addLeaves(child, path)
	}
}

func (c *ColumnWriter) addLeaf(shape *encoding.Shape, path []*node) {
	c.file.leaves++
	c.leaves = append(c.leaves, &leafWriter{shredder: shredder{
		shape: shape, nodes: path, arrays: make([]arrow.Array, len(path)), batch: batches.Get().(*encoding.Batch),
	}})
}

// Append adds rows, and keeps no reference to a. Its type may differ from the
// field's in the names of list items and the nullability of children.
func (c *ColumnWriter) Append(a arrow.Array) error {
	if c.file.err == nil {
		c.file.err = c.append(a)
	}
	return c.file.err
}

func (c *ColumnWriter) append(a arrow.Array) (err error) {
	if !arrays.SameType(c.root.dataType, a.DataType()) {
		return fmt.Errorf("values of type %s for field %q of type %s", a.DataType(), c.root.field.Name, c.root.dataType)
	}
	c.rows += int64(a.Len())
	c.file.observe(c.root.field.Name, a)
	if c.root.field.HasBlob() {
		if a, err = c.file.storePayloads(c.root.field, a, c.takesCells); err != nil {
			return err
		}
	}
	if c.file.version == V20 {
		_, err := c.append20(c.root, 0, a, 0, a.Len())
		return err
	}
	if err := c.file.writePages(c.file.queue.limit); err != nil {
		return err
	}
	for _, leaf := range c.leaves {
		leaf.bind(a)
		defer clear(leaf.arrays)
	}
	for from := 0; from < a.Len(); {
		to, added := min(from+c.stepRows, a.Len()), 1
		for _, leaf := range c.leaves {
			before, top := leaf.batch.Bytes(), len(leaf.nodes)-1
			if err := leaf.shred(top, from, to, leaf.shape.ListsWithin(top)); err != nil {
				return err
			}
			added = max(added, leaf.batch.Bytes()-before)
			if err := c.flushIfFull(leaf); err != nil {
				return err
			}
		}
		c.stepRows = max(1, min((to-from)*stepBytes/added, 8*c.stepRows, maxStepRows))
		from = to
	}
	return nil
}

func (c *ColumnWriter) flushIfFull(leaf *leafWriter) error {
	// Lance spends two reads on each page, so few pages scan faster. But each leaf holds
	// one in memory, so those of a wide file get smaller ones.
	const narrowLeaves = 8
	full := pageBytes
	if leaf.shape == nil || leaf.shape.Kind != encoding.Fixed {
		full *= 2 // text shrinks more, and each page repeats its dictionary
	}
	full = min(max(full*narrowLeaves/c.file.leaves, full/2), full)
	if leaf.batch.Bytes() < full {
		leaf.batch.Reserve(full + stepBytes)
		return nil
	}
	return c.file.flush(leaf)
}

func (w *Writer) flush(leaf *leafWriter) error {
	// Lance looks at the first page of a struct's column even if it has no rows.
	if leaf.batch.Entries == 0 && leaf.shape != nil {
		return nil
	}
	if err := leaf.checkKeysSuffice(); err != nil {
		return err
	}
	if w.version == V20 {
		defer leaf.batch.Reset()
		return w.flush20(leaf)
	}
	return w.queuePage(leaf)
}

func (w *Writer) addPage(leaf *leafWriter, rows int64, description *pb.Encoding, buffers [][]byte) error {
	page := &pb.Page{Length: uint64(rows), Priority: leaf.rows, Encoding: description}
	for _, buffer := range buffers {
		page.BufferOffsets = append(page.BufferOffsets, w.writeAligned(buffer))
		page.BufferSizes = append(page.BufferSizes, uint64(len(buffer)))
	}
	leaf.pages, leaf.rows = append(leaf.pages, page), leaf.rows+page.GetLength()
	return w.err
}

// checkKeysSuffice counts over all pages, as Lance merges the dictionaries of
// those that one batch spans, and fails if its keys cannot number the result.
func (leaf *leafWriter) checkKeysSuffice() error {
	if leaf.shape == nil || leaf.shape.KeyBytes == 0 || leaf.shape.KeyBytes > 2 {
		return nil
	}
	if leaf.distinct == nil {
		leaf.distinct = map[string]struct{}{}
	}
	for i := range leaf.batch.Len {
		leaf.distinct[string(leaf.batch.At(leaf.shape, i))] = struct{}{}
	}
	field, bits := leaf.nodes[0].field, 8*leaf.shape.KeyBytes
	if arrow.IsSignedInteger(field.Dictionary().IndexType.ID()) {
		bits--
	}
	if len(leaf.distinct) > 1<<bits {
		return fault.Unsupportedf("field %q has more distinct values than its %s keys can number", field.Name, field.Dictionary().IndexType)
	}
	return nil
}

// AddGlobalBuffer writes a buffer that belongs to no column. The first gets index 1.
func (w *Writer) AddGlobalBuffer(data []byte) (index int, err error) {
	w.globals = appendTableEntry(w.globals, w.writeAligned(data), len(data))
	return len(w.globals) / tableEntryBytes, w.err
}

// SetMetadata sets a key in the metadata of the file's schema.
func (w *Writer) SetMetadata(key, value string) { w.metadata[key] = []byte(value) }

// Close writes the last pages and the footer, with the top-level fields in the
// order of their ids. It neither syncs nor closes the underlying writer.
func (w *Writer) Close() (Summary, error) {
	var summary Summary
	if w.err == nil {
		summary, w.err = w.finish()
	}
	if w.err != nil {
		return Summary{}, w.err
	}
	w.err = errClosed
	return summary, nil
}

func (w *Writer) finish() (Summary, error) {
	if len(w.columns) == 0 {
		return Summary{}, errors.New("a data file needs a column")
	}
	slices.SortFunc(w.columns, func(a, b *ColumnWriter) int { return cmp.Compare(a.root.field.ID, b.root.field.ID) })
	summary := Summary{Rows: w.columns[0].rows}
	var fields []*schema.Field
	var leaves []*leafWriter
	for _, c := range w.columns {
		if c.rows != summary.Rows {
			return Summary{}, fmt.Errorf("field %q has %d rows and %q has %d",
				c.root.field.Name, c.rows, w.columns[0].root.field.Name, summary.Rows)
		}
		fields, leaves = append(fields, asStored(c.root.field)), append(leaves, c.leaves...)
	}
	for i, leaf := range leaves {
		if err := w.flush(leaf); err != nil {
			return Summary{}, err
		}
		batches.Put(leaf.batch) // flush has emptied it
		leaf.batch = nil
		summary.FieldIDs = append(summary.FieldIDs, leaf.nodes[0].field.ID)
		summary.ColumnIndices = append(summary.ColumnIndices, int32(i))
	}
	if err := w.writePages(0); err != nil {
		return Summary{}, err
	}
	if err := errors.Join(w.writeSeeds(), w.sidecars.closePack()); err != nil {
		return Summary{}, err
	}
	descriptor := w.marshal(&pb.FileDescriptor{
		Schema: &pb.Schema{Fields: schema.ToProto(fields), Metadata: w.metadata}, Length: uint64(summary.Rows),
	})
	w.globals = append(appendTableEntry(nil, w.writeAligned(descriptor), len(descriptor)), w.globals...)
	w.write(w.trailer(leaves))
	summary.Size = w.size
	return summary, w.err
}

// trailer returns everything from the column metadata on.
func (w *Writer) trailer(leaves []*leafWriter) []byte {
	var out, columnTable []byte
	start := uint64(w.size)
	for _, leaf := range leaves {
		metadata := w.marshal(&pb.ColumnMetadata{Encoding: w.directEncoding(columnEncodingURL, plainColumn), Pages: leaf.pages})
		columnTable = appendTableEntry(columnTable, start+uint64(len(out)), len(metadata))
		out = append(out, metadata...)
	}
	columnTableStart := start + uint64(len(out))
	out = append(append(out, columnTable...), w.globals...)
	out = le.AppendUint64(out, start)
	out = le.AppendUint64(out, columnTableStart)
	out = le.AppendUint64(out, columnTableStart+uint64(len(columnTable)))
	out = le.AppendUint32(out, uint32(len(w.globals)/tableEntryBytes))
	out = le.AppendUint32(out, uint32(len(leaves)))
	version := w.version
	if version == V20 {
		version = footer20
	}
	out = le.AppendUint16(out, uint16(version.Major))
	out = le.AppendUint16(out, uint16(version.Minor))
	return append(out, magic...)
}

func appendTableEntry(table []byte, offset uint64, size int) []byte {
	return le.AppendUint64(le.AppendUint64(table, offset), uint64(size))
}

func (w *Writer) directEncoding(url string, message []byte) *pb.Encoding {
	wrapped := w.marshal(&pb.Any{TypeUrl: url, Value: message})
	return &pb.Encoding{Location: &pb.Encoding_Direct_{Direct: &pb.Encoding_Direct{Encoding: wrapped}}}
}

// marshal, write and writeAligned leave their failure in w.err.
func (w *Writer) marshal(message proto.Message) []byte {
	out, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	w.err = cmp.Or(w.err, err)
	return out
}

func (w *Writer) write(data []byte) {
	if w.err != nil || len(data) == 0 {
		return
	}
	if _, err := w.out.Write(data); err != nil {
		w.err = fmt.Errorf("writing the data file: %w", err)
	}
	w.size += int64(len(data))
}

func (w *Writer) writeAligned(data []byte) (offset uint64) {
	w.write(make([]byte, -w.size&(bufferAlignment-1)))
	offset = uint64(w.size)
	w.write(data)
	return offset
}

// AppendLive is Append for rows of which all but live, which is sorted, are
// deleted. Those get zeros where nulls will not do: format 2.0 has no null
// struct, and Lance 15 cannot compact a non-nullable column that stores a null.
func (c *ColumnWriter) AppendLive(a arrow.Array, live []int32) (err error) {
	field := c.root.field
	storesNulls := field.Nullable && (c.file.version != V20 || !field.IsStruct())
	if storesNulls || len(live) == a.Len() || a.NullN() == 0 {
		return c.Append(a)
	}
	var deleted []int32
	for row := range int32(a.Len()) {
		if _, isLive := slices.BinarySearch(live, row); !isLive {
			deleted = append(deleted, row)
		}
	}
	if a, err = arrays.Patch(a, deleted, arrays.Zeros(a.DataType(), len(deleted))); err != nil {
		return err
	}
	return c.Append(a)
}
