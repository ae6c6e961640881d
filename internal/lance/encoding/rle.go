package encoding

import (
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
