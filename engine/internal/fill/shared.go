package fill

import (
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/semaphore"

	"lancekeeper/internal/state"
	"lancekeeper/internal/worker"
	"lancekeeper/policy"
)

// Shared is what the function columns of all tables share. It keeps workers between
// passes. Tables share those of one function, with its model and its rate limit;
// they stop when no table's rules name the function.
type Shared struct {
	StateDir state.Dir
	log      *slog.Logger

	// A scan that waits for a function must not hold up SQL, so such scans have
	// slots of their own, and share a part of the memory budget.
	scanSlots *semaphore.Weighted
	bytes     int64
	// memory is the whole budget, which limits the rows of a rollout.
	memory int64

	scratch     string // for checkpoints, if there is no state folder
	scratchOnce sync.Once

	mu      sync.Mutex
	running map[functionID]*worker.Pool
	users   map[string]poolUser // by table
	closed  bool
}

// NewShared takes the engine's workers and memory budget.
func NewShared(workers int, memory int64, stateDir state.Dir, log *slog.Logger) *Shared {
	return &Shared{
		StateDir: stateDir, log: log, scanSlots: semaphore.NewWeighted(max(4*int64(workers), 64)), bytes: memory / 16, memory: memory,
		running: map[functionID]*worker.Pool{}, users: map[string]poolUser{},
	}
}

// WorkDir falls back on a temporary folder, which still outlasts a lost race.
func (s *Shared) WorkDir() state.Dir {
	if s.StateDir != "" {
		return s.StateDir
	}
	s.scratchOnce.Do(func() { s.scratch, _ = os.MkdirTemp("", "lancekeeper-") })
	return state.Dir(s.scratch)
}

type poolUser struct {
	functions []policy.FunctionColumn
	inPass    bool
}

// functionID differs between functions that cannot share workers. A new
// version is likely new code, which only a new process loads.
type functionID string

func idOf(f *policy.Function) functionID {
	text, _ := json.Marshal([]any{f.Worker, f.Type, f.Version}) // plain data
	return functionID(text)
}

func (s *Shared) workersOf(f *policy.Function, result arrow.DataType) *worker.Pool {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := idOf(f)
	if s.running[id] == nil {
		name := f.Worker.Python + strings.Join(f.Worker.Command[:min(1, len(f.Worker.Command))], "")
		s.running[id] = worker.NewPool(f.Worker, result, s.log.With("function", name))
	}
	return s.running[id]
}

// Load reports whether a function's worker can start.
func (s *Shared) Load(ctx context.Context, f *policy.Function, result arrow.DataType) error {
	return s.workersOf(f, result).Load(ctx)
}

// BeginPass records which functions a table uses, and stops those that none does any more.
func (s *Shared) BeginPass(table string, functions []policy.FunctionColumn) {
	s.change(func() bool {
		_, had := s.users[table]
		if delete(s.users, table); functions != nil {
			s.users[table] = poolUser{functions, true}
		}
		return had
	})
}

// EndPass follows BeginPass.
func (s *Shared) EndPass(table string) {
	s.change(func() bool {
		if user, ok := s.users[table]; ok {
			s.users[table] = poolUser{user.functions, false}
		}
		return s.closed
	})
}

// passes counts those under way that may call a function.
func (s *Shared) passes() (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, user := range s.users {
		if user.inPass {
			n++
		}
	}
	return max(n, 1)
}

// Close lets passes that are under way keep their workers until they end.
func (s *Shared) Close() {
	s.change(func() bool {
		s.closed = true
		return true
	})
	if s.scratchOnce.Do(func() {}); s.scratch != "" {
		_ = os.RemoveAll(s.scratch) // a temporary folder
	}
}

// change stops the pools that nobody needs, if edit says that there may be any.
func (s *Shared) change(edit func() bool) {
	var stopping sync.WaitGroup
	defer stopping.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !edit() {
		return
	}
	needed, seen := map[functionID]bool{}, map[*policy.Function]bool{}
	for _, user := range s.users {
		for _, c := range user.functions {
			if (user.inPass || !s.closed) && !seen[c.Function] {
				needed[idOf(c.Function)], seen[c.Function] = true, true
			}
		}
	}
	for id, workers := range s.running {
		if !needed[id] {
			delete(s.running, id)
			stopping.Go(workers.Stop)
		}
	}
}
