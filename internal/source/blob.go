package source

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/store"
)

func (b *builder) addPayload(payload []byte) error {
	b.data = file.AppendPayloadCell(b.data, payload)
	b.endRow(true)
	return nil
}

// addCell takes a blob of a Lance table.
func (b *builder) addCell(cell []byte) error {
	switch {
	case b.isBlob:
		return addBytes(b, cell)
	case file.IsExternalCell(cell):
		return b.refuse("a reference to " + file.ParseBlob(cell).URI)
	}
	return b.addBinary(cell[len(file.AppendPayloadCell(nil, nil)):])
}

// blobParts holds one blob as the struct {data, uri, position, size}.
type blobParts struct{ *builder }

func newBlobParts() blobParts {
	f := &schema.Field{Nullable: true}
	for _, member := range schema.BlobStorage.Fields() {
		f.Children = append(f.Children, &schema.Field{Name: member.Name, Nullable: true})
	}
	return blobParts{newBuilder(f, schema.BlobStorage)}
}

// moveTo adds the blob whose members were just added, and forgets it.
func (p blobParts) moveTo(b *builder) error {
	if err := p.endStruct(); err != nil {
		return err
	}
	defer func() {
		for _, part := range append([]*builder{p.builder}, p.children...) {
			part.rows, part.nulls, part.validity, part.data, part.ends = 0, 0, part.validity[:0], part.data[:0], part.ends[:0]
		}
	}()
	data, uri, position, size := p.children[0], p.children[1], p.children[2], p.children[3]
	hasData, hasURI := data.nulls == 0, uri.nulls == 0
	blob := file.Blob{URI: string(uri.data), Position: le.Uint64(position.data), Size: le.Uint64(size.data)}
	switch {
	case hasData && hasURI:
		return errors.New("a blob has either data or a uri, not both")
	case !hasURI && (blob.Position != 0 || blob.Size != 0):
		return errors.New("a blob's position and size need a uri")
	case hasData:
		return b.addPayload(data.data)
	case !hasURI:
		return b.addNull()
	case blob.Size == 0 && (blob.Position != 0 || size.nulls == 0):
		// Lance would read the whole object.
		return errors.New("a range of a blob's uri needs a size above 0")
	case strings.HasPrefix(blob.URI, "/"):
		blob.URI = store.FileURL(blob.URI)
	default:
		if u, err := url.Parse(blob.URI); err != nil || !u.IsAbs() {
			return fmt.Errorf("the blob's uri %s is neither an absolute path nor a URL", quote(blob.URI))
		}
	}
	b.data = file.AppendExternalCell(b.data, blob)
	b.endRow(true)
	return nil
}

func blobCopier(values *array.Struct, b *builder) copyRow {
	parts := newBlobParts()
	var adds []copyRow
	for i, f := range values.DataType().(*arrow.StructType).Fields() {
		part, err := parts.member(f.Name)
		if err != nil {
			return failing(fmt.Errorf("a blob has the members data, uri, position and size, not %q", f.Name))
		}
		adds = append(adds, copier(f, values.Field(i), part))
	}
	return func(i int) error {
		for _, add := range adds {
			if err := add(i); err != nil {
				return err
			}
		}
		return parts.moveTo(b)
	}
}
