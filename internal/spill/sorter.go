package spill

import (
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"lancekeeper/internal/arrays"
)

// Rows are some columns, and a position for each of their rows.
type Rows struct {
	Positions []uint64
	Columns   []arrow.Array
}

// Uint64s views numbers as an array.
func Uint64s(values []uint64) arrow.Array { return arrays.FromNumbers(values) }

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
	file         *chunkFile
	runs         []*run
}

// run is read a chunk at a time.
type run struct {
	loaded Rows
	stored []chunk
}

// chunksPerRun is also how many runs can be merged within the budget.
const chunksPerRun = 128

// NewSorter returns a Sorter that holds about budget bytes of rows at a time.
func NewSorter(dir string, budget int64) *Sorter { return &Sorter{dir: dir, budget: budget} }

// Add takes ownership of rows. It may not be called after Next.
func (s *Sorter) Add(rows Rows) error {
	if len(rows.Positions) == 0 {
		return nil
	}
	s.pending, s.pendingBytes = append(s.pending, rows), s.pendingBytes+rows.bytes()
	if s.pendingBytes < s.budget {
		return nil
	}
	s.runs = append(s.runs, &run{})
	return s.writePending()
}

// writePending sorts the pending rows onto the end of the last run.
func (s *Sorter) writePending() error {
	if s.pending == nil {
		return nil
	}
	rows, err := join(s.pending)
	if err == nil && s.file == nil {
		s.file, err = newChunkFile(s.dir)
	}
	if err != nil {
		return err
	}
	order, last := orderOf(rows.Positions), s.runs[len(s.runs)-1]
	chunkRows := int(max(1, int64(len(order))*(s.budget/chunksPerRun)/s.pendingBytes))
	s.pending, s.pendingBytes = nil, 0
	for part := range slices.Chunk(order, chunkRows) {
		written, err := s.file.write(rows.take(part))
		if err != nil {
			return err
		}
		last.stored = append(last.stored, written)
	}
	return nil
}

// Next removes and returns the next rows in order, all with positions below end.
// If no position repeats, they are all the rows below reached, which is at most
// end. It returns no rows only if none are left below end.
func (s *Sorter) Next(end uint64) (_ Rows, reached uint64, err error) {
	if s.pending != nil {
		s.runs = append(s.runs, &run{})
		err = s.writePending()
	}
	// A pass over all the rows costs more than a few times the budget does.
	for err == nil && len(s.runs) > 4*chunksPerRun {
		err = s.mergeRuns()
	}
	if err != nil {
		return Rows{}, 0, err
	}
	return s.next(s.runs, end)
}

// mergeRuns makes one run of every chunksPerRun, in a new file.
func (s *Sorter) mergeRuns() error {
	merged := NewSorter(s.dir, s.budget)
	defer merged.Close() // the old file, once the two have changed places
	for group := range slices.Chunk(s.runs, chunksPerRun) {
		merged.runs = append(merged.runs, &run{})
		for more := true; more; {
			rows, _, err := s.next(group, math.MaxUint64)
			if err != nil {
				return err
			}
			if more = len(rows.Positions) > 0; more {
				merged.pending, merged.pendingBytes = append(merged.pending, rows), merged.pendingBytes+rows.bytes()
			}
			if !more || merged.pendingBytes >= s.budget {
				if err := merged.writePending(); err != nil {
					return err
				}
			}
		}
	}
	*s, *merged = *merged, *s
	return nil
}

func (s *Sorter) next(runs []*run, end uint64) (_ Rows, reached uint64, err error) {
	// Beyond its next chunk, a run may hold rows that we have not seen.
	reached = end
	for _, r := range runs {
		if n := len(r.loaded.Positions); n > 0 {
			reached = min(reached, r.loaded.Positions[n-1]+1)
		} else if len(r.stored) > 0 {
			reached = min(reached, r.stored[0].last+1)
		}
	}
	var parts []Rows
	for _, r := range runs {
		// A chunk is loaded only once it is due, as it may be one huge row.
		if len(r.loaded.Positions) == 0 && len(r.stored) > 0 && r.stored[0].first < reached {
			if r.loaded, err = s.file.read(r.stored[0]); err != nil {
				return Rows{}, 0, err
			}
			r.stored = r.stored[1:]
		}
		switch n, _ := slices.BinarySearch(r.loaded.Positions, reached); n {
		case 0:
		case len(r.loaded.Positions):
			parts, r.loaded = append(parts, r.loaded), Rows{}
		default:
			parts, r.loaded = append(parts, r.loaded.slice(0, n)), r.loaded.slice(n, len(r.loaded.Positions))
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
