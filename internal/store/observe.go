package store

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"
)

// These methods observe what other processes are writing. No commit depends on
// them for its safety, so they treat an error as an empty result.

// Stat describes a file or folder, or returns nil.
func (l *Local) Stat(name string) fs.FileInfo {
	if !fs.ValidPath(name) {
		return nil
	}
	info, _ := os.Lstat(filepath.Join(l.root, filepath.FromSlash(name)))
	return info
}

// ScanDir describes the wanted entries of dir. It stops after the work of reading
// limit names, so it can miss some.
func (l *Local) ScanDir(dir string, limit int, wanted func(name string) bool) (found []fs.FileInfo) {
	if !fs.ValidPath(dir) {
		return nil
	}
	f, err := os.OpenFile(filepath.Join(l.root, filepath.FromSlash(dir)), os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	// One stat costs about as much as reading this many names.
	const statCost = 5
	for limit > 0 {
		names, _ := f.Readdirnames(min(limit, 256))
		if limit -= len(names); len(names) == 0 {
			break
		}
		for _, name := range names {
			if !wanted(name) {
				continue
			}
			if info := l.Stat(path.Join(dir, name)); info != nil {
				found, limit = append(found, info), limit-statCost
			}
		}
	}
	return found
}
