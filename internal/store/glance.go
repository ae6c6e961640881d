package store

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"
)

// These look at what other processes are writing. They give hints, on which no
// commit depends for its safety, so an error counts as nothing to be seen.

// Stat describes a file or folder, or returns nil.
func (l *Local) Stat(name string) fs.FileInfo {
	if !fs.ValidPath(name) {
		return nil
	}
	info, _ := os.Lstat(filepath.Join(l.root, filepath.FromSlash(name)))
	return info
}

// Glance describes the wanted entries of dir. It reads no more than so many
// names, however many there are.
func (l *Local) Glance(dir string, most int, wanted func(name string) bool) (found []fs.FileInfo) {
	if !fs.ValidPath(dir) {
		return nil
	}
	f, err := os.OpenFile(filepath.Join(l.root, filepath.FromSlash(dir)), os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	// A description costs about as much as this many names.
	const statCost = 5
	for most > 0 {
		names, _ := f.Readdirnames(min(most, 256))
		if most -= len(names); len(names) == 0 {
			break
		}
		for _, name := range names {
			if !wanted(name) {
				continue
			}
			if info := l.Stat(path.Join(dir, name)); info != nil {
				found, most = append(found, info), most-statCost
			}
		}
	}
	return found
}
