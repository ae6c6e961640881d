package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/schema"
)

// storedColumn is read only if a step asks, and once for all
// that do. A blob's payload is fetched only for the rows that are taken.
type storedColumn struct {
	cursor *lance.Cursor
	// asCells takes blobs as a rewrite does, references and all.
	asCells bool
	start   int64
	cells   arrow.Array // of the batch at start; descriptors in place of blobs

	takenRows rowSet
	taken     arrow.Array
}

// source opens a column, which may be a part of a struct.
func (s *fragmentScan) source(ctx context.Context, field *schema.Field) (*storedColumn, error) {
	key := fmt.Sprint(lance.FieldIDs(field))
	if s.sources[key] == nil {
		cursor, err := s.reader.Cursor(ctx, field)
		if err != nil {
			return nil, err
		}
		s.sources[key] = &storedColumn{cursor: cursor}
	}
	return s.sources[key], nil
}

// read tells which rows are null, but holds no payloads.
func (src *storedColumn) read(b batch) (arrow.Array, error) {
	if src.cells == nil || src.start != b.start || src.cells.Len() != b.rows {
		cells, err := src.cursor.Read(b.start, b.rows)
		if err != nil {
			return nil, err
		}
		src.start, src.cells, src.taken = b.start, cells, nil
	}
	return src.cells, nil
}

// take returns the values of some rows.
func (src *storedColumn) take(ctx context.Context, b batch, rows rowSet) (arrow.Array, error) {
	values, err := src.read(b)
	if err != nil || len(rows) == b.rows && !src.cursor.HasBlobs() {
		return values, err
	}
	if src.taken == nil || !slices.Equal(rows, src.takenRows) {
		if values = arrays.Take(values, rows); src.cursor.HasBlobs() {
			fetch := src.cursor.Fetch
			if src.asCells {
				fetch = src.cursor.FetchCells
			}
			if values, err = fetch(ctx, values); err != nil {
				return nil, err
			}
		}
		src.takenRows, src.taken = rows, values
	}
	return src.taken, nil
}

// whole returns a batch for writing it again. The blobs of rows that are not
// wanted become null instead of being fetched.
func (src *storedColumn) whole(ctx context.Context, b batch, wanted rowSet) (arrow.Array, error) {
	if !src.cursor.HasBlobs() {
		return src.read(b)
	}
	values, err := src.take(ctx, b, wanted)
	if err != nil || len(wanted) == b.rows {
		return values, err
	}
	return arrays.Take(values, allRows(b.rows).positionsIn(wanted)), nil
}

// patched is whole with some rows replaced.
func (src *storedColumn) patched(ctx context.Context, b batch, wanted, rows rowSet, replacements arrow.Array) (arrow.Array, error) {
	if len(rows) == b.rows {
		return replacements, nil
	}
	values, err := src.whole(ctx, b, wanted.minus(rows))
	if err != nil || len(rows) == 0 {
		return values, err
	}
	if values, err = arrays.Patch(values, rows, replacements); err != nil {
		return nil, fault.Unsupportedf("%w", err)
	}
	return values, nil
}

// unreachable calls fail for each of the rows that refers to an external blob
// which we may not or cannot read.
func (src *storedColumn) unreachable(ctx context.Context, table *lance.Table, b batch, rows rowSet, fail func(row int32, err error)) error {
	if !src.cursor.HasBlobs() {
		return nil
	}
	cells, err := src.read(b)
	if err != nil {
		return err
	}
	for _, row := range rows {
		err := src.cursor.EachBlob(arrays.Take(cells, []int32{row}), func(blob file.Blob) error {
			if blob.Kind != file.ExternalBlob {
				return nil
			}
			f, _, err := table.OpenExternal(ctx, blob)
			if err != nil {
				return err
			}
			return f.Close()
		})
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			fail(row, err)
		}
	}
	return nil
}

// payloadBytes adds up a batch's blobs, counting one of unknown size as unknown.
func (src *storedColumn) payloadBytes(b batch, unknown int64) (total int64, err error) {
	if !src.cursor.HasBlobs() {
		return 0, nil
	}
	cells, err := src.read(b)
	if err != nil {
		return 0, err
	}
	err = src.cursor.EachBlob(cells, func(blob file.Blob) error {
		if total += int64(min(blob.Size, 1<<40)); blob.Size == 0 && blob.Kind == file.ExternalBlob {
			total += unknown
		}
		return nil
	})
	return total, err
}

// fitPayloads returns how many of a batch's rows keep their blobs within a budget; at least one.
func fitPayloads(b batch, budget int64, payloadBytes func(batch) (int64, error)) (int, error) {
	for {
		payload, err := payloadBytes(b)
		if err != nil || payload <= budget || b.rows == 1 {
			return b.rows, err
		}
		b.rows = max(1, min(b.rows/2, int(int64(b.rows)*budget/payload)))
	}
}
