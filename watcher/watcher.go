// Package watcher says that a table may have changed. Its events are hints:
// they can repeat, and carry nothing but the table's location.
package watcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/namespace"
	"lancekeeper/internal/store"
)

// Options say what to watch.
type Options struct {
	Paths []string // resolved, as for Find
	// Include, if set, picks among the tables found.
	Include func(table string) bool
	// Expected are paths that the caller will create, so their absence is no cause for a warning.
	Expected map[string]bool
	// Poll is how often tables without events are asked for their version, and
	// all paths are searched again. It is 5 s by default.
	Poll       time.Duration
	PollAlways bool
	Log        *slog.Logger
}

// Listener is called from one goroutine.
type Listener struct {
	// Changed is also called when a table is first found.
	Changed func(table string)
	// Searched gets all the tables there are, after each search of the paths.
	Searched func(tables []string)
}

type watcher struct {
	Options
	Listener
	events  *folderEvents
	tables  map[string]*table
	warned  map[string]bool // by the last search, so that the next does not repeat it
	warning map[string]bool

	// The last search sets these: why a table was skipped, and the database that each was found in.
	passedOver, foundIn map[string]string

	lastPoll        pollResult // of the object stores
	awaitsFirstPoll bool       // the first poll is under way
}

// table is what the last poll or event has shown of a table.
type table struct {
	version uint64
	changed time.Time
}

// Watch runs until ctx ends.
func Watch(ctx context.Context, o Options, l Listener) {
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	o.Poll = cmp.Or(o.Poll, 5*time.Second)
	events := newFolderEvents(o.PollAlways)
	defer events.close()
	(&watcher{Options: o, Listener: l, events: events, tables: map[string]*table{}}).run(ctx)
}

// searchDelay lets one search cover the many events of a create or a drop.
const searchDelay = 20 * time.Millisecond

func (w *watcher) run(ctx context.Context) {
	poll := time.NewTicker(w.Poll)
	defer poll.Stop()
	results := make(chan pollResult)
	objectStores := w.Options
	objectStores.Paths = slices.DeleteFunc(slices.Clone(w.Paths), store.IsLocal)
	w.Paths = slices.DeleteFunc(slices.Clone(w.Paths), func(path string) bool { return !store.IsLocal(path) })
	var polling sync.WaitGroup
	defer polling.Wait()
	if w.awaitsFirstPoll = len(objectStores.Paths) > 0; w.awaitsFirstPoll {
		polling.Go(func() { pollObjectStores(ctx, objectStores, results) })
	}
	w.search(ctx)
	var searchSoon <-chan time.Time
	for {
		stale := false
		select {
		case <-ctx.Done():
			return
		case event := <-w.events.events:
			stale = w.handle(ctx, event)
		case err := <-w.events.errors:
			if errors.Is(err, fsnotify.ErrEventOverflow) {
				w.Log.Warn("the kernel dropped file events; checking every table")
				w.events.forgetAll()
			} else {
				w.Log.Warn("file events failed; searching for tables again", "error", err)
			}
			stale = true
		case polled := <-results:
			if ctx.Err() != nil { // it was cut short
				return
			}
			w.lastPoll, w.awaitsFirstPoll = polled, false
			for _, location := range polled.changed {
				w.Changed(location)
			}
			w.notify(ctx)
		case <-searchSoon:
			searchSoon = nil
			w.search(ctx)
		case <-poll.C:
			w.search(ctx)
		}
		if stale && searchSoon == nil {
			searchSoon = time.After(searchDelay)
		}
	}
}

// handle reports a new manifest, or else whether tables may have come or gone.
func (w *watcher) handle(ctx context.Context, event fsnotify.Event) (stale bool) {
	if !event.Has(fsnotify.Create | fsnotify.Remove | fsnotify.Rename) {
		return false
	}
	folder, name := filepath.Dir(event.Name), filepath.Base(event.Name)
	location := filepath.Dir(folder)
	isCatalog := filepath.Base(location) == namespace.CatalogDir
	if filepath.Base(folder) == lance.VersionsDir && (isCatalog || w.tables[location] != nil) {
		// A manifest comes by hard link or by rename: whole, and with this one event.
		version, isManifest := lance.ManifestVersion(name)
		committed := isManifest && event.Has(fsnotify.Create)
		switch t := w.tables[location]; {
		case t == nil:
		case committed:
			t.version = version
			w.Changed(location)
		case name == lance.HintName && event.Has(fsnotify.Create) && t.hasStaleHint(ctx, location):
			w.Changed(location)
		}
		return committed && isCatalog
	}
	return name == lance.VersionsDir || name == namespace.CatalogDir || strings.HasSuffix(name, tableSuffix) ||
		slices.ContainsFunc(w.Paths, func(path string) bool { return leadsTo(event.Name, path) })
}

// search brings the watches in line with what is on disk. A folder may gain an
// entry just before its watch starts, so it goes on until it adds no watch.
func (w *watcher) search(ctx context.Context) {
	w.warned, w.warning = w.warning, map[string]bool{}
	const mostRounds = 8 // the next search takes what is left
	for range mostRounds {
		if !w.searchOnce(ctx) {
			break
		}
	}
	w.notify(ctx)
}

// notify gives the listener all the tables, once those in object stores are known too.
func (w *watcher) notify(ctx context.Context) {
	if ctx.Err() != nil || w.awaitsFirstPoll {
		return
	}
	for _, p := range w.lastPoll.problems {
		w.warnOfPath(p.path, p.err)
	}
	tables := slices.AppendSeq(slices.Clone(w.lastPoll.tables), maps.Keys(w.tables))
	slices.Sort(tables)
	for _, passedOver := range []map[string]string{w.passedOver, w.lastPoll.passedOver} {
		for location, reason := range passedOver {
			if _, watched := slices.BinarySearch(tables, location); !watched && (w.Include == nil || w.Include(location)) {
				w.warn("passing over a table", "table", location, "reason", reason)
			}
		}
	}
	w.Searched(tables)
}

func (w *watcher) warnOfPath(path string, err error) {
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		w.warn("cannot search a path", "error", err.Error())
	case isFolder(path + tableSuffix):
		w.warn("waiting for a path to appear", "path", path, "did_you_mean", path+tableSuffix)
	case !w.Expected[path]:
		w.warn("waiting for a path to appear", "path", path)
	}
}

func (w *watcher) searchOnce(ctx context.Context) (addedWatches bool) {
	locations, folders := w.locate(ctx)
	added, unwatched := w.events.watchOnly(folders)
	for _, why := range unwatched {
		w.warn("polling, as there are no file events", "reason", why.Error(), "every", w.Poll.String())
	}
	tables := make(map[string]*table, len(locations))
	for _, location := range locations {
		if tables[location] != nil {
			continue
		}
		versions := filepath.Join(location, lance.VersionsDir)
		t, known := w.tables[location]
		if !known {
			t = &table{}
		}
		tables[location] = t
		polled := unwatched[versions] != nil
		if moved := polled && t.poll(ctx, location); moved || !known || added[versions] {
			w.Changed(location)
		}
	}
	w.tables = tables
	return len(added) > 0
}

// locate returns the tables, and the folders whose events tell of them.
func (w *watcher) locate(ctx context.Context) (tables, folders []string) {
	parents := map[string]bool{} // listed tables mostly share theirs
	searched, foundIn := map[string]bool{}, map[string]string{}
	w.passedOver = map[string]string{}
	for _, path := range w.Paths {
		found, err := Find(ctx, path)
		if err != nil && ctx.Err() == nil {
			w.warnOfPath(path, err)
		}
		if parent := filepath.Dir(path); !parents[parent] {
			parents[parent], folders = true, append(folders, foldersAbove(path)...)
		}
		maps.Copy(w.passedOver, found.PassedOver)
		for _, db := range found.databases {
			searched[db.location], folders = db.err == nil, append(folders, db.location)
			if catalog := filepath.Join(db.location, namespace.CatalogDir); db.hasCatalog {
				folders = append(folders, catalog, filepath.Join(catalog, lance.VersionsDir))
			}
			for _, location := range db.tables {
				foundIn[location] = db.location
			}
		}
		for _, location := range found.Tables {
			versions := filepath.Join(location, lance.VersionsDir)
			if w.Include != nil && !w.Include(location) {
				continue
			}
			if _, err := os.Stat(versions); errors.Is(err, fs.ErrNotExist) {
				folders = append(folders, location) // being made, or left by a failed create
				if !isFolder(location) {            // only a catalog names it
					w.warnOfPath(location, err)
				}
			} else {
				tables, folders = append(tables, location), append(folders, versions)
			}
		}
	}
	for _, location := range w.unlisted(tables) {
		if searched[w.foundIn[location]] { // it has left the catalog
			continue
		}
		foundIn[location] = w.foundIn[location]
		w.warn("cannot list a folder; keeping the tables known in it", "folder", filepath.Dir(location))
		tables, folders = append(tables, location), append(folders, filepath.Join(location, lance.VersionsDir))
	}
	w.foundIn = foundIn
	return tables, folders
}

// unlisted returns the known tables that a search has missed but that may still
// exist. The search's error cannot tell, as a glob hides errors.
func (w *watcher) unlisted(found []string) (tables []string) {
	missed := maps.Clone(w.tables)
	for _, location := range found {
		delete(missed, location)
	}
	for location := range missed {
		if !IsGone(location) {
			tables = append(tables, location)
		}
	}
	return tables
}

// hasStaleHint spots a slow writer whose version hint has come after our later
// commits. A pass then repairs the hint. An empty one is still being written.
func (t *table) hasStaleHint(ctx context.Context, location string) bool {
	hinted, _ := lance.NewTable(store.NewLocal(location)).HintedVersion(ctx)
	return hinted > 0 && hinted < t.version
}

// poll reports whether the table has moved. The folder's time catches a table
// that was made anew and has reached the same version.
func (t *table) poll(ctx context.Context, location string) bool {
	s, err := store.At(location)
	if err != nil {
		return false
	}
	was := *t
	t.version, _ = lance.NewTable(s).HeadVersion(ctx) // 0 after an error, which a pass then reports
	if info, err := os.Stat(filepath.Join(location, lance.VersionsDir)); err == nil {
		t.changed = info.ModTime()
	}
	return t.version != was.version || !t.changed.Equal(was.changed)
}

// warn logs a condition once for as long as it lasts.
func (w *watcher) warn(message string, args ...any) {
	key := fmt.Sprint(message, args)
	if !w.warned[key] && !w.warning[key] {
		w.Log.Warn(message, args...)
	}
	w.warning[key] = true
}
