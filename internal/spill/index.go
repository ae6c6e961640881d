package spill

import (
	"bytes"
	"hash/maphash"
)

// Index finds the id of a key in one group. Unlike a map it copies keys into one
// buffer, and reuses its memory from group to group.
type Index struct {
	keys    []byte
	entries []indexEntry
	slots   []int32 // 1 + a position in entries, or 0
}

type indexEntry struct {
	hash, id uint64
	end      int // in keys
}

// Load replaces the index's keys by a group's. It stops at a key that occurs
// twice, with the error that duplicate makes of its two ids.
func (x *Index) Load(p *Partitions, n int, duplicate func(first, second uint64) error) error {
	x.keys, x.entries = x.keys[:0], x.entries[:0]
	err := p.Each(n, func(key []byte, id uint64) error {
		x.keys = append(x.keys, key...)
		x.entries = append(x.entries, indexEntry{maphash.Bytes(seed, key), id, len(x.keys)})
		return nil
	})
	if err != nil {
		return err
	}
	size := 2
	for size < 2*len(x.entries) {
		size *= 2
	}
	x.slots = append(x.slots[:0], make([]int32, size)...)
	for i, entry := range x.entries {
		slot := x.slot(entry.hash, x.key(i))
		if *slot != 0 {
			return duplicate(x.entries[*slot-1].id, entry.id)
		}
		*slot = int32(i + 1)
	}
	return nil
}

// Find returns the id of a key.
func (x *Index) Find(key []byte) (id uint64, found bool) {
	if slot := *x.slot(maphash.Bytes(seed, key), key); slot != 0 {
		return x.entries[slot-1].id, true
	}
	return 0, false
}

// slot returns the slot that holds the key, or else the free one where it belongs.
func (x *Index) slot(hash uint64, key []byte) *int32 {
	for at := hash; ; at++ {
		slot := &x.slots[at&uint64(len(x.slots)-1)]
		if *slot == 0 || x.entries[*slot-1].hash == hash && bytes.Equal(x.key(int(*slot-1)), key) {
			return slot
		}
	}
}

func (x *Index) key(i int) []byte {
	if i == 0 {
		return x.keys[:x.entries[0].end]
	}
	return x.keys[x.entries[i-1].end:x.entries[i].end]
}
