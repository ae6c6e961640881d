package engine

import (
	"encoding/json"
	"log/slog"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/worker"
	"lancekeeper/policy"
)

// pools keeps workers between passes. Tables share those of one function, with
// its model and its rate limit; they stop when no table's rules name it.
type pools struct {
	mu      sync.Mutex
	running map[functionID]*worker.Pool
	users   map[string]poolUser // by table
	closed  bool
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

func (ps *pools) of(f *policy.Function, result arrow.DataType, log *slog.Logger) *worker.Pool {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	id := idOf(f)
	if ps.running[id] == nil {
		name := f.Worker.Python + strings.Join(f.Worker.Command[:min(1, len(f.Worker.Command))], "")
		ps.running[id] = worker.NewPool(f.Worker, result, log.With("function", name))
	}
	return ps.running[id]
}

func (ps *pools) beginPass(table string, functions []policy.FunctionColumn) {
	ps.change(func() bool {
		_, had := ps.users[table]
		if delete(ps.users, table); functions != nil {
			ps.users[table] = poolUser{functions, true}
		}
		return had
	})
}

func (ps *pools) endPass(table string) {
	ps.change(func() bool {
		if user, ok := ps.users[table]; ok {
			ps.users[table] = poolUser{user.functions, false}
		}
		return ps.closed
	})
}

// passes counts those under way that may call a function.
func (ps *pools) passes() (n int) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, user := range ps.users {
		if user.inPass {
			n++
		}
	}
	return max(n, 1)
}

// close lets passes that are under way keep their workers until they end.
func (ps *pools) close() {
	ps.change(func() bool {
		ps.closed = true
		return true
	})
}

// change stops the pools that nobody needs, if edit says that there may be any.
func (ps *pools) change(edit func() bool) {
	var stopping sync.WaitGroup
	defer stopping.Wait()
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if !edit() {
		return
	}
	needed, seen := map[functionID]bool{}, map[*policy.Function]bool{}
	for _, user := range ps.users {
		for _, c := range user.functions {
			if (user.inPass || !ps.closed) && !seen[c.Function] {
				needed[idOf(c.Function)], seen[c.Function] = true, true
			}
		}
	}
	for id, pool := range ps.running {
		if !needed[id] {
			delete(ps.running, id)
			stopping.Go(pool.Stop)
		}
	}
}
