package kernel

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow"
)

// SHA256 hashes each value. Where the processor can, short ones go in pairs:
// its hash instructions wait on each other, so a second message costs little.
func SHA256(c *Call) arrow.Array { return hashAll(c, sumPair) }

// pairSummer hashes two padded messages of the same number of blocks.
type pairSummer func(sumA, sumB *[sha256.Size]byte, a, b *paddedMessage, blocks int)

const mostPairedBlocks = 4

type paddedMessage [mostPairedBlocks * sha256.BlockSize]byte

// paddedBlocks counts a message with its end mark and its length.
func paddedBlocks(s string) int { return (len(s) + 1 + 8 + sha256.BlockSize - 1) / sha256.BlockSize }

func (m *paddedMessage) set(s string, blocks int) {
	padded := m[:blocks*sha256.BlockSize]
	*(*[sha256.BlockSize]byte)(padded[len(padded)-sha256.BlockSize:]) = [sha256.BlockSize]byte{}
	if blocks > 1 { // the padding may start in the block before
		clear(padded[len(padded)-sha256.BlockSize-8:][:8])
	}
	padded[copy(padded, s)] = 0x80
	binary.BigEndian.PutUint64(padded[len(padded)-8:], 8*uint64(len(s)))
}

func hashAll(c *Call, pair pairSummer) arrow.Array {
	in, r := readText(c.Args[0]), c.strict()
	ends, sums := make([]int32, c.Rows+1), make([][sha256.Size]byte, 0, c.Rows)
	// For each number of blocks, a message that waits for another.
	var waiting [mostPairedBlocks + 1]struct {
		text   string
		sum    *[sha256.Size]byte
		padded paddedMessage
	}
	second := &waiting[0].padded
	for row := range c.Rows {
		if !r.fits((len(sums) + 1) * sha256.Size) {
			r.fail(row, ErrFull)
		}
		if r.valid.has(row) {
			sums = sums[:len(sums)+1]
			text, sum := in.at(row), &sums[len(sums)-1]
			if blocks := paddedBlocks(text); pair == nil || blocks > mostPairedBlocks {
				*sum = sha256.Sum256(Bytes(text))
			} else if first := &waiting[blocks]; first.sum == nil {
				first.text, first.sum = text, sum
				first.padded.set(text, blocks)
			} else {
				second.set(text, blocks)
				pair(first.sum, sum, &first.padded, second, blocks)
				first.sum = nil
			}
		}
		ends[row+1] = int32(len(sums) * sha256.Size)
	}
	for i := range waiting {
		if left := &waiting[i]; left.sum != nil {
			*left.sum = sha256.Sum256(Bytes(left.text))
		}
	}
	return r.finish(nil, arrow.GetBytes(ends), bytesOf(sums))
}
