package commit

import (
	"context"
	"hash/maphash"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/store"
)

const (
	// quietTime is how long another writer may leave no trace between two of its steps, on a small table.
	quietTime = 500 * time.Millisecond
	// indexTimePerRow is about what Lance takes to rework indexes, during which it writes no file.
	indexTimePerRow = 5 * time.Microsecond
	// redoLimit is how long Lance keeps retrying a write that has lost a race.
	redoLimit = 30 * time.Second
)

// activity guesses, from a table's folder and recent versions, whether one of Lance's
// writers has work that our commit would fail. Each is... method checks again.
type activity struct {
	table   *lance.Table
	folder  *store.Local
	history *History
	limit   time.Duration // the longest that we wait: give_way
	since   time.Time     // when our pass began

	// awaited are other writers' data files that lastHead, the version of the last check, does not name.
	awaited        []awaitedFile
	lastHead       *lance.Snapshot
	writersAwaited int // how often all the awaited files have been committed

	indexFiles []string // that others are still writing
	// ours are the segments that earlier attempts at this commit have written.
	ours []string
}

type awaitedFile struct {
	fs.FileInfo
	until time.Time
}

// Lance writes a file under such a name, and renames it when it is complete.
func isStaging(name string) bool { return strings.HasPrefix(name, ".tmp") }

// within reports whether t is that close to now, on either side, as a writer's clock may be ahead.
func within(limit time.Duration, t time.Time) bool { return time.Since(t).Abs() < limit }

// find describes the wanted files in a folder. It may take about a tenth of the
// time since our pass began, so in a huge folder it can miss some.
func (a *activity) find(dir string, wanted func(name string) bool) []fs.FileInfo {
	const atLeast, timePerName = 1000, 400 * time.Nanosecond
	return a.folder.ScanDir(dir, atLeast+int(min(time.Since(a.since), 10*time.Second)/10/timePerName), wanted)
}

// isInProgress reports whether f is still being written. An old or abandoned file is taken for a crashed writer's.
func (a *activity) isInProgress(f fs.FileInfo) bool {
	return isStaging(f.Name()) && !a.history.abandoned[f.Name()] && within(a.limit, f.ModTime())
}

// abandon records the files that we have stopped waiting for, so that later commits ignore them.
func (a *activity) abandon() {
	if a.history.abandoned == nil || len(a.history.abandoned) > 1000 {
		a.history.abandoned = map[string]bool{}
	}
	for _, f := range a.awaited {
		a.history.abandoned[f.Name()] = true
	}
	for _, name := range a.indexFiles {
		a.history.abandoned[name] = true
	}
}

// isWritingData waits for each data file until a version names it, or its writer goes
// quiet. Until it is committed, an append looks like a compaction. So after waiting
// for a few writers we assume a stream of appends, which has no end to wait for.
func (a *activity) isWritingData(head *lance.Snapshot) bool {
	const mostWriters = 3
	if len(a.awaited) > 0 {
		committed, rowsMoved := a.changesIn(head)
		a.awaited = slices.DeleteFunc(a.awaited, func(f awaitedFile) bool {
			return rowsMoved && !isStaging(f.Name()) ||
				slices.ContainsFunc(committed, func(named fs.FileInfo) bool { return os.SameFile(f.FileInfo, named) })
		})
		if len(a.awaited) == 0 {
			a.writersAwaited++
		}
		for i, f := range a.awaited {
			if now := a.folder.Stat(lance.DataDir + "/" + f.Name()); now != nil && a.isInProgress(now) {
				a.awaited[i].until = time.Now().Add(quietTime)
			}
		}
		a.awaited = slices.DeleteFunc(a.awaited, func(f awaitedFile) bool { return time.Now().After(f.until) })
	}
	if len(a.awaited) == 0 && a.writersAwaited < mostWriters {
		a.awaited = a.uncommittedFiles(head)
	}
	a.lastHead = head
	return len(a.awaited) > 0
}

var nameSeed = maphash.MakeSeed()

// uncommittedFiles returns the data files that others are writing, or have finished since
// a recent fill of ours. The latter may be the only trace of an update that lost to that fill.
func (a *activity) uncommittedFiles(head *lance.Snapshot) (files []awaitedFile) {
	wanted, lastCheck := isStaging, a.history.lastCheck
	unnamed := map[uint64]bool{}
	// A fragment that was added and removed since the last check would leave an unnamed file too.
	if _, filledRecently := a.history.fillBefore(time.Now(), 0); filledRecently && head.HasAllFragmentsAfter(a.history.lastFragment) {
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
			return !a.history.unnamed[hash]
		}
	}
	a.history.lastCheck = time.Now()
	for _, f := range a.find(lance.DataDir, wanted) {
		fill, mayHaveLost := a.history.fillBefore(f.ModTime(), 0)
		switch {
		case a.isInProgress(f):
			files = append(files, awaitedFile{f, time.Now().Add(quietTime)})
		case !isStaging(f.Name()) && mayHaveLost && f.ModTime().After(lastCheck):
			files = append(files, awaitedFile{f, f.ModTime().Add(redoTime(f.ModTime().Sub(fill.time)))})
		}
	}
	a.history.unnamed, a.history.lastFragment = unnamed, head.MaxFragmentID()
	return files
}

// changesIn compares head with the version of the last check.
func (a *activity) changesIn(head *lance.Snapshot) (added []fs.FileInfo, rowsMoved bool) {
	if head == a.lastHead {
		return nil, false
	}
	for _, fragment := range head.Fragments() {
		old := a.lastHead.Fragment(fragment.GetId()).GetFiles()
		for _, f := range fragment.GetFiles() {
			if slices.ContainsFunc(old, func(other *pb.DataFile) bool { return other.GetPath() == f.GetPath() }) {
				continue
			}
			if info := a.folder.Stat(lance.DataPath(f)); info != nil {
				added = append(added, info)
			}
		}
	}
	return added, slices.ContainsFunc(a.lastHead.Fragments(), func(old *pb.Fragment) bool {
		now := head.Fragment(old.GetId())
		return now == nil || lance.DeletionPath(now) != lance.DeletionPath(old)
	})
}

// isOptimizing reports whether the recent versions hold an optimize that has more to commit.
func (a *activity) isOptimizing(ctx context.Context, head *lance.Snapshot, files lance.ReplaceData) bool {
	patience := quietTime
	if len(head.Indexes()) > 0 {
		for _, f := range head.Fragments() {
			patience += time.Duration(f.GetPhysicalRows()) * indexTimePerRow
		}
	}
	patience = min(patience, a.limit)
	const mostVersions = 64
	for v := head.Version(); v > a.history.searched && head.Version()-v < mostVersions; v-- {
		commit, err := a.table.CommitInfo(ctx, head, v)
		if err != nil || !within(patience, commit.Time) {
			break
		}
		if commit.Operation != 0 && (commit.Operation == lance.CreateIndex || commit.Writer.GetLibrary() != lance.WriterLibrary) {
			a.history.optimizeStep = commit
			break
		}
	}
	a.history.searched = head.Version()

	if !within(patience, a.history.optimizeStep.Time) {
		return false
	}
	// An optimize does not compact fragments that were added after it began.
	if a.history.optimizeStep.Operation == lance.ReserveFragments {
		return files == nil || slices.Min(slices.Collect(maps.Keys(files))) <= a.history.optimizeStep.MaxFragmentID
	}
	return a.history.optimizeStep.Operation == lance.Rewrite && HasIndexToExtend(head, a.history.optimizeStep.MaxFragmentID, files)
}

// HasIndexToExtend reports whether an optimize that has compacted has yet to commit an
// index, which our commit would fail. If files is set, only indexes on its columns count.
func HasIndexToExtend(head *lance.Snapshot, lastFragment uint64, files lance.ReplaceData) bool {
	return slices.ContainsFunc(head.Indexes(), func(index lance.Index) bool {
		if files != nil && !index.DependsOn(files.Fields()) {
			return false
		}
		return slices.ContainsFunc(head.Fragments(), func(f *pb.Fragment) bool {
			return f.GetId() <= lastFragment && !index.Covered.Contains(uint32(f.GetId()))
		})
	})
}

// isWritingIndex looks for the folder of a segment that no version names yet.
func (a *activity) isWritingIndex(head *lance.Snapshot) bool {
	const dir = "_indices"
	a.indexFiles = nil
	if info := a.folder.Stat(dir); info == nil || !within(a.limit, info.ModTime()) {
		return false
	}
	named := map[string]bool{}
	var newest time.Time
	for _, index := range head.Indexes() {
		for _, segment := range index.Segments {
			named[lance.SegmentID(segment)] = true
			if info := a.folder.Stat(dir + "/" + lance.SegmentID(segment)); info != nil && info.ModTime().After(newest) {
				newest = info.ModTime()
			}
		}
	}
	justWritten, ours := false, slices.Concat(a.ours, a.folder.InScratch(dir))
	for _, segment := range a.find(dir, func(name string) bool { return !named[name] && !slices.Contains(ours, name) }) {
		if !within(a.limit, segment.ModTime()) {
			continue
		}
		for _, f := range a.find(dir+"/"+segment.Name(), isStaging) {
			if a.isInProgress(f) {
				a.indexFiles = append(a.indexFiles, f.Name())
			}
		}
		// A segment older than the newest committed one has been replaced, and awaits no commit.
		justWritten = justWritten || within(quietTime, segment.ModTime()) && segment.ModTime().After(newest) &&
			(a.history.optimizeStep.Operation != lance.CreateIndex || segment.ModTime().After(a.history.optimizeStep.Time))
	}
	return justWritten || a.indexFiles != nil
}

// isRedoing looks for an update, upsert or delete that has lost to a fill or a compaction of ours. If
// that write is slow and touches new fragments too, it would lose to each later fill,
// and fail. The lost attempt leaves a deletion file, named after the fragment and the
// version that it read.
func (a *activity) isRedoing(ctx context.Context, head *lance.Snapshot) bool {
	const dir = "_deletions"
	if len(a.history.fills) == 0 {
		return false
	}
	if info := a.folder.Stat(dir); info == nil || !within(redoLimit, info.ModTime()) {
		return false
	}
	uncommitted := a.find(dir, func(name string) bool {
		id, read, ok := lance.ParseDeletionName(name)
		f := head.Fragment(id)
		wasMerged := f == nil && slices.ContainsFunc(a.history.fills, func(fill recentFill) bool { return fill.version > read && slices.Contains(fill.merged, id) })
		return ok && (wasMerged || f != nil && f.GetDeletionFile().GetReadVersion() < read)
	})
	return slices.ContainsFunc(uncommitted, func(deletions fs.FileInfo) bool {
		_, read, _ := lance.ParseDeletionName(deletions.Name())
		if _, lost := a.history.fillBefore(deletions.ModTime(), read); !lost {
			return false
		}
		commit, err := a.table.CommitInfo(ctx, head, read)
		return err == nil && within(redoTime(deletions.ModTime().Sub(commit.Time)), deletions.ModTime())
	})
}

// redoTime is how long a retry may take: Lance pauses for up to about four times the lost attempt, then makes the next.
func redoTime(attempt time.Duration) time.Duration {
	return min(quietTime+6*min(attempt, redoLimit), redoLimit)
}
