package rows

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/file"
)

// Stored is a column as the table has it. Each batch is read at most once, and
// only if somebody asks for it. A blob's payload is fetched only for the rows that are taken.
type Stored struct {
	Cursor *lance.Cursor
	// AsCells keeps external blobs as references, for writing them again.
	AsCells bool
	start   int64
	cells   arrow.Array // of the batch at start; descriptors in place of blobs

	takenRows Set
	taken     arrow.Array
}

// Read returns a batch with descriptors in place of blobs.
func (src *Stored) Read(b Batch) (arrow.Array, error) {
	if src.cells == nil || src.start != b.Start || src.cells.Len() != b.Rows {
		cells, err := src.Cursor.Read(b.Start, b.Rows)
		if err != nil {
			return nil, err
		}
		src.start, src.cells, src.taken = b.Start, cells, nil
	}
	return src.cells, nil
}

// Take returns the values of some rows.
func (src *Stored) Take(ctx context.Context, b Batch, rows Set) (arrow.Array, error) {
	values, err := src.Read(b)
	if err != nil || len(rows) == b.Rows && !src.Cursor.HasBlobs() {
		return values, err
	}
	if src.taken == nil || !slices.Equal(rows, src.takenRows) {
		if values = arrays.Take(values, rows); src.Cursor.HasBlobs() {
			fetch := src.Cursor.Fetch
			if src.AsCells {
				fetch = src.Cursor.FetchCells
			}
			if values, err = fetch(ctx, values); err != nil {
				return nil, err
			}
		}
		src.takenRows, src.taken = rows, values
	}
	return src.taken, nil
}

// Whole returns a batch for writing it again. The blobs of rows that are not
// wanted become null instead of being fetched.
func (src *Stored) Whole(ctx context.Context, b Batch, wanted Set) (arrow.Array, error) {
	if !src.Cursor.HasBlobs() {
		return src.Read(b)
	}
	values, err := src.Take(ctx, b, wanted)
	if err != nil || len(wanted) == b.Rows {
		return values, err
	}
	return arrays.Take(values, All(b.Rows).PositionsIn(wanted)), nil
}

// Patched is Whole with some rows replaced.
func (src *Stored) Patched(ctx context.Context, b Batch, wanted, rows Set, replacements arrow.Array) (arrow.Array, error) {
	if len(rows) == b.Rows {
		return replacements, nil
	}
	values, err := src.Whole(ctx, b, wanted.Minus(rows))
	if err != nil || len(rows) == 0 {
		return values, err
	}
	if values, err = arrays.Patch(values, rows, replacements); err != nil {
		return nil, fault.Unsupportedf("%w", err)
	}
	return values, nil
}

// Unreachable calls fail for each of the rows that refers to an external blob
// which we may not or cannot read.
func (src *Stored) Unreachable(ctx context.Context, table *lance.Table, b Batch, rows Set, fail func(row int32, err error)) error {
	if !src.Cursor.HasBlobs() {
		return nil
	}
	cells, err := src.Read(b)
	if err != nil {
		return err
	}
	for _, row := range rows {
		err := src.Cursor.EachBlob(arrays.Take(cells, []int32{row}), func(blob file.Blob) error {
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

// PayloadBytes adds up a batch's blobs, counting one of unknown size as unknown.
func (src *Stored) PayloadBytes(b Batch, unknown int64) (total int64, err error) {
	if !src.Cursor.HasBlobs() {
		return 0, nil
	}
	cells, err := src.Read(b)
	if err != nil {
		return 0, err
	}
	err = src.Cursor.EachBlob(cells, func(blob file.Blob) error {
		if total += int64(min(blob.Size, 1<<40)); blob.Size == 0 && blob.Kind == file.ExternalBlob {
			total += unknown
		}
		return nil
	})
	return total, err
}

// FitPayloads returns how many of a batch's rows keep their blobs within a budget; at least one.
func FitPayloads(b Batch, budget int64, payloadBytes func(Batch) (int64, error)) (int, error) {
	for {
		payload, err := payloadBytes(b)
		if err != nil || payload <= budget || b.Rows == 1 {
			return b.Rows, err
		}
		b.Rows = max(1, min(b.Rows/2, int(int64(b.Rows)*budget/payload)))
	}
}
