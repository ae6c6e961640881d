package encoding

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
)

// Buffer is a range of a file. Whoever makes one has checked that it lies
// inside the file.
type Buffer struct {
	File         io.ReaderAt
	Offset, Size int64
}

// ReadAll returns the bytes of the buffer.
func (b Buffer) ReadAll() ([]byte, error) { return b.read(nil, 0, b.Size) }

// maxRepeatedBytes bounds the rows that are read at once from a constant or a
// dictionary, where a few stored bytes can stand for any amount. A batch is a
// few megabytes unless one row is larger.
const maxRepeatedBytes = 2 << 30

var errHugeRow = fault.Unsupportedf("a row of over 2 GiB of repeated values")

// read returns the bytes [from, to) of the buffer, in scratch if they fit.
func (b Buffer) read(scratch []byte, from, to int64) ([]byte, error) {
	if from < 0 || to < from || to > b.Size {
		return nil, fault.Corruptf("bytes %d to %d of a buffer of %d", from, to, b.Size)
	}
	out, _ := extend(scratch[:0], int(to-from))
	if len(out) == 0 {
		return out, nil
	}
	n, err := b.File.ReadAt(out, b.Offset+from)
	switch {
	case n == len(out):
		return out, nil
	case err == io.EOF: // Only a bare EOF is the file's end; a wrapped one is a broken connection.
		return nil, fault.Corruptf("the file ends before byte %d", b.Offset+to)
	case err == nil:
		err = io.ErrNoProgress
	}
	return nil, fmt.Errorf("reading %d bytes at %d: %w", len(out), b.Offset+from, err)
}

// Page reads one page. It is not safe for concurrent use.
type Page struct {
	layout
	defs    defTable
	topNull uint16
	// valueless is set for a page that holds only nulls and empty lists.
	valueless bool
}

// layout is what differs between mini-block, full-zip and constant pages.
type layout interface {
	// Read appends the rows [from, to) of the page, which must not be empty.
	Read(dst *Batch, from, to int64) error
	// RowBytes estimates the decoded size of a row, erring high.
	RowBytes() int64
	// Unload drops the memory that reading has gathered.
	Unload()
}

// pageInfo is what every layout knows.
type pageInfo struct {
	shape   *Shape
	rows    int64
	buffers []Buffer
	defs    defTable
}

// maxEntries keeps every product of a count and a size inside an int64.
const maxEntries = 1 << 32

// OpenPage checks a page's description against the column's shape, and reads nothing.
func OpenPage(description *pb.PageLayout, s *Shape, rows int64, buffers []Buffer) (*Page, error) {
	var layers []pb.Layer
	var open func(pageInfo) (layout, error)
	page := &Page{topNull: NullAt(len(s.Layers) - 1)}
	switch d := description.GetLayout().(type) {
	case *pb.PageLayout_MiniBlock:
		layers = d.MiniBlock.GetLayers()
		open = func(info pageInfo) (layout, error) { return openMiniBlock(info, d.MiniBlock) }
	case *pb.PageLayout_FullZip:
		layers = d.FullZip.GetLayers()
		open = func(info pageInfo) (layout, error) { return openFullZip(info, d.FullZip) }
	case *pb.PageLayout_Constant:
		layers, page.valueless = d.Constant.GetLayers(), !hasConstant(d.Constant, buffers)
		if s.Members != nil && !page.valueless {
			return nil, fault.Unsupportedf("a constant packed struct")
		}
		open = func(info pageInfo) (layout, error) { return openConstant(info, d.Constant) }
	case *pb.PageLayout_Blob:
		layers = d.Blob.GetLayers()
		open = func(info pageInfo) (layout, error) { return openOldBlobs(info, d.Blob) }
	case *pb.PageLayout_Sparse:
		return nil, fault.Unsupportedf("the sparse layout")
	default:
		return nil, fault.Unsupportedf("an unknown page layout")
	}
	if rows <= 0 || rows > maxEntries {
		return nil, fault.Corruptf("a page of %d rows", rows)
	}
	var err error
	if page.defs, err = newDefTable(s, layers); err != nil {
		return nil, err
	}
	if page.layout, err = open(pageInfo{s, rows, buffers, page.defs}); err != nil {
		return nil, err
	}
	return page, nil
}

// NoNullRows reports whether the description rules out a null row.
func (p *Page) NoNullRows() bool { return !p.mayBeNull() }

// OnlyNullRows reports whether the description rules out any other row.
func (p *Page) OnlyNullRows() bool { return p.valueless && len(p.defs) == 2 && p.mayBeNull() }

func (p *Page) mayBeNull() bool { return slices.Contains(p.defs, p.topNull) }

// rowBytes spreads entries of a fixed size, and further bytes, over the rows.
func (p *pageInfo) rowBytes(entries, bytesEach, further int64) int64 {
	const levelsAndOffset = 12
	if p.shape.Kind == Variable || len(p.shape.Layers) > 1 {
		bytesEach += levelsAndOffset
	}
	return max(1, int64(min((float64(entries)*float64(bytesEach)+float64(further))/float64(p.rows)+0.999, 1<<50)))
}

// EncodedPage is a page that is ready to be written.
type EncodedPage struct {
	Layout  *pb.PageLayout
	Buffers [][]byte
	Rows    int64
}

// Encoder turns batches into pages, reusing its memory.
type Encoder struct {
	// LargeChunks selects the mini-block framing of 2.2.
	LargeChunks bool
	data        []byte
}

// Values of this size and more are zipped, so that one can be read alone.
const minZippedBytes = 256

var errChunkOverflow = errors.New("a mini-block chunk overflows")

// Encode passes b to emit as one page, or rarely several. A page's buffers
// are valid only during the call.
func (e *Encoder) Encode(s *Shape, b *Batch, emit func(EncodedPage) error) error {
	if b.Entries >= maxEntries {
		return fault.Unsupportedf("a row of about %d list items", b.Entries)
	}
	rows := int64(b.Entries)
	if len(b.Rep) > 0 {
		rows = countRows(b.Rep, s.rowLevel())
	}
	page, err := e.encodePage(s, b)
	if err == nil {
		page.Rows = rows
		return emit(page)
	}
	if rows == 1 {
		return fault.Unsupportedf("a row whose null or empty lists fit no layout that every Lance reads")
	}
	middle := skipRows(b.Rep, s.rowLevel(), 0, rows/2)
	for _, half := range [][2]int{{0, middle}, {middle, b.Entries}} {
		var part Batch
		part.appendLevels(b, half[0], half[1])
		part.appendRange(s, &b.Values, s.valuesIn(b, 0, half[0]), s.valuesIn(b, 0, half[1]))
		if err := e.Encode(s, &part, emit); err != nil {
			return err
		}
	}
	return nil
}

// encodePage fails only for lists that overflow a chunk and cannot be zipped.
func (e *Encoder) encodePage(s *Shape, b *Batch) (EncodedPage, error) {
	levels := numberLevels(s, b)
	if len(b.Def) == b.Entries && !slices.Contains(b.Def, Valid) {
		return encodeValueless(s, b, levels), nil
	}
	zippable := s.Kind != Bool && s.KeyBytes == 0 && !levels.misreadWhenZipped(s)
	if s.Members != nil && !zippable {
		return EncodedPage{}, errChunkOverflow // no mini-block holds one
	}
	if s.Members != nil {
		return e.encodeFullZip(s, b, levels), nil
	}
	if !zippable || longestValue(s, &b.Values) < minZippedBytes {
		page, err := e.encodeMiniBlock(s, b, levels)
		if err == nil || !zippable {
			return page, err
		}
	}
	return e.encodeFullZip(s, b, levels), nil
}

func longestValue(s *Shape, v *Values) int64 {
	longest, start := int64(s.ValueBytes()), int64(0)
	for _, end := range v.Ends {
		longest, start = max(longest, end-start), end
	}
	return longest
}
