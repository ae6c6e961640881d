package lance

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"strconv"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/store"
)

const deletionsDir = "_deletions"

// DeletionPath names the file that holds all of a fragment's deleted rows, or
// is empty if there are none. The name changes whenever the set does. Under a
// base path, it starts with that one's id and a colon.
func DeletionPath(f *pb.Fragment) string {
	d := f.GetDeletionFile()
	if d == nil {
		return ""
	}
	extension := "arrow"
	if d.GetKind() == pb.DeletionFile_BITMAP {
		extension = "bin"
	}
	name := fmt.Sprintf("%s/%d-%d-%d.%s", deletionsDir, f.GetId(), d.GetReadVersion(), d.GetId(), extension)
	if d.BaseId != nil {
		return fmt.Sprintf("%d:%s", d.GetBaseId(), name)
	}
	return name
}

// Deleted returns the offsets of a fragment's deleted rows.
func (t *Table) Deleted(ctx context.Context, f *pb.Fragment) (*roaring.Bitmap, error) {
	d, name := f.GetDeletionFile(), DeletionPath(f)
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
	var baseID *uint32
	if digits, _, found := strings.Cut(name, ":"); found {
		id, _ := strconv.ParseUint(digits, 10, 32)
		baseID = new(uint32(id))
	}
	s, inStore, err := t.under(baseID, deletionsDir, path.Base(name))
	if err != nil {
		return nil, err
	}
	data, err := store.ReadAll(ctx, s, inStore)
	if err != nil {
		return nil, err
	}
	decode := DecodeBitmap
	if path.Ext(name) == ".arrow" {
		decode = decodeRowList
	}
	deleted, err := decode(data)
	if err != nil {
		return nil, fault.Corruptf("deletion file %s: %w", name, err)
	}
	return deleted, nil
}

// WriteDeletions stores all of a fragment's deleted rows, for a commit on top of head.
// It returns the fragment as that commit would have it.
func (t *Table) WriteDeletions(ctx context.Context, head *Snapshot, f *pb.Fragment, deleted *roaring.Bitmap) (*pb.Fragment, error) {
	f = shallowClone(f)
	f.DeletionFile = &pb.DeletionFile{Kind: pb.DeletionFile_BITMAP, ReadVersion: head.Version(), Id: rand.Uint64(), DeletedRows: deleted.GetCardinality()}
	data, err := deleted.ToBytes()
	if err != nil {
		return nil, err
	}
	return f, store.WriteAll(ctx, t.Store, DeletionPath(f), data)
}

// decodeRowList reads an Arrow IPC file with one unsorted uint32 column.
func decodeRowList(data []byte) (*roaring.Bitmap, error) {
	schema, batches, err := DecodeArrowFile(data)
	if err != nil {
		return nil, err
	}
	if schema.NumFields() != 1 || schema.Field(0).Type.ID() != arrow.UINT32 {
		return nil, errors.New("it is not one column of uint32")
	}
	b := roaring.New()
	for _, batch := range batches {
		if batch.Column(0).NullN() > 0 {
			return nil, errors.New("it lists a null row")
		}
		b.AddMany(batch.Column(0).(*array.Uint32).Uint32Values())
	}
	return b, nil
}
