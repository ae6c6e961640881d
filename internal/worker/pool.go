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
)

// Spec says how to run a function.
type Spec struct {
	// Python is file.py:name or module:name, for Interpreter to run. Without
	// it, Command is a program that speaks the protocol itself.
	Python      string   `json:"python,omitempty"`
	Interpreter string   `json:"interpreter,omitempty"`
	Command     []string `json:"command,omitempty"`
	Dir         string   `json:"dir"`
	// Args is a JSON object of keyword arguments, or empty.
	Args string `json:"args,omitempty"`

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

// conversation is a worker as the pool sees it: a process, or a test's simulation of one.
type conversation interface {
	exchange(ctx context.Context, request message, limit time.Duration) (message, error)
	hasExited() bool
	stop()
	kill()
}

// Pool keeps a function's workers, which start when they are first needed.
// It is safe for concurrent use.
type Pool struct {
	spec   Spec
	result arrow.DataType
	log    *slog.Logger
	slots  *semaphore.Weighted
	pace   *pace
	start  func(context.Context) (conversation, error)

	recovering *semaphore.Weighted // held by the one batch that waits for a failure to pass
	gaveUp     time.Time           // when such a wait last ended in vain; guarded by recovering

	mu        sync.Mutex
	idle      []conversation
	lastFlake time.Time // when rows last both failed and succeeded
	size      ResultSize
	probeRow  arrow.RecordBatch // one row that has lately given a value
}

// NewPool returns a pool for a function whose results are of this type.
func NewPool(spec Spec, result arrow.DataType, log *slog.Logger) *Pool {
	p := &Pool{spec: spec, result: result, log: log, slots: semaphore.NewWeighted(int64(spec.Concurrency)), pace: newPace(spec)}
	p.start, p.recovering = p.startWorker, semaphore.NewWeighted(1)
	return p
}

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

// call gives the inputs to a worker, again and again while the function is throttled.
func (p *Pool) call(ctx context.Context, inputs arrow.RecordBatch, rank priority) (outcome, error) {
	body, err := arrays.ToStream(inputs.Schema(), inputs)
	if err != nil {
		return outcome{}, unusablef("cannot be sent its inputs: %v", err)
	}
	// By default the waits add up to over a minute and a half, since many quotas are by the minute.
	patience := p.pace.patience(6 + 3*p.spec.Retries)
	for before := p.pace.wideningsInVain(); ; rank = ahead {
		got, err := p.ask(ctx, message{kindCall, body}, inputs, rank)
		if err != nil {
			return got, err
		}
		p.pace.hold(got.after)
		if got.failure == nil {
			p.noteSuccess(inputs, got.values)
		}
		if !got.throttled {
			return got, nil
		}
		// The other workers' refusals count too, or each would wait as long in its turn.
		if !patience.spend() || p.pace.wideningsInVain()-before > patience.tries {
			p.pace.relax(0) // our caller spaces its tries from here on
			return got, unusablef("is still told to try later: %v", got.failure)
		}
		p.slowDown(got)
	}
}

func (p *Pool) slowDown(after outcome) {
	if gap := p.pace.slowDown(after.began); gap >= time.Second {
		p.log.Info("slowing down", "between_calls", gap.Round(time.Millisecond).String(), "error", after.failure)
	}
}

// ask makes one call.
func (p *Pool) ask(ctx context.Context, request message, inputs arrow.RecordBatch, rank priority) (got outcome, err error) {
	if err := p.slots.Acquire(ctx, 1); err != nil {
		return got, err
	}
	defer p.slots.Release(1)
	w, err := p.takeWorker(ctx)
	if err != nil {
		return got, err
	}
	if err := p.pace.wait(ctx, rank); err != nil {
		p.pushIdle(w)
		return got, err
	}
	began := time.Now()
	reply, err := w.exchange(ctx, request, p.spec.Timeout)
	if took := time.Since(began); err == nil {
		p.pushIdle(w)
		if got, err = readOutcome(reply, inputs, p.result); err != nil {
			return got, unusablef("is at fault: %v", err)
		}
		got.began, got.took = began, took
		return got, nil
	}
	w.kill()
	switch {
	case ctx.Err() != nil:
		return got, ctx.Err()
	case errors.Is(err, errProtocol):
		return got, unusablef("is at fault: %v", err)
	}
	p.log.Warn("lost a worker; the next call starts another", "error", err)
	return outcome{failure: err, began: began}, nil
}

// takeWorker prefers the one last used, so that a light load needs only one.
func (p *Pool) takeWorker(ctx context.Context) (conversation, error) {
	for w := p.popIdle(); w != nil; w = p.popIdle() {
		if !w.hasExited() {
			return w, nil
		}
		w.kill()
	}
	w, err := p.start(ctx)
	if ctx.Err() != nil && err != nil {
		return nil, ctx.Err()
	} else if err != nil {
		return nil, unusablef("does not start: %v", err)
	}
	return w, nil
}

func (p *Pool) pushIdle(w conversation) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, w)
}

func (p *Pool) popIdle() (w conversation) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := len(p.idle); n > 0 {
		w, p.idle = p.idle[n-1], p.idle[:n-1]
	}
	return w
}

func (p *Pool) startWorker(ctx context.Context) (conversation, error) {
	var metadata arrow.Metadata
	if p.spec.Args != "" { // not on the command line, where other users could read a key
		metadata = arrow.MetadataFrom(map[string]string{"args": p.spec.Args})
	}
	schema, err := arrays.ToStream(arrow.NewSchema([]arrow.Field{{Name: "result", Type: p.result, Nullable: true}}, &metadata))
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

// noteFlake records that the function has both failed and succeeded on the same rows.
func (p *Pool) noteFlake(failed outcome) {
	if !failed.passing { // a 503 casts no doubt on a ValueError
		p.mu.Lock()
		defer p.mu.Unlock()
		p.lastFlake = time.Now()
	}
}

// mayPass reports whether there is reason to think that a failure is not the fault of its rows.
func (p *Pool) mayPass(failed outcome) bool {
	const flakyFor = time.Hour
	p.mu.Lock()
	defer p.mu.Unlock()
	return failed.passing || time.Since(p.lastFlake) < flakyFor
}

// ResultSize is what a function's calls have shown of the size of its results.
type ResultSize struct {
	Rows     int64 // that the function has answered
	RowBytes int64 // of late; it rises at once and falls by halves, as a small result may be an exception
}

// ResultSize returns zeros before the first result.
func (p *Pool) ResultSize() ResultSize {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.size
}

func (p *Pool) noteSuccess(inputs arrow.RecordBatch, values arrow.Array) {
	row := int64(provingRow(inputs, values))
	p.pace.speedUp(row >= 0)
	p.mu.Lock()
	defer p.mu.Unlock()
	if row >= 0 {
		p.probeRow = inputs.NewSlice(row, row+1)
	}
	p.size.Rows += inputs.NumRows()
	if valid := values.Len() - values.NullN(); valid > 0 {
		p.size.RowBytes = max(int64(values.Data().SizeInBytes())/int64(valid), p.size.RowBytes/2)
	}
}
