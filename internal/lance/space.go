package lance

import (
	"context"
	"path"
	"slices"
	"sync/atomic"

	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/store"
)

// HasBlobs reports whether data files may have sidecars.
func (s *Snapshot) HasBlobs() bool { return slices.ContainsFunc(s.fields, (*schema.Field).HasBlob) }

// StoredBytes measures a data file with its sidecars, which the manifest does not count.
func (t *Table) StoredBytes(ctx context.Context, f *pb.DataFile) (bytes int64, err error) {
	base, name, err := t.under(f.BaseId, DataDir, f.GetPath())
	if err != nil {
		return 0, err
	}
	if bytes = int64(f.GetSize()); bytes == 0 {
		opened, err := base.Open(ctx, name)
		if err != nil {
			return 0, err
		}
		bytes = opened.Size()
		_ = opened.Close()
	}
	_, err = store.Sizes(ctx, base, sidecarDir(name), func(_ string, size int64) { bytes += size })
	return bytes, err
}

// UnusedBytes adds up the table's files that head does not need.
func (t *Table) UnusedBytes(ctx context.Context, head *Snapshot) (int64, error) {
	used := map[string]bool{
		head.naming.manifestPath(head.Version()): true, hintPath: true, "_transactions/" + head.manifest.GetTransactionFile(): true,
	}
	for _, fragment := range head.Fragments() {
		used[DeletionPath(fragment)] = true
		for _, f := range fragment.GetFiles() {
			used[DataPath(f)], used[sidecarDir(DataPath(f))] = true, true
		}
	}
	for _, segment := range head.indices {
		used[segmentDir(segment)] = true
	}
	var total atomic.Int64
	var measure func(dir string) error
	measure = func(dir string) error {
		if used[dir] {
			return nil
		}
		folders, err := store.Sizes(ctx, t.Store, dir, func(name string, size int64) {
			if !used[path.Join(dir, name)] {
				total.Add(size)
			}
		})
		if err != nil || len(folders) == 0 {
			return err
		}
		return store.Each(t.Store, len(folders), func(i int) error { return measure(path.Join(dir, folders[i])) })
	}
	dirs := []string{DataDir, indicesDir, deletionsDir, VersionsDir, "_transactions"}
	err := store.Each(t.Store, len(dirs), func(i int) error { return measure(dirs[i]) })
	return total.Load(), err
}
