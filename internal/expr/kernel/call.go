// Package kernel holds the loops that compute on Arrow arrays with the results
// of LanceDB's engine. It knows nothing of SQL text or of coercion: arguments
// arrive in the types that a kernel was chosen for.
package kernel

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"lancekeeper/internal/arrays"
)

// ErrUnsupported marks what LanceDB may compute but we cannot prove.
var ErrUnsupported = errors.New("not supported")

// Func computes an array of c.Rows values of c.Type. It is safe for concurrent
// use and never modifies its arguments.
type Func func(c *Call) arrow.Array

// Call is one application of a Func.
type Call struct {
	// Rows is at least 1.
	Rows int
	// Args each hold Rows values, or a single value that stands for every row.
	Args []arrow.Array
	// Type is the type of the result.
	Type arrow.DataType
	// Fail reports a row that has no value. The Func leaves that row null.
	Fail func(row int, err error)
	// Spare, if set, lowers the bytes by which the result may outgrow the arguments before ErrFull.
	Spare int
}

// Integer is any integer that Arrow stores.
type Integer interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

// Float is a float that we compute on.
type Float interface{ float32 | float64 }

// Number is an Integer or a Float.
type Number interface{ Integer | Float }

// Value is what one row holds. A string stands for text and for binary data.
type Value interface {
	Number | decimal128.Num | bool | string
}

// stride returns a mask for row numbers: all ones for a column, zero for a single value.
func stride(a arrow.Array) int {
	if a.Len() == 1 {
		return 0
	}
	return -1
}

// values views a fixed-width array as a slice.
func values[T Value](a arrow.Array) []T {
	d := a.Data()
	raw := d.Buffers()[1].Bytes()
	var zero T
	all := unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(raw))), len(raw)/int(unsafe.Sizeof(zero)))
	return all[d.Offset() : d.Offset()+d.Len()]
}

// Read returns a function that gives a's value in a row. Under a null it gives junk.
func Read[T Value](a arrow.Array) func(row int) T {
	mask := stride(a)
	var read any
	switch any(*new(T)).(type) {
	case string:
		read = readText(a).at
	case bool:
		bools := a.(*array.Boolean)
		read = func(row int) bool { return bools.Value(row & mask) }
	default:
		fixed := values[T](a)
		return func(row int) T { return fixed[row&mask] }
	}
	return read.(func(int) T)
}

// IsNull reports whether a is null in a row.
func IsNull(a arrow.Array, row int) bool {
	return a.DataType().ID() == arrow.NULL || a.IsNull(row&stride(a))
}

// bitmap has a bit for each row. As a validity, nil means that no row is null.
type bitmap []byte

func newBitmap(rows int) bitmap { return make(bitmap, (rows+7)/8) }

func fullBitmap(rows int) bitmap {
	b := newBitmap(rows)
	for i := range b {
		b[i] = 0xff
	}
	return b
}

func (b bitmap) has(row int) bool { return b == nil || b[row>>3]&(1<<(row&7)) != 0 }
func (b bitmap) set(row int)      { b[row>>3] |= 1 << (row & 7) }

// copyBits returns one of a's bit buffers, starting at bit 0 and spread over rows.
func copyBits(a arrow.Array, buffer, rows int) bitmap {
	bits, offset := a.Data().Buffers()[buffer].Bytes(), a.Data().Offset()
	if a.Len() == 1 && bitutil.BitIsSet(bits, offset) {
		return fullBitmap(rows)
	}
	out := newBitmap(rows)
	if a.Len() > 1 {
		bitutil.CopyBitmap(bits, offset, rows, out, 0)
	}
	return out
}

// validity returns a fresh bitmap of the rows in which no array is null.
func validity(rows int, all ...arrow.Array) bitmap {
	var valid bitmap
	for _, a := range all {
		if a.DataType().ID() == arrow.NULL {
			return newBitmap(rows)
		}
		if a.NullN() == 0 {
			continue
		}
		bits := copyBits(a, 0, rows)
		for i := range valid {
			bits[i] &= valid[i]
		}
		valid = bits
	}
	return valid
}

// result is an array in the making.
type result struct {
	*Call
	valid bitmap
}

// strict starts a result that is null wherever an argument is.
func (c *Call) strict() *result { return &result{c, validity(c.Rows, c.Args...)} }

// fail makes a row null and reports it, unless it is null already.
func (r *result) fail(row int, err error) {
	if r.valid.has(row) {
		r.setNull(row)
		r.Fail(row, err)
	}
}

func (r *result) setNull(row int) {
	if r.valid == nil {
		r.valid = fullBitmap(r.Rows)
	}
	r.valid[row>>3] &^= 1 << (row & 7)
}

// finish makes the array from the buffers that follow the validity.
func (r *result) finish(children []arrow.ArrayData, data ...[]byte) arrow.Array {
	buffers, nulls := []*memory.Buffer{nil}, 0
	if r.valid != nil {
		buffers[0], nulls = memory.NewBufferBytes(r.valid), r.Rows-bitutil.CountSetBits(r.valid, 0, r.Rows)
	}
	for _, b := range data {
		buffers = append(buffers, memory.NewBufferBytes(b))
	}
	return array.MakeFromData(array.NewData(r.Type, r.Rows, buffers, children, nulls, 0))
}

func finishFixed[T Value](r *result, out []T) arrow.Array { return r.finish(nil, bytesOf(out)) }

func bytesOf[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(*new(T))))
}

// build computes the rows of r that are not null.
func build[R Value](r *result, compute func(row int) (R, error)) arrow.Array {
	switch compute := any(compute).(type) {
	case func(int) (string, error):
		return buildText(r, func(dst []byte, row int) ([]byte, error) {
			s, err := compute(row)
			return append(dst, s...), err
		})
	case func(int) (bool, error):
		out := newBitmap(r.Rows)
		for row := range r.Rows {
			if !r.valid.has(row) {
				continue
			}
			if v, err := compute(row); err != nil {
				r.fail(row, err)
			} else if v {
				out.set(row)
			}
		}
		return r.finish(nil, out)
	}
	out := make([]R, r.Rows)
	for row := range out {
		if !r.valid.has(row) {
			continue
		}
		if v, err := compute(row); err != nil {
			r.fail(row, err)
		} else {
			out[row] = v
		}
	}
	return finishFixed(r, out)
}

// Map1 applies f to each row in which the argument is not null. An error fails that row.
func Map1[A, R Value](f func(A) (R, error)) Func {
	return func(c *Call) arrow.Array {
		a := Read[A](c.Args[0])
		return build(c.strict(), func(row int) (R, error) { return f(a(row)) })
	}
}

// Map2 is Map1 for two arguments.
func Map2[A, B, R Value](f func(A, B) (R, error)) Func {
	return func(c *Call) arrow.Array {
		a, b := Read[A](c.Args[0]), Read[B](c.Args[1])
		return build(c.strict(), func(row int) (R, error) { return f(a(row), b(row)) })
	}
}

// Map3 is Map1 for three arguments.
func Map3[A, B, C, R Value](f func(A, B, C) (R, error)) Func {
	return func(c *Call) arrow.Array {
		x, y, z := Read[A](c.Args[0]), Read[B](c.Args[1]), Read[C](c.Args[2])
		return build(c.strict(), func(row int) (R, error) { return f(x(row), y(row), z(row)) })
	}
}

// Pure1 is Map1 for a function that cannot fail.
func Pure1[A, R Value](f func(A) R) Func {
	return Map1(func(a A) (R, error) { return f(a), nil })
}

// Pure2 is Map2 for a function that cannot fail.
func Pure2[A, B, R Value](f func(A, B) R) Func {
	return Map2(func(a A, b B) (R, error) { return f(a, b), nil })
}

// Scalar returns the single value v as an array of type t.
func Scalar[T Value](t arrow.DataType, v T) arrow.Array {
	return build(&result{Call: &Call{Rows: 1, Type: t}}, func(int) (T, error) { return v, nil })
}

// Spread returns a with rows values, repeating it if it is a single value.
func Spread(a arrow.Array, rows int) arrow.Array {
	if a.Len() == rows {
		return a
	}
	return arrays.Take(a, make([]int32, rows))
}

// Then feeds the result of first, which has type t, to second.
func Then(first Func, t arrow.DataType, second Func) Func {
	return func(c *Call) arrow.Array {
		between := first(&Call{Rows: c.Rows, Args: c.Args, Type: t, Fail: c.Fail, Spare: c.Spare})
		return second(&Call{Rows: c.Rows, Args: []arrow.Array{between}, Type: c.Type, Fail: c.Fail, Spare: c.Spare})
	}
}

// Try turns f's failures into nulls, except where we do not know whether LanceDB fails.
func Try(f Func) Func {
	return func(c *Call) arrow.Array {
		quiet := *c
		quiet.Fail = func(row int, err error) {
			if errors.Is(err, ErrUnsupported) {
				c.Fail(row, err)
			}
		}
		return f(&quiet)
	}
}

// maxBatchGrowth is the most bytes by which the result of one call may outgrow its arguments.
const maxBatchGrowth = 64 << 20

// ErrFull fails a row for which the result has no room left. It may fit in a call with fewer rows.
var ErrFull = fmt.Errorf("%w: values that take too much memory to compute", ErrUnsupported)

// fits reports whether the result of c may take this many bytes.
func (c *Call) fits(bytes int) bool { return bytes <= c.growth() || bytes <= c.room() }

func (c *Call) growth() int { return min(cmp.Or(c.Spare, maxBatchGrowth), maxBatchGrowth) }

func (c *Call) room() int {
	const widening = 6 // what escaping JSON can do to a text, and more than a change of case can
	given := 0
	for _, arg := range c.Args {
		given += weigher(arg)(0, arg.Len())
	}
	return min(widening*given+c.growth(), math.MaxInt32)
}

// FixedBytes returns what every value of type t occupies, even a null, offsets aside.
func FixedBytes(t arrow.DataType) (bytes int) {
	switch t := t.(type) {
	case *arrow.FixedSizeListType:
		return int(t.Len()) * max(FixedBytes(t.Elem()), 1)
	case *arrow.StructType:
		for _, f := range t.Fields() {
			bytes += FixedBytes(f.Type)
		}
	case arrow.FixedWidthDataType:
		return t.BitWidth() / 8
	}
	return bytes
}
