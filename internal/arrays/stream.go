package arrays

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
)

// mostInflated is the size that a compressed buffer may claim.
const mostInflated = 256 << 20

// BoundedAllocator panics on a buffer of more than this many bytes. A panic can be
// recovered from, while a damaged length that exhausts memory cannot.
type BoundedAllocator int

// Allocate implements memory.Allocator.
func (limit BoundedAllocator) Allocate(size int) []byte { return limit.Reallocate(size, nil) }

// Reallocate implements memory.Allocator.
func (limit BoundedAllocator) Reallocate(size int, old []byte) []byte {
	if size > int(limit) {
		panic(fmt.Sprintf("a buffer claims %d bytes", size))
	}
	b := make([]byte, size)
	copy(b, old)
	return b
}

// Free implements memory.Allocator.
func (BoundedAllocator) Free([]byte) {}

// DecodingPanic describes what a decoder of untrusted bytes has panicked with.
// The runtime's own words, such as "slice bounds out of range", would tell a
// user nothing about the data.
func DecodingPanic(value any) error {
	if _, ok := value.(runtime.Error); ok {
		return errors.New("it is cut short, or a length or offset in it is wrong")
	}
	return fmt.Errorf("%v", value)
}

// ToStream returns an Arrow IPC stream of the batches.
func ToStream(schema *arrow.Schema, batches ...arrow.RecordBatch) ([]byte, error) {
	var stream bytes.Buffer
	w := ipc.NewWriter(&stream, ipc.WithSchema(schema))
	for _, batch := range batches {
		if err := w.Write(batch); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return stream.Bytes(), err
}

// ColumnFromStream returns the values of an Arrow IPC stream of one column,
// which must be of the SameType as t. It checks everything: the stream may be
// another program's.
func ColumnFromStream(stream []byte, t arrow.DataType) (values arrow.Array, err error) {
	defer func() {
		if r := recover(); r != nil {
			values, err = nil, fmt.Errorf("a damaged Arrow stream: %w", DecodingPanic(r))
		}
	}()
	if err := checkIPCStream(stream); err != nil {
		return nil, fmt.Errorf("no Arrow stream: %w", err)
	}
	r, err := ipc.NewReader(bytes.NewReader(stream), ipc.WithEnsureNativeEndian(true), ipc.WithBodySizeLimit(int64(len(stream))),
		ipc.WithAllocator(BoundedAllocator(max(len(stream), mostInflated)+64))) // buffers are padded
	if err != nil {
		return nil, fmt.Errorf("no Arrow stream: %w", err)
	}
	if n := r.Schema().NumFields(); n != 1 {
		return nil, fmt.Errorf("%d columns instead of one", n)
	}
	if got := r.Schema().Field(0).Type; !SameType(got, t) {
		return nil, fmt.Errorf("%s, but the column is %s", got, t)
	}
	var parts []arrow.Array
	var all Selection
	for r.Next() {
		part := r.RecordBatch().Column(0)
		if err := array.ValidateFull(part); err != nil {
			return nil, fmt.Errorf("invalid values: %w", err)
		}
		part.Retain() // the reader empties a batch when it moves on
		all.Add(len(parts), 0, part.Len())
		parts = append(parts, part)
	}
	if err := r.Err(); err != nil {
		return nil, fmt.Errorf("a damaged Arrow stream: %w", err)
	}
	if len(parts) == 1 {
		return parts[0], nil
	}
	return all.Gather(t, parts...)
}
