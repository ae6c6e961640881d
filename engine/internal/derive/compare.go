package derive

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"lancekeeper/engine/internal/job"
	"lancekeeper/engine/internal/report"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/spill"
	"lancekeeper/internal/state"
)

// comparison finds what a version of the derived table lacks to follow a version of the source.
// It looks each changed key up in the summaries of all fragments, which are sorted by key.
type comparison struct {
	pass        *job.Pass
	source      *binding
	derived     layout
	folder      string // for summaries and spilling
	isTemporary bool   // close removes the folder
	before      *memo
	unready     unreadyRows
	// recheckFailed compares the keys of failed rows too, and retries makes their calls again.
	recheckFailed, retries bool
	// sample, if above 0, is how many more rows of the source to compare.
	sample int64

	sources, deriveds side
	dirty             *sorter           // the keys to compare
	changed           bool              // the memo needs saving
	rank              map[uint64]uint64 // of each fragment of the source, in the order of the work

	// todo has a record for each source row to derive, with its old runs, in the order in which to read them.
	todo *sorter
	// forgotten are the rowless records that no longer apply.
	forgotten []record
	// These count keys: with rows to write, with rows only to delete, and that a fill is not holding back.
	toWrite, toDelete, decided int64
	verified                   report.Verification
}

// budget is for what grows with the change: a sorter's memory, or the rows of a batch.
func (c *comparison) budget() int64 { return 8 * c.pass.Pool.BatchBytes }

func (c *comparison) newSorter() *sorter {
	return &sorter{spilled: spill.NewSorter(c.folder, c.budget())}
}

func (c *comparison) close() {
	if c.todo.spilled.Close(); c.isTemporary {
		_ = os.RemoveAll(c.folder)
	}
}

func (c *comparison) run(ctx context.Context) error {
	b, l := c.source, c.derived
	c.sources = side{table: b.Table, version: b.version, key: b.key, digest: b.fragmentDigest, summarize: c.summarizeSource, before: c.before.Source}
	c.deriveds = side{table: c.pass.Table, version: l.version, key: keyOf(l, l.own), summarize: c.summarizeDerived, before: c.before.Derived}
	c.deriveds.digest = func(f *pb.Fragment) string { return storedDigest(f, l.own) }
	c.dirty, c.todo = c.newSorter(), c.newSorter()
	defer c.dirty.spilled.Close()

	stale, err := c.carryOver(ctx, &c.sources)
	if err == nil && len(stale) > 0 {
		c.unready, err = b.Fill.FindUnready(ctx, b.Plan, stale)
	}
	if err == nil {
		err = c.findChanges(ctx, &c.sources, stale)
	}
	if err == nil {
		stale, err = c.carryOver(ctx, &c.deriveds)
	}
	if err == nil {
		err = c.findChanges(ctx, &c.deriveds, stale)
	}
	if err != nil {
		return err
	}
	// Fresh appends are small, and should not queue behind a backlog of hours.
	c.rank = map[uint64]uint64{}
	for i, f := range slices.SortedStableFunc(slices.Values(b.version.Fragments()), func(x, y *pb.Fragment) int {
		return cmp.Compare(x.GetPhysicalRows(), y.GetPhysicalRows())
	}) {
		c.rank[f.GetId()] = uint64(i)
	}
	if err := c.compareDirty(ctx); !errors.Is(err, errSampled) {
		return err
	}
	return nil
}

var errSampled = errors.New("enough rows are compared")

func (c *comparison) compareDirty(ctx context.Context) error {
	var keys []uint64
	flush := func() error {
		err := c.pass.Pool.OnCore(ctx, func() error { return c.compareKeys(ctx, keys) })
		keys = keys[:0]
		return err
	}
	err := c.dirty.each(func(group []record) error {
		if keys = append(keys, group[0].key.Hi); int64(len(keys)) < c.budget()/(8*recordSize) {
			return nil
		}
		return flush()
	})
	if err != nil || len(keys) == 0 {
		return err
	}
	return flush()
}

// compareKeys takes ascending values of key.Hi.
func (c *comparison) compareKeys(ctx context.Context, keys []uint64) error {
	groups := make([][]record, len(keys))
	collect := func(at int, r record) { groups[at] = append(groups[at], r) }
	for _, side := range []*side{&c.sources, &c.deriveds} {
		for _, f := range side.version.Fragments() {
			s := side.now[f.GetId()]
			if err := s.read(func(file *os.File) error { return findRecords(file, s.Records, keys, collect) }); err != nil {
				return err
			}
		}
	}
	if err := c.findRowless(ctx, keys, collect); err != nil {
		return err
	}
	for _, group := range groups {
		if err := eachKey(group, func(ofKey []record) error { return c.compareKey(ctx, ofKey) }); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// compareKey takes all the records of a key.
func (c *comparison) compareKey(ctx context.Context, records []record) error {
	var sources, runs []record
	var rowless record
	for _, r := range records {
		switch r.kind {
		case gaveNoRows, callFailed, forgotten:
			rowless = newer(rowless, r)
		case derivedRun:
			if err := c.eachLivePart(ctx, r, func(live record) error { runs = append(runs, live); return nil }); err != nil {
				return err
			}
		default:
			if s := c.sources.now[r.fragment()]; !s.Deleted.Contains(r.offset()) {
				sources = append(sources, r)
				s.failed.Remove(r.offset())
				s.waiting.Remove(r.offset())
				delete(s.Failures, r.offset())
			}
		}
	}
	// The old rows stay until the new ones can replace them.
	if slices.ContainsFunc(sources, func(r record) bool { return r.kind == inputPending }) {
		for _, r := range sources {
			c.sources.now[r.fragment()].pending.Add(r.offset())
		}
		c.noteDifference(sources, runs, "a computed column that it depends on is not filled yet")
		return nil
	}
	c.decided++
	if err := c.decide(sources, runs, rowless); err != nil {
		return err
	}
	if c.sample > 0 && c.verified.RowsChecked >= c.sample {
		return errSampled
	}
	return nil
}

// knowsNoKeys reports whether every row of the source is yet to get its computed key, as after
// an overwrite. All keys then only seem to be gone.
func (c *comparison) knowsNoKeys() bool {
	var records, keyless int64
	for _, s := range c.sources.now {
		records, keyless = records+s.Records, keyless+s.keyless
	}
	return records > 0 && keyless == records
}

// eachLivePart summarizes a run again if it has lost some of its rows. We only ever delete whole ones.
func (c *comparison) eachLivePart(ctx context.Context, run record, visit func(record) error) error {
	deleted := c.deriveds.now[run.fragment()].Deleted.Within(int64(run.offset()), int(run.rows))
	switch len(deleted) {
	case 0:
		return visit(run)
	case int(run.rows):
		return nil
	}
	live := roaring.New()
	addRun(live, run)
	for _, row := range deleted {
		live.Remove(run.offset() + uint32(row))
	}
	return c.summarizeDerived(ctx, c.derived.version.Fragment(run.fragment()), live, nil, visit)
}

func addRun(to *roaring.Bitmap, run record) {
	to.AddRange(uint64(run.offset()), uint64(run.offset())+uint64(run.rows))
}

func (c *comparison) decide(sources, runs []record, rowless record) error {
	var row record
	if len(sources) == 1 {
		row = sources[0]
	}
	hasRows := row.kind == ready && c.proves(runs, row)
	isRowless := row.kind == ready && !hasRows && rowless.input == row.input &&
		(rowless.kind == gaveNoRows || rowless.kind == callFailed && !c.retries)
	if !isRowless && (rowless.kind == gaveNoRows || rowless.kind == callFailed) {
		c.forgotten = append(c.forgotten, record{key: rowless.key, kind: forgotten})
	}
	switch {
	case hasRows && !slices.ContainsFunc(runs, func(run record) bool { return run.carry != row.carry }):
		return c.verifyCurrent(row, runs)
	case hasRows:
		c.noteDifference(sources, runs, "its derived rows carry other values")
		return c.addWork(row, toCopy, runs)
	case row.kind == ready && !isRowless:
		c.noteDifference(sources, runs, "the derived table lacks its rows, or they were not made from its present inputs by this version")
		return c.addWork(row, toCall, runs)
	}
	for _, r := range sources {
		c.noteRowless(r, len(sources) > 1, rowless)
	}
	if len(runs) == 0 && isRowless && rowless.kind == gaveNoRows {
		return c.verifyCurrent(row, nil)
	} else if len(runs) == 0 {
		c.verified.RowsChecked += int64(len(sources))
		return nil
	}
	c.toDelete++
	c.noteDifference(sources, runs, "the derived table has rows for a key that should have none")
	for _, run := range runs {
		addRun(c.deriveds.now[run.fragment()].pending, run)
	}
	return nil
}

// proves reports whether the runs are exactly the rows that were made from the source row's inputs.
func (c *comparison) proves(runs []record, row record) bool {
	if !c.source.hasFunction() {
		return len(runs) == 1 && runs[0].rows == 1
	}
	var sum uint64
	for _, run := range runs {
		sum += run.input
	}
	return len(runs) > 0 && sum&fingerprintMask == row.input
}

func (c *comparison) addWork(row record, what kind, runs []record) error {
	c.toWrite++
	c.sources.now[row.fragment()].pending.Add(row.offset())
	if c.pass.Mode != job.Write {
		return nil
	}
	return c.queue(row, what, runs)
}

func (c *comparison) queue(row record, what kind, runs []record) error {
	position := lance.RowAddress(c.rank[row.fragment()], row.offset())
	row.kind = what
	err := c.todo.add(position, row)
	for _, run := range runs {
		err = cmp.Or(err, c.todo.add(position, run))
	}
	return err
}

const unknownFailure = "it failed earlier, and the message is gone; once --retry-failed tries again, and says why"

// noteRowless counts a source row that gets no derived rows as failed or waiting, if it is.
func (c *comparison) noteRowless(r record, isRepeated bool, rowless record) {
	s := c.sources.now[r.fragment()]
	var message string
	switch {
	case r.kind == inputFailed:
		s.waiting.Add(r.offset())
		return
	case r.kind == unreadable:
		message = s.Unreadable[r.offset()]
	case r.kind == nullKey:
		message = "its key is null"
	case isRepeated:
		message = "another row has the same key"
	case rowless.kind == callFailed:
		message = c.before.Messages[r.input]
	default:
		return
	}
	if s.failed.Add(r.offset()); len(s.Failures) < state.MaxErrors || c.pass.Mode == job.List {
		s.Failures[r.offset()] = cmp.Or(message, unknownFailure)
	}
}

// result returns the memo for the next comparison.
func (c *comparison) result() *memo {
	after := *c.before
	after.Serial, after.Mark, after.Source, after.Derived = c.derived.progress.Serial, markOf(c.source.version), c.sources.now, c.deriveds.now
	// A pending row that has left its fragment may have moved into any that is new.
	since := c.before.Mark
	for id, old := range c.before.Source {
		if old.hasLostPending(after.Source[id]) {
			since = earlier(since, old.Since)
		}
	}
	for old := range maps.Values(c.before.Derived) {
		if !old.Pending.IsZero() {
			since = earlier(since, old.Since)
		}
	}
	for _, side := range []*side{&c.sources, &c.deriveds} {
		for id, s := range side.now {
			s.Pending, s.Failed, s.Waiting, s.Since = state.RowsOf(s.pending), state.RowsOf(s.failed), state.RowsOf(s.waiting), mark{}
			switch old := side.before[id]; {
			case s.Pending.IsZero():
			case old != nil && old.Digest == s.Digest && s.Pending.Minus(old.Pending).IsZero():
				s.Since = old.Since
			case old != nil && !old.Pending.IsZero():
				s.Since = earlier(since, old.Since)
			default:
				s.Since = since
			}
		}
	}
	return &after
}
