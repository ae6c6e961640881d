package rows

import (
	"context"
	"errors"

	"github.com/RoaringBitmap/roaring/v2"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/schema"
)

// Some is like Each, but reads little besides the wanted rows, which are the batches' Live.
func Some(ctx context.Context, reader *lance.FragmentReader, wanted *roaring.Bitmap, fields []*schema.Field, budget int64, visit func(Batch, []*Stored) error) error {
	const gapBytes = 32 << 10 // reading less than this costs no more than a jump
	if wanted.IsEmpty() {
		return nil
	}
	columns, rowBytes, err := open(ctx, reader, fields)
	if err != nil {
		return err
	}
	for next := wanted.Iterator(); next.HasNext(); {
		b := Batch{Start: int64(next.PeekNext())}
		for next.HasNext() {
			row := int64(next.PeekNext()) - b.Start
			if b.Rows > 0 && (row >= min(budget/rowBytes, MostInBatch) || (row-int64(b.Rows))*rowBytes > gapBytes) {
				break
			}
			b.Live, b.Rows = append(b.Live, int32(next.Next()-uint32(b.Start))), int(row)+1
		}
		fitting, err := FitPayloads(b, budget, payloadsOf(columns, budget))
		if err != nil {
			return err
		}
		if fitting < b.Rows {
			b.Rows, b.Live, next = fitting, b.Live.Intersect(All(fitting)), wanted.Iterator()
			next.AdvanceIfNeeded(uint32(b.Start) + uint32(fitting))
		}
		if err := errors.Join(ctx.Err(), visit(b, columns)); err != nil {
			return err
		}
	}
	return nil
}
