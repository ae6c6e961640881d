// Package worker runs a user's function in child processes, and tells the rows
// on which it fails from a function that fails on everything.
package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/semaphore"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/wait"
)

// Spec says how to run a function.
type Spec struct {
	// Python is file.py:name or module:name, for Interpreter to run. Without
	// it, Command is a program that speaks the protocol itself.
	Python      string   `json:"python,omitempty"`
	Interpreter string   `json:"interpreter,omitempty"`
	Command     []string `json:"command,omitempty"`
	Dir         string   `json:"dir"`

	BatchSize    int           `json:"batch_size"`
	Concurrency  int           `json:"concurrency"`
	Timeout      time.Duration `json:"timeout"`
	StartTimeout time.Duration `json:"start_timeout"`
	// Interval is the least time between the starts of two calls.
	Interval time.Duration `json:"interval,omitempty"`
	// Retries is how often to wait and try again while every call fails.
	Retries int `json:"retries"`
}

// Missing returns the program or the Python file that is not there, if any.
func (s Spec) Missing() string {
	inDir := func(name string) string {
		if filepath.IsAbs(name) {
			return name
		}
		return filepath.Join(s.Dir, name)
	}
	program := s.commandLine()[0]
	if strings.Contains(program, "/") {
		program = inDir(program)
	}
	if _, err := exec.LookPath(program); err != nil {
		return program
	}
	if at := strings.LastIndex(s.Python, ".py:"); at >= 0 {
		file := inDir(s.Python[:at] + ".py")
		if _, err := os.Stat(file); err != nil {
			return file
		}
	}
	return ""
}

// ErrUnusable marks a fault of the whole function, as opposed to a bad row.
var ErrUnusable = errors.New("its function")

// unusablef does not wrap its causes, or a missing interpreter would look like a missing file of the table.
func unusablef(format string, args ...any) error {
	return fmt.Errorf("%w %s", ErrUnusable, fmt.Sprintf(format, args...))
}

// failedCall is an exception, a crash or a time-out.
type failedCall struct{ error }

func (f failedCall) Unwrap() error { return f.error }

// Pool keeps a function's workers, which start when they are first needed.
// It is safe for concurrent use.
type Pool struct {
	spec   Spec
	result arrow.DataType
	log    *slog.Logger
	slots  *semaphore.Weighted

	mu       sync.Mutex
	idle     []*process
	nextCall time.Time
	probeRow arrow.RecordBatch // one row that has lately given a value
}

// NewPool returns a pool for a function whose results are of this type.
func NewPool(spec Spec, result arrow.DataType, log *slog.Logger) *Pool {
	return &Pool{spec: spec, result: result, log: log, slots: semaphore.NewWeighted(int64(spec.Concurrency))}
}

// Stop ends the workers that are not in a call. Later calls start new ones.
func (p *Pool) Stop() {
	p.mu.Lock()
	idle := p.idle
	p.idle = nil
	p.mu.Unlock()
	var stopping sync.WaitGroup
	for _, w := range idle {
		stopping.Go(w.stop)
	}
	stopping.Wait()
}

// call gives the inputs to one worker. took is the time that it spent on them.
func (p *Pool) call(ctx context.Context, inputs arrow.RecordBatch) (values arrow.Array, took time.Duration, err error) {
	body, err := arrays.ToStream(inputs.Schema(), inputs)
	if err != nil {
		return nil, 0, unusablef("cannot be sent its inputs: %v", err)
	}
	reply, took, err := p.ask(ctx, message{kindCall, body})
	switch {
	case err != nil:
		return nil, 0, err
	case reply.kind == kindError:
		return nil, 0, failedCall{errors.New(asText(reply.body))}
	case reply.kind == kindFatal:
		return nil, 0, unusablef("is at fault: %s", asText(reply.body))
	case reply.kind != kindResult:
		return nil, 0, unusablef("is at fault: %v: it answered a call with %q", errProtocol, reply.kind)
	}
	if values, err = arrays.ColumnFromStream(reply.body, p.result); err != nil {
		return nil, 0, unusablef("is at fault: it returned %v", err)
	}
	if int64(values.Len()) != inputs.NumRows() {
		return nil, 0, unusablef("is at fault: it returned %d values for %d rows", values.Len(), inputs.NumRows())
	}
	p.rememberProbeRow(inputs, values)
	return values, took, nil
}

func (p *Pool) ask(ctx context.Context, request message) (reply message, took time.Duration, err error) {
	if err := p.slots.Acquire(ctx, 1); err != nil {
		return reply, 0, err
	}
	defer p.slots.Release(1)
	w, err := p.takeWorker(ctx)
	if err != nil {
		return reply, 0, err
	}
	if err = wait.Sleep(ctx, p.untilNextCall()); err == nil {
		start := time.Now()
		reply, err = w.exchange(ctx, request, p.spec.Timeout)
		took = time.Since(start)
	}
	if err == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.idle = append(p.idle, w)
		return reply, took, nil
	}
	w.kill()
	switch {
	case ctx.Err() != nil:
		return reply, 0, ctx.Err()
	case errors.Is(err, errProtocol):
		return reply, 0, unusablef("is at fault: %v", err)
	}
	p.log.Warn("lost a worker; the next call starts another", "error", err)
	return reply, 0, failedCall{err}
}

// takeWorker prefers the one last used, so that a light load needs only one.
func (p *Pool) takeWorker(ctx context.Context) (*process, error) {
	for w := p.popIdle(); w != nil; w = p.popIdle() {
		if !w.hasExited() {
			return w, nil
		}
		w.kill()
	}
	w, err := p.startWorker(ctx)
	if ctx.Err() != nil && err != nil {
		return nil, ctx.Err()
	} else if err != nil {
		return nil, unusablef("does not start: %v", err)
	}
	return w, nil
}

func (p *Pool) popIdle() (w *process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := len(p.idle); n > 0 {
		w, p.idle = p.idle[n-1], p.idle[:n-1]
	}
	return w
}

func (p *Pool) startWorker(ctx context.Context) (*process, error) {
	schema, err := arrays.ToStream(arrow.NewSchema([]arrow.Field{{Name: "result", Type: p.result, Nullable: true}}, nil))
	if err != nil {
		return nil, err
	}
	w, err := startProcess(p.spec, p.log)
	if err != nil {
		return nil, err
	}
	reply, err := w.exchange(ctx, message{kindStart, schema}, p.spec.StartTimeout)
	switch {
	case errors.Is(err, errTimeout):
		err = fmt.Errorf("%w; see start_timeout", err)
	case err != nil:
	case reply.kind == kindReady:
		p.log.Debug("started a worker", "pid", w.worker.Process.Pid)
		return w, nil
	case reply.kind == kindFatal || reply.kind == kindError:
		err = errors.New(asText(reply.body))
	default:
		err = fmt.Errorf("%w: it answered start with %q", errProtocol, reply.kind)
	}
	w.kill()
	return nil, err
}

// untilNextCall reserves the next slot under the rate limit, and returns the time until then.
func (p *Pool) untilNextCall() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	delay := max(p.nextCall.Sub(now), 0)
	p.nextCall = now.Add(delay + p.spec.Interval)
	return delay
}

func (p *Pool) rememberProbeRow(inputs arrow.RecordBatch, values arrow.Array) {
	if row := int64(provingRow(inputs, values)); row >= 0 {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.probeRow = inputs.NewSlice(row, row+1)
	}
}
