package seed

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/pb"
)

// Load returns what a zone map holds, right or wrong, for each live fragment
// that it covers.
func Load(ctx context.Context, t *lance.Table, s *lance.Snapshot, z lance.ZoneMap) (Summaries, error) {
	all := Summaries{}
	for _, segment := range z.Segments {
		summaries, err := loadSegment(ctx, t, s, z, segment)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, summaries)
	}
	return all, nil
}

func loadSegment(ctx context.Context, t *lance.Table, s *lance.Snapshot, z lance.ZoneMap, segment *pb.Index) (Summaries, error) {
	covered, err := lance.Covered(segment)
	if err != nil {
		return nil, err
	}
	live := Summaries{}
	var stored Summaries
	for _, f := range s.Fragments() {
		if !covered.Contains(uint32(f.GetId())) {
			continue
		}
		if stored == nil {
			if stored, err = readSegment(ctx, t, segment, z.Type); err != nil {
				return nil, err
			}
		}
		// After a deferred remapping, its zones lie under its sources' ids.
		if summary, ok := stored[f.GetId()]; ok || !s.DefersRemapping() {
			live[f.GetId()] = summary
		}
	}
	return live, nil
}

// Salvage returns the summaries of a zone map that a new segment can reuse. It skips a file that we
// cannot read. It also skips a fragment that was indexed twice (its older null rows still count),
// that lacks zones for some live rows, or that lacks the signs of NaNs that the zone map needs.
func Salvage(ctx context.Context, t *lance.Table, s *lance.Snapshot, z lance.ZoneMap) (Summaries, error) {
	sound := Summaries{}
	for _, segment := range z.Segments {
		summaries, err := loadSegment(ctx, t, s, z, segment)
		if err != nil && !isUnreadable(err) {
			return nil, err
		}
		for id, summary := range summaries {
			if !summary.fits(z.Version) {
				continue
			}
			f := s.Fragment(id)
			// Most summaries validate without reading the deletions.
			if summary.validate(z.Type, f.GetPhysicalRows(), roaring.New()) != nil {
				deleted, err := t.Deleted(ctx, f)
				if err != nil && !isUnreadable(err) {
					return nil, err
				}
				if err != nil || summary.validate(z.Type, f.GetPhysicalRows(), deleted) != nil {
					continue
				}
			}
			sound[id] = summary
		}
	}
	return sound, nil
}

func isUnreadable(err error) bool { return fault.IsRefusal(err) || errors.Is(err, fs.ErrNotExist) }

// ListsNullsIn reports whether a zone map's files may list null rows of these
// fragments. Taking a fragment out of the index's coverage does not remove
// them, and they count again as soon as Lance's optimize covers it anew.
func ListsNullsIn(ctx context.Context, t *lance.Table, s *lance.Snapshot, z lance.ZoneMap, fragments []uint64) (bool, error) {
	for _, segment := range z.Segments {
		var nullRows map[uint64]*roaring.Bitmap
		err := t.ReadIndexFile(ctx, segment, indexFile, func(r *file.Reader) (err error) {
			nullRows, err = readNullRows(r)
			return err
		})
		if isUnreadable(err) {
			return true, nil
		} else if err != nil {
			return false, err
		}
		for id, rows := range nullRows {
			mayBeOne := slices.Contains(fragments, id) || s.DefersRemapping() && s.Fragment(id) == nil
			if mayBeOne && !rows.IsEmpty() {
				return true, nil
			}
		}
	}
	return false, nil
}
