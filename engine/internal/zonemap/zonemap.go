// Package zonemap keeps zone maps current, from seeds where it can.
package zonemap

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

	"lancekeeper/engine/internal/job"
	"lancekeeper/engine/internal/pool"
	"lancekeeper/engine/internal/report"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/state"
	"lancekeeper/policy"
	"lancekeeper/seed"
)

// Job keeps zone maps current.
type Job struct {
	pass    *job.Pass
	state   *tableState
	blocked map[string]error // given up for this pass, by name
	work    map[string]*report.IndexWork
}

type tableState struct{ lastCommit time.Time }

// New returns the job for a pass.
func New(p *job.Pass) *Job {
	return &Job{pass: p, state: job.StateOf[tableState](p), blocked: map[string]error{}, work: map[string]*report.IndexWork{}}
}

// Prepare implements job.Job.
func (j *Job) Prepare(_ context.Context, facts policy.Facts) (policy.Facts, error) {
	indexes := facts.Snapshot.Indexes()
	maps.DeleteFunc(j.pass.Cache.Indexes, func(name string, _ state.CheckedIndex) bool {
		return !slices.ContainsFunc(indexes, func(index lance.Index) bool { return index.Name == name })
	})
	facts.BlockedIndexes, facts.LastIndexCommit = j.blocked, j.state.lastCommit
	return facts, nil
}

// Run implements job.Job. It brings the zone maps that are due up to date, in one commit.
func (j *Job) Run(ctx context.Context, planner job.Planner) (result job.Result, err error) {
	plan, err := planner.Plan(ctx)
	if err != nil {
		return result, err
	}
	var drafts []draft
	newVersion := sync.OnceValues(func() (int32, error) { return j.pass.Table.NewZoneMapVersion(ctx, plan.Snapshot) })
	for _, index := range plan.Indexes {
		if !index.Due {
			continue
		}
		planner.Invalidate()
		if index.Segments == nil {
			if index.Version, err = newVersion(); err != nil {
				return result, fmt.Errorf("zone map %q: %w", index.Name, err)
			}
		}
		switch summaries, changed, err := j.summarize(ctx, plan.Snapshot, index); {
		case err != nil:
			if err := j.block(ctx, plan.Snapshot, index.Name, err, &result); err != nil {
				return result, err
			}
		case changed:
			drafts = append(drafts, draft{index.ZoneMap, plan.Snapshot, summaries})
		default:
			markChecked(j.pass.Cache, index.Index)
		}
	}
	if drafts != nil {
		if err := j.commit(ctx, drafts, &result); err != nil {
			return result, err
		}
	}
	if plan, err = planner.Plan(ctx); err == nil {
		for _, index := range plan.Indexes {
			result.WakeBy(index.NextRun)
		}
	}
	return result, err
}

func (j *Job) commit(ctx context.Context, drafts []draft, result *job.Result) error {
	decide := func(head *lance.Snapshot) (valid []draft, _ error) {
		for _, z := range drafts {
			current, ok := z.rebase(head)
			if ok {
				valid = append(valid, current)
			}
			result.Superseded = result.Superseded || !ok || len(current.summaries) < len(z.summaries)
		}
		return valid, nil
	}
	outcome, err := j.pass.Committer.Commit(ctx, &segments{pass: j.pass, decide: decide, written: map[string]*pb.Index{}})
	if outcome.Committed {
		j.state.lastCommit = time.Now()
	}
	return err
}

// block gives an index up for this pass if the error is the index's own, and else returns the error.
func (j *Job) block(ctx context.Context, read *lance.Snapshot, name string, err error, result *job.Result) error {
	if errors.Is(err, fs.ErrNotExist) {
		// Cleanup may take the files of a version that is no longer the newest.
		if head, headErr := j.pass.Table.HeadVersion(ctx); headErr != nil || head != read.Version() {
			result.Superseded = true
			return headErr
		}
	} else if !fault.IsRefusal(err) {
		return fmt.Errorf("zone map %q: %w", name, err)
	}
	j.blocked[name] = err
	return nil
}

func markChecked(cache *job.Cache, index lance.Index) {
	cache.Indexes[index.Name] = state.CheckedIndex{Fingerprint: index.Fingerprint(), Segment: lance.SegmentID(index.Segments[0])}
	cache.Changed = true
}

// summarize returns what a zone map should hold, and whether that differs from what it holds.
func (j *Job) summarize(ctx context.Context, s *lance.Snapshot, plan policy.IndexPlan) (summaries seed.Summaries, changed bool, err error) {
	z := plan.ZoneMap
	if summaries, err = seed.Salvage(ctx, j.pass.Table, s, z); err != nil {
		return nil, false, err
	}
	if !isChecked(j.pass.Cache, z) {
		if err := j.dropMisled(ctx, s, z, summaries); err != nil {
			return nil, false, err
		}
	}
	needed := slices.Clone(plan.Missing)
	for _, f := range s.Fragments() {
		if _, sound := summaries[f.GetId()]; !sound && z.Covered.Contains(uint32(f.GetId())) {
			needed = append(needed, f.GetId())
		}
	}
	var mu sync.Mutex
	work := j.workOn(z.Name)
	err = j.eachFragment(ctx, s, needed, func(ctx context.Context, id uint64, r *lance.FragmentReader) error {
		counter := &work.FragmentsHarvested
		summary, err := seed.Harvest(ctx, r, z)
		if errors.Is(err, seed.ErrNoSeed) {
			j.pass.Log.Debug("scanning", "index", z.Name, "fragment", id, "reason", err)
			counter = &work.FragmentsScanned
			summary, err = seed.Scan(ctx, r, z, j.pass.Pool.BatchBytes)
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
	if s.DefersRemapping() {
		changed, err = seed.ListsNullsIn(ctx, j.pass.Table, s, z, nil)
	}
	return summaries, changed, err
}

// isChecked reports whether we wrote the zone map's file, or have checked it.
func isChecked(cache *job.Cache, z lance.ZoneMap) bool {
	return len(z.Segments) == 1 && cache.Indexes[z.Name].Segment == lance.SegmentID(z.Segments[0])
}

// dropMisled removes the summaries that Lance took from a stale seed. Where no
// current seed confirms a summary, it is checked against the data.
func (j *Job) dropMisled(ctx context.Context, s *lance.Snapshot, z lance.ZoneMap, summaries seed.Summaries) error {
	var mu sync.Mutex
	var misled []uint64
	err := j.eachFragment(ctx, s, slices.Collect(maps.Keys(summaries)), func(ctx context.Context, id uint64, r *lance.FragmentReader) error {
		if suspect, err := summaries[id].MayBeMisled(ctx, r, z); !suspect {
			return err
		}
		live, err := j.liveRows(ctx, s.Fragment(id))
		if err != nil {
			return err
		}
		wrong := false
		err = summaries[id].Check(ctx, r, z, j.pass.Pool.BatchBytes, live, func(uint32, string) { wrong = true })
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

func (j *Job) liveRows(ctx context.Context, f *pb.Fragment) (*roaring.Bitmap, error) {
	deleted, err := j.pass.Table.Deleted(ctx, f)
	if err != nil {
		return nil, err
	}
	return roaring.Flip(deleted, 0, f.GetPhysicalRows()), nil
}

// eachFragment visits fragments of the planned version on all workers.
func (j *Job) eachFragment(ctx context.Context, s *lance.Snapshot, ids []uint64, visit func(context.Context, uint64, *lance.FragmentReader) error) error {
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(j.pass.Pool.Workers)
	for _, id := range ids {
		workers.Go(func() error {
			r := j.pass.Table.ReadFragment(s.Fragment(id))
			defer func() { _ = r.Close() }()
			if err := j.pass.Pool.OnCore(ctx, func() error { return pool.Guard(j.pass.Log, func() error { return visit(ctx, id, r) }) }); err != nil {
				return fmt.Errorf("fragment %d: %w", id, err)
			}
			return nil
		})
	}
	return workers.Wait()
}
