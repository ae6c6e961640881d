package kernel

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// finder returns the lists of c's first argument, and a test of whether their
// item i is the second argument's value in a row. Null is null, except that
// among lists a null item matches nothing and a null value matches the empty list.
func finder(c *Call) (l lists, matches func(i, row int) bool) {
	l, wanted := readLists(c.Args[0]), c.Args[1]
	order, mask := orderItems(false, l.items, wanted), stride(wanted)
	equal := func(i, row int) bool { return order(item{0, i}, item{1, row & mask}) == 0 }
	if !isList(wanted.DataType()) {
		return l, equal
	}
	inner := readLists(l.items)
	return l, func(i, row int) bool {
		if IsNull(wanted, row) {
			start, end := inner.span(i)
			return !inner.null(i) && start == end
		}
		return equal(i, row)
	}
}

// HasItem reports whether a list holds a value.
func HasItem(c *Call) arrow.Array {
	l, matches := finder(c)
	return build(c.strict(), func(row int) (bool, error) {
		for i, end := l.span(row); i < end; i++ {
			if matches(i, row) {
				return true, nil
			}
		}
		return false, nil
	})
}

// ItemPosition finds a value in a list, looking from the position in the third argument on.
func ItemPosition(c *Call) arrow.Array {
	l, matches := finder(c)
	r, from := c.nullWith(c.Args[0], c.Args[2]), Read[int64](c.Args[2])
	return build(r, func(row int) (uint64, error) {
		start, end := l.span(row)
		if from(row) < 1 || from(row)-1 > int64(end-start) {
			return 0, fmt.Errorf("cannot search a list of %d items from position %d", end-start, from(row))
		}
		for i := start + int(from(row)) - 1; i < end; i++ {
			if matches(i, row) {
				return uint64(i - start + 1), nil
			}
		}
		r.setNull(row)
		return 0, nil
	})
}

// ItemPositions finds a value wherever it is in a list.
func ItemPositions(c *Call) arrow.Array {
	l, matches := finder(c)
	return generateLists(c.nullWith(c.Args[0]), func(dst []uint64, row int) ([]uint64, error) {
		start, end := l.span(row)
		for i := start; i < end; i++ {
			if matches(i, row) {
				dst = append(dst, uint64(i-start+1))
			}
		}
		return dst, nil
	})
}

// RemoveItems takes a list, a value and how many times at most to remove it.
func RemoveItems(c *Call) arrow.Array {
	if c.Args[1].DataType().ID() == arrow.NULL { // to LanceDB an untyped null is a value like any other
		return substitute(c.nullWith(c.Args[0], c.Args[2]), nil)
	}
	return substitute(c.strict(), nil)
}

// ReplaceItems takes a list, a value, its replacement and how many times at most to replace it.
func ReplaceItems(c *Call) arrow.Array {
	return substitute(c.nullWith(c.Args[0], c.Args[3]), c.Args[2:3])
}

// substitute puts the values of with in place of the first matches; the last argument says how many.
func substitute(r *result, with []arrow.Array) arrow.Array {
	l, matches := finder(r.Call)
	limit := Read[int64](r.Args[len(r.Args)-1])
	return buildLists(r, append([]arrow.Array{l.items}, with...), func(out *picker, row int) error {
		kept, end := l.span(row)
		for i, left := kept, limit(row); i < end && left > 0; i++ {
			if matches(i, row) {
				out.addRange(0, kept, i)
				for _, values := range with {
					out.add(valueItem(1, values, row))
				}
				kept, left = i+1, left-1
			}
		}
		out.addRange(0, kept, end)
		return nil
	})
}

// itemSets treats lists as sets, in which null is a value. It works by sorting,
// so that it needs nothing of a type but its order and long lists stay cheap.
type itemSets struct {
	lists []lists
	items []arrow.Array
	order itemOrder
	// members holds the sorted items of row memberRow of the lists at the same index.
	members   [][]item
	memberRow []int
	scratch   []int
	repeated  []bool
}

func newItemSets(args []arrow.Array) *itemSets {
	s := &itemSets{members: make([][]item, len(args)), memberRow: slices.Repeat([]int{-1}, len(args))}
	s.lists, s.items = readAllLists(args)
	s.order = orderItems(false, s.items...)
	return s
}

// has reports whether a row of the source holds it. A constant list is sorted only once.
func (s *itemSets) has(source, row int, it item) bool {
	if row &= s.lists[source].mask; s.memberRow[source] != row {
		s.members[source], s.memberRow[source] = s.lists[source].appendItems(s.members[source][:0], source, row), row
		slices.SortFunc(s.members[source], s.order)
	}
	_, found := slices.BinarySearchFunc(s.members[source], it, s.order)
	return found
}

// addDistinct picks the first of each value among the candidates, in their order.
func (s *itemSets) addDistinct(out *picker, candidates []item) {
	s.scratch, s.repeated = s.scratch[:0], s.repeated[:0]
	for i := range candidates {
		s.scratch, s.repeated = append(s.scratch, i), append(s.repeated, false)
	}
	slices.SortStableFunc(s.scratch, func(i, j int) int { return s.order(candidates[i], candidates[j]) })
	for k := 1; k < len(candidates); k++ {
		s.repeated[s.scratch[k]] = s.order(candidates[s.scratch[k-1]], candidates[s.scratch[k]]) == 0
	}
	for i, it := range candidates {
		if !s.repeated[i] {
			out.add(it)
		}
	}
}

// setOperation returns the kernel that keeps the first of each value among the items that gather appends.
func setOperation(gather func(s *itemSets, dst []item, row int) []item) Func {
	return func(c *Call) arrow.Array {
		s := newItemSets(c.Args)
		var candidates []item
		return buildLists(c.strict(), s.items, func(out *picker, row int) error {
			candidates = gather(s, candidates[:0], row)
			s.addDistinct(out, candidates)
			return nil
		})
	}
}

// The kernels that give lists without repeats.
var (
	// UniteLists takes any number of lists.
	UniteLists = setOperation(func(s *itemSets, dst []item, row int) []item {
		for source, l := range s.lists {
			dst = l.appendItems(dst, source, row)
		}
		return dst
	})
	// IntersectLists keeps the order of the longer list, or else of the first.
	IntersectLists = setOperation(func(s *itemSets, dst []item, row int) []item {
		longer := 0
		if s.lists[0].length(row) < s.lists[1].length(row) {
			longer = 1
		}
		return slices.DeleteFunc(s.lists[longer].appendItems(dst, longer, row), func(it item) bool { return !s.has(1-longer, row, it) })
	})
	// SubtractLists keeps the items of the first list that the second lacks.
	SubtractLists = setOperation(func(s *itemSets, dst []item, row int) []item {
		return slices.DeleteFunc(s.lists[0].appendItems(dst, 0, row), func(it item) bool { return s.has(1, row, it) })
	})
)

// HasItems reports whether the first list holds all items of the second, or else any.
func HasItems(all bool) Func {
	return func(c *Call) arrow.Array {
		s := newItemSets(c.Args)
		return build(c.strict(), func(row int) (bool, error) {
			for i, end := s.lists[1].span(row); i < end; i++ {
				if s.has(0, row, item{1, i}) != all {
					return !all, nil
				}
			}
			return all, nil
		})
	}
}
