package engine

import (
	"context"

	"lancekeeper/engine/internal/backfill"
	"lancekeeper/engine/internal/declare"
	"lancekeeper/engine/internal/fill"
	"lancekeeper/engine/internal/job"
	"lancekeeper/engine/internal/mark"
	"lancekeeper/policy"
)

// This file has the changes that a user asks for, as against those that a plan does.

var (
	// ErrDeclaration marks a column that cannot be declared or dropped as asked.
	ErrDeclaration = declare.ErrRefused
	// ErrRecompute marks a column or a condition that Recompute cannot take.
	ErrRecompute = mark.ErrRefused
	// ErrSelect marks a column that Errors cannot list.
	ErrSelect = fill.ErrSelect
	// ErrBackfill marks a backfill that cannot be done as asked: the request, the
	// source and the table do not fit together.
	ErrBackfill = backfill.ErrRefused
)

// Declare adds a computed column as LanceDB 0.40 would, without filling it. It
// returns the column's type and the version that it appears in. It commits nothing
// if the table has that very column.
func (e *Engine) Declare(ctx context.Context, table, name, expression string) (dataType string, version uint64, err error) {
	edit, err := e.Define(ctx, table, name, expression, false)
	return edit.Type, edit.Version, err
}

// Define is Declare, but with replace it also changes the expression of a column
// that exists. That column and its dependants are null until the next pass.
func (e *Engine) Define(ctx context.Context, table, name, expression string, replace bool) (Edit, error) {
	return e.edit(ctx, table, func(p *job.Pass) (Edit, error) { return declare.SQL(ctx, p, name, expression, replace) })
}

// Drop removes a computed or function column with its fingerprints and indexes. It
// refuses one that others depend on, unless cascade is set and those go too.
func (e *Engine) Drop(ctx context.Context, table, name string, cascade bool) (Edit, error) {
	return e.edit(ctx, table, func(p *job.Pass) (Edit, error) { return declare.Drop(ctx, p, name, cascade) })
}

// Recompute marks the rows of a column for which where is true, or all if it is
// empty, so that the next pass of any process computes them again.
func (e *Engine) Recompute(ctx context.Context, table, name, where string) (Edit, error) {
	return e.edit(ctx, table, func(p *job.Pass) (Edit, error) { return mark.Run(ctx, p, name, where) })
}

// edit has a state of its own, so that it need not wait for a long pass of this engine.
func (e *Engine) edit(ctx context.Context, table string, run func(*job.Pass) (Edit, error)) (edit Edit, _ error) {
	rules, _ := new(policy.Config).Rules(table)
	r := e.visit(ctx, Request{Table: table, Rules: rules}, job.Write, newTableState(), func(p *pass) (err error) {
		edit, err = run(p.inputs)
		return err
	})
	if r.Err != nil {
		return Edit{}, r.Err
	}
	return edit, nil
}

// Backfill asks to add or update columns from outside data. Request.Columns
// picks among the source's.
type Backfill struct {
	Request
	From string // a file, or a Lance table
	// Key is the column to match rows by. Without one, the source's _rowaddr
	// does, as of AtVersion (0 for the newest).
	Key       string
	AtVersion uint64
	// Update changes existing columns instead of adding new ones.
	Update bool
	// Types and NotNull are of new columns, by name.
	Types   map[string]string
	NotNull []string
	TempDir string // the system's by default
	DryRun  bool
	// Encoding is that of a text file that is not Unicode, such as windows-1252.
	Encoding string
	// DateOrder is "dmy" or "mdy", for dates such as 01/02/2024 that fit both.
	DateOrder string
}

// Backfill commits all of it in one version, or nothing.
func (e *Engine) Backfill(ctx context.Context, b Backfill) (result BackfillReport, err error) {
	mode := job.Write
	if b.DryRun {
		mode = job.Explain
	}
	err = e.withPass(ctx, b.Request, mode, func(p *pass) (err error) {
		result, err = backfill.Run(ctx, p.inputs, backfill.Options{
			From: b.From, Key: b.Key, AtVersion: b.AtVersion, Update: b.Update, Types: b.Types, NotNull: b.NotNull, TempDir: b.TempDir, DryRun: b.DryRun,
			Encoding: b.Encoding, DateOrder: b.DateOrder,
		})
		return err
	}).Err
	return result, err
}
