package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"
)

// Helper is a child process that runs code of our own, under the supervision of a
// function's worker. It answers each call with a result or an error, one at a time.
type Helper struct{ process *process }

// FatalError is a helper's answer that no call can succeed.
type FatalError string

func (e FatalError) Error() string { return string(e) }

// StartHelper runs a command line, and logs what it prints under the message says.
func StartHelper(line []string, log *slog.Logger, says string) (*Helper, error) {
	p, err := startSpeaker(Spec{Command: line}, log, says)
	if err != nil {
		return nil, err
	}
	return &Helper{p}, nil
}

// Call fails if the helper takes more than the given time or resident memory. After any error, kill it.
func (h *Helper) Call(ctx context.Context, request []byte, limit time.Duration, memory int64) ([]byte, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go h.watchMemory(ctx, memory, cancel)
	reply, err := h.process.exchange(ctx, message{kindCall, request}, limit)
	switch {
	case err != nil:
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return nil, err
	case reply.kind == kindFatal:
		return nil, FatalError(asText(reply.body))
	case reply.kind != kindResult:
		return nil, errors.New(asText(reply.body))
	}
	return reply.body, nil
}

// watchMemory does nothing on a system without /proc.
func (h *Helper) watchMemory(ctx context.Context, most int64, exceeded func(error)) {
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		var size, resident int64
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", h.process.worker.Process.Pid))
		if _, err := fmt.Sscan(string(text), &size, &resident); err == nil && resident*int64(os.Getpagesize()) > most {
			exceeded(fmt.Errorf("it needed more than %d MiB; raise memory in the config", most>>20))
		}
	}
}

// HasExited reports whether the helper can take no more calls.
func (h *Helper) HasExited() bool { return h.process.hasExited() }

// Kill ends a helper at once.
func (h *Helper) Kill() { h.process.kill() }

// Stop ends a helper that is not in a call.
func (h *Helper) Stop() { h.process.stop() }
