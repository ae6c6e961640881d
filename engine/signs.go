package engine

import (
	"context"
	"hash/maphash"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/store"
)

const (
	// stepGap is how long a job on a small table may show nothing between two steps.
	stepGap = 500 * time.Millisecond
	// indexTimePerRow is about what Lance takes to rework indexes, which shows nothing.
	indexTimePerRow = 5 * time.Microsecond
	// redoLimit is how long Lance keeps redoing a write.
	redoLimit = 30 * time.Second
)

// signs are what Lance's writers show of their work before they commit it.
// Each method looks again, and reports whether there is something to wait for.
type signs struct {
	*pass
	folder *store.Local

	// The data files that we are waiting for, and the version they were not in.
	awaited        []awaitedFile
	before         *lance.Snapshot
	writersAwaited int

	building []string
	// ours are the segments that earlier attempts at this commit have written.
	ours []string
}

type awaitedFile struct {
	fs.FileInfo
	until time.Time
}

// Lance writes a file under such a name, and renames it when it is complete.
func isStaging(name string) bool { return strings.HasPrefix(name, ".tmp") }

// within allows for a writer whose clock is ahead.
func within(limit time.Duration, t time.Time) bool { return time.Since(t).Abs() < limit }

// glance takes about a tenth of the time that the commit has been on its way, so
// a huge folder does not slow a quick fill. It may then miss something.
func (s *signs) glance(dir string, wanted func(name string) bool) []fs.FileInfo {
	const atLeast, timePerName = 1000, 400 * time.Nanosecond
	spent := time.Since(s.began)
	if !s.now.IsZero() {
		spent += s.Rules.Settle
	}
	return s.folder.ScanDir(dir, atLeast+int(min(spent, 10*time.Second)/10/timePerName), wanted)
}

// isInProgress passes over what a crashed writer has left.
func (s *signs) isInProgress(f fs.FileInfo) bool {
	return isStaging(f.Name()) && !s.outwaited[f.Name()] && within(s.Rules.GiveWay, f.ModTime())
}

// giveUp spares later commits a wait for the same files.
func (s *signs) giveUp() {
	if s.outwaited == nil || len(s.outwaited) > 1000 {
		s.outwaited = map[string]bool{}
	}
	for _, f := range s.awaited {
		s.outwaited[f.Name()] = true
	}
	for _, name := range s.building {
		s.outwaited[name] = true
	}
}

// dataFiles follows each file until a version names it, or its job seems over.
// An append looks like a compaction until then, so after a few that were
// committed we take it for a stream of writes, which has no end to wait for.
func (s *signs) dataFiles(head *lance.Snapshot) bool {
	const mostWriters = 3
	if len(s.awaited) > 0 {
		committed, rowsMoved := s.changesIn(head)
		s.awaited = slices.DeleteFunc(s.awaited, func(f awaitedFile) bool {
			return rowsMoved && !isStaging(f.Name()) ||
				slices.ContainsFunc(committed, func(named fs.FileInfo) bool { return os.SameFile(f.FileInfo, named) })
		})
		if len(s.awaited) == 0 {
			s.writersAwaited++
		}
		for i, f := range s.awaited {
			if now := s.folder.Stat(lance.DataDir + "/" + f.Name()); now != nil && s.isInProgress(now) {
				s.awaited[i].until = time.Now().Add(stepGap)
			}
		}
		s.awaited = slices.DeleteFunc(s.awaited, func(f awaitedFile) bool { return time.Now().After(f.until) })
	}
	if len(s.awaited) == 0 && s.writersAwaited < mostWriters {
		s.awaited = s.uncommittedFiles(head)
	}
	s.before = head
	return len(s.awaited) > 0
}

var nameSeed = maphash.MakeSeed()

// uncommittedFiles returns those being written, and those finished since our
// last fill. The latter may be all that shows of an update that lost to it.
func (s *signs) uncommittedFiles(head *lance.Snapshot) (files []awaitedFile) {
	wanted, lastLook := isStaging, s.lastLook
	unnamed := map[uint64]bool{}
	// A fragment that has come and gone since the last look leaves such a file too.
	if _, busy := s.fillBefore(time.Now(), 0); busy && head.HasAllFragmentsAfter(s.lastFragment) {
		named := map[string]bool{}
		for _, fragment := range head.Fragments() {
			for _, f := range fragment.GetFiles() {
				named[f.GetPath()] = true
			}
		}
		wanted = func(name string) bool {
			if named[name] || !strings.HasSuffix(name, ".lance") || strings.HasSuffix(name, "-lk.lance") {
				return isStaging(name)
			}
			hash := maphash.String(nameSeed, name)
			unnamed[hash] = true
			return !s.unnamed[hash]
		}
	}
	s.lastLook = time.Now()
	for _, f := range s.glance(lance.DataDir, wanted) {
		fill, mayHaveLost := s.fillBefore(f.ModTime(), 0)
		switch {
		case s.isInProgress(f):
			files = append(files, awaitedFile{f, time.Now().Add(stepGap)})
		case !isStaging(f.Name()) && mayHaveLost && f.ModTime().After(lastLook):
			files = append(files, awaitedFile{f, f.ModTime().Add(redoTime(f.ModTime().Sub(fill.time)))})
		}
	}
	s.unnamed, s.lastFragment = unnamed, head.MaxFragmentID()
	return files
}

// changesIn compares head with the version of the last look.
func (s *signs) changesIn(head *lance.Snapshot) (added []fs.FileInfo, rowsMoved bool) {
	if head == s.before {
		return nil, false
	}
	for _, fragment := range head.Fragments() {
		old := s.before.Fragment(fragment.GetId()).GetFiles()
		for _, f := range fragment.GetFiles() {
			if slices.ContainsFunc(old, func(other *pb.DataFile) bool { return other.GetPath() == f.GetPath() }) {
				continue
			}
			if info := s.folder.Stat(lance.DataPath(f)); info != nil {
				added = append(added, info)
			}
		}
	}
	return added, slices.ContainsFunc(s.before.Fragments(), func(old *pb.Fragment) bool {
		now := head.Fragment(old.GetId())
		return now == nil || lance.DeletionPath(now) != lance.DeletionPath(old)
	})
}

// optimize reports whether the recent versions hold an optimize that has more to commit.
func (s *signs) optimize(ctx context.Context, head *lance.Snapshot, files []*staged) bool {
	patience := stepGap
	if len(head.Indexes()) > 0 {
		for _, f := range head.Fragments() {
			patience += time.Duration(f.GetPhysicalRows()) * indexTimePerRow
		}
	}
	patience = min(patience, s.Rules.GiveWay)
	const mostVersions = 64
	for v := head.Version(); v > s.searched && head.Version()-v < mostVersions; v-- {
		commit, err := s.table.CommitInfo(ctx, head, v)
		if err != nil || !within(patience, commit.Time) {
			break
		}
		if commit.Operation != 0 {
			s.step = commit
			break
		}
	}
	s.searched = head.Version()

	if !within(patience, s.step.Time) {
		return false
	}
	// An optimize takes no fragment that is younger than itself.
	if s.step.Operation == lance.ReserveFragments {
		return files == nil || slices.Min(fragmentsOf(files)) <= s.step.MaxFragmentID
	}
	return s.step.Operation == lance.Rewrite && hasIndexToExtend(head, s.step.MaxFragmentID, files)
}

// hasIndexToExtend reports whether an optimize that has compacted has a commit
// left that ours would fail. Files are only in the way of indexes on their columns.
func hasIndexToExtend(head *lance.Snapshot, lastFragment uint64, files []*staged) bool {
	return slices.ContainsFunc(head.Indexes(), func(index lance.Index) bool {
		if files != nil && !slices.ContainsFunc(files, func(s *staged) bool { return index.DependsOn(s.file.GetFields()) }) {
			return false
		}
		return slices.ContainsFunc(head.Fragments(), func(f *pb.Fragment) bool {
			return f.GetId() <= lastFragment && !index.Covered.Contains(uint32(f.GetId()))
		})
	})
}

// indexFiles looks for the folder of a segment that no version names yet.
func (s *signs) indexFiles(head *lance.Snapshot) bool {
	const dir = "_indices"
	s.building = nil
	if info := s.folder.Stat(dir); info == nil || !within(s.Rules.GiveWay, info.ModTime()) {
		return false
	}
	named := map[string]bool{}
	var newest time.Time
	for _, index := range head.Indexes() {
		for _, segment := range index.Segments {
			named[lance.SegmentID(segment)] = true
			if info := s.folder.Stat(dir + "/" + lance.SegmentID(segment)); info != nil && info.ModTime().After(newest) {
				newest = info.ModTime()
			}
		}
	}
	justWritten := false
	for _, segment := range s.glance(dir, func(name string) bool { return !named[name] && !slices.Contains(s.ours, name) }) {
		if !within(s.Rules.GiveWay, segment.ModTime()) {
			continue
		}
		for _, f := range s.glance(dir+"/"+segment.Name(), isStaging) {
			if s.isInProgress(f) {
				s.building = append(s.building, f.Name())
			}
		}
		// An older one has been replaced.
		justWritten = justWritten || within(stepGap, segment.ModTime()) && segment.ModTime().After(newest) &&
			(s.step.Operation != lance.CreateIndex || segment.ModTime().After(s.step.Time))
	}
	return justWritten || s.building != nil
}

// redo looks for an update, upsert or delete that has lost to a fill of ours. If
// it is slow and touches new fragments too, it would lose to each next one, and
// fail. It leaves a deletion file, named after the fragment and the version that
// it read.
func (s *signs) redo(ctx context.Context, head *lance.Snapshot) bool {
	const dir = "_deletions"
	if len(s.fills) == 0 {
		return false
	}
	if info := s.folder.Stat(dir); info == nil || !within(redoLimit, info.ModTime()) {
		return false
	}
	uncommitted := s.glance(dir, func(name string) bool {
		id, read, ok := lance.ParseDeletionName(name)
		f := head.Fragment(id)
		return ok && f != nil && f.GetDeletionFile().GetReadVersion() < read
	})
	return slices.ContainsFunc(uncommitted, func(deletions fs.FileInfo) bool {
		_, read, _ := lance.ParseDeletionName(deletions.Name())
		if _, lost := s.fillBefore(deletions.ModTime(), read); !lost {
			return false
		}
		commit, err := s.table.CommitInfo(ctx, head, read)
		return err == nil && within(redoTime(deletions.ModTime().Sub(commit.Time)), deletions.ModTime())
	})
}

// redoTime allows for Lance's pause, of up to about four times the lost attempt, and for the next one.
func redoTime(attempt time.Duration) time.Duration {
	return min(stepGap+6*min(attempt, redoLimit), redoLimit)
}
