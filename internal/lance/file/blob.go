package file

import (
	"fmt"
	"io"
	"maps"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/schema"
)

// BlobKind says where a blob's payload lies.
type BlobKind uint8

// The kinds of blob.
const (
	InlineBlob    BlobKind = iota // a range of the data file
	PackedBlob                    // a range of the sidecar file ID
	DedicatedBlob                 // all of the sidecar file ID
	// ExternalBlob is a range of URI, or all of it if Size is 0. Unless ID is 0,
	// URI is relative to the table's base path of that id.
	ExternalBlob
)

// Blob is the descriptor that a page holds in a payload's place. A Cursor gives
// each as a large binary value, and leaves the payload to its caller:
//
//	| kind: u8 | position: u64 | size: u64 | id: u32 | URI length: u32 | URI |
type Blob struct {
	Kind           BlobKind
	Position, Size uint64
	ID             uint32
	URI            string
}

// ParseBlob reads a non-null value that a Cursor gave for a blob.
func ParseBlob(value []byte) Blob {
	return Blob{BlobKind(value[0]), le.Uint64(value[1:]), le.Uint64(value[9:]), le.Uint32(value[17:]), string(value[25:])}
}

func (b Blob) appendTo(dst []byte) []byte {
	dst = le.AppendUint64(le.AppendUint64(append(dst, byte(b.Kind)), b.Position), b.Size)
	return append(le.AppendUint32(le.AppendUint32(dst, b.ID), uint32(len(b.URI))), b.URI...)
}

// A cell is a blob that has not been given a place yet, so that rewriting a
// column can move payloads and keep references alike:
//
//	| InlineBlob | payload |   or   | the descriptor of an ExternalBlob |

// AppendPayloadCell appends the cell of a payload.
func AppendPayloadCell(dst, payload []byte) []byte {
	return append(append(dst, byte(InlineBlob)), payload...)
}

// AppendExternalCell appends the cell of a reference.
func AppendExternalCell(dst []byte, blob Blob) []byte {
	blob.Kind = ExternalBlob
	return blob.appendTo(dst)
}

// IsExternalCell reports whether ParseBlob can read a cell.
func IsExternalCell(cell []byte) bool { return BlobKind(cell[0]) == ExternalBlob }

// TakeCells makes Append expect cells in place of payloads.
func (c *ColumnWriter) TakeCells() { c.takesCells = true }

// MapBlobs replaces each blob in a field's values by what convert appends to
// dst for it. Nulls stay null, and parts without blobs are shared, not copied.
func MapBlobs(field *schema.Field, values arrow.Array, convert func(dst []byte, leaf *schema.Field, value []byte) ([]byte, error)) (arrow.Array, error) {
	data, err := mapBlobData(field, values.Data(), convert)
	if err != nil {
		return nil, err
	}
	return array.MakeFromData(data), nil
}

func mapBlobData(field *schema.Field, data arrow.ArrayData, convert func([]byte, *schema.Field, []byte) ([]byte, error)) (_ arrow.ArrayData, err error) {
	if !field.HasBlob() {
		return data, nil
	}
	if !field.IsBlob() {
		children := make([]arrow.ArrayData, len(field.Children))
		for i, child := range data.Children() {
			if children[i], err = mapBlobData(field.Children[i], child, convert); err != nil {
				return nil, err
			}
		}
		return array.NewData(data.DataType(), data.Len(), data.Buffers(), children, data.NullN(), data.Offset()), nil
	}
	blobs := array.NewLargeBinaryData(data)
	validity, offsets := make([]byte, (blobs.Len()+7)/8), make([]int64, blobs.Len()+1)
	var converted []byte
	for i := range blobs.Len() {
		if blobs.IsValid(i) {
			validity[i/8] |= 1 << (i % 8)
			if converted, err = convert(converted, field, blobs.Value(i)); err != nil {
				return nil, err
			}
		}
		offsets[i+1] = int64(len(converted))
	}
	buffers := []*memory.Buffer{memory.NewBufferBytes(validity), memory.NewBufferBytes(arrow.GetBytes(offsets)), memory.NewBufferBytes(converted)}
	return array.NewData(data.DataType(), blobs.Len(), buffers, nil, blobs.NullN(), 0), nil
}

// A field's thresholds, in bytes, and Lance's defaults.
var (
	inlineUpTo = threshold{"lance-encoding:blob-inline-size-threshold", 64 << 10}
	packedUpTo = threshold{"lance-encoding:blob-dedicated-size-threshold", 4 << 20}
	packBytes  = threshold{"lance-encoding:blob-pack-file-size-threshold", 1 << 30}
)

type threshold struct {
	key      string
	fallback uint64
}

func (t threshold) of(field *schema.Field) uint64 {
	if size, err := strconv.ParseUint(field.Metadata[t.key], 10, 64); err == nil {
		return size
	}
	return t.fallback
}

// sidecars are the files beside a data file that hold its larger payloads.
type sidecars struct {
	create   func(id uint32) (io.WriteCloser, error)
	lastID   uint32
	pack     io.WriteCloser // open for more
	packID   uint32
	packSize uint64
}

// SetSidecars gives the writer a way to make sidecar files, which it closes.
func (w *Writer) SetSidecars(create func(id uint32) (io.WriteCloser, error)) {
	w.sidecars.create = create
}

// storePayloads writes the payloads out at once, and returns their descriptors.
func (w *Writer) storePayloads(field *schema.Field, values arrow.Array, areCells bool) (arrow.Array, error) {
	if !field.IsBlob() {
		// A slice, or a null list, may carry payloads that belong to no row.
		values = arrays.Mask(values, func(int) bool { return false })
	}
	return MapBlobs(field, values, func(dst []byte, leaf *schema.Field, payload []byte) (_ []byte, err error) {
		isCell := areCells && len(payload) > 0 // AppendLive gives a deleted row an empty value
		if isCell && IsExternalCell(payload) {
			return append(dst, payload...), nil
		} else if isCell {
			payload = payload[1:]
		}
		blob := Blob{Size: uint64(len(payload))}
		switch {
		case blob.Size == 0:
		case blob.Size > packedUpTo.of(leaf):
			blob.Kind = DedicatedBlob
			blob.ID, err = w.sidecars.dedicate(payload)
		case blob.Size > inlineUpTo.of(leaf):
			blob.Kind = PackedBlob
			blob.ID, blob.Position, err = w.sidecars.addToPack(payload, packBytes.of(leaf))
		default:
			blob.Position, err = w.writeAligned(payload), w.err
		}
		return blob.appendTo(dst), err
	})
}

func (s *sidecars) next() (io.WriteCloser, error) {
	if s.create == nil {
		return nil, fault.Unsupportedf("a blob too large to be inline in this file")
	}
	s.lastID++
	return s.create(s.lastID)
}

func (s *sidecars) dedicate(payload []byte) (id uint32, err error) {
	f, err := s.next()
	if err != nil {
		return 0, err
	}
	if _, err := f.Write(payload); err != nil {
		return 0, fmt.Errorf("writing a blob: %w", err)
	}
	return s.lastID, f.Close()
}

func (s *sidecars) addToPack(payload []byte, limit uint64) (id uint32, position uint64, err error) {
	if s.packSize+uint64(len(payload)) > limit {
		if err := s.closePack(); err != nil {
			return 0, 0, err
		}
	}
	if s.pack == nil {
		if s.pack, err = s.next(); err != nil {
			return 0, 0, err
		}
		s.packID = s.lastID
	}
	position, s.packSize = s.packSize, s.packSize+uint64(len(payload))
	_, err = s.pack.Write(payload)
	return s.packID, position, err
}

func (s *sidecars) closePack() error {
	pack := s.pack
	if s.pack, s.packSize = nil, 0; pack == nil {
		return nil
	}
	return pack.Close()
}

// asStored returns a field as a data file's own schema describes it, where a
// blob is its descriptor.
func asStored(field *schema.Field) *schema.Field {
	if !field.HasBlob() {
		return field
	}
	stored := *field
	stored.Children = nil
	if !field.IsBlob() {
		for _, child := range field.Children {
			stored.Children = append(stored.Children, asStored(child))
		}
		return &stored
	}
	stored.Metadata = maps.Clone(field.Metadata)
	maps.DeleteFunc(stored.Metadata, func(key, _ string) bool { return strings.HasPrefix(key, "ARROW:extension:") })
	stored.Metadata[schema.BlobKey], stored.Metadata[schema.PackedKey] = "true", "true"
	for _, member := range [][2]string{{"kind", "uint8"}, {"position", "uint64"}, {"size", "uint64"}, {"blob_id", "uint32"}, {"blob_uri", "string"}} {
		stored.Children = append(stored.Children, &schema.Field{ID: -1, Name: member[0], LogicalType: member[1]})
	}
	return &stored
}
