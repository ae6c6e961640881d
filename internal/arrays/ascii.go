package arrays

import (
	"encoding/binary"
	"unicode/utf8"
)

const (
	eachByte = 0x0101010101010101
	highBits = 0x80 * eachByte

	letters, caseBit = 26, 0x20
)

// IsASCII reports whether no byte has its high bit set.
func IsASCII(b []byte) bool { return isASCIIPortably(b[skipASCIIBlocks(b):]) }

func isASCIIPortably(b []byte) bool {
	le := binary.LittleEndian
	for ; len(b) >= 32; b = b[32:] {
		if (le.Uint64(b)|le.Uint64(b[8:])|le.Uint64(b[16:])|le.Uint64(b[24:]))&highBits != 0 {
			return false
		}
	}
	var union uint64
	for ; len(b) >= 8; b = b[8:] {
		union |= le.Uint64(b)
	}
	for _, c := range b {
		union |= uint64(c)
	}
	return union&highBits == 0
}

// FlipCase changes the case of the alphabet that starts at first, in ASCII text.
func FlipCase(b []byte, first byte) { flipCasePortably(b[flipCaseOfBlocks(b, first):], first) }

// flipCasePortably works on eight bytes at once: adding 0x80-x to a byte sets
// its high bit exactly if it is at least x, and never carries.
func flipCasePortably(b []byte, first byte) {
	fromFirst, pastLast := uint64(0x80-first)*eachByte, uint64(0x80-first-letters)*eachByte
	for ; len(b) >= 8; b = b[8:] {
		w := binary.LittleEndian.Uint64(b)
		binary.LittleEndian.PutUint64(b, w^((w+fromFirst)&^(w+pastLast)&highBits)>>2)
	}
	for i, c := range b {
		if c-first < letters {
			b[i] = c ^ caseBit
		}
	}
}

// ByteSet finds the first of some bytes in a text. Its zero value is empty.
type ByteSet struct {
	// ascii has, for the low four bits of each ASCII member, the bit of its high ones.
	ascii [16]byte
	has   [256]bool
}

// Add makes b a member.
func (set *ByteSet) Add(b byte) {
	if set.has[b] = true; b < utf8.RuneSelf {
		set.ascii[b&15] |= 1 << (b >> 4)
	}
}

// Skip returns how many bytes of s come before a member.
func (set *ByteSet) Skip(s string) int {
	at := skipOtherASCII(&set.ascii, s)
	for at < len(s) && !set.has[s[at]] {
		at++
	}
	return at
}
