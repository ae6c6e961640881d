package namespace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/store"
)

// TableSuffix ends the folder of a table that LanceDB finds without a catalog.
const TableSuffix = ".lance"

// Check returns a table's entry in the nearest catalog above it, or none. It
// refuses a table that we must not commit to: a catalog itself, and one whose
// versions a catalog manages.
func (r *Reader) Check(ctx context.Context, table string) (Table, error) {
	entry, err := r.check(ctx, table)
	if err != nil || !store.IsLocal(table) {
		return entry, err
	}
	// A link must not hide the database that the table is in.
	if target, err := filepath.EvalSymlinks(table); err == nil && target != table {
		if linked, err := r.check(ctx, target); err != nil || entry.Name == "" {
			return linked, err
		}
	}
	return entry, nil
}

func (r *Reader) check(ctx context.Context, table string) (Table, error) {
	if path.Base(table) == CatalogDir {
		return Table{}, fault.Unsupportedf("%s is the catalog of a database's namespaces, which only Lance may change; name the database's folder", CatalogDir)
	}
	plain := strings.HasSuffix(table, TableSuffix) && !strings.Contains(path.Base(table), "$")
	for depth, database := range foldersAbove(table) {
		c, err := r.readIfAny(ctx, database, plain)
		var entry Table
		if at := slices.IndexFunc(c.Tables, func(t Table) bool { return t.Location == table }); at >= 0 {
			entry = c.Tables[at]
		}
		switch {
		case c.managesVersions && (entry.Name != "" || depth == 0 || err != nil):
			return entry, fault.Unsupportedf("the namespace manages its versions, in %s, where a commit of ours would go unseen", Join(database, CatalogDir))
		case (plain || depth > 0) && (fault.IsRefusal(err) || errors.Is(err, fs.ErrPermission)):
			// A catalog that we cannot read stops only the tables that look like its own.
		case err != nil || entry.Name != "":
			return entry, err
		}
	}
	return Table{}, nil
}

// readIfAny is Read for a folder that most likely has no catalog. In an object
// store that costs a request, so with mayRecall a recent negative answer is reused.
func (r *Reader) readIfAny(ctx context.Context, folder string, mayRecall bool) (*Catalog, error) {
	if store.IsLocal(folder) {
		if _, err := os.Stat(Join(folder, CatalogDir)); errors.Is(err, fs.ErrNotExist) {
			return &Catalog{}, nil
		}
		return r.Read(ctx, folder)
	}
	if since, ok := r.absent.Load(folder); ok && mayRecall && time.Since(since.(time.Time)) < time.Minute {
		return &Catalog{}, nil
	}
	c, err := r.Read(ctx, folder)
	// A role may be confined to the prefix of its tables.
	if c.version == nil && (err == nil || errors.Is(err, fs.ErrPermission)) {
		r.absent.Store(folder, time.Now())
		return c, nil
	}
	return c, err
}

// Locate turns a local path such as db/prod/docs, which is not on the disk, into
// the folder of the table docs in the namespace prod. Any other path stays as it is.
func Locate(ctx context.Context, location string) (string, error) {
	if _, err := os.Stat(location); !store.IsLocal(location) || !errors.Is(err, fs.ErrNotExist) {
		return location, nil
	}
	r := Reader{Open: store.At}
	for _, database := range foldersAbove(location) {
		c, _ := r.readIfAny(ctx, database, false) // the path is then reported as missing
		var folders []string
		for _, t := range c.Tables {
			if Join(database, t.String()) == location {
				folders = append(folders, t.Location)
			}
		}
		if len(folders) > 1 { // a name may hold a slash
			return "", fmt.Errorf("%s could be any of %q; name its folder", location, folders)
		} else if len(folders) == 1 {
			return folders[0], nil
		}
	}
	return location, nil
}

// foldersAbove starts with the nearest, and ends with the root or the bucket.
func foldersAbove(location string) (folders []string) {
	for {
		cut := strings.LastIndexByte(location, '/')
		if cut < 0 || location == "/" || strings.HasSuffix(location[:cut], "/") {
			return folders
		}
		location = location[:max(cut, 1)]
		folders = append(folders, location)
	}
}
