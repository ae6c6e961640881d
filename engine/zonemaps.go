package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"golang.org/x/sync/errgroup"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/state"
	"lancekeeper/policy"
	"lancekeeper/seed"
)

// stagedZoneMap is the next contents of a zone map, as read from one version.
type stagedZoneMap struct {
	lance.ZoneMap
	read      *lance.Snapshot
	summaries seed.Summaries
}

// keepZoneMaps brings the zone maps that are due up to date, in one commit.
func (p *pass) keepZoneMaps(ctx context.Context) error {
	var staged []stagedZoneMap
	anyDue := false
	newVersion := sync.OnceValues(func() (int32, error) { return p.table.NewZoneMapVersion(ctx, p.snapshot) })
	for _, plan := range p.plan.Indexes {
		if !plan.Due {
			continue
		}
		anyDue = true
		if plan.Segments == nil {
			var err error
			if plan.Version, err = newVersion(); err != nil {
				return fmt.Errorf("zone map %q: %w", plan.Name, err)
			}
		}
		summaries, changed, err := p.summarize(ctx, plan)
		switch {
		case err != nil:
			if err := p.blockIndex(ctx, plan.Name, err); err != nil {
				return err
			}
		case changed:
			staged = append(staged, stagedZoneMap{plan.ZoneMap, p.snapshot, summaries})
		default:
			p.markChecked(plan.Index)
		}
	}
	if !anyDue {
		return nil
	}
	if staged != nil {
		if err := p.commitZoneMaps(ctx, staged); err != nil {
			return err
		}
	}
	return p.replan(ctx)
}

// blockIndex gives an index up for this pass if the error is its own, and else returns that.
func (p *pass) blockIndex(ctx context.Context, name string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		// Cleanup may take the files of a version that is no longer the newest.
		if head, headErr := p.table.HeadVersion(ctx); headErr != nil || head != p.snapshot.Version() {
			p.report.Unfinished = true
			return headErr
		}
	} else if !fault.IsRefusal(err) {
		return fmt.Errorf("zone map %q: %w", name, err)
	}
	p.blockedIndexes[name] = err
	return nil
}

func (p *pass) markChecked(index lance.Index) {
	p.cache.Indexes[index.Name] = state.CheckedIndex{Fingerprint: index.Fingerprint(), Segment: lance.SegmentID(index.Segments[0])}
	p.cacheDirty = true
}

// summarize returns what a zone map should hold, and whether that is news.
func (p *pass) summarize(ctx context.Context, plan policy.IndexPlan) (summaries seed.Summaries, changed bool, err error) {
	z := plan.ZoneMap
	if summaries, err = seed.Salvage(ctx, p.table, p.snapshot, z); err != nil {
		return nil, false, err
	}
	if !p.isChecked(z) {
		if err := p.dropMisled(ctx, z, summaries); err != nil {
			return nil, false, err
		}
	}
	needed := slices.Clone(plan.Missing)
	for _, f := range p.snapshot.Fragments() {
		if _, sound := summaries[f.GetId()]; !sound && z.Covered.Contains(uint32(f.GetId())) {
			needed = append(needed, f.GetId())
		}
	}
	var mu sync.Mutex
	work := p.workOnIndex(z.Name)
	err = p.eachFragment(ctx, needed, func(ctx context.Context, id uint64, r *lance.FragmentReader) error {
		counter := &work.FragmentsHarvested
		summary, err := seed.Harvest(ctx, r, z)
		if errors.Is(err, seed.ErrNoSeed) {
			p.log.Debug("scanning", "index", z.Name, "fragment", id, "reason", err)
			counter = &work.FragmentsScanned
			summary, err = seed.Scan(ctx, r, z, p.batchBytes)
		}
		if err == nil {
			mu.Lock()
			defer mu.Unlock()
			summaries[id] = summary
			*counter++
		}
		return err
	})
	if err != nil || len(needed) > 0 || len(z.Segments) != 1 {
		return summaries, true, err
	}
	// After a deferred remapping, Lance counts a replaced fragment's null rows
	// for its successor, even once that has been indexed anew.
	if p.snapshot.DefersRemapping() {
		changed, err = seed.ListsNullsIn(ctx, p.table, p.snapshot, z, nil)
	}
	return summaries, changed, err
}

// isChecked reports whether we wrote the zone map's file, or have been through it.
func (p *pass) isChecked(z lance.ZoneMap) bool {
	return len(z.Segments) == 1 && p.cache.Indexes[z.Name].Segment == lance.SegmentID(z.Segments[0])
}

// dropMisled removes the summaries that Lance took from a stale seed. Where no
// current seed bears one out, only the data tells.
func (p *pass) dropMisled(ctx context.Context, z lance.ZoneMap, summaries seed.Summaries) error {
	var mu sync.Mutex
	var misled []uint64
	err := p.eachFragment(ctx, slices.Collect(maps.Keys(summaries)), func(ctx context.Context, id uint64, r *lance.FragmentReader) error {
		if suspect, err := summaries[id].MayBeMisled(ctx, r, z); !suspect {
			return err
		}
		rows, err := p.liveRows(ctx, p.snapshot.Fragment(id))
		if err != nil {
			return err
		}
		wrong := false
		err = summaries[id].Check(ctx, r, z, p.batchBytes, rows, func(uint32, string) { wrong = true })
		if wrong {
			mu.Lock()
			defer mu.Unlock()
			misled = append(misled, id)
		}
		return err
	})
	for _, id := range misled {
		delete(summaries, id)
	}
	return err
}

func (p *pass) liveRows(ctx context.Context, f *pb.Fragment) (*roaring.Bitmap, error) {
	deleted, err := p.table.Deleted(ctx, f)
	if err != nil {
		return nil, err
	}
	return roaring.Flip(deleted, 0, f.GetPhysicalRows()), nil
}

// eachFragment visits fragments of the planned version on all workers.
func (p *pass) eachFragment(ctx context.Context, ids []uint64, visit func(context.Context, uint64, *lance.FragmentReader) error) error {
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(p.workers)
	for _, id := range ids {
		workers.Go(func() error {
			r := p.table.ReadFragment(p.snapshot.Fragment(id))
			defer func() { _ = r.Close() }()
			if err := p.onCore(ctx, func() error { return p.guarded(func() error { return visit(ctx, id, r) }) }); err != nil {
				return fmt.Errorf("fragment %d: %w", id, err)
			}
			return nil
		})
	}
	return workers.Wait()
}

func (p *pass) commitZoneMaps(ctx context.Context, staged []stagedZoneMap) error {
	turn := &commitTurn{pass: p}
	defer turn.end()
	if err := turn.begin(ctx); err != nil {
		return err
	}
	committed, err := p.replaceSegments(ctx, p.newWayGiver(&p.indexesWaited), func(head *lance.Snapshot) ([]stagedZoneMap, error) {
		var valid []stagedZoneMap
		for _, z := range staged {
			if current, ok := z.rebase(head); ok {
				valid = append(valid, current)
				p.report.Unfinished = p.report.Unfinished || len(current.summaries) < len(z.summaries)
			} else {
				p.report.Unfinished = true
			}
		}
		return valid, nil
	})
	for _, index := range committed {
		p.markChecked(index)
		p.lastIndexCommit, p.indexesWaited = time.Now(), 0
	}
	return err
}

// rebase keeps the summaries that are still true of head. It gives up if anyone
// has changed the index itself, so that one that was dropped stays dropped.
func (z stagedZoneMap) rebase(head *lance.Snapshot) (stagedZoneMap, bool) {
	field := z.Path[len(z.Path)-1]
	var segments []*pb.Index
	for _, index := range head.Indexes() {
		if index.Name == z.Name {
			segments = index.Segments
		}
	}
	sameSegments := slices.EqualFunc(segments, z.Segments, func(a, b *pb.Index) bool { return lance.SegmentID(a) == lance.SegmentID(b) })
	now := head.FieldByID(field.ID)
	if !sameSegments || now == nil || now.LogicalType != field.LogicalType {
		return z, false
	}
	if z.Segments == nil && (now.Name != field.Name || head.DefersRemapping()) {
		return z, false
	}
	z.summaries = maps.Clone(z.summaries)
	maps.DeleteFunc(z.summaries, func(id uint64, _ seed.Summary) bool {
		f := head.Fragment(id)
		return f == nil || lance.Source(f, now) != lance.Source(z.read.Fragment(id), field)
	})
	return z, len(z.summaries) > 0
}

// replaceSegments commits the zone maps that decide makes of the newest
// version, each as one segment, and returns them as committed.
func (p *pass) replaceSegments(ctx context.Context, way *wayGiver, decide func(head *lance.Snapshot) ([]stagedZoneMap, error)) (committed []lance.Index, err error) {
	var written, change lance.ReplaceSegments
	files := map[string]*pb.Index{} // a lost race seldom changes what a file holds
	outcome, err := way.update(ctx, func(head *lance.Snapshot) (lance.Change, error) {
		staged, err := decide(head)
		if change = nil; err != nil || len(staged) == 0 {
			return nil, err
		}
		if err := way.check(ctx, head, nil); err != nil {
			return nil, err
		}
		for _, z := range staged {
			contents := z.contents()
			if present, err := p.table.HasSegment(ctx, files[contents]); err != nil {
				return nil, err
			} else if !present {
				if files[contents], err = seed.WriteSegment(ctx, p.table, head, z.ZoneMap, z.summaries); err != nil {
					return nil, err
				}
				written = append(written, files[contents])
				way.wrote(files[contents])
			}
			change = append(change, files[contents])
		}
		return change, nil
	})
	for _, segment := range written {
		if slices.Contains(change, segment) && (outcome.Committed || errors.Is(err, lance.ErrUnknownOutcome)) {
			continue
		}
		if err := p.table.RemoveSegment(ctx, segment); err != nil {
			p.log.Warn("cannot remove an unused index file of ours; a later pass will", "error", err)
		}
	}
	if !outcome.Committed {
		return nil, err
	}
	return slices.DeleteFunc(outcome.Head.Indexes(), func(index lance.Index) bool {
		return !slices.Contains(change, index.Segments[0])
	}), nil
}

// contents identifies the file that the zone map would be written as.
func (z stagedZoneMap) contents() string {
	contents := []byte(z.Name)
	for _, segment := range z.Segments {
		contents = append(contents, lance.SegmentID(segment)...)
	}
	for _, id := range slices.Sorted(maps.Keys(z.summaries)) {
		contents = fmt.Append(contents, id, lance.Source(z.read.Fragment(id), z.Path[len(z.Path)-1]))
	}
	return string(contents)
}
