package derive

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/engine/internal/rows"
	"lancekeeper/internal/arrays"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
)

// layout is a version of the derived table, with the columns that we write. In order,
// these are the key, the carried columns and, with a function, the members of its
// struct, the position and the fingerprint.
type layout struct {
	stored
	version *lance.Snapshot
	own     []*schema.Field
}

func layoutOf(version *lance.Snapshot) (l layout, err error) {
	if l.stored, err = storedIn(version); err != nil {
		return l, err
	}
	l.version = version
	for _, name := range l.Columns {
		l.own = append(l.own, version.Field(name))
	}
	return l, nil
}

// These pick among values that are in the order of the own columns.

func keyOf[T any](l layout, own []T) []T   { return own[:len(l.Key)] }
func carryOf[T any](l layout, own []T) []T { return own[len(l.Key):][:len(l.Carry)] }

// contentOf returns the members and the position.
func contentOf[T any](l layout, own []T) []T { return own[len(l.Key)+len(l.Carry) : len(l.own)-1] }

// The derived rows of a source row prove what they were made from. The first of them
// stores the fingerprint of the function's arguments, plus a hash of each row's content.
// Each row's share is what it stores, less its own hash. So the shares add up to the
// fingerprint only if no row is missing, repeated or changed, wherever the rows have moved.
//
// It has 52 bits, which a float64 holds exactly.
const fingerprintMask = 1<<52 - 1

// gather reads some rows of a fragment, in batches of about budget bytes however far apart the rows are.
func gather(ctx context.Context, table *lance.Table, f *pb.Fragment, wanted *roaring.Bitmap, fields []*schema.Field, asCells bool, budget int64,
	visit func(offsets []uint32, columns []arrow.Array) error,
) error {
	reader := table.ReadFragment(f)
	defer func() { _ = reader.Close() }() // read only
	var offsets []uint32
	var bytes int64
	parts := make([][]arrow.Array, len(fields))
	flush := func() error {
		if len(offsets) == 0 {
			return nil
		}
		columns, err := concatEach(parts)
		if err == nil {
			err = visit(offsets, columns)
		}
		offsets, bytes, parts = nil, 0, make([][]arrow.Array, len(fields))
		return err
	}
	err := rows.Some(ctx, reader, wanted, fields, budget, func(b rows.Batch, columns []*rows.Stored) error {
		for i, column := range columns {
			column.AsCells = asCells
			values, err := column.Take(ctx, b, b.Live)
			if err != nil {
				return err
			}
			parts[i], bytes = append(parts[i], values), bytes+bytesOf(values)
		}
		for _, row := range b.Live {
			offsets = append(offsets, uint32(b.Start)+uint32(row))
		}
		if bytes < budget/2 && len(offsets) < rows.MostInBatch {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}

func concatEach(parts [][]arrow.Array) (columns []arrow.Array, _ error) {
	for _, ofColumn := range parts {
		column := ofColumn[0]
		if len(ofColumn) > 1 {
			var err error
			if column, err = arrays.Concat(ofColumn); err != nil {
				return nil, err
			}
		}
		columns = append(columns, column)
	}
	return columns, nil
}

func bytesOf(columns ...arrow.Array) (total int64) {
	for _, column := range columns {
		total += int64(column.Data().SizeInBytes())
	}
	return total
}

// pick returns the values of some fields, given those of all.
func pick[T any](values []T, all, some []*schema.Field) (picked []T) {
	for _, field := range some {
		picked = append(picked, values[slices.Index(all, field)])
	}
	return picked
}
