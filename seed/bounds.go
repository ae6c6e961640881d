package seed

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"lancekeeper/internal/arrays"
)

// A bound is one value's bytes as Arrow stores them, a boolean taking a byte.
// Nil is no bound; an empty string is not nil.
type bound = []byte

// ordering is how Lance orders the values of a type in a zone map.
type ordering struct {
	compare func(a, b bound) int
	// nan is the positive quiet NaN, and isNaN recognises every NaN. They are set only for floats.
	nan   bound
	isNaN func(b bound) bool
	// optional means that Lance before 14 leaves this type's bounds null.
	optional bool
}

func (o *ordering) holdsNaN(b bound) bool { return o.isNaN != nil && b != nil && o.isNaN(b) }

// isNegative reports whether a float's sign bit is set.
func isNegative(b bound) bool { return int64(topAligned(b)) < 0 }

// orderingOf returns nil for a type of which Lance counts only the nulls:
// fixed-size binary, lists, vectors and structs.
func orderingOf(t arrow.DataType) *ordering {
	switch id := t.ID(); {
	case id == arrow.BOOL, arrow.IsBaseBinary(id):
		return &ordering{compare: bytes.Compare}
	case arrow.IsDecimal(id):
		return &ordering{compare: compareWide, optional: true}
	case arrow.IsUnsignedInteger(id):
		return &ordering{compare: func(a, b bound) int { return cmp.Compare(topAligned(a), topAligned(b)) }}
	case id == arrow.FLOAT16:
		return floats(binary.LittleEndian.AppendUint16(nil, 0x7e00), 0x7c00<<48)
	case id == arrow.FLOAT32:
		return floats(binary.LittleEndian.AppendUint32(nil, 0x7fc0_0000), 0x7f80<<48)
	case id == arrow.FLOAT64:
		return floats(binary.LittleEndian.AppendUint64(nil, 0x7ff8<<48), 0x7ff0<<48)
	case arrow.IsPrimitive(id): // signed integers, and the times stored as them
		return &ordering{compare: func(a, b bound) int { return cmp.Compare(int64(topAligned(a)), int64(topAligned(b))) }}
	}
	return nil
}

// topAligned puts a number's sign bit at the top, whatever its width.
func topAligned(b bound) uint64 {
	switch len(b) {
	case 8:
		return binary.LittleEndian.Uint64(b)
	case 4:
		return uint64(binary.LittleEndian.Uint32(b)) << 32
	case 2:
		return uint64(binary.LittleEndian.Uint16(b)) << 48
	}
	return uint64(b[0]) << 56
}

// floats are in IEEE total order, where -0 is below +0.
func floats(nan bound, infinity uint64) *ordering {
	key := func(b bound) int64 {
		bits := int64(topAligned(b))
		return bits ^ bits>>63&math.MaxInt64
	}
	return &ordering{
		nan:     nan,
		compare: func(a, b bound) int { return cmp.Compare(key(a), key(b)) },
		isNaN:   func(b bound) bool { return topAligned(b)&math.MaxInt64 > infinity },
	}
}

// compareWide compares little-endian two's complement numbers of one width.
func compareWide(a, b bound) int {
	top := len(a) - 1
	order := cmp.Compare(int8(a[top]), int8(b[top]))
	for i := top - 1; i >= 0 && order == 0; i-- {
		order = cmp.Compare(a[i], b[i])
	}
	return order
}

// boundsOf copies a column of bounds out of an array.
func boundsOf(a arrow.Array) []bound {
	bounds := make([]bound, a.Len())
	if orderingOf(a.DataType()) != nil && a.NullN() < a.Len() {
		value := arrays.RawValues(a)
		for row := range bounds {
			if a.IsValid(row) {
				bounds[row] = slices.Clone(value(row))
			}
		}
	}
	return bounds
}

// arrayOf reverses boundsOf.
func arrayOf(t arrow.DataType, bounds []bound) arrow.Array {
	if orderingOf(t) == nil {
		return arrays.Nulls(t, len(bounds))
	}
	valid := make([]byte, bitutil.BytesForBits(int64(len(bounds))))
	for row, b := range bounds {
		bitutil.SetBitTo(valid, row, b != nil)
	}
	var buffers [][]byte
	switch id := t.ID(); {
	case id == arrow.BOOL:
		bits := make([]byte, len(valid))
		for row, b := range bounds {
			bitutil.SetBitTo(bits, row, b != nil && b[0] == 1)
		}
		buffers = [][]byte{bits}
	case arrow.IsLargeBinaryLike(id):
		buffers = [][]byte{offsetsOf[int64](bounds), slices.Concat(bounds...)}
	case arrow.IsBinaryLike(id):
		buffers = [][]byte{offsetsOf[int32](bounds), slices.Concat(bounds...)}
	default:
		width := t.(arrow.FixedWidthDataType).BitWidth() / 8
		buffers = [][]byte{make([]byte, width*len(bounds))}
		for row, b := range bounds {
			copy(buffers[0][row*width:], b)
		}
	}
	wrapped := []*memory.Buffer{memory.NewBufferBytes(valid)}
	for _, b := range buffers {
		wrapped = append(wrapped, memory.NewBufferBytes(b))
	}
	return array.MakeFromData(array.NewData(t, len(bounds), wrapped, nil, len(bounds)-bitutil.CountSetBits(valid, 0, len(bounds)), 0))
}

func offsetsOf[O int32 | int64](bounds []bound) []byte {
	offsets := make([]O, len(bounds)+1)
	for row, b := range bounds {
		offsets[row+1] = offsets[row] + O(len(b))
	}
	return arrow.GetBytes(offsets)
}
