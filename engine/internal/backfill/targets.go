package backfill

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"lancekeeper/engine/internal/report"
	"lancekeeper/internal/arrays"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/source"
)

const rowAddressColumn = "_rowaddr"

// targets are a backfill's columns in one version of the table.
type targets struct {
	key       *schema.Field // nil for row addresses
	sourceKey source.Column
	fields    []*schema.Field
	columns   []source.Column // of each field
	// untyped are the source's columns that are left out, as they hold only nulls.
	untyped []string
	// everyRow says why each row needs a value, if it does.
	everyRow string
	// identity differs between versions in which staged files would.
	identity string
}

func (b *backfill) findTargets(ctx context.Context, head *lance.Snapshot) (*targets, error) {
	t := &targets{}
	if err := b.findKey(head, t); err != nil {
		return nil, err
	}
	names, err := b.wantedColumns(t.sourceKey.Name)
	if err != nil {
		return nil, err
	}
	version, err := head.FileVersion()
	if err != nil {
		return nil, err
	}
	nextID := head.NextFieldID()
	for _, name := range names {
		field, err := b.findTarget(ctx, head, name, names, &nextID)
		// Leaving it out loses no value, so it stops the others only if it was asked for by name.
		isNamed := len(b.pass.Only) > 0 || slices.Contains(b.NotNull, name.name)
		if errors.Is(err, source.ErrOnlyNulls) && !isNamed && len(t.untyped)+1 < len(names) {
			t.untyped = append(t.untyped, name.name)
			continue
		} else if err == nil {
			err = file.CanWrite(field, version)
		}
		if err != nil {
			return nil, err
		}
		if at := slices.IndexFunc(t.fields, func(f *schema.Field) bool { return f.Name == field.Name }); at >= 0 {
			return nil, cannot("the columns %q and %q of %s would both be %q; rename one", t.columns[at].Name, name.inSource, b.From, field.Name)
		}
		if !b.Update && !field.Nullable {
			t.everyRow = fmt.Sprintf("%q may not be null", field.Name)
		} else if !b.Update && field.IsStruct() && version == file.V20 {
			// A fragment without the column would read, but no longer compact.
			t.everyRow = fmt.Sprintf("%q is a struct, which in file format 2.0 may not be null", field.Name)
		}
		t.fields, t.columns = append(t.fields, field), append(t.columns, source.Column{Name: name.inSource, As: field})
	}
	for _, stated := range slices.Concat(b.NotNull, slices.Collect(maps.Keys(b.Types))) {
		if b.Update || !slices.ContainsFunc(t.fields, func(f *schema.Field) bool { return f.Name == stated }) {
			return nil, cannot("--type and --not-null are for new columns, and %q is not one", stated)
		}
	}
	t.identity = version.String()
	for _, f := range schema.ToProto(append(slices.Clone(t.fields), t.sourceKey.As)) {
		t.identity += fmt.Sprintf(" %d:%q:%s:%t", f.GetId(), f.GetName(), f.GetLogicalType(), f.GetNullable())
	}
	return t, nil
}

func (b *backfill) findKey(head *lance.Snapshot, t *targets) (err error) {
	t.sourceKey = source.Column{As: &schema.Field{Name: rowAddressColumn, LogicalType: "uint64", Nullable: true}, IsKey: true}
	if b.Key != "" {
		if t.key = head.Field(b.Key); t.key == nil {
			return cannot("the table has no column %q to match rows by", b.Key)
		}
		values, err := t.key.ValueType()
		if err != nil || t.key.IsBlob() || arrays.RawValues(arrays.Nulls(values, 0)) == nil {
			return cannot("rows cannot be matched by %q, which is of type %s", b.Key, report.TypeName(t.key))
		}
		t.sourceKey.As = &schema.Field{ID: t.key.ID, Name: t.key.Name, LogicalType: t.key.LogicalType, Nullable: true}
	}
	if t.sourceKey.Name, err = b.from.Find(t.sourceKey.As.Name); err == nil && t.sourceKey.Name == "" {
		return cannot("%s has no column %q, only %s; name the column to match rows by with --on",
			b.From, t.sourceKey.As.Name, quoted(b.from.Columns()))
	}
	return err
}

// wantedColumn is a column as the source spells it, and as the table is to.
type wantedColumn struct{ inSource, name string }

func (b *backfill) wantedColumns(key string) (wanted []wantedColumn, err error) {
	for _, name := range b.pass.Only {
		inSource, err := b.from.Find(name)
		switch {
		case err != nil:
			return nil, err
		case inSource == "":
			return nil, cannot("%s has no column %q, only %s", b.From, name, quoted(b.from.Columns()))
		case inSource == key || slices.ContainsFunc(wanted, func(w wantedColumn) bool { return w.inSource == inSource }):
			return nil, cannot("--columns lists %q twice, or it is the key", name)
		}
		wanted = append(wanted, wantedColumn{inSource, name})
	}
	if wanted != nil {
		return wanted, nil
	}
	for _, inSource := range b.from.Columns() {
		name := strings.TrimSpace(inSource)
		if inSource != key && !isRowLabel(name) {
			wanted = append(wanted, wantedColumn{inSource, name})
		}
	}
	if wanted == nil {
		return nil, cannot("%s has no column besides the one to match rows by", b.From)
	}
	return wanted, nil
}

// isRowLabel knows the columns that Lance and pandas add to tell rows apart.
func isRowLabel(name string) bool {
	return slices.Contains([]string{rowAddressColumn, "_fragid", "_rowid"}, strings.ToLower(name)) || strings.HasPrefix(name, "__index_level_")
}

func (b *backfill) findTarget(ctx context.Context, head *lance.Snapshot, wanted wantedColumn, all []wantedColumn, nextID *int32) (*schema.Field, error) {
	existing := head.Field(wanted.name)
	for _, f := range head.Fields() {
		// A spreadsheet's "Price " is the table's price.
		if inSource, _ := b.from.Find(f.Name); existing == nil && inSource == wanted.inSource {
			existing = f
		}
	}
	switch {
	case existing != nil && computed.IsDeclared(existing):
		return nil, cannot("%q is a computed column, which only its expression can write; leave it out with --columns", existing.Name)
	case existing != nil && computed.IsOfFunction(existing):
		return nil, cannot("%q belongs to a function column, which only its function can write; leave it out with --columns", existing.Name)
	case existing != nil && !b.Update:
		return nil, cannot("the table has a column %q already; change it with --update, or leave it out with --columns", existing.Name)
	case existing != nil:
		return existing, nil
	case b.Update:
		return nil, cannot("the table has no column %q to update; add it without --update, or leave it out with --columns", wanted.name)
	}
	if err := head.CheckNewName(wanted.name); err != nil {
		return nil, cannot("%w; rename it in the source, or leave it out with --columns", err)
	}
	field, err := b.newField(ctx, wanted, all, nextID)
	if err != nil {
		return nil, err
	}
	field.Name, field.Nullable = wanted.name, !slices.Contains(b.NotNull, wanted.name)
	// A column of another table must not bring its declaration along.
	field.Metadata = computed.WithoutDeclaration(field.Metadata)
	return field, nil
}

func (b *backfill) newField(ctx context.Context, wanted wantedColumn, all []wantedColumn, nextID *int32) (*schema.Field, error) {
	if text, stated := b.Types[wanted.name]; stated {
		field, err := schema.ParseType(text)
		if err != nil {
			return nil, cannot("--type %s: %w", wanted.name, err)
		}
		return schema.FieldOf(field, nextID)
	}
	// The source keeps what it infers, so a text file is read once for them all.
	var unstated []string
	for _, column := range all {
		if _, stated := b.Types[column.name]; !stated {
			unstated = append(unstated, column.inSource)
		}
	}
	if _, err := b.from.Infer(ctx, unstated, new(int32)); err != nil && !errors.Is(err, source.ErrOnlyNulls) {
		return nil, err
	}
	fields, err := b.from.Infer(ctx, []string{wanted.inSource}, nextID)
	if err != nil {
		return nil, err
	}
	return fields[0], nil
}

// filesRead identifies what a fragment's part was made from.
func (b *backfill) filesRead(f *pb.Fragment) string {
	read := fmt.Sprint(f.GetPhysicalRows())
	if b.key != nil {
		read += lance.Source(f, b.key)
	} else {
		read += fmt.Sprint(b.keys.addressed(f))
	}
	if b.Update {
		for _, field := range b.fields {
			read += lance.Source(f, field)
		}
	}
	return read
}

func quoted(names []string) string { return strings.Trim(fmt.Sprintf("%q", names), "[]") }
