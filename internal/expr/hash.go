package expr

import (
	"crypto/md5" //nolint:gosec // the SQL function, not a safeguard
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/kernel"
)

func init() { register(hashFunctions) }

var hashFunctions = []function{
	digest("md5", typeView, func(dst, data []byte) []byte {
		sum := md5.Sum(data) //nolint:gosec // as above
		return hex.AppendEncode(dst, sum[:])
	}),
	digest("sha256", typeBinary, func(dst, data []byte) []byte {
		sum := sha256.Sum256(data)
		return append(dst, sum[:]...)
	}),
	digest("sha512", typeBinary, func(dst, data []byte) []byte {
		sum := sha512.Sum512(data)
		return append(dst, sum[:]...)
	}),
}

func digest(name string, t arrow.DataType, appendSum func(dst, data []byte) []byte) function {
	f := kernel.Append1(func(dst []byte, s string) ([]byte, error) { return appendSum(dst, kernel.Bytes(s)), nil })
	return function{name, 1, 1, func(b *binder, args []*node) *node {
		if !isBinary(args[0].typ) {
			b.text(args[0])
		}
		return b.apply(name, t, f, args...)
	}}
}
