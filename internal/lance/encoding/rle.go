package encoding

import (
	"math"
	"slices"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
)

// Run-length encoding stores a word and a one-byte length for each run. In a
// chunk they are two buffers; as a block they are joined:
//
//	| size of the words: u64 | words | lengths |

func checkRuns(codec *pb.Codec_Rle, s *Shape) error {
	if lengths, err := flatBits(codec.GetRunLengths()); err != nil {
		return err
	} else if lengths != 8 {
		return fault.Unsupportedf("run lengths of %d bits", lengths)
	}
	bits, err := flatBits(codec.GetValues())
	if err != nil {
		return err
	}
	return checkWords(bits, s)
}

func decodeRuns(dst *Values, words, lengths []byte, size, n int) error {
	total := 0
	for _, length := range lengths {
		total += int(length)
	}
	if len(words) != len(lengths)*size || total != n {
		return fault.Corruptf("%d runs with %d bytes of words hold %d values, not %d", len(lengths), len(words), total, n)
	}
	var out []byte
	dst.Data, out = extend(dst.Data, n*size)
	switch size {
	case 1:
		expandRuns(out, words, lengths)
	case 2:
		expandRuns(wordsOf[uint16](out), wordsOf[uint16](words), lengths)
	case 4:
		expandRuns(wordsOf[uint32](out), wordsOf[uint32](words), lengths)
	default:
		expandRuns(wordsOf[uint64](out), wordsOf[uint64](words), lengths)
	}
	dst.Len += n
	return nil
}

func expandRuns[T word](dst, words []T, lengths []byte) {
	for i, length := range lengths {
		value := words[i]
		for j := range dst[:length] {
			dst[j] = value
		}
		dst = dst[length:]
	}
}

func decodeRunBlock(dst *Values, src []byte, size, n int) error {
	if len(src) < 8 || le.Uint64(src) > uint64(len(src)-8) {
		return fault.Corruptf("a block of runs is cut short")
	}
	split := 8 + le.Uint64(src)
	return decodeRuns(dst, src[8:split], src[split:], size, n)
}

func runCodec(size int) *pb.Codec {
	return &pb.Codec{Kind: &pb.Codec_Rle_{Rle: &pb.Codec_Rle{Values: flatCodec(8 * size), RunLengths: flatCodec(8)}}}
}

type runs struct{ words, lengths []byte }

func (r *runs) add(words []byte, size int) {
	for i, n := 0, len(words)/size; i < n; {
		value, end := uintAt(words, size, i), i+1
		for limit := min(n, i+math.MaxUint8); end < limit && uintAt(words, size, end) == value; {
			end++
		}
		r.words, r.lengths, i = appendUint(r.words, size, value), append(r.lengths, byte(end-i)), end
	}
}

// runChunks encodes runs. If a sample shows few, it reports a size of anySize, so that it is not chosen.
func runChunks(s *Shape, v *Values) chunkEncoder {
	// At this many values a chunk fits its limit even if none repeats.
	const span, sampled = 2048, 256
	size, repeats := s.ItemBytes, 0
	for i := range sampled {
		if at := i * (v.Len - 1) / sampled; v.Len > 1 && uintAt(v.Data, size, at) == uintAt(v.Data, size, at+1) {
			repeats++
		}
	}
	if repeats < sampled/4 {
		return chunkEncoder{bytes: anySize}
	}
	var r runs
	firstRuns := make([]int, 1, v.Len/span+2) // of each chunk
	for chunk := range slices.Chunk(v.Data, span*size) {
		r.add(chunk, size)
		firstRuns = append(firstRuns, len(r.lengths))
	}
	return chunkEncoder{
		codec:   runCodec(size),
		buffers: 2,
		bytes:   len(r.words) + len(r.lengths) + 3*chunkAlignment*len(firstRuns),
		span:    func(int) int { return span },
		appendBuffer: func(dst []byte, i, from, _ int) []byte {
			first, end := firstRuns[from/span], firstRuns[from/span+1]
			if i == 0 {
				return append(dst, r.words[first*size:end*size]...)
			}
			return append(dst, r.lengths[first:end]...)
		},
	}
}
