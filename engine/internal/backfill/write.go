package backfill

import (
	"context"
	"errors"
	"fmt"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/engine/internal/rows"
	"lancekeeper/internal/arrays"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/spill"
	"lancekeeper/internal/state"
	"lancekeeper/seed"
)

// stage matches fragments with the source, and gives each its part.
func (b *backfill) stage(ctx context.Context, fragments []*pb.Fragment) error {
	at, pairs, sorted := positionsOf(fragments), b.newSorter(), b.newSorter()
	defer pairs.Close()
	defer sorted.Close()
	parts := make([]*part, len(fragments))
	var live int64
	for i, f := range fragments {
		parts[i] = &part{read: b.filesRead(f), deletions: lance.DeletionPath(f), sourceRows: roaring64.New()}
		live += lance.LiveRows(f)
	}
	progress := b.progressInThirds(live)
	if err := b.pairRows(ctx, at, pairs, func(share float64) { progress(0, share) }); err != nil {
		return err
	}
	if err := b.sortValues(ctx, at, parts, pairs, sorted, func(share float64) { progress(1, share) }); err != nil {
		return err
	}
	for i, f := range fragments {
		if missing := lance.LiveRows(f) - parts[i].rows; missing > 0 && b.everyRow != "" {
			return cannot("%s, but the source has no match for %d of the rows of fragment %d", b.everyRow, missing, f.GetId())
		}
	}
	for i, f := range fragments {
		if (parts[i].rows > 0 || b.everyRow != "") && !b.DryRun {
			var err error
			if parts[i].file, err = b.writeFragment(ctx, f, at.starts[i], sorted); err != nil {
				return fmt.Errorf("fragment %d: %w", f.GetId(), err)
			}
		}
		b.parts[f.GetId()] = parts[i]
		progress(2, at.shareBefore(i+1))
	}
	return nil
}

// progressInThirds spreads the rows over pairing, sorting and writing, as no
// row is finished before the last of these.
func (b *backfill) progressInThirds(rows int64) func(step int, share float64) {
	b.pass.Progress(rows, 0)
	var reported int64
	return func(step int, share float64) {
		done := int64(float64(rows) * (float64(step) + share) / 3)
		b.pass.Progress(0, done-reported)
		reported = done
	}
}

// rewrite is one column of a fragment on its way into a new file. A new column
// is stored nowhere, and so starts from nulls.
type rewrite struct {
	stored *rows.Stored
	writer *file.ColumnWriter
}

// writeFragment returns no file for an update that changes nothing.
func (b *backfill) writeFragment(ctx context.Context, f *pb.Fragment, first uint64, sorted *spill.Sorter) (*pb.DataFile, error) {
	version, err := b.snapshot.FileVersion()
	if err != nil {
		return nil, err
	}
	deleted, err := b.pass.Table.Deleted(ctx, f)
	if err != nil {
		return nil, err
	}
	reader := b.pass.Table.ReadFragment(f)
	defer func() { _ = reader.Close() }()
	w, err := b.pass.Table.CreateDataFile(ctx, version)
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	columns, err := b.startRewrites(ctx, reader, w)
	if err != nil {
		return nil, err
	}
	changed := !b.Update
	for next := (rows.Batch{Rows: rows.InFirstBatch}); next.Start < reader.Rows(); next.Start += int64(next.Rows) {
		if next.Rows, err = b.rowsToRewrite(columns, next, reader.Rows()); err != nil {
			return nil, err
		}
		values, reached, err := sorted.Next(first + uint64(next.Start) + uint64(next.Rows))
		if err = errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		next.Rows = int(reached - first - uint64(next.Start))
		next.Live = rows.All(next.Rows).Minus(state.RowsOf(deleted).Within(next.Start, next.Rows))
		matched := make(rows.Set, len(values.Positions))
		for i, position := range values.Positions {
			matched[i] = int32(position - first - uint64(next.Start))
		}
		for i, column := range columns {
			var replacements arrow.Array
			if len(matched) > 0 {
				replacements = values.Columns[i]
			}
			differs, err := column.write(ctx, next, matched, replacements, !changed)
			if changed = changed || differs; err != nil {
				return nil, err
			}
		}
	}
	if !changed {
		return nil, nil
	}
	return w.Finish()
}

func (b *backfill) startRewrites(ctx context.Context, reader *lance.FragmentReader, w *lance.DataFileWriter) (columns []rewrite, err error) {
	for _, field := range b.fields {
		cursor, err := reader.Cursor(ctx, field)
		if err != nil {
			return nil, err
		}
		writer, err := w.AddColumn(field)
		if err != nil {
			return nil, err
		}
		writer.TakeCells()
		if zoneMaps := b.snapshot.ZoneMapsOn([]int32{field.ID}); len(zoneMaps) > 0 && zoneMaps[0].UsesSeeds {
			w.AddSeed(seed.NewWriter(zoneMaps[0]))
		}
		columns = append(columns, rewrite{&rows.Stored{Cursor: cursor, AsCells: true}, writer})
	}
	return columns, nil
}

// rowsToRewrite sizes the batch that starts where next does, growing from the last.
func (b *backfill) rowsToRewrite(columns []rewrite, next rows.Batch, end int64) (int, error) {
	rowBytes := int64(1)
	for _, column := range columns {
		rowBytes += column.stored.Cursor.RowBytes()
	}
	next.Rows = int(min(4*int64(next.Rows), max(b.batchBytes/rowBytes, 1), rows.MostInBatch, end-next.Start))
	return rows.FitPayloads(next, b.batchBytes, func(next rows.Batch) (total int64, err error) {
		for _, column := range columns {
			bytes, err := column.stored.PayloadBytes(next, 0)
			if total += bytes; err != nil {
				return 0, err
			}
		}
		return total, nil
	})
}

// write stores a batch with its matched rows replaced. If asked to compare, it
// reports whether that changed any.
func (r rewrite) write(ctx context.Context, b rows.Batch, matched rows.Set, replacements arrow.Array, compare bool) (differs bool, err error) {
	if compare && len(matched) > 0 {
		old, err := r.stored.Take(ctx, b, matched)
		if err != nil {
			return false, err
		}
		differs = arrays.Differing(old, replacements) != nil
	}
	values, err := r.stored.Patched(ctx, b, b.Live, matched, replacements)
	if err != nil {
		return false, err
	}
	return differs, r.writer.AppendLive(values, b.Live)
}
