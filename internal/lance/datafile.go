package lance

import (
	"bufio"
	"context"
	"fmt"
	"io"

	"github.com/google/uuid"

	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/store"
)

// ourDataSuffix tells our files from Lance's.
const ourDataSuffix = "-lk.lance"

// DataFileWriter streams a new data file, which no version names yet.
type DataFileWriter struct {
	*file.Writer
	name    string
	version file.Version
	buffer  *bufio.Writer
	sink    store.Writer
	sealed  *file.Summary
	// abandon removes the sidecars, if there are any.
	abandon func()
}

// CreateDataFile starts a data file that ends with Finish or Abort.
func (t *Table) CreateDataFile(ctx context.Context, version file.Version) (*DataFileWriter, error) {
	// Random first, to spread over an object store's partitions.
	id := uuid.New()
	copy(id[len(id)-len(t.fileTag):], t.fileTag)
	name := fmt.Sprintf("%x%s", id[:], ourDataSuffix)
	sink, err := t.Store.Create(ctx, DataDir+"/"+name)
	if err != nil {
		return nil, err
	}
	buffer := bufio.NewWriterSize(sink, 32<<10)
	w := &DataFileWriter{Writer: file.NewWriter(buffer, version), name: name, version: version, buffer: buffer, sink: sink}
	var sidecars []store.Writer
	w.SetSidecars(func(id uint32) (io.WriteCloser, error) {
		w.abandon = func() {
			for _, sidecar := range sidecars {
				sidecar.Abort()
			}
			_ = t.RemoveDataFile(ctx, &pb.DataFile{Path: name}) // Lance's cleanup takes what is left
		}
		sidecar, err := t.Store.Create(ctx, DataDir+"/"+sidecarName(name, id))
		if err != nil {
			return nil, err
		}
		sidecars = append(sidecars, sidecar)
		return sidecarWriter{sidecar}, nil
	})
	return w, nil
}

// Seal does the part of Finish that needs no wait for the disk.
func (w *DataFileWriter) Seal() error {
	if w.sealed == nil {
		summary, err := w.Close()
		if err != nil {
			return err
		}
		w.sealed = &summary
	}
	return w.buffer.Flush()
}

// Finish completes the file and returns its manifest entry.
func (w *DataFileWriter) Finish() (*pb.DataFile, error) {
	defer w.Abort()
	if err := w.Seal(); err != nil {
		return nil, err
	}
	summary := w.sealed
	if err := w.sink.Finish(); err != nil {
		return nil, err
	}
	w.abandon = nil
	return &pb.DataFile{
		Path:          w.name,
		Fields:        summary.FieldIDs,
		ColumnIndices: summary.ColumnIndices,
		MajorVersion:  w.version.Major,
		MinorVersion:  w.version.Minor,
		Size:          uint64(summary.Size),
	}, nil
}

// Abort removes an unfinished file.
func (w *DataFileWriter) Abort() {
	if w.sink.Abort(); w.abandon != nil {
		w.abandon()
		w.abandon = nil
	}
}
