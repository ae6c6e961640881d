package store

import (
	"context"
	"path"
	"time"
)

// Described is a file with its size and the time when it was written.
type Described struct {
	Path     string
	Size     int64
	Modified time.Time
}

// Describe returns the files of dir in no order. folder is the root of s, unless s is an object store.
func Describe(ctx context.Context, s Store, folder *Local, dir string) (files []Described, err error) {
	if objects := s.ObjectStore(); objects != nil {
		err = objects.Walk(ctx, dir, mostKeys, func(page []Listed, _ bool) bool {
			for _, e := range page {
				if !e.IsDir {
					files = append(files, Described{path.Join(dir, e.Name), e.size, e.modified})
				}
			}
			return true
		})
		return files, err
	}
	entries, err := s.List(ctx, dir)
	for _, e := range entries {
		name := path.Join(dir, e.Name)
		if info := folder.Stat(name); info != nil && !e.IsDir {
			files = append(files, Described{name, info.Size(), info.ModTime()})
		}
	}
	return files, err
}
