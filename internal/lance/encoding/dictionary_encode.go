package encoding

import (
	"bytes"
	"hash/maphash"
	"math"
	"math/bits"
	"math/rand/v2"

	"lancekeeper/internal/lance/pb"
)

const anySize = math.MaxInt

// distinctValues numbers the distinct values of a page, reusing its memory.
type distinctValues struct {
	items, indices Values
	// slots is an open hash table, at most half full, of | hash: 32 bits | item + 1: 32 bits |.
	slots []uint64
}

var valueSeed = maphash.MakeSeed()

func (d *distinctValues) reset() {
	d.items.reset()
	d.indices.reset()
	d.slots = padTo(d.slots[:0], 4096)
}

// add returns the number of value i among the distinct ones.
func (d *distinctValues) add(s *Shape, v *Values, i int) int {
	value := v.At(s, i)
	hash := maphash.Bytes(valueSeed, value) >> 32
	for at, mask := hash, uint64(len(d.slots)-1); ; at++ {
		slot := &d.slots[at&mask]
		if *slot == 0 {
			d.items.appendRange(s, v, i, i+1)
			if *slot = hash<<32 | uint64(d.items.Len); 2*d.items.Len > len(d.slots) {
				d.grow()
			}
			return d.items.Len - 1
		}
		if item := int(uint32(*slot)) - 1; *slot>>32 == hash && bytes.Equal(d.items.At(s, item), value) {
			return item
		}
	}
}

func (d *distinctValues) grow() {
	grown := make([]uint64, 4*len(d.slots))
	mask := uint64(len(grown) - 1)
	for _, slot := range d.slots {
		if slot != 0 {
			at := slot >> 32
			for grown[at&mask] != 0 {
				at++
			}
			grown[at&mask] = slot
		}
	}
	d.slots = grown
}

// dictionaryBytes is the size of a page of n values with so many items of a mean size.
func dictionaryBytes(s *Shape, n, items, itemBytes int) int {
	return n*bits.Len(uint(items))/8 + items*(itemBytes+s.OffsetBytes)
}

// mayFit estimates from a sample's repeats whether a dictionary page takes at most size bytes.
func (d *distinctValues) mayFit(s *Shape, v *Values, size int) bool {
	d.reset()
	n, random := min(v.Len/4, 512), rand.NewPCG(1, uint64(v.Len))
	stride, equalNeighbours := v.Len/n, 0
	for i := range n {
		at := i*stride + int(random.Uint64()%uint64(stride-1))
		d.add(s, v, at)
		if bytes.Equal(v.At(s, at), v.At(s, at+1)) {
			equalNeighbours++
		}
	}
	// Among n draws from k items, about n²/2k repeat an earlier one. Values in runs
	// show as few repeats, but are no more than their runs.
	items := v.Len * (n - equalNeighbours) / n
	if repeats := n - d.items.Len; repeats > 0 {
		items = min(items, n*d.items.Len/(2*repeats))
	}
	return dictionaryBytes(s, v.Len, items, len(v.Data)/v.Len) <= size
}

// index splits v into items and indices, unless the page would take over size bytes.
func (d *distinctValues) index(s *Shape, v *Values, indexBytes, size int) (storedValues, bool) {
	d.reset()
	for i, known := 0, 0; i < v.Len; i++ {
		d.indices.Data = appendUint(d.indices.Data, indexBytes, uint64(d.add(s, v, i)))
		if d.items.Len > known {
			if known++; dictionaryBytes(s, v.Len, known, 0)+len(d.items.Data) > size {
				return storedValues{}, false
			}
		}
	}
	d.indices.Len = v.Len
	return storedValues{Values: &d.indices, shape: wordShape(indexBytes), items: &d.items}, true
}

// encodeItems makes the dictionary's block, which 2.2 may compress.
func (e *Encoder) encodeItems(s *Shape, items *Values) (*pb.Codec, []byte) {
	codec, block := encodeBlock(s, items)
	if e.Is22 {
		if compressed, ok := compressLZ4(block); ok {
			return generalCodec(pb.Compression_LZ4, codec), compressed
		}
	}
	return codec, block
}

func encodeBlock(s *Shape, v *Values) (*pb.Codec, []byte) {
	if s.Kind != Variable {
		return flatCodec(8 * s.ItemBytes), v.Data
	}
	size := s.OffsetBytes
	block := appendUint(appendUint(nil, size, uint64(8*size)), size, uint64((2+v.Len+1)*size))
	for i := range v.Len + 1 {
		block = appendUint(block, size, uint64(v.start(i)))
	}
	return variableCodec(s), append(block, v.Data...)
}
