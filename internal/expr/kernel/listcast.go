package kernel

import (
	"fmt"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/arrays"
)

// failOwner returns the Fail for the items of lists with the given offsets: a failed item fails its whole list.
func failOwner(r *result, ends []int64) func(item int, err error) {
	return func(item int, err error) {
		row := sort.Search(r.Rows, func(row int) bool { return ends[row+1] > int64(item) })
		r.fail(row, fmt.Errorf("in a list: %w", err))
	}
}

// CastList converts between lists of any kind, or between maps, and their items
// by castItem. A list that lacks the fixed size of the result fails, or if lenient is null.
func CastList(castItem Func, lenient bool) Func {
	return func(c *Call) arrow.Array {
		l, r := readLists(c.Args[0]), c.strict()
		items, ends := pickItems(r, l.items.DataType(), []arrow.Array{l.items}, func(out *picker, row int) error {
			start, end := l.span(row)
			switch size := slotsOf(c.Type); {
			case c.Type.ID() != arrow.FIXED_SIZE_LIST || end-start == size:
				out.addRange(0, start, end)
			case lenient:
				r.setNull(row)
			default:
				return fmt.Errorf("a list of %d items does not have the fixed size %d", end-start, size)
			}
			return nil
		})
		if !c.fits(items.Len() * FixedBytes(itemType(c.Type))) {
			for row := range c.Rows {
				r.fail(row, ErrFull)
			}
			return arrays.Nulls(c.Type, c.Rows)
		}
		converted := arrays.Nulls(itemType(c.Type), 0)
		if items.Len() > 0 {
			converted = castItem(&Call{Rows: items.Len(), Args: []arrow.Array{items}, Type: converted.DataType(), Fail: failOwner(r, ends)})
		}
		return finishLists(r, converted, ends)
	}
}

// CastStruct computes each field of the result from the whole argument.
func CastStruct(fields []Func) Func {
	return func(c *Call) arrow.Array {
		r, children := c.strict(), make([]arrow.ArrayData, len(fields))
		for i, f := range fields {
			t := c.Type.(*arrow.StructType).Field(i).Type
			children[i] = f(&Call{Rows: c.Rows, Args: c.Args, Type: t, Fail: r.fail}).Data()
		}
		return r.finish(children)
	}
}

// ListToText writes lists as [1, , 3]; itemToText writes the items.
func ListToText(itemToText Func) Func {
	return Then(CastList(itemToText, false), arrow.ListOf(arrow.BinaryTypes.String), func(c *Call) arrow.Array {
		l := readLists(c.Args[0])
		at := readItems[string](l.items)
		return buildText(c.strict(), func(dst []byte, row int) ([]byte, error) {
			dst = append(dst, '[')
			start, end := l.span(row)
			for i := start; i < end; i++ {
				if i > start {
					dst = append(dst, ", "...)
				}
				if l.items.IsValid(i) {
					dst = append(dst, at(i)...)
				}
			}
			return append(dst, ']'), nil
		})
	})
}

// readItems is Read for an array that may be empty.
func readItems[T Value](a arrow.Array) func(i int) T {
	if a.Len() == 0 {
		return nil
	}
	return Read[T](a)
}
