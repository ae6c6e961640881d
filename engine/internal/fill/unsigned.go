package fill

import (
	"context"
	"fmt"
	"time"

	"lancekeeper/engine/internal/commit"
	"lancekeeper/engine/internal/job"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/state"
)

// Signatures cost a version and a file for each column, and only spare others a check:
// we go by the cache. So a daemon lets one commit sign many fills.
const (
	// signWhenQuiet is the pause in its fills after which it signs, and signWithin the longest that
	// it waits. At this ratio, a stream without such a pause has six fills or more for each signing.
	signWhenQuiet = 10 * time.Second
	signWithin    = 6 * signWhenQuiet
	// mostUnsignedRows bounds what a process without our cache has to check.
	mostUnsignedRows = 1 << 20
)

// postponement is when the first and the latest fill were left unsigned. It is zero if none is.
type postponement struct{ first, latest time.Time }

func (p postponement) end() time.Time {
	if quiet, limit := p.latest.Add(signWhenQuiet), p.first.Add(signWithin); quiet.Before(limit) {
		return quiet
	}
	return p.first.Add(signWithin)
}

// unsigned are fragments whose values are known to follow their inputs, by field id.
type unsigned map[int32]map[uint64]state.Entry

func (u unsigned) add(field int32, fragment uint64, entry state.Entry) {
	if u[field] == nil {
		u[field] = map[uint64]state.Entry{}
	}
	u[field][fragment] = entry
}

func unsignedIn(plan *job.Plan) unsigned {
	u := unsigned{}
	for _, column := range plan.Columns {
		for _, s := range column.Unsigned {
			u.add(column.Column.Field.ID, s.Fragment, s.Entry)
		}
	}
	return u
}

// mayPostpone reports whether the signatures of a group that has just been committed can wait.
func (j *Job) mayPostpone(planned *lance.Snapshot) bool {
	if first := j.state.postponed.first; j.pass.Now.IsZero() || !first.IsZero() && time.Since(first) >= signWithin {
		return false
	}
	for field, entries := range j.unsigned {
		var rows int64
		for id, entry := range entries {
			if !entry.Empty {
				rows += lance.LiveRows(planned.Fragment(id))
			}
		}
		// Under on_input_change: auto, the first signatures tell other processes that a column follows its inputs.
		if rows >= mostUnsignedRows || rows > 0 && len(j.facts.Stamps[field].Signatures) == 0 {
			return false
		}
	}
	return true
}

// settle notes work that is committed, or needed no file, in the cache. It reports whether any of it is to be signed.
func (j *Job) settle(done []*Staged, version uint64) (toSign bool) {
	cache := j.pass.Cache
	for _, s := range done {
		j.finished[s.Fragment] = true
		for _, c := range s.Columns {
			c.Entry.Version = version
			cache.Entries[state.Key{Field: c.Field, Fragment: s.Fragment}], cache.Changed = c.Entry, true
			if c.Entry.Followed {
				j.unsigned.add(c.Field, s.Fragment, c.Entry)
				toSign = true
			}
		}
	}
	return toSign
}

// signOrPostpone follows settle.
func (j *Job) signOrPostpone(ctx context.Context, series *commit.Series, planned *lance.Snapshot) (superseded bool, _ error) {
	if !j.mayPostpone(planned) {
		return j.sign(ctx, series)
	}
	p := &j.state.postponed
	if p.latest = time.Now(); p.first.IsZero() {
		p.first = p.latest
	}
	return false, nil
}

// sign commits the signatures of all that is unsigned. It reports whether some inputs have changed since their check.
func (j *Job) sign(ctx context.Context, series *commit.Series) (superseded bool, _ error) {
	s := &signing{job: j, checked: j.unsigned}
	if err := s.commit(ctx, series); err != nil {
		return s.superseded, fmt.Errorf("signing the filled fragments: %w", err)
	}
	j.unsigned, j.state.postponed = unsigned{}, postponement{}
	return s.superseded, nil
}

// HasPostponed reports whether a pass with these states has left signatures to a later one.
func HasPostponed(states map[any]any) bool {
	return job.StateOf[tableState](&job.Pass{States: states}).postponed != postponement{}
}

// SignSettled signs what earlier fills have left unsigned. If that should wait, it returns until when.
func (j *Job) SignSettled(ctx context.Context, planner job.Planner) (wake time.Time, _ error) {
	p := j.pass
	plan, err := planner.Plan(ctx)
	if err != nil {
		return wake, err
	}
	if j.unsigned = unsignedIn(plan); len(j.unsigned) == 0 {
		j.state.postponed = postponement{}
		return wake, nil
	}
	if end := j.state.postponed.end(); !p.Now.IsZero() && time.Now().Before(end) {
		return end, nil
	}
	// A pass that waited for the hold would not count the rows that arrive meanwhile.
	if folder := p.Committer.Folder; !p.Now.IsZero() && folder != nil && folder.IsHeld() {
		return time.Now().Add(signWhenQuiet), nil
	}
	defer planner.Invalidate()
	before, series := p.Committer.Commits, p.Committer.SeriesWithoutGap()
	defer series.End()
	if err = series.Begin(ctx); err == nil {
		_, err = j.sign(ctx, series)
	}
	j.lateSignings += p.Committer.Commits - before
	return wake, err
}
