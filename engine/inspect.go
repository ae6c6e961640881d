package engine

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sort"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/state"
	"lancekeeper/policy"
)

// statusPatience is how long Status computes before it settles for upper bounds.
const statusPatience = 5 * time.Second

// Status reports what is pending and what has failed, and changes nothing. It
// does the work of a pass in memory, so it needs neither a daemon nor its cache.
func (e *Engine) Status(ctx context.Context, r Request) Report {
	return e.withPass(ctx, r, func(p *pass) error {
		p.readOnly = true
		limited, cancel := context.WithTimeout(ctx, statusPatience)
		defer cancel()
		if err := p.inspect(ctx, limited, 0); err != nil {
			return err
		}
		return p.findLag(ctx)
	})
}

// Verify computes every column anew and names the rows whose stored value
// differs, whatever the contract, or that a zone map gets wrong. It changes nothing. If sample is above 0, it
// looks at that many rows, picked at random.
func (e *Engine) Verify(ctx context.Context, r Request, sample int64) Report {
	return e.withPass(ctx, r, func(p *pass) error {
		p.readOnly, p.verifies = true, true
		if err := p.inspect(ctx, ctx, sample); err != nil {
			return err
		}
		return p.verifyZoneMaps(ctx, sample)
	})
}

// inspect runs the plan's tasks until they are done or limited ends, and keeps
// their results for the report alone: nothing was stored, so nothing is settled.
func (p *pass) inspect(ctx, limited context.Context, sample int64) error {
	const mostRestarts = 8
	for restarts := 0; ; {
		if err := p.replan(ctx); err != nil {
			return err
		}
		p.inspected, p.report.Unfinished = map[state.Key]stagedColumn{}, false
		p.startFunctions()
		tasks := p.startTasks(limited, sampled(p.snapshot, p.plan.Tasks, sample))
		for result := range tasks.results {
			if result == nil {
				p.report.Unfinished = true
				continue
			}
			for _, c := range result.columns {
				p.inspected[state.Key{Field: c.field, Fragment: result.fragment}] = c
			}
		}
		tasks.stop()
		failure, gaveUp := errors.AsType[*columnError](tasks.err)
		switch {
		case gaveUp:
			p.block(failure)
		case p.report.Unfinished && tasks.err == nil && restarts < mostRestarts:
			restarts++
		case limited.Err() != nil:
			return ctx.Err()
		default:
			return tasks.err
		}
	}
}

// sampled limits the tasks to n of their live rows, each as likely as any other.
func sampled(s *lance.Snapshot, tasks []policy.Task, n int64) []policy.Task {
	var total int64
	for _, task := range tasks {
		total += lance.LiveRows(s.Fragment(task.Fragment))
	}
	if n <= 0 || n >= total {
		return tasks
	}
	picked := roaring64.New()
	for bound := total - n; bound < total; bound++ { // Floyd's algorithm
		if !picked.CheckedAdd(rand.Uint64N(uint64(bound) + 1)) {
			picked.Add(uint64(bound))
		}
	}
	var kept []policy.Task
	var first uint64
	ranks := picked.Iterator()
	for _, task := range tasks {
		end := first + uint64(lance.LiveRows(s.Fragment(task.Fragment)))
		for ranks.HasNext() && ranks.PeekNext() < end {
			task.Sample = append(task.Sample, uint32(ranks.Next()-first))
		}
		if first = end; task.Sample != nil {
			kept = append(kept, task)
		}
	}
	return kept
}

// findLag finds, for each column, the oldest commit whose rows are still pending:
// the first version in which a pending fragment already was as it is now.
func (p *pass) findLag(ctx context.Context) error {
	p.pendingSince = map[int32]time.Time{}
	var versions []uint64
	for _, plan := range p.plan.Columns {
		field := plan.Column.Field.ID
		pending := map[uint64]computed.InputDigest{}
		for _, u := range plan.Unsettled {
			if seen, ok := p.inspected[state.Key{Field: field, Fragment: u.Fragment}]; !ok || seen.changed > 0 {
				pending[u.Fragment] = plan.Column.Basis(p.snapshot.Fragment(u.Fragment))
			}
		}
		if len(pending) == 0 {
			continue
		}
		if versions == nil {
			var err error
			if versions, err = p.table.Versions(ctx); err != nil {
				return err
			}
			versions = slices.DeleteFunc(versions, func(v uint64) bool { return v >= p.snapshot.Version() })
		}
		p.pendingSince[field] = p.snapshot.Time()
		sort.Search(len(versions), func(i int) bool {
			// A version that cleanup has just taken is as good as an older one.
			past, err := p.table.Earlier(ctx, p.snapshot, versions[i])
			found := err == nil && hasAnyBasis(past, field, pending)
			if found {
				p.pendingSince[field] = past.Time()
			}
			return found
		})
	}
	return ctx.Err()
}

func hasAnyBasis(s *lance.Snapshot, field int32, bases map[uint64]computed.InputDigest) bool {
	c := computed.Bind(s).ByID(field)
	if c == nil || c.Blocked != nil {
		return false
	}
	for id, basis := range bases {
		if f := s.Fragment(id); f != nil && c.Basis(f) == basis {
			return true
		}
	}
	return false
}
