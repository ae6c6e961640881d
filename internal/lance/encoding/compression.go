package encoding

import (
	"math"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
)

// General-purpose compression puts the plain size first:
//
//	LZ4:   | u32 | raw block |
//	zstd:  | u64 | frame |

// The best ratios that the two formats can reach; a larger claim is damage.
const (
	maxLZ4Ratio  = 255
	maxZstdRatio = 1 << 15
)

// highRatio is what we expect of compression at most when we size a batch.
const highRatio = 16

// expander appends the plain form of src.
type expander func(dst, src []byte) ([]byte, error)

func newDecompressor(c *pb.Compression) (expander, error) {
	switch c.GetScheme() {
	case pb.Compression_LZ4:
		return expandLZ4, nil
	case pb.Compression_ZSTD:
		return expandZstd, nil
	}
	return nil, fault.Unsupportedf("compression scheme %d", c.GetScheme())
}

// plainSize splits off the size prefix.
func plainSize(src []byte, prefix int, maxRatio uint64) (size int, rest []byte, err error) {
	if len(src) < prefix {
		return 0, nil, fault.Corruptf("a compressed buffer of %d bytes", len(src))
	}
	claimed := uintAt(src, prefix, 0)
	if claimed > maxRatio*uint64(len(src)) {
		return 0, nil, fault.Corruptf("%d compressed bytes claim to hold %d", len(src), claimed)
	}
	if claimed > math.MaxInt32 {
		return 0, nil, fault.Unsupportedf("a compressed buffer that holds over 2 GiB")
	}
	return int(claimed), src[prefix:], nil
}

func expandLZ4(dst, src []byte) ([]byte, error) {
	size, block, err := plainSize(src, 4, maxLZ4Ratio)
	if err != nil || size == 0 {
		return dst, err
	}
	dst, out := extend(dst, size)
	if n, err := lz4.UncompressBlock(block, out); err != nil || n != size {
		return nil, fault.Corruptf("an LZ4 block does not yield its %d bytes", size)
	}
	return dst, nil
}

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true))
})

func expandZstd(dst, src []byte) ([]byte, error) {
	if len(src) == 0 {
		return dst, nil
	}
	var header zstd.Header
	if header.Decode(src) == nil && header.HasFCS { // old files have the frame alone
		src = append(le.AppendUint64(nil, header.FrameContentSize), src...)
	}
	size, frame, err := plainSize(src, 8, maxZstdRatio)
	if err != nil {
		return nil, err
	}
	if !zstdMayHold(frame, size) {
		return nil, fault.Corruptf("a zstd frame cannot hold %d bytes", size)
	}
	decoder, err := zstdDecoder()
	if err != nil {
		return nil, err
	}
	dst = slices.Grow(dst, size)
	out, err := decoder.DecodeAll(frame, dst[len(dst):len(dst):len(dst)+size])
	if err != nil || len(out) != size {
		return nil, fault.Corruptf("a zstd frame does not yield its %d bytes", size)
	}
	return append(dst, out...), nil
}

// zstdMayHold adds up the most that a frame's blocks can yield, since the
// format's best ratio lets a damaged size claim gigabytes.
//
//	block:  | size << 3 | kind << 1 | last: u24 | bytes, or the one to repeat |
func zstdMayHold(frame []byte, size int) bool {
	const repeated, compressed, blockBytes = 1, 2, 128 << 10
	var header zstd.Header
	rest, err := header.DecodeAndStrip(frame)
	if err != nil {
		return size == 0
	}
	for last := false; size > 0 && !last && len(rest) >= 3; {
		word := int(rest[0]) | int(rest[1])<<8 | int(rest[2])<<16
		stored, yield := word>>3, word>>3
		switch word >> 1 & 3 {
		case repeated:
			stored = 1
		case compressed:
			yield = blockBytes
		}
		last, size, rest = word&1 == 1, size-min(yield, blockBytes), rest[min(3+stored, len(rest)):]
	}
	return size <= 0
}

func generalCodec(scheme pb.Compression_Scheme, values *pb.Codec) *pb.Codec {
	return &pb.Codec{Kind: &pb.Codec_General_{General: &pb.Codec_General{
		Compression: &pb.Compression{Scheme: scheme}, Values: values,
	}}}
}

func zstdCodec(values *pb.Codec) *pb.Codec { return generalCodec(pb.Compression_ZSTD, values) }

// compressLZ4 reports false if it would save little.
func compressLZ4(src []byte) ([]byte, bool) {
	dst := make([]byte, 4+int(worthwhile*float64(len(src))))
	n, err := lz4.CompressBlock(src, dst[4:], nil)
	le.PutUint32(dst, uint32(len(src)))
	return dst[:4+n], err == nil && n > 0 && len(src) <= math.MaxInt32
}

var zstdEncoder = sync.OnceValues(func() (*zstd.Encoder, error) {
	return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), zstd.WithZeroFrames(true))
})

// compressEach sets dst to the values of src, each a zstd frame. It reports
// false if that saves little.
func compressEach(dst, src *Values) bool {
	encoder, err := zstdEncoder()
	if err != nil || len(src.Data) > math.MaxInt32 {
		return false
	}
	dst.reset()
	for i := range src.Len {
		value := src.bytesAt(i)
		dst.Data = encoder.EncodeAll(value, le.AppendUint64(dst.Data, uint64(len(value))))
		dst.endValue()
	}
	return float64(len(dst.Data)) <= worthwhile*float64(len(src.Data))
}
