package fill

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"lancekeeper/engine/internal/commit"
	"lancekeeper/engine/internal/job"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/state"
	"lancekeeper/policy"
)

// Carry follows a compaction of ours, which has made head from fragments as the plan has
// them. It copied their values, so a column that was settled in all of them is settled in the new one.
func (j *Job) Carry(ctx context.Context, series *commit.Series, plan *job.Plan, merge *lance.MergeFragments, head *lance.Snapshot) error {
	carried, columns := &Staged{Fragment: merge.ID}, computed.Bind(head)
	for _, column := range plan.Columns {
		c := columns.ByID(column.Column.Field.ID)
		if c == nil || c.Blocked != nil || column.Blocked != nil {
			continue
		}
		if entry, ok := j.mergedEntry(ctx, plan.Snapshot, c, column.Unsettled, merge.Old); ok {
			entry.Basis = c.Basis(head.Fragment(merge.ID))
			carried.Columns = append(carried.Columns, StagedColumn{Field: c.Field.ID, Entry: entry})
		}
	}
	if j.unsigned = unsignedIn(plan); !j.settle([]*Staged{carried}, head.Version()) {
		return nil
	}
	_, err := j.sign(ctx, series)
	return err
}

func (j *Job) mergedEntry(ctx context.Context, read *lance.Snapshot, c *computed.Column, unsettled []policy.Unsettled, sources []uint64) (state.Entry, bool) {
	merged, start := state.Entry{Followed: true, Empty: true}, uint32(0)
	mostErrors := state.MaxErrors
	if c.Declaration != nil {
		mostErrors = state.MaxFunctionErrors
	}
	for _, id := range sources {
		entry, f := j.pass.Cache.Entries[state.Key{Field: c.Field.ID, Fragment: id}], read.Fragment(id)
		if entry.Basis != c.Basis(f) || slices.ContainsFunc(unsettled, func(u policy.Unsettled) bool { return u.Fragment == id }) {
			return merged, false
		}
		merged.Followed, merged.Empty = merged.Followed && entry.Followed, merged.Empty && entry.Empty
		if !entry.Unusable().Union(entry.Unfilled).IsZero() {
			deleted, err := j.pass.Table.Deleted(ctx, f)
			if err != nil {
				return merged, false
			}
			moved := func(offset uint32) uint32 { return start + offset - uint32(deleted.Rank(offset)) }
			all := func(rows state.Rows) state.Rows {
				to := roaring.New()
				for offset := range roaring.Values(roaring.AndNot(rows.Bitmap(), deleted)) {
					to.Add(moved(offset))
				}
				return state.RowsOf(to)
			}
			merged.Failed, merged.Waiting = merged.Failed.Union(all(entry.Failed)), merged.Waiting.Union(all(entry.Waiting))
			merged.Unfilled = merged.Unfilled.Union(all(entry.Unfilled))
			for _, e := range entry.Errors {
				if !deleted.Contains(e.Offset) && len(merged.Errors) < mostErrors {
					e.Offset = moved(e.Offset)
					merged.Errors = append(merged.Errors, e)
				}
			}
		}
		start += uint32(lance.LiveRows(f))
	}
	return merged, true
}
