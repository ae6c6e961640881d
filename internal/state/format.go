package state

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"

	"lancekeeper/internal/computed"
)

// A table's file is a header line with the format's version and a checksum, and a line of JSON.
// In format 2, the plain entries follow that line, since there may be a
// hundred thousand of them. Each is four varints and two strings, which start with their length:
//
//	field, fragment, version, flags, input digest, deletion file
const (
	format       = 2
	headerFormat = "lancekeeper-state %d %08x\n"
)

const (
	followedFlag = 1 << iota
	emptyFlag
)

type document struct {
	Table         string                     `json:"table"`
	URL           string                     `json:"url,omitempty"`
	ExternalBlobs []string                   `json:"external_blobs,omitempty"`
	Entries       []record                   `json:"entries"`
	Columns       map[int32]History          `json:"columns,omitempty"`
	Indexes       map[string]CheckedIndex    `json:"indexes,omitempty"`
	Functions     map[string]FunctionHistory `json:"functions,omitempty"`
	Upkeep        Upkeep                     `json:"upkeep,omitzero"`
	Pruning       Pruning                    `json:"pruning,omitzero"`
}

type record struct {
	Field    int32  `json:"field"`
	Fragment uint64 `json:"fragment"`
	Entry
}

// usualEntryBytes is about the size of a plain entry.
const usualEntryBytes = 40

func header(format int, body ...[]byte) []byte {
	var sum uint32
	for _, part := range body {
		sum = crc32.Update(sum, crc32.IEEETable, part)
	}
	return fmt.Appendf(nil, headerFormat, format, sum)
}

func encode(table string, cache Cache) ([]byte, error) {
	doc := document{
		Table: table, URL: cache.URL, ExternalBlobs: cache.ExternalBlobs,
		Columns: cache.Columns, Indexes: cache.Indexes, Functions: cache.Functions, Upkeep: cache.Upkeep, Pruning: cache.Pruning,
	}
	plain := append(make([]byte, 0, (usualEntryBytes+8)*len(cache.Entries)), '\n')
	for key, e := range cache.Entries {
		if !e.IsPlain() {
			doc.Entries = append(doc.Entries, record{key.Field, key.Fragment, e})
			continue
		}
		var flags uint64
		if e.Followed {
			flags |= followedFlag
		}
		if e.Empty {
			flags |= emptyFlag
		}
		for _, number := range [...]uint64{uint64(key.Field), key.Fragment, e.Version, flags} {
			plain = binary.AppendUvarint(plain, number)
		}
		for _, text := range [...]string{string(e.Basis), e.Deletions} {
			plain = append(binary.AppendUvarint(plain, uint64(len(text))), text...)
		}
	}
	line, err := json.Marshal(doc)
	return bytes.Join([][]byte{header(format, line, plain), line, plain}, nil), err
}

// decode reads format 1 too, which ends with its JSON.
func decode(data []byte) (_ Cache, ok bool) {
	_, body, _ := bytes.Cut(data, []byte("\n"))
	line, plain, _ := bytes.Cut(body, []byte("\n"))
	var doc document
	if !bytes.HasPrefix(data, header(format, body)) && !bytes.HasPrefix(data, header(1, body)) || json.Unmarshal(line, &doc) != nil {
		return Cache{}, false
	}
	cache := NewCache()
	cache.URL, cache.ExternalBlobs, cache.Upkeep, cache.Pruning = doc.URL, doc.ExternalBlobs, doc.Upkeep, doc.Pruning
	maps.Copy(cache.Indexes, doc.Indexes)
	maps.Copy(cache.Columns, doc.Columns)
	maps.Copy(cache.Functions, doc.Functions)
	cache.Entries = make(map[Key]Entry, len(doc.Entries)+len(plain)/usualEntryBytes)
	for _, r := range doc.Entries {
		cache.Entries[Key{r.Field, r.Fragment}] = r.Entry
	}
	r := plainReader{data: plain, text: string(plain)}
	for r.at < len(plain) {
		key, version, flags := Key{int32(r.number()), r.number()}, r.number(), r.number()
		cache.Entries[key] = Entry{
			Basis: computed.InputDigest(r.string()), Deletions: r.string(),
			Version: version, Followed: flags&followedFlag != 0, Empty: flags&emptyFlag != 0,
		}
	}
	return cache, !r.isDamaged
}

// plainReader cuts all its strings from one, so that an entry needs no allocation.
type plainReader struct {
	data      []byte
	text      string
	at        int
	isDamaged bool
}

func (r *plainReader) number() uint64 {
	number, size := binary.Uvarint(r.data[r.at:])
	if r.at += size; size <= 0 {
		r.at, r.isDamaged = len(r.data), true
	}
	return number
}

func (r *plainReader) string() string {
	size := r.number()
	if size > uint64(len(r.data)-r.at) {
		r.at, r.isDamaged = len(r.data), true
		return ""
	}
	r.at += int(size)
	return r.text[r.at-int(size) : r.at]
}
