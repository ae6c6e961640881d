package upkeep

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"lancekeeper/internal/lance"
)

// cleaned is what a cleanup has done.
type cleaned struct {
	reply
	below uint64 // it was offered all versions below this one
}

// nextCleanup returns when a version will have been replaced for longer than
// keep_versions, or zero if none will. A daemon lets such versions gather for a while.
func (j *Job) nextCleanup(ctx context.Context, head *lance.Snapshot) (time.Time, error) {
	keep, known := j.pass.Rules.Upkeep.KeepVersions, j.cache()
	if keep == nil {
		return time.Time{}, nil
	}
	if known.CleanedBelow > head.Version() { // the table was made anew
		known.CleanedBelow = 0
	}
	// A listing of all versions for each commit would cost more and more.
	if now := j.pass.Now; !now.IsZero() {
		if earliest := known.LastCleanup.Add(min(max(*keep/10, idleAfter), time.Hour)); earliest.After(now) && known.CleanedBelow < head.Version() {
			return earliest, nil
		} else if expiry := j.state.oldestReplaced.Add(*keep); expiry.After(now) {
			return expiry, nil
		}
	}
	versions, err := j.pass.Table.Versions(ctx)
	oldest, _ := slices.BinarySearch(versions, known.CleanedBelow)
	if err != nil || oldest+1 >= len(versions) {
		return time.Time{}, err
	}
	successor, err := j.pass.Table.CommitInfo(ctx, head, versions[oldest+1])
	if errors.Is(err, fs.ErrNotExist) { // someone else is cleaning up
		return time.Now().Add(idleAfter), nil
	}
	j.state.oldestReplaced = successor.Time
	return successor.Time.Add(*keep), err
}

// clean has Lance remove the versions whose successor is older than keep_versions. Lance's own
// older_than counts from a version's creation, and so can take one that was the newest a moment ago.
func (s *step) clean(ctx context.Context) error {
	versions, err := s.table.Versions(ctx)
	if err != nil {
		return err
	}
	// It stops at the first young version, so that one writer's slow clock does no harm to the later ones.
	expired, cutoff := 0, time.Now().Add(-*s.rules.KeepVersions)
	for ; expired+1 < len(versions) && versions[expired+1] <= s.read.Version(); expired++ {
		successor, err := s.table.CommitInfo(ctx, s.read, versions[expired+1])
		if err != nil {
			return err
		} else if successor.Time.After(cutoff) {
			break
		}
	}
	if s.cleaned.below = versions[expired]; expired == 0 {
		return nil
	}
	const bytesPerVersion = 256 << 10 // Lance reads every manifest
	s.cleaned.reply, err = s.call(ctx, request{"action": cleanAction, "uri": s.table.Store.URL(), "versions": versions[:expired]}, int64(len(versions))*bytesPerVersion)
	return err
}

// mayStillClean is false if the table has been held or made anew since the step was
// planned. Other steps find that out at their commit, but a cleanup has none.
func (s *step) mayStillClean(ctx context.Context) bool {
	if folder := s.reserver.Folder; folder != nil && folder.IsHeld() {
		return false
	}
	now, err := s.table.Earlier(ctx, s.read, s.read.Version())
	return err == nil && now.Time().Equal(s.read.Time())
}
