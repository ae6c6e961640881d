// Package store is the only way to a table's bytes.
package store

import (
	"context"
	"errors"
	"fmt"
	"io"
)

// Store is a folder of immutable files, named by slash-separated paths at most
// a few levels deep. A local one never creates its own root, nor any folder once
// the manifests' folder that it has listed is gone, so a table that is dropped
// under us stays dropped. Its methods are safe for concurrent use.
type Store interface {
	// URL is the root as Lance spells it, without a trailing slash.
	URL() string
	// ObjectStore returns the object store behind any wrappers, or nil for a local folder.
	ObjectStore() *ObjectStore
	// Open fails with fs.ErrNotExist if there is no such file.
	Open(ctx context.Context, name string) (File, error)
	// List returns the entries of dir ("." for the root) in no order.
	// A missing folder has none.
	List(ctx context.Context, dir string) ([]Entry, error)
	// ManifestEnds is a cheap listing of a long history: the n first and the n last manifests, by the
	// length of their names and then by their names, and how many there are. It returns none if only List can tell.
	ManifestEnds(n int) (names []string, total int)
	// Create streams a file under a name that nobody else uses or reads yet.
	Create(ctx context.Context, name string) (Writer, error)
	// Import is Create for a finished file on this machine, which must not change afterwards.
	Import(ctx context.Context, name, from string) error
	// PutIfAbsent makes name appear whole or fails with fs.ErrExist. Files
	// finished earlier through this Store are durable before it appears. After
	// any other error the file may or may not be there, and after ErrMayLand it
	// may still appear.
	PutIfAbsent(ctx context.Context, name string, data []byte) error
	// PutHint is a cheaper PutIfAbsent for a file that other writers replace, and
	// that does no harm if it is missing or cut short. No journal notes it.
	PutHint(ctx context.Context, name string, data []byte) error
	// Remove succeeds if the file is already gone.
	Remove(ctx context.Context, name string) error
	// Exclude waits until no other process of ours is committing or holding
	// commits back, and keeps them out until release. It calls waiting once if
	// that takes long. Lance's own writers take no notice, and no commit
	// depends on it for its safety. An object store keeps nobody out.
	Exclude(ctx context.Context, waiting func()) (release func(), err error)
	// Journal notes, until end, each file that is made through this Store,
	// with what version returns at the time. If clean is false, or the process
	// dies, the journal stays for Abandoned to find.
	Journal(version func() uint64) (end func(clean bool))
	// Abandoned calls cleanUp for each journal whose owner is known to be gone, and
	// removes the journal if that succeeds. Without journals it costs one short listing.
	Abandoned(ctx context.Context, cleanUp func([]Made) error) error
}

// File reads ranges of one file.
type File interface {
	io.ReaderAt
	io.Closer
	Size() int64
}

// Planner is a File that is faster if it knows what will be read.
type Planner interface {
	// Plan returns a reader of the file for someone who will go through these
	// ranges more or less in order. It reads nothing yet, and keeps the slice.
	Plan(ranges []Range) io.ReaderAt
}

// Range is the bytes from Start up to End.
type Range struct{ Start, End int64 }

// ErrMayLand marks a put that got no answer, and may still take effect.
var ErrMayLand = errors.New("the store may yet carry it out")

// Writer ends with Finish or Abort.
type Writer interface {
	io.Writer
	// Finish completes the file. If it fails, the file is removed.
	Finish() error
	// Abort removes the file, unless Finish was called before.
	Abort()
}

// Entry is a file or folder in a listing.
type Entry struct {
	Name  string
	IsDir bool
}

// MostWholeBytes bounds what is read in one piece: a manifest, a deletion file,
// a data file's metadata.
const MostWholeBytes = 1 << 30

// ErrTooLarge marks a file beyond MostWholeBytes.
var ErrTooLarge = errors.New("over the limit of 1 GiB")

// ReadAll returns the contents of a file.
func ReadAll(ctx context.Context, s Store, name string) ([]byte, error) {
	if objects := s.ObjectStore(); objects != nil {
		return objects.ReadTagged(ctx, name, "")
	}
	f, err := s.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if f.Size() > MostWholeBytes {
		return nil, fmt.Errorf("%s has %d bytes: %w", name, f.Size(), ErrTooLarge)
	}
	data := make([]byte, f.Size())
	if _, err := io.ReadFull(io.NewSectionReader(f, 0, f.Size()), data); err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	return data, nil
}

// WriteAll writes a small file under a name that nobody else uses.
func WriteAll(ctx context.Context, s Store, name string, data []byte) error {
	w, err := s.Create(ctx, name)
	if err != nil {
		return err
	}
	defer w.Abort()
	if _, err := w.Write(data); err != nil {
		return err
	}
	return w.Finish()
}

// Exists reports whether a file is there.
func Exists(ctx context.Context, s Store, name string) (bool, error) {
	_, err := TagOf(ctx, s, name)
	return err == nil, unlessGone(err)
}

// TagOf returns a file's tag as in Listed, or "" for a local file. It fails with fs.ErrNotExist if there is none.
func TagOf(ctx context.Context, s Store, name string) (string, error) {
	if objects := s.ObjectStore(); objects != nil {
		_, tag, err := objects.stat(ctx, name)
		return tag, err
	}
	f, err := s.Open(ctx, name)
	if err != nil {
		return "", err
	}
	return "", f.Close()
}

// OpenSized is Open for a file that should have this size, or any if that is 0.
func OpenSized(ctx context.Context, s Store, name string, size uint64) (File, error) {
	if objects := s.ObjectStore(); objects != nil && size > 0 && size < tailBytes {
		return objects.openTail(ctx, name, size)
	}
	return s.Open(ctx, name)
}
