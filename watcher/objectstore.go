package watcher

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/namespace"
	"lancekeeper/internal/store"
)

// expandPrefixes returns the prefixes that a location names. It lists only those
// in which a wildcard must be matched.
func expandPrefixes(ctx context.Context, location string) ([]string, error) {
	cut := strings.LastIndexByte(location, '/')
	if _, err := store.At(location); err != nil || !hasGlob(location) {
		return []string{location}, nil //nolint:nilerr // a pass refuses it by name
	}
	parents, err := expandPrefixes(ctx, location[:cut])
	if err != nil {
		return nil, err
	}
	var matches []string
	for _, parent := range parents {
		s, err := store.At(parent)
		if err != nil {
			return nil, err
		}
		entries, err := s.List(ctx, ".")
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			if ok, _ := path.Match(location[cut+1:], e.Name); e.IsDir && (ok || e.Name == location[cut+1:]) {
				matches = append(matches, namespace.Join(parent, e.Name))
			}
		}
		if slices.Contains(entries, store.Entry{Name: lance.VersionsDir, IsDir: true}) { // a table's parts are no tables
			matches = slices.DeleteFunc(matches, func(m string) bool { return strings.HasPrefix(m, parent+"/") })
		}
	}
	return matches, nil
}

// pollResult is the outcome of one poll of the object stores.
type pollResult struct {
	tables, changed []string
	problems        []problem
	passedOver      map[string]string
}

type problem struct {
	path string
	err  error
}

// objectPoller polls the paths in object stores. It has its own goroutine, so that
// a slow store delays no file event.
type objectPoller struct {
	Options
	found  map[string]Found // by path, as last seen
	states map[string]*lance.PollState
	polls  int
}

func pollObjectStores(ctx context.Context, o Options, result chan<- pollResult) {
	r := &objectPoller{Options: o, found: map[string]Found{}}
	ticker := time.NewTicker(o.Poll)
	defer ticker.Stop()
	for {
		select {
		case result <- r.poll(ctx):
		case <-ctx.Done():
			return
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// pollTime allows for a listing of many pages, but ends one that hangs.
const pollTime = 30 * time.Second

// each runs a request for each of n things.
func each(ctx context.Context, n int, request func(ctx context.Context, i int)) {
	var requests errgroup.Group
	requests.SetLimit(64)
	for i := range n {
		requests.Go(func() error {
			limited, cancel := context.WithTimeout(ctx, pollTime)
			defer cancel()
			request(limited, i)
			return nil
		})
	}
	_ = requests.Wait()
}

func (r *objectPoller) poll(ctx context.Context) (result pollResult) {
	locations := r.locate(ctx, &result)
	states, moved := make([]*lance.PollState, len(locations)), make([]bool, len(locations))
	each(ctx, len(locations), func(ctx context.Context, i int) {
		states[i], moved[i] = pollTable(ctx, locations[i], r.states[locations[i]])
	})
	r.states = map[string]*lance.PollState{}
	for i, location := range locations {
		if states[i] != nil {
			r.states[location], result.tables = states[i], append(result.tables, location)
		}
		if moved[i] {
			result.changed = append(result.changed, location)
		}
	}
	return result
}

// pollTable returns nil for a table without a version.
func pollTable(ctx context.Context, location string, last *lance.PollState) (now *lance.PollState, moved bool) {
	if now = last; now == nil {
		now = &lance.PollState{}
	}
	s, err := store.At(location)
	if err == nil {
		moved, err = lance.NewTable(s).Poll(ctx, now)
	}
	if errors.Is(err, lance.ErrNoTable) {
		return nil, false
	}
	if err != nil { // a pass reports it, and goes on trying
		moved, *now = *now != lance.PollState{}, lance.PollState{}
	}
	return now, moved || last == nil
}

// pollsPerCheck is the number of polls between checks of a database's other folders for tables.
const pollsPerCheck = 60

// locate searches the paths, except those that are tables themselves. A path that
// cannot be listed keeps its known tables.
func (r *objectPoller) locate(ctx context.Context, result *pollResult) []string {
	found, failures := make([]Found, len(r.Paths)), make([]error, len(r.Paths))
	each(ctx, len(r.Paths), func(ctx context.Context, i int) {
		path := r.Paths[i]
		if found[i] = r.found[path]; found[i].Named && r.states[path] != nil {
			return
		}
		now, err := search(ctx, path)
		if r.polls%pollsPerCheck == 0 {
			now.passOver(tablesAmong(ctx, now.others()))
		} else {
			now.passOver(slices.DeleteFunc(now.others(), func(folder string) bool { return found[i].PassedOver[folder] == "" }))
		}
		if failures[i] = err; err != nil && !errors.Is(err, fs.ErrNotExist) {
			now.Named, now.Tables = found[i].Named, append(now.Tables, found[i].Tables...)
			slices.Sort(now.Tables)
			now.Tables = slices.Compact(now.Tables)
		}
		found[i] = now
	})
	r.polls++
	result.passedOver = map[string]string{}
	tables := map[string]bool{}
	for i, path := range r.Paths {
		if r.found[path] = found[i]; failures[i] != nil {
			result.problems = append(result.problems, problem{path, failures[i]})
		}
		maps.Copy(result.passedOver, found[i].PassedOver)
		for _, location := range found[i].Tables {
			if r.Include == nil || r.Include(location) {
				tables[location] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(tables))
}
