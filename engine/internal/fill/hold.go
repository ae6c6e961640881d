package fill

import (
	"context"
	"errors"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/engine/internal/rows"
	"lancekeeper/internal/arrays"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/file"
)

// Writing a column again for one changed row costs the whole column, and takes the whole
// fragment out of its indexes. So where rows may move, a scan holds changed values back
// while they are few. If they still are at its end, it stages their rows for a new
// fragment, as Lance's update does. Otherwise it writes the columns after all.

const (
	// At most one in so many of a fragment's rows moves.
	movedShare = 16
	// A column smaller than this is as cheap to write as a new fragment is, unless it has an index.
	smallColumn = 64 << 10
)

// held is a column's changed values in the batches so far.
type held struct {
	offsets []uint32
	parts   []arrow.Array
}

// movedRows are whole rows of a fragment with their new values.
type movedRows struct {
	offsets *roaring.Bitmap
	columns []arrow.Array // in the order of the table's
	bytes   int64
}

// mayMoveRows leaves out stable row ids, which a move would have to carry over with each
// index's coverage, and the format that cannot store every null.
func mayMoveRows(s *lance.Snapshot) bool {
	format, err := s.FileVersion()
	for _, field := range s.Fields() {
		err = errors.Join(err, file.CanRead(field), file.CanWrite(field, format))
	}
	return err == nil && format != file.V20 && !s.HasStableRowIDs() && !s.DefersRemapping()
}

// hold reports whether it has taken the batch's changed values.
func (s *fragmentScan) hold(b rows.Batch) bool {
	l := s.workers
	if !s.run.mayMove || l.file != nil {
		return false
	}
	var changed rows.Set
	var bytes int64
	for _, f := range s.columns {
		if f.needsFile || len(f.changed) > 0 && !f.column.HasFile(s.fragment) {
			return false
		}
		changed, bytes = changed.Union(f.changed), bytes+f.resultRowBytes*int64(len(f.changed))
	}
	if count := int64(l.heldRows.GetCardinality()) + int64(len(changed)); count > min(lance.LiveRows(s.fragment)/movedShare, rows.MostInBatch) ||
		l.heldBytes+bytes > s.run.batchBytes {
		return false
	}
	addRows(l.heldRows, b, changed)
	l.heldBytes += bytes
	for _, f := range s.columns {
		if len(f.changed) == 0 {
			continue
		}
		h, positions := l.held[f.Field], make([]int32, len(f.changed))
		for i, row := range f.changed {
			at, _ := slices.BinarySearch(f.due, row)
			positions[i], h.offsets = int32(at), append(h.offsets, uint32(b.Start)+uint32(row))
		}
		h.parts = append(h.parts, arrays.Take(f.results, positions))
		l.held[f.Field] = h
	}
	return true
}

// patch puts the held values into some rows of a batch.
func (h held) patch(values arrow.Array, b rows.Batch, set rows.Set) (arrow.Array, error) {
	first, _ := slices.BinarySearch(h.offsets, uint32(b.Start))
	var from, to []int32
	for i := first; i < len(h.offsets) && int64(h.offsets[i]) < b.Start+int64(b.Rows); i++ {
		at, _ := slices.BinarySearch(set, int32(int64(h.offsets[i])-b.Start))
		from, to = append(from, int32(i)), append(to, int32(at))
	}
	if from == nil {
		return values, nil
	}
	all, err := arrays.Concat(h.parts)
	if err != nil {
		return nil, err
	}
	return arrays.Patch(values, to, arrays.Take(all, from))
}

// startHeldColumns gives up moving. It writes the columns that have held values, up to a row.
func (s *fragmentScan) startHeldColumns(ctx context.Context, end int64) error {
	for _, f := range s.columns {
		if _, isHeld := s.workers.held[f.Field]; isHeld {
			if err := s.startColumn(ctx, f, end); err != nil {
				return blame(err, s.task.Fragment, f.Field)
			}
		}
	}
	clear(s.workers.held)
	return nil
}

var errTooLarge = errors.New("the rows are larger than the columns")

// readHeldRows returns nil if writing the columns is the better choice, or the rows cannot be read.
func (s *fragmentScan) readHeldRows(ctx context.Context) *movedRows {
	l, r := s.workers, s.run
	var columnBytes int64
	isIndexed := false
	for _, f := range s.columns {
		if f.tally.Entry.Partial { // the rest of a backlog will write the column anyway
			return nil
		}
		if _, isHeld := l.held[f.Field]; isHeld {
			columnBytes += max(f.stored.Cursor.RowBytes(), f.resultRowBytes) * lance.LiveRows(s.fragment)
			isIndexed = isIndexed || r.Snapshot.IsIndexed(f.column.Field, s.task.Fragment)
		}
	}
	if columnBytes < smallColumn && !isIndexed {
		return nil
	}
	fields, moved := r.Snapshot.Fields(), &movedRows{offsets: l.heldRows}
	parts := make([][]arrow.Array, len(fields))
	// The rows stay in memory until they are committed.
	most := min(max(columnBytes/4, smallColumn), 8*r.batchBytes-r.movedBytes.Load())
	err := rows.Some(ctx, s.reader, l.heldRows, fields, r.batchBytes, func(b rows.Batch, columns []*rows.Stored) error {
		for i, column := range columns {
			if payloads, err := column.PayloadBytes(b, 0); err != nil || payloads > max(most, r.batchBytes) {
				return errTooLarge
			}
			// External blobs stay references, but not in a computed column, whose held values are payloads.
			column.AsCells = r.Columns.ByID(fields[i].ID) == nil
			values, err := column.Take(ctx, b, b.Live)
			if err == nil {
				values, err = l.held[fields[i].ID].patch(values, b, b.Live)
			}
			if err != nil {
				return err
			}
			if parts[i], moved.bytes = append(parts[i], values), moved.bytes+int64(values.Data().SizeInBytes()); moved.bytes > most {
				return errTooLarge
			}
		}
		return nil
	})
	for i := 0; i < len(parts) && err == nil; i++ {
		var column arrow.Array
		column, err = arrays.Concat(parts[i])
		moved.columns = append(moved.columns, column)
	}
	if err != nil {
		return nil
	}
	r.movedBytes.Add(moved.bytes)
	return moved
}
