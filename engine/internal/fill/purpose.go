package fill

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"lancekeeper/engine/internal/report"
	"lancekeeper/engine/internal/rows"
	"lancekeeper/internal/arrays"
)

// purpose is what a scan does with the values that it computes: store them, count
// the rows that would change, or verify the stored ones.
type purpose interface {
	// stores reports whether changed values go into a file.
	stores() bool
	// skip gets a SQL column whose pending rows, which wait for a function, are left out of a batch.
	skip(f *columnScan, b rows.Batch)
	// differ gets the positions, among a column's due rows, of the results that are not stored.
	differ(ctx context.Context, f *columnScan, b rows.Batch, positions rows.Set) error
	// conclude gets a function's answers for a batch, and the rows whose input has failed.
	conclude(ctx context.Context, fb *functionBatch, got answers, waiting rows.Set) error
}

type storing struct{}

func (storing) stores() bool                                                    { return true }
func (storing) skip(*columnScan, rows.Batch)                                    {}
func (storing) differ(context.Context, *columnScan, rows.Batch, rows.Set) error { return nil }

func (storing) conclude(ctx context.Context, fb *functionBatch, got answers, waiting rows.Set) error {
	fb.setFingerprints(got)
	return fb.setValues(ctx, got, waiting)
}

// counting calls no function. So it counts every row that waits for one as a change.
type counting struct{}

func (counting) stores() bool { return false }

func (counting) differ(_ context.Context, f *columnScan, b rows.Batch, _ rows.Set) error {
	addRows(f.tally.changedRows, b, f.changed)
	return nil
}

func (counting) skip(f *columnScan, b rows.Batch) {
	if f.Follows {
		countPending(f, b, f.pending)
	} else {
		countPending(f, b, f.blank)
	}
}

func (counting) conclude(_ context.Context, fb *functionBatch, _ answers, _ rows.Set) error {
	countPending(fb.columnScan, fb.b, fb.pending)
	return nil
}

func countPending(f *columnScan, b rows.Batch, pending rows.Set) {
	f.tally.Changed += int64(len(pending))
	addRows(f.tally.changedRows, b, pending)
}

// verifying names the rows that differ. A function's dependants go by its stored values.
type verifying struct{ callsFunctions bool }

func (verifying) stores() bool                 { return false }
func (verifying) skip(*columnScan, rows.Batch) {}

func (verifying) differ(ctx context.Context, f *columnScan, b rows.Batch, positions rows.Set) error {
	if len(positions) == 0 {
		return nil
	}
	stored, err := f.stored.Take(ctx, b, f.due)
	if err != nil {
		return err
	}
	for _, i := range positions[:min(len(positions), report.MostRowsNamed)] {
		noteDifference(f, b, f.due[i], showBoth(stored, f.results, i))
	}
	return nil
}

func (v verifying) conclude(ctx context.Context, fb *functionBatch, got answers, _ rows.Set) error {
	switch {
	case v.callsFunctions:
		return compareCalled(ctx, fb, got)
	case fb.sibling == nil:
		fb.pending = fb.pending.Intersect(fb.valueless)
	default:
		fb.tally.Computed += int64(len(fb.rows.Union(fb.pending)))
		fb.tally.Changed += int64(len(fb.pending))
		for _, row := range fb.pending {
			noteDifference(fb.columnScan, fb.b, row, "it was not computed from its present inputs by this version")
		}
	}
	return nil
}

func compareCalled(ctx context.Context, fb *functionBatch, got answers) error {
	if len(fb.rows) == 0 {
		return nil
	}
	stored, err := fb.stored.Take(ctx, fb.b, fb.rows)
	if err != nil {
		return err
	}
	// A model's floats depend on the batch and the machine.
	tolerances := []array.EqualOption{array.WithAbsTolerance(1e-3), array.WithNaNsEqual(true)}
	for _, i := range arrays.Differing(stored, got.values) {
		if at := int64(i); !array.SliceApproxEqual(stored, at, at+1, got.values, at, at+1, tolerances...) {
			fb.tally.Changed++
			noteDifference(fb.columnScan, fb.b, fb.rows[i], showBoth(stored, got.values, i))
		}
	}
	return nil
}

func showBoth(stored, computed arrow.Array, at int32) string {
	return fmt.Sprintf("stored %s, computed %s", rows.Show(stored, at), rows.Show(computed, at))
}

func noteDifference(f *columnScan, b rows.Batch, row int32, how string) {
	if len(f.tally.differences) < report.MostRowsNamed {
		f.tally.differences = append(f.tally.differences, report.RowAt(f.scan.task.Fragment, uint32(b.Start)+uint32(row), how))
	}
}
