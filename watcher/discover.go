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
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/namespace"
	"lancekeeper/internal/store"
)

const tableSuffix = namespace.TableSuffix

// Found is what a path stands for.
type Found struct {
	// Named is set if the path is itself a table, or is meant to be one.
	Named bool
	// Tables are sorted. Some may have no version yet.
	Tables []string
	// PassedOver has the reason for each table that is not among Tables, though
	// it lies in a database's folder or the database's catalog names it.
	PassedOver map[string]string

	databases []database
}

// database is the result of searching one folder.
type database struct {
	location   string
	hasCatalog bool
	tables     []string
	others     []string // its remaining folders
	err        error
}

// Find resolves a table, a LanceDB database folder or a glob of either. A
// path that matches nothing is fs.ErrNotExist. Tables that were found are
// returned with an error too.
func Find(ctx context.Context, path string) (Found, error) {
	found, err := search(ctx, path)
	found.passOver(tablesAmong(ctx, found.others()))
	return found, err
}

// search is Find without the check of the other folders, which on S3 takes a request each.
func search(ctx context.Context, path string) (Found, error) {
	var matches []string
	var err error
	if store.IsLocal(path) {
		matches, err = expand(path)
	} else if matches, err = expandPrefixes(ctx, path); err == nil && len(matches) == 0 {
		err = &fs.PathError{Op: "match", Path: path, Err: fs.ErrNotExist}
	}
	if err != nil {
		return Found{}, err
	}
	found := Found{PassedOver: map[string]string{}}
	for _, match := range matches {
		literal := match == path
		if !literal && (filepath.Base(match) == namespace.CatalogDir || store.IsLocal(match) && isInsideTable(match)) {
			continue
		}
		db, isTable := list(ctx, match)
		if isTable {
			found.Named, found.Tables = literal, append(found.Tables, match)
			continue
		}
		if db.hasCatalog && db.err == nil {
			db.addCatalog(ctx, found.PassedOver)
		}
		err = errors.Join(err, db.err)
		found.Tables, found.databases = append(found.Tables, db.tables...), append(found.databases, db)
	}
	slices.Sort(found.Tables)
	found.Tables = slices.Compact(found.Tables)
	return found, err
}

// expand returns the folders that a local path names. A folder with a wildcard in
// its own name is taken as it is.
func expand(path string) ([]string, error) {
	info, err := os.Stat(path)
	switch {
	case err == nil && info.IsDir():
		return []string{path}, nil
	case err == nil && slices.Contains([]string{".yaml", ".yml"}, filepath.Ext(path)):
		return nil, fmt.Errorf("%s is a file, not a table or a database folder; give a config with --config", path)
	case err == nil:
		return nil, fmt.Errorf("%s is a file, not a table or a database folder", path)
	case !hasGlob(path) && isFolder(path+tableSuffix):
		return nil, fmt.Errorf("%w; did you mean %s?", err, filepath.Base(path)+tableSuffix)
	case !hasGlob(path):
		return nil, err
	}
	matches, err := filepath.Glob(path)
	if matches = slices.DeleteFunc(matches, func(m string) bool { return !isFolder(m) }); err == nil && len(matches) == 0 {
		err = &fs.PathError{Op: "match", Path: path, Err: fs.ErrNotExist}
	}
	return matches, err
}

func list(ctx context.Context, location string) (db database, isTable bool) {
	db.location = location
	s, err := store.At(location)
	if err != nil {
		return db, true // a pass refuses it by name
	}
	entries, err := s.List(ctx, ".")
	if db.err = err; err == nil && len(entries) == 0 && s.ObjectStore() != nil { // S3 has no empty folders
		db.err = &fs.PathError{Op: "list", Path: location, Err: fs.ErrNotExist}
		return db, false
	}
	for _, e := range entries {
		switch {
		case !e.IsDir:
		case e.Name == lance.VersionsDir:
			return db, true
		case e.Name == namespace.CatalogDir:
			db.hasCatalog = true
		case strings.HasSuffix(e.Name, tableSuffix):
			db.tables = append(db.tables, namespace.Join(location, e.Name))
		default:
			db.others = append(db.others, namespace.Join(location, e.Name))
		}
	}
	// A database may be called x.lance too. For a table, a pass reports any error.
	return db, db.tables == nil && !db.hasCatalog && strings.HasSuffix(location, tableSuffix)
}

var catalogs = namespace.Reader{Open: store.At}

// addCatalog adds the tables that the database's catalog lists.
func (db *database) addCatalog(ctx context.Context, passedOver map[string]string) {
	catalog, err := catalogs.Read(ctx, db.location)
	if err != nil {
		db.others, db.err = nil, err // any of them may be listed
		return
	}
	listed := map[string]bool{}
	for _, t := range catalog.Tables {
		db.tables, listed[t.Location] = append(db.tables, t.Location), true
	}
	db.others = slices.DeleteFunc(db.others, func(folder string) bool { return listed[folder] })
	for _, t := range catalog.Outside {
		passedOver[namespace.Join(db.location, t.String())] = fmt.Sprintf("the catalog places it at %q, which is not below the database", t.Location)
	}
}

func (f *Found) others() (folders []string) {
	for _, db := range f.databases {
		folders = append(folders, db.others...)
	}
	return folders
}

// passOver records tables that LanceDB would not open by any name. They may be
// backups, or deregistered, so we change them only if they are named.
func (f *Found) passOver(tables []string) {
	for _, table := range tables {
		f.PassedOver[table] = "it is not named *.lance, and no namespace lists it; give its own path to have it kept, or exclude it"
	}
}

// tablesAmong skips a folder that it cannot list.
func tablesAmong(ctx context.Context, folders []string) (tables []string) {
	isTable := make([]bool, len(folders))
	each(ctx, len(folders), func(ctx context.Context, i int) {
		if s, err := store.At(folders[i]); err == nil {
			_, err = lance.NewTable(s).HeadVersion(ctx)
			isTable[i] = err == nil || fault.IsRefusal(err)
		}
	})
	for i, folder := range folders {
		if isTable[i] {
			tables = append(tables, folder)
		}
	}
	return tables
}

// IsGone reports whether a local table surely does not exist. It returns false for
// one that cannot be reached.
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
