package kernel

import (
	"encoding/binary"
	"fmt"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// integerToBinary writes the bytes of an integer, the least significant first.
func integerToBinary[T Integer](dst []byte, v T) ([]byte, error) {
	return binary.LittleEndian.AppendUint64(dst, uint64(v))[:len(dst)+int(unsafe.Sizeof(v))], nil
}

func fixedToBinary(c *Call) arrow.Array {
	in, mask := c.Args[0].(*array.FixedSizeBinary), stride(c.Args[0])
	return buildText(c.strict(), func(dst []byte, row int) ([]byte, error) { return append(dst, in.Value(row&mask)...), nil })
}

func binaryToFixed(c *Call) arrow.Array {
	in, width, r := Read[string](c.Args[0]), c.Type.(*arrow.FixedSizeBinaryType).ByteWidth, c.strict()
	out := make([]byte, c.Rows*width)
	for row := range c.Rows {
		if s := in(row); len(s) == width {
			copy(out[row*width:], s)
		} else if r.valid.has(row) {
			r.fail(row, fmt.Errorf("%d bytes do not make a %s", len(s), c.Type))
		}
	}
	return r.finish(nil, out)
}

// fixedBinaryOrder compares values of a fixed size as it does any other bytes.
func fixedBinaryOrder() *Ordered {
	loosen := func(args []arrow.Array) []arrow.Array {
		out := make([]arrow.Array, len(args))
		for i, arg := range args {
			out[i] = fixedToBinary(&Call{Rows: arg.Len(), Args: args[i : i+1], Type: arrow.BinaryTypes.LargeBinary, Fail: func(int, error) {}})
		}
		return out
	}
	onLoose := func(f Func) Func {
		return func(c *Call) arrow.Array {
			return f(&Call{Rows: c.Rows, Args: loosen(c.Args), Type: c.Type, Fail: c.Fail, Spare: c.Spare})
		}
	}
	bytes := natural[string]()
	return &Ordered{
		Compare: func(wanted Outcomes) Func { return onLoose(bytes.Compare(wanted)) },
		In:      func(items []arrow.Array) Func { return onLoose(bytes.In(loosen(items))) },
	}
}
