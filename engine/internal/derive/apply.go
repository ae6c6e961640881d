package derive

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/engine/internal/fill"
	"lancekeeper/engine/internal/report"
	"lancekeeper/engine/internal/rows"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/worker"
)

// item is a source row to derive.
type item struct {
	record
	runs []record // its present derived rows
}

// deriver goes through a comparison's todo in batches, for one time slice.
type deriver struct {
	*comparison
	caller *fill.Caller // nil for a copy
	others []other
	// outage, once set, defers every call. Deletes and carried values need none, and go on.
	outage error
	// deliver gets each batch of new rows.
	deliver func(context.Context, *batch) error
	work    *report.Work

	items   []item
	oldRows int64 // of the items
	// Batches start small, until we have seen how large their rows are.
	done, itemBytes, oldRowBytes int64
}

var errSliceOver = errors.New("the time slice is over")

func (d *deriver) run(ctx context.Context) error {
	err := d.todo.each(func(group []record) error {
		var next item
		for _, r := range group {
			if r.kind == derivedRun {
				next.runs = append(next.runs, r)
			} else {
				next.record = r
			}
		}
		if d.needsCall(next) && d.outage != nil {
			return nil //nolint:nilerr // the row stays pending, and the others go on
		}
		if len(d.items) > 0 && (next.fragment() != d.items[0].fragment() || d.isFull()) {
			if err := d.flush(ctx); err != nil {
				return err
			}
		}
		d.items = append(d.items, next)
		for _, run := range next.runs {
			d.oldRows += int64(run.rows)
		}
		return nil
	})
	if err != nil || len(d.items) == 0 {
		return err
	}
	return d.flush(ctx)
}

func (d *deriver) needsCall(it item) bool { return it.kind == toCall && d.caller != nil }

func (d *deriver) isFull() bool {
	const firstItems, growth = 8, 8
	most := min(max(firstItems, growth*d.done), d.budget()/2/max(d.itemBytes, 1), rows.MostInBatch)
	return int64(len(d.items)) >= most || d.oldRows >= min(d.budget()/2/cmp.Or(d.oldRowBytes, d.budget()/rows.InFirstBatch), rows.MostInBatch)
}

// flush reads the items' source rows, which are all in one fragment.
func (d *deriver) flush(ctx context.Context) error {
	items, b := d.items, d.source
	d.items, d.oldRows = nil, 0
	wanted := roaring.New()
	for _, it := range items {
		wanted.Add(it.offset())
	}
	fields := slices.Concat(b.key, b.carry)
	if slices.ContainsFunc(items, d.needsCall) {
		fields = append(fields, b.function.Arguments...)
	}
	return gather(ctx, b.Table, b.version.Fragment(items[0].fragment()), wanted, fields, false, d.budget(), func(offsets []uint32, columns []arrow.Array) error {
		copied := len(b.key) + len(b.carry)
		next := &batch{layout: d.derived, items: items[:len(offsets)], copied: columns[:copied]}
		items = items[len(offsets):]
		if err := d.pass.Pool.OnCore(ctx, func() error { return d.compute(ctx, next, columns[copied:]) }); err != nil {
			return err
		}
		if err := d.deliver(ctx, next); err != nil {
			return err
		}
		if d.caller != nil && d.caller.IsOver() {
			return errSliceOver
		}
		return nil
	})
}

func (d *deriver) compute(ctx context.Context, b *batch, arguments []arrow.Array) (err error) {
	var wanted rows.Set
	for i, it := range b.items {
		if d.needsCall(it) && d.outage == nil {
			wanted = append(wanted, int32(i))
		}
	}
	if wanted != nil {
		b.called, err = d.caller.Call(ctx, arguments, d.source.function.RowKeys(arguments), wanted)
		d.work.RowsComputed, d.work.RowsReused = d.work.RowsComputed+b.called.Computed, d.work.RowsReused+b.called.Reused
	}
	if errors.Is(err, worker.ErrUnusable) {
		d.outage = err
	} else if err != nil {
		return err
	}
	fields := slices.Clone(d.derived.own)
	for _, o := range d.others {
		fields = append(fields, o.field)
	}
	if err := d.readOldRows(ctx, b, fields); err != nil {
		return err
	}
	if err := b.build(d.others); err != nil {
		return err
	}
	d.done += int64(len(b.items))
	// Sizes fall only by halves, as a small batch may be an exception.
	d.itemBytes = max(d.itemBytes/2, bytesOf(slices.Concat(b.copied, b.made, b.others)...)/int64(len(b.items)))
	if b.old != nil {
		d.oldRowBytes = max(d.oldRowBytes/2, 1+bytesOf(b.old...)/int64(b.old[0].Len()))
	}
	return nil
}

// readOldRows gives the batch the items' present derived rows.
func (d *deriver) readOldRows(ctx context.Context, b *batch, fields []*schema.Field) (err error) {
	wanted := map[uint64]*roaring.Bitmap{}
	for _, it := range b.items {
		for _, run := range it.runs {
			addRunIn(wanted, run)
		}
	}
	parts, first := make([][]arrow.Array, len(fields)), map[uint64]int32{}
	var total int32
	for id, offsets := range wanted {
		first[id], total = total, total+int32(offsets.GetCardinality())
		if err := gather(ctx, d.pass.Table, d.derived.version.Fragment(id), offsets, fields, true, d.budget(), func(_ []uint32, columns []arrow.Array) error {
			for i, column := range columns {
				if i < len(b.copied) {
					column = hashesOf(column)
				}
				parts[i] = append(parts[i], column)
			}
			return nil
		}); err != nil {
			return err
		}
	}
	b.oldRowsOf = make([][]int32, len(b.items))
	for i, it := range b.items {
		for _, run := range it.runs {
			start := first[run.fragment()] + int32(wanted[run.fragment()].Rank(run.offset())) - 1
			for row := range int32(run.rows) {
				b.oldRowsOf[i] = append(b.oldRowsOf[i], start+row)
			}
		}
	}
	if total > 0 {
		b.old, err = concatEach(parts)
	}
	return err
}

func addRunIn(fragments map[uint64]*roaring.Bitmap, run record) {
	if fragments[run.fragment()] == nil {
		fragments[run.fragment()] = roaring.New()
	}
	addRun(fragments[run.fragment()], run)
}
