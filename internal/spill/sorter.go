package spill

import (
	"bufio"
	"errors"
	"io"
	"math"
	"os"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"lancekeeper/internal/arrays"
)

// Rows are some columns, and a position for each of their rows.
type Rows struct {
	Positions []uint64
	Columns   []arrow.Array
}

// Uint64s views numbers as an array.
func Uint64s(values []uint64) arrow.Array {
	buffers := []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(values))}
	return array.MakeFromData(array.NewData(arrow.PrimitiveTypes.Uint64, len(values), buffers, nil, 0, 0))
}

func (r Rows) bytes() (size int64) {
	for _, column := range r.Columns {
		size += int64(column.Data().SizeInBytes())
	}
	return size + 8*int64(len(r.Positions))
}

func (r Rows) take(order []int32) Rows {
	taken := Rows{Positions: make([]uint64, len(order))}
	for i, row := range order {
		taken.Positions[i] = r.Positions[row]
	}
	for _, column := range r.Columns {
		taken.Columns = append(taken.Columns, arrays.Take(column, order))
	}
	return taken
}

func (r Rows) slice(from, to int) Rows {
	part := Rows{Positions: r.Positions[from:to]}
	for _, column := range r.Columns {
		part.Columns = append(part.Columns, array.NewSlice(column, int64(from), int64(to)))
	}
	return part
}

func join(parts []Rows) (joined Rows, err error) {
	if len(parts) == 1 {
		return parts[0], nil
	}
	positions, columns := make([][]uint64, len(parts)), make([]arrow.Array, len(parts))
	joined.Columns = make([]arrow.Array, len(parts[0].Columns))
	for c := range joined.Columns {
		for i, part := range parts {
			positions[i], columns[i] = part.Positions, part.Columns[c]
		}
		if joined.Columns[c], err = arrays.Concat(columns); err != nil {
			return Rows{}, err
		}
	}
	joined.Positions = slices.Concat(positions...)
	return joined, nil
}

// Sorter orders rows of at least one column by their positions: it sorts as
// many as fit its budget into a run on disk, and merges the runs as they are read.
type Sorter struct {
	dir    string
	budget int64

	pending      []Rows
	pendingBytes int64
	file         *os.File
	runs         []*run
}

// run is read a chunk at a time.
type run struct {
	reader *ipc.Reader
	chunk  Rows
}

// chunksPerRun is also how many runs can be merged within the budget.
const chunksPerRun = 128

// NewSorter returns a Sorter that holds about budget bytes of rows at a time.
func NewSorter(dir string, budget int64) *Sorter { return &Sorter{dir: dir, budget: budget} }

// Add takes rows over. It may not be called after Next.
func (s *Sorter) Add(rows Rows) error {
	if len(rows.Positions) == 0 {
		return nil
	}
	s.pending, s.pendingBytes = append(s.pending, rows), s.pendingBytes+rows.bytes()
	if s.pendingBytes < s.budget {
		return nil
	}
	return s.writeRun()
}

func (s *Sorter) writeRun() error {
	rows, err := join(s.pending)
	if err == nil && s.file == nil {
		s.file, err = createTemp(s.dir)
	}
	if err != nil {
		return err
	}
	order := orderOf(rows.Positions)
	chunkRows := int(max(1, int64(len(order))*(s.budget/chunksPerRun)/s.pendingBytes))
	s.pending, s.pendingBytes = nil, 0

	fields := []arrow.Field{{Type: arrow.PrimitiveTypes.Uint64}}
	for _, column := range rows.Columns {
		fields = append(fields, arrow.Field{Type: column.DataType(), Nullable: true})
	}
	schema := arrow.NewSchema(fields, nil)
	start, err := s.file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(s.file)
	w := ipc.NewWriter(out, ipc.WithSchema(schema))
	for part := range slices.Chunk(order, chunkRows) {
		chunk := rows.take(part)
		if err := w.Write(array.NewRecordBatch(schema, append([]arrow.Array{Uint64s(chunk.Positions)}, chunk.Columns...), int64(len(part)))); err != nil {
			return err
		}
	}
	if err := errors.Join(w.Close(), out.Flush()); err != nil {
		return err
	}
	reader, err := ipc.NewReader(bufio.NewReader(io.NewSectionReader(s.file, start, math.MaxInt64-start)))
	s.runs = append(s.runs, &run{reader: reader})
	return err
}

// Next removes and returns rows in order, all of positions below end. Without
// repeated positions, they are all the rows below reached, which is at most
// end; it returns no rows only if none are left below end.
func (s *Sorter) Next(end uint64) (_ Rows, reached uint64, err error) {
	if s.pending != nil {
		if err := s.writeRun(); err != nil {
			return Rows{}, 0, err
		}
	}
	reached = end
	for _, r := range s.runs {
		if err := r.refill(); err != nil {
			return Rows{}, 0, err
		}
		// Beyond its chunk, a run may hold rows that we have not seen.
		if n := len(r.chunk.Positions); n > 0 {
			reached = min(reached, r.chunk.Positions[n-1]+1)
		}
	}
	var parts []Rows
	for _, r := range s.runs {
		if n, _ := slices.BinarySearch(r.chunk.Positions, reached); n > 0 {
			parts, r.chunk = append(parts, r.chunk.slice(0, n)), r.chunk.slice(n, len(r.chunk.Positions))
		}
	}
	if len(parts) == 0 {
		return Rows{}, reached, nil
	}
	rows, err := join(parts)
	if err == nil && len(parts) > 1 {
		rows = rows.take(orderOf(rows.Positions))
	}
	return rows, reached, err
}

func (r *run) refill() error {
	if len(r.chunk.Positions) > 0 || r.reader == nil {
		return nil
	}
	if !r.reader.Next() {
		err := r.reader.Err()
		r.reader = nil
		return err
	}
	batch := r.reader.RecordBatch()
	batch.Retain() // or the reader would empty it when it moves on
	r.chunk = Rows{batch.Column(0).(*array.Uint64).Uint64Values(), batch.Columns()[1:]}
	return nil
}

// Close frees the disk space.
func (s *Sorter) Close() {
	if s.file != nil {
		_ = s.file.Close()
	}
}

// orderOf returns the rows in the order of their positions, by a stable radix sort.
func orderOf(positions []uint64) []int32 {
	order := make([]int32, len(positions))
	for i := range order {
		order[i] = int32(i)
	}
	if slices.IsSorted(positions) {
		return order
	}
	const digitBits = 12
	least, greatest := slices.Min(positions), slices.Max(positions)
	next := make([]int32, len(order))
	for shift := 0; shift < 64 && (greatest-least)>>shift > 0; shift += digitBits {
		var starts [1<<digitBits + 1]int32
		for _, position := range positions {
			starts[(position-least)>>shift&(1<<digitBits-1)+1]++
		}
		for digit := range 1 << digitBits {
			starts[digit+1] += starts[digit]
		}
		for _, row := range order {
			digit := (positions[row] - least) >> shift & (1<<digitBits - 1)
			next[starts[digit]] = row
			starts[digit]++
		}
		order, next = next, order
	}
	return order
}
