package source

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/parquet/compress"
)

func init() {
	c := compress.Codecs
	for _, id := range []compress.Compression{c.Snappy, c.Gzip, c.Brotli, c.Zstd, c.Lz4Raw} {
		codec, _ := compress.GetCodec(id) // all are built in
		compress.RegisterCodec(id, orEmpty{codec})
	}
	block, _ := compress.GetCodec(c.Lz4Raw)
	compress.RegisterCodec(c.Lz4, legacyLZ4{block})
}

// orEmpty takes no bytes for no values, as Spark writes a page of nulls.
type orEmpty struct{ compress.Codec }

func (c orEmpty) DecodeWithError(dst, src []byte) ([]byte, error) {
	if len(src) == 0 {
		return dst[:0], nil
	}
	return compress.Decode(c.Codec, dst, src)
}

// legacyLZ4 is the codec that Parquet calls LZ4. It stands for two layouts, and no
// flag tells which: Hadoop's frames, or the bare block of older C++ writers.
type legacyLZ4 struct{ compress.Codec }

func (c legacyLZ4) DecodeWithError(dst, src []byte) ([]byte, error) {
	if c.decodeFrames(dst, src) {
		return dst, nil
	}
	return compress.Decode(c.Codec, dst, src)
}

// decodeFrames reports whether src is Hadoop's frames, and fills dst exactly.
//
//	frame:  | plain size: u32 | blocks that make up that size |
//	block:  | size: u32 | LZ4 block |
func (c legacyLZ4) decodeFrames(dst, src []byte) bool {
	for frameLeft := 0; len(src) >= 4; {
		size := int(binary.BigEndian.Uint32(src))
		switch src = src[4:]; {
		case frameLeft == 0 && size <= len(dst):
			frameLeft = size
		case frameLeft == 0 || size > len(src):
			return false
		default:
			block, err := compress.Decode(c.Codec, dst[:frameLeft], src[:size])
			if err != nil {
				return false
			}
			dst, src, frameLeft = dst[len(block):], src[size:], frameLeft-len(block)
		}
	}
	return len(src) == 0 && len(dst) == 0
}
