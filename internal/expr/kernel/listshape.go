package kernel

import (
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
)

var (
	errNoFirstList = errors.New("an empty list has no first list to measure")
	errUnderNull   = fmt.Errorf("%w: LanceDB's result depends on what happens to lie under a null", ErrUnsupported)
)

func (l lists) length(row int) int {
	start, end := l.span(row)
	return end - start
}

// levels holds lists, the lists that are their items, and so on.
type levels []lists

func readLevels(a arrow.Array) levels {
	all := levels{readLists(a)}
	for a = all[0].items; isList(a.DataType()); a = all[len(all)-1].items {
		all = append(all, readLists(a))
	}
	return all
}

// appendDimensions appends the length of a row's list, of its first item, and so on for each level.
func (all levels) appendDimensions(dst []uint64, row int) ([]uint64, error) {
	for depth, l := range all {
		start, end := l.innerSpan(row)
		if start == end && depth < len(all)-1 {
			return nil, errNoFirstList
		}
		dst, row = append(dst, uint64(end-start)), start
	}
	return dst, nil
}

// Dimensions returns the length of each list, of its first item, and so on. It is null for an empty list.
func Dimensions(c *Call) arrow.Array {
	all, r := readLevels(c.Args[0]), c.strict()
	return generateLists(r, func(dst []uint64, row int) ([]uint64, error) {
		if all[0].length(row) == 0 {
			r.setNull(row)
			return dst, nil
		}
		return all.appendDimensions(dst, row)
	})
}

// Cardinality returns the product of the Dimensions, or the size of a map.
func Cardinality(c *Call) arrow.Array {
	all := readLevels(c.Args[0])
	var dimensions []uint64
	return build(c.strict(), func(row int) (product uint64, err error) {
		if all[0].length(row) == 0 {
			return 0, nil
		}
		dimensions, err = all.appendDimensions(dimensions[:0], row)
		product = 1
		for _, d := range dimensions {
			product *= d
		}
		return product, err
	})
}

// ListLength returns the dimension that its second argument names, or null if there is no such.
func ListLength(c *Call) arrow.Array {
	all, wanted, r := readLevels(c.Args[0]), Read[int64](c.Args[1]), c.strict()
	var dimensions []uint64
	return build(r, func(row int) (_ uint64, err error) {
		depth := min(max(wanted(row), 0), int64(len(all)))
		if dimensions, err = all[:depth].appendDimensions(dimensions[:0], row); err != nil {
			return 0, err
		}
		if depth == 0 || depth < wanted(row) {
			r.setNull(row)
			return 0, nil
		}
		return dimensions[depth-1], nil
	})
}

// ListDepth returns how many levels of lists its argument has.
func ListDepth(c *Call) arrow.Array {
	depth := uint64(len(readLevels(c.Args[0])))
	return build(c.strict(), func(int) (uint64, error) { return depth, nil })
}

// IsEmptyList reports whether a list has no items.
func IsEmptyList(c *Call) arrow.Array {
	l := readLists(c.Args[0])
	return build(c.strict(), func(row int) (bool, error) { return l.length(row) == 0, nil })
}

// ZeroForNull returns its first argument with the 0 that lies under each null.
// If something else lies there, and no other argument is null, the row fails.
func ZeroForNull(c *Call) arrow.Array {
	value := Read[int64](c.Args[0])
	return build(c.nullWith(c.Args[1:]...), func(row int) (int64, error) {
		if IsNull(c.Args[0], row) && value(row) != 0 {
			return 0, errUnderNull
		}
		return value(row), nil
	})
}

// SlotsForNull returns fixed-size lists with the null slots that lie under
// each null. If something else lies there, the row fails.
func SlotsForNull(c *Call) arrow.Array {
	l := readLists(c.Args[0])
	return buildLists(c.nullWith(), []arrow.Array{l.items}, func(out *picker, row int) error {
		start, end := l.slots(row)
		for i := start; i < end && l.null(row); i++ {
			if !IsNull(l.items, i) {
				return errUnderNull
			}
		}
		out.addRange(0, start, end)
		return nil
	})
}

// DoubtNulls returns its first argument, and fails the rows in which that is null and no other is.
func DoubtNulls(c *Call) arrow.Array {
	r := c.nullWith(c.Args[1:]...)
	for row := range c.Rows {
		if IsNull(c.Args[0], row) {
			r.fail(row, errUnderNull)
		}
	}
	return Spread(c.Args[0], c.Rows)
}

// DoubtNullLists returns its argument, and fails the rows that hold a null list at any depth.
func DoubtNullLists(c *Call) arrow.Array {
	all, r := readLevels(c.Args[0]), c.strict()
	for row := range c.Rows {
		start, end := all[0].span(row)
		for _, l := range all[1:] {
			if start == end {
				break
			}
			for i := start; i < end; i++ {
				if l.null(i) {
					r.fail(row, errUnderNull)
				}
			}
			start, _ = l.slots(start)
			_, end = l.slots(end - 1)
		}
	}
	return Spread(c.Args[0], c.Rows)
}
