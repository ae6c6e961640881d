package kernel

import (
	"cmp"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// itemOrder compares two items and returns -1, 0 or 1.
type itemOrder func(x, y item) int

// orderBy returns the order of the values, none null, in some arrays of one type.
type orderBy func(sources []arrow.Array) itemOrder

func by[T Value](compare func(a, b T) int) orderBy {
	return func(sources []arrow.Array) itemOrder {
		read := make([]func(int) T, len(sources))
		for i, source := range sources {
			read[i] = readItems[T](source)
		}
		return func(x, y item) int { return compare(read[x.source](x.index), read[y.source](y.index)) }
	}
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

// CanOrder reports whether the kernels that compare items take values of type t.
func CanOrder(t arrow.DataType) bool {
	if nested, ok := t.(arrow.NestedType); ok {
		return !slices.ContainsFunc(nested.Fields(), func(f arrow.Field) bool { return !CanOrder(f.Type) })
	}
	id := t.ID()
	return id == arrow.NULL || orders[id] != nil && id != arrow.FIXED_SIZE_BINARY && id != arrow.INTERVAL_MONTH_DAY_NANO
}

// orderItems returns the order of the sources' rows: lists and structs go item
// by item, and at any depth a null equals a null and comes first, or last.
func orderItems(nullsLast bool, sources ...arrow.Array) itemOrder {
	order := orderValues(nullsLast, sources)
	if !slices.ContainsFunc(sources, func(a arrow.Array) bool { return a.NullN() > 0 }) {
		return order
	}
	return func(x, y item) int {
		xNull, yNull := IsNull(sources[x.source], x.index), IsNull(sources[y.source], y.index)
		if !xNull && !yNull {
			return order(x, y)
		}
		return falseFirst(xNull == nullsLast, yNull == nullsLast)
	}
}

func orderValues(nullsLast bool, sources []arrow.Array) itemOrder {
	children := func(child func(arrow.Array) arrow.Array) itemOrder {
		all := make([]arrow.Array, len(sources))
		for i, source := range sources {
			all[i] = child(source)
		}
		return orderItems(nullsLast, all...)
	}
	switch first := sources[0].(type) {
	case *array.Null:
		return nil // there are no values to compare
	case array.ListLike:
		order := children(func(a arrow.Array) arrow.Array { return readLists(a).items })
		return func(x, y item) int {
			i, iEnd := sources[x.source].(array.ListLike).ValueOffsets(x.index)
			j, jEnd := sources[y.source].(array.ListLike).ValueOffsets(y.index)
			for ; i < iEnd && j < jEnd; i, j = i+1, j+1 {
				if outcome := order(item{x.source, int(i)}, item{y.source, int(j)}); outcome != 0 {
					return outcome
				}
			}
			return cmp.Compare(iEnd-i, jEnd-j)
		}
	case *array.Struct:
		fields := make([]itemOrder, first.NumField())
		for i := range fields {
			fields[i] = children(func(a arrow.Array) arrow.Array { return a.(*array.Struct).Field(i) })
		}
		return func(x, y item) int {
			for _, order := range fields {
				if outcome := order(x, y); outcome != 0 {
					return outcome
				}
			}
			return 0
		}
	}
	return OrderOf(sources[0].DataType()).items(sources)
}

// CompareNested is Ordered.Compare for any type that CanOrder admits. Nulls inside the values are equal and come first.
func CompareNested(wanted Outcomes) Func {
	return func(c *Call) arrow.Array {
		order, left, right := orderItems(false, c.Args[:2]...), stride(c.Args[0]), stride(c.Args[1])
		return build(c.strict(), func(row int) (bool, error) {
			return wanted>>(order(item{0, row & left}, item{1, row & right})+1)&1 != 0, nil
		})
	}
}

// SortList orders the items of each list.
func SortList(descending, nullsFirst bool) Func {
	return func(c *Call) arrow.Array {
		l := readLists(c.Args[0])
		order := orderItems(nullsFirst == descending, l.items)
		var sorted []item
		return buildLists(c.nullWith(c.Args[0]), []arrow.Array{l.items}, func(out *picker, row int) error {
			sorted = l.appendItems(sorted[:0], 0, row)
			if slices.SortFunc(sorted, order); descending {
				slices.Reverse(sorted)
			}
			for _, it := range sorted {
				out.add(it)
			}
			return nil
		})
	}
}

// appendItems appends a row's items, for lists whose items are the given source.
func (l lists) appendItems(dst []item, source, row int) []item {
	for i, end := l.span(row); i < end; i++ {
		dst = append(dst, item{source, i})
	}
	return dst
}

// ExtremeItem returns each list's greatest item for sign 1 and its least for -1, skipping nulls.
func ExtremeItem(sign int) Func {
	return func(c *Call) arrow.Array {
		l := readLists(c.Args[0])
		order := orderItems(false, l.items)
		return chooseItems(c.strict(), l, func(row int) (int, error) {
			best := -1
			for i, end := l.span(row); i < end; i++ {
				if !IsNull(l.items, i) && (best < 0 || order(item{0, i}, item{0, best}) == sign) {
					best = i
				}
			}
			return best, nil
		})
	}
}
