package engine

import (
	"context"
	"time"

	"lancekeeper/engine/internal/derive"
	"lancekeeper/engine/internal/job"
	"lancekeeper/policy"
)

// sources lets a derived table's pass read its source. Such a pass has a state of its
// own, so it neither waits for the one that fills the source nor holds that one up.
type sources struct{ engine *Engine }

// Open implements derive.Sources.
func (s sources) Open(ctx context.Context, table string, rules policy.Rules, columns []string) (source *derive.Source, _ error) {
	opened := s.engine.visit(ctx, Request{Table: table, Rules: rules, Columns: columns}, job.Await, newTableState(), func(p *pass) error {
		p.inputs.IsSource = true
		plan, err := p.Plan(ctx)
		if err == nil {
			source = &derive.Source{Table: p.inputs.Table, Plan: plan, Fill: p.fill}
		}
		return err
	})
	if source != nil { // the report's error may only be that nobody could write to the source
		return source, nil
	}
	return nil, opened.Err
}

// Await implements derive.Sources.
func (s sources) Await(ctx context.Context, table string, rules policy.Rules, columns []string, deadline time.Time) Report {
	return s.engine.Wait(ctx, Request{Table: table, Rules: rules, Columns: columns}, deadline)
}

// functionsOf returns all the functions that a table's passes may call.
func functionsOf(rules policy.Rules) []policy.FunctionColumn {
	functions := rules.FunctionColumns()
	if d := rules.Derive; d != nil && d.Function != nil {
		functions = append(functions, policy.FunctionColumn{Function: d.Function})
	}
	return functions
}
