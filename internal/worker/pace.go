package worker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"lancekeeper/internal/wait"
)

// The gap between calls widens with a failure and narrows with a success. The two
// factors balance when 46% of calls fail. So a quota costs about two calls for a
// batch, and failures that no pace cures, if they are rarer, do not slow us to a halt.
const (
	widening  = 1.6
	narrowing = 2.0 / 3
	firstGap  = 50 * time.Millisecond
	widestGap = time.Minute
)

// pace spaces the starts of a function's calls, over all its workers.
type pace struct {
	interval    time.Duration // from rate_limit
	longestHold time.Duration
	queue       chan struct{} // full while a caller waits for its start, so that callers keep their order
	overtaking  atomic.Int32  // callers that wait outside the queue

	mu        sync.Mutex
	gap       time.Duration // what failures have taught us
	lastStart time.Time
	widened   time.Time
	heldUntil time.Time
	inVain    int // widenings since the last proof
	proofs    int
}

func newPace(spec Spec) *pace {
	return &pace{interval: spec.Interval, longestHold: max(spec.Timeout, 5*time.Minute), queue: make(chan struct{}, 1)}
}

// priority says what a call waits for, besides rate_limit and a hold.
type priority int

const (
	// inTurn waits for the gap, behind all other calls.
	inTurn priority = iota
	// ahead waits for the gap only. A repeated call needs that to gain from the gap
	// that it has widened, which other calls would use and narrow again.
	ahead
	// atOnce does not wait for the gap.
	atOnce
)

// wait returns when a call may start.
func (p *pace) wait(ctx context.Context, rank priority) error {
	if rank == inTurn {
		select {
		case p.queue <- struct{}{}:
			defer func() { <-p.queue }()
		case <-ctx.Done():
			return ctx.Err()
		}
	} else {
		p.overtaking.Add(1)
		defer p.overtaking.Add(-1)
	}
	for {
		delay, err := p.tryStart(rank)
		if err != nil || delay <= 0 {
			return err
		}
		if err := wait.Sleep(ctx, delay); err != nil {
			return err
		}
	}
}

// tryStart starts a call, or else returns the time until one may start.
func (p *pace) tryStart(rank priority) (time.Duration, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	held := time.Until(p.heldUntil)
	if held > p.longestHold { // the table's other work should not wait that long
		return 0, unusablef("is told to wait until %s", p.heldUntil.UTC().Format(time.RFC3339))
	}
	spacing := p.interval
	if rank != atOnce {
		spacing = max(spacing, p.gap)
	}
	delay := max(held, time.Until(p.lastStart.Add(spacing)))
	if rank == inTurn && p.overtaking.Load() > 0 {
		delay = max(delay, spacing, time.Millisecond)
	}
	if delay <= 0 {
		p.lastStart = time.Now()
	}
	return delay, nil
}

// hold starts no call for a while.
func (p *pace) hold(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if until := time.Now().Add(d); until.After(p.heldUntil) {
		p.heldUntil = until
	}
}

// slowDown widens the gap for a failed call, and returns it. Calls that were under way together count once.
func (p *pace) slowDown(began time.Time) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !began.Before(p.widened) {
		p.gap, p.widened = min(max(time.Duration(float64(max(p.gap, p.interval))*widening), firstGap), widestGap), time.Now()
		p.inVain++
	}
	return p.gap
}

// speedUp narrows the gap for a call that succeeded, and is told whether that proves that the function works.
func (p *pace) speedUp(proves bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.gap = time.Duration(float64(p.gap) * narrowing); proves {
		p.proofs, p.inVain = p.proofs+1, 0
	}
}

func (p *pace) wideningsInVain() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.inVain
}

func (p *pace) currentGap() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.gap
}

// relax narrows the gap to at most this.
func (p *pace) relax(gap time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.gap = min(p.gap, gap)
}

// patience counts a caller's tries since any call last gave a value: under a quota,
// one worker can be turned away many times while the others get through.
type patience struct {
	pace                   *pace
	tries, spent, lastSeen int
	renewals               int
}

func (p *pace) patience(tries int) patience { return patience{pace: p, tries: tries} }

func (p *patience) left() bool {
	p.pace.mu.Lock()
	defer p.pace.mu.Unlock()
	const mostRenewals = 100 // or other tables' calls could keep a hopeless one going for ever
	if p.lastSeen != p.pace.proofs && p.renewals < mostRenewals {
		p.lastSeen, p.spent, p.renewals = p.pace.proofs, 0, p.renewals+1
	}
	return p.spent < p.tries
}

// spend reports whether there was a try left.
func (p *patience) spend() bool {
	left := p.left()
	p.spent++
	return left
}
