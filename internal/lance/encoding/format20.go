package encoding

import (
	"bytes"
	"slices"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
)

// A page of format 2.0 holds one field of the schema, not a leaf with its
// ancestors, as a tree of encodings over plain buffers:
//
//	nullable:    a validity bit a value, and the values; or no nulls; or only nulls
//	strings:     a u64 end for each, and the bytes; a null adds an adjustment to its end
//	list:        ends like a string's, counted in items, which are the next column
//	dictionary:  indices and items; for plain strings, 0 is null and k is item k-1

// run is some consecutive values of a page.
type run struct {
	Values
	nulls []byte // 1 for each null value; nil without any
}

type runReader func(from, to int64) (run, error)

// arrayPage opens the encodings of a 2.0 page. It caches whole buffers and
// dictionaries until Unload.
type arrayPage struct {
	pageInfo
	read      runReader
	mayBeNull bool
	expansion int64
	kept      map[*pb.ArrayEncoding]run
}

// ListShape is that of a list's own column, whose values are where its items
// start and end in the next column, a u64 each.
var ListShape = &Shape{Kind: Fixed, ItemBytes: 16, Layers: []Layer{{Nullable: true}}}

// OpenArrayPage is OpenPage for format 2.0, where a shape has one layer. A list's
// page needs the number of items on the pages before it.
func OpenArrayPage(e *pb.ArrayEncoding, s *Shape, rows int64, buffers []Buffer, earlierItems uint64) (*Page, error) {
	if rows <= 0 || rows > maxEntries {
		return nil, fault.Corruptf("a page of %d rows", rows)
	}
	if s.Blob {
		pairs, err := OpenArrayPage(e, pairShape, rows, buffers, 0)
		blobs := &oldBlobPage{Page: pairs, defOf: func(position uint64) (uint16, bool) { return NullAt(0), position == 1 }}
		return &Page{layout: blobs, defs: defTable{Valid, NullAt(0)}, topNull: NullAt(0)}, err
	}
	p := &arrayPage{pageInfo: pageInfo{shape: s, rows: rows, buffers: buffers}, expansion: 1}
	var err error
	if s == ListShape {
		p.read, err = p.openList(e.GetList(), earlierItems)
	} else {
		p.read, err = p.open(e, s, rows)
	}
	page := &Page{layout: p, defs: defTable{Valid}, topNull: NullAt(0), valueless: e.GetNullable().GetAll() != nil}
	if p.mayBeNull {
		page.defs = append(page.defs, NullAt(0))
	}
	return page, err
}

// open checks the encoding of count values of a shape.
func (p *arrayPage) open(e *pb.ArrayEncoding, s *Shape, count int64) (runReader, error) {
	switch kind := e.GetKind().(type) {
	case *pb.ArrayEncoding_Nullable_:
		return p.openNullable(kind.Nullable, s, count)
	case *pb.ArrayEncoding_Flat_:
		return p.openFlat(e, s)
	case *pb.ArrayEncoding_FixedSizeList_:
		return p.openVectors(kind.FixedSizeList, s, count)
	case *pb.ArrayEncoding_Binary_:
		return p.openStrings(kind.Binary, s, count)
	case *pb.ArrayEncoding_Fsst_:
		return p.openFSST(kind.Fsst, s, count)
	case *pb.ArrayEncoding_Dictionary_:
		return p.openDictionary(e, s, count)
	case *pb.ArrayEncoding_PackedStruct_:
		return p.openPacked(kind.PackedStruct, s)
	case nil:
		return nil, fault.Unsupportedf("an unknown encoding")
	}
	message := e.ProtoReflect()
	return nil, fault.Unsupportedf("the %s encoding in this position", message.WhichOneof(message.Descriptor().Oneofs().Get(0)).Name())
}

func (p *arrayPage) openNullable(e *pb.ArrayEncoding_Nullable, s *Shape, count int64) (runReader, error) {
	if none := e.GetNone(); none != nil {
		return p.open(none.GetValues(), s, count)
	}
	p.mayBeNull = p.mayBeNull || s == p.shape
	if e.GetAll() != nil {
		return func(from, to int64) (r run, _ error) {
			r.AppendBlanks(s, int(to-from))
			r.nulls = bytes.Repeat([]byte{1}, r.Len)
			return r, nil
		}, nil
	}
	validity, err := p.open(e.GetSome().GetValidity(), &Shape{Kind: Bool, ItemBytes: 1}, count)
	if err != nil {
		return nil, err
	}
	values, err := p.open(e.GetSome().GetValues(), s, count)
	return func(from, to int64) (run, error) {
		valid, err := validity(from, to)
		if err != nil {
			return run{}, err
		}
		r, err := values(from, to)
		r.nulls = padTo(r.nulls, valid.Len)
		for i, flag := range valid.Data {
			r.nulls[i] |= flag&1 ^ 1
		}
		return r, err
	}, err
}

func (p *arrayPage) buffer(b *pb.ArrayEncoding_Buffer) (Buffer, error) {
	if b.GetPlace() != 0 || int(b.GetIndex()) >= len(p.buffers) {
		return Buffer{}, fault.Corruptf("an encoding names a buffer that its page lacks")
	}
	return p.buffers[b.GetIndex()], nil
}

// openBytes returns a reader of byte ranges of a flat encoding's plain form.
func (p *arrayPage) openBytes(e *pb.ArrayEncoding) (func(from, to int64) ([]byte, error), error) {
	buffer, err := p.buffer(e.GetFlat().GetBuffer())
	var expand expander
	switch scheme := e.GetFlat().GetCompression().GetScheme(); scheme {
	case "", "none":
		return func(from, to int64) ([]byte, error) { return buffer.read(nil, from, to) }, err
	case "zstd":
		expand = expandZstd
	case "lz4":
		expand = expandLZ4
	default:
		return nil, fault.Unsupportedf("compression scheme %q", scheme)
	}
	p.expansion = highRatio
	return func(from, to int64) ([]byte, error) {
		whole, err := p.keep(e, func() (r run, err error) {
			if r.Data, err = buffer.ReadAll(); err == nil {
				r.Data, err = expand(nil, r.Data)
			}
			return r, err
		})
		if err != nil {
			return nil, err
		}
		return Buffer{File: bytes.NewReader(whole.Data), Size: int64(len(whole.Data))}.read(nil, from, to)
	}, err
}

func (p *arrayPage) keep(e *pb.ArrayEncoding, load func() (run, error)) (run, error) {
	if r, ok := p.kept[e]; ok {
		return r, nil
	}
	r, err := load()
	if err == nil {
		if p.kept == nil {
			p.kept = map[*pb.ArrayEncoding]run{}
		}
		p.kept[e] = r
	}
	return r, err
}

func (p *arrayPage) openFlat(e *pb.ArrayEncoding, s *Shape) (runReader, error) {
	bits, size := e.GetFlat().GetBits(), int64(s.ItemBytes)
	if len(s.Dims) > 0 || size == 0 || (s.Kind == Bool) != (bits == 1) || bits != 1 && bits != uint64(8*size) {
		return nil, fault.Corruptf("values of %d bits do not fit the column's type", bits)
	}
	read, err := p.openBytes(e)
	return func(from, to int64) (r run, err error) {
		if r.Len = int(to - from); bits != 1 {
			r.Data, err = read(from*size, to*size)
			return r, err
		}
		bitmap, err := read(from/8, (to+7)/8)
		if err == nil {
			r.Data = make([]byte, from%8+to-from)
			spreadBits(r.Data, bitmap, 0)
			r.Data = r.Data[from%8:]
		}
		return r, err
	}, err
}

func (p *arrayPage) openVectors(e *pb.ArrayEncoding_FixedSizeList, s *Shape, count int64) (runReader, error) {
	if len(s.Dims) == 0 || s.Dims[0] != int(e.GetDimension()) {
		return nil, fault.Corruptf("vectors of %d items do not fit the column's type", e.GetDimension())
	}
	dim := int64(s.Dims[0])
	items, err := p.open(e.GetItems(), &Shape{Kind: s.Kind, ItemBytes: s.ItemBytes, Dims: s.Dims[1:]}, count*dim)
	return func(from, to int64) (run, error) {
		r, err := items(from*dim, to*dim)
		return run{Values: Values{Len: int(to - from), Data: r.Data, ItemNulls: slices.Concat([][]byte{r.nulls}, r.ItemNulls)}}, err
	}, err
}

// openEnds reads the ends of strings or lists: one more than the rows, the first
// being where they start.
func (p *arrayPage) openEnds(e *pb.ArrayEncoding, adjustment uint64, count int64) (func(from, to int64) ([]int64, []byte, error), error) {
	read, err := p.open(e, wordShape(8), count)
	if err == nil && (adjustment == 0 || adjustment > 1<<62) {
		err = fault.Corruptf("a null adjustment of %d", adjustment)
	}
	return func(from, to int64) (ends []int64, nulls []byte, err error) {
		stored, err := read(max(from-1, 0), to)
		if err != nil {
			return nil, nil, err
		}
		if from == 0 {
			stored.Data = append(make([]byte, 8), stored.Data...)
		}
		ends, nulls = make([]int64, to-from+1), make([]byte, to-from+1)
		for i := range ends {
			end := uintAt(stored.Data, 8, i)
			if end >= adjustment {
				end, nulls[i] = end-adjustment, 1
			}
			if ends[i] = int64(end); end >= adjustment || i > 0 && ends[i] < ends[i-1] {
				return nil, nil, fault.Corruptf("the ends of strings or lists are out of order")
			}
		}
		return ends, nulls[1:], nil
	}, err
}

func (p *arrayPage) openStrings(e *pb.ArrayEncoding_Binary, s *Shape, count int64) (runReader, error) {
	if s.Kind != Variable || s.Members != nil || e.GetBytes().GetFlat().GetBits() != 8 {
		return nil, fault.Corruptf("byte strings do not fit the column's type")
	}
	p.mayBeNull = true
	readEnds, err := p.openEnds(e.GetEnds(), e.GetNullAdjustment(), count)
	if err != nil {
		return nil, err
	}
	readBytes, err := p.openBytes(e.GetBytes())
	return func(from, to int64) (r run, err error) {
		ends, nulls, err := readEnds(from, to)
		if err != nil {
			return r, err
		}
		r.Len, r.nulls, r.Ends = len(nulls), nulls, ends[1:]
		r.Data, err = readBytes(ends[0], ends[r.Len])
		for i := range r.Ends {
			r.Ends[i] -= ends[0]
		}
		return r, err
	}, err
}

func (p *arrayPage) openList(e *pb.ArrayEncoding_List, earlierItems uint64) (runReader, error) {
	if e == nil || e.GetItems() > 1<<48 {
		return nil, fault.Corruptf("a list's page does not hold lists")
	}
	p.mayBeNull = true
	readEnds, err := p.openEnds(e.GetEnds(), e.GetNullAdjustment(), p.rows)
	return func(from, to int64) (r run, err error) {
		ends, nulls, err := readEnds(from, to)
		if err != nil {
			return r, err
		}
		if last := uint64(ends[len(nulls)]); last > e.GetItems() || to == p.rows && last != e.GetItems() {
			return r, fault.Corruptf("lists end at item %d of %d", last, e.GetItems())
		}
		r.Len, r.nulls = len(nulls), nulls
		for i := range nulls {
			r.Data = le.AppendUint64(le.AppendUint64(r.Data, earlierItems+uint64(ends[i])), earlierItems+uint64(ends[i+1]))
		}
		return r, nil
	}, err
}

func (p *arrayPage) openFSST(e *pb.ArrayEncoding_Fsst, s *Shape, count int64) (runReader, error) {
	table, err := parseFSST(e.GetSymbolTable())
	if err != nil {
		return nil, err
	}
	p.expansion *= int64(table.expansion())
	read, err := p.openStrings(e.GetBinary().GetBinary(), s, count)
	return func(from, to int64) (run, error) {
		stored, err := read(from, to)
		r := run{nulls: stored.nulls}
		for i := 0; i < stored.Len && err == nil; i++ {
			r.Data, err = table.expand(r.Data, stored.bytesAt(i))
			r.endValue()
		}
		return r, err
	}, err
}

func (p *arrayPage) openDictionary(e *pb.ArrayEncoding, s *Shape, count int64) (runReader, error) {
	d, size, first := e.GetDictionary(), s.KeyBytes, uint64(0)
	if size == 0 {
		size, first = 1, 1
	}
	p.mayBeNull = true
	indices, err := p.open(d.GetIndices(), wordShape(size), count)
	if err != nil {
		return nil, err
	}
	itemShape, itemCount := &Shape{Kind: s.Kind, ItemBytes: s.ItemBytes}, int64(d.GetItemCount())
	if !plausibleCount(uint64(itemCount), p.storedBytes()) || len(s.Dims) > 0 || s.Members != nil {
		return nil, fault.Corruptf("a dictionary of %d items does not fit its page", itemCount)
	}
	readItems, err := p.open(d.GetItems(), itemShape, itemCount)
	p.expansion *= p.rows // any row may name the longest item
	return func(from, to int64) (r run, err error) {
		items, err := p.keep(e, func() (run, error) { return readItems(0, itemCount) })
		if err != nil {
			return r, err
		}
		stored, err := indices(from, to)
		if err != nil {
			return r, err
		}
		r.nulls = padTo(stored.nulls, stored.Len)
		for i := range stored.Len {
			switch index := uintAt(stored.Data, size, i); {
			case index < first || r.nulls[i] == 1:
				r.nulls[i] = 1
				r.AppendBlanks(s, 1)
			case index-first >= uint64(items.Len):
				return r, fault.Corruptf("index %d into a dictionary of %d items", index, items.Len)
			default:
				item := int(index - first)
				if r.appendRange(s, &items.Values, item, item+1); items.nulls != nil {
					r.nulls[i] = items.nulls[item]
				}
			}
		}
		return r, nil
	}, err
}

func (p *arrayPage) openPacked(e *pb.ArrayEncoding_PackedStruct, s *Shape) (runReader, error) {
	var bits []uint64
	for _, member := range e.GetMembers() {
		bits = append(bits, plainBits(member))
	}
	rowBytes, err := checkFixedMembers(s, bits)
	if err != nil || s.Members == nil {
		return nil, fault.Unsupportedf("a packed struct whose members hold nulls or do not fit its field")
	}
	buffer, err := p.buffer(e.GetBuffer())
	return func(from, to int64) (r run, err error) {
		src, err := buffer.read(nil, from*int64(rowBytes), to*int64(rowBytes))
		if err == nil {
			err = appendFixedRows(&r.Values, src, rowBytes, int(to-from))
		}
		return r, err
	}, err
}

// plainBits is the width of values that have no nulls and no compression, else 0.
func plainBits(e *pb.ArrayEncoding) uint64 {
	switch {
	case e.GetNullable().GetNone() != nil:
		return plainBits(e.GetNullable().GetNone().GetValues())
	case e.GetFixedSizeList() != nil:
		return uint64(e.GetFixedSizeList().GetDimension()) * plainBits(e.GetFixedSizeList().GetItems())
	case e.GetFlat().GetCompression() != nil:
		return 0
	}
	return e.GetFlat().GetBits()
}

func (p *arrayPage) Read(dst *Batch, from, to int64) error {
	r, err := p.read(from, to)
	if err != nil {
		return err
	}
	if slices.Contains(r.nulls, 1) {
		dst.Def = padTo(dst.Def, dst.Entries)
		for _, null := range r.nulls {
			dst.Def = append(dst.Def, uint16(null)*NullAt(0))
		}
	}
	dst.Entries += r.Len
	dst.appendRange(p.shape, &r.Values, 0, r.Len)
	return nil
}

func (p *arrayPage) storedBytes() (size int64) {
	for _, b := range p.buffers {
		size += b.Size
	}
	return size
}

func (p *arrayPage) RowBytes() int64 {
	if p.shape.Kind != Variable {
		return p.rowBytes(p.rows, int64(p.shape.ValueBytes()), 0)
	}
	if p.expansion < p.rows {
		return p.rowBytes(p.rows, 0, p.storedBytes()*p.expansion)
	}
	// That bound is far too high for a dictionary, so ask for its longest item.
	defer p.Unload()
	longest := int64(0)
	if first, err := p.read(0, 1); err == nil {
		longest = int64(len(first.Data))
	}
	for _, items := range p.kept {
		longest = max(longest, longestValue(p.shape, &items.Values))
	}
	return p.rowBytes(p.rows, longest, p.storedBytes()*int64(highRatio))
}

func (p *arrayPage) Unload() { p.kept = nil }
