package kernel

import (
	"errors"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"lancekeeper/internal/arrays"
)

var errNullItem = errors.New("a null among items that cannot be null")

// lists reads lists of any kind, or maps, without copying.
type lists struct {
	array.ListLike
	items arrow.Array
	mask  int
}

func readLists(a arrow.Array) lists {
	l := a.(array.ListLike)
	return lists{l, l.ListValues(), stride(a)}
}

func isList(t arrow.DataType) bool {
	return t.ID() == arrow.LIST || t.ID() == arrow.LARGE_LIST || t.ID() == arrow.FIXED_SIZE_LIST
}

func itemType(t arrow.DataType) arrow.DataType { return t.(arrow.ListLikeType).Elem() }

func (l lists) null(row int) bool { return l.IsNull(row & l.mask) }

// slots returns the range of items that a row occupies, even if it is null.
func (l lists) slots(row int) (start, end int) {
	from, to := l.ValueOffsets(row & l.mask)
	return int(from), int(to)
}

// span returns the range of a row's items, which is empty for a null.
func (l lists) span(row int) (start, end int) {
	if l.null(row) {
		return 0, 0
	}
	return l.slots(row)
}

// innerSpan is span for a list that LanceDB opens without asking whether it is
// null. A null of fixed size still has its slots.
func (l lists) innerSpan(row int) (start, end int) {
	if l.DataType().ID() == arrow.FIXED_SIZE_LIST {
		return l.slots(row)
	}
	return l.span(row)
}

// weigher returns a function that estimates the bytes in a range of a's rows.
func weigher(a arrow.Array) func(start, end int) int {
	if a.Len() == 0 {
		return func(int, int) int { return 0 }
	}
	const offsetBytes = 4
	switch a := a.(type) {
	case array.BinaryLike:
		return func(start, end int) int {
			if start == end {
				return 0
			}
			return (end-start)*offsetBytes + int(a.ValueOffset64(end-1)-a.ValueOffset64(start)) + a.ValueLen(end-1)
		}
	case array.ListLike:
		weighItems := weigher(a.ListValues())
		return func(start, end int) int {
			if start == end {
				return 0
			}
			first, _ := a.ValueOffsets(start)
			_, last := a.ValueOffsets(end - 1)
			return (end-start)*offsetBytes + weighItems(int(first), int(last))
		}
	case *array.Struct:
		fields := make([]func(int, int) int, a.NumField())
		for i := range fields {
			fields[i] = weigher(a.Field(i))
		}
		return func(start, end int) (bytes int) {
			for _, weigh := range fields {
				bytes += weigh(start, end)
			}
			return bytes
		}
	}
	width := 1
	if fixed, ok := a.DataType().(arrow.FixedWidthDataType); ok {
		width = max(fixed.BitWidth()/8, 1)
	}
	return func(start, end int) int { return (end - start) * width }
}

// nullBytes estimates the bytes that a null of type t occupies.
func nullBytes(t arrow.DataType) int { return weigher(arrays.Nulls(t, 1))(0, 1) }

// item is a row of one of several arrays.
type item struct{ source, index int }

// nullItem is the item that no array holds.
var nullItem = item{source: -1}

// picker collects the items of one list.
type picker struct {
	weigh     []func(start, end int) int
	nullBytes int
	runs      []itemRun
	// bytes are the list's so far; past limit it fails.
	bytes, limit int
}

type itemRun struct {
	item
	length int
}

func (p *picker) add(it item) { p.addRange(it.source, it.index, it.index+1) }

func (p *picker) addRange(source, start, end int) {
	if start >= end {
		return
	}
	if source == nullItem.source {
		p.bytes += (end - start) * p.nullBytes
	} else {
		p.bytes += p.weigh[source](start, end)
	}
	p.runs = append(p.runs, itemRun{item{source, start}, end - start})
}

func (p *picker) repeat(it item, times int64) {
	const runBytes = 24 // each copy takes this much room in the selection, however small the item
	each := p.nullBytes
	if it != nullItem {
		each = p.weigh[it.source](it.index, it.index+1)
	}
	if times > int64(p.limit/max(each, runBytes)) {
		p.bytes = p.limit + 1
		return
	}
	for range times {
		p.add(it)
		p.bytes += max(runBytes-each, 0)
	}
}

// valueItem returns the item for a row of an argument that is the given source.
func valueItem(source int, a arrow.Array, row int) item { return item{source, row & stride(a)} }

// pickItems has pick choose, for each row of r that is not null, items of type
// t from the sources. It returns them with the rows' offsets.
func pickItems(r *result, t arrow.DataType, sources []arrow.Array, pick func(out *picker, row int) error) (arrow.Array, []int64) {
	out, given := &picker{nullBytes: nullBytes(t)}, 0
	for i, source := range sources {
		out.weigh = append(out.weigh, weigher(source))
		given += out.weigh[i](0, source.Len())
	}
	out.limit = given + MaxGrowth
	var selection arrays.Selection
	ends, room := make([]int64, r.Rows+1), given+r.growth()
	for row := range r.Rows {
		ends[row+1], out.runs, out.bytes = ends[row], out.runs[:0], 0
		if r.valid.has(row) {
			switch err := pick(out, row); {
			case err != nil:
				r.fail(row, err)
			case out.bytes > out.limit:
				r.fail(row, ErrTooLong)
			case out.bytes > room:
				r.fail(row, ErrFull)
			}
		}
		if r.valid.has(row) {
			room -= out.bytes
		} else {
			out.runs = append(out.runs[:0], itemRun{nullItem, slotsOf(r.Type)})
		}
		for _, run := range out.runs {
			selection.Add(run.source, run.index, run.length)
			ends[row+1] += int64(run.length)
		}
	}
	if r.Type.ID() != arrow.LIST || ends[r.Rows] <= math.MaxInt32 {
		if items, err := selection.Gather(t, sources...); err == nil {
			return items, ends
		}
	}
	for row := range r.Rows {
		r.fail(row, ErrFull)
		ends[row+1] = ends[row] + int64(slotsOf(r.Type))
	}
	return arrays.Nulls(t, int(ends[r.Rows])), ends
}

// slotsOf returns how many items a null of type t occupies.
func slotsOf(t arrow.DataType) int {
	if fixed, ok := t.(*arrow.FixedSizeListType); ok {
		return int(fixed.Len())
	}
	return 0
}

// buildLists computes the rows of r that are not null from items of the sources.
func buildLists(r *result, sources []arrow.Array, pick func(out *picker, row int) error) arrow.Array {
	items, ends := pickItems(r, itemType(r.Type), sources, pick)
	return finishLists(r, items, ends)
}

// finishLists makes lists of any kind from their items and offsets.
func finishLists(r *result, items arrow.Array, ends []int64) arrow.Array {
	if !r.Type.(arrow.ListLikeType).ElemField().Nullable && items.NullN() > 0 {
		for row := range r.Rows {
			for i := ends[row]; i < ends[row+1]; i++ {
				if IsNull(items, int(i)) {
					r.fail(row, errNullItem)
				}
			}
		}
	}
	children := []arrow.ArrayData{items.Data()}
	switch r.Type.ID() {
	case arrow.FIXED_SIZE_LIST:
		return r.finish(children)
	case arrow.LARGE_LIST:
		return r.finish(children, arrow.GetBytes(ends))
	}
	narrow := make([]int32, len(ends))
	for i, end := range ends {
		narrow[i] = int32(end)
	}
	return r.finish(children, arrow.GetBytes(narrow))
}

// nullWith starts a result that is null wherever one of the given arguments is.
func (c *Call) nullWith(args ...arrow.Array) *result { return &result{c, validity(c.Rows, args...)} }

// MakeList returns the list of its arguments, which have the item type.
func MakeList(c *Call) arrow.Array {
	return buildLists(c.nullWith(), c.Args, func(out *picker, row int) error {
		for source, arg := range c.Args {
			if IsNull(arg, row) {
				out.add(nullItem) // which empties the slots of a fixed-size list
			} else {
				out.add(valueItem(source, arg, row))
			}
		}
		return nil
	})
}

// chooseItems returns an item of l for each row of r that is not null. choose gives its index, or -1 for null.
func chooseItems(r *result, l lists, choose func(row int) (int, error)) arrow.Array {
	chosen, weigh := make([]int32, r.Rows), weigher(l.items)
	room := weigh(0, l.items.Len()) + r.growth()
	for row := range chosen {
		if chosen[row] = -1; !r.valid.has(row) {
			continue
		}
		switch i, err := choose(row); {
		case err != nil:
			r.fail(row, err)
		case i < 0:
		case weigh(i, i+1) > room:
			r.fail(row, ErrFull)
		default:
			chosen[row], room = int32(i), room-weigh(i, i+1)
		}
	}
	return arrays.Take(l.items, chosen)
}

// ItemCount returns the length of a single list.
func ItemCount(list arrow.Array) int { return readLists(list).length(0) }

// Items returns the items of a single list, each as a single value.
func Items(list arrow.Array) []arrow.Array {
	l := readLists(list)
	var items []arrow.Array
	for i, end := l.span(0); i < end; i++ {
		items = append(items, arrays.Take(l.items, []int32{int32(i)}))
	}
	return items
}
