package source

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"lancekeeper/internal/arrays"
)

const (
	ipcFileMagic    = "ARROW1"
	ipcContinuation = "\xff\xff\xff\xff"
	ipcEndOfStream  = ipcContinuation + "\x00\x00\x00\x00"
)

// ipcDecoder holds one record batch at a time, with all its columns: arrow-go
// cannot skip any.
type ipcDecoder struct {
	file   *openFile
	reader interface {
		Schema() *arrow.Schema
		Read() (arrow.RecordBatch, error)
	}
}

func openIPC(f *openFile) (decoder, error) {
	d := &ipcDecoder{file: f}
	return d, f.decode("Arrow IPC", func() (err error) {
		head, tail := make([]byte, len(ipcFileMagic)), make([]byte, len(ipcEndOfStream))
		if _, err := f.ReadAt(head, 0); err != nil {
			return err
		}
		options := []ipc.Option{ipc.WithEnsureNativeEndian(true), ipc.WithBodySizeLimit(f.Size())}
		if string(head) == ipcFileMagic {
			d.reader, err = ipc.NewFileReader(f.section(), options...)
			return err
		}
		// A stream that is cut between two batches would read without complaint.
		if _, err := f.ReadAt(tail, f.Size()-int64(len(tail))); err != nil || string(tail) != ipcEndOfStream {
			return errors.New("the stream has no end mark: it is cut short, or its writer was not closed")
		}
		d.reader, err = ipc.NewReader(f.section(), options...)
		return err
	})
}

func (d *ipcDecoder) schema() *arrow.Schema { return d.reader.Schema() }

func (d *ipcDecoder) scan(_ context.Context, columns []int, _ int64, visit func([]rawColumn) error) error {
	for {
		var raw []rawColumn
		err := d.file.decode("Arrow IPC", func() error {
			batch, err := d.reader.Read()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			for _, column := range columns {
				field, values := batch.Schema().Field(column), arrays.Detached(batch.Column(column))
				if int64(values.Len()) != batch.NumRows() {
					return fmt.Errorf("column %q has %d of a batch's %d rows", field.Name, values.Len(), batch.NumRows())
				}
				if err := array.ValidateFull(values); err != nil {
					return fmt.Errorf("column %q: %w", field.Name, err)
				}
				raw = append(raw, rawColumn{field: field, values: values})
			}
			return nil
		})
		if err != nil || raw == nil {
			return err
		}
		if err := visit(raw); err != nil {
			return err
		}
	}
}
