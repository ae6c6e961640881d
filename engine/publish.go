package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/state"
	"lancekeeper/internal/store"
)

// publish commits what still holds of a group, signs it and settles it. It
// owns the group's files.
func (p *pass) publish(ctx context.Context, group []*staged) error {
	// Lance wants the same fields in every file of one commit.
	var done []*staged
	unpublished := map[string][]*staged{}
	for _, s := range group {
		if s.file == nil {
			done = append(done, s)
		} else {
			fields := fmt.Sprint(s.file.GetFields())
			unpublished[fields] = append(unpublished[fields], s)
		}
	}
	defer func() {
		for _, left := range unpublished {
			p.discard(ctx, left...)
		}
	}()

	turn := &commitTurn{pass: p}
	defer turn.end()
	for _, fields := range slices.Sorted(maps.Keys(unpublished)) {
		if err := turn.begin(ctx); err != nil {
			return err
		}
		files := unpublished[fields]
		delete(unpublished, fields)
		committed, err := p.commitFiles(ctx, files)
		if err != nil {
			return err
		}
		done = append(done, committed...)
	}
	version, err := p.sign(ctx, turn, done)
	if err != nil {
		return fmt.Errorf("signing the filled fragments: %w", err)
	}
	for _, s := range done {
		p.finished[s.fragment] = true
		for _, c := range s.columns {
			c.entry.Version = version
			p.cache.Entries[state.Key{Field: c.field, Fragment: s.fragment}], p.cacheDirty = c.entry, true
		}
	}
	turn.end()
	p.saveCache()
	return nil
}

// commitTurn is our turn to commit: after the gap, and while nobody holds the
// table. It is taken only once there is something to commit.
type commitTurn struct {
	pass    *pass
	release func()
	commits int // of the pass, before the turn
}

func (t *commitTurn) begin(ctx context.Context) error {
	if t.pass.turn = t; t.release != nil {
		return nil
	}
	t.commits = t.pass.report.Commits
	return t.takeAfter(ctx, time.Until(t.pass.lastPublish.Add(t.pass.Rules.CommitGap)))
}

// stepAside pauses within a turn, so that a hold need not wait for it.
func (t *commitTurn) stepAside(ctx context.Context, pause time.Duration) error {
	t.release()
	t.release = nil
	return t.takeAfter(ctx, pause)
}

func (t *commitTurn) takeAfter(ctx context.Context, pause time.Duration) (err error) {
	select {
	case <-time.After(pause):
	case <-ctx.Done():
		return ctx.Err()
	}
	t.release, err = t.pass.table.Store.Exclude(ctx, func() {
		t.pass.log.Info("waiting to commit: the table is held")
	})
	return err
}

// end starts a gap only after a commit. Work that is done again would otherwise
// wait for one, long enough to be voided once more, and so on for good.
func (t *commitTurn) end() {
	if t.release == nil {
		return
	}
	t.release()
	t.release = nil
	if t.pass.report.Commits > t.commits {
		t.pass.lastPublish = time.Now()
	}
}

// commitFiles publishes, in one commit, the files whose preconditions hold in
// the newest version, and removes the others.
func (p *pass) commitFiles(ctx context.Context, files []*staged) ([]*staged, error) {
	outcome, valid, err := p.commitPastZoneMaps(ctx, func(head *lance.Snapshot) (_ lance.Change, valid []*staged, _ error) {
		columns, change := computed.Bind(head), lance.ReplaceData{}
		lost, err := p.lostFiles(ctx, files)
		if err != nil {
			return nil, nil, err
		}
		for _, s := range files {
			if ok, err := p.fileHolds(ctx, head, columns, s); err != nil {
				return nil, nil, err
			} else if ok && !lost[s] {
				valid, change[s.fragment] = append(valid, s), s.file
			}
		}
		if len(change) == 0 {
			return nil, nil, nil
		}
		return columns.RecordingInputs(change, valid[0].file.GetFields()), valid, nil
	})
	if err != nil && !errors.Is(err, lance.ErrUnknownOutcome) {
		valid = nil
	}
	if void := slices.DeleteFunc(slices.Clone(files), func(s *staged) bool { return slices.Contains(valid, s) }); len(void) > 0 {
		p.report.Unfinished = true
		p.discard(ctx, void...)
	}
	if err != nil || !outcome.Committed {
		return nil, err
	}

	// The new file is part of the basis now.
	columns := computed.Bind(outcome.Head)
	for _, s := range valid {
		bases := computed.InputDigests{}
		for i, c := range s.columns {
			s.columns[i].entry.Basis = bases.Of(columns.ByID(c.field), outcome.Head.Fragment(s.fragment))
			p.countWritten(c)
		}
	}
	p.log.Debug("committed", "version", outcome.Head.Version(), "fragments", len(valid), "conflicts", outcome.Conflicts)
	return valid, nil
}

// commitPastZoneMaps commits what decide makes of the newest version. decide
// also names the files by which its change replaces columns: their fragments
// leave the zone maps first.
func (p *pass) commitPastZoneMaps(ctx context.Context, decide func(head *lance.Snapshot) (lance.Change, []*staged, error)) (outcome lance.Outcome, files []*staged, err error) {
	// Lance's optimize may cover the fragments again before we are back.
	const mostEvictions = 8
	way := p.newWayGiver(&p.fillsWaited)
	for evictions := 0; ; evictions++ {
		outcome, err = way.update(ctx, func(head *lance.Snapshot) (change lance.Change, err error) {
			if change, files, err = decide(head); err != nil || change == nil {
				return nil, err
			}
			if err = way.check(ctx, head, files); err != nil || files == nil {
				return change, err
			}
			listing, err := p.zoneMapsListingNulls(ctx, head, files)
			if listing != nil {
				err = errNullsListed
			}
			return change, err
		})
		if outcome.Committed {
			p.filled(outcome.Head.Version())
		}
		if !errors.Is(err, errNullsListed) || evictions == mostEvictions {
			return outcome, files, err
		}
		if err := p.evict(ctx, way, files); err != nil {
			if errors.Is(err, lance.ErrUnknownOutcome) { // whatever became of that commit, it named none of the files
				err = errors.New(err.Error())
			}
			return outcome, nil, fmt.Errorf("updating a zone map: %w", err)
		}
	}
}

func (p *pass) fileHolds(ctx context.Context, head *lance.Snapshot, columns computed.Columns, s *staged) (bool, error) {
	version, err := head.FileVersion()
	if err != nil || version.Major != s.file.GetMajorVersion() || version.Minor != s.file.GetMinorVersion() {
		return false, err
	}
	for _, c := range s.columns {
		if !p.holds(ctx, head, columns.ByID(c.field), s.fragment, c.entry) {
			return false, nil
		}
	}
	return true, nil
}

// lostFiles returns the work whose file is gone: a cleanup with
// delete_unverified, or a drop, takes staged files too.
func (p *pass) lostFiles(ctx context.Context, work []*staged) (map[*staged]bool, error) {
	there := make([]bool, len(work))
	err := store.Each(p.table.Store, len(work), func(i int) (err error) {
		if work[i].file != nil {
			there[i], err = store.Exists(ctx, p.table.Store, lance.DataPath(work[i].file))
		}
		return err
	})
	lost := map[*staged]bool{}
	for i, s := range work {
		if s.file != nil && !there[i] {
			lost[s] = true
		}
	}
	return lost, err
}

// holds reports whether the work behind an entry is still right in head.
func (p *pass) holds(ctx context.Context, head *lance.Snapshot, c *computed.Column, fragment uint64, entry state.Entry) bool {
	f := head.Fragment(fragment)
	return f != nil && c != nil && c.Blocked == nil && c.Basis(f) == entry.Basis &&
		p.deletions.noneRestored(ctx, entry.Deletions, f)
}
