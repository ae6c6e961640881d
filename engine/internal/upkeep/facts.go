package upkeep

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"lancekeeper/engine/internal/job"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/tidy"
	"lancekeeper/policy"
)

const (
	// A table is idle after so long without a write.
	idleAfter = 5 * time.Second
	// overdueAfter is how long new rows stay unindexed, at most, while writes go on.
	overdueAfter = time.Minute
	// A compaction loses to any change of its fragments. So for a while after we have seen one, a
	// fragment must have been quiet for a second, and for about as long again as it takes to rewrite.
	cautiousFor, leastQuiet, bytesPerSecond = 30 * time.Second, time.Second, 16 << 20
	// A fragment that has been changed once is likely to be again.
	changedFactor = 5
	// An index update that is out of proportion to its rows may write this much for each second since the last.
	allowancePerSecond = 1 << 20
)

// writers is what a daemon has seen of other writers.
type writers struct {
	fragments             map[uint64]sighting
	lastWrite, lastChange time.Time // a change is a write to an existing fragment
}

type sighting struct {
	files        string // other than those of fills and compactions
	first, since time.Time
}

func (w *writers) observe(head *lance.Snapshot) {
	now, before := time.Now(), w.fragments
	if before == nil && head.Time().Before(now) {
		now = head.Time()
	}
	w.fragments = make(map[uint64]sighting, len(head.Fragments()))
	for _, f := range head.Fragments() {
		files := lance.DeletionPath(f)
		for i, file := range f.GetFiles() {
			if !lance.IsOurs(file) || i == 0 && !lance.IsMerged(f) { // the rows of a derived table are writes too
				files += file.GetPath()
			}
		}
		seen, known := before[f.GetId()]
		switch {
		case !known && files == "":
		case !known:
			seen, w.lastWrite = sighting{files, now, now}, now
		case files != seen.files:
			seen.files, seen.since, w.lastWrite, w.lastChange = files, now, now, now
		}
		w.fragments[f.GetId()] = seen
	}
}

func (w *writers) isBusy(f tidy.Fragment, now time.Time) bool {
	seen, quiet := w.fragments[f.ID], leastQuiet+time.Duration(f.Bytes/bytesPerSecond)*time.Second
	if seen.since != seen.first {
		quiet *= changedFactor
	}
	return now.Sub(w.lastChange) < max(cautiousFor, quiet) && now.Sub(seen.since) < quiet
}

// survey is a version of the table as upkeep sees it.
type survey struct {
	plan *job.Plan
	// table has no limits of time on it: it is idle, and all steps are allowed.
	table   tidy.Table
	indexes map[string]index
	refusal error
}

// survey describes the plan's version.
func (j *Job) survey(ctx context.Context, plan *job.Plan) (*survey, error) {
	head, rules := plan.Snapshot, j.pass.Rules.Upkeep
	s := &survey{plan: plan, table: tidy.Table{StableRowIDs: head.HasStableRowIDs(), Compact: rules.Compact, Idle: true}}
	if head.DefersRemapping() {
		s.refusal = errors.New("a compaction with defer_index_remap has left the table's indexes addressing old fragments; only old versions are removed")
	}
	toFill := map[uint64]bool{}
	for _, task := range plan.Tasks {
		toFill[task.Fragment] = true
	}
	sizes := map[string]int64{}
	for _, f := range head.Fragments() {
		bytes, isMeasured := j.measure(ctx, head, f, sizes)
		rows := int64(f.GetPhysicalRows())
		// Old writers record no counts, without which we cannot check a result.
		isUncounted := rows == 0 || f.GetDeletionFile() != nil && f.GetDeletionFile().GetDeletedRows() == 0
		s.table.Fragments = append(s.table.Fragments, tidy.Fragment{
			ID: f.GetId(), Rows: rows, Deleted: rows - lance.LiveRows(f), Bytes: bytes, FirstRowID: lance.FirstRowID(f),
			Merged: lance.IsMerged(f), Busy: isUncounted || !isMeasured || toFill[f.GetId()] && j.pass.Mode == job.Write,
		})
	}
	slices.SortFunc(s.table.Fragments, func(a, b tidy.Fragment) int { return cmp.Compare(a.ID, b.ID) })
	j.state.sizes = sizes
	var err error
	if s.indexes, err = j.describeIndexes(ctx, plan); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(s.indexes)) {
		s.table.Indexes = append(s.table.Indexes, s.indexes[name].facts)
	}
	return s, nil
}

// measure returns a fragment's bytes, and notes in sizes those that the manifest does not give.
func (j *Job) measure(ctx context.Context, head *lance.Snapshot, f *pb.Fragment, sizes map[string]int64) (bytes int64, ok bool) {
	for _, file := range f.GetFiles() {
		size, known := j.state.sizes[file.GetPath()]
		switch {
		case known:
			sizes[file.GetPath()] = size
		case j.pass.Rules.Upkeep.Compact && (file.GetSize() == 0 || head.HasBlobs()):
			var err error
			if size, err = j.pass.Table.StoredBytes(ctx, file); err != nil {
				j.pass.Log.Debug("leaving a fragment that cannot be measured", "fragment", f.GetId(), "error", err)
				return 0, false
			}
			sizes[file.GetPath()] = size
		default:
			size = int64(file.GetSize())
		}
		bytes += size
	}
	return bytes, true
}

// possible returns the table without the parts of upkeep that cannot be done now.
func (j *Job) possible(s *survey) tidy.Table {
	t := s.table
	if s.refusal != nil {
		return tidy.Table{}
	}
	t.Fragments, t.Indexes = slices.Clone(t.Fragments), slices.Clone(t.Indexes)
	t.Compact = t.Compact && !j.isSetBack(compactAction)
	for i, index := range t.Indexes {
		t.Indexes[i].Frozen = index.Frozen || j.isSetBack(indexPart(index.Name))
	}
	return t
}

// allowedNow adds the limits of this moment: other writers, and in a daemon the schedule.
func (j *Job) allowedNow(s *survey) tidy.Table {
	t := j.possible(s)
	if j.pass.Now.IsZero() {
		return j.withoutLaterWrites(t)
	}
	now, w := time.Now(), &j.state.writers
	t.Idle = now.Sub(w.lastWrite) >= idleAfter
	t.Contended = !t.Idle && now.Sub(w.lastChange) < cautiousFor
	for i, f := range t.Fragments {
		t.Fragments[i].Busy = f.Busy || w.isBusy(f, now)
		t.Overdue = t.Overdue || !f.Merged && now.Sub(w.fragments[f.ID].first) >= overdueAfter &&
			slices.ContainsFunc(s.plan.Indexes, func(index policy.IndexPlan) bool {
				return s.indexes[index.Name].facts.Kept && slices.Contains(index.Missing, f.ID)
			})
	}
	if !j.pass.Rules.Upkeep.AllowsHeavySteps(now) {
		t.MostBytes = tidy.HeavyBytes
	}
	t.Allowance = int64(1+min(now.Sub(j.state.lastMerge).Seconds(), 1e9)) * allowancePerSecond
	return t
}

// withoutLaterWrites leaves alone what others have added since the pass first looked, so that `once` ends.
func (j *Job) withoutLaterWrites(t tidy.Table) tidy.Table {
	later := map[uint64]bool{}
	for i, f := range t.Fragments {
		if f.ID > j.horizon && !f.Merged {
			t.Fragments[i].Busy, later[f.ID] = true, true
		}
	}
	for i, index := range t.Indexes {
		t.Indexes[i].Unfilled = maps.Clone(later)
		maps.Copy(t.Indexes[i].Unfilled, index.Unfilled)
	}
	return t
}
