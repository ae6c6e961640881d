package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/store"
)

// A fill or an index commit fails a compaction or an index build that is under
// way, and makes an update start again. So it waits while it sees signs of one.
// That is courtesy: no commit depends on it for its safety.

// errGivingWay takes a commit out of its attempts, to wait.
var errGivingWay = errors.New("another process is at work on the table")

// courtesy is what giving way remembers of a table between passes.
type courtesy struct {
	// The waits since the last commit of each kind. They add up over passes, or
	// steady compaction, which voids the work that waited for it, would starve us.
	fillsWaited, indexesWaited time.Duration
	// outwaited are the files that were still being written when we gave up.
	outwaited map[string]bool
	fills     []recentFill // oldest first
	// The data files that no version named at the last look, by hash, and its version's highest fragment id.
	unnamed      map[uint64]bool
	lastFragment uint64
	lastLook     time.Time
	// The last step of an optimize, among the versions up to `searched`. It outlives
	// a commit of ours, since the next one may be in its way where that one was not.
	step     lance.CommitInfo
	searched uint64
}

type recentFill struct {
	version uint64
	time    time.Time
}

// wayGiver holds back one commit.
type wayGiver struct {
	*pass
	signs  *signs // nil where there are none to be seen
	waited *time.Duration
	reason string
	// forRedo marks a wait that has its own bound.
	forRedo bool
}

func (p *pass) newWayGiver(waited *time.Duration) *wayGiver {
	w := &wayGiver{pass: p, waited: waited}
	if p.Rules.GiveWay > 0 && store.IsLocal(p.Table) {
		w.signs = &signs{pass: p, folder: store.NewLocal(p.Table)}
	}
	return w
}

// check fails with errGivingWay if a commit on head should wait. The files are
// those by which it replaces columns, if any.
func (w *wayGiver) check(ctx context.Context, head *lance.Snapshot, files []*staged) error {
	if w.signs == nil {
		return nil
	}
	w.forRedo = files != nil && w.signs.redo(ctx, head)
	switch {
	case w.forRedo:
		w.reason = "a write that lost to our last fill is being redone"
	case *w.waited >= w.Rules.GiveWay:
		w.signs.giveUp()
		return nil
	case w.signs.dataFiles(head):
		w.reason = "data files are being written"
	case w.signs.optimize(ctx, head, files):
		w.reason = "a compaction is between its commits"
	case w.signs.indexFiles(head):
		w.reason = "an index is being written"
	default:
		return nil
	}
	return errGivingWay
}

// wrote keeps the next attempt from waiting for a segment of our own.
func (w *wayGiver) wrote(segment *pb.Index) {
	if w.signs != nil {
		w.signs.ours = append(w.signs.ours, lance.SegmentID(segment))
	}
}

// update is Table.Update for a decide that calls check.
func (w *wayGiver) update(ctx context.Context, decide func(*lance.Snapshot) (lance.Change, error)) (lance.Outcome, error) {
	began, logged := time.Now(), ""
	for counted := began; ; {
		outcome, err := w.table.Update(ctx, decide)
		if w.countCommit(outcome); !errors.Is(err, errGivingWay) {
			return outcome, err
		}
		if w.reason != logged {
			logged = w.reason
			w.log.Debug("giving way", "reason", w.reason)
		}
		if err := w.turn.stepAside(ctx, min(5*time.Millisecond+time.Since(began)/10, 200*time.Millisecond)); err != nil {
			return outcome, err
		}
		if !w.forRedo {
			*w.waited += time.Since(counted)
		}
		counted = time.Now()
	}
}

// filled notes a commit of files.
func (c *courtesy) filled(version uint64) {
	c.fills = slices.DeleteFunc(c.fills, func(f recentFill) bool { return !within(redoLimit, f.time) })
	c.fills, c.fillsWaited = append(c.fills, recentFill{version, time.Now()}), 0
}

// fillBefore returns the first recent fill after a version, if it came before a time.
func (c *courtesy) fillBefore(t time.Time, after uint64) (recentFill, bool) {
	at := slices.IndexFunc(c.fills, func(f recentFill) bool { return f.version > after && within(redoLimit, f.time) })
	if at < 0 || c.fills[at].time.After(t) {
		return recentFill{}, false
	}
	return c.fills[at], true
}
