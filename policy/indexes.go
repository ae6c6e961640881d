package policy

import (
	"fmt"
	"slices"
	"time"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/schema"
)

// IndexPlan is where an index stands, and what to do for it.
type IndexPlan struct {
	// ZoneMap has only its Index set, unless the index is a zone map that is not blocked.
	lance.ZoneMap
	ColumnName string
	// Kept means that the index is a zone map that we keep current.
	Kept    bool
	Blocked error
	// Missing are the fragments that it lacks, apart from those awaiting a fill.
	Missing                    []uint64
	RowsIndexed, RowsUnindexed int64
	// NeedsRebuild marks a vector index that was trained on an earlier version of its column's function.
	// It is set only once a rebuild would see no values but those of the present version.
	NeedsRebuild bool
	// Outdated tells a user of that, and does so while the values are being replaced too.
	Outdated string
	// Reason says why the index needs a check, or why it gets none though it is behind.
	Reason string
	// Due asks for the check now. NextRun, if set, asks for it at that time.
	Due     bool
	NextRun time.Time
}

// OutdatedIndex is a vector index that was trained on an earlier version of a function.
type OutdatedIndex struct {
	Version string
	// MustWait means that the column's values are being replaced.
	MustWait bool
}

// planIndexes comes after the columns: a zone map follows its column's fills.
func (p *planner) planIndexes(columns []ColumnPlan) (plans []IndexPlan) {
	hasZoneMap := map[*schema.Field]bool{}
	for _, index := range p.Snapshot.Indexes() {
		plan := IndexPlan{ZoneMap: lance.ZoneMap{Index: index}, ColumnName: dotted(index.Path)}
		if outdated, ok := p.OutdatedIndexes[index.Name]; ok {
			when := ""
			if plan.NeedsRebuild = !outdated.MustWait; outdated.MustWait {
				when = " once the column is current"
			}
			plan.Outdated = fmt.Sprintf("it was trained on version %s of the function, so searches miss more rows; "+
				"create it again%s, as optimize does not retrain it", outdated.Version, when)
		}
		if index.Kind == lance.ZoneMapKind {
			plan.Kept = !p.Rules.zoneMapsOff
			plan.ZoneMap, plan.Blocked = p.Snapshot.AsZoneMap(index)
			if len(index.Path) > 0 {
				hasZoneMap[index.Path[len(index.Path)-1]] = true
			}
		}
		plans = append(plans, plan)
	}
	for _, name := range p.Rules.zoneMaps {
		plan := IndexPlan{ColumnName: name, Kept: true}
		switch column := p.Snapshot.Field(name); {
		case column == nil && !p.Rules.zoneMapsNamed, hasZoneMap[column],
			slices.ContainsFunc(plans, func(other IndexPlan) bool { return other.Kept && other.ColumnName == name }):
			continue
		case column == nil:
			plan.Index = lance.Index{Name: name + "_idx", Kind: lance.ZoneMapKind}
			plan.Blocked = fmt.Errorf("zone_maps lists %q, which is not a top-level column of the table", name)
		default:
			plan.ZoneMap, plan.Blocked = p.Snapshot.NewZoneMap(column)
		}
		plans = append(plans, plan)
	}
	plans = slices.DeleteFunc(plans, func(plan IndexPlan) bool {
		return len(p.Only) > 0 && (len(plan.Path) == 0 || planOf(columns, plan.Column()) == nil)
	})
	for i := range plans {
		p.planIndex(&plans[i], columns)
	}
	return plans
}

func dotted(path []*schema.Field) (name string) {
	for i, f := range path {
		if i > 0 {
			name += "."
		}
		name += f.Name
	}
	return name
}

func planOf(columns []ColumnPlan, field *schema.Field) *ColumnPlan {
	if at := slices.IndexFunc(columns, func(c ColumnPlan) bool { return c.Column.Field == field }); at >= 0 {
		return &columns[at]
	}
	return nil
}

func (p *planner) planIndex(plan *IndexPlan, columns []ColumnPlan) {
	unfilled := map[uint64]bool{}
	if len(plan.Path) > 0 {
		if column := planOf(columns, plan.Column()); column != nil {
			for _, u := range column.Unsettled {
				unfilled[u.Fragment] = true
			}
		}
	}
	for _, f := range p.Snapshot.Fragments() {
		if plan.Covered != nil && plan.Covered.Contains(uint32(f.GetId())) {
			plan.RowsIndexed += lance.LiveRows(f)
			continue
		}
		plan.RowsUnindexed += lance.LiveRows(f)
		if !unfilled[f.GetId()] {
			plan.Missing = append(plan.Missing, f.GetId())
		}
	}
	if !plan.Kept {
		plan.Blocked = nil
		return
	}
	if plan.Blocked == nil {
		plan.Blocked = p.BlockedIndexes[plan.Name]
	}
	switch {
	case plan.Blocked != nil:
		return
	case plan.Segments == nil && plan.Missing != nil:
		plan.Reason = "it does not exist yet"
	case plan.Missing != nil:
		plan.Reason = "it lacks some fragments"
	case len(plan.Segments) > 1:
		plan.Reason = "its segments are not merged"
	case plan.Segments != nil && p.Cache.Indexes[plan.Name].Fingerprint != plan.Fingerprint():
		plan.Reason = "it has not been checked for stale zones"
	case plan.RowsUnindexed > 0:
		plan.Reason = "it waits for its column to be filled"
		return
	case plan.Segments == nil:
		plan.Reason = "it waits for the table's first rows"
		return
	default:
		return
	}
	if next := p.LastIndexCommit.Add(p.Rules.indexGap); !p.Now.IsZero() && next.After(p.Now) {
		plan.NextRun = next
	} else {
		plan.Due = true
	}
}
