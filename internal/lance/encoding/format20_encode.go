package encoding

import (
	"math"
	"slices"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
)

// ArrayPage is a page of format 2.0 that is ready to be written.
type ArrayPage struct {
	Encoding *pb.ArrayEncoding
	Buffers  [][]byte
}

// EncodeArray makes one page of a batch whose shape has one layer. For
// ListShape, the batch holds each list's length as a u64 instead. Only a column
// of the type string may get a dictionary unasked.
func EncodeArray(s *Shape, b *Batch, isString bool) (page ArrayPage, err error) {
	r := run{Values: b.Values, nulls: make([]byte, b.Entries)}
	for i, def := range b.Def {
		r.nulls[i] = byte(min(def, 1))
	}
	switch {
	case s == ListShape:
		ends := make([]int64, b.Entries)
		var items int64
		for i := range ends {
			items += int64(uintAt(b.Data, 8, i))
			ends[i] = items
		}
		list := &pb.ArrayEncoding_List{Ends: page.addEnds(ends, r.nulls, items+1), NullAdjustment: uint64(items + 1), Items: uint64(items)}
		page.Encoding = &pb.ArrayEncoding{Kind: &pb.ArrayEncoding_List_{List: list}}
	case s.KeyBytes > 0:
		page.Encoding, err = page.addDictionary(s, r)
	case isString && page.addFewStrings(s, r):
	default:
		page.Encoding = page.add(s, r)
	}
	return page, err
}

// StructPage is the page of a struct's own column, which holds nothing.
func StructPage() ArrayPage {
	return ArrayPage{Encoding: &pb.ArrayEncoding{Kind: &pb.ArrayEncoding_Struct{Struct: &pb.Unread{}}}}
}

func (p *ArrayPage) addFlat(bits int, data []byte) *pb.ArrayEncoding {
	p.Buffers = append(p.Buffers, data)
	flat := &pb.ArrayEncoding_Flat{Bits: uint64(bits), Buffer: &pb.ArrayEncoding_Buffer{Index: uint32(len(p.Buffers) - 1)}}
	return &pb.ArrayEncoding{Kind: &pb.ArrayEncoding_Flat_{Flat: flat}}
}

func (p *ArrayPage) addEnds(ends []int64, nulls []byte, adjustment int64) *pb.ArrayEncoding {
	words := Values{Len: len(ends)}
	for i, end := range ends {
		words.Data = le.AppendUint64(words.Data, uint64(end+int64(nulls[i])*adjustment))
	}
	return p.add(wordShape(8), run{Values: words})
}

func (p *ArrayPage) add(s *Shape, r run) *pb.ArrayEncoding {
	if s.Kind == Variable {
		adjustment := int64(len(r.Data) + 1)
		binary := &pb.ArrayEncoding_Binary{Ends: p.addEnds(r.Ends, r.nulls, adjustment), NullAdjustment: uint64(adjustment)}
		binary.Bytes = p.addFlat(8, r.Data)
		return &pb.ArrayEncoding{Kind: &pb.ArrayEncoding_Binary_{Binary: binary}}
	}
	nullable := &pb.ArrayEncoding_Nullable{}
	switch nulls := padTo(r.nulls, r.Len); {
	case !slices.Contains(nulls, 0):
		nullable.Nulls = &pb.ArrayEncoding_Nullable_All{All: &pb.Unread{}}
	case slices.Contains(nulls, 1):
		some := &pb.ArrayEncoding_Nullable_Some{Validity: p.addFlat(1, AppendBits(nil, nulls, true))}
		some.Values = p.addValues(s, r.Values)
		nullable.Nulls = &pb.ArrayEncoding_Nullable_Some_{Some: some}
	default:
		nullable.Nulls = &pb.ArrayEncoding_Nullable_None_{None: &pb.ArrayEncoding_Nullable_None{Values: p.addValues(s, r.Values)}}
	}
	return &pb.ArrayEncoding{Kind: &pb.ArrayEncoding_Nullable_{Nullable: nullable}}
}

func (p *ArrayPage) addValues(s *Shape, v Values) *pb.ArrayEncoding {
	switch {
	case len(s.Dims) > 0:
		items := run{Values: Values{Len: v.Len * s.Dims[0], Data: v.Data}}
		if len(v.ItemNulls) > 0 {
			items.nulls, items.ItemNulls = v.ItemNulls[0], v.ItemNulls[1:]
		}
		vectors := &pb.ArrayEncoding_FixedSizeList{
			Dimension: uint32(s.Dims[0]), Items: p.add(&Shape{Kind: s.Kind, ItemBytes: s.ItemBytes, Dims: s.Dims[1:]}, items),
		}
		return &pb.ArrayEncoding{Kind: &pb.ArrayEncoding_FixedSizeList_{FixedSizeList: vectors}}
	case s.Kind == Bool:
		return p.addFlat(1, AppendBits(nil, v.Data, false))
	}
	return p.addFlat(8*s.ItemBytes, v.Data)
}

// addFewStrings stores a byte a row, 0 for null, if the values are few enough.
func (p *ArrayPage) addFewStrings(s *Shape, r run) bool {
	const leastRows = 100
	if r.Len < leastRows {
		return false
	}
	var distinct distinctValues
	distinct.reset()
	indices := Values{Len: r.Len, Data: make([]byte, r.Len)}
	for i := range r.Len {
		index := distinct.add(s, &r.Values, i) + 1
		if index > min(math.MaxUint8, r.Len/2) {
			return false
		}
		indices.Data[i] = byte(index) * (1 - r.nulls[i])
	}
	items := run{Values: distinct.items, nulls: make([]byte, distinct.items.Len)}
	d := &pb.ArrayEncoding_Dictionary{Indices: p.add(wordShape(1), run{Values: indices}), ItemCount: uint32(items.Len)}
	d.Items = p.add(s, items)
	p.Encoding = &pb.ArrayEncoding{Kind: &pb.ArrayEncoding_Dictionary_{Dictionary: d}}
	return true
}

// addDictionary makes null an item of its own, as Lance reads no nulls among the indices.
func (p *ArrayPage) addDictionary(s *Shape, r run) (*pb.ArrayEncoding, error) {
	indexed, _ := new(distinctValues).index(s, &r.Values, s.KeyBytes, anySize)
	values, indices := indexed.items, indexed.Values
	items := run{Values: *values, nulls: make([]byte, values.Len)}
	if slices.Contains(r.nulls, 1) {
		if s.KeyBytes < 4 && items.Len >= 1<<(8*s.KeyBytes-1) {
			return nil, fault.Unsupportedf("a dictionary whose keys leave no room for null")
		}
		null := appendUint(nil, s.KeyBytes, uint64(items.Len))
		for i, flag := range r.nulls {
			if flag == 1 {
				copy(indices.Data[i*s.KeyBytes:], null)
			}
		}
		items.AppendBlanks(s, 1)
		items.nulls = append(items.nulls, 1)
	}
	d := &pb.ArrayEncoding_Dictionary{Indices: p.add(wordShape(s.KeyBytes), run{Values: *indices}), ItemCount: uint32(items.Len)}
	d.Items = p.add(s, items)
	return &pb.ArrayEncoding{Kind: &pb.ArrayEncoding_Dictionary_{Dictionary: d}}, nil
}
