// Package jsonb reads and writes the binary form in which Lance stores JSON,
// and selects from it by path.
//
// A document is a header, a table of entries, and the entries' payloads in the
// same order. Headers and entries are big-endian words:
//
//	header   3 bits: scalar, object or array    29 bits: number of items
//	entry    4 bits: kind                       28 bits: bytes of payload
//
// A scalar has one entry and counts no items. An object has an entry for each
// key, in byte order, and then one for each value. The payload of a nested
// object or array is a document; that of a number is a tag and big-endian bytes.
package jsonb

import (
	"encoding/binary"
	"errors"
	"iter"
	"math"
	"unicode/utf8"
)

// Kind is the type of a JSON value. The scalars are numbered as in an entry.
type Kind uint8

// The kinds.
const (
	Null Kind = iota
	String
	Number
	False
	True
	Array
	Object
)

const (
	wordBytes = 4

	scalarHeader = 1 << 29
	objectHeader = 2 << 29
	arrayHeader  = 4 << 29
	countMask    = 1<<29 - 1

	kindShift  = 28
	lengthMask = 1<<kindShift - 1
	// nestedEntry is the kind in the entry of an array or an object alike.
	nestedEntry = Array

	// MaxDepth is how deeply arrays and objects may nest.
	MaxDepth = 200
)

var errMalformed = errors.New("bytes that are not JSONB as LanceDB writes it, or that nest too deeply")

// Value is a JSON value, which shares the memory of its document. The zero Value is null.
type Value struct {
	Kind    Kind
	payload string
}

func word(s string, index int) uint32 {
	s = s[index*wordBytes:]
	return uint32(s[0])<<24 | uint32(s[1])<<16 | uint32(s[2])<<8 | uint32(s[3])
}

// Open checks a whole document, so that nothing done with its values can fail.
func Open(document string) (Value, error) {
	v := Value{nestedEntry, document}
	if len(document) >= 2*wordBytes && word(document, 0) == scalarHeader {
		entry := word(document, 1)
		v = Value{Kind(entry >> kindShift), document[2*wordBytes:]}
		if v.Kind == nestedEntry || int(entry&lengthMask) != len(v.payload) {
			return Value{}, errMalformed
		}
	}
	if len(document) > lengthMask || !wellFormed(v.Kind, v.payload, 0) {
		return Value{}, errMalformed
	}
	return valueOf(v.Kind, v.payload), nil
}

func wellFormed(entry Kind, payload string, depth int) bool {
	switch entry {
	case Null, False, True:
		return payload == ""
	case String:
		return utf8.ValidString(payload)
	case Number:
		return wellFormedNumber(payload)
	}
	if entry != nestedEntry || depth == MaxDepth || len(payload) < wordBytes {
		return false
	}
	header := word(payload, 0)
	keys, entries := 0, int(header&countMask)
	if header&^countMask == objectHeader {
		keys, entries = entries, 2*entries
	} else if header&^countMask != arrayHeader {
		return false
	}
	if entries >= len(payload)/wordBytes {
		return false
	}
	rest := payload[(1+entries)*wordBytes:]
	for i := range entries {
		kind, length := Kind(word(payload, 1+i)>>kindShift), int(word(payload, 1+i)&lengthMask)
		if length > len(rest) || i < keys && kind != String || !wellFormed(kind, rest[:length], depth+1) {
			return false
		}
		rest = rest[length:]
	}
	return rest == ""
}

func valueOf(entry Kind, payload string) Value {
	if entry == nestedEntry && word(payload, 0)&objectHeader != 0 {
		return Value{Object, payload}
	}
	return Value{entry, payload}
}

func (v Value) nested() bool { return v.Kind == Array || v.Kind == Object }

// Len counts the items of an array or the members of an object; it is 0 for a scalar.
func (v Value) Len() int {
	if !v.nested() {
		return 0
	}
	return int(word(v.payload, 0) & countMask)
}

// cursor reads the entries of an array or an object in turn.
type cursor struct{ entries, payloads string }

func (c *cursor) next() Value {
	entry := word(c.entries, 0)
	v := valueOf(Kind(entry>>kindShift), c.payloads[:entry&lengthMask])
	c.entries, c.payloads = c.entries[wordBytes:], c.payloads[len(v.payload):]
	return v
}

// All yields the members of an object, or the items of an array with empty keys.
func (v Value) All() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		count := v.Len()
		if count == 0 {
			return
		}
		values := cursor{v.payload[wordBytes:], v.payload[(1+count)*wordBytes:]}
		var keys cursor
		if v.Kind == Object {
			values.payloads = values.payloads[count*wordBytes:]
			keys = values
			for range count {
				values.next()
			}
		}
		for range count {
			var key Value
			if v.Kind == Object {
				key = keys.next()
			}
			if !yield(key.payload, values.next()) {
				return
			}
		}
	}
}

// Member returns an object's value for a key.
func (v Value) Member(key string) (Value, bool) {
	if v.Kind == Object {
		for k, member := range v.All() {
			if k == key {
				return member, true
			}
		}
	}
	return Value{}, false
}

// Item returns an array's item, counting from 0.
func (v Value) Item(index int) (Value, bool) {
	if v.Kind == Array {
		for _, item := range v.All() {
			if index == 0 {
				return item, true
			}
			index--
		}
	}
	return Value{}, false
}

func (v Value) appendEntry(dst []byte) []byte {
	return binary.BigEndian.AppendUint32(dst, uint32(min(v.Kind, nestedEntry))<<kindShift|uint32(len(v.payload)))
}

// AppendDocument appends v as a document of its own.
func (v Value) AppendDocument(dst []byte) []byte {
	if !v.nested() {
		dst = v.appendEntry(binary.BigEndian.AppendUint32(dst, scalarHeader))
	}
	return append(dst, v.payload...)
}

func container(header uint32, entries []Value) Value {
	document := binary.BigEndian.AppendUint32(nil, header)
	for _, v := range entries {
		document = v.appendEntry(document)
	}
	for _, v := range entries {
		document = append(document, v.payload...)
	}
	return valueOf(nestedEntry, string(document))
}

func arrayOf(items []Value) Value { return container(arrayHeader|uint32(len(items)), items) }

func boolOf(b bool) Value {
	if b {
		return Value{Kind: True}
	}
	return Value{Kind: False}
}

// The first byte of a number. Integers take the fewest of 1, 2, 4 and 8 bytes.
const (
	tagZero             = 0x00
	tagNaN              = 0x10
	tagInfinity         = 0x20
	tagNegativeInfinity = 0x30
	tagSigned           = 0x40
	tagUnsigned         = 0x50
	tagFloat            = 0x60
)

func wellFormedNumber(payload string) bool {
	if payload == "" {
		return false
	}
	switch size := len(payload) - 1; payload[0] {
	case tagZero, tagNaN, tagInfinity, tagNegativeInfinity:
		return size == 0
	case tagSigned, tagUnsigned:
		return size == 1 || size == 2 || size == 4 || size == 8
	case tagFloat:
		return size == 8
	}
	return false
}

func numberOf(tag byte, bits uint64, size int) Value {
	return Value{Number, string(append([]byte{tag}, binary.BigEndian.AppendUint64(nil, bits)[8-size:]...))}
}

// numberBits returns the bytes after a number's tag, with a signed integer's sign extended.
func (v Value) numberBits() (bits uint64) {
	if v.payload[0] == tagSigned && v.payload[1] >= 0x80 {
		bits = math.MaxUint64
	}
	for i := 1; i < len(v.payload); i++ {
		bits = bits<<8 | uint64(v.payload[i])
	}
	return bits
}

// integer returns a number that is stored as an integer, in two's complement.
func (v Value) integer() (bits uint64, negative, ok bool) {
	tag := v.payload[0]
	bits = v.numberBits()
	return bits, tag == tagSigned && int64(bits) < 0, tag == tagZero || tag == tagSigned || tag == tagUnsigned
}

// Int returns a Number that is stored as an integer and fits.
func (v Value) Int() (int64, bool) {
	bits, negative, ok := v.integer()
	return int64(bits), ok && (negative || bits <= math.MaxInt64)
}

// Float returns the float nearest to a Number.
func (v Value) Float() float64 {
	const quietNaN = 0x7ff8 << 48 // math.NaN has a payload
	switch v.payload[0] {
	case tagNaN:
		return math.Float64frombits(quietNaN)
	case tagInfinity:
		return math.Inf(1)
	case tagNegativeInfinity:
		return math.Inf(-1)
	case tagFloat:
		return math.Float64frombits(v.numberBits())
	case tagSigned:
		return float64(int64(v.numberBits()))
	}
	return float64(v.numberBits())
}

// Unquoted returns the characters of a String.
func (v Value) Unquoted() string { return v.payload }
