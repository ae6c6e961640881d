package engine

import (
	"context"

	"lancekeeper/engine/internal/backfill"
	"lancekeeper/engine/internal/declare"
	"lancekeeper/engine/internal/job"
	"lancekeeper/policy"
)

// This file has the changes that a user asks for, as against those that a plan does.

var (
	// ErrDeclaration marks a name or an expression that cannot be declared.
	ErrDeclaration = declare.ErrRefused
	// ErrBackfill marks a backfill that cannot be done as asked: the request, the
	// source and the table do not fit together.
	ErrBackfill = backfill.ErrRefused
)

// Declare adds a computed column as LanceDB 0.40 would, without filling it.
// It returns the column's type and the version that it appears in.
func (e *Engine) Declare(ctx context.Context, table, name, expression string) (dataType string, version uint64, err error) {
	rules, _ := new(policy.Config).Rules(table)
	// It has a state of its own, so that it need not wait for a long pass of this engine.
	err = e.visit(ctx, Request{Table: table, Rules: rules}, job.Write, newTableState(), func(p *pass) (err error) {
		dataType, version, err = declare.SQL(ctx, p.inputs, name, expression)
		return err
	}).Err
	return dataType, version, err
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
		})
		return err
	}).Err
	return result, err
}
