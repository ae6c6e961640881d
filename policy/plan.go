package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/state"
)

// Facts are all that a plan depends on.
type Facts struct {
	Table    string // its location
	URL      string // as its signatures spell it
	Snapshot *lance.Snapshot
	Columns  computed.Columns
	Stamps   map[int32]computed.SignatureSet // by field id
	Cache    state.Cache
	Rules    Rules
	// Only limits the plan to these columns and the computed ones they read.
	Only []string
	// Blocked are the columns, by field id, that this pass has given up on.
	Blocked map[int32]error
	// BlockedIndexes are the zone maps, by name, that it has given up on.
	BlockedIndexes  map[string]error
	LastIndexCommit time.Time
	// OutdatedIndexes are the vector indexes, by name, that were trained on an earlier version of a function.
	OutdatedIndexes map[string]OutdatedIndex
	// Now decides whether a column's schedule, or the next index commit, is due. If it is zero, both are.
	Now time.Time
	// CheckAll plans to compute every row, regardless of the cache and the rules.
	CheckAll bool
	// RetryFailed retries the failed rows of functions, in the fragments that are checked.
	RetryFailed bool
	// Memo, if set, spares work on the fragments that the last plan has seen.
	// The plan then lists as Settled only those in which some row stands out.
	Memo *state.Memo
}

// Plan is what to do for one version of a table, and why nothing else is.
type Plan struct {
	Columns []ColumnPlan // inputs first
	Tasks   []Task
	Indexes []IndexPlan
}

// ColumnPlan accounts for every fragment of a column that is not blocked.
type ColumnPlan struct {
	Column *computed.Column
	// Follows is true under the recompute contract.
	Follows bool
	Blocked error
	// RowsBehind are the live rows that nobody has settled, of a column that this pass has given up.
	RowsBehind int64
	// NextRun is set if the column is waiting for its schedule.
	NextRun   time.Time
	Settled   []Settled
	Unsettled []Unsettled
	// Unsigned are those of Settled whose signatures are yet to be recorded.
	Unsigned []Settled
}

// Settled is a fragment that needs nothing, though rows in it may have failed.
type Settled struct {
	Fragment uint64
	state.Entry
}

// Unsettled is a fragment that needs to be checked.
type Unsettled struct {
	Fragment uint64
	Rows     int64 // live ones
	Reason   string
	// Deferred means that no task covers it yet.
	Deferred bool
}

// Task is the work on one fragment: one scan, and at most one new file.
type Task struct {
	Table    string `json:"table"`
	Version  uint64 `json:"version"`
	Fragment uint64 `json:"fragment"`
	Steps    []Step `json:"steps"` // inputs first
	// Unusable are the failed rows of computed inputs that have no step.
	Unusable map[int32]state.Rows `json:"unusable,omitempty"`
	// Unfilled are their rows that no function was called for.
	Unfilled map[int32]state.Rows `json:"unfilled,omitempty"`
	// Sample, if set, limits a task that stores nothing to some rows, given by
	// their ascending rank among the live ones.
	Sample []uint32 `json:"sample,omitempty"`
}

// Step is one column of a task. Rows without a value are always computed.
type Step struct {
	Field int32 `json:"field"`
	// Follows also computes the rows in which an earlier step changes an input.
	Follows bool `json:"follows,omitempty"`
	// Recomputes computes every live row.
	Recomputes bool `json:"recomputes,omitempty"`
	// Stops abandons the column at its first failed row.
	Stops bool `json:"stops,omitempty"`
	// Retries calls a function again for the rows on which it has failed.
	Retries bool `json:"retries,omitempty"`
}

// progress is where a column stands in a fragment once it is planned.
type progress byte

const (
	settled progress = iota
	stepped
	deferred
)

type planner struct {
	Facts
	memos    map[*computed.Column]*state.ColumnMemo
	tasks    []Task                          // by fragment position
	progress map[*computed.Column][]progress // absent for a blocked column

	// These are of the column whose fragments are being planned.
	memo       *state.ColumnMemo
	signatures computed.SignatureSet
}

// Decide plans a pass. It is pure: no I/O, no clock, and facts other than the Memo stay as they are.
func Decide(facts Facts) Plan {
	fragments := facts.Snapshot.Fragments()
	memos := cmp.Or(facts.Memo, &state.Memo{}).Recall(facts.Columns, facts.Snapshot, facts.URL)
	p := planner{Facts: facts, memos: memos, tasks: make([]Task, len(fragments)), progress: map[*computed.Column][]progress{}}
	for i, f := range fragments {
		p.tasks[i] = Task{Table: facts.Table, Version: facts.Snapshot.Version(), Fragment: f.GetId()}
	}
	var plan Plan
	for _, c := range selected(facts.Columns, facts.Only) {
		column := p.planColumn(c)
		if column.Blocked != nil && c.Blocked == nil {
			column.RowsBehind = p.rowsBehind(c)
		}
		plan.Columns = append(plan.Columns, column)
	}
	plan.Indexes = p.planIndexes(plan.Columns)
	plan.Tasks = slices.DeleteFunc(p.tasks, func(t Task) bool { return t.Steps == nil })
	if slices.ContainsFunc(plan.Columns, func(c ColumnPlan) bool { return c.Column.Declaration != nil && c.Unsettled != nil }) {
		// Fresh appends are small, and should not queue behind a backlog of hours.
		rows := func(t Task) uint64 { return facts.Snapshot.Fragment(t.Fragment).GetPhysicalRows() }
		slices.SortStableFunc(plan.Tasks, func(a, b Task) int { return cmp.Compare(rows(a), rows(b)) })
	}
	return plan
}

func selected(columns computed.Columns, only []string) computed.Columns {
	if len(only) == 0 {
		return columns
	}
	wanted := map[*computed.Column]bool{}
	var want func(c *computed.Column)
	want = func(c *computed.Column) {
		if !wanted[c] {
			wanted[c] = true
			for _, upstream := range c.Upstream {
				want(upstream)
			}
		}
	}
	for _, c := range columns {
		if slices.Contains(only, c.Name()) {
			want(c)
		}
	}
	return slices.DeleteFunc(slices.Clone(columns), func(c *computed.Column) bool { return !wanted[c] })
}

// ErrStopped is why a column with a failed row is blocked under on_error: stop.
var ErrStopped = errors.New("a row failed, and on_error is stop; mend or delete the row, or set on_error: skip")

func (p *planner) planColumn(c *computed.Column) ColumnPlan {
	rules := p.Rules.Column(c.Name())
	plan := ColumnPlan{Column: c, Follows: rules.Follows(c), Blocked: c.Blocked}
	rules.stops = rules.stops && !p.CheckAll
	for _, upstream := range c.Upstream {
		if _, planned := p.progress[upstream]; !planned && plan.Blocked == nil {
			plan.Blocked = computed.InputBlocked(upstream)
		}
	}
	if plan.Blocked != nil {
		return plan
	}
	if plan.Blocked = p.Blocked[c.Field.ID]; plan.Blocked != nil || rules.stops {
		if plan.Settled = p.failures(c); plan.Blocked == nil && plan.Settled != nil {
			plan.Blocked = ErrStopped
		}
		if plan.Blocked != nil {
			return plan
		}
	}
	if next := rules.NextRun(p.Cache.Columns[c.Field.ID].LastRun); !p.Now.IsZero() && next.After(p.Now) {
		plan.NextRun = next
	}
	outcomes := make([]progress, len(p.tasks))
	p.progress[c], p.memo, p.signatures = outcomes, p.memos[c], p.Stamps[c.Field.ID]
	if p.Memo != nil {
		p.memo.Prefetch(&p.Cache, p.Memo.Workers, len(p.signatures.Signatures) > 0)
	}
	for at := range p.tasks {
		outcomes[at] = p.planFragment(&plan, at, rules.stops)
	}
	return plan
}

// entry returns the cache's entry for the fragment at a position, if it is still valid.
func (p *planner) entry(c *computed.Column, at int) (state.Entry, bool) {
	return p.memos[c].Entry(&p.Cache, at)
}

func (p *planner) rowsBehind(c *computed.Column) (rows int64) {
	for at, f := range p.Snapshot.Fragments() {
		if entry, ok := p.entry(c, at); !ok || entry.Partial || entry.Stopped {
			rows += lance.LiveRows(f)
		}
	}
	return rows
}

func (p *planner) failures(c *computed.Column) (found []Settled) {
	for at, f := range p.Snapshot.Fragments() {
		entry, ok := p.entry(c, at)
		// Filling the column's inputs has changed its input digest since this pass stopped there.
		ok = ok || entry.Stopped && errors.Is(p.Blocked[c.Field.ID], ErrStopped)
		if ok && !entry.Failed.IsZero() {
			found = append(found, Settled{f.GetId(), entry})
		}
	}
	return found
}

func (p *planner) planFragment(plan *ColumnPlan, at int, stops bool) progress {
	c, f := plan.Column, p.Snapshot.Fragments()[at]
	entry, known := p.memo.Entry(&p.Cache, at)
	// A function column has fingerprints in place of signatures.
	isFunction := c.Declaration != nil
	signed := plan.Follows && !isFunction
	known = known && !entry.Stopped && (entry.Followed || !signed)

	step := Step{Field: c.Field.ID, Follows: plan.Follows, Stops: stops, Retries: isFunction && p.RetryFailed}
	var reason string
	unsigned := false
	if signed {
		reason, unsigned = p.checkSignature(at, &entry, known)
		step.Recomputes = reason != ""
	}
	switch {
	case p.CheckAll:
		reason, step.Recomputes = "every row is checked", true
	case !known && !c.HasFile(f):
		reason = "its rows have no values yet"
	case known && entry.Partial:
		reason = "it is filled in part"
	case !known && isFunction && plan.Follows:
		reason = "its fingerprints have not been compared with its inputs"
	case !known && reason == "":
		reason = "it has not been checked for rows without a value"
	}
	outcome := stepped
	for _, upstream := range c.Upstream {
		switch p.progress[upstream][at] {
		case deferred:
			reason, outcome = fmt.Sprintf("it waits for its input %q", upstream.Name()), deferred
		case stepped:
			if reason == "" {
				reason = fmt.Sprintf("its input %q may change", upstream.Name())
			}
		case settled:
		}
	}
	if reason == "" {
		if p.Memo == nil || !entry.IsPlain() {
			plan.Settled = append(plan.Settled, Settled{f.GetId(), entry})
		}
		if unsigned {
			plan.Unsigned = append(plan.Unsigned, Settled{f.GetId(), entry})
		}
		return settled
	}
	p.memo.Forget(at)
	if !plan.NextRun.IsZero() {
		reason, outcome = "it waits for its schedule, next at "+plan.NextRun.Format(time.RFC3339), deferred
	} else if c.Next != nil { // the config no longer has the function of its present values
		reason, outcome = "it waits for the switch to version "+c.Next.Version, deferred
	}
	plan.Unsettled = append(plan.Unsettled, Unsettled{f.GetId(), lance.LiveRows(f), reason, outcome == deferred})
	if outcome == stepped {
		p.addStep(c, at, step)
	}
	return outcome
}

// checkSignature says why the fragment's stored values cannot be trusted, or else whether only their signature is missing.
func (p *planner) checkSignature(at int, entry *state.Entry, known bool) (whyRecompute string, unsigned bool) {
	set := &p.signatures
	signature, signed := set.Signatures[uint32(p.tasks[at].Fragment)]
	switch {
	case !signed && known:
		return "", !entry.Empty || len(set.Signatures) > 0 // a column without values is not worth a commit
	case !signed:
		return "its values are not signed", false
	case signature == p.memo.Signature(at):
		// A signature covers only the inputs. A LanceDB refresh that read older inputs can
		// still commit after it, if we wrote no file to conflict with.
		if entry.Basis != "" && entry.Basis != p.memo.Digest(at) {
			return "someone else has changed it since we checked it", false
		}
		return "", false
	case known:
		// If someone has signed since our check, that was under another URL. If we signed
		// again, the two of us could alternate for ever.
		return "", set.RecordedAt < entry.Version
	default:
		return "its inputs have changed since it was signed", false
	}
}

func (p *planner) addStep(c *computed.Column, at int, step Step) {
	task := &p.tasks[at]
	task.Steps = append(task.Steps, step)
	for _, upstream := range c.Upstream {
		if p.progress[upstream][at] != settled {
			continue
		}
		entry, _ := p.entry(upstream, at)
		noteRows(&task.Unusable, upstream, entry.Unusable())
		noteRows(&task.Unfilled, upstream, entry.Unfilled)
	}
}

func noteRows(in *map[int32]state.Rows, c *computed.Column, rows state.Rows) {
	if rows.IsZero() {
		return
	}
	if *in == nil {
		*in = map[int32]state.Rows{}
	}
	(*in)[c.Field.ID] = rows
}
