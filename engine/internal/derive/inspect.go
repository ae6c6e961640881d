package derive

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/engine/internal/fill"
	"lancekeeper/engine/internal/job"
	"lancekeeper/engine/internal/report"
	"lancekeeper/engine/internal/rows"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/schema"
)

// Inspect implements job.Job.
func (j *Job) Inspect(ctx context.Context, planner job.Planner) (result job.Result, err error) {
	const mostAttempts = 8
	for attempt := 1; ; attempt++ {
		plan, err := planner.Plan(ctx)
		if err != nil {
			return result, err
		}
		version := plan.Snapshot
		if j.pass.Rules.Derive != nil { // the plan may have columns that the table lacks
			if version, err = j.head(ctx); err != nil {
				return result, err
			}
		}
		d, isDerived, err := j.definitionIn(version)
		if !isDerived {
			return result, nil
		}
		if err == nil && j.pass.Mode == job.Await {
			result, err = j.await(ctx, version, d)
			planner.Invalidate()
		} else if err == nil {
			err = j.inspect(ctx, version, d)
		}
		if !isSuperseded(err) || attempt == mostAttempts {
			return result, j.conclude(version, err)
		}
		planner.Invalidate()
	}
}

func (j *Job) inspect(ctx context.Context, version *lance.Snapshot, d definition) error {
	p := j.pass
	b, change, err := j.check(ctx, version, d)
	if err != nil {
		return err
	}
	l, _ := layoutOf(version)
	isBehind := j.estimate(version, b)
	if change != nil {
		if p.Mode == job.Verify {
			j.report.RowsDiffering = j.report.RowsPending
		}
		return nil
	}
	limited := ctx
	if p.Mode == job.Count {
		// Without a memo, the comparison would read both tables whole.
		if !isBehind && l.progress.Failed == 0 && j.load(b, l.stored, true).Source == nil {
			return nil
		}
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, fill.CountPatience)
		defer cancel()
	}
	c, after, err := j.compare(limited, b, l)
	if err != nil && limited.Err() != nil {
		return j.describeBacklog(ctx, b, l)
	} else if err != nil {
		return err
	}
	defer c.close()
	switch p.Mode {
	case job.Verify:
		err = j.verifyCalls(ctx, c)
		j.report.Verification, j.report.RowsPending = c.verified, 0
		return err
	case job.List:
		return j.listFailures(ctx, c, after)
	}
	return j.describeBacklog(ctx, b, l)
}

// describeBacklog finds the lag, and the speed of a process that is at work. It
// returns the outage that keeps pending rows waiting, if the state knows of one.
func (j *Job) describeBacklog(ctx context.Context, b *binding, l layout) error {
	r := &j.report
	if r.RowsPending == 0 {
		return ctx.Err()
	}
	since := b.version
	if next := l.progress.Through.Version + 1; next < since.Version() {
		if oldest, err := b.Table.Earlier(ctx, since, next); err == nil {
			since = oldest
		}
	}
	r.LagSeconds = max(time.Since(since.Time()), 0).Round(time.Millisecond).Seconds()
	if speed := j.folder().Workspace().RowsPerSecond(); speed > 0 {
		r.RowsPerSecond, r.SecondsLeft = math.Ceil(speed*100)/100, math.Ceil(float64(r.RowsPending)/speed)
	} else if outage := job.OutageOf(j.function, j.load(b, l.stored, false).Function.Outage); outage.Reason != "" {
		return fault.Refusedf("%s", outage.Reason)
	}
	return ctx.Err()
}

// noteDifference counts a key for verify. It names a row of the source, if the key has one.
func (c *comparison) noteDifference(sources, runs []record, how string) {
	if c.pass.Mode != job.Verify {
		return
	}
	named := slices.Concat(sources, runs)[0]
	if len(sources) == 0 {
		how += " (this address is in the derived table)"
	}
	c.verified.Add(report.Verification{RowsChecked: 1, RowsDiffering: 1, Differences: []report.Row{report.RowAt(named.fragment(), named.offset(), how)}})
}

func (c *comparison) verifyCurrent(row record, runs []record) error {
	if c.verified.RowsChecked++; c.pass.Mode == job.Verify && c.pass.CallFunctions && c.source.hasFunction() {
		return c.queue(row, toCall, runs)
	}
	return nil
}

// verifyCalls calls the function for the rows that are current by their fingerprints.
func (j *Job) verifyCalls(ctx context.Context, c *comparison) error {
	if !j.pass.CallFunctions || !c.source.hasFunction() {
		return nil
	}
	if j.function == nil {
		return errNoConfig
	}
	b, l := c.source, c.derived
	d := &deriver{comparison: c, caller: j.functions.NewCaller(j.pass, b.Table, b.version, b.function, j.function, "", 0), work: &report.Work{}}
	d.deliver = func(_ context.Context, b *batch) error {
		var old []hash
		if b.old != nil {
			old = hashRows(contentOf(l, b.old), b.old[0].Len())
		}
		fresh := hashRows(b.made[:len(b.made)-1], b.rows())
		for _, o := range b.outcomes {
			sum := sumOf(fresh[o.start:o.end])
			for _, row := range b.oldRowsOf[o.index] {
				sum -= old[row].Lo
			}
			if sum != 0 || o.failure != nil {
				c.verified.RowsChecked-- // it was counted with its fingerprint
				c.noteDifference([]record{o.record}, nil, "the function now gives other rows for it")
			}
		}
		return nil
	}
	if err := d.run(ctx); err != nil || d.outage == nil {
		return err
	}
	return fault.Refusedf("%v", d.outage)
}

// listFailures lists rows of the source. A selected column may be of either table, and is null in the other's rows.
func (j *Job) listFailures(ctx context.Context, c *comparison, m *memo) error {
	p, b := j.pass, c.source
	selected, list := p.Select, p.Failed
	var fields []*schema.Field
	for _, name := range selected {
		if field := b.version.Field(name); field != nil {
			fields = append(fields, field)
		} else if c.derived.version.Field(name) == nil {
			return fmt.Errorf("%w: neither the table nor its source has a top-level column %q", fill.ErrSelect, name)
		}
	}
	// The fill job lists the table's own rows next, and knows nothing of the source.
	p.Select = slices.DeleteFunc(slices.Clone(selected), func(name string) bool { return c.derived.version.Field(name) == nil })
	p.Failed = func(row report.FailedRow) error {
		for _, name := range selected {
			if row.Values[name] == nil {
				row.Values[name] = json.RawMessage("null")
			}
		}
		return list(row)
	}
	for _, f := range b.version.Fragments() {
		s := m.Source[f.GetId()]
		err := gather(ctx, b.Table, f, s.Failed.Bitmap(), fields, false, c.budget(), func(offsets []uint32, columns []arrow.Array) error {
			for i, offset := range offsets {
				row := report.FailedRow{
					Table: b.sourceOf(p.Location), Column: Name, Address: lance.RowAddress(f.GetId(), offset),
					Error: s.Failures[offset], Values: map[string]json.RawMessage{},
				}
				for at, field := range fields {
					row.Values[field.Name] = rows.JSON(field, columns[at], i)
				}
				if err := p.Failed(row); err != nil {
					return err
				}
			}
			return nil
		})
		if isSuperseded(err) { // starting again would list rows twice
			return errors.New("a cleanup removed the version that was being listed; try again")
		} else if err != nil {
			return err
		}
	}
	return nil
}
