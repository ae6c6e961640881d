package kernel

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// editList returns the kernel that makes each list from the items of its first
// argument's, which are source 0. It is null where that is.
func editList(edit func(out *picker, l lists, start, end int)) Func {
	return func(c *Call) arrow.Array {
		l := readLists(c.Args[0])
		return buildLists(c.nullWith(c.Args[0]), []arrow.Array{l.items}, func(out *picker, row int) error {
			start, end := l.span(row)
			edit(out, l, start, end)
			return nil
		})
	}
}

// The kernels that need nothing but one list.
var (
	PopFront    = editList(func(out *picker, _ lists, start, end int) { out.addRange(0, start+1, end) })
	PopBack     = editList(func(out *picker, _ lists, start, end int) { out.addRange(0, start, end-1) })
	ReverseList = editList(func(out *picker, _ lists, start, end int) {
		for i := end - 1; i >= start; i-- {
			out.add(item{0, i})
		}
	})
	CompactList = editList(func(out *picker, l lists, start, end int) {
		for i := start; i < end; i++ {
			if !IsNull(l.items, i) {
				out.add(item{0, i})
			}
		}
	})
)

// Flatten joins the lists in each list.
func Flatten(c *Call) arrow.Array {
	outer := readLists(c.Args[0])
	inner := readLists(outer.items)
	return buildLists(c.strict(), []arrow.Array{inner.items}, func(out *picker, row int) error {
		for i, last := outer.span(row); i < last; i++ {
			start, end := inner.innerSpan(i)
			out.addRange(0, start, end)
		}
		return nil
	})
}

// readAllLists returns the lists and their items.
func readAllLists(args []arrow.Array) (all []lists, items []arrow.Array) {
	for i, arg := range args {
		all = append(all, readLists(arg))
		items = append(items, all[i].items)
	}
	return all, items
}

// nullWithAll starts a result that is null where every argument is.
func (c *Call) nullWithAll() *result {
	r := c.nullWith()
	for row := range c.Rows {
		if !slices.ContainsFunc(c.Args, func(a arrow.Array) bool { return !IsNull(a, row) }) {
			r.setNull(row)
		}
	}
	return r
}

// ConcatLists joins the lists that are not null, and is null where all are.
func ConcatLists(c *Call) arrow.Array {
	all, items := readAllLists(c.Args)
	return buildLists(c.nullWithAll(), items, func(out *picker, row int) error {
		for source, l := range all {
			start, end := l.span(row)
			out.addRange(source, start, end)
		}
		return nil
	})
}

// ZipLists pairs up the items of lists in structs, padding the shorter lists
// with nulls. It is null where all lists are.
func ZipLists(c *Call) arrow.Array {
	all, items := readAllLists(c.Args)
	r, fields := c.nullWithAll(), itemType(c.Type).(*arrow.StructType).Fields()
	longest := make([]int, c.Rows)
	for _, l := range all {
		for row := range longest {
			start, end := l.span(row)
			longest[row] = max(longest[row], end-start)
		}
	}
	children := make([]arrow.ArrayData, len(all))
	var ends []int64
	for i := 0; i < len(all); i++ {
		child, childEnds := pickItems(r, fields[i].Type, items[i:i+1], func(out *picker, row int) error {
			start, end := all[i].span(row)
			out.addRange(0, start, end)
			out.addRange(nullItem.source, end-start, longest[row])
			return nil
		})
		children[i] = child.Data()
		if i > 0 && !slices.Equal(ends, childEnds) {
			i = -1 // a row has failed whose items the earlier fields hold
		}
		ends = childEnds
	}
	structs := &result{Call: &Call{Rows: int(ends[c.Rows]), Type: itemType(c.Type)}}
	return finishLists(r, structs.finish(children), ends)
}

// RepeatItem returns lists of as many copies of its first argument as the second says.
func RepeatItem(c *Call) arrow.Array {
	times := Read[int64](c.Args[1])
	return buildLists(c.nullWith(c.Args[1]), c.Args[:1], func(out *picker, row int) error {
		out.repeat(valueItem(0, c.Args[0], row), times(row))
		return nil
	})
}

// ResizeList cuts each list to a size, or pads it with the third argument.
func ResizeList(c *Call) arrow.Array {
	l, sizes := readLists(c.Args[0]), Read[int64](c.Args[1])
	return buildLists(c.nullWith(c.Args[:2]...), []arrow.Array{l.items, c.Args[2]}, func(out *picker, row int) error {
		size := sizes(row)
		if size < 0 {
			return errors.New("the size of a list is negative")
		}
		start, end := l.span(row)
		kept := min(size, int64(end-start))
		out.addRange(0, start, start+int(kept))
		out.repeat(valueItem(1, c.Args[2], row), size-kept)
		return nil
	})
}

// checkIndexes refuses numbers that the offsets of l could not hold.
func (l lists) checkIndexes(indexes ...int64) error {
	for _, i := range indexes {
		if l.DataType().ID() != arrow.LARGE_LIST && !holds[int32](i) {
			return fmt.Errorf("the list index %d does not fit 32 bits", i)
		}
	}
	return nil
}

// fromZero turns an index that counts from 1, or from the end if negative, into one that counts from 0.
func fromZero(index int64, length int) int64 {
	if index < 0 {
		return index + int64(length)
	}
	return index - 1
}

// Element returns each list's item at an index, or null if there is none.
func Element(c *Call) arrow.Array {
	l, index := readLists(c.Args[0]), Read[int64](c.Args[1])
	return chooseItems(c.strict(), l, func(row int) (int, error) {
		start, end := l.span(row)
		if i := fromZero(index(row), end-start); 0 <= i && i < int64(end-start) {
			return start + int(i), nil
		}
		return -1, l.checkIndexes(index(row))
	})
}

// FirstItem returns each list's first item that is not null.
func FirstItem(c *Call) arrow.Array {
	l := readLists(c.Args[0])
	return chooseItems(c.strict(), l, func(row int) (int, error) {
		for i, end := l.span(row); i < end; i++ {
			if !IsNull(l.items, i) {
				return i, nil
			}
		}
		return -1, nil
	})
}

// SliceList takes a list, the indexes of the first and the last item, and a step.
func SliceList(c *Call) arrow.Array {
	l := readLists(c.Args[0])
	firsts, lasts, steps := Read[int64](c.Args[1]), Read[int64](c.Args[2]), Read[int64](c.Args[3])
	return buildLists(c.strict(), []arrow.Array{l.items}, func(out *picker, row int) error {
		start, end := l.span(row)
		if start == end {
			return nil
		}
		if err := l.checkIndexes(firsts(row), lasts(row)); err != nil {
			return err
		}
		final, step := int64(end-start-1), steps(row)
		first, last := max(fromZero(firsts(row), end-start), 0), min(fromZero(lasts(row), end-start), final)
		switch {
		case first > final || last < 0, first < last && step < 0, first > last && step > 0:
			return nil
		case step == 0:
			return errors.New("the step of a slice is 0")
		case step == 1:
			out.addRange(0, start+int(first), start+int(last)+1)
			return nil
		case step > math.MaxInt64-last:
			return errors.New("the step of a slice overflows")
		}
		i := first
		for ; min(first, last) <= i && i <= max(first, last); i += step {
			out.add(item{0, start + int(i)})
		}
		return l.checkIndexes(step, i)
	})
}
