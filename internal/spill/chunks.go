package spill

import (
	"bufio"
	"cmp"
	"io"
	"os"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
)

// chunkFile holds chunks of sorted rows. Each is an Arrow IPC stream of its
// own, so that no reader stays open and keeps the last one in memory.
type chunkFile struct {
	*os.File
	out  *bufio.Writer
	size int64
}

// chunk is where some rows are in the file, and the range of their positions.
type chunk struct {
	offset, size int64
	first, last  uint64
}

func newChunkFile(dir string) (*chunkFile, error) {
	f, err := createTemp(dir)
	if err != nil {
		return nil, err
	}
	return &chunkFile{File: f, out: bufio.NewWriter(f)}, nil
}

func (f *chunkFile) write(rows Rows) (c chunk, err error) {
	columns := append([]arrow.Array{Uint64s(rows.Positions)}, rows.Columns...)
	fields := make([]arrow.Field, len(columns))
	for i, column := range columns {
		fields[i] = arrow.Field{Type: column.DataType(), Nullable: true}
	}
	batch := array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, int64(len(rows.Positions)))
	w := ipc.NewWriter(f.out, ipc.WithSchema(batch.Schema()))
	if err := cmp.Or(w.Write(batch), w.Close(), f.out.Flush()); err != nil {
		return c, cannotSpill(err)
	}
	c = chunk{offset: f.size, first: rows.Positions[0], last: rows.Positions[len(rows.Positions)-1]}
	f.size, err = f.Seek(0, io.SeekCurrent)
	c.size = f.size - c.offset
	return c, err
}

func (f *chunkFile) read(c chunk) (Rows, error) {
	r, err := ipc.NewReader(bufio.NewReader(io.NewSectionReader(f, c.offset, c.size)), ipc.WithBodySizeLimit(c.size))
	if err != nil {
		return Rows{}, err
	}
	batch, err := r.Read()
	if err != nil {
		return Rows{}, err
	}
	return Rows{batch.Column(0).(*array.Uint64).Uint64Values(), batch.Columns()[1:]}, nil
}
