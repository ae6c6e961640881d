package source

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"lancekeeper/internal/lance/schema"
)

var le = binary.LittleEndian

// builder collects the values of one field. Each of its add methods appends one
// value or says why the field cannot hold it; after an error it is of no use.
type builder struct {
	name           string
	dataType       arrow.DataType
	id             arrow.Type
	nullable       bool
	isBlob, isJSON bool
	isKey          bool
	isItem         bool // of a list or a vector
	dateOrder      string
	width          int // of a value of fixed size, in bytes
	children       []*builder

	rows, nulls int
	missing     int // nulls and NaNs, since the enclosing vector began
	validity    []byte
	data        []byte  // a byte for each boolean
	ends        []int64 // of values or lists of varying size
}

// newBuilder takes f's value type. f is nil for the items of a vector.
func newBuilder(f *schema.Field, t arrow.DataType) *builder {
	b := &builder{dataType: t, id: t.ID(), nullable: true}
	if f != nil {
		b.name, b.nullable, b.isBlob, b.isJSON = f.Name, f.Nullable, f.IsBlob(), f.LogicalType == "json"
	}
	switch t := t.(type) {
	case *arrow.FixedSizeListType:
		b.children = []*builder{newBuilder(nil, t.Elem())}
	case arrow.NestedType:
		for i, child := range t.Fields() {
			b.children = append(b.children, newBuilder(f.Children[i], child.Type))
		}
	case arrow.FixedWidthDataType:
		b.width = (t.BitWidth() + 7) / 8
	}
	if arrow.IsListLike(b.id) {
		b.children[0].isItem = true
	}
	return b
}

func (b *builder) setDateOrder(order string) {
	b.dateOrder = order
	for _, child := range b.children {
		child.setDateOrder(order)
	}
}

// typeName is for messages.
func (b *builder) typeName() string {
	switch {
	case b.isBlob:
		return "blob"
	case b.isJSON:
		return "JSON"
	case b.id == arrow.STRING:
		return "string"
	}
	return b.dataType.String()
}

func (b *builder) refuse(what string) error {
	return fmt.Errorf("%s cannot become %s", what, b.typeName())
}

func (b *builder) misfit(value any) error {
	return fmt.Errorf("%v does not fit %s exactly", value, b.typeName())
}

func (b *builder) isText() bool { return b.id == arrow.STRING || b.id == arrow.LARGE_STRING }

// holdsBytes reports whether b takes text or binary as it is.
func (b *builder) holdsBytes() bool {
	return (arrow.IsBaseBinary(b.id) || b.id == arrow.FIXED_SIZE_BINARY) && !b.isBlob && !b.isJSON
}

// endRow completes the value that was appended to data or to the children.
func (b *builder) endRow(valid bool) {
	if b.rows%8 == 0 {
		b.validity = append(b.validity, 0)
	}
	if valid {
		b.validity[b.rows/8] |= 1 << (b.rows % 8)
	} else {
		b.nulls++
	}
	b.rows++
	switch b.id {
	case arrow.STRING, arrow.LARGE_STRING, arrow.BINARY, arrow.LARGE_BINARY:
		b.ends = append(b.ends, int64(len(b.data)))
	case arrow.LIST, arrow.LARGE_LIST, arrow.MAP:
		b.ends = append(b.ends, int64(b.children[0].rows))
	}
}

func (b *builder) addNull() error {
	if !b.nullable {
		return fmt.Errorf("the value is missing, but %q cannot be null", b.name)
	}
	b.missing++
	b.pad()
	return nil
}

// pad appends a null, and what must lie under it.
func (b *builder) pad() {
	b.data = append(b.data, make([]byte, b.width)...)
	switch t := b.dataType.(type) {
	case *arrow.StructType:
		for _, member := range b.children {
			member.pad()
		}
	case *arrow.FixedSizeListType:
		for range t.Len() {
			b.children[0].pad()
		}
	}
	b.endRow(false)
}

// put appends the low bytes of a value of at most 64 bits.
func (b *builder) put(bits uint64) {
	b.data = le.AppendUint64(b.data, bits)[:len(b.data)+b.width]
	b.endRow(true)
}

func (b *builder) addBool(value bool) error {
	switch {
	case b.id != arrow.BOOL:
		return b.refuse("a boolean")
	case value:
		b.put(1)
	default:
		b.put(0)
	}
	return nil
}

// endList completes a list of n items. A search would rank a vector with a null or NaN
// among its floats above the true neighbours, so LanceDB's add refuses that too.
func (b *builder) endList(n int) error {
	t, isVector := b.dataType.(*arrow.FixedSizeListType)
	items, missing := b.children[0], b.children[0].missing
	switch items.missing = 0; {
	case isVector && n != int(t.Len()):
		return fmt.Errorf("the list has %d items, but the column's vectors have %d", n, t.Len())
	case !isVector || missing == 0 || !arrow.IsFloating(items.id):
		b.endRow(true)
	case missing == n && b.nullable && !b.isItem:
		b.endRow(false)
	default:
		return fmt.Errorf("%d of the vector's %d items are null or NaN, which would spoil searches; correct it, or make the whole value null", missing, n)
	}
	return nil
}

func (b *builder) member(name string) (*builder, error) {
	at := slices.IndexFunc(b.children, func(member *builder) bool { return member.name == name })
	if at < 0 {
		return nil, fmt.Errorf("%s has no member %q", b.typeName(), name)
	}
	return b.children[at], nil
}

// endStruct completes a struct; members that got no value are null.
func (b *builder) endStruct() error {
	for _, member := range b.children {
		if member.rows > b.rows+1 {
			return fmt.Errorf("the member %q appears twice", member.name)
		} else if member.rows == b.rows {
			if err := member.addNull(); err != nil {
				return err
			}
		}
	}
	b.endRow(true)
	return nil
}

func (b *builder) finish() (arrow.ArrayData, error) {
	buffers := []*memory.Buffer{nil}
	if b.nulls > 0 && b.id != arrow.NULL {
		buffers[0] = memory.NewBufferBytes(b.validity)
	}
	switch b.id {
	case arrow.LARGE_STRING, arrow.LARGE_BINARY, arrow.LARGE_LIST:
		buffers = append(buffers, memory.NewBufferBytes(arrow.GetBytes(append([]int64{0}, b.ends...))))
	case arrow.STRING, arrow.BINARY, arrow.LIST, arrow.MAP:
		offsets := make([]int32, len(b.ends)+1)
		for i, end := range b.ends {
			if end > math.MaxInt32 {
				return nil, inputError{errors.New("a value is too large for the type; use its large_ form")}
			}
			offsets[i+1] = int32(end)
		}
		buffers = append(buffers, memory.NewBufferBytes(arrow.GetBytes(offsets)))
	case arrow.BOOL:
		bits := make([]byte, len(b.validity))
		for i, value := range b.data {
			bits[i/8] |= value << (i % 8)
		}
		b.data = bits
	}
	if b.width > 0 || arrow.IsBaseBinary(b.id) {
		buffers = append(buffers, memory.NewBufferBytes(b.data))
	}
	children := make([]arrow.ArrayData, len(b.children))
	for i, child := range b.children {
		var err error
		if children[i], err = child.finish(); err != nil {
			return nil, err
		}
	}
	return array.NewData(b.dataType, b.rows, buffers, children, b.nulls, 0), nil
}
