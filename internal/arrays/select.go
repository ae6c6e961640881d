package arrays

import (
	"errors"
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

var errOffsetOverflow = errors.New("the values do not fit 32-bit offsets")

// Take returns a[rows[0]], a[rows[1]] and so on; a row of -1 gives null. It
// panics if a row is out of range, or if repeating rows overflows 32-bit offsets.
func Take(a arrow.Array, rows []int32) arrow.Array {
	var plan Selection
	for _, row := range rows {
		switch {
		case row < 0:
			plan.Add(noSource, 0, 1)
		case int(row) < a.Len():
			plan.Add(0, int(row), 1)
		default:
			panic(fmt.Sprintf("arrays: row %d of %d", row, a.Len()))
		}
	}
	return must(plan.Gather(a.DataType(), a))
}

// Mask returns a with nulls in the hidden rows.
func Mask(a arrow.Array, hidden func(row int) bool) arrow.Array {
	rows := make([]int32, a.Len())
	for row := range rows {
		if rows[row] = int32(row); hidden(row) {
			rows[row] = -1
		}
	}
	return Take(a, rows)
}

// Patch returns base with base[rows[i]] = values[i]; rows must ascend. The
// result has base's exact type. It fails if 32-bit offsets would overflow.
func Patch(base arrow.Array, rows []int32, values arrow.Array) (arrow.Array, error) {
	if !SameType(base.DataType(), values.DataType()) {
		return nil, fmt.Errorf("cannot patch %s with %s", base.DataType(), values.DataType())
	}
	if len(rows) != values.Len() {
		return nil, fmt.Errorf("cannot patch %d rows with %d values", len(rows), values.Len())
	}
	var plan Selection
	next := 0
	for i, r := range rows {
		row := int(r)
		if row < next || row >= base.Len() {
			return nil, fmt.Errorf("cannot patch row %d of %d: rows must ascend within the array", row, base.Len())
		}
		plan.Add(0, next, row-next)
		plan.Add(1, i, 1)
		next = row + 1
	}
	plan.Add(0, next, base.Len()-next)
	if _, nested := base.DataType().(arrow.NestedType); !nested && len(rows) == base.Len() {
		return values, nil
	}
	return plan.Gather(base.DataType(), base, values)
}

// Concat joins one or more arrays of the SameType. It fails if 32-bit offsets would overflow.
func Concat(parts []arrow.Array) (arrow.Array, error) {
	var plan Selection
	for i, part := range parts {
		plan.Add(i, 0, part.Len())
	}
	return plan.Gather(parts[0].DataType(), parts...)
}

// Nulls returns n nulls of type t.
func Nulls(t arrow.DataType, n int) arrow.Array {
	var plan Selection
	plan.Add(noSource, 0, n)
	return must(plan.Gather(t))
}

// Zeros returns n values that are zero or empty, and null only if t allows nothing else.
func Zeros(t arrow.DataType, n int) arrow.Array {
	return array.MakeFromData(withoutValidity(Nulls(t, n).Data()))
}

func withoutValidity(data arrow.ArrayData) arrow.ArrayData {
	if layoutOf(storage(data.DataType())) == layoutNull {
		return data
	}
	var children []arrow.ArrayData
	for _, child := range data.Children() {
		children = append(children, withoutValidity(child))
	}
	return array.NewData(data.DataType(), data.Len(), append([]*memory.Buffer{nil}, data.Buffers()[1:]...), children, 0, 0)
}

func must(a arrow.Array, err error) arrow.Array {
	if err != nil {
		panic("arrays: " + err.Error())
	}
	return a
}

// noSource is the source of a run of nulls.
const noSource = -1

// run is a range of consecutive rows of one source.
type run struct{ source, start, length int }

// Selection is a sequence of rows from several arrays of one type. The zero value is empty.
type Selection []run

// Add appends length rows from start on of the source with that index, or nulls for source -1.
func (s *Selection) Add(source, start, length int) {
	if length == 0 {
		return
	}
	if n := len(*s); n > 0 {
		last := &(*s)[n-1]
		if last.source == source && (source == noSource || last.start+last.length == start) {
			last.length += length
			return
		}
	}
	*s = append(*s, run{source, start, length})
}

// Gather copies the selected rows into an array of type t, which must be the
// SameType as the sources. It fails if 32-bit offsets would overflow.
func (s Selection) Gather(t arrow.DataType, sources ...arrow.Array) (arrow.Array, error) {
	data := make([]arrow.ArrayData, len(sources))
	for i, source := range sources {
		data[i] = source.Data()
	}
	gathered, err := gather(t, data, s)
	if err != nil {
		return nil, err
	}
	return array.MakeFromData(gathered), nil
}

// gather concatenates the runs of the sources into an array of type t.
func gather(t arrow.DataType, sources []arrow.ArrayData, plan Selection) (arrow.ArrayData, error) {
	g := gatherer{sources: sources, plan: plan}
	for _, r := range plan {
		g.rows += r.length
	}
	stored := storage(t)
	if layoutOf(stored) == layoutNull {
		return array.NewData(t, g.rows, []*memory.Buffer{nil}, nil, g.rows, 0), nil
	}
	nulls := g.gatherValidity()
	var err error
	switch layoutOf(stored) {
	case layoutBits:
		g.addBuffer(g.gatherBits(func(d arrow.ArrayData) []byte { return buffer(d, 1) }))
	case layoutFixed:
		g.gatherFixed(byteWidth(stored))
	case layoutBytes32:
		err = gatherBytes[int32](&g, math.MaxInt32)
	case layoutBytes64:
		err = gatherBytes[int64](&g, math.MaxInt)
	case layoutList32:
		err = gatherList[int32](&g, stored, math.MaxInt32)
	case layoutList64:
		err = gatherList[int64](&g, stored, math.MaxInt)
	case layoutFixedList:
		list := stored.(*arrow.FixedSizeListType)
		err = g.gatherChild(0, list.Elem(), g.childPlan(int(list.Len())))
	case layoutStruct:
		childPlan := g.childPlan(1)
		for i, field := range stored.(*arrow.StructType).Fields() {
			err = errors.Join(err, g.gatherChild(i, field.Type, childPlan))
		}
	default:
		err = fmt.Errorf("cannot select from %s", t)
	}
	if err != nil {
		return nil, err
	}
	return array.NewData(t, g.rows, g.buffers, g.children, nulls, 0), nil
}

type gatherer struct {
	sources  []arrow.ArrayData
	plan     Selection
	rows     int
	buffers  []*memory.Buffer
	children []arrow.ArrayData
}

func (g *gatherer) addBuffer(b []byte) { g.buffers = append(g.buffers, memory.NewBufferBytes(b)) }

func (g *gatherer) gatherValidity() (nulls int) {
	bits := g.gatherBits(validity)
	nulls = g.rows - bitutil.CountSetBits(bits, 0, g.rows)
	if nulls == 0 {
		g.buffers = append(g.buffers, nil)
	} else {
		g.addBuffer(bits)
	}
	return nulls
}

// gatherBits reads an absent bitmap as all ones, and a run of nulls as zeros.
func (g *gatherer) gatherBits(bitmapOf func(arrow.ArrayData) []byte) []byte {
	const shortRun = 32 // below this, setting up a bulk copy costs more than it saves
	bitmaps, starts := make([][]byte, len(g.sources)), make([]int, len(g.sources))
	for i, source := range g.sources {
		bitmaps[i], starts[i] = bitmapOf(source), source.Offset()
	}
	out := make([]byte, (g.rows+7)/8)
	at := 0
	for _, r := range g.plan {
		if r.source != noSource {
			bits, from := bitmaps[r.source], starts[r.source]+r.start
			switch {
			case r.length < shortRun:
				for i := range r.length {
					if bits == nil || bitutil.BitIsSet(bits, from+i) {
						bitutil.SetBit(out, at+i)
					}
				}
			case bits == nil:
				bitutil.SetBitsTo(out, int64(at), int64(r.length), true)
			default:
				bitutil.CopyBitmap(bits, from, r.length, out, at)
			}
		}
		at += r.length
	}
	return out
}

func (g *gatherer) gatherFixed(width int) {
	values := make([][]byte, len(g.sources))
	for i, source := range g.sources {
		if source.Len() > 0 {
			values[i] = buffer(source, 1)[source.Offset()*width:]
		}
	}
	out := make([]byte, g.rows*width)
	at := 0
	for _, r := range g.plan {
		if r.source != noSource {
			copy(out[at*width:], values[r.source][r.start*width:(r.start+r.length)*width])
		}
		at += r.length
	}
	g.addBuffer(out)
}

// gatherOffsets adds the offsets buffer and returns the runs of items behind it.
func gatherOffsets[O offset](g *gatherer, limit int) (items Selection, total int, err error) {
	sources := make([][]O, len(g.sources))
	for i, source := range g.sources {
		sources[i] = offsets[O](source)
	}
	out := make([]O, 1, g.rows+1)
	for _, r := range g.plan {
		if r.source == noSource {
			for range r.length {
				out = append(out, O(total))
			}
			continue
		}
		from := sources[r.source][r.start : r.start+r.length+1]
		size := int(from[r.length] - from[0])
		if size > limit-total {
			return nil, 0, errOffsetOverflow
		}
		shift := O(total) - from[0]
		for _, end := range from[1:] {
			out = append(out, end+shift)
		}
		items.Add(r.source, int(from[0]), size)
		total += size
	}
	g.addBuffer(arrow.GetBytes(out))
	return items, total, nil
}

func gatherBytes[O offset](g *gatherer, limit int) error {
	items, total, err := gatherOffsets[O](g, limit)
	if err != nil {
		return err
	}
	out := make([]byte, 0, total)
	for _, r := range items {
		out = append(out, buffer(g.sources[r.source], 2)[r.start:r.start+r.length]...)
	}
	g.addBuffer(out)
	return nil
}

func gatherList[O offset](g *gatherer, t arrow.DataType, limit int) error {
	items, _, err := gatherOffsets[O](g, limit)
	if err != nil {
		return err
	}
	return g.gatherChild(0, t.(arrow.ListLikeType).Elem(), items)
}

// childPlan returns the runs of a child that has perRow items for every row.
func (g *gatherer) childPlan(perRow int) Selection {
	plan := make(Selection, 0, len(g.plan))
	for _, r := range g.plan {
		if r.source != noSource {
			r.start += g.sources[r.source].Offset()
		}
		plan.Add(r.source, r.start*perRow, r.length*perRow)
	}
	return plan
}

func (g *gatherer) gatherChild(i int, t arrow.DataType, plan Selection) error {
	sources := make([]arrow.ArrayData, len(g.sources))
	for s, source := range g.sources {
		sources[s] = source.Children()[i]
	}
	child, err := gather(t, sources, plan)
	g.children = append(g.children, child)
	return err
}
