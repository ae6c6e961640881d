package derive

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/zeebo/xxh3"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/spill"
)

// hash is that of a row's key.
type hash = xxh3.Uint128

// record describes a row of the source, consecutive derived rows with one key, or a
// call that gave no rows. Files hold records by ascending key.Hi, little-endian:
//
//	u64 key.Hi, key.Lo, address, input, carry | u32 rows, kind | u64 XXH3 of all that
type record struct {
	key hash
	// address is that of the first row. In a rowless file it is the record's age instead.
	address uint64
	// input is the fingerprint of the function's arguments. For derived rows it is their share of that.
	input uint64
	carry uint64 // the hash of the carried values
	rows  uint32
	kind  kind
}

type kind uint32

// The numbers of the first three are stored in tables.
const (
	gaveNoRows kind = 1 + iota
	callFailed
	forgotten // hides the older rowless records of its key

	ready
	inputPending
	inputFailed
	unreadable // or the where fails on it
	nullKey

	derivedRun

	toCall
	toCopy // its derived rows are right but for the carried values
)

const recordSize = 56

func (r record) fragment() uint64 { return r.address >> 32 }
func (r record) offset() uint32   { return uint32(r.address) }

func (r record) appendTo(data []byte) []byte {
	for _, n := range []uint64{r.key.Hi, r.key.Lo, r.address, r.input, r.carry, uint64(r.kind)<<32 | uint64(r.rows)} {
		data = binary.LittleEndian.AppendUint64(data, n)
	}
	return binary.LittleEndian.AppendUint64(data, xxh3.Hash(data[len(data)-(recordSize-8):]))
}

// errDamaged marks a file of records that is missing, cut short or changed.
var errDamaged = errors.New("a file of keys is damaged")

func decodeRecord(data []byte) (record, error) {
	at := func(i int) uint64 { return binary.LittleEndian.Uint64(data[8*i:]) }
	if at(6) != xxh3.Hash(data[:recordSize-8]) {
		return record{}, errDamaged
	}
	return record{hash{Hi: at(0), Lo: at(1)}, at(2), at(3), at(4), uint32(at(5)), kind(at(5) >> 32)}, nil
}

// hashRows hashes each row of some columns.
func hashRows(columns []arrow.Array, rows int) []hash {
	var encoders []arrays.Encoder
	for _, column := range columns {
		encoders = append(encoders, arrays.EncoderOf(column))
	}
	hashes := make([]hash, rows)
	var encoded []byte
	for row := range hashes {
		encoded = encoded[:0]
		for _, encode := range encoders {
			encoded = encode(encoded, row)
		}
		hashes[row] = xxh3.Hash128(encoded)
	}
	return hashes
}

// readRecords visits the records from start up to end.
func readRecords(f io.ReaderAt, start, end int64, visit func(record) error) error {
	const atOnce = 1 << 12
	buffer := make([]byte, min(end-start, atOnce)*recordSize)
	for ; start < end; start += atOnce {
		block := buffer[:min(end-start, atOnce)*recordSize]
		if n, err := f.ReadAt(block, start*recordSize); n < len(block) && errors.Is(err, io.EOF) {
			return errDamaged
		} else if n < len(block) {
			return err
		}
		for data := range slices.Chunk(block, recordSize) {
			r, err := decodeRecord(data)
			if err == nil {
				err = visit(r)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// findRecords visits those of a file's records whose key.Hi is among the ascending keys.
func findRecords(f io.ReaderAt, records int64, keys []uint64, visit func(at int, r record)) error {
	return span{0, records, 0, math.MaxUint64}.find(f, keys, visit)
}

// span is the records from start up to end, whose key.Hi lies between least and most.
type span struct {
	start, end  int64
	least, most uint64
}

// find splits the span until reading all of it is cheap, so the cost follows the number of keys.
func (s span) find(f io.ReaderAt, keys []uint64, visit func(at int, r record)) error {
	const fewRecords = 4
	size := s.end - s.start
	if len(keys) == 0 || size == 0 {
		return nil
	}
	if size <= fewRecords*int64(len(keys)) {
		at := 0
		return readRecords(f, s.start, s.end, func(r record) error {
			for at < len(keys) && keys[at] < r.key.Hi {
				at++
			}
			if at < len(keys) && keys[at] == r.key.Hi {
				visit(at, r)
			}
			return nil
		})
	}
	// Hashes are evenly spread, so a key tells about where it lies. The margin bounds the steps if it does not.
	share, margin := float64(keys[len(keys)/2]-s.least)/(float64(s.most-s.least)+1), 1+size/32
	split := s.start + min(max(int64(share*float64(size)), margin), size-margin)
	return readRecords(f, split, split+1, func(r record) error {
		below, isEqual := slices.BinarySearch(keys, r.key.Hi)
		upTo := below
		if isEqual { // records of that key may lie on both sides
			upTo++
		}
		return errors.Join(
			span{s.start, split, s.least, r.key.Hi}.find(f, keys[:upTo], visit),
			span{split, s.end, r.key.Hi, s.most}.find(f, keys[below:], func(at int, r record) { visit(below+at, r) }))
	})
}

// sorter orders records by a number, on disk.
type sorter struct {
	spilled   *spill.Sorter
	positions []uint64
	encoded   []byte
}

var recordType = &arrow.FixedSizeBinaryType{ByteWidth: recordSize}

func (s *sorter) add(position uint64, r record) error {
	if s.positions, s.encoded = append(s.positions, position), r.appendTo(s.encoded); len(s.positions) < 1<<12 {
		return nil
	}
	return s.flush()
}

func (s *sorter) addByKey(r record) error { return s.add(r.key.Hi, r) }

func (s *sorter) flush() error {
	data := array.NewData(recordType, len(s.positions), []*memory.Buffer{nil, memory.NewBufferBytes(s.encoded)}, nil, 0, 0)
	rows := spill.Rows{Positions: s.positions, Columns: []arrow.Array{array.MakeFromData(data)}}
	s.positions, s.encoded = nil, nil
	return s.spilled.Add(rows)
}

// each visits the records of each position together, and empties the sorter. A group is valid only during its visit.
func (s *sorter) each(visit func(group []record) error) error {
	err := s.flush()
	var group []record
	var last uint64
	for err == nil {
		var rows spill.Rows
		if rows, _, err = s.spilled.Next(math.MaxUint64); len(rows.Positions) == 0 {
			break
		}
		values := arrays.RawValues(rows.Columns[0])
		for i, position := range rows.Positions {
			if position != last && len(group) > 0 {
				if err := visit(group); err != nil {
					return err
				}
				group = group[:0]
			}
			r, err := decodeRecord(values(i))
			if err != nil {
				return err
			}
			group, last = append(group, r), position
		}
	}
	if err != nil || len(group) == 0 {
		return err
	}
	return visit(group)
}

// writeTo writes a file of records. keep, if set, picks among the records of each key.
func (s *sorter) writeTo(w io.Writer, keep func(ofKey []record) []record) (count int64, _ error) {
	out := bufio.NewWriterSize(w, 64<<10)
	err := s.each(func(group []record) error {
		return eachKey(group, func(ofKey []record) error {
			if keep != nil {
				ofKey = keep(ofKey)
			}
			for _, r := range ofKey {
				if _, err := out.Write(r.appendTo(out.AvailableBuffer())); err != nil {
					return err
				}
			}
			count += int64(len(ofKey))
			return nil
		})
	})
	return count, cmp.Or(err, out.Flush())
}

// eachKey splits records that share key.Hi by their whole keys. They are nearly always the same.
func eachKey(group []record, visit func(ofKey []record) error) error {
	slices.SortStableFunc(group, func(a, b record) int { return cmp.Compare(a.key.Lo, b.key.Lo) })
	for len(group) > 0 {
		n := 1
		for n < len(group) && group[n].key == group[0].key {
			n++
		}
		if err := visit(group[:n]); err != nil {
			return err
		}
		group = group[n:]
	}
	return nil
}
