package store

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"lancekeeper/internal/filelock"
)

// A scratch folder is where a child process makes files for a table, so that it never
// writes among the table's own. Its owner keeps the folder above it, its home, locked.
// So a table has one at a time, and one in an unlocked home has been abandoned.
const scratchSuffix = ".upkeep1"

// ErrClaimed means that another process of ours is doing the table's upkeep.
var ErrClaimed = errors.New("another process is doing the table's upkeep")

// ScratchHome returns a home inside the table, from which Import needs no copy.
func (l *Local) ScratchHome() (string, error) {
	l.wasTable.Store(true)
	return filepath.Join(l.root, journalDir), l.makeFolder(journalDir)
}

// ClaimScratch makes a scratch folder in an existing home, or fails with ErrClaimed.
func ClaimScratch(home string) (dir string, release func(), err error) {
	lock, err := os.Open(home)
	if err != nil {
		return "", nil, err
	}
	if err := filelock.Try(lock, filelock.Exclusive); errors.Is(err, filelock.ErrHeld) {
		return "", nil, errors.Join(ErrClaimed, lock.Close())
	} else if err == nil {
		removeScratch(home)
	}
	dir = filepath.Join(home, rand.Text()+scratchSuffix)
	release = func() {
		_ = os.RemoveAll(dir) // else the next claim does
		filelock.Close(lock)
		// A child's write brings back the folders of a table that was dropped under it.
		if _, err := os.Stat(filepath.Join(home, "..", versionsDir)); errors.Is(err, fs.ErrNotExist) && filepath.Base(home) == journalDir && os.Remove(home) == nil {
			_ = os.Remove(filepath.Dir(home))
		}
	}
	if err := os.Mkdir(dir, 0o777); err != nil {
		release()
		return "", nil, err
	}
	return dir, release, nil
}

// ClearScratch removes what a killed process has left in a home.
func ClearScratch(home string) {
	if lock, err := os.Open(home); err == nil {
		defer filelock.Close(lock)
		if filelock.Try(lock, filelock.Exclusive) == nil {
			removeScratch(home)
		}
	}
}

func removeScratch(home string) {
	entries, _ := os.ReadDir(home)
	for _, e := range entries {
		if strings.HasSuffix(e.Name(), scratchSuffix) {
			_ = os.RemoveAll(filepath.Join(home, e.Name()))
		}
	}
}

// Import implements Store.
func (l *Local) Import(ctx context.Context, name, from string) error {
	to, err := l.path(ctx, name)
	if err != nil {
		return err
	}
	f, err := os.Open(from)
	if err != nil {
		return err
	}
	if err := errors.Join(l.Sync(f), f.Close(), l.makeFolder(path.Dir(name))); err != nil {
		return err
	}
	l.note(name)
	l.markUnsynced(filepath.Dir(to))
	if os.Link(from, to) == nil {
		return nil
	}
	return copyIn(ctx, l, name, from) // data may be a link to another disk
}

// Import implements Store.
func (s *ObjectStore) Import(ctx context.Context, name, from string) error {
	return copyIn(ctx, s, name, from)
}

func copyIn(ctx context.Context, s Store, name, from string) error {
	f, err := os.Open(from)
	if err != nil {
		return err
	}
	defer f.Close()
	w, err := s.Create(ctx, name)
	if err != nil {
		return err
	}
	defer w.Abort()
	if _, err := io.Copy(w, f); err != nil {
		return err
	}
	return w.Finish()
}

// Sizes visits the files directly in dir, and returns its folders.
func Sizes(ctx context.Context, s Store, dir string, visit func(name string, size int64)) (folders []string, err error) {
	add := func(e Entry, size int64) {
		if e.IsDir {
			folders = append(folders, e.Name)
		} else {
			visit(e.Name, size)
		}
	}
	if objects := s.ObjectStore(); objects != nil {
		err = objects.Walk(ctx, dir, mostKeys, func(page []Listed) bool {
			for _, listed := range page {
				add(listed.Entry, listed.size)
			}
			return true
		})
		return folders, err
	}
	entries, err := s.List(ctx, dir)
	for _, e := range entries {
		if e.IsDir {
			add(e, 0)
		} else if f, err := s.Open(ctx, dir+"/"+e.Name); err == nil { // else cleanup has just taken it
			add(e, f.Size())
			_ = f.Close()
		}
	}
	return folders, err
}
