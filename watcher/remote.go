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

// expandRemote returns the prefixes that a location names. It lists only those
// in which a wildcard must be matched.
func expandRemote(ctx context.Context, location string) ([]string, error) {
	cut := strings.LastIndexByte(location, '/')
	if _, err := store.At(location); err != nil || !hasGlob(location) {
		return []string{location}, nil //nolint:nilerr // a pass refuses it by name
	}
	parents, err := expandRemote(ctx, location[:cut])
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

// remoteNews is the outcome of a poll.
type remoteNews struct {
	tables, changed []string
	problems        []problem
	passedOver      map[string]string
}

type problem struct {
	path string
	err  error
}

// remotePoller polls the paths on S3. It runs beside the watcher, so that a slow
// store holds up no file event.
type remotePoller struct {
	Options
	found  map[string]Found // by path, as last seen
	pulses map[string]*lance.Pulse
	polls  int
}

func pollRemote(ctx context.Context, o Options, news chan<- remoteNews) {
	r := &remotePoller{Options: o, found: map[string]Found{}}
	ticker := time.NewTicker(o.Poll)
	defer ticker.Stop()
	for {
		select {
		case news <- r.poll(ctx):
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

// pollTime is room for a listing of many pages, but ends one that hangs.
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

func (r *remotePoller) poll(ctx context.Context) (news remoteNews) {
	locations := r.locate(ctx, &news)
	pulses, moved := make([]*lance.Pulse, len(locations)), make([]bool, len(locations))
	each(ctx, len(locations), func(ctx context.Context, i int) {
		pulses[i], moved[i] = pollTable(ctx, locations[i], r.pulses[locations[i]])
	})
	r.pulses = map[string]*lance.Pulse{}
	for i, location := range locations {
		if pulses[i] != nil {
			r.pulses[location], news.tables = pulses[i], append(news.tables, location)
		}
		if moved[i] {
			news.changed = append(news.changed, location)
		}
	}
	return news
}

// pollTable returns nil for a table without a version.
func pollTable(ctx context.Context, location string, last *lance.Pulse) (now *lance.Pulse, moved bool) {
	if now = last; now == nil {
		now = &lance.Pulse{}
	}
	s, err := store.At(location)
	if err == nil {
		moved, err = lance.NewTable(s).Poll(ctx, now)
	}
	if errors.Is(err, lance.ErrNoTable) {
		return nil, false
	}
	if err != nil { // a pass reports it, and goes on trying
		moved, *now = *now != lance.Pulse{}, lance.Pulse{}
	}
	return now, moved || last == nil
}

// pollsPerCheck is how seldom a database's other folders are checked for tables.
const pollsPerCheck = 60

// locate searches the paths, except one that is itself a table. What it cannot
// list keeps the tables that it had.
func (r *remotePoller) locate(ctx context.Context, news *remoteNews) []string {
	found, failures := make([]Found, len(r.Paths)), make([]error, len(r.Paths))
	each(ctx, len(r.Paths), func(ctx context.Context, i int) {
		path := r.Paths[i]
		if found[i] = r.found[path]; found[i].Named && r.pulses[path] != nil {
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
	news.passedOver = map[string]string{}
	tables := map[string]bool{}
	for i, path := range r.Paths {
		if r.found[path] = found[i]; failures[i] != nil {
			news.problems = append(news.problems, problem{path, failures[i]})
		}
		maps.Copy(news.passedOver, found[i].PassedOver)
		for _, location := range found[i].Tables {
			if r.Include == nil || r.Include(location) {
				tables[location] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(tables))
}
