// Package commit is the one way to change a table. It takes the lock, keeps the gap
// between commits, waits for other writers, retries, and has unused files removed.
package commit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"time"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/store"
	"lancekeeper/internal/wait"
	"lancekeeper/policy"
)

// Staged is work that is ready to be committed.
type Staged interface {
	// Change returns the part of the work that is still valid on head, or nil if
	// none is. It is called again after each lost race and each wait.
	Change(ctx context.Context, head *lance.Snapshot) (lance.Change, error)
	// Finish is called once, at the end, and removes the work's files that none
	// of these versions names. It gets the last version read or made, if any, and
	// after a commit of unknown outcome also the one that the commit would have made.
	Finish(ctx context.Context, versions []*lance.Snapshot)
}

// Func is staged work without files.
type Func func(head *lance.Snapshot) (lance.Change, error)

// Change implements Staged.
func (f Func) Change(_ context.Context, head *lance.Snapshot) (lance.Change, error) { return f(head) }

// Finish implements Staged.
func (Func) Finish(context.Context, []*lance.Snapshot) {}

// Committer makes the commits of one pass, from one goroutine.
type Committer struct {
	Table *lance.Table
	// Folder shows the activity of other writers. It is nil on an object store.
	Folder  *store.Local
	Rules   policy.Rules
	History *History
	// Since is when the pass began, less the daemon's settle time. It bounds the search for other writers.
	Since time.Time
	Log   *slog.Logger
	// BeforeReplace returns a prerequisite, which must be committed before these files, or nil.
	BeforeReplace func(context.Context, *lance.Snapshot, lance.ReplaceData) (Staged, error)

	// The commits so far, the races lost, and the last version made.
	Commits, Conflicts int
	Version            uint64

	endJournal func(failed bool) (hasLeftovers bool)
}

// Commit commits work in a series of its own.
func (c *Committer) Commit(ctx context.Context, work Staged) (lance.Outcome, error) {
	series := c.Series()
	defer series.End()
	return series.Commit(ctx, work)
}

// Through returns a committer for work that was staged through another handle on the table, whose
// journal must learn of the commit. The gap is between fills, so this one does not wait for it.
func (c *Committer) Through(table *lance.Table) *Committer {
	other := &Committer{Table: table, Folder: c.Folder, Rules: c.Rules, History: c.History, Since: c.Since, Log: c.Log}
	other.Rules.CommitGap = 0
	return other
}

// Series is commits that belong together. The first waits for the commit gap and
// takes the lock, and the others follow at once.
type Series struct {
	committer *Committer
	unlock    func() // nil while the lock is not held
	startsGap bool
	skipsGap  bool
}

// Series starts a series, which the caller must end.
func (c *Committer) Series() *Series { return &Series{committer: c} }

// SeriesWithoutGap is Series for commits that fill nothing, as the gap is between fills.
func (c *Committer) SeriesWithoutGap() *Series { return &Series{committer: c, skipsGap: true} }

// HasBegun reports whether the series holds the lock.
func (s *Series) HasBegun() bool { return s.unlock != nil }

// Begin does the waiting that the first commit would otherwise do.
func (s *Series) Begin(ctx context.Context) error {
	if s.HasBegun() {
		return nil
	}
	if s.skipsGap {
		return s.lockAfter(ctx, 0)
	}
	return s.lockAfter(ctx, time.Until(s.committer.History.gapStart.Add(s.committer.Rules.CommitGap)))
}

// lockAfter releases the lock, pauses and takes it again, so that `lancekeeper hold` need not wait.
func (s *Series) lockAfter(ctx context.Context, pause time.Duration) (err error) {
	s.release()
	if err := wait.Sleep(ctx, pause); err != nil {
		return err
	}
	c := s.committer
	s.unlock, err = c.Table.Store.Exclude(ctx, func() { c.Log.Info("waiting to commit: the table is held") })
	if errors.Is(err, fs.ErrNotExist) {
		return lance.ErrNoTable
	}
	return err
}

func (s *Series) release() {
	if s.HasBegun() {
		s.unlock()
		s.unlock = nil
	}
}

// End releases the lock. It starts the commit gap only if files were committed. If a
// superseded attempt started it too, the next would wait, and be superseded in turn.
func (s *Series) End() {
	if s.release(); s.startsGap {
		s.committer.History.gapStart, s.startsGap = time.Now(), false
	}
}

// Commit commits the part of the work that is still valid on the newest version.
func (s *Series) Commit(ctx context.Context, work Staged) (lance.Outcome, error) {
	d := &delay{committer: s.committer}
	outcome, change, err := s.commit(ctx, work, d)
	if outcome.Committed {
		d.noteCommit(change, outcome.Head.Version())
	}
	return outcome, err
}

func (s *Series) commit(ctx context.Context, work Staged, d *delay) (outcome lance.Outcome, change lance.Change, err error) {
	if err = s.Begin(ctx); err == nil {
		outcome, change, err = s.retry(ctx, work, d)
	}
	s.startsGap = s.startsGap || outcome.Committed && addsFiles(change)
	var versions []*lance.Snapshot
	if outcome.Head != nil {
		versions = append(versions, outcome.Head)
	}
	if errors.Is(err, lance.ErrUnknownOutcome) {
		next, _ := outcome.Head.Preview(change) // cannot fail: the attempt has built the same version
		versions = append(versions, next)
	}
	work.Finish(context.WithoutCancel(ctx), versions)
	return outcome, change, err
}

// These end an attempt, so that retry can pause, or commit a prerequisite, before the next.
var (
	errOthersAtWork = errors.New("another process is at work on the table")
	errPrerequisite = errors.New("a zone map keeps listing null rows of the fragments to be filled")
)

func (s *Series) retry(ctx context.Context, work Staged, d *delay) (outcome lance.Outcome, change lance.Change, err error) {
	// Lance's optimize can undo a prerequisite before our next attempt, so it may be needed again.
	const mostPrerequisites = 8
	c := s.committer
	for prerequisites := 0; ; {
		var prerequisite Staged
		outcome, err = c.Table.Update(ctx, func(head *lance.Snapshot) (_ lance.Change, err error) {
			if change, err = work.Change(ctx, head); err != nil || change == nil {
				return nil, err
			}
			if d.isNeeded(ctx, head, change) {
				return nil, errOthersAtWork
			}
			if files, ok := operationOf(change).(lance.ReplaceData); ok {
				if prerequisite, err = c.BeforeReplace(ctx, head, files); prerequisite != nil {
					err = errPrerequisite
				}
			}
			return change, err
		})
		if c.Conflicts += outcome.Conflicts; outcome.Committed {
			c.Commits, c.Version = c.Commits+1, outcome.Head.Version()
		}
		switch {
		case errors.Is(err, errOthersAtWork):
			err = d.pause(ctx, s)
		case errors.Is(err, errPrerequisite) && prerequisites < mostPrerequisites:
			prerequisites++
			if _, _, err = s.commit(ctx, prerequisite, d); errors.Is(err, lance.ErrUnknownOutcome) {
				err = errors.New(err.Error()) // not wrapped: the outcome of this work is known, since it was not committed
			}
			if err != nil {
				err = fmt.Errorf("updating a zone map: %w", err)
			}
		default:
			return outcome, change, err
		}
		if err != nil {
			return outcome, change, err
		}
	}
}

// operationOf returns a change without the metadata that comes along with it.
func operationOf(change lance.Change) lance.Change {
	if with, ok := change.(lance.WithMetadata); ok {
		return with.Change
	}
	return change
}

// addsFiles is false for a change to the schema or its metadata alone, and for upkeep.
func addsFiles(change lance.Change) bool {
	switch change := operationOf(change).(type) {
	case lance.SetFieldMetadata, *lance.ReserveFragment, *lance.MergeFragments, lance.SwapSegments:
		return false
	case lance.AddColumns:
		return len(change.Files) > 0
	}
	return true
}
