package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"lancekeeper/policy"
)

// configPoll is how often the file is read, and so how long new contents must stand still.
const configPoll = time.Second

// configWatch asks for a reload when the config file's contents change. It reads
// the file by its name, since events miss a swapped link further up the path, and
// a write from another machine.
type configWatch struct {
	path string

	mu      sync.Mutex
	loaded  contents  // at the last load, accepted or not
	noticed *contents // what we have asked to be loaded, until it is
}

// contents identify what a file holds. They are zero if it is not a regular file that we can read.
type contents struct {
	digest [sha256.Size]byte
	empty  bool
}

// newConfigWatch comes before the first load, so that no change falls between the two.
func newConfigWatch(path string) *configWatch {
	return &configWatch{path: path, loaded: readContents(path)}
}

func readContents(path string) (c contents) {
	const mostBytes = 2 << 20 // more than policy.Load accepts
	// Reading a pipe would block, or take the text that is meant for the load.
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return c
	}
	file, err := os.Open(path)
	if err != nil {
		return c
	}
	defer file.Close()
	// This leaves the offset alone, which all who open /dev/fd/N share on macOS.
	data, err := io.ReadAll(io.NewSectionReader(file, 0, mostBytes))
	if err != nil {
		return c
	}
	return contents{sha256.Sum256(data), len(data) == 0}
}

// run returns when ctx ends. It waits until two reads agree, as the first part of
// a file that is still being written can be a valid config.
func (w *configWatch) run(ctx context.Context, reload chan<- os.Signal) {
	if w.path == "" {
		return
	}
	ticker := time.NewTicker(configPoll)
	defer ticker.Stop()
	var before *contents
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now := readContents(w.path)
		if before != nil && now == *before {
			w.notice(now, reload)
		}
		before = &now
	}
}

func (w *configWatch) notice(now contents, reload chan<- os.Signal) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if now == w.loaded || w.noticed != nil {
		return
	}
	select {
	case reload <- syscall.SIGHUP:
		w.noticed = &now
	default: // a reload is due already
	}
}

// load calls read, and remembers what it read, so that an edit and its SIGHUP cause one reload.
func (w *configWatch) load(read func() (*policy.Config, error)) (*policy.Config, error) {
	now := readContents(w.path)
	w.mu.Lock()
	noticed := w.noticed
	w.loaded, w.noticed = now, nil
	w.mu.Unlock()

	config, err := read()
	switch {
	case err != nil || noticed == nil:
		return config, err
	case now != *noticed || now != readContents(w.path):
		w.mu.Lock()
		defer w.mu.Unlock()
		w.loaded = contents{} // whatever it ends up holding is loaded again
		return nil, fmt.Errorf("%s is still being written", w.path)
	case now.empty: // valid, but more likely a writer that has stalled, or a full disk
		return nil, fmt.Errorf("%s is empty; send SIGHUP if that is meant", w.path)
	}
	return config, nil
}
