// Package spill groups and sorts more rows than fit in memory. Its temporary
// files have no name, so nothing is left of them however the process ends.
package spill

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"os"
)

func cannotSpill(err error) error { return fmt.Errorf("cannot spill to disk: %w", err) }

func createTemp(dir string) (*os.File, error) {
	// If the file system allows it, the file never has a name at all.
	if f, err := openUnnamed(cmp.Or(dir, os.TempDir())); err == nil {
		return f, nil
	}
	f, err := os.CreateTemp(dir, "lancekeeper-spill-*")
	if err != nil {
		return nil, cannotSpill(err)
	}
	if err := os.Remove(f.Name()); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Partitions spreads (key, id) records over groups by a hash of the key, so
// that two sets of them can be joined a group at a time.
//
//	record: | key length: uvarint | key | id: u64 |
type Partitions struct {
	file   *os.File
	size   int64
	groups []group
}

type group struct {
	pending []byte
	stored  [][2]int64 // offset and length
}

const pendingBytes = 16 << 10

// seed is shared, so that equal keys meet in the groups of the same number.
var seed = maphash.MakeSeed()

// NewPartitions returns n empty groups.
func NewPartitions(dir string, n int) (*Partitions, error) {
	f, err := createTemp(dir)
	return &Partitions{file: f, groups: make([]group, n)}, err
}

// Len is the number of groups.
func (p *Partitions) Len() int { return len(p.groups) }

// Add stores a record.
func (p *Partitions) Add(key []byte, id uint64) error {
	g := &p.groups[(maphash.Bytes(seed, key)>>32)*uint64(len(p.groups))>>32]
	g.pending = binary.LittleEndian.AppendUint64(append(binary.AppendUvarint(g.pending, uint64(len(key))), key...), id)
	if len(g.pending) < pendingBytes {
		return nil
	}
	n, err := p.file.Write(g.pending)
	if err != nil {
		return cannotSpill(err)
	}
	g.stored, g.pending = append(g.stored, [2]int64{p.size, int64(n)}), g.pending[:0]
	p.size += int64(n)
	return nil
}

// Each visits a group's records in the order of Add. A key is valid only during its visit.
func (p *Partitions) Each(n int, visit func(key []byte, id uint64) error) error {
	g := p.groups[n]
	var block []byte
	for _, at := range g.stored {
		block = append(block[:0], make([]byte, at[1])...)
		if _, err := p.file.ReadAt(block, at[0]); err != nil {
			return err
		}
		if err := eachRecord(block, visit); err != nil {
			return err
		}
	}
	return eachRecord(g.pending, visit)
}

func eachRecord(block []byte, visit func(key []byte, id uint64) error) error {
	for len(block) > 0 {
		length, start := binary.Uvarint(block)
		end := start + int(length)
		if err := visit(block[start:end], binary.LittleEndian.Uint64(block[end:])); err != nil {
			return err
		}
		block = block[end+8:]
	}
	return nil
}

// Close frees the disk space.
func (p *Partitions) Close() { _ = p.file.Close() }
