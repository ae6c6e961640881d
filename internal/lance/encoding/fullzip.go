package encoding

import (
	"math"
	"math/bits"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
)

// A full-zip page stores each entry in one piece, so that a row is one read.
//
//	buffers:       entries, [row offsets]
//	fixed entry:   | control word | value |           a null value keeps its bytes
//	string entry:  | control word | length | bytes |  a null has only the word
//	control word:  rep << def bits | def              0, 1, 2 or 4 bytes
//
// A null or empty list has only the word. Pages with lists or strings have
// rows+1 offsets, whose width follows from the size of their buffer.
type fullZipPage struct {
	pageInfo
	entries      int64
	defBits      uint32
	controlBytes int
	offsetBytes  int // 0 without row offsets

	flat       *flat // nil for strings
	valueBytes int

	lengthBytes int
	expand      expander
	expansion   int64
	compressed  bool

	scratch []byte
	parts   [][]byte
}

func controlWordBytes(levelBits int) int {
	if levelBits > 16 {
		return 4
	}
	return ceilDiv(levelBits, 8)
}

func openFullZip(info pageInfo, d *pb.FullZipLayout) (layout, error) {
	lists := info.shape.rowLevel() > 0
	if d.GetBitsRep() > 16 || d.GetBitsDef() > 16 || lists != (d.GetBitsRep() > 0) || len(info.buffers) == 0 {
		return nil, fault.Corruptf("the levels of a full-zip page do not match its field")
	}
	p := &fullZipPage{
		pageInfo: info, entries: int64(d.GetItems()), defBits: d.GetBitsDef(),
		controlBytes: controlWordBytes(int(d.GetBitsRep() + d.GetBitsDef())),
	}
	open := p.openFixed
	if info.shape.Kind == Variable {
		open = p.openStrings
	}
	if err := open(d); err != nil {
		return nil, err
	}
	if !lists && p.flat != nil {
		if p.buffers[0].Size != p.rows*int64(p.controlBytes+p.valueBytes) {
			return nil, fault.Corruptf("%d values of %d bytes in %d", p.rows, p.valueBytes, p.buffers[0].Size)
		}
		return p, nil
	}
	if len(p.buffers) == 2 && p.buffers[1].Size%(p.rows+1) == 0 {
		p.offsetBytes = int(p.buffers[1].Size / (p.rows + 1))
	}
	if !isWordSize(p.offsetBytes) {
		return nil, fault.Corruptf("a full-zip page lacks the offsets of its %d rows", p.rows)
	}
	return p, nil
}

func (p *fullZipPage) openFixed(d *pb.FullZipLayout) (err error) {
	if p.flat, err = parseFlat(d.GetValues(), p.shape); err != nil {
		return err
	}
	p.valueBytes = p.flat.valueBytes()
	if p.flat.itemBits == 1 && (p.shape.ValueBytes()%8 != 0 || len(p.flat.nullable) > 0) {
		return fault.Unsupportedf("zipped booleans that are nullable items or do not fill their bytes")
	}
	if int64(d.GetBitsPerValue()) != 8*int64(p.valueBytes) {
		return fault.Corruptf("zipped values of %d bits, not %d", d.GetBitsPerValue(), 8*p.valueBytes)
	}
	return nil
}

func (p *fullZipPage) openStrings(d *pb.FullZipLayout) (err error) {
	codec := d.GetValues()
	p.compressed = codec.GetGeneral() != nil
	if packed := codec.GetVariablePackedStruct(); packed != nil && p.shape.Members != nil {
		p.expansion, p.compressed = 1, true
		p.expand, err = newPackedExpander(packed, p.shape)
	} else {
		p.expand, p.expansion, err = newStringExpander(codec, p.shape)
	}
	if err != nil {
		return err
	}
	if d.GetBitsPerOffset() != 32 && d.GetBitsPerOffset() != 64 {
		return fault.Corruptf("string lengths of %d bits", d.GetBitsPerOffset())
	}
	p.lengthBytes = int(d.GetBitsPerOffset() / 8)
	return nil
}

// newStringExpander decodes strings that are stored one by one.
func newStringExpander(codec *pb.Codec, s *Shape) (expand expander, expansion int64, err error) {
	expansion, expand = 1, func(dst, src []byte) ([]byte, error) { return append(dst, src...), nil }
	switch kind := codec.GetKind().(type) {
	case *pb.Codec_Fsst_:
		table, err := parseFSST(kind.Fsst.GetSymbolTable())
		if err != nil {
			return nil, 0, err
		}
		codec, expand, expansion = kind.Fsst.GetValues(), table.expand, int64(table.expansion())
	case *pb.Codec_General_:
		if expand, err = newDecompressor(kind.General.GetCompression()); err != nil {
			return nil, 0, err
		}
		codec, expansion = kind.General.GetValues(), highRatio
	}
	_, err = offsetSize(codec, s)
	return expand, expansion, err
}

// rowOffset returns where a row begins among the entries.
func (p *fullZipPage) rowOffset(row int64) (int64, error) {
	if p.offsetBytes == 0 {
		return row * int64(p.controlBytes+p.valueBytes), nil
	}
	size := int64(p.offsetBytes)
	src, err := p.buffers[1].read(nil, row*size, (row+1)*size)
	if err != nil {
		return 0, err
	}
	return int64(uintAt(src, p.offsetBytes, 0)), nil
}

func (p *fullZipPage) Read(dst *Batch, from, to int64) error {
	start, err := p.rowOffset(from)
	if err != nil {
		return err
	}
	end, err := p.rowOffset(to)
	if err != nil {
		return err
	}
	if p.scratch, err = p.buffers[0].read(p.scratch, start, end); err != nil {
		return err
	}
	if p.flat != nil && p.controlBytes == 0 && p.flat.buffers() == 1 {
		dst.Entries += int(to - from)
		return p.flat.decode(&dst.Values, [][]byte{p.scratch}, int(to-from))
	}
	rows, err := p.unzip(dst, p.scratch)
	if err == nil && rows != to-from {
		err = fault.Corruptf("the bytes of %d zipped rows hold %d", to-from, rows)
	}
	return err
}

func (p *fullZipPage) unzip(dst *Batch, src []byte) (rows int64, err error) {
	rowLevel, maxWithSlot := uint64(p.shape.rowLevel()), p.shape.MaxDefReaching(0)
	for len(src) > 0 {
		if len(src) < p.controlBytes {
			return 0, fault.Corruptf("a control word is cut short")
		}
		control := uintAt(src, p.controlBytes, 0)
		src = src[p.controlBytes:]
		rep, level := control>>p.defBits, control&(1<<p.defBits-1)
		if rep == rowLevel {
			rows++
		}
		if rep > rowLevel || rows == 0 || level >= uint64(len(p.defs)) {
			return 0, fault.Corruptf("control word %#x is out of place", control)
		}
		def := p.defs[level]
		dst.AppendEntries(1, def, uint16(rep), 0)
		switch {
		case def > maxWithSlot:
		case p.flat != nil:
			src, err = p.unzipFixed(&dst.Values, src)
		case def == Valid:
			src, err = p.unzipString(&dst.Values, src)
		default:
			dst.endValue()
		}
		if err != nil {
			return 0, err
		}
	}
	return rows, nil
}

func (p *fullZipPage) unzipFixed(dst *Values, src []byte) (rest []byte, err error) {
	if len(src) < p.valueBytes {
		return nil, fault.Corruptf("a zipped value is cut short")
	}
	p.parts = p.parts[:0]
	for i := range p.flat.buffers() {
		size := p.flat.bufferBytes(i, 1)
		p.parts, src = append(p.parts, src[:size]), src[size:]
	}
	return src, p.flat.decode(dst, p.parts, 1)
}

func (p *fullZipPage) unzipString(dst *Values, src []byte) (rest []byte, err error) {
	if len(src) < p.lengthBytes || uintAt(src, p.lengthBytes, 0) > uint64(len(src)-p.lengthBytes) {
		return nil, fault.Corruptf("a zipped string is cut short")
	}
	end := p.lengthBytes + int(uintAt(src, p.lengthBytes, 0))
	if dst.Data, err = p.expand(dst.Data, src[p.lengthBytes:end]); err != nil {
		return nil, err
	}
	dst.endValue()
	return src[end:], nil
}

func (p *fullZipPage) RowBytes() int64 {
	if p.flat != nil {
		return p.rowBytes(p.entries, int64(p.shape.ValueBytes()), 0)
	}
	estimate := p.rowBytes(p.entries, 0, p.buffers[0].Size*p.expansion)
	if p.compressed {
		// No ratio bounds compression usefully, so look at a few rows too.
		const samples = 8
		defer p.Unload()
		var sample Batch
		for row := int64(0); row < p.rows; row += p.rows/samples + 1 {
			if sample.Reset(); p.Read(&sample, row, row+1) != nil {
				break // The read that needs this row reports the error.
			}
			estimate = max(estimate, int64(sample.Bytes()))
		}
	}
	return estimate
}

func (p *fullZipPage) Unload() { p.scratch, p.parts = nil, nil }

func (e *Encoder) encodeFullZip(b *Batch, stored storedValues, levels pageLevels) EncodedPage {
	s := stored.shape
	rowLevel, maxWithSlot := s.rowLevel(), s.MaxDefReaching(0)
	repBits, defBits := bits.Len16(rowLevel), bits.Len16(levels.maxDef)
	d := &pb.FullZipLayout{
		BitsRep: uint32(repBits), BitsDef: uint32(defBits), Layers: levels.layers,
		Items: uint32(b.Entries), VisibleItems: uint32(b.Len),
	}
	var f *flat
	if s.Kind == Variable {
		d.Values, d.Width = stored.stringCodec(), &pb.FullZipLayout_BitsPerOffset{BitsPerOffset: uint32(8 * s.OffsetBytes)}
		if s.Members != nil {
			d.Values = packedCodec(s)
		}
	} else {
		f = chooseFlat(s, &b.Values)
		d.Values, d.Width = f.codec(), &pb.FullZipLayout_BitsPerValue{BitsPerValue: uint32(8 * f.valueBytes())}
	}

	var rowStarts []int
	data, value, indexed := e.data[:0], 0, f == nil || repBits > 0
	for i := range b.Entries {
		var control uint64
		if repBits > 0 {
			control = uint64(b.Rep[i]) << defBits
		}
		if defBits > 0 {
			control |= uint64(levels.def[i])
		}
		if indexed && (repBits == 0 || b.Rep[i] == rowLevel) {
			rowStarts = append(rowStarts, len(data))
		}
		data = appendUint(data, controlWordBytes(repBits+defBits), control)
		switch def := b.DefAt(i); {
		case def > maxWithSlot:
			continue
		case f != nil:
			for buffer := range f.buffers() {
				data = f.appendBuffer(data, &b.Values, buffer, value, value+1)
			}
		case def == Valid:
			text := stored.bytesAt(value)
			data = append(appendUint(data, s.OffsetBytes, uint64(len(text))), text...)
		}
		value++
	}
	e.data = data
	page := EncodedPage{Layout: &pb.PageLayout{Layout: &pb.PageLayout_FullZip{FullZip: d}}, Buffers: [][]byte{data}}
	if indexed {
		page.Buffers = append(page.Buffers, encodeRowOffsets(append(rowStarts, len(data))))
	}
	return page
}

func encodeRowOffsets(offsets []int) (dst []byte) {
	size := 4
	if offsets[len(offsets)-1] > math.MaxUint32 {
		size = 8
	}
	for _, offset := range offsets {
		dst = appendUint(dst, size, uint64(offset))
	}
	return dst
}
