package encoding

import (
	"slices"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
)

// A constant page has at most one value, in its description or in a buffer:
//
//	buffers:  [value]  [repetition levels, definition levels]
//	value:    | count: u32 | sizes: u32 each | the Arrow buffers of one element |
//
// Either level buffer may be empty. Levels are plain u16 unless the
// description names a codec. They have no index, so they are decoded whole.
type constantPage struct {
	pageInfo
	description *pb.ConstantLayout
	hasValue    bool
	rep, def    constantLevels
	loaded      *constantState
}

type constantLevels struct {
	buffer Buffer
	decode levelDecoder
	count  int // 0 if there are none
}

type constantState struct {
	value  Values
	levels Batch
	// Row row begins at entry, so that a sequential read need not search.
	row   int64
	entry int
}

func hasConstant(d *pb.ConstantLayout, buffers []Buffer) bool {
	return d.InlineValue != nil || len(buffers)%2 == 1
}

func openConstant(info pageInfo, d *pb.ConstantLayout) (layout, error) {
	p := &constantPage{pageInfo: info, description: d, hasValue: hasConstant(d, info.buffers)}
	n := len(info.buffers)
	if n > 3 || (d.InlineValue != nil && n%2 == 1) {
		return nil, fault.Corruptf("a constant page with %d buffers", n)
	}
	if n >= 2 {
		var err error
		if p.rep, err = openConstantLevels(info.buffers[n-2], d.GetRep(), d.GetRepValues()); err != nil {
			return nil, err
		}
		if p.def, err = openConstantLevels(info.buffers[n-1], d.GetDef(), d.GetDefValues()); err != nil {
			return nil, err
		}
	}
	switch {
	case (p.rep.count > 0) != (info.shape.rowLevel() > 0), p.def.count > 0 && int64(p.def.count) != p.entries():
		return nil, fault.Corruptf("a constant page of %d rows with %d and %d levels", p.rows, p.rep.count, p.def.count)
	case !p.hasValue && (len(p.defs) == 1 || (p.def.count == 0 && len(p.shape.Layers) > 1)):
		return nil, fault.Corruptf("a constant page has neither a value nor nulls")
	case p.hasValue && (len(p.shape.Dims) > 0 || p.shape.Kind == Null):
		return nil, fault.Unsupportedf("a constant that is not a scalar")
	}
	return p, nil
}

func openConstantLevels(buffer Buffer, codec *pb.Codec, count uint64) (constantLevels, error) {
	if codec == nil {
		codec, count = flatCodec(16), uint64(buffer.Size+1)/2
	}
	if count > maxEntries || !plausibleCount(count, buffer.Size) {
		return constantLevels{}, fault.Corruptf("%d levels in %d bytes", count, buffer.Size)
	}
	decode, err := newLevelDecoder(codec)
	return constantLevels{buffer, decode, int(count)}, err
}

func (l constantLevels) load() ([]uint16, error) {
	if l.count == 0 {
		return nil, nil
	}
	src, err := l.buffer.ReadAll()
	if err != nil {
		return nil, err
	}
	return l.decode(nil, src, l.count)
}

func (p *constantPage) entries() int64 {
	if p.rep.count > 0 {
		return int64(p.rep.count)
	}
	return p.rows
}

func (p *constantPage) load() (err error) {
	state := &constantState{}
	if state.levels.Rep, err = p.rep.load(); err != nil {
		return err
	}
	if state.levels.Def, err = p.def.load(); err != nil {
		return err
	}
	if err := p.defs.translate(state.levels.Def); err != nil {
		return err
	}
	if rep, row := state.levels.Rep, p.shape.rowLevel(); row > 0 && (rep[0] != row || countRows(rep, row) != p.rows) {
		return fault.Corruptf("the levels of a constant page do not make %d rows", p.rows)
	}
	if p.hasValue {
		if state.value.Data, err = p.loadValue(); err != nil {
			return err
		}
		state.value.endValue()
	} else if slices.Contains(state.levels.Def, Valid) {
		return fault.Corruptf("a page without values has a valid item")
	}
	p.loaded = state
	return nil
}

func (p *constantPage) loadValue() ([]byte, error) {
	parts := [][]byte{p.description.GetInlineValue()}
	if p.description.InlineValue == nil {
		src, err := p.buffers[0].ReadAll()
		if err != nil {
			return nil, err
		}
		parts = splitScalar(src)
	}
	switch s := p.shape; {
	case s.Kind == Variable && len(parts) == 2 && len(parts[0]) == 2*s.OffsetBytes:
		start, end := uintAt(parts[0], s.OffsetBytes, 0), uintAt(parts[0], s.OffsetBytes, 1)
		if start <= end && end <= uint64(len(parts[1])) {
			return parts[1][start:end], nil
		}
	case s.Kind == Bool && len(parts) == 1 && len(parts[0]) == 1:
		return []byte{parts[0][0] & 1}, nil
	case s.Kind == Fixed && len(parts) == 1 && len(parts[0]) == s.ItemBytes:
		return parts[0], nil
	}
	return nil, fault.Corruptf("a constant does not fit the column's type")
}

// splitScalar returns the Arrow buffers of a value, or nil if it is malformed.
func splitScalar(src []byte) (parts [][]byte) {
	if len(src) < 4 || le.Uint32(src) > 2 || len(src) < 4+4*int(le.Uint32(src)) {
		return nil
	}
	count := int(le.Uint32(src))
	rest := src[4+4*count:]
	for i := range count {
		size := uintAt(src, 4, 1+i)
		if size > uint64(len(rest)) {
			return nil
		}
		parts, rest = append(parts, rest[:size]), rest[size:]
	}
	return parts
}

func (p *constantPage) Read(dst *Batch, from, to int64) error {
	if p.loaded == nil {
		if err := p.load(); err != nil {
			return err
		}
	}
	state := p.loaded
	first, end := int(from), int(to)
	if rep, row := state.levels.Rep, p.shape.rowLevel(); row > 0 {
		if from < state.row {
			state.row, state.entry = 0, 0
		}
		first = skipRows(rep, row, state.entry, from-state.row)
		end = skipRows(rep, row, first, to-from)
		state.row, state.entry = to, end
	}
	if !p.hasValue && p.def.count == 0 {
		dst.AppendEntries(end-first, NullAt(0), 0, 0)
	} else {
		dst.appendLevels(&state.levels, first, end)
	}
	values := p.shape.valuesIn(&state.levels, first, end)
	if values*max(p.shape.ValueBytes(), len(state.value.Data)) > maxRepeatedBytes {
		return errHugeRow
	}
	if !p.hasValue {
		dst.AppendBlanks(p.shape, values)
		return nil
	}
	for range values {
		dst.Data = append(dst.Data, state.value.Data...)
		if p.shape.Kind == Variable {
			dst.Ends = append(dst.Ends, int64(len(dst.Data)))
		}
	}
	dst.Len += values
	return nil
}

func (p *constantPage) RowBytes() int64 {
	size := int64(p.shape.ValueBytes())
	if len(p.buffers)%2 == 1 {
		size = p.buffers[0].Size
	}
	return p.rowBytes(p.entries(), size, 0)
}

func (p *constantPage) Unload() { p.loaded = nil }

// encodeValueless encodes a page of nothing but nulls and empty lists.
func (e *Encoder) encodeValueless(s *Shape, b *Batch, levels pageLevels) EncodedPage {
	d := &pb.ConstantLayout{Layers: levels.layers}
	page := EncodedPage{Layout: &pb.PageLayout{Layout: &pb.PageLayout_Constant{Constant: d}}}
	if len(s.Layers) == 1 {
		return page
	}
	page.Buffers = [][]byte{bytesOf(b.Rep), bytesOf(levels.def)}
	if !e.Is22 || b.Entries < groupLen {
		return page
	}
	def := e.newLevelStream(levels.def, levels.maxDef)
	d.Def, d.DefValues, page.Buffers[1] = def.codec(), uint64(b.Entries), def.appendBlock(nil, 0, b.Entries)
	if len(b.Rep) > 0 {
		rep := e.newLevelStream(b.Rep, s.rowLevel())
		d.Rep, d.RepValues, page.Buffers[0] = rep.codec(), uint64(b.Entries), rep.appendBlock(nil, 0, b.Entries)
	}
	return page
}

// encodeConstant encodes a page of scalars that all are value.
func encodeConstant(s *Shape, value []byte, levels pageLevels) EncodedPage {
	const maxInlineBytes = 32
	d := &pb.ConstantLayout{Layers: levels.layers}
	page := EncodedPage{Layout: &pb.PageLayout{Layout: &pb.PageLayout_Constant{Constant: d}}}
	if s.Kind != Variable && len(value) <= maxInlineBytes {
		d.InlineValue = value
		return page
	}
	parts := [][]byte{value}
	if s.Kind == Variable {
		parts = [][]byte{appendUint(make([]byte, s.OffsetBytes), s.OffsetBytes, uint64(len(value))), value}
	}
	scalar := le.AppendUint32(nil, uint32(len(parts)))
	for _, part := range parts {
		scalar = le.AppendUint32(scalar, uint32(len(part)))
	}
	page.Buffers = [][]byte{append(scalar, slices.Concat(parts...)...)}
	return page
}
