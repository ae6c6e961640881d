package state

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"lancekeeper/internal/filelock"
)

// Dir is the state folder, with a file for each table. An empty Dir keeps nothing.
type Dir string

// DefaultDir follows systemd, then the XDG base directories.
func DefaultDir() Dir {
	if dirs := filepath.SplitList(os.Getenv("STATE_DIRECTORY")); len(dirs) > 0 {
		return Dir(dirs[0])
	}
	base := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(base) {
		home, err := os.UserHomeDir()
		if err != nil {
			return ""
		}
		base = filepath.Join(home, ".local", "state")
	}
	return Dir(filepath.Join(base, "lancekeeper"))
}

func (d Dir) path(table string) string {
	sum := sha256.Sum256([]byte(table))
	return filepath.Join(string(d), fmt.Sprintf("%x.state", sum[:16]))
}

// Load returns a table's cache. With an error it returns an empty cache, which the caller can use.
func (d Dir) Load(table string) (Cache, error) {
	if d == "" {
		return NewCache(), nil
	}
	data, err := os.ReadFile(d.path(table))
	if errors.Is(err, fs.ErrNotExist) {
		return NewCache(), nil
	} else if err != nil {
		return NewCache(), err
	}
	cache, ok := decode(data)
	if !ok {
		return NewCache(), fmt.Errorf("%s is damaged, or of a later format", d.path(table))
	}
	return cache, nil
}

// Remove deletes a table's cache and checkpoints, if there are any.
func (d Dir) Remove(table string) error {
	if d == "" {
		return nil
	}
	queue, lock := d.lockPaths(table)
	var err error
	for _, path := range []string{d.path(table), d.path(table) + stagingSuffix, d.functionsPath(table), string(d.Derived(table)), d.ScratchHome(table), queue, lock} {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}

// Save replaces a table's cache. It does not sync: a torn file fails its checksum.
func (d Dir) Save(table string, cache Cache) error {
	if d == "" {
		return nil
	}
	data, err := encode(table, cache)
	if err != nil {
		return err
	}
	return replaceFile(d.path(table), data)
}

// stagingSuffix is fixed, so that the next save reuses a file that a killed process left.
const stagingSuffix = ".new"

// replaceFile does nothing if another process is saving the same file, since its
// contents are as good as ours.
func replaceFile(path string, data []byte) error {
	// Private, because error messages quote the table's values.
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	staging, err := os.OpenFile(path+stagingSuffix, os.O_WRONLY|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return err
	}
	defer staging.Close()
	if errors.Is(filelock.Try(staging, filelock.Exclusive), filelock.ErrHeld) {
		return nil
	}
	opened, _ := staging.Stat()
	if named, _ := os.Stat(staging.Name()); !os.SameFile(opened, named) { // the other has just renamed it
		return nil
	}
	_, err = staging.Write(data)
	if err = errors.Join(err, staging.Truncate(int64(len(data)))); err == nil {
		err = os.Rename(staging.Name(), path)
	}
	if err != nil {
		_ = os.Remove(staging.Name())
	}
	return err
}
