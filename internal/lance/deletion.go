package lance

import (
	"bytes"
	"context"
	"fmt"
	"path"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/store"
)

// DeletionPath names the file that holds all of a fragment's deleted rows, or
// is empty if there are none. The name changes whenever the set does.
func DeletionPath(f *pb.Fragment) string {
	d := f.GetDeletionFile()
	if d == nil {
		return ""
	}
	extension := "arrow"
	if d.GetKind() == pb.DeletionFile_BITMAP {
		extension = "bin"
	}
	return fmt.Sprintf("_deletions/%d-%d-%d.%s", f.GetId(), d.GetReadVersion(), d.GetId(), extension)
}

// Deleted returns the offsets of a fragment's deleted rows.
func (t *Table) Deleted(ctx context.Context, f *pb.Fragment) (*roaring.Bitmap, error) {
	d, name := f.GetDeletionFile(), DeletionPath(f)
	if d != nil && d.BaseId != nil {
		return nil, fault.Unsupportedf("deletion file %s lies under another base path", name)
	}
	deleted, err := t.ReadDeletions(ctx, name)
	if err != nil {
		return nil, err
	}
	if want := d.GetDeletedRows(); want != 0 && want != deleted.GetCardinality() {
		return nil, fault.Corruptf("deletion file %s holds %d rows, the manifest says %d", name, deleted.GetCardinality(), want)
	}
	if !deleted.IsEmpty() && uint64(deleted.Maximum()) >= f.GetPhysicalRows() {
		return nil, fault.Corruptf("deletion file %s names row %d of %d", name, deleted.Maximum(), f.GetPhysicalRows())
	}
	return deleted, nil
}

// ReadDeletions reads the file that DeletionPath named, in any version.
func (t *Table) ReadDeletions(ctx context.Context, name string) (*roaring.Bitmap, error) {
	if name == "" {
		return roaring.New(), nil
	}
	data, err := store.ReadAll(ctx, t.Store, name)
	if err != nil {
		return nil, err
	}
	decode := decodeBitmap
	if path.Ext(name) == ".arrow" {
		decode = decodeRowList
	}
	deleted, err := decode(data)
	if err != nil {
		return nil, fault.Corruptf("deletion file %s: %w", name, err)
	}
	return deleted, nil
}

func decodeBitmap(data []byte) (b *roaring.Bitmap, err error) {
	defer recoverAsError(&err)
	b = roaring.New()
	if _, err := b.ReadFrom(bytes.NewReader(data)); err != nil {
		return nil, err
	}
	return b, b.Validate()
}

// decodeRowList reads an Arrow IPC file with one unsorted uint32 column.
func decodeRowList(data []byte) (b *roaring.Bitmap, err error) {
	defer recoverAsError(&err)
	r, err := ipc.NewFileReader(bytes.NewReader(data), ipc.WithAllocator(boundedAllocator{limit: 1<<20 + 64*len(data)}))
	if err != nil {
		return nil, err
	}
	defer r.Close()
	b = roaring.New()
	for i := range r.NumRecords() {
		batch, err := r.RecordBatch(i)
		if err != nil {
			return nil, err
		}
		rows, ok := batch.Column(0).(*array.Uint32)
		if !ok || rows.NullN() > 0 {
			return nil, fmt.Errorf("its column is not a non-null uint32 but %s", batch.Column(0).DataType())
		}
		b.AddMany(rows.Uint32Values())
	}
	return b, nil
}

// recoverAsError covers libraries that answer damaged input with a panic.
func recoverAsError(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("%v", r)
	}
}

// boundedAllocator stops a damaged length from exhausting memory.
type boundedAllocator struct{ limit int }

func (a boundedAllocator) Allocate(size int) []byte { return a.Reallocate(size, nil) }

func (a boundedAllocator) Reallocate(size int, old []byte) []byte {
	if size > a.limit {
		panic(fmt.Sprintf("a buffer claims %d bytes", size))
	}
	b := make([]byte, size)
	copy(b, old)
	return b
}

func (boundedAllocator) Free([]byte) {}
