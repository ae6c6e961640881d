package zonemap

import (
	"context"
	"maps"
	"slices"

	"lancekeeper/engine/internal/commit"
	"lancekeeper/engine/internal/job"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/seed"
)

// Evictor returns the committer's BeforeReplace.
//
// A fill takes its fragments out of a zone map's coverage, but their null rows
// stay in the index file, and count again once Lance's optimize has covered them
// anew: IS NULL then finds filled rows. So the fragments leave the file before
// the fill, in a commit of their own, which is right whatever happens next.
func Evictor(p *job.Pass) func(context.Context, *lance.Snapshot, lance.ReplaceData) (commit.Staged, error) {
	return func(ctx context.Context, head *lance.Snapshot, files lance.ReplaceData) (commit.Staged, error) {
		if listing, err := listingNulls(ctx, p.Table, head, files); err != nil || listing == nil {
			return nil, err
		}
		work := &segments{pass: p, written: map[string]*pb.Index{}, unchecked: map[string]bool{}}
		work.decide = func(head *lance.Snapshot) (drafts []draft, _ error) {
			listing, err := listingNulls(ctx, p.Table, head, files)
			if err != nil {
				return nil, err
			}
			for _, z := range listing {
				summaries, err := seed.Salvage(ctx, p.Table, head, z)
				if err != nil {
					return nil, err
				}
				maps.DeleteFunc(summaries, func(id uint64, _ seed.Summary) bool { return files[id] != nil })
				drafts, work.unchecked[z.Name] = append(drafts, draft{z, head, summaries}), !isChecked(p.Cache, z)
			}
			return drafts, nil
		}
		return work, nil
	}
}

// listingNulls returns the zone maps that list null rows which these files replace.
func listingNulls(ctx context.Context, table *lance.Table, head *lance.Snapshot, files lance.ReplaceData) (listing []lance.ZoneMap, _ error) {
	for _, z := range head.ZoneMapsOn(head.WholeColumns(files.Fields())) {
		if lists, err := seed.ListsNullsIn(ctx, table, head, z, slices.Collect(maps.Keys(files))); err != nil {
			return nil, err
		} else if lists {
			listing = append(listing, z)
		}
	}
	return listing, nil
}
