package encoding

import (
	"math/bits"

	"lancekeeper/internal/lance/fault"
)

// Bit-packing keeps the low bits of each word, in the FastLanes order. A group
// is 1024 words of T bits, dealt into 1024/T lanes of T words each:
//
//	word r of lane l, unpacked:  at 16*laneOrder[r/8] + 128*(r%8) + l
//	word k of lane l, packed:    at k*(1024/T) + l
//
// The packed words of a lane are one stream, low bits first. There are two
// framings:
//
//	inline:       | width: T bits | group | ...       the last group padded
//	out of line:  | group | ... | rest |              the width in the codec
//
// The rest is a padded group, or plain words if that is no longer.

const groupLen = 1024

var laneOrder = [8]int{0, 4, 2, 6, 1, 5, 3, 7}

func packedBytes(width int) int { return groupLen / 8 * width }

func rowStart(row int) int { return 16*laneOrder[row/8] + 128*(row%8) }

func unpackWords[T word](dst, src []T, width int) {
	if width == 0 {
		clear(dst)
		return
	}
	wordBits := 8 * sizeOf[T]()
	lanes := groupLen / wordBits
	mask := ^T(0) >> (wordBits - width)
	for row := range wordBits {
		k, shift := row*width/wordBits, uint(row*width%wordBits)
		out := dst[rowStart(row):][:lanes]
		low := src[k*lanes:][:len(out)]
		// Masking a shift count spares the compiler's check for large ones.
		if int(shift)+width <= wordBits {
			for l := range out {
				out[l] = T(uint64(low[l])>>(shift&63)) & mask
			}
			continue
		}
		high, back := src[(k+1)*lanes:][:len(out)], uint(wordBits)-shift
		for l := range out {
			out[l] = T(uint64(low[l])>>(shift&63)|uint64(high[l])<<(back&63)) & mask
		}
	}
}

// packWords needs words that fit the width.
func packWords[T word](dst, src []T, width int) {
	if width == 0 {
		return
	}
	clear(dst)
	wordBits := 8 * sizeOf[T]()
	lanes := groupLen / wordBits
	for row := range wordBits {
		k, shift := row*width/wordBits, uint(row*width%wordBits)
		in := src[rowStart(row):][:lanes]
		low := dst[k*lanes:][:len(in)]
		if int(shift)+width <= wordBits {
			for l, value := range in {
				low[l] |= T(uint64(value) << (shift & 63))
			}
			continue
		}
		high, back := dst[(k+1)*lanes:][:len(in)], uint(wordBits)-shift
		for l, value := range in {
			low[l] |= T(uint64(value) << (shift & 63))
			high[l] = T(uint64(value) >> (back & 63))
		}
	}
}

// appendUnpacked appends the first n words of a packed group.
func appendUnpacked(dst, group []byte, size, width, n int) []byte {
	whole, out := extend(dst, groupLen*size)
	unpackGroup(out, group, size, width)
	return whole[:len(dst)+n*size]
}

func unpackPortably(out, group []byte, size, width int) {
	switch size {
	case 1:
		unpackWords(out, group, width)
	case 2:
		unpackWords(wordsOf[uint16](out), wordsOf[uint16](group), width)
	case 4:
		unpackWords(wordsOf[uint32](out), wordsOf[uint32](group), width)
	default:
		unpackWords(wordsOf[uint64](out), wordsOf[uint64](group), width)
	}
}

// appendPacked appends up to 1024 words as one group.
func appendPacked(dst, words []byte, size, width int) []byte {
	words = padTo(words[:len(words):len(words)], groupLen*size)
	dst, out := extend(dst, packedBytes(width))
	packGroup(out, words, size, width)
	return dst
}

func packPortably(out, words []byte, size, width int) {
	switch size {
	case 1:
		packWords(out, words, width)
	case 2:
		packWords(wordsOf[uint16](out), wordsOf[uint16](words), width)
	case 4:
		packWords(wordsOf[uint32](out), wordsOf[uint32](words), width)
	default:
		packWords(wordsOf[uint64](out), wordsOf[uint64](words), width)
	}
}

// bitWidth returns the bits that the largest of the words needs.
func bitWidth(words []byte, size int) int {
	var union uint64
	for ; len(words) >= 64; words = words[64:] {
		w := (*[8]uint64)(wordsOf[uint64](words))
		union |= w[0] | w[1] | w[2] | w[3] | w[4] | w[5] | w[6] | w[7]
	}
	for i, b := range words {
		union |= uint64(b) << (i % 8 * 8)
	}
	for half := 32; half >= 8*size; half /= 2 {
		union = (union | union>>half) & (1<<half - 1)
	}
	return bits.Len64(union)
}

func decodeInlinePacked(dst *Values, src []byte, size, n int) error {
	for left := n; left > 0; left -= groupLen {
		if len(src) < size {
			return fault.Corruptf("bit-packed values end %d early", left)
		}
		width := uintAt(src, size, 0)
		if src = src[size:]; width > uint64(8*size) || len(src) < packedBytes(int(width)) {
			return fault.Corruptf("a group of %d-bit values in %d bytes", width, len(src))
		}
		dst.Data = appendUnpacked(dst.Data, src, size, int(width), min(left, groupLen))
		src = src[packedBytes(int(width)):]
	}
	if len(src) > 0 {
		return fault.Corruptf("%d bytes follow the bit-packed values", len(src))
	}
	dst.Len += n
	return nil
}

func decodeOutOfLinePacked(dst *Values, src []byte, size, width, n int) error {
	groups, rest, stride := n/groupLen, n%groupLen, packedBytes(width)
	restBytes := len(src) - groups*stride
	plainRest := restBytes == rest*size
	if !plainRest && (rest == 0 || restBytes != stride) {
		return fault.Corruptf("%d values of %d bits in %d bytes", n, width, len(src))
	}
	for range groups {
		dst.Data, src = appendUnpacked(dst.Data, src, size, width, groupLen), src[stride:]
	}
	if plainRest {
		dst.Data = append(dst.Data, src...)
	} else {
		dst.Data = appendUnpacked(dst.Data, src, size, width, rest)
	}
	dst.Len += n
	return nil
}

func appendOutOfLinePacked(dst, words []byte, size, width int) []byte {
	for len(words) >= groupLen*size || len(words) > packedBytes(width) {
		n := min(len(words), groupLen*size)
		dst, words = appendPacked(dst, words[:n], size, width), words[n:]
	}
	return append(dst, words...)
}
