package derive

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"lancekeeper/engine/internal/job"
	"lancekeeper/engine/internal/report"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/state"
)

// memo is the result of the last comparison, which the state folder keeps. Only keys
// whose rows have changed since, in either table, need to be compared again.
type memo struct {
	// Settings is a digest of what the summaries depend on.
	Settings string `json:"settings"`
	Serial   uint64 `json:"serial"`
	Mark     mark   `json:"mark"`
	// These are by fragment id.
	Source  map[uint64]*summary `json:"source"`
	Derived map[uint64]*summary `json:"derived"`

	// Messages are those of failed calls, by fingerprint.
	Messages map[uint64]string     `json:"messages,omitempty"`
	Function state.FunctionHistory `json:"function"`
	History  state.History         `json:"history"`
}

const mostMessages = 5 * state.MaxFunctionErrors

func (m *memo) summaries() []*summary {
	return slices.AppendSeq(slices.Collect(maps.Values(m.Source)), maps.Values(m.Derived))
}

func (j *Job) folder() state.Derived {
	if j.pass.Mode != job.Write {
		return j.functions.StateDir.Derived(j.pass.Location)
	}
	return j.functions.WorkDir().Derived(j.pass.Location)
}

// load returns a memo without summaries if the stored ones are of no use.
func (j *Job) load(b *binding, found stored, withSummaries bool) *memo {
	m, folder := &memo{}, j.folder()
	if !folder.Load(m) {
		m = &memo{}
	}
	if m.Messages == nil {
		m.Messages = map[uint64]string{}
	}
	settings := job.Digest(b.definition, found.Columns, j.sourceRules().ExternalBlobs)
	if m.Settings != settings || !withSummaries {
		m.Settings, m.Mark, m.Source, m.Derived = settings, found.progress.Through, nil, nil
	}
	for _, s := range m.summaries() {
		s.path = filepath.Join(string(folder), filepath.Base(s.File))
	}
	return m
}

// save also removes the summaries that the memo does not name.
func (j *Job) save(m *memo) {
	folder, named := j.folder(), map[string]bool{}
	for _, s := range m.summaries() {
		if named[s.File] = true; filepath.Dir(s.path) != string(folder) {
			return // the folder takes no files
		}
	}
	if err := folder.Save(m); err != nil {
		j.pass.Log.Warn("cannot save the state, so the next pass compares both tables whole; see --state-dir", "error", err)
		return
	}
	entries, _ := os.ReadDir(string(folder))
	for _, e := range entries {
		if strings.HasSuffix(e.Name(), summarySuffix) && !named[e.Name()] {
			_ = os.Remove(filepath.Join(string(folder), e.Name())) // it only takes space
		}
	}
}

// compare puts what it finds into the report. The caller closes the comparison.
func (j *Job) compare(ctx context.Context, b *binding, l layout) (c *comparison, after *memo, err error) {
	p := j.pass
	for _, withSummaries := range []bool{p.Mode != job.Verify, false} {
		c = &comparison{pass: p, source: b, derived: l, before: j.load(b, l.stored, withSummaries), folder: string(j.folder()), sample: p.Sample, retries: j.retries}
		c.recheckFailed = j.retries || p.Mode == job.List || c.before.Serial != l.progress.Serial
		if p.Mode != job.Write || j.folder().Make() != nil {
			if c.folder, err = os.MkdirTemp("", "lancekeeper-"); err != nil {
				return nil, nil, errors.New(err.Error()) // not wrapped, or it could pass for a missing file of a table
			}
			c.isTemporary = true
		}
		if err = c.run(ctx); err == nil {
			break
		}
		if c.close(); !errors.Is(err, errDamaged) {
			break
		}
	}
	if err != nil {
		return nil, nil, err
	}
	after = c.result()
	j.describe(c, after)
	if j.report.RowsFailed == 0 && j.report.RowsPending == 0 {
		clear(after.Messages)
	}
	if p.Mode == job.Write && c.changed {
		j.save(after)
	}
	return c, after, nil
}

// compareAgain follows our commits. It leaves the next pass only what changes from now on.
func (j *Job) compareAgain(ctx context.Context, b *binding) error {
	j.retries = false
	version, err := j.head(ctx)
	if err != nil {
		return err
	}
	l, err := layoutOf(version)
	if change, _ := reconcile(version, j.pass.Location, b); err != nil || change != nil || slices.Contains(l.own, nil) || l.holder == nil {
		return errors.Join(err, errSuperseded)
	}
	c, _, err := j.compare(ctx, b, l)
	if err == nil {
		c.close()
	}
	return err
}

func (j *Job) describe(c *comparison, m *memo) {
	r := &j.report
	r.RowsPending, r.RowsFailed, r.RowsWaiting, r.Estimated, r.Failures = c.toDelete, 0, 0, false, nil
	r.LastFill = m.History.LastFill
	for _, f := range c.source.version.Fragments() {
		s := m.Source[f.GetId()]
		r.RowsPending, r.RowsFailed, r.RowsWaiting = r.RowsPending+s.Pending.Count(), r.RowsFailed+s.Failed.Count(), r.RowsWaiting+s.Waiting.Count()
		for _, offset := range slices.Sorted(maps.Keys(s.Failures)) {
			if len(r.Failures) < report.MostRowsNamed {
				r.Failures = append(r.Failures, report.RowAt(f.GetId(), offset, s.Failures[offset]))
			}
		}
	}
}

// estimate reads no rows. It reports whether the table is behind, by at most the rows of the fragments that have changed.
func (j *Job) estimate(version *lance.Snapshot, b *binding) (isBehind bool) {
	found, _ := storedIn(version)
	r, m := &j.report, j.load(b, found, true)
	r.RowsPending, r.RowsFailed, r.RowsWaiting, r.LastFill = 0, found.progress.Failed, found.progress.Waiting, m.History.LastFill
	if r.Estimated = found.progress.Source != b.digest(); !r.Estimated {
		return false
	}
	for _, f := range b.version.Fragments() {
		if s := m.Source[f.GetId()]; s == nil || s.Digest != b.fragmentDigest(f) {
			r.RowsPending += lance.LiveRows(f)
		} else {
			r.RowsPending += s.Pending.Count() + max(int64(f.GetDeletionFile().GetDeletedRows())-s.Deleted.Count(), 0)
		}
	}
	r.RowsPending = max(r.RowsPending, 1)
	return true
}
