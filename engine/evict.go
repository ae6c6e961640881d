package engine

import (
	"context"
	"errors"
	"slices"

	"lancekeeper/internal/lance"
	"lancekeeper/seed"
)

// A fill takes its fragments out of a zone map's coverage, but their null rows
// stay in the index file, and count again once Lance's optimize has covered
// them anew: IS NULL then finds filled rows. So they leave the file before the
// fill, in a commit of their own, which is right whatever happens next.

// errNullsListed stops a fill's commit until evict has run.
var errNullsListed = errors.New("a zone map keeps listing null rows of the fragments to be filled")

// zoneMapsListingNulls returns the zone maps that stand in the way of these files.
func (p *pass) zoneMapsListingNulls(ctx context.Context, head *lance.Snapshot, files []*staged) (listing []lance.ZoneMap, err error) {
	for _, z := range head.ZoneMapsOn(head.WholeColumns(files[0].file.GetFields())) {
		if lists, err := seed.ListsNullsIn(ctx, p.table, head, z, fragmentsOf(files)); err != nil {
			return nil, err
		} else if lists {
			listing = append(listing, z)
		}
	}
	return listing, nil
}

func fragmentsOf(files []*staged) (ids []uint64) {
	for _, s := range files {
		ids = append(ids, s.fragment)
	}
	return ids
}

// evict rewrites those zone maps without the files' fragments.
func (p *pass) evict(ctx context.Context, way *wayGiver, files []*staged) error {
	var checked []string
	committed, err := p.replaceSegments(ctx, way, func(head *lance.Snapshot) (staged []stagedZoneMap, err error) {
		zoneMaps, err := p.zoneMapsListingNulls(ctx, head, files)
		if checked = nil; err != nil {
			return nil, err
		}
		for _, z := range zoneMaps {
			summaries, err := seed.Salvage(ctx, p.table, head, z)
			if err != nil {
				return nil, err
			}
			for _, id := range fragmentsOf(files) {
				delete(summaries, id)
			}
			if staged = append(staged, stagedZoneMap{z, head, summaries}); p.isChecked(z) {
				checked = append(checked, z.Name)
			}
		}
		return staged, nil
	})
	for _, index := range committed {
		if slices.Contains(checked, index.Name) {
			p.markChecked(index)
		}
	}
	return err
}
