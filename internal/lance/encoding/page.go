package encoding

import (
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
