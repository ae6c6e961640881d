package upkeep

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"google.golang.org/protobuf/proto"

	"lancekeeper/engine/internal/commit"
	"lancekeeper/engine/internal/job"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/state"
	"lancekeeper/internal/tidy"
)

// publish commits a staged step: the compaction, its index segments, and the signatures of
// the new fragment. It reports false if other writers have superseded the step.
func (j *Job) publish(ctx context.Context, plan *job.Plan, s *step) (isDone bool, err error) {
	committer := j.pass.Committer.Through(s.table)
	series := committer.Series()
	defer j.countCommits(committer)
	defer series.End()
	merge, since := s.merge, s.read.Version()
	var outcome lance.Outcome
	if merge != nil {
		if outcome, err = series.Commit(ctx, rewrite{s}); !outcome.Committed {
			return false, err
		}
		// The rows are unindexed until the next commit, so that one gives way to nobody.
		since, committer.Rules.GiveWay = outcome.Head.Version(), 0
	}
	if staged := s.segments; staged != nil {
		if outcome, err = series.Commit(ctx, swap{s, since}); err != nil || !outcome.Committed && merge == nil {
			return false, err
		}
		if outcome.Committed {
			j.noteSegments(s, staged)
		}
	}
	if merge != nil && s.sourcesAreIn(plan.Snapshot) && outcome.Head.Names(merge.ID, merge.New.GetFiles()[0]) {
		// A file that someone has already added to the fragment is no copy of checked values.
		if len(outcome.Head.Fragment(merge.ID).GetFiles()) == 1 {
			err = j.carry(ctx, series, plan, merge, outcome.Head)
		}
	}
	return true, err
}

func (j *Job) countCommits(of *commit.Committer) {
	all := j.pass.Committer
	all.Commits, all.Conflicts, all.Version = all.Commits+of.Commits, all.Conflicts+of.Conflicts, max(all.Version, of.Version)
	j.commits += of.Commits
}

// sourcesAreIn reports whether a version has the fragments to merge exactly as they were read.
func (s *step) sourcesAreIn(version *lance.Snapshot) bool {
	return version.HasSameColumns(s.read) && !slices.ContainsFunc(s.Rewrite, func(id uint64) bool {
		now, then := version.Fragment(id), s.read.Fragment(id)
		return now == nil || !version.HasDeletionsOf(then) || !lance.HasSameFiles(now, then)
	})
}

// rewrite commits the merged fragment.
type rewrite struct{ *step }

// Change implements commit.Staged.
func (r rewrite) Change(ctx context.Context, head *lance.Snapshot) (lance.Change, error) {
	if !r.sourcesAreIn(head) || head.DefersRemapping() || r.merge.New.GetId() != 0 && !head.IsReserved(r.merge.New.GetId()) {
		return nil, nil
	}
	// An index that was built meanwhile would lose these rows.
	for _, index := range head.Indexes() {
		if known, ok := r.indexes[index.Name]; index.Kind != lance.ZoneMapKind && (!ok || !isSameIndex(known.Segments, index.Segments)) &&
			slices.ContainsFunc(r.Rewrite, func(id uint64) bool { return index.Covered.Contains(uint32(id)) }) {
			return nil, nil
		}
	}
	missing, err := commit.MissingFiles(ctx, r.table, r.merge.New.GetFiles())
	if err != nil || missing[r.merge.New.GetFiles()[0]] {
		return nil, err
	}
	return r.merge, nil
}

// Finish implements commit.Staged. A file that the step keeps goes at its end.
func (r rewrite) Finish(_ context.Context, versions []*lance.Snapshot) {
	if commit.IsNamed(versions, r.merge.ID, r.merge.New.GetFiles()[0]) {
		r.merge = nil
	}
}

// swap commits the new segments. What they cover has been checked up to the version since.
type swap struct {
	*step
	since uint64
}

// Change implements commit.Staged.
func (s swap) Change(ctx context.Context, head *lance.Snapshot) (lance.Change, error) {
	var change lance.SwapSegments
	for _, staged := range s.segments {
		var current []*pb.Index
		for _, index := range head.Indexes() {
			if index.Name == staged.GetName() {
				current = index.Segments
			}
		}
		// An index that was dropped stays dropped, and one that was built anew stays so.
		if !isSameIndex(current, s.indexes[staged.GetName()].Segments) || head.DefersRemapping() {
			continue
		}
		valid := s.rebase(ctx, head, staged.Index)
		if there, err := s.table.HasSegment(ctx, valid); err != nil {
			return nil, err
		} else if !there {
			continue
		}
		change.Add = append(change.Add, valid)
		change.Flags.Reader, change.Flags.Writer = change.Flags.Reader|staged.flags.Reader, change.Flags.Writer|staged.flags.Writer
		for _, old := range current {
			if slices.Contains(staged.Merge, lance.SegmentID(old)) || coveredIn(head, old).IsEmpty() {
				change.Remove = append(change.Remove, lance.SegmentID(old))
			} else if coveredIn(head, old).Intersects(coveredIn(head, valid)) {
				return nil, nil // a restore has brought its coverage back
			}
		}
	}
	if change.Add == nil {
		return nil, nil
	}
	return change, nil
}

// rebase returns the segment without the fragments whose values have changed, as Lance
// would leave it, or nil if it is of no use on head.
func (s swap) rebase(ctx context.Context, head *lance.Snapshot, built *pb.Index) *pb.Index {
	covered, err := lance.Covered(built)
	if err != nil {
		return nil
	}
	deletions, unchanged, isAnyGone := commit.Deletions{Table: s.table}, 0, false
	for _, id := range covered.ToArray() {
		now, then := head.Fragment(uint64(id)), s.indexed.Fragment(uint64(id))
		switch {
		case !head.HasHadFragment(id), now != nil && then == nil:
			return nil // a restore or an overwrite
		case now == nil:
			isAnyGone = isAnyGone || then != nil
		case !deletions.NoneRestored(ctx, lance.DeletionPath(then), now):
			return nil
		case slices.ContainsFunc(slices.Concat(built.GetFields(), built.GetCoveringFields()), func(field int32) bool {
			return head.FieldByID(field) == nil || lance.Source(now, head.FieldByID(field)) != lance.Source(then, s.indexed.FieldByID(field))
		}):
			covered.Remove(id)
		default:
			unchanged++
		}
	}
	if unchanged == 0 || isAnyGone && !s.table.OnlyDeletesSince(ctx, head, s.since) {
		return nil
	}
	valid := proto.CloneOf(built)
	valid.FragmentBitmap, _ = covered.ToBytes() // into memory
	return valid
}

// Finish implements commit.Staged.
func (s swap) Finish(_ context.Context, versions []*lance.Snapshot) {
	s.segments = slices.DeleteFunc(slices.Clone(s.segments), func(staged segment) bool {
		return slices.ContainsFunc(versions, func(v *lance.Snapshot) bool { return hasSegment(v, lance.SegmentID(staged.Index)) })
	})
}

func hasSegment(version *lance.Snapshot, id string) bool {
	return slices.ContainsFunc(version.Indexes(), func(index lance.Index) bool {
		return slices.ContainsFunc(index.Segments, func(segment *pb.Index) bool { return lance.SegmentID(segment) == id })
	})
}

func isSameIndex(a, b []*pb.Index) bool {
	return slices.EqualFunc(a, b, func(a, b *pb.Index) bool { return lance.SegmentID(a) == lance.SegmentID(b) })
}

// noteSegments records what the new segments may have entries for.
func (j *Job) noteSegments(s *step, staged []segment) {
	known := j.cache()
	for _, built := range staged {
		saw, origin := coveredIn(s.indexed, built.Index), state.Segment{NextRowID: s.read.NextRowID()}
		for id := range roaring.Values(saw) {
			origin.Rows += lance.LiveRows(s.indexed.Fragment(uint64(id)))
		}
		if built.Action == tidy.Extend {
			// Nothing promises that a merge drops the entries of fragments that it does not cover.
			for _, old := range s.indexes[built.GetName()].facts.Segments {
				for _, id := range old.Saw {
					if slices.Contains(built.Merge, old.ID) {
						saw.Add(uint32(id))
					}
				}
			}
		} else if s.indexes[built.GetName()].leastRows > 0 {
			known.Trained[built.GetName()] = state.Training{Rows: origin.Rows, WasOutdated: s.indexes[built.GetName()].facts.Outdated}
		}
		origin.Fragments = state.RowsOf(saw)
		known.Segments[lance.SegmentID(built.Index)], j.pass.Cache.Changed = origin, true
	}
}
