package derive

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"lancekeeper/engine/internal/report"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/policy"
)

// The metadata of the first key column has these keys, each with JSON.
const (
	keyDeclaration = "lancekeeper.derive"
	keyProgress    = "lancekeeper.derived"
	// format is that of both, of the rows' fingerprints and of the files in rowlessDir.
	format = 1
)

// definition is all that decides a derived table's rows, apart from the function's code.
type definition struct {
	// From is a bare name if both tables are in one folder, so that the folder can move.
	From  string   `json:"from"`
	Key   []string `json:"key"`
	Carry []string `json:"carry,omitempty"`
	Where string   `json:"where,omitempty"`
	// These are the function's, if there is one.
	Inputs  []string `json:"inputs,omitempty"`
	Type    string   `json:"type,omitempty"`
	Version string   `json:"version,omitempty"`
}

func definitionOf(table string, d *policy.Derive) definition {
	def := definition{From: d.From, Key: d.Key, Carry: d.Carry, Where: d.Where}
	if folder, name := path.Split(d.From); folder == folderOf(table) {
		def.From = name
	}
	if f := d.Function; f != nil {
		def.Inputs, def.Type, def.Version = f.Inputs, f.Type, f.Version
	}
	return def
}

func folderOf(table string) string {
	folder, _ := path.Split(table)
	return folder
}

func (d definition) sourceOf(table string) string {
	if strings.Contains(d.From, "/") {
		return d.From
	}
	return folderOf(table) + d.From
}

func (d definition) hasFunction() bool { return d.Type != "" }

func (d definition) equals(other definition) bool { return asJSON(d) == asJSON(other) }

func (d definition) String() string {
	text := fmt.Sprintf("a copy of %s by %s", d.From, strings.Join(d.Key, ", "))
	if d.hasFunction() {
		text = fmt.Sprintf("derived from %s by %s, with a function of %s, version %s", d.From, strings.Join(d.Key, ", "), strings.Join(d.Inputs, ", "), d.Version)
	}
	if d.Where != "" {
		text += ", where " + d.Where
	}
	return text
}

// declaration marks a table as one that we have derived.
type declaration struct {
	Format int `json:"format"`
	// Revision counts the changes to the definition.
	Revision int `json:"revision"`
	// Table is the name of its folder. A copy under another name has the same metadata, but is a plain table.
	Table string `json:"table"`
	definition
	// Columns are all those that we write. With a function, the last two are the position and the fingerprint.
	Columns []string `json:"columns"`
}

// progress says how far the rows follow the source. It lets `wait` and `status` do without the state folder.
type progress struct {
	// Serial counts our commits. Each one checks it, so a process that has read an older source cannot undo another's work.
	Serial uint64 `json:"serial"`
	// Source is the digest of the source's version, if the rows follow all of it.
	Source string `json:"source,omitempty"`
	// Through is a version of the source whose changes the rows follow, unless later ones have overtaken them.
	Through mark `json:"through,omitzero"`
	// Failed and Waiting count rows of the source.
	Failed  int64         `json:"failed,omitempty"`
	Waiting int64         `json:"waiting,omitempty"`
	Rowless []rowlessFile `json:"rowless,omitempty"`
}

// mark is a version of the source. A table that is made anew counts from 1 again, so the time is part of it.
type mark struct {
	Version uint64    `json:"version"`
	Time    time.Time `json:"time"`
}

func markOf(s *lance.Snapshot) mark { return mark{s.Version(), s.Time().UTC()} }

func (m mark) reaches(other mark) bool {
	return m.Version >= other.Version && !m.Time.Before(other.Time)
}

// earlier returns a mark that both reach, even if their writers' clocks disagree.
func earlier(a, b mark) mark {
	if b.Time.Before(a.Time) {
		a.Time = b.Time
	}
	return mark{min(a.Version, b.Version), a.Time}
}

func asJSON(value any) string {
	text, _ := json.Marshal(value) // plain data
	return string(text)
}

// stored is what a version of a derived table says of itself.
type stored struct {
	declaration
	progress progress
	holder   *schema.Field // the column with the metadata; nil if the table is not derived
}

func storedIn(s *lance.Snapshot) (found stored, _ error) {
	at := slices.IndexFunc(s.Fields(), func(f *schema.Field) bool { return f.Metadata[keyDeclaration] != "" })
	if at < 0 {
		return found, nil
	}
	found.holder = s.Fields()[at]
	if json.Unmarshal([]byte(found.holder.Metadata[keyDeclaration]), &found.declaration) != nil || found.Format != format || len(found.Key) == 0 ||
		json.Unmarshal([]byte(found.holder.Metadata[keyProgress]), &found.progress) != nil {
		return found, fault.Unsupportedf("its metadata %s is damaged, or of a later lancekeeper", keyDeclaration)
	}
	return found, nil
}

var errNotOurs = fault.Refusedf("it is a table that lancekeeper did not derive, or that has since been overwritten or lost its key column, and stays as it is; give derive another path, or drop the table")

// reconcile returns the next change that makes a table fit the source's binding, or nil. For
// a table that is absent, that is AddColumns with all its columns.
func reconcile(head *lance.Snapshot, table string, b *binding) (lance.Change, error) {
	old, err := storedIn(head)
	switch {
	case err != nil:
		return nil, err
	case old.holder == nil && head.Version() > 0:
		return nil, errNotOurs
	case old.holder != nil && !slices.Equal(old.Key, b.Key):
		return nil, fault.Refusedf("it was made with another key (%s); drop the table to have it made anew", strings.Join(old.Key, ", "))
	case old.holder != nil && old.holder.Name != b.Key[0]:
		return nil, fault.Refusedf("its key column %q has been renamed to %q; rename it back", b.Key[0], old.holder.Name)
	}
	wanted := declaration{Format: format, Revision: old.Revision, Table: path.Base(table), definition: b.definition}
	nextID := head.NextFieldID()
	var missing []*schema.Field
	for _, column := range b.columns {
		wanted.Columns = append(wanted.Columns, column.Name)
		switch have := head.Field(column.Name); {
		case have == nil:
			missing = append(missing, renumbered(column, &nextID))
		case !slices.Contains(old.Columns, column.Name):
			return nil, fault.Refusedf("it has a column %q that derive did not make; drop or rename that column", column.Name)
		case !isSameType(have, column):
			what := "column"
			if slices.Contains(b.Key, column.Name) {
				what = "table"
			}
			return nil, fault.Refusedf("its column %q is %s, but would now be %s; drop the %s to have it made anew", column.Name, report.TypeName(have), report.TypeName(column), what)
		}
	}
	for _, name := range old.Columns {
		if head.Field(name) != nil && !slices.Contains(wanted.Columns, name) {
			return nil, fault.Refusedf("derive no longer makes its column %q, which would go stale; drop that column", name)
		}
	}
	// Before a dropped column comes back, the progress must stop saying that the rows are current.
	if asJSON(wanted) == asJSON(old.declaration) && (missing == nil || old.progress.Source == "" && old.progress.Through.Version == 0) {
		if missing == nil {
			return nil, nil
		}
		return lance.AddColumns{Fields: missing}, nil
	}
	wanted.Revision++
	metadata := map[string]string{
		keyDeclaration: asJSON(wanted),
		keyProgress:    asJSON(progress{Serial: old.progress.Serial + 1, Rowless: old.progress.Rowless}),
	}
	if old.holder != nil {
		return lance.SetFieldMetadata{old.holder.ID: metadata}, nil
	}
	maps.Copy(missing[0].Metadata, metadata)
	return lance.AddColumns{Fields: missing}, nil
}

// renumbered copies a column with only the metadata that is part of its type.
func renumbered(f *schema.Field, nextID *int32) *schema.Field {
	copied := &schema.Field{ID: *nextID, Name: f.Name, LogicalType: f.LogicalType, Nullable: f.Nullable, Metadata: map[string]string{}}
	*nextID++
	for _, key := range []string{schema.ExtensionKey, schema.ExtensionMetadataKey} {
		if value, ok := f.Metadata[key]; ok {
			copied.Metadata[key] = value
		}
	}
	for _, child := range f.Children {
		copied.Children = append(copied.Children, renumbered(child, nextID))
	}
	return copied
}

func isSameType(a, b *schema.Field) bool {
	return a.LogicalType == b.LogicalType && slices.EqualFunc(a.Children, b.Children, func(x, y *schema.Field) bool {
		return isSameType(x, y) && (x.Name == y.Name || !a.IsStruct())
	})
}
