package arrays

import (
	"encoding/binary"
	"errors"
)

// arrow-go allocates a schema's lists of fields and of metadata by the lengths
// that the file claims, outside its allocator. A damaged length would exhaust
// memory, which no recover survives, so those lists are walked first.

// The slots of the lists in Arrow's flatbuffer tables.
const (
	footerSchema                 = 1
	messageKind, messageHeader   = 1, 2
	messageBody, messageMetadata = 3, 4
	schemaFields, schemaMetadata = 1, 2
	fieldChildren, fieldMetadata = 5, 6
)

// flatbuffer panics on an offset that leads outside it.
type flatbuffer struct {
	data []byte
	// room is how many more list items the buffer can hold. The limit also ends a cycle.
	room int64
}

var errClaimsTooMuch = errors.New("its schema claims more than the file holds")

// CheckIPCFile must pass before arrow-go opens a file. Like arrow-go, it may panic on a damaged file.
func CheckIPCFile(file []byte) error {
	end := len(file) - len("ARROW1") - 4
	f := flatbuffer{data: file[end-int(binary.LittleEndian.Uint32(file[end:])) : end]}
	f.room = int64(len(f.data) / 4)
	if schema := f.slot(f.follow(0), footerSchema); schema != 0 && !f.fits(schema, schemaFields, schemaMetadata) {
		return errClaimsTooMuch
	}
	return nil
}

// checkIPCStream is CheckIPCFile for a stream, in which each message has metadata too.
func checkIPCStream(stream []byte) error {
	const continuation, schemaKind = 0xffffffff, 1
	for len(stream) > 0 {
		if binary.LittleEndian.Uint32(stream) == continuation {
			stream = stream[4:]
		}
		size := uint64(binary.LittleEndian.Uint32(stream))
		if size == 0 {
			break
		} else if size > uint64(len(stream)-4) {
			return errors.New("it is cut short")
		}
		f := flatbuffer{data: stream[4 : 4+size : 4+size], room: int64(size / 4)}
		message := f.follow(0)
		kind, body := f.scalar(message, messageKind), f.scalar(message, messageBody)
		if int64(f.length(f.slot(message, messageMetadata))) > f.room ||
			kind != 0 && f.data[kind] == schemaKind && !f.fits(f.slot(message, messageHeader), schemaFields, schemaMetadata) {
			return errClaimsTooMuch
		}
		if stream = stream[4+size:]; body != 0 {
			stream = stream[binary.LittleEndian.Uint64(f.data[body:]):]
		}
	}
	return nil
}

// fits walks a schema or a field, and the fields in it.
func (f *flatbuffer) fits(table, fieldsSlot, metadataSlot uint32) bool {
	fields := f.slot(table, fieldsSlot)
	count := f.length(fields)
	if f.room -= int64(count) + int64(f.length(f.slot(table, metadataSlot))); f.room < 0 {
		return false
	}
	for i := range count {
		if !f.fits(f.follow(fields+4+4*i), fieldChildren, fieldMetadata) {
			return false
		}
	}
	return true
}

func (f *flatbuffer) word(at uint32) uint32 { return binary.LittleEndian.Uint32(f.data[at:]) }

func (f *flatbuffer) follow(at uint32) uint32 { return at + f.word(at) }

func (f *flatbuffer) length(list uint32) uint32 {
	if list == 0 {
		return 0
	}
	return f.word(list)
}

// slot returns where a table's list or table lies, or 0 if it has none.
func (f *flatbuffer) slot(table, slot uint32) uint32 {
	if at := f.scalar(table, slot); at != 0 {
		return f.follow(at)
	}
	return 0
}

// scalar is slot for a member that lies in the table itself.
func (f *flatbuffer) scalar(table, slot uint32) uint32 {
	vtable, entry := table-f.word(table), 4+2*slot
	if entry >= uint32(binary.LittleEndian.Uint16(f.data[vtable:])) {
		return 0
	}
	offset := binary.LittleEndian.Uint16(f.data[vtable+entry:])
	if offset == 0 {
		return 0
	}
	return table + uint32(offset)
}
