package prune

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/store"
	"lancekeeper/internal/wait"
)

// leastAge is longer than any commit takes after writing its signatures, plus the error of a store's clock.
const leastAge = time.Hour

// putBackGrace is how long a pass that is told to stop may still take to put files back.
const putBackGrace = 3 * time.Second

// search finds which signature files are named by no version, of the table or of a branch.
// Tagged and detached versions lie among the others.
type search struct {
	unnamed map[string]store.Described // by digest
	read    map[string]bool            // manifests, by path
}

// newSearch takes the table's folder, if it is local.
func newSearch(ctx context.Context, files store.Store, folder *store.Local) (*search, error) {
	s := &search{unnamed: map[string]store.Described{}, read: map[string]bool{}}
	found, err := store.Describe(ctx, files, folder, computed.SignaturesDir)
	for _, f := range found {
		if digest, ok := computed.SignatureDigest(f.Path); ok {
			s.unnamed[digest] = f
		}
	}
	return s, err
}

// readVersions reads at most so many new manifests, and reports whether that was all of them.
func (s *search) readVersions(ctx context.Context, files store.Store, most int) (isDone bool, err error) {
	// Always list twice: a listing can miss both a version that cleanup is removing and its successor.
	for listings := 2; listings > 0 && len(s.unnamed) > 0; listings-- {
		manifests, err := listManifests(ctx, files, ".")
		if err != nil {
			return false, err
		}
		manifests = slices.DeleteFunc(manifests, func(name string) bool { return s.read[name] })
		count := min(len(manifests), most)
		wasCleaned, err := s.readManifests(ctx, files, manifests[:count])
		if most -= count; err != nil || count < len(manifests) {
			return false, err
		}
		if wasCleaned { // a newer version may have taken over its files
			listings = 2
		}
	}
	return true, nil
}

func (s *search) readManifests(ctx context.Context, files store.Store, names []string) (wasCleaned bool, err error) {
	var mu sync.Mutex
	err = store.Each(files, len(names), func(i int) error {
		data, err := store.ReadAll(ctx, files, names[i])
		isGone := errors.Is(err, fs.ErrNotExist)
		if err != nil && !isGone {
			return err
		} else if !isGone && !lance.HasManifestFooter(data) {
			return fmt.Errorf("%s does not end in a Lance footer", names[i])
		}
		mu.Lock()
		defer mu.Unlock()
		for digest := range computed.SignatureDigestsIn(data) {
			delete(s.unnamed, digest)
		}
		s.read[names[i]], wasCleaned = true, wasCleaned || isGone
		return nil
	})
	return wasCleaned, err
}

// listManifests returns those of the table, for ".", or of the branches under a folder.
func listManifests(ctx context.Context, files store.Store, root string) (manifests []string, err error) {
	versions, err := files.List(ctx, path.Join(root, lance.VersionsDir))
	if err != nil {
		return nil, err
	}
	for _, e := range versions {
		if path.Ext(e.Name) == ".manifest" {
			manifests = append(manifests, path.Join(root, lance.VersionsDir, e.Name))
		}
	}
	isTable, below := manifests != nil, []store.Entry{{Name: "tree", IsDir: true}}
	if root == "." && !isTable {
		return nil, lance.ErrNoTable
	} else if root != "." {
		if below, err = files.List(ctx, root); err != nil {
			return nil, err
		}
	}
	// A branch's name may have slashes, so there can be branches among the folders of another.
	for _, e := range below {
		if !e.IsDir || isTable && (e.Name == lance.DataDir || strings.HasPrefix(e.Name, "_")) {
			continue
		}
		more, err := listManifests(ctx, files, path.Join(root, e.Name))
		if err != nil {
			return nil, err
		}
		manifests = append(manifests, more...)
	}
	return manifests, nil
}

// remove removes the unnamed files that are old enough, and says when the others will be.
func (s *search) remove(ctx context.Context, files store.Store) (removed int, retryAt time.Time, err error) {
	const batchBytes = 32 << 20
	now := time.Now()
	for digest, f := range s.unnamed {
		if now.Sub(f.Modified) < leastAge {
			retryAt = now.Add(leastAge)
			delete(s.unnamed, digest)
		}
	}
	for left := slices.Sorted(maps.Keys(s.unnamed)); len(left) > 0 && err == nil; {
		var batch []string
		for bytes := int64(0); len(left) > 0 && bytes < batchBytes; left = left[1:] {
			if f, ok := s.unnamed[left[0]]; ok {
				batch, bytes = append(batch, left[0]), bytes+f.Size
			}
		}
		var count int
		count, err = s.removeBatch(ctx, files, batch)
		removed += count
	}
	return removed, retryAt, err
}

// removeBatch puts back the files that a commit has named meanwhile. A name follows the contents, so a
// commit can take up an old file. One of ours that lands after we have looked writes the file again itself.
func (s *search) removeBatch(ctx context.Context, files store.Store, digests []string) (removed int, err error) {
	contents := make([][]byte, len(digests))
	err = store.Each(files, len(digests), func(i int) error {
		name := computed.SignaturePath(digests[i])
		data, err := store.ReadAll(ctx, files, name)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		contents[i] = data
		return files.Remove(ctx, name)
	})
	ctx, cancel := wait.WithGrace(ctx, putBackGrace)
	defer cancel()
	_, readErr := s.readVersions(ctx, files, math.MaxInt)
	if errors.Is(readErr, lance.ErrNoTable) {
		return 0, readErr
	}
	err = errors.Join(err, readErr)
	for i, digest := range digests {
		if _, isUnnamed := s.unnamed[digest]; contents[i] != nil && isUnnamed {
			removed++
		} else if contents[i] != nil {
			if putErr := files.PutIfAbsent(ctx, computed.SignaturePath(digest), contents[i]); !errors.Is(putErr, fs.ErrExist) {
				err = errors.Join(err, putErr)
			}
		}
	}
	return removed, err
}
