package lance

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
	schemaFields, schemaMetadata = 1, 2
	fieldChildren, fieldMetadata = 5, 6
)

// arrowFooter panics on an offset that leads outside it.
type arrowFooter struct {
	data []byte
	// room is how many more list items it can hold. It also ends a cycle.
	room int64
}

func checkArrowFooter(file []byte) error {
	end := len(file) - len("ARROW1") - 4
	f := arrowFooter{data: file[end-int(binary.LittleEndian.Uint32(file[end:])) : end]}
	f.room = int64(len(f.data) / 4)
	if schema := f.slot(f.follow(0), footerSchema); schema != 0 && !f.fits(schema, schemaFields, schemaMetadata) {
		return errors.New("its schema claims more than the file holds")
	}
	return nil
}

// fits walks a schema or a field, and the fields in it.
func (f *arrowFooter) fits(table, fieldsSlot, metadataSlot uint32) bool {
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

func (f *arrowFooter) word(at uint32) uint32 { return binary.LittleEndian.Uint32(f.data[at:]) }

func (f *arrowFooter) follow(at uint32) uint32 { return at + f.word(at) }

func (f *arrowFooter) length(list uint32) uint32 {
	if list == 0 {
		return 0
	}
	return f.word(list)
}

// slot returns where a table's member lies, or 0 if it has none.
func (f *arrowFooter) slot(table, slot uint32) uint32 {
	vtable, entry := table-f.word(table), 4+2*slot
	if entry >= uint32(binary.LittleEndian.Uint16(f.data[vtable:])) {
		return 0
	}
	offset := binary.LittleEndian.Uint16(f.data[vtable+entry:])
	if offset == 0 {
		return 0
	}
	return f.follow(table + uint32(offset))
}
