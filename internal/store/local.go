package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
)

// Local is a Store in a folder of this machine.
type Local struct {
	// Sync is the only way in which a file or a folder is made durable, so that
	// a test can see what a power loss would leave.
	Sync func(*os.File) error

	root string
	// wasTable is set once versionsDir has been listed. If that folder is
	// missing later, the table is being dropped, not being made.
	wasTable atomic.Bool
	journal  atomic.Pointer[journal]

	mu       sync.Mutex
	unsynced map[string]struct{} // folders with entries that a power loss could undo
}

const versionsDir = "_versions"

// NewLocal returns the Store at an absolute path.
func NewLocal(root string) *Local {
	return &Local{Sync: (*os.File).Sync, root: root, unsynced: map[string]struct{}{}}
}

// MakeRoot creates the folder of a new table, and makes its name durable.
func (l *Local) MakeRoot() error {
	if err := os.MkdirAll(l.root, 0o777); err != nil {
		return err
	}
	return l.syncFolder(filepath.Dir(l.root))
}

// URL implements Store.
func (l *Local) URL() string { return FileURL(l.root) }

// ObjectStore implements Store.
func (l *Local) ObjectStore() *ObjectStore { return nil }

// path refuses names that lead out of the root, as a manifest's might.
func (l *Local) path(ctx context.Context, name string) (string, error) {
	if !fs.ValidPath(name) {
		return "", &fs.PathError{Op: "open", Path: name, Err: fs.ErrInvalid}
	}
	return filepath.Join(l.root, filepath.FromSlash(name)), ctx.Err()
}

// Open implements Store.
func (l *Local) Open(ctx context.Context, name string) (File, error) {
	p, err := l.path(ctx, name)
	if err != nil {
		return nil, err
	}
	// O_NONBLOCK: opening a named pipe would otherwise wait for a writer.
	f, err := os.OpenFile(p, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, explainDenied(err)
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", p)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return localFile{f, info.Size()}, nil
}

func explainDenied(err error) error {
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return fmt.Errorf("%w (LanceDB 0.38 writes files that only their owner can read: run lancekeeper as the user that writes the table)", err)
}

type localFile struct {
	*os.File
	size int64
}

func (f localFile) Size() int64 { return f.size }

// List implements Store.
func (l *Local) List(ctx context.Context, dir string) ([]Entry, error) {
	p, err := l.path(ctx, dir)
	if err != nil {
		return nil, err
	}
	f, err := os.OpenFile(p, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	if err != nil {
		return nil, explainDenied(err)
	}
	defer f.Close()
	if dir == versionsDir {
		l.wasTable.Store(true)
	}
	found, err := f.ReadDir(-1)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if dir == versionsDir && len(found) >= leastMirrored {
		startMirror(p)
	}
	entries := make([]Entry, len(found))
	for i, e := range found {
		entries[i] = Entry{Name: e.Name(), IsDir: e.IsDir()}
		if e.Type()&fs.ModeSymlink != 0 {
			target, err := os.Stat(filepath.Join(p, e.Name()))
			entries[i].IsDir = err == nil && target.IsDir()
		}
	}
	return entries, nil
}

// leastMirrored is the number of manifests from which it pays to keep their names in memory.
const leastMirrored = 256

// ManifestEnds implements Store.
func (l *Local) ManifestEnds(n int) (names []string, total int) {
	if names, total = mirroredEnds(filepath.Join(l.root, versionsDir), n); names != nil {
		l.wasTable.Store(true)
	}
	return names, total
}

// Create implements Store.
func (l *Local) Create(ctx context.Context, name string) (Writer, error) {
	f, err := l.createFile(ctx, name)
	if err != nil {
		return nil, err
	}
	return newLocalWriter(l, f), nil
}

func (l *Local) createFile(ctx context.Context, name string) (*os.File, error) {
	if _, err := l.path(ctx, name); err != nil {
		return nil, err
	}
	l.note(name)
	return l.openNew(name)
}

func (l *Local) openNew(name string) (*os.File, error) {
	p := filepath.Join(l.root, filepath.FromSlash(name))
	const flags = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	f, err := os.OpenFile(p, flags, 0o666)
	if errors.Is(err, fs.ErrNotExist) {
		if err = l.makeFolder(path.Dir(name)); err == nil {
			f, err = os.OpenFile(p, flags, 0o666)
		}
	}
	return f, explainDenied(err)
}

// makeFolder gives new folders the root's mode and, where we may, its owner:
// the table's own writers must be able to add and clean up files there.
func (l *Local) makeFolder(dir string) error {
	root, err := os.Stat(l.root)
	if err != nil || dir == "." {
		return err
	}
	if err := l.makeFolder(path.Dir(dir)); err != nil {
		return err
	}
	// A new folder would fail the drop with "Directory not empty".
	if l.wasTable.Load() {
		if _, err := os.Stat(filepath.Join(l.root, versionsDir)); err != nil || dir == versionsDir {
			return err
		}
	}
	p := filepath.Join(l.root, filepath.FromSlash(dir))
	if err := os.Mkdir(p, 0o700); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	if owner, ok := root.Sys().(*syscall.Stat_t); ok {
		if os.Lchown(p, int(owner.Uid), int(owner.Gid)) != nil {
			_ = os.Lchown(p, -1, int(owner.Gid))
		}
	}
	l.markUnsynced(filepath.Dir(p))
	// A sandbox may forbid the set-group-id bit, and some file systems any mode.
	if os.Chmod(p, root.Mode()&(fs.ModePerm|fs.ModeSetgid)) != nil {
		_ = os.Chmod(p, root.Mode().Perm())
	}
	return nil
}

// StagingPrefix starts the name of a file on its way through PutIfAbsent. Lance
// ignores names that start with ".tmp".
const StagingPrefix = ".tmp-lk-"

// PutIfAbsent implements Store. A hard link cannot replace a file, and readers
// never see a partial one.
func (l *Local) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	p, err := l.path(ctx, name)
	if err != nil {
		return err
	}
	l.note(name)
	staging, err := l.createFile(ctx, path.Join(path.Dir(name), StagingPrefix+rand.Text()))
	if err != nil {
		return err
	}
	defer l.discard(staging)
	_, err = staging.Write(data)
	if err = errors.Join(err, l.Sync(staging), staging.Close()); err != nil {
		return err
	}
	if err := l.syncFolders(); err != nil {
		return err
	}
	if err := os.Link(staging.Name(), p); err != nil {
		return err
	}
	return l.syncFolder(filepath.Dir(p))
}

// PutHint implements Store.
func (l *Local) PutHint(ctx context.Context, name string, data []byte) error {
	p, err := l.path(ctx, name)
	if err != nil {
		return err
	}
	// In a sticky folder, writers of other users could never replace our file.
	if folder, err := os.Stat(filepath.Dir(p)); err != nil || folder.Mode()&fs.ModeSticky != 0 {
		return err
	}
	f, err := os.OpenFile(p, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}

// Remove implements Store.
func (l *Local) Remove(ctx context.Context, name string) error {
	p, err := l.path(ctx, name)
	if err != nil {
		return err
	}
	return unlessGone(os.Remove(p))
}

func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (l *Local) markUnsynced(dir string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unsynced[dir] = struct{}{}
}

// syncFolders holds the lock throughout, so that a concurrent caller cannot
// pass while a folder that it depends on is still being synced.
func (l *Local) syncFolders() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for dir := range l.unsynced {
		if err := l.syncFolder(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		delete(l.unsynced, dir)
	}
	return nil
}

func (l *Local) syncFolder(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	// Some network and FUSE file systems cannot sync a folder at all.
	if err := l.Sync(f); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}
