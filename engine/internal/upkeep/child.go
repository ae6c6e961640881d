package upkeep

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"lancekeeper/internal/state"
	"lancekeeper/internal/worker"
)

//go:embed child.py
var childSource string

// idleTime is how long the child stays for another call.
const idleTime = 30 * time.Second

// Shared is what the tables of one engine share: the child, and the steps that outlive their pass.
type Shared struct {
	log      *slog.Logger
	memory   int64 // the child's limit
	stateDir state.Dir

	turn        *semaphore.Weighted // guards the next three
	child       *worker.Helper
	interpreter string
	idle        *time.Timer

	mu     sync.Mutex
	steps  map[string]*step // by table; nil once closed
	ending sync.WaitGroup
}

// NewShared takes the engine's memory budget.
func NewShared(memory int64, stateDir state.Dir, log *slog.Logger) *Shared {
	return &Shared{log: log, memory: 1<<30 + 2*memory, stateDir: stateDir, turn: semaphore.NewWeighted(1), steps: map[string]*step{}}
}

type request map[string]any

type reply struct {
	TooFew   int   `json:"too_few"`
	Values   int64 `json:"values"`
	Bytes    int64 `json:"bytes"`
	Versions int64 `json:"versions"`
}

// call waits for its turn, and has the child work on about so many bytes.
// The wait can be long, so isSuperseded is asked after it.
func (s *Shared) call(ctx context.Context, interpreter string, r request, bytes int64, isSuperseded func() bool) (answer reply, err error) {
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return answer, err
	}
	defer s.turn.Release(1)
	if isSuperseded() {
		return answer, errSuperseded
	}
	if s.child != nil && (s.interpreter != interpreter || s.child.HasExited()) {
		s.stopChild()
	}
	if s.child == nil {
		if s.child, err = worker.StartHelper([]string{interpreter, "-c", childSource}, s.log, "pylance says"); err != nil {
			return answer, worker.FatalError(fmt.Sprintf("upkeep needs a Python with pylance (%v); install one, or name it in upkeep.interpreter", err))
		}
		s.interpreter = interpreter
		s.log.Debug("started pylance", "interpreter", interpreter)
	}
	// Only a hang is slower than this.
	const leastTime, leastBytesPerSecond = 5 * time.Minute, 256 << 10
	body, _ := json.Marshal(r) // plain data
	if body, err = s.child.Call(ctx, body, leastTime+time.Duration(bytes/leastBytesPerSecond)*time.Second, s.memory); err != nil {
		s.child.Kill() // after a panic, Lance's state cannot be trusted
		s.child = nil
		if _, isFatal := errors.AsType[worker.FatalError](err); isFatal {
			return answer, err
		}
		return answer, fmt.Errorf("pylance failed: %w", err)
	}
	if s.idle == nil {
		s.idle = time.AfterFunc(idleTime, func() {
			if s.turn.TryAcquire(1) {
				defer s.turn.Release(1)
				s.stopChild()
			}
		})
	}
	s.idle.Reset(idleTime)
	return answer, json.Unmarshal(body, &answer)
}

func (s *Shared) stopChild() {
	if s.child != nil {
		s.child.Stop()
		s.child = nil
	}
}

// keep reports false if the engine has been closed.
func (s *Shared) keep(table string, running *step) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.steps != nil {
		s.steps[table] = running
	}
	return s.steps != nil
}

func (s *Shared) stepOf(table string) *step {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.steps[table]
}

// take returns the table's step, if any, which the caller must end.
func (s *Shared) take(table string) *step {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.steps[table]
	delete(s.steps, table)
	return taken
}

// Abandon ends the table's step, if it has one, without waiting.
func (s *Shared) Abandon(table string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if running := s.steps[table]; running != nil {
		delete(s.steps, table)
		s.ending.Go(running.end)
	}
}

// Close ends all steps, and the child.
func (s *Shared) Close() {
	s.mu.Lock()
	for _, running := range s.steps {
		s.ending.Go(running.end)
	}
	s.steps = nil
	s.mu.Unlock()
	s.ending.Wait()
	_ = s.turn.Acquire(context.Background(), 1) // cannot fail
	defer s.turn.Release(1)
	if s.stopChild(); s.idle != nil {
		s.idle.Stop()
	}
}
