package encoding

import (
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
)

// Byte-stream split stores the first bytes of all of a chunk's values, then
// their second bytes, and so on, which compresses better.

func newSplitChunkDecoder(codec *pb.Codec_ByteStreamSplit, s *Shape) (chunkDecoder, error) {
	bits, err := flatBits(codec.GetValues())
	if err == nil {
		err = checkWords(bits, s)
	}
	size := s.ItemBytes
	return chunkDecoder{1, 1, func(dst *Values, buffers [][]byte, n int) error {
		if len(buffers[0]) != n*size {
			return fault.Corruptf("%d split values take %d bytes, not %d", n, n*size, len(buffers[0]))
		}
		var out []byte
		dst.Data, out = extend(dst.Data, n*size)
		for stream := range size {
			for i, b := range buffers[0][stream*n:][:n] {
				out[i*size+stream] = b
			}
		}
		dst.Len += n
		return nil
	}}, err
}
