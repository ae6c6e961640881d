package kernel

import "github.com/apache/arrow-go/v18/arrow"

// present returns a fresh bitmap, never nil, of the rows in which a is not null.
func present(a arrow.Array, rows int) bitmap {
	if valid := validity(rows, a); valid != nil {
		return valid
	}
	return fullBitmap(rows)
}

// truths returns a fresh bitmap of the rows in which the booleans a hold want.
func truths(a arrow.Array, rows int, want bool) bitmap {
	out, valid := copyBits(a, 1, rows), present(a, rows)
	for i := range out {
		if !want {
			out[i] = ^out[i]
		}
		out[i] &= valid[i]
	}
	return out
}

// Holds returns a function that reports whether the booleans a are want, and not null, in a row.
func Holds(a arrow.Array, rows int, want bool) func(row int) bool { return truths(a, rows, want).has }

// Not negates booleans.
func Not(c *Call) arrow.Array { return c.strict().finish(nil, truths(c.Args[0], c.Rows, false)) }

// NotNull is true where its argument, of any type, has a value.
func NotNull(c *Call) arrow.Array { return (&result{Call: c}).finish(nil, present(c.Args[0], c.Rows)) }

// Is is true where its argument is want, and never null.
func Is(want bool) Func {
	return func(c *Call) arrow.Array { return (&result{Call: c}).finish(nil, truths(c.Args[0], c.Rows, want)) }
}

// Connective is three-valued OR if decisive is true, and AND if it is false.
func Connective(decisive bool) Func {
	return func(c *Call) arrow.Array {
		out, other, r := truths(c.Args[0], c.Rows, decisive), truths(c.Args[1], c.Rows, decisive), c.strict()
		for i := range out {
			out[i] |= other[i]
			if r.valid != nil {
				r.valid[i] |= out[i]
			}
			if !decisive {
				out[i] = ^out[i]
			}
		}
		return r.finish(nil, out)
	}
}
