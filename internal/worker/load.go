package worker

import "context"

// Load makes sure that a worker can start, and keeps it for the next call.
func (p *Pool) Load(ctx context.Context) error {
	if err := p.slots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.slots.Release(1)
	w, err := p.takeWorker(ctx)
	if err == nil {
		p.pushIdle(w)
	}
	return err
}
