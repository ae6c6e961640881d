package expr

import (
	"crypto/md5"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/blake3"
	"golang.org/x/crypto/blake2b"
	"golang.org/x/crypto/blake2s"

	"lancekeeper/internal/expr/kernel"
)

func init() {
	register(hashFunctions)
	dictionaryKeepers = append(dictionaryKeepers, "encode", "decode")
}

var hashFunctions = []function{
	{"md5", 1, 1, func(b *binder, args []*node) *node {
		return b.apply("md5", typeView, appending(func(dst, data []byte) []byte {
			sum := md5.Sum(data)
			return hex.AppendEncode(dst, sum[:])
		}), b.bytes(args[0]))
	}},
	digestFunction("sha224"),
	digestFunction("sha256"),
	digestFunction("sha384"),
	digestFunction("sha512"),
	{"digest", 2, 2, func(b *binder, args []*node) *node {
		return b.applyNamed("digest", typeBinary, digests, b.bytes(b.jsonAsText(args[0])), args[1])
	}},
	recoding("encode", typeText, typeLargeText, encoders),
	recoding("decode", typeBinary, arrow.BinaryTypes.LargeBinary, decoders),
}

var (
	digests = map[string]kernel.Func{
		"md5":     appending(func(dst, data []byte) []byte { sum := md5.Sum(data); return append(dst, sum[:]...) }),
		"sha224":  appending(func(dst, data []byte) []byte { sum := sha256.Sum224(data); return append(dst, sum[:]...) }),
		"sha256":  kernel.SHA256,
		"sha384":  appending(func(dst, data []byte) []byte { sum := sha512.Sum384(data); return append(dst, sum[:]...) }),
		"sha512":  appending(func(dst, data []byte) []byte { sum := sha512.Sum512(data); return append(dst, sum[:]...) }),
		"blake2s": appending(func(dst, data []byte) []byte { sum := blake2s.Sum256(data); return append(dst, sum[:]...) }),
		"blake2b": appending(func(dst, data []byte) []byte { sum := blake2b.Sum512(data); return append(dst, sum[:]...) }),
		"blake3":  appending(func(dst, data []byte) []byte { sum := blake3.Sum256(data); return append(dst, sum[:]...) }),
	}
	encoders = map[string]kernel.Func{
		"hex":       encoder(hex.AppendEncode),
		"base64":    encoder(base64.RawStdEncoding.AppendEncode),
		"base64pad": encoder(base64.StdEncoding.AppendEncode),
	}
	decoders = map[string]kernel.Func{
		"hex":       kernel.Append1(func(dst []byte, s string) ([]byte, error) { return hex.AppendDecode(dst, kernel.Bytes(s)) }),
		"base64":    kernel.Append1(decodeBase64),
		"base64pad": kernel.Append1(decodeBase64),
	}
)

func appending(f func(dst, data []byte) []byte) kernel.Func {
	return kernel.Append1(func(dst []byte, s string) ([]byte, error) { return f(dst, kernel.Bytes(s)), nil })
}

// encoder limits the input, because each nested call would double it.
func encoder(encode func(dst, data []byte) []byte) kernel.Func {
	return kernel.Append1(func(dst []byte, s string) ([]byte, error) {
		if len(s) > kernel.MaxGrowth {
			return nil, kernel.ErrTooLong
		}
		return encode(dst, kernel.Bytes(s)), nil
	})
}

var strictBase64 = base64.RawStdEncoding.Strict()

// decodeBase64 takes all, some or none of the padding, but no line breaks, which Go would skip.
func decodeBase64(dst []byte, s string) ([]byte, error) {
	digits := strings.TrimRight(s, "=")
	if at := strings.IndexAny(digits, "\r\n"); at >= 0 {
		return nil, base64.CorruptInputError(at)
	}
	if padded := (len(digits) + 3) &^ 3; len(s) > padded {
		return nil, base64.CorruptInputError(padded)
	}
	return strictBase64.AppendDecode(dst, kernel.Bytes(digits))
}

func digestFunction(name string) function {
	return function{name, 1, 1, func(b *binder, args []*node) *node {
		return b.apply(name, typeBinary, digests[name], b.bytes(b.jsonAsText(args[0])))
	}}
}

// recoding defines a function whose result is large if its input is.
func recoding(name string, t, large arrow.DataType, kernels map[string]kernel.Func) function {
	return function{name, 2, 2, func(b *binder, args []*node) *node {
		data, method := b.decoded(args[0]), b.decoded(args[1])
		switch {
		case isDictionary(args[0].typ):
			if !isText(data.typ) {
				b.unsupported("%s() of %s, which LanceDB cannot compute", name, args[0].typ)
			}
		case is(data.typ, arrow.LARGE_STRING, arrow.LARGE_BINARY):
			return b.applyNamed(name, large, kernels, data, method)
		case is(data.typ, arrow.FIXED_SIZE_BINARY):
			data = b.cast(data, typeBinary)
		}
		return b.applyNamed(name, t, kernels, b.bytes(data), method)
	}}
}

// bytes admits text and binary data, which kernels read alike.
func (b *binder) bytes(n *node) *node {
	if is(n.typ, arrow.NULL) {
		return null(typeBinary)
	}
	if !isText(n.typ) && !isBinary(n.typ) {
		b.invalid("%s where text or binary data is needed", n.typ)
	}
	return n
}

// applyNamed runs the kernel that a constant names. LanceDB declares a column
// with any other name too, and then fails on every row.
func (b *binder) applyNamed(op string, t arrow.DataType, kernels map[string]kernel.Func, data, name *node) *node {
	if !isText(name.typ) && !is(name.typ, arrow.NULL) {
		b.invalid("%s where the name of a method is needed", name.typ)
	}
	method, _ := constantOf[string](name)
	if f := kernels[method]; f != nil {
		return b.apply(op+" "+method, t, f, data)
	}
	err := fmt.Errorf("%s() needs one of the constants '%s'", op, strings.Join(slices.Sorted(maps.Keys(kernels)), "', '"))
	return b.apply(op, t, failEveryRow(err), data, name)
}
