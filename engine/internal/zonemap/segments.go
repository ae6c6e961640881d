package zonemap

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"lancekeeper/engine/internal/job"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/seed"
)

// draft is the next contents of a zone map, as read from one version.
type draft struct {
	lance.ZoneMap
	read      *lance.Snapshot
	summaries seed.Summaries
}

// segments commits the zone maps that decide makes of the newest version, each as one segment.
type segments struct {
	pass   *job.Pass
	decide func(head *lance.Snapshot) ([]draft, error)
	// written are by contents, since a lost race seldom changes what a file holds.
	written map[string]*pb.Index
	// unchecked are the zone maps that only lose fragments, and were not checked before.
	unchecked map[string]bool
	unnamed   []*pb.Index // written, and in no version
}

// Change implements commit.Staged.
func (s *segments) Change(ctx context.Context, head *lance.Snapshot) (lance.Change, error) {
	staged, err := s.decide(head)
	if err != nil || len(staged) == 0 {
		return nil, err
	}
	var change lance.ReplaceSegments
	for _, z := range staged {
		contents := z.contents()
		if present, err := s.pass.Table.HasSegment(ctx, s.written[contents]); err != nil {
			return nil, err
		} else if !present {
			if s.written[contents], err = seed.WriteSegment(ctx, s.pass.Table, head, z.ZoneMap, z.summaries); err != nil {
				return nil, err
			}
			s.unnamed = append(s.unnamed, s.written[contents])
		}
		change = append(change, s.written[contents])
	}
	return change, nil
}

// Finish implements commit.Staged. It also records the committed zone maps as checked.
func (s *segments) Finish(ctx context.Context, versions []*lance.Snapshot) {
	for _, version := range versions {
		for _, index := range version.Indexes() {
			if at := slices.Index(s.unnamed, index.Segments[0]); at >= 0 {
				if s.unnamed = slices.Delete(s.unnamed, at, at+1); !s.unchecked[index.Name] {
					markChecked(s.pass.Cache, index)
				}
			}
		}
	}
	for _, segment := range s.unnamed {
		s.pass.Committer.WarnIfLeft(s.pass.Table.RemoveSegment(ctx, segment))
	}
}

// rebase keeps the summaries that are still true of head. It gives up if anyone
// has changed the index itself, so that one that was dropped stays dropped.
func (z draft) rebase(head *lance.Snapshot) (draft, bool) {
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

// contents identifies the file that the zone map would be written as.
func (z draft) contents() string {
	contents := []byte(z.Name)
	for _, segment := range z.Segments {
		contents = append(contents, lance.SegmentID(segment)...)
	}
	for _, id := range slices.Sorted(maps.Keys(z.summaries)) {
		contents = fmt.Append(contents, id, lance.Source(z.read.Fragment(id), z.Path[len(z.Path)-1]))
	}
	return string(contents)
}
