package encoding

import (
	"bytes"
	"errors"
	"slices"
	"sync/atomic"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
)

// EncodedPage is a page that is ready to be written.
type EncodedPage struct {
	Layout  *pb.PageLayout
	Buffers [][]byte
	Rows    int64
}

// Encoder turns batches into pages, reusing its memory. It picks the layout
// and codec of each page from those that Lance itself writes in that version.
type Encoder struct {
	// Is22 allows what format 2.2 added, and selects its mini-block framing.
	Is22 bool
	// History belongs to the column.
	History *History

	data       []byte
	compressed Values
	distinct   distinctValues
}

// History lets the pages of a column share an FSST table, as training one costs
// as much as compressing a small page. It is safe for concurrent use.
type History struct {
	trained atomic.Pointer[trainedTable]
	pages   atomic.Int64
	// NoDictionaries, FSST's included, is set before the first page.
	NoDictionaries bool
}

type trainedTable struct {
	*fsstEncoder
	ratio float64
}

const (
	// Values of this size and more are zipped, so that one can be read alone.
	minZippedBytes = 256
	// Beyond this, zstd on each value beats FSST.
	maxFSSTValueBytes = 32 << 10
	// Lists too sparse for a chunk make smaller pages down to this size, and then are zipped.
	leastSplitRows   = 16 << 10
	minFSSTPageBytes = 16 << 10
	// worthwhile is the most of its plain size that a compressed page may take.
	worthwhile = 0.9
)

var errChunkOverflow = errors.New("a mini-block chunk overflows")

// Encode makes one page of b, or rarely several. Their buffers are valid until
// e or b is used again.
func (e *Encoder) Encode(s *Shape, b *Batch) ([]EncodedPage, error) {
	if b.Entries >= maxEntries {
		return nil, fault.Unsupportedf("a row of about %d list items", b.Entries)
	}
	rows := int64(b.Entries)
	if len(b.Rep) > 0 {
		rows = countRows(b.Rep, s.rowLevel())
	}
	page, err := e.encodePage(s, b, rows)
	if err == nil {
		page.Rows = rows
		return []EncodedPage{page}, nil
	}
	if rows == 1 {
		return nil, fault.Unsupportedf("a row whose null or empty lists fit no layout that every Lance reads")
	}
	var pages []EncodedPage
	middle := skipRows(b.Rep, s.rowLevel(), 0, rows/2)
	for _, half := range [][2]int{{0, middle}, {middle, b.Entries}} {
		var part Batch
		part.appendLevels(b, half[0], half[1])
		part.appendRange(s, &b.Values, s.valuesIn(b, 0, half[0]), s.valuesIn(b, 0, half[1]))
		more, err := (&Encoder{Is22: e.Is22, History: e.History}).Encode(s, &part)
		if err != nil {
			return nil, err
		}
		pages = append(pages, more...)
	}
	return pages, nil
}

// storedValues are a page's values on their way into a layout.
type storedValues struct {
	*Values
	shape *Shape
	// wrap, if set, names the compression that each string has had.
	wrap func(strings *pb.Codec) *pb.Codec
	// items is the dictionary, if the values are indices.
	items *Values
}

func (v storedValues) stringCodec() *pb.Codec {
	if v.wrap == nil {
		return variableCodec(v.shape)
	}
	return v.wrap(variableCodec(v.shape))
}

// encodePage fails only for lists that overflow a chunk. Fewer rows may fit.
func (e *Encoder) encodePage(s *Shape, b *Batch, rows int64) (EncodedPage, error) {
	levels, plain := numberLevels(s, b), storedValues{Values: &b.Values, shape: s}
	if len(b.Def) == b.Entries && !slices.Contains(b.Def, Valid) {
		return e.encodeValueless(s, b, levels), nil
	}
	zippable := s.Kind != Bool && s.KeyBytes == 0 && !levels.misreadWhenZipped(s)
	switch {
	case s.Members != nil && !zippable:
		return EncodedPage{}, errChunkOverflow // no mini-block holds one
	case s.Members != nil:
		return e.encodeFullZip(b, plain, levels), nil
	case s.KeyBytes > 0:
		indexed, _ := e.distinct.index(s, &b.Values, s.KeyBytes, anySize)
		return e.encodeMiniBlock(s, b, indexed, levels)
	case e.Is22 && len(s.Layers) == 1 && len(s.Dims) == 0 && levels.maxDef == 0 && isConstant(s, &b.Values):
		return encodeConstant(s, b.At(s, 0), levels), nil
	}

	table, size := e.chooseFSST(s, &b.Values)
	if indexed, ok := e.chooseDictionary(s, &b.Values, size, table != nil); ok {
		if page, err := e.encodeMiniBlock(s, b, indexed, levels); err == nil {
			return page, nil
		}
	}
	stored, longest := plain, longestValue(s, &b.Values)
	switch {
	case s.Kind == Variable && longest > maxFSSTValueBytes && zippable:
		if compressEach(&e.compressed, &b.Values) {
			stored.Values, stored.wrap = &e.compressed, zstdCodec
		}
	case table != nil:
		// The table was chosen on a sample, so check that the whole page shrinks.
		if table.compress(&e.compressed, &b.Values); len(e.compressed.Data) < len(b.Data) {
			stored.Values, stored.wrap = &e.compressed, table.codec
		}
	}
	if !zippable || longest < minZippedBytes {
		page, err := e.encodeMiniBlock(s, b, stored, levels)
		if err == nil || !zippable || rows > leastSplitRows {
			return page, err
		}
	}
	return e.encodeFullZip(b, stored, levels), nil
}

func (e *Encoder) skipsDictionaries() bool { return e.History != nil && e.History.NoDictionaries }

// chooseFSST returns a table if one pays, and about how many bytes the values
// take without a dictionary.
func (e *Encoder) chooseFSST(s *Shape, v *Values) (_ *fsstEncoder, size int) {
	if size = len(v.Data) + len(v.Ends)*s.OffsetBytes; s.Kind != Variable || len(v.Data) < minFSSTPageBytes || e.skipsDictionaries() {
		return nil, size
	}
	// A table is retrained when its ratio gets worse. A bad ratio may never do that, so age counts too.
	const mostPages, tolerated = 32, 1.1
	probe, known := sampleText(v, fsstProbeBytes), e.History.trained.Load()
	if isNoise(probe) {
		return nil, size
	}
	var ratio float64
	if known != nil {
		ratio = known.ratioOn(probe)
	}
	if e.History.pages.Add(1)%mostPages == 0 || known == nil || ratio > tolerated*known.ratio {
		table := trainFSST(sampleText(v, fsstSampleBytes))
		ratio = table.ratioOn(probe)
		known = &trainedTable{table, ratio}
		e.History.trained.Store(known)
	}
	compressed := ratio*float64(len(v.Data)) + fsstTableBytes
	if compressed > worthwhile*float64(len(v.Data)) {
		return nil, size
	}
	return known.fsstEncoder, size - len(v.Data) + int(compressed)
}

// chooseDictionary indexes the values if that takes well under size bytes. A
// reader must load the whole dictionary to take one row, so one with many items
// has to beat FSST by far.
func (e *Encoder) chooseDictionary(s *Shape, v *Values, size int, hasFSST bool) (storedValues, bool) {
	const indexBytes, leastValues, fewItems = 4, 64, 2048
	switch {
	case v.Len < leastValues, e.skipsDictionaries():
		return storedValues{}, false
	case hasFSST:
		size = min(size*5/8, max(size/4, dictionaryBytes(s, v.Len, fewItems, len(v.Data)/v.Len)))
	case s.Kind == Variable:
		size = size * 5 / 8
	case s.Kind == Fixed && len(s.Dims) == 0 && s.ItemBytes >= 16:
		size = size * 3 / 4
	case s.holdsWords() && s.ItemBytes == 8 && e.Is22:
		size = v.Len * bitWidth(v.Data[:min(v.Len, groupLen)*8], 8) / 8 * 3 / 4
	default:
		return storedValues{}, false
	}
	if !e.distinct.mayFit(s, v, size) {
		return storedValues{}, false
	}
	return e.distinct.index(s, v, indexBytes, size)
}

func isConstant(s *Shape, v *Values) bool {
	size := len(v.At(s, 0))
	if len(v.Data) != size*v.Len || !bytes.Equal(v.Data[size:], v.Data[:len(v.Data)-size]) {
		return false
	}
	return s.Kind != Variable || longestValue(s, v) == int64(size)
}

func longestValue(s *Shape, v *Values) int64 {
	longest, start := int64(s.ValueBytes()), int64(0)
	for _, end := range v.Ends {
		longest, start = max(longest, end-start), end
	}
	return longest
}
