// Package encoding reads and writes the pages of Lance files.
//
// From format 2.1 on, a page holds whole rows of one leaf column. Its layout (mini-block, full-zip
// or constant) places the levels and the values; a tree of codecs compresses
// them. Every layout decodes to, and encodes from, a Batch.
//
// Integers are little-endian in files and, as in arrow-go's buffers, are
// viewed in place, so the host must be little-endian too.
package encoding

import (
	"encoding/binary"
	"slices"
	"unsafe"
)

// Kind is the physical form of a leaf's values.
type Kind int

// The physical forms.
const (
	Fixed    Kind = iota // ItemBytes bytes an item
	Bool                 // a bit an item in files, a byte in a Batch
	Variable             // byte strings
	Null                 // no values at all
)

// Shape describes a leaf column and the fields above it.
type Shape struct {
	Kind Kind
	// ItemBytes is the size of an item in a Batch, for Fixed and Bool.
	ItemBytes int
	// OffsetBytes is 4 or 8, for Variable.
	OffsetBytes int
	// KeyBytes is set for a column of dictionary type, whose pages Lance reads
	// only if they have a dictionary with indices of this size.
	KeyBytes int
	// Members are the sizes of a packed struct's members, 0 for a variable one.
	// Its Kind is Variable.
	Members []int
	// Blob marks a blob, which reads as BlobMembers. Each page tells its version:
	// a field of version 2 has pages of version 1 in a table of mixed file formats.
	Blob bool
	// Dims are the lengths of a vector of items, outermost first; none for a scalar.
	Dims []int
	// Layers are the leaf itself, then each enclosing struct or list.
	Layers []Layer
}

// Layer is one depth of nesting.
type Layer struct {
	List, Nullable bool
	// Size is set for a vector of structs. Such a vector adds no repetition level. Each of its items
	// repeats the levels of the vector and all around it, so a page counts Size rows for each true one.
	Size int
}

// ValueBytes is the size of one value in a Batch, or 0 if it has no fixed size.
func (s *Shape) ValueBytes() int { return s.ItemBytes * s.itemsAt(len(s.Dims)-1) }

// itemsAt counts the elements of one value at a depth of its vector.
func (s *Shape) itemsAt(depth int) int {
	items := 1
	for _, dim := range s.Dims[:depth+1] {
		items *= dim
	}
	return items
}

// Values is a decoded sequence of leaf values. Null values keep a slot.
type Values struct {
	Len  int
	Data []byte
	// Ends holds where each Variable value ends in Data.
	Ends []int64
	// ItemNulls holds, for each depth of a vector, a byte an element: 1 for
	// null. A mask may stop early; the elements beyond it are valid.
	ItemNulls [][]byte
}

// Batch is whole rows of a leaf column: an entry for each value, and for each
// null or empty list.
type Batch struct {
	Entries int
	// Rep holds each entry's repetition level; it is empty without lists.
	Rep []uint16
	// Def holds Valid, NullAt or EmptyAt for each entry. It may stop early;
	// the entries beyond it are Valid.
	Def []uint16
	Values
}

// Reset empties b and keeps its memory.
func (b *Batch) Reset() {
	b.Entries, b.Rep, b.Def = 0, b.Rep[:0], b.Def[:0]
	b.reset()
}

// Bytes is the memory that the contents of b take.
func (b *Batch) Bytes() int { return len(b.Data) + 8*len(b.Ends) + 2*len(b.Rep) + 2*len(b.Def) }

// Reserve makes room for a total of bytes once b has a good part of them, as
// growing by steps would copy it several times. It keeps the parts' proportions.
func (b *Batch) Reserve(bytes int) {
	have := b.Bytes()
	if have < bytes/8 {
		return
	}
	b.Data, b.Ends = withRoom(b.Data, len(b.Data)*bytes/have), withRoom(b.Ends, len(b.Ends)*bytes/have)
}

func withRoom[T any](s []T, n int) []T {
	if cap(s) >= n-n/16 {
		return s
	}
	return append(make([]T, 0, n), s...)
}

// DefAt returns the definition of entry i.
func (b *Batch) DefAt(i int) uint16 {
	if i < len(b.Def) {
		return b.Def[i]
	}
	return Valid
}

// AppendEntries adds n entries of one definition, without values. The first
// repeats at level first and the others at rest; a column without lists gives
// 0 for first.
func (b *Batch) AppendEntries(n int, def, first, rest uint16) {
	if def != Valid {
		b.Def = appendRepeated(padTo(b.Def, b.Entries), def, n)
	}
	if first > 0 || len(b.Rep) > 0 {
		b.Rep = appendRepeated(append(b.Rep, first), rest, n-1)
	}
	b.Entries += n
}

// appendLevels adds the entries [from, to) of src, without their values.
func (b *Batch) appendLevels(src *Batch, from, to int) {
	if len(src.Rep) > 0 {
		b.Rep = append(b.Rep, src.Rep[from:to]...)
	}
	if from < len(src.Def) {
		b.Def = append(padTo(b.Def, b.Entries), src.Def[from:min(to, len(src.Def))]...)
	}
	b.Entries += to - from
}

func (v *Values) reset() {
	v.Len, v.Data, v.Ends, v.ItemNulls = 0, v.Data[:0], v.Ends[:0], nil
}

// start returns where Variable value i begins; i may be Len.
func (v *Values) start(i int) int64 {
	if i == 0 {
		return 0
	}
	return v.Ends[i-1]
}

func (v *Values) bytesAt(i int) []byte { return v.Data[v.start(i):v.Ends[i]] }

// At returns the bytes of value i.
func (v *Values) At(s *Shape, i int) []byte {
	if s.Kind == Variable {
		return v.bytesAt(i)
	}
	return v.Data[i*s.ValueBytes():][:s.ValueBytes()]
}

// endValue closes a Variable value whose bytes are already in Data.
func (v *Values) endValue() {
	v.Ends = append(v.Ends, int64(len(v.Data)))
	v.Len++
}

// AppendBlanks adds the slots of n null values.
func (v *Values) AppendBlanks(s *Shape, n int) {
	if s.Kind == Variable {
		v.Ends = appendRepeated(v.Ends, int64(len(v.Data)), n)
	} else {
		v.Data = padTo(v.Data, len(v.Data)+n*s.ValueBytes())
	}
	v.Len += n
}

// NextItemNulls returns a cleared mask for the first n elements, at one depth
// of the vector, of the values that are about to be added.
func (v *Values) NextItemNulls(s *Shape, depth, n int) []byte {
	v.ItemNulls = padTo(v.ItemNulls, len(s.Dims))
	at := v.Len * s.itemsAt(depth)
	v.ItemNulls[depth] = padTo(v.ItemNulls[depth], at+n)
	return v.ItemNulls[depth][at:]
}

func (v *Values) appendRange(s *Shape, src *Values, from, to int) {
	if s.Kind == Variable {
		shift := int64(len(v.Data)) - src.start(from)
		v.Data = append(v.Data, src.Data[src.start(from):src.start(to)]...)
		for _, end := range src.Ends[from:to] {
			v.Ends = append(v.Ends, end+shift)
		}
	} else {
		width := s.ValueBytes()
		v.Data = append(v.Data, src.Data[from*width:to*width]...)
	}
	for depth, mask := range src.ItemNulls {
		if items := s.itemsAt(depth); from*items < len(mask) {
			part := mask[from*items : min(to*items, len(mask))]
			copy(v.NextItemNulls(s, depth, len(part)), part)
		}
	}
	v.Len += to - from
}

// padTo extends s with zeros to at least n elements.
func padTo[T any](s []T, n int) []T {
	if n <= len(s) {
		return s
	}
	s, added := extend(s, n-len(s))
	clear(added)
	return s
}

// extend lengthens s by n elements, which it returns too, uncleared.
func extend[T any](s []T, n int) (whole, added []T) {
	whole = slices.Grow(s, n)[:len(s)+n]
	return whole, whole[len(s):]
}

func appendRepeated[T any](s []T, value T, n int) []T {
	s, added := extend(s, n)
	for i := range added {
		added[i] = value
	}
	return s
}

type word interface {
	uint8 | uint16 | uint32 | uint64
}

func sizeOf[T word]() int { return int(unsafe.Sizeof(T(0))) }

// wordsOf views bytes as words. They need not be aligned on amd64 and arm64.
func wordsOf[T word](b []byte) []T {
	if len(b) < sizeOf[T]() {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/sizeOf[T]())
}

func bytesOf[T word](words []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(words))), len(words)*sizeOf[T]())
}

var le = binary.LittleEndian

// uintAt reads element i of an array of integers of 0, 1, 2, 4 or 8 bytes.
func uintAt(b []byte, size, i int) uint64 {
	switch size {
	case 0:
		return 0
	case 1:
		return uint64(b[i])
	case 2:
		return uint64(le.Uint16(b[2*i:]))
	case 4:
		return uint64(le.Uint32(b[4*i:]))
	}
	return le.Uint64(b[8*i:])
}

// appendUint appends the low size bytes of value.
func appendUint(b []byte, size int, value uint64) []byte {
	return le.AppendUint64(b, value)[:len(b)+size]
}

func isWordSize(bytes int) bool { return bytes == 1 || bytes == 2 || bytes == 4 || bytes == 8 }

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func roundUp(n, multiple int) int { return ceilDiv(n, multiple) * multiple }
