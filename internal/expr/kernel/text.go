package kernel

import (
	"fmt"
	"unicode/utf8"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
)

// MaxGrowth is the most bytes that repeating, padding or replacing may give one value.
const MaxGrowth = 16 << 20

// ErrTooLong fails a row whose value would pass MaxGrowth.
var ErrTooLong = fmt.Errorf("%w: a value longer than %d bytes", ErrUnsupported, MaxGrowth)

// text reads strings or binaries of either offset width without copying.
type text struct {
	narrow []int32
	wide   []int64
	data   string
	mask   int
}

func isWide(t arrow.DataType) bool {
	return t.ID() == arrow.LARGE_STRING || t.ID() == arrow.LARGE_BINARY
}

func readText(a arrow.Array) *text {
	d := a.Data()
	t := &text{mask: stride(a)}
	if data := d.Buffers()[2]; data != nil {
		t.data = unsafe.String(unsafe.SliceData(data.Bytes()), data.Len())
	}
	if ends := d.Buffers()[1].Bytes(); isWide(a.DataType()) {
		t.wide = arrow.GetData[int64](ends)[d.Offset():][:d.Len()+1]
	} else {
		t.narrow = arrow.GetData[int32](ends)[d.Offset():][:d.Len()+1]
	}
	return t
}

func (t *text) isSingle() bool { return t.mask == 0 }

func (t *text) at(row int) string {
	row &= t.mask
	if t.wide != nil {
		return t.data[t.wide[row]:t.wide[row+1]]
	}
	return t.data[t.narrow[row]:t.narrow[row+1]]
}

// all returns the bytes of every row, those under nulls included.
func (t *text) all() string {
	if t.wide != nil {
		return t.data[t.wide[0]:t.wide[len(t.wide)-1]]
	}
	return t.data[t.narrow[0]:t.narrow[len(t.narrow)-1]]
}

// rebasedOffsets returns the offsets that go with all.
func (t *text) rebasedOffsets() []byte {
	if t.wide != nil {
		return rebase(t.wide)
	}
	return rebase(t.narrow)
}

func rebase[O int32 | int64](ends []O) []byte {
	if ends[0] == 0 {
		return arrow.GetBytes(ends)
	}
	out := make([]O, len(ends))
	for i, end := range ends {
		out[i] = end - ends[0]
	}
	return arrow.GetBytes(out)
}

// buildText computes the rows of r that are not null; write appends a row's bytes to dst.
func buildText(r *result, write func(dst []byte, row int) ([]byte, error)) arrow.Array {
	if isWide(r.Type) {
		return buildOffsets[int64](r, write)
	}
	return buildOffsets[int32](r, write)
}

func buildOffsets[O int32 | int64](r *result, write func([]byte, int) ([]byte, error)) arrow.Array {
	const sample = 256 // rows after which the size of the whole is estimated
	ends := make([]O, r.Rows+1)
	var data []byte
	for row := range r.Rows {
		if row == sample {
			estimate := min(len(data)*(r.Rows/sample+1)*9/8, MaxGrowth)
			data = append(make([]byte, 0, estimate), data...)
		}
		if r.valid.has(row) {
			grown, err := write(data, row)
			if err == nil && !r.fits(len(grown)) {
				err = ErrFull
			}
			if err != nil {
				r.fail(row, err)
			} else {
				data = grown
			}
		}
		ends[row+1] = O(len(data))
	}
	return r.finish(nil, arrow.GetBytes(ends), data)
}

// Append1 is Map1 for a function that appends its text or bytes to dst.
func Append1[A Value](f func(dst []byte, a A) ([]byte, error)) Func {
	return func(c *Call) arrow.Array {
		a := Read[A](c.Args[0])
		return buildText(c.strict(), func(dst []byte, row int) ([]byte, error) { return f(dst, a(row)) })
	}
}

// Length counts the characters of each value, as integers of type T.
func Length[T int32 | int64](c *Call) arrow.Array {
	in := readText(Spread(c.Args[0], c.Rows))
	if !isASCII(in.all()) {
		return build(c.strict(), func(row int) (T, error) { return T(utf8.RuneCountInString(in.at(row))), nil })
	}
	out := make([]T, c.Rows)
	if in.wide != nil {
		differences(out, in.wide)
	} else {
		differences(out, in.narrow)
	}
	return finishFixed(c.strict(), out)
}

func differences[T, O int32 | int64](out []T, offsets []O) {
	start := offsets[0]
	for i, end := range offsets[1:][:len(out)] {
		out[i], start = T(end-start), end
	}
}

// Join concatenates its arguments and is null where any of them is.
func Join(c *Call) arrow.Array { return join(c.strict(), c.Args, func(int) string { return "" }) }

// Concat concatenates the arguments that are not null.
func Concat(c *Call) arrow.Array {
	return join(&result{Call: c}, c.Args, func(int) string { return "" })
}

// ConcatSeparated is Concat with the first argument between the others. It is null where that one is.
func ConcatSeparated(c *Call) arrow.Array {
	return join(&result{c, validity(c.Rows, c.Args[0])}, c.Args[1:], readText(c.Args[0]).at)
}

func join(r *result, args []arrow.Array, separator func(row int) string) arrow.Array {
	parts, valid := make([]*text, len(args)), make([]bitmap, len(args))
	for i, arg := range args {
		parts[i], valid[i] = readText(arg), validity(r.Rows, arg)
	}
	return buildText(r, func(dst []byte, row int) ([]byte, error) {
		between, added := "", 0
		for i, part := range parts {
			if valid[i].has(row) {
				if added += len(between); added > MaxGrowth {
					return nil, ErrTooLong
				}
				dst = append(append(dst, between...), part.at(row)...)
				between = separator(row)
			}
		}
		return dst, nil
	})
}
