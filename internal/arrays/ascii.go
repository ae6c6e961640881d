package arrays

import "encoding/binary"

// IsASCII reports whether no byte has its high bit set.
func IsASCII(b []byte) bool {
	const highBits = 0x8080808080808080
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
