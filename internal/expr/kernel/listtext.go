package kernel

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/arrays"
)

// PlainFloat writes the shortest digits that identify a float, with no exponent and no ".0".
func PlainFloat[T Float](dst []byte, v T) ([]byte, error) {
	if math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) {
		return appendFloat(dst, v)
	}
	start := len(dst)
	dst = strconv.AppendFloat(dst, float64(v), 'f', -1, bitsOf[T]())
	// Halfway between two shortest forms, v ends in 25 or 75. Go takes the even one, Rust the one above.
	_, fraction, _ := bytes.Cut(dst[start:], []byte("."))
	if bytes.HasSuffix(fraction, []byte("2")) && math.Abs(math.Mod(math.Ldexp(float64(v), len(fraction)+1), 2)) == 1 {
		dst[len(dst)-1] = '3'
	}
	return dst, nil
}

// JoinItems takes lists of text at any depth, a separator, and the text for nulls, without which they are skipped.
func JoinItems(c *Call) arrow.Array {
	all, separator, nullText := readLevels(c.Args[0]), Read[string](c.Args[1]), Read[string](c.Args[2])
	leaves := all[len(all)-1].items
	var leaf func(int) string
	if leaves.DataType().ID() != arrow.NULL {
		leaf = readItems[string](leaves)
	}
	var (
		out     []byte
		between string
		added   int // bytes that the list does not hold
		write   func(depth, i, row int)
	)
	put := func(s string, row int) {
		if added += len(between); added <= MaxGrowth {
			out, between = append(append(out, between...), s...), separator(row)
		}
	}
	write = func(depth, i, row int) {
		switch isLeaf := depth == len(all); {
		case isLeaf && leaf == nil: // untyped nulls are never written
		case isLeaf && leaves.IsValid(i):
			put(leaf(i), row)
		case !isLeaf && !all[depth].null(i):
			for j, end := all[depth].span(i); j < end; j++ {
				write(depth+1, j, row)
			}
		case !IsNull(c.Args[2], row):
			added += len(nullText(row))
			put(nullText(row), row)
		}
	}
	return buildText(c.nullWith(c.Args[:2]...), func(dst []byte, row int) ([]byte, error) {
		out, between, added = dst, "", 0
		if write(0, row, row); added > MaxGrowth {
			return nil, ErrTooLong
		}
		return out, nil
	})
}

// SplitText takes text, a separator, and the part that stands for null. A null
// separator splits between characters and an empty one nowhere.
func SplitText(c *Call) arrow.Array {
	whole, separator, nullText := Read[string](c.Args[0]), Read[string](c.Args[1]), Read[string](c.Args[2])
	r, ends := c.nullWith(c.Args[0]), make([]int64, c.Rows+1)
	var parts []string
	var nulls []int
	for row := range c.Rows {
		switch s := whole(row); {
		case !r.valid.has(row) || s == "":
		case len(parts) > r.growth()/numberBytes:
			r.fail(row, ErrFull)
		case IsNull(c.Args[1], row):
			parts = append(parts, strings.Split(s, "")...)
		case separator(row) == "":
			parts = append(parts, s)
		default:
			parts = slices.AppendSeq(parts, strings.SplitSeq(s, separator(row)))
		}
		ends[row+1] = int64(len(parts))
		for i := int(ends[row]); i < len(parts) && !IsNull(c.Args[2], row); i++ {
			if parts[i] == nullText(row) {
				nulls = append(nulls, i)
			}
		}
	}
	items := arrays.Nulls(itemType(c.Type), 0)
	if len(parts) > 0 {
		flat := &result{Call: &Call{Rows: len(parts), Args: c.Args, Type: items.DataType(), Fail: failOwner(r, ends)}}
		for _, i := range nulls {
			flat.setNull(i)
		}
		items = build(flat, func(i int) (string, error) { return parts[i], nil })
	}
	return finishLists(r, items, ends)
}
