package state

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"syscall"

	"lancekeeper/internal/filelock"
)

// Dir is the state folder, with a file for each table: a header line that
// holds the format's version and a checksum, then JSON. An empty Dir keeps nothing.
type Dir string

const headerFormat = "lancekeeper-state 1 %08x\n"

type document struct {
	Table         string                     `json:"table"`
	URL           string                     `json:"url,omitempty"`
	ExternalBlobs []string                   `json:"external_blobs,omitempty"`
	Entries       []record                   `json:"entries"`
	Columns       map[int32]History          `json:"columns,omitempty"`
	Indexes       map[string]CheckedIndex    `json:"indexes,omitempty"`
	Functions     map[string]FunctionHistory `json:"functions,omitempty"`
	Upkeep        Upkeep                     `json:"upkeep,omitzero"`
	Pruning       Pruning                    `json:"pruning,omitzero"`
}

type record struct {
	Field    int32  `json:"field"`
	Fragment uint64 `json:"fragment"`
	Entry
}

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
	_, body, _ := bytes.Cut(data, []byte("\n"))
	var doc document
	if !bytes.HasPrefix(data, header(body)) || json.Unmarshal(body, &doc) != nil {
		return NewCache(), fmt.Errorf("%s is damaged, or of a later format", d.path(table))
	}
	cache := NewCache()
	cache.URL, cache.ExternalBlobs, cache.Upkeep, cache.Pruning = doc.URL, doc.ExternalBlobs, doc.Upkeep, doc.Pruning
	maps.Copy(cache.Indexes, doc.Indexes)
	maps.Copy(cache.Columns, doc.Columns)
	maps.Copy(cache.Functions, doc.Functions)
	for _, r := range doc.Entries {
		cache.Entries[Key{r.Field, r.Fragment}] = r.Entry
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

func header(body []byte) []byte { return fmt.Appendf(nil, headerFormat, crc32.ChecksumIEEE(body)) }

// Save replaces a table's cache. It does not sync: a torn file fails its checksum.
func (d Dir) Save(table string, cache Cache) error {
	if d == "" {
		return nil
	}
	doc := document{Table: table, URL: cache.URL, ExternalBlobs: cache.ExternalBlobs, Entries: make([]record, 0, len(cache.Entries)), Columns: cache.Columns, Indexes: cache.Indexes, Functions: cache.Functions}
	doc.Upkeep, doc.Pruning = cache.Upkeep, cache.Pruning
	for key, entry := range cache.Entries {
		doc.Entries = append(doc.Entries, record{key.Field, key.Fragment, entry})
	}
	body, err := json.Marshal(doc)
	if err != nil {
		return err
	}
	return replaceFile(d.path(table), append(header(body), body...))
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
