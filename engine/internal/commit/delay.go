package commit

import (
	"context"
	"slices"
	"time"

	"lancekeeper/internal/lance"
)

// A commit of ours fails a compaction or an index build that is under way, and
// makes an update start again. So we delay it while we see such activity. No
// commit depends on that for its safety.

// History is what the committer remembers of a table between passes.
type History struct {
	gapStart time.Time
	// The waits since the last commit of each kind. They add up over passes, or
	// steady compaction, which supersedes the work that waited for it, would starve us.
	dataWait, indexWait time.Duration
	fills               []recentFill // oldest first

	// abandoned are the files that were still being written when we stopped waiting.
	abandoned map[string]bool
	// At the last check: the hashes of the data files that no version named, and the highest fragment id.
	unnamed      map[uint64]bool
	lastFragment uint64
	lastCheck    time.Time
	// optimizeStep is the last commit of an optimize in the versions up to searched.
	// It is kept after a commit of ours, since the next one may still be in its way.
	optimizeStep lance.CommitInfo
	searched     uint64
}

type recentFill struct {
	version uint64
	time    time.Time
	merged  []uint64 // the fragments that it removed, if it was a compaction
}

// DataWait is how long commits of data have waited for other writers since the last one landed.
func (h *History) DataWait() time.Duration { return h.dataWait }

// fillBefore returns the first recent fill after a version, if it came before a time.
func (h *History) fillBefore(t time.Time, after uint64) (recentFill, bool) {
	at := slices.IndexFunc(h.fills, func(f recentFill) bool { return f.version > after && within(redoLimit, f.time) })
	if at < 0 || h.fills[at].time.After(t) {
		return recentFill{}, false
	}
	return h.fills[at], true
}

// delay holds back one commit, and any that must come before it.
type delay struct {
	committer *Committer
	activity  *activity
	waited    *time.Duration // in the History; nil until a change could wait

	reason, logged string
	began, counted time.Time
}

// forRedo is the reason of a wait that has its own bound.
const forRedo = "a write that lost to our last fill is being redone"

// isNeeded reports whether a commit of the change on head should wait.
func (d *delay) isNeeded(ctx context.Context, head *lance.Snapshot, change lance.Change) bool {
	c := d.committer
	if _, isMetadata := operationOf(change).(lance.SetFieldMetadata); isMetadata || c.Folder == nil || c.Rules.GiveWay == 0 {
		return false
	}
	segments, isIndex := change.(lance.ReplaceSegments)
	if d.activity == nil {
		d.activity = &activity{table: c.Table, folder: c.Folder, history: c.History, limit: c.Rules.GiveWay, since: c.Since}
		d.began, d.counted = time.Now(), time.Now()
		if d.waited = &c.History.dataWait; !addsFiles(change) || isIndex {
			d.waited = &c.History.indexWait
		}
	}
	a := d.activity
	files, _ := operationOf(change).(lance.ReplaceData)
	rows, _ := operationOf(change).(lance.ChangeRows)
	for _, segment := range segments {
		a.ours = append(a.ours, lance.SegmentID(segment))
	}
	switch {
	case (files != nil || rows.Shrunk != nil || merged(change) != nil) && a.isRedoing(ctx, head):
		d.reason = forRedo
	case *d.waited >= c.Rules.GiveWay:
		a.abandon()
		return false
	case a.isWritingData(head):
		d.reason = "data files are being written"
	case a.isOptimizing(ctx, head, files):
		d.reason = "a compaction is between its commits"
	case a.isWritingIndex(head):
		d.reason = "an index is being written"
	default:
		return false
	}
	return true
}

// pause waits a little before the next attempt, and counts the time.
func (d *delay) pause(ctx context.Context, s *Series) error {
	if d.reason != d.logged {
		d.logged = d.reason
		d.committer.Log.Debug("giving way", "reason", d.reason)
	}
	err := s.lockAfter(ctx, min(5*time.Millisecond+time.Since(d.began)/10, 200*time.Millisecond))
	if d.reason != forRedo {
		*d.waited += time.Since(d.counted)
	}
	d.counted = time.Now()
	return err
}

// noteCommit follows the commit that was held back.
func (d *delay) noteCommit(change lance.Change, version uint64) {
	h := d.committer.History
	if d.waited != nil {
		*d.waited = 0
	}
	if _, isIndex := change.(lance.ReplaceSegments); !isIndex && addsFiles(change) || merged(change) != nil {
		h.fills = slices.DeleteFunc(h.fills, func(f recentFill) bool { return !within(redoLimit, f.time) })
		h.fills = append(h.fills, recentFill{version, time.Now(), merged(change)})
	}
}

func merged(change lance.Change) []uint64 {
	if merge, ok := change.(*lance.MergeFragments); ok {
		return merge.Old
	}
	return nil
}
