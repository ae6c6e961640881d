package derive

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/engine/internal/fill"
	"lancekeeper/engine/internal/job"
	"lancekeeper/engine/internal/report"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/expr"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/state"
	"lancekeeper/policy"
)

// Sources gives the job passes over other tables, which only read.
type Sources interface {
	// Open plans some columns of a table's newest version.
	Open(ctx context.Context, table string, rules policy.Rules, columns []string) (*Source, error)
	// Await is the command `wait`.
	Await(ctx context.Context, table string, rules policy.Rules, columns []string, deadline time.Time) report.Report
}

// Source is one version of a source table.
type Source struct {
	Table *lance.Table
	Plan  *job.Plan
	Fill  *fill.Job
}

// binding is a definition, bound to one version of its source.
type binding struct {
	*Source
	definition
	version *lance.Snapshot

	key, carry []*schema.Field
	// function has the where and the arguments. A copy has one too, without arguments.
	function *computed.Column
	// reads are all the columns of the source that the rows depend on.
	reads []*schema.Field
	// columns are those that the derived table gets, in their order. Their ids mean nothing.
	columns []*schema.Field
}

// names returns all that the definition may read of the source.
func (d definition) names() []string {
	return slices.Concat(d.Key, d.Carry, d.Inputs, expr.Names(d.Where))
}

// bind reads the source's newest version.
func (j *Job) bind(ctx context.Context, d definition) (*binding, error) {
	location := d.sourceOf(j.pass.Location)
	source, err := j.sources.Open(ctx, location, j.sourceRules(), d.names())
	if err != nil {
		return nil, sourceError(location, err)
	}
	b := &binding{Source: source, definition: d, version: source.Plan.Snapshot}
	if err := b.bindColumns(); err != nil {
		return nil, fault.Refusedf("its source %s: %v", location, err)
	}
	return b, nil
}

func (j *Job) sourceRules() policy.Rules {
	if d := j.pass.Rules.Derive; d != nil {
		return d.Source
	}
	return policy.Rules{}
}

// sourceError does not wrap ErrNoTable, which would be taken for the derived table's.
func sourceError(location string, err error) error {
	if errors.Is(err, lance.ErrNoTable) {
		return fault.Refusedf("its source %s is not there; any rows that it has stay until the source is back", location)
	}
	return fmt.Errorf("its source %s: %w", location, err)
}

func (b *binding) bindColumns() (err error) {
	if b.key, err = b.copied(b.Key); err != nil {
		return err
	}
	if b.carry, err = b.copied(b.Carry); err != nil {
		return err
	}
	d := computed.Declaration{Version: b.Version, Where: b.Where}
	for _, name := range b.Inputs {
		d.Inputs = append(d.Inputs, computed.NamedField{Name: name})
	}
	var result arrow.DataType
	if b.hasFunction() {
		if result, err = b.addResultColumns(); err != nil {
			return err
		}
	}
	if b.function, err = computed.BindUnstored(b.version, d, result); err != nil {
		return err
	}
	for _, field := range slices.Concat(b.key, b.carry, b.function.Reads) {
		if !slices.Contains(b.reads, field) {
			b.reads = append(b.reads, field)
		}
	}
	for _, c := range b.Plan.Columns {
		if c.Blocked != nil && slices.ContainsFunc(b.reads, func(f *schema.Field) bool { return f.ID == c.Column.Field.ID }) {
			return fmt.Errorf("its column %q is blocked: %w", c.Column.Name(), c.Blocked)
		}
	}
	return nil
}

// copied finds columns of the source, and gives them to the derived table too.
func (b *binding) copied(names []string) (fields []*schema.Field, _ error) {
	for _, name := range names {
		field := b.version.Field(name)
		if field == nil {
			return nil, fmt.Errorf("it has no top-level column %q", name)
		}
		if err := errors.Join(file.CanRead(field), b.addColumn(*field)); err != nil {
			return nil, err
		}
		fields = append(fields, field)
	}
	return fields, nil
}

func (b *binding) addColumn(column schema.Field) error {
	if column.HasBlob() {
		return fmt.Errorf("%q holds a blob, which a derived table takes only as a function's input", column.Name)
	}
	column.Nullable = true
	b.columns = append(b.columns, &column)
	return errors.Join(lance.Absent().CheckNewName(column.Name), file.CanWrite(renumbered(&column, new(int32)), file.V22))
}

// addResultColumns returns the type of the function's results.
func (b *binding) addResultColumns() (arrow.DataType, error) {
	parsed, err := schema.ParseType(b.Type)
	if err != nil {
		return nil, err
	}
	list, err := schema.FieldOf(parsed, new(int32))
	if err != nil {
		return nil, err
	}
	if !list.IsList() || !list.Children[0].IsStruct() || list.HoldsJSON() {
		return nil, fmt.Errorf("its function returns %s, which is not a list of structs without JSON", b.Type)
	}
	for _, member := range list.Children[0].Children {
		if err := b.addColumn(*member); err != nil {
			return nil, err
		}
	}
	for _, own := range []schema.Field{{Name: "chunk_index", LogicalType: "int32"}, {Name: "source_fingerprint", LogicalType: "int64"}} {
		// The key or the carried columns may be those of another derived table.
		for n, stem := 2, own.Name; slices.ContainsFunc(b.columns, func(f *schema.Field) bool { return f.Name == own.Name }); n++ {
			own.Name = fmt.Sprint(stem, "_", n)
		}
		if err := b.addColumn(own); err != nil {
			return nil, err
		}
	}
	return list.ValueType()
}

// isUnbuilt reports whether the source is a derived table that is yet to get its first rows.
func (b *binding) isUnbuilt() bool {
	found, _ := storedIn(b.version)
	return found.holder != nil && found.Table == path.Base(b.From) && found.progress.Source == "" && len(b.version.Fragments()) == 0
}

// storedDigest identifies the stored values of some columns in a fragment.
func storedDigest(f *pb.Fragment, fields []*schema.Field) string {
	var parts []any
	for _, field := range fields {
		parts = append(parts, field.Name, lance.Source(f, field))
	}
	return job.Digest(parts...)
}

// digest changes whenever the derived rows may have to.
func (b *binding) digest() string {
	parts := []any{b.definition}
	for _, f := range b.version.Fragments() {
		parts = append(parts, f.GetId(), storedDigest(f, b.reads), lance.DeletionPath(f))
	}
	return job.Digest(parts...)
}

// fragmentDigest also changes if a computed column has fallen behind its own inputs.
func (b *binding) fragmentDigest(f *pb.Fragment) string {
	digest := storedDigest(f, b.reads)
	for _, field := range b.reads {
		if c := b.Plan.Computed.ByID(field.ID); c != nil {
			digest = job.Digest(digest, c.Basis(f))
		}
	}
	return digest
}

// unreadyRows are by column and fragment.
type unreadyRows map[state.Key]fill.Unready

// in joins those of some columns.
func (u unreadyRows) in(fragment uint64, fields []*schema.Field) (all fill.Unready) {
	for _, field := range fields {
		one := u[state.Key{Field: field.ID, Fragment: fragment}]
		all = fill.Unready{Pending: all.Pending.Union(one.Pending), Failed: all.Failed.Union(one.Failed), Unfilled: all.Unfilled.Union(one.Unfilled)}
	}
	return all
}
