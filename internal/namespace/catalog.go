// Package namespace reads a database's catalog: the Lance table __manifest,
// which gives the tables in namespaces their names and folders. A folder's own
// name is no guide, since it stays when its table is renamed or deregistered.
package namespace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"strconv"
	"strings"
	"sync"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/store"
)

// CatalogDir is the catalog's folder in a database.
const CatalogDir = "__manifest"

const (
	readerFlagsKey = "lance.namespace.manifest.reader_feature_flags"
	// flagEscapedNames says that the parts of an id have %24 for $ and %25 for %.
	flagEscapedNames = 1
)

var unescapeName = strings.NewReplacer("%24", "$", "%25", "%")

// managedKeys mark a catalog that holds its tables' versions. They are Lance's setting and the
// specification's key. Lance 6 writes neither, so a row that describes a version counts too.
var managedKeys = []string{"table_version_storage_enabled", "table_version_management"}

// Table is a catalog's entry for a table.
type Table struct {
	Namespace []string // empty for the root
	Name      string
	Location  string
}

// String gives the name as a path below the database, such as prod/docs.
func (t Table) String() string {
	if len(t.Namespace) == 0 {
		return t.Name
	}
	return strings.Join(t.Namespace, "/") + "/" + t.Name
}

// Catalog is one version of a catalog. It is never changed.
type Catalog struct {
	// Tables may have no version yet, and several may share a folder.
	Tables []Table
	// Outside are the entries whose location is not below the database. Lance
	// registers none, and whoever can write a row must not choose what we change.
	Outside []Table

	managesVersions bool
	version         *lance.Snapshot
	handle          *lance.Table
}

// Reader reads catalogs, and keeps the last version of each, so that an
// unchanged one costs only the search for its head. It is safe for concurrent use.
type Reader struct {
	Open func(location string) (store.Store, error)

	last   sync.Map // database to *Catalog
	absent sync.Map // folder on S3 to the time.Time at which it had no catalog
}

// Read returns the catalog of a database, which is empty if there is none. With
// an error it has no tables.
func (r *Reader) Read(ctx context.Context, database string) (*Catalog, error) {
	location := Join(database, CatalogDir)
	c := &Catalog{}
	err := r.read(ctx, database, c)
	switch {
	case err == nil:
		r.last.Store(database, c)
		return c, nil
	case errors.Is(err, lance.ErrNoTable):
		r.last.Delete(database)
		return &Catalog{}, nil
	case errors.Is(err, fs.ErrNotExist): // or it would pass for a missing database
		err = fault.Corruptf("%s", err.Error())
	}
	c.Tables, c.Outside = nil, nil
	return c, fmt.Errorf("cannot read the catalog of namespaces %s: %w", location, err)
}

func (r *Reader) read(ctx context.Context, database string, c *Catalog) (err error) {
	last := &Catalog{}
	if known, ok := r.last.Load(database); ok {
		last = known.(*Catalog)
	}
	if c.handle = last.handle; c.handle == nil {
		s, err := r.Open(Join(database, CatalogDir))
		if err != nil {
			return err
		}
		c.handle = lance.NewTable(s)
	}
	if c.version, err = c.handle.Head(ctx); err != nil {
		return err
	}
	if c.version == last.version {
		*c = *last
		return nil
	}
	for _, key := range managedKeys {
		c.managesVersions = c.managesVersions || strings.EqualFold(c.version.Metadata(key), "true")
	}
	var flags uint64
	if text := c.version.Metadata(readerFlagsKey); text != "" {
		if flags, err = strconv.ParseUint(text, 10, 64); err != nil || flags&^flagEscapedNames != 0 {
			return fault.Unsupportedf("its feature flags are %s, which takes a newer lancekeeper", text)
		}
	}
	for _, fragment := range c.version.Fragments() {
		err := c.eachRow(ctx, fragment, func(id, kind, folder string) {
			switch kind {
			case "table":
				c.add(database, id, folder, flags&flagEscapedNames != 0)
			case "table_version":
				c.managesVersions = true
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Catalog) add(database, id, folder string, escaped bool) {
	parts := strings.Split(id, "$")
	if escaped {
		for i, part := range parts {
			parts[i] = unescapeName.Replace(part)
		}
	}
	last := len(parts) - 1
	t := Table{Namespace: parts[:last:last], Name: parts[last], Location: folder}
	if clean := path.Clean(folder); clean == "." || !fs.ValidPath(clean) || strings.Contains(folder, "://") {
		c.Outside = append(c.Outside, t)
	} else {
		t.Location = Join(database, clean)
		c.Tables = append(c.Tables, t)
	}
}

// eachRow visits the live rows of a fragment, with "" for a null.
func (c *Catalog) eachRow(ctx context.Context, fragment *pb.Fragment, visit func(id, kind, folder string)) error {
	deleted, err := c.handle.Deleted(ctx, fragment)
	if err != nil {
		return err
	}
	reader := c.handle.ReadFragment(fragment)
	defer func() { _ = reader.Close() }()
	var columns [3][]string
	for i, name := range []string{"object_id", "object_type", "location"} {
		if columns[i], err = c.readText(ctx, reader, name); err != nil {
			return err
		}
	}
	for row, id := range columns[0] {
		if deleted == nil || !deleted.Contains(uint32(row)) {
			visit(id, columns[1][row], columns[2][row])
		}
	}
	return nil
}

func (c *Catalog) readText(ctx context.Context, reader *lance.FragmentReader, column string) (texts []string, err error) {
	const batchRows = 8192
	field := c.version.Field(column)
	if field == nil {
		return nil, fault.Unsupportedf("it has no column %s", column)
	}
	cursor, err := reader.Cursor(ctx, field)
	if err != nil {
		return nil, err
	}
	for start := int64(0); start < reader.Rows(); start += batchRows {
		batch, err := cursor.Read(start, int(min(batchRows, reader.Rows()-start)))
		if err != nil {
			return nil, err
		}
		values, ok := batch.(interface{ Value(row int) string })
		if !ok {
			return nil, fault.Unsupportedf("its column %s has the type %s", column, batch.DataType())
		}
		for row := range batch.Len() {
			text := ""
			if batch.IsValid(row) {
				text = values.Value(row)
			}
			texts = append(texts, text)
		}
	}
	return texts, nil
}

// Join returns the location of a folder below a database.
func Join(database, folder string) string {
	// A location on S3 is a URL, in which an escape stands for another character.
	if plain, err := url.PathUnescape(folder); !store.IsLocal(database) && err == nil && plain != folder {
		folder = strings.ReplaceAll(folder, "%", "%25")
	}
	return strings.TrimSuffix(database, "/") + "/" + folder
}
