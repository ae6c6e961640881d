package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/policy"
)

// The config gives a function column its code, and the table a declaration that
// says which rows are current. A pass that writes commits the declarations
// first; one that only reads plans from the version that it would have made.

var (
	errNoFunction = errors.New("it is a function column, and the config has no function for it; " +
		"pass the config that does with --config, or drop the column")
	errDeclaredAnew = errors.New("another process has since declared it otherwise; " +
		"bring this one's config up to date, or restart it to take the column back")
)

// agreement is a declaration as it was when it matched our config.
type agreement struct {
	wanted   string
	revision int
}

func describeWanted(w computed.Wanted) string {
	return fmt.Sprintf("%q %q %q %t %q", w.Inputs, w.Version, w.Where, w.Keeps, w.Adopt)
}

// declareFunctions reports whether it has changed the table.
func (p *pass) declareFunctions(ctx context.Context) (changed bool, err error) {
	if p.functions == nil {
		return false, nil
	}
	head, err := p.table.Head(ctx)
	if err != nil {
		return false, err
	}
	if change, _ := p.nextDeclaration(head); change == nil {
		return false, nil
	}
	release, err := p.table.Store.Exclude(ctx, func() { p.log.Info("waiting to commit: the table is held") })
	if err != nil {
		return false, err
	}
	defer release()
	for range p.mostDeclarations() {
		outcome, err := p.table.Update(ctx, func(head *lance.Snapshot) (lance.Change, error) {
			change, _ := p.nextDeclaration(head)
			return change, nil
		})
		if p.countCommit(outcome); err != nil || !outcome.Committed {
			return true, err
		}
	}
	return true, nil
}

// mostDeclarations allows each column a sibling and its metadata, and ends a tug of war.
func (p *pass) mostDeclarations() int { return 2*len(p.functions) + 1 }

// withFunctions returns head as the config would have it.
func (p *pass) withFunctions(head *lance.Snapshot) (_ *lance.Snapshot, err error) {
	for range p.mostDeclarations() {
		var change lance.Change
		if change, p.refused = p.nextDeclaration(head); change == nil {
			break
		}
		if head, err = head.Preview(change); err != nil {
			return nil, err
		}
	}
	return head, nil
}

// nextDeclaration returns a change that some column needs, or else the refusals
// by name. One column may be another's input, so their order sorts itself out.
func (p *pass) nextDeclaration(head *lance.Snapshot) (_ lance.Change, refused map[string]error) {
	refused = map[string]error{}
	for _, f := range p.functions {
		isAbsent := head.Field(f.Name) == nil
		if isAbsent && !p.isRequested(f.Name) {
			continue
		}
		change, err := computed.Reconcile(head, f.Wanted)
		switch {
		case isAbsent && !f.Named && errors.Is(err, computed.ErrNoInput):
			// A folder's entry applies to the tables that have the inputs.
		case err != nil:
			refused[f.Name] = err
		case change == nil:
		case p.isOverruled(head, f):
			refused[f.Name] = errDeclaredAnew
		default:
			return change, nil
		}
	}
	return nil, refused
}

// isOverruled keeps two processes with different configs from computing a
// column over each other for ever: the one that started later wins.
func (p *pass) isOverruled(head *lance.Snapshot, f policy.FunctionColumn) bool {
	agreed, ok := p.agreed[f.Name]
	return ok && agreed.wanted == describeWanted(f.Wanted) && computed.IsRevisedAfter(head.Field(f.Name), agreed.revision)
}

// isRequested reports whether --column asks for a column, or for a function that reads it.
func (p *pass) isRequested(name string) bool {
	requested := slices.Clone(p.Columns)
	for i := 0; i < len(requested); i++ {
		if f := p.functionOf(requested[i]); f != nil {
			for _, input := range f.Inputs {
				if !slices.Contains(requested, input) {
					requested = append(requested, input)
				}
			}
		}
	}
	return len(requested) == 0 || slices.Contains(requested, name)
}

func (p *pass) functionOf(name string) *policy.FunctionColumn {
	if at := slices.IndexFunc(p.functions, func(f policy.FunctionColumn) bool { return f.Name == name }); at >= 0 {
		return &p.functions[at]
	}
	return nil
}

// blockedColumns adds the function columns that this pass cannot compute to
// those that it has given up. isCommitted tells their version from a preview.
func (p *pass) blockedColumns(isCommitted bool, columns computed.Columns) map[int32]error {
	blocked := maps.Clone(p.blocked)
	for _, c := range columns {
		if c.Declaration == nil {
			continue
		}
		f := p.functionOf(c.Name())
		switch {
		case p.refused[c.Name()] != nil:
			c.Blocked = p.refused[c.Name()]
		case f == nil:
			c.Blocked = errNoFunction
		case blocked[c.Field.ID] == nil:
			if outage := p.outageOf(c); !p.now.IsZero() && p.now.Before(outage.RetryAt) {
				blocked[c.Field.ID] = errors.New(outage.Reason)
			}
			if isCommitted {
				p.agreed[f.Name] = agreement{describeWanted(f.Wanted), c.Declaration.Revision}
			}
		}
	}
	return blocked
}

// refusedColumns reports the config's function columns that the table does not have as such.
func (p *pass) refusedColumns() (reports []ColumnReport) {
	for _, f := range p.functions {
		field, err := p.snapshot.Field(f.Name), p.refused[f.Name]
		if err != nil && p.isRequested(f.Name) && (field == nil || p.columns.ByID(field.ID) == nil || p.columns.ByID(field.ID).Declaration == nil) {
			reports = append(reports, ColumnReport{Name: f.Name, State: Blocked, Reason: err.Error(), Contract: contractName(!f.Keeps)})
		}
	}
	return reports
}
