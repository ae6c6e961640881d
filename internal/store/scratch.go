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
	"sync"
	"time"

	"lancekeeper/internal/filelock"
	"lancekeeper/internal/wait"
)

// A scratch folder is where a child process makes files for a table, so that it never
// writes among the table's own. Its owner keeps the folder above it, its home, locked.
// So a table has one at a time, and one in an unlocked home has been abandoned.
const scratchSuffix = ".upkeep1"

// ErrClaimed means that another process of ours is doing the table's upkeep.
var ErrClaimed = errors.New("another process is doing the table's upkeep")

// ClaimScratch makes a scratch folder, or fails with ErrClaimed. It lies inside the table, so that Import needs no copy.
func (l *Local) ClaimScratch() (dir string, release func(), err error) {
	home := filepath.Join(l.root, journalDir)
	l.wasTable.Store(true)
	if err := l.makeFolder(journalDir); err != nil {
		return "", nil, err
	}
	dir, unlock, err := claimScratch(home)
	return dir, func() {
		unlock()
		// A child's write brings back the folders of a table that was dropped under it.
		if _, err := os.Stat(filepath.Join(l.root, versionsDir)); errors.Is(err, fs.ErrNotExist) && os.Remove(home) == nil {
			_ = os.Remove(l.root)
		}
	}, err
}

// ClaimScratch makes a scratch folder in a local home, or in a temporary one if that is empty. A lease in the
// bucket keeps other machines out. No commit depends on it: if it runs out too soon, work is done twice.
func (s *ObjectStore) ClaimScratch(ctx context.Context, home string) (dir string, release func(), err error) {
	endLease, err := s.lease(ctx)
	if err != nil {
		return "", nil, err
	}
	unlock := func() { _ = os.RemoveAll(dir) }
	if home == "" {
		dir, err = os.MkdirTemp("", "lancekeeper-")
	} else if err = os.MkdirAll(home, 0o700); err == nil {
		dir, unlock, err = claimScratch(home)
	}
	if err != nil {
		endLease()
		return "", nil, err
	}
	return dir, func() { unlock(); endLease() }, nil
}

// lease puts an empty file, and puts it again until release. It is named like a
// journal, which tells its owner and has a sweep remove it if we die.
func (s *ObjectStore) lease(ctx context.Context) (release func(), err error) {
	const suffix, renewal, lifetime = scratchSuffix + journalSuffix, time.Minute, 5 * time.Minute
	id, endID := newJournalID()
	name := journalDir + "/" + id + suffix
	checkRivals := func() error {
		journals, err := s.listJournals(ctx)
		for other, parts := range journals {
			if other != id && strings.HasSuffix(parts[0].Name, suffix) && ageOf(parts) < lifetime && !isAbandoned(other, 0) {
				return ErrClaimed
			}
		}
		return err
	}
	if err := checkRivals(); err != nil {
		endID()
		return nil, err
	}
	renewing, stop := context.WithCancel(context.WithoutCancel(ctx))
	var renewer sync.WaitGroup
	renewer.Go(func() {
		for wait.Sleep(renewing, renewal) == nil {
			_, _, _ = s.put(renewing, name, nil, false)
		}
	})
	release = func() {
		stop()
		renewer.Wait()
		brief, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		_ = s.Remove(brief, name) // else a sweep does
		endID()
	}
	// Of two that put at once, at least one sees the other.
	if _, _, err = s.put(ctx, name, nil, false); err == nil {
		err = checkRivals()
	}
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

func claimScratch(home string) (dir string, release func(), err error) {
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
	}
	if err := os.Mkdir(dir, 0o777); err != nil {
		release()
		return "", nil, err
	}
	return dir, release, nil
}

// InScratch returns the names in the folder dir of each table in a scratch folder. Upkeep may have imported them.
func (l *Local) InScratch(dir string) []string {
	names, _ := fs.Glob(os.DirFS(l.root), path.Join(journalDir, "*"+scratchSuffix, "*", dir, "*")) // a valid pattern
	for i, name := range names {
		names[i] = path.Base(name)
	}
	return names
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
		err = objects.Walk(ctx, dir, mostKeys, func(page []Listed, _ bool) bool {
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
