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
	// For each number of blocks, a message that waits for another. Pointers here would cost write barriers.
	var waiting [mostPairedBlocks + 1]struct {
		isSet    bool
		row, sum int
		padded   paddedMessage
	}
	second, mostSums := &waiting[0].padded, r.room()/sha256.Size
	for row := range c.Rows {
		if len(sums) == mostSums {
			r.fail(row, ErrFull)
		}
		if r.valid.has(row) {
			text, sum := in.at(row), len(sums)
			sums = sums[:sum+1]
			if blocks := paddedBlocks(text); pair == nil || blocks > mostPairedBlocks {
				sums[sum] = sha256.Sum256(Bytes(text))
			} else if first := &waiting[blocks]; !first.isSet {
				first.isSet, first.row, first.sum = true, row, sum
				first.padded.set(text, blocks)
			} else {
				second.set(text, blocks)
				pair(&sums[first.sum], &sums[sum], &first.padded, second, blocks)
				first.isSet = false
			}
		}
		ends[row+1] = int32(len(sums) * sha256.Size)
	}
	for i := range waiting {
		if left := &waiting[i]; left.isSet {
			sums[left.sum] = sha256.Sum256(Bytes(in.at(left.row)))
		}
	}
	return r.finish(nil, arrow.GetBytes(ends), bytesOf(sums))
}
