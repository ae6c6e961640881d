package watcher

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/store"
)

const tableSuffix = ".lance"

// Found is what a path stands for.
type Found struct {
	// Named is set if the path is itself a table, or is meant to be one.
	Named bool
	// Tables are sorted. Some may have no version yet.
	Tables []string

	databases []string
}

// Find resolves a table, a LanceDB database folder or a glob of either. A
// path that matches nothing is fs.ErrNotExist. Tables that were found are
// returned with an error too.
func Find(ctx context.Context, path string) (Found, error) {
	var matches []string
	var err error
	if store.IsLocal(path) {
		matches, err = expand(path)
	} else if matches, err = expandRemote(ctx, path); err == nil && len(matches) == 0 {
		err = &fs.PathError{Op: "match", Path: path, Err: fs.ErrNotExist}
	}
	if err != nil {
		return Found{}, err
	}
	var found Found
	for _, match := range matches {
		literal := match == path
		if !literal && store.IsLocal(match) && isInsideTable(match) {
			continue
		}
		tables, isTable, listErr := tablesAt(ctx, match)
		if err = errors.Join(err, listErr); isTable {
			found.Named, found.Tables = literal, append(found.Tables, match)
		} else {
			found.Tables, found.databases = append(found.Tables, tables...), append(found.databases, match)
		}
	}
	slices.Sort(found.Tables)
	return found, err
}

// expand returns the folders that a local path names. A folder with a wildcard in
// its own name is taken as it is.
func expand(path string) ([]string, error) {
	info, err := os.Stat(path)
	switch {
	case err == nil && info.IsDir():
		return []string{path}, nil
	case err == nil:
		return nil, fmt.Errorf("%s is a file, not a table or a database folder", path)
	case !hasGlob(path):
		return nil, err
	}
	matches, err := filepath.Glob(path)
	if matches = slices.DeleteFunc(matches, func(m string) bool { return !isFolder(m) }); err == nil && len(matches) == 0 {
		err = &fs.PathError{Op: "match", Path: path, Err: fs.ErrNotExist}
	}
	return matches, err
}

func tablesAt(ctx context.Context, location string) (tables []string, isTable bool, err error) {
	s, err := store.At(location)
	if err != nil {
		return nil, true, nil //nolint:nilerr // a pass refuses it by name
	}
	entries, err := s.List(ctx, ".")
	if err == nil && len(entries) == 0 && s.Remote() != nil { // S3 has no empty folders
		return nil, false, &fs.PathError{Op: "list", Path: location, Err: fs.ErrNotExist}
	}
	for _, e := range entries {
		switch {
		case !e.IsDir:
		case e.Name == lance.VersionsDir:
			return nil, true, nil
		case strings.HasSuffix(e.Name, tableSuffix):
			tables = append(tables, strings.TrimSuffix(location, "/")+"/"+e.Name)
		}
	}
	// A database may be called x.lance too.
	if tables == nil && strings.HasSuffix(location, tableSuffix) { // a pass reports any error
		return nil, true, nil
	}
	return tables, false, err
}

// IsGone reports whether a local table surely does not exist. One that cannot
// be reached may.
func IsGone(table string) bool {
	_, err := os.Stat(filepath.Join(table, lance.VersionsDir))
	return store.IsLocal(table) && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR))
}

// isInsideTable spots branches and MemWAL generations, which have manifests of
// their own but are parts of another table, and the folders that hold them.
func isInsideTable(path string) bool {
	for dir := path; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if name := filepath.Base(dir); name == "tree" || name == "_mem_wal" {
			if isFolder(filepath.Join(filepath.Dir(dir), lance.VersionsDir)) {
				return true
			}
		}
	}
	return false
}

// foldersAbove returns the folders in which a change can alter what a local
// path matches: its parents, up to the first that exists and has no wildcard.
func foldersAbove(path string) (folders []string) {
	for dir := filepath.Dir(path); ; dir = filepath.Dir(dir) {
		matches, _ := expand(dir)
		folders = append(folders, matches...)
		if slices.Contains(matches, dir) || dir == filepath.Dir(dir) {
			return folders
		}
	}
}

// leadsTo reports whether name is a match of path, or on the way to one.
func leadsTo(name, path string) bool {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if ok, _ := filepath.Match(path, name); ok || path == name {
			return true
		}
	}
	return false
}

func hasGlob(path string) bool { return strings.ContainsAny(path, "*?[") }

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
