package engine

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"

	"lancekeeper/internal/lance"
	"lancekeeper/policy"
	"lancekeeper/seed"
)

// IndexReport is a Report's part on one index.
type IndexReport struct {
	Name   string `json:"name"`
	Column string `json:"column"`
	Kind   string `json:"kind"`
	// Kept marks the zone maps that we keep current. The state of any other
	// index is no part of the table's.
	Kept          bool   `json:"kept"`
	State         State  `json:"state"`
	Reason        string `json:"reason,omitempty"`
	RowsIndexed   int64  `json:"rows_indexed"`
	RowsUnindexed int64  `json:"rows_unindexed"`
	IndexWork
}

// IndexWork is what one pass did for an index.
type IndexWork struct {
	FragmentsHarvested int `json:"fragments_harvested"`
	FragmentsScanned   int `json:"fragments_scanned"`
	Verification
}

func (p *pass) workOnIndex(name string) *IndexWork {
	if p.indexWork[name] == nil {
		p.indexWork[name] = &IndexWork{}
	}
	return p.indexWork[name]
}

func (p *pass) indexReport(plan policy.IndexPlan) IndexReport {
	r := IndexReport{
		Name: plan.Name, Column: plan.ColumnName, Kind: plan.Kind, Kept: plan.Kept, State: Current,
		RowsIndexed: plan.RowsIndexed, RowsUnindexed: plan.RowsUnindexed, IndexWork: *p.workOnIndex(plan.Name),
	}
	switch {
	case plan.Blocked != nil:
		r.State, r.Reason = Blocked, plan.Blocked.Error()
	case p.blockedIndexes[plan.Name] != nil:
		r.State, r.Reason = Blocked, p.blockedIndexes[plan.Name].Error()
	case r.RowsDiffering > 0:
		r.State = Differs
	case r.RowsUnindexed > 0 || plan.Kept && len(plan.Segments) > 1:
		r.State, r.Reason = Pending, plan.Reason
	case p.explains:
		r.Reason = plan.Reason
	}
	return r
}

// verifyZoneMaps checks each covered live row, or a sample of the table's,
// against every zone map that we can read, kept or not.
func (p *pass) verifyZoneMaps(ctx context.Context, sample int64) error {
	var everything []policy.Task
	for _, f := range p.snapshot.Fragments() {
		everything = append(everything, policy.Task{Fragment: f.GetId()})
	}
	ranks := map[uint64][]uint32{}
	for _, task := range sampled(p.snapshot, everything, sample) {
		ranks[task.Fragment] = task.Sample
	}
	for _, plan := range p.plan.Indexes {
		if z, err := p.snapshot.AsZoneMap(plan.Index); plan.Kind != lance.ZoneMapKind || plan.Segments == nil || err != nil {
			continue
		} else if err := p.verifyZoneMap(ctx, z, ranks); err != nil {
			if err := p.blockIndex(ctx, z.Name, err); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pass) verifyZoneMap(ctx context.Context, z lance.ZoneMap, ranks map[uint64][]uint32) error {
	summaries, err := seed.Load(ctx, p.table, p.snapshot, z)
	if err != nil {
		return err
	}
	maps.DeleteFunc(summaries, func(id uint64, _ seed.Summary) bool { _, picked := ranks[id]; return !picked })
	var mu sync.Mutex
	total := &p.workOnIndex(z.Name).Verification
	return p.eachFragment(ctx, slices.Sorted(maps.Keys(summaries)), func(ctx context.Context, id uint64, r *lance.FragmentReader) error {
		rows, err := p.liveRows(ctx, p.snapshot.Fragment(id))
		if err != nil {
			return err
		}
		if ranks[id] != nil {
			rows = withRanks(rows, ranks[id])
		}
		found := Verification{RowsChecked: int64(rows.GetCardinality())}
		err = summaries[id].Check(ctx, r, z, p.batchBytes, rows, func(offset uint32, problem string) {
			found.add(Verification{RowsDiffering: 1, Differences: []Row{rowAt(id, offset, problem)}})
		})
		mu.Lock()
		defer mu.Unlock()
		total.add(found)
		return err
	})
}

// withRanks picks rows by their ranks in the set.
func withRanks(rows *roaring.Bitmap, ranks []uint32) *roaring.Bitmap {
	picked := roaring.New()
	for _, rank := range ranks {
		if offset, err := rows.Select(rank); err == nil {
			picked.Add(offset)
		}
	}
	return picked
}
