package lance

import (
	"bytes"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"lancekeeper/internal/arrays"
)

// DecodeBitmap reads portable 32-bit Roaring that may be damaged.
func DecodeBitmap(data []byte) (b *roaring.Bitmap, err error) {
	defer recoverAsError(&err)
	b = roaring.New()
	if _, err := b.ReadFrom(bytes.NewReader(data)); err != nil {
		return nil, err
	}
	return b, b.Validate()
}

// DecodeArrowFile reads an Arrow IPC file that may be damaged.
func DecodeArrowFile(data []byte) (schema *arrow.Schema, batches []arrow.RecordBatch, err error) {
	defer recoverAsError(&err)
	if err := arrays.CheckIPCFile(data); err != nil {
		return nil, nil, err
	}
	r, err := ipc.NewFileReader(bytes.NewReader(data), ipc.WithAllocator(arrays.BoundedAllocator(1<<20+64*len(data))),
		ipc.WithMetadataSizeLimit(int64(len(data))), ipc.WithBodySizeLimit(int64(len(data))))
	if err != nil {
		return nil, nil, err
	}
	for i := range r.NumRecords() {
		batch, err := r.RecordBatchAt(i)
		if err == nil {
			err = array.ValidateRecordFull(batch)
		}
		if err != nil {
			return nil, nil, err
		}
		batches = append(batches, batch)
	}
	return r.Schema(), batches, nil
}

// recoverAsError covers libraries that answer damaged input with a panic.
func recoverAsError(err *error) {
	if r := recover(); r != nil {
		*err = arrays.DecodingPanic(r)
	}
}
