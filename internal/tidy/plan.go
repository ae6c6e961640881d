package tidy

import (
	"cmp"
	"fmt"
	"slices"

	"lancekeeper/internal/display"
)

// HeavyBytes is the most that a step writes outside the schedule's hours.
const HeavyBytes = 64 << 20

const (
	// A merged fragment has at most this size. A row counts as at least leastRowBytes, which
	// gives Lance's own limit of 2^20 rows. A fragment of a quarter of the size is full.
	targetBytes, leastRowBytes = 512 << 20, 512
	// Below these sizes a merge costs no more than its commit, so all count as equal.
	leastFragmentBytes, leastSegmentRows = 64 << 10, 256
	// An appended fragment below this size waits to be merged before it is indexed.
	smallBytes = 8 << 20
	// mostSegmentBytes bounds the merge of segments by tiers.
	mostSegmentBytes = 2 << 30
	// manyFragments are worth any index rewrite that merging them takes.
	manyFragments = 32
	// A vector index is retrained after the table has grown by this factor. Lance
	// samples fullSample rows for a quantizer, so more do not improve it.
	outgrown, fullSample = 4, 1 << 16
)

// tier says when the smallest items are merged: once there are at least count of them,
// and the result is growth times the largest. So a byte is rewritten at most
// log(size)/log(growth) times, and what stays unmerged grows geometrically.
type tier struct {
	count  int
	growth float64
}

var (
	busyTail, idleTail           = tier{16, 3.5}, tier{2, 1}
	busyFragments, idleFragments = tier{8, 3.5}, tier{4, 3.5}
	// A query pays much more for a segment than for a fragment.
	busySegments, idleSegments = tier{10, 3.5}, tier{2, 1.8}
)

// pick returns the longest run of the smallest items that is due and costs at most limit.
func pick[T any](items []T, rule tier, size, cost func(T) int64, limit int64) (picked []T) {
	items = slices.Clone(items)
	slices.SortStableFunc(items, func(a, b T) int { return cmp.Compare(size(a), size(b)) })
	var total, costs int64
	for i, item := range items {
		if total, costs = total+size(item), costs+cost(item); costs > limit {
			break
		}
		if i+1 >= rule.count && float64(total) >= rule.growth*float64(size(item)) {
			picked = items[:i+1]
		}
	}
	return picked
}

// Plan returns the first steps that lead to a tidy table, each for the table that the one before leaves.
func Plan(t Table) (steps []Step) {
	const mostSteps = 16
	for step, due := Next(t); due && len(steps) < mostSteps; step, due = Next(t) {
		steps, t = append(steps, step), t.After(step)
	}
	return steps
}

// Next returns the most urgent step. Fragments come first, so that no row is indexed just before it moves.
func Next(t Table) (Step, bool) {
	p := planner{Table: t}
	for _, index := range t.Indexes {
		covered := map[uint64]bool{}
		for _, s := range index.Segments {
			for _, id := range s.Fragments {
				covered[id] = true
			}
		}
		p.indexes = append(p.indexes, coverage{index, covered})
	}
	if step, due := p.compaction(); due {
		return step, true
	}
	// The index that lacks the most goes first, or on a busy table the last might never have its turn.
	var first Step
	mostRows := int64(-1)
	for _, index := range p.indexes {
		if step, due := p.indexStep(index); due && p.fits(step.Bytes) && p.rowsIn(step.Updates[0].Add) > mostRows {
			first, mostRows = step, p.rowsIn(step.Updates[0].Add)
		}
	}
	return first, mostRows >= 0
}

type planner struct {
	Table
	indexes []coverage
}

type coverage struct {
	Index
	covers map[uint64]bool
}

// needsBuild reports whether the index has nothing to extend. A vector index that covers
// no row has learnt from values that are all gone.
func (i coverage) needsBuild() bool {
	return i.Segments == nil || i.LeastRows > 0 && len(i.covers) == 0
}

func (p planner) fits(bytes int64) bool { return p.MostBytes == 0 || bytes <= p.MostBytes }

func (p planner) limit(most int64) int64 {
	if p.MostBytes > 0 {
		return min(most, p.MostBytes/2) // the other half is for indexes
	}
	return most
}

func weight(f Fragment) int64 { return max(f.liveBytes(), f.liveRows()*leastRowBytes) }

func isSmallWrite(f Fragment) bool { return !f.Merged && weight(f) < smallBytes }

// isTail reports whether a fragment is a small write that nothing has been spent on yet.
func (p planner) isTail(f Fragment) bool {
	return isSmallWrite(f) && !slices.ContainsFunc(p.indexes, func(i coverage) bool { return i.covers[f.ID] })
}

func (p planner) compaction() (Step, bool) {
	movable := slices.DeleteFunc(slices.Clone(p.Fragments), func(f Fragment) bool {
		return !p.Compact || f.Busy || f.liveRows() == 0 || slices.ContainsFunc(p.indexes, func(i coverage) bool {
			return i.Frozen && (i.covers[f.ID] || slices.ContainsFunc(i.Segments, func(s Segment) bool { return p.mayHold(s, f) }))
		})
	})
	for {
		group, reason := p.pickFragments(movable)
		if group == nil {
			return Step{}, false
		}
		step, dearest := p.rewrite(group, reason)
		var size int64
		for _, f := range group {
			size += f.Bytes + leastFragmentBytes
		}
		if p.fits(step.Bytes) && (dearest.Bytes <= 4*size || len(group) >= manyFragments) {
			return step, true
		}
		// Try again without the fragments that would have a large segment rewritten.
		dear := slices.DeleteFunc(slices.Clone(group), func(f Fragment) bool { return !p.mayHold(dearest, f) })
		if len(dear) == 0 {
			dear = group[len(group)-1:]
		}
		movable = slices.DeleteFunc(movable, func(f Fragment) bool { return slices.Contains(dear, f) })
	}
}

func (p planner) pickFragments(movable []Fragment) ([]Fragment, string) {
	size := func(f Fragment) int64 { return max(weight(f), leastFragmentBytes) }
	small := slices.DeleteFunc(slices.Clone(movable), func(f Fragment) bool { return weight(f) >= targetBytes/4 })
	tail := slices.DeleteFunc(slices.Clone(small), func(f Fragment) bool { return !p.isTail(f) })
	rule, tailRule := busyFragments, busyTail
	if p.Idle {
		rule = idleFragments
	} else {
		// The tail has its own count, or it would never be reached.
		small = slices.DeleteFunc(small, p.isTail)
	}
	if (p.Idle || p.Overdue) && slices.ContainsFunc(p.indexes, func(i coverage) bool { return i.Kept }) {
		tailRule = idleTail
	}
	group := pick(small, rule, size, weight, p.limit(targetBytes))
	if ofTail := pick(tail, tailRule, size, weight, p.limit(targetBytes)); len(ofTail) > len(group) {
		group = ofTail
	}
	if group != nil {
		return group, fmt.Sprintf("%d small fragments can be merged", len(group))
	}
	for _, f := range movable {
		if f.Deleted > f.liveRows() && f.Bytes-f.liveBytes() >= leastFragmentBytes {
			return []Fragment{f}, fmt.Sprintf("%s of a fragment's %s are deleted", display.Grouped(f.Deleted), display.Count(f.Rows, "row"))
		}
	}
	return nil, ""
}

// rewrite also returns the largest segment that the step is forced to replace.
func (p planner) rewrite(group []Fragment, reason string) (step Step, dearest Segment) {
	step.Reason = reason
	for _, f := range group {
		step.Rewrite, step.Bytes = append(step.Rewrite, f.ID), step.Bytes+f.liveBytes()
	}
	slices.Sort(step.Rewrite)
	for _, index := range p.indexes {
		// An index must get back the rows that it had, and lose its entries for addresses that are about to go.
		must := slices.ContainsFunc(group, func(f Fragment) bool { return index.covers[f.ID] })
		must = must || !p.StableRowIDs && slices.ContainsFunc(index.Segments, func(s Segment) bool { return p.mayHold(s, group...) })
		isFilled := !slices.ContainsFunc(group, func(f Fragment) bool { return index.Unfilled[f.ID] })
		if index.needsBuild() || index.Frozen || !must && (!index.Kept || !isFilled || p.Contended) {
			continue
		}
		update, bytes, forced := p.extension(index, group, step.Rewrite)
		if step.Updates, step.Bytes = append(step.Updates, update), step.Bytes+bytes; forced.Bytes > dearest.Bytes {
			dearest = forced
		}
	}
	return step, dearest
}

// mayHold reports whether a segment may have entries that would be stale beside a new
// segment for these fragments. Lance would return both, so the old one must be merged.
func (p planner) mayHold(s Segment, fragments ...Fragment) bool {
	return slices.ContainsFunc(fragments, func(f Fragment) bool {
		return has(s.Saw, f.ID) || p.StableRowIDs && f.FirstRowID < s.NextRowID
	})
}

// extension plans a segment for the given fragments, of which those in moved become one. It
// returns about how many bytes that writes, and the largest segment that it is forced to merge.
func (p planner) extension(index coverage, fragments []Fragment, moved []uint64) (u Update, bytes int64, forced Segment) {
	u = Update{Index: index.Name, Action: Extend}
	type part struct {
		id   string
		rows int64
	}
	var added part
	for _, f := range fragments {
		if added.rows += f.liveRows(); moved == nil {
			u.Add = append(u.Add, f.ID)
		}
	}
	cost := func(s part) int64 { return s.rows * index.bytesPerRow() }
	var parts []part
	for _, s := range index.Segments {
		left := part{s.ID, p.rowsIn(slices.DeleteFunc(slices.Clone(s.Fragments), func(id uint64) bool { return has(moved, id) }))}
		isForced := p.mayHold(s, fragments...)
		isWasteful := added.rows > 0 && 3*left.rows < 2*s.Rows && cost(added)+cost(left) <= p.limit(mostSegmentBytes)
		switch {
		case left.rows == 0: // any update drops it
		case isForced || isWasteful:
			if isForced && cost(left) > forced.Bytes {
				forced, forced.Bytes = s, cost(left)
			}
			u.Merge, added.rows = append(u.Merge, s.ID), added.rows+left.rows
		default:
			parts = append(parts, left)
		}
	}
	rule := busySegments
	if p.Idle {
		rule = idleSegments
	}
	if added.rows > 0 {
		parts = append(parts, added)
	}
	picked := pick(parts, rule, func(s part) int64 { return max(s.rows, leastSegmentRows) }, cost, p.limit(mostSegmentBytes))
	if !index.Kept || added.rows > 0 && !slices.Contains(picked, added) {
		picked = nil
	}
	for _, s := range picked {
		if s.id != "" {
			u.Merge, added.rows = append(u.Merge, s.id), added.rows+s.rows
		}
	}
	return u, cost(added), forced
}

func (p planner) indexStep(index coverage) (Step, bool) {
	if !index.Kept || index.Frozen {
		return Step{}, false
	}
	if step, due := p.rebuild(index); due && p.fits(step.Bytes) || index.needsBuild() {
		return step, due
	}
	missing := slices.DeleteFunc(slices.Clone(p.Fragments), func(f Fragment) bool {
		return index.covers[f.ID] || index.Unfilled[f.ID] || f.liveRows() == 0
	})
	isHurried := p.Idle || p.Overdue || !p.Compact && len(missing) >= busyTail.count
	missing = slices.DeleteFunc(missing, func(f Fragment) bool { return !isHurried && isSmallWrite(f) })
	for {
		update, bytes, forced := p.extension(index, missing, nil)
		rows := p.rowsIn(update.Add)
		isDear := p.Allowance > 0 && forced.Bytes > max(p.Allowance, 4*rows*index.bytesPerRow())
		step := Step{Updates: []Update{update}, Bytes: bytes}
		switch {
		case forced.Bytes > 0 && (isDear || !p.fits(bytes)):
			missing = slices.DeleteFunc(missing, func(f Fragment) bool { return p.mayHold(forced, f) })
			continue
		case len(missing) > 1 && !p.fits(bytes):
			missing = missing[len(missing)/2:]
			continue
		case rows > 0:
			step.Reason = "it lacks " + display.Count(rows, "row")
		case len(update.Merge) > 1:
			step.Reason = fmt.Sprintf("%d small segments can be merged", len(update.Merge))
		}
		return step, step.Reason != ""
	}
}

func (p planner) rebuild(index coverage) (step Step, due bool) {
	update := Update{Index: index.Name, Action: Retrain}
	for _, f := range p.Fragments {
		if !index.Unfilled[f.ID] && f.liveRows() > 0 {
			update.Add = append(update.Add, f.ID)
		} else if index.Unfilled[f.ID] && (index.covers[f.ID] || index.Outdated && !p.isTail(f)) {
			return step, false // it would lose rows, or be trained on a part of the new values
		}
	}
	rows := p.rowsIn(update.Add)
	hasGrown := rows >= outgrown*index.Trained
	switch {
	case rows < max(index.LeastRows, 1):
	case index.Segments == nil:
		update.Action, step.Reason = Create, "it is declared, and does not exist yet"
	case index.Outdated:
		step.Reason = "its column's function has a new version"
	case index.needsBuild():
		step.Reason = "all the rows that it was trained on have changed"
	case hasGrown && index.Capacity > 0 && rows >= outgrown*index.Capacity:
		step.Reason = fmt.Sprintf("its partitions are meant for %s, and the table has %s", display.Count(index.Capacity, "row"), display.Grouped(rows))
	case hasGrown && index.Trained > 0 && index.Trained < fullSample:
		step.Reason = fmt.Sprintf("it was trained on %s, and the table has %s", display.Count(index.Trained, "row"), display.Grouped(rows))
	}
	for _, s := range index.Segments {
		update.Merge = append(update.Merge, s.ID)
	}
	update.Add = slices.DeleteFunc(update.Add, func(id uint64) bool { return index.covers[id] })
	step.Updates, step.Bytes = []Update{update}, rows*index.bytesPerRow()
	return step, step.Reason != ""
}
