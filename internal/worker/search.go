package worker

import (
	"context"
	"time"

	"lancekeeper/internal/wait"
)

// How often a row must fail on its own, each time followed by a value for another row.
// If 30% of calls fail at random, a healthy row fails 8 times running once in 15,000,
// and such a function is nearly always found out first. 20 times is once in 3e10.
const (
	steadyFailures = 8
	flakyFailures  = 20
)

// search finds the bad rows of a batch that has failed.
type search struct {
	*run
	patience patience // with an outage
	streak   int      // of failed calls in the bisection
	probed   bool
	gaveNull bool // for a probe row
}

// suspect is rows whose last call has failed.
type suspect struct {
	span
	last     outcome
	failures int // after which the function worked on another row
}

func (r *run) findBadRows(ctx context.Context, batch suspect) error {
	n := &search{run: r, patience: r.pace.patience(r.spec.Retries)}
	if failing, err := n.outlastPassing(ctx, &batch); !failing || err != nil {
		return err
	}
	suspects, err := n.split(ctx, batch)
	if err != nil {
		return err
	}
	return n.confirm(ctx, suspects)
}

// outlastPassing slows down and waits, before a batch's rows get the blame. One batch does
// so at a time. The others would only add to the load, and they profit from what it learns.
func (n *search) outlastPassing(ctx context.Context, batch *suspect) (failing bool, err error) {
	if err := n.recovering.Acquire(ctx, 1); err != nil {
		return false, err
	}
	defer n.recovering.Release(1)
	slowerTries, gap := 3, n.pace.currentGap()
	if batch.last.began.Before(n.gaveUp) { // this outage has been waited for
		slowerTries, n.patience.tries = 0, 0
	}
	for ; slowerTries > 0 && n.mayPass(batch.last); slowerTries-- {
		n.slowDown(batch.last)
		if batch.last, err = n.tryAgain(ctx, batch.span, batch.last); err != nil || batch.last.failure == nil {
			return false, err
		}
	}
	if failing, err = n.outlastOutage(ctx, batch); err != nil {
		n.gaveUp = time.Now()
	}
	if failing || err != nil {
		n.pace.relax(gap) // the pace was not the cause
	}
	return failing, err
}

// outlastOutage returns once the suspect has succeeded, or has failed while the function works.
func (n *search) outlastOutage(ctx context.Context, s *suspect) (failing bool, err error) {
	for s.last.failure != nil {
		if works, err := n.worksOrPause(ctx, s.last); works || err != nil {
			return true, err
		}
		if s.last, err = n.tryAgain(ctx, s.span, s.last); err != nil {
			return false, err
		}
	}
	return false, nil
}

// worksOrPause probes the function after a failure. If that fails too, it pauses, or gives up.
func (n *search) worksOrPause(ctx context.Context, failed outcome) (bool, error) {
	n.streak = 0
	misfit := failed.values != nil // which waiting does not cure
	if works, err := n.probe(ctx, misfit || !n.patience.left()); works || err != nil {
		return works, err
	}
	switch {
	case misfit && !n.mayPass(failed):
		return false, unusablef("gives no result that fits on any row tried: %v", failed.failure)
	case n.patience.spend():
	case n.gaveNull:
		return false, unusablef("fails or returns null on every row tried, so its bad rows cannot be told from an outage: %v", failed.failure)
	default:
		return false, unusablef("fails on every row tried: %v", failed.failure)
	}
	pause := min(time.Second<<min(n.patience.spent-1, 6), time.Minute)
	n.log.Warn("every call fails; trying again", "in", pause.String(), "error", failed.failure)
	return false, wait.Sleep(ctx, pause)
}

// split halves rows that have failed together, until each failure is known to be a certain row's.
func (n *search) split(ctx context.Context, s suspect) (suspects []suspect, err error) {
	const longestStreak = 16 // before we ask whether an outage has begun
	if s.end-s.start == 1 || s.last.values != nil {
		return []suspect{s}, nil
	}
	middle := (s.start + s.end) / 2
	for _, rows := range []span{{s.start, middle}, {middle, s.end}} {
		half := suspect{span: rows}
		if half.last, err = n.try(ctx, rows, inTurn); err != nil {
			return nil, err
		}
		if n.streak++; n.streak >= longestStreak {
			if _, err := n.outlastOutage(ctx, &half); err != nil {
				return nil, err
			}
		}
		if half.last.failure == nil {
			n.streak = 0
			continue
		}
		found, err := n.split(ctx, half)
		if err != nil {
			return nil, err
		}
		suspects = append(suspects, found...)
	}
	return suspects, nil
}

// confirm tries the suspects in rounds, until each has succeeded or has failed often enough.
// Rounds differ in length, or a service that passes every nth call could pass only the probes.
func (n *search) confirm(ctx context.Context, suspects []suspect) error {
	for round, tries := 0, 1; len(suspects) > 0; round++ {
		works, err := n.worksOrPause(ctx, suspects[0].last)
		if err != nil {
			return err
		}
		if works {
			suspects, tries = n.convict(suspects, tries), 1+round%3
		} else {
			tries = 1
		}
		for range tries {
			if suspects, err = n.stillFailing(ctx, suspects); err != nil {
				return err
			}
		}
	}
	return nil
}

// convict counts more failures against each suspect, and returns those that are still in doubt.
func (n *search) convict(suspects []suspect, failures int) (rest []suspect) {
	for _, s := range suspects {
		if s.failures += failures; s.failures >= flakyFailures || s.failures >= steadyFailures && !n.mayPass(s.last) {
			n.deliver(s.span, s.last)
		} else {
			rest = append(rest, s)
		}
	}
	return rest
}

func (n *search) stillFailing(ctx context.Context, suspects []suspect) (rest []suspect, err error) {
	for _, s := range suspects {
		got, err := n.tryAgain(ctx, s.span, s.last)
		switch {
		case err != nil:
			return nil, err
		case got.failure == nil:
			continue
		case got.values != nil || s.end-s.start == 1: // or else it blames no row in particular
			s.last = got
		}
		rest = append(rest, s)
	}
	return rest, nil
}
