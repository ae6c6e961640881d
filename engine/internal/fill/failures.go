package fill

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"lancekeeper/engine/internal/job"
	"lancekeeper/engine/internal/report"
	"lancekeeper/engine/internal/rows"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/state"
	"lancekeeper/policy"
)

// listFailures sends every failed row to the pass's Failed, in the order of the fragments.
func (j *Job) listFailures(ctx context.Context, planner job.Planner) (job.Result, error) {
	// The cache has only some of the messages, so those fragments are scanned again. But it alone
	// knows where a function without fingerprints has failed.
	plan, err := planner.Plan(ctx)
	if err != nil {
		return job.Result{}, err
	}
	onlyCached := map[state.Key]state.Entry{}
	for _, column := range plan.Columns {
		for _, s := range column.Settled {
			key := state.Key{Field: column.Column.Field.ID, Fragment: s.Fragment}
			if column.Column.LacksFingerprints() {
				onlyCached[key] = s.Entry
			} else if !s.Failed.IsZero() {
				delete(j.pass.Cache.Entries, key)
				planner.Invalidate()
			}
		}
	}
	if plan, err = planner.Plan(ctx); err != nil {
		return job.Result{}, err
	}
	var fields []*schema.Field
	for _, name := range j.pass.Select {
		field := plan.Snapshot.Field(name)
		// A folder's tables without computed columns need not have the selected ones.
		if field == nil && len(plan.Columns) > 0 {
			return job.Result{}, fmt.Errorf("%w: the table has no top-level column %q", ErrSelect, name)
		}
		fields = append(fields, field)
	}
	tasks := map[uint64]policy.Task{}
	for _, task := range plan.Tasks {
		for i := range task.Steps {
			task.Steps[i].Stops = false
		}
		tasks[task.Fragment] = task
	}
	warned := map[string]bool{}
	// Only a few fragments' messages are in memory at once.
	for fragments := range slices.Chunk(plan.Snapshot.Fragments(), 4*j.pass.Pool.Workers) {
		run := j.newRun(plan)
		run.Tasks, run.keepsAllErrors = nil, true
		for _, f := range fragments {
			if task, ok := tasks[f.GetId()]; ok {
				run.Tasks = append(run.Tasks, task)
			}
		}
		if superseded, err := j.runInMemory(ctx, run, counting{}); err != nil {
			return job.Result{}, err
		} else if superseded {
			return job.Result{}, errors.New("a cleanup removed the version that was being listed; try again")
		}
		for _, name := range j.undecidedColumns(plan) {
			if !warned[name] {
				j.pass.Log.Warn(onlyInState, "column", name)
			}
			warned[name] = true
		}
		for _, f := range fragments {
			for _, column := range plan.Columns {
				key := state.Key{Field: column.Column.Field.ID, Fragment: f.GetId()}
				entry, ok := onlyCached[key]
				if !ok {
					entry = j.inspected[key].Entry
				}
				if err := j.listIn(ctx, fields, f, column.Column.Name(), entry); err != nil {
					return job.Result{}, err
				}
			}
		}
	}
	return job.Result{}, nil
}

func (j *Job) listIn(ctx context.Context, fields []*schema.Field, f *pb.Fragment, column string, entry state.Entry) error {
	if entry.Failed.IsZero() {
		return nil
	}
	messages := map[uint32]string{}
	for _, e := range entry.Errors {
		messages[e.Offset] = e.Message
	}
	reader := j.pass.Table.ReadFragment(f)
	defer func() { _ = reader.Close() }() // read only
	return rows.Each(ctx, reader, roaring.New(), fields, j.pass.Pool.BatchBytes, func(b rows.Batch, columns []*rows.Stored) error {
		failed := rows.Set(entry.Failed.Within(b.Start, b.Rows))
		if len(failed) == 0 {
			return nil
		}
		values, err := rows.Record(ctx, b, failed, fields, columns)
		for i := 0; i < len(failed) && err == nil; i++ {
			offset := uint32(b.Start) + uint32(failed[i])
			row := report.FailedRow{
				Table: j.pass.Location, Column: column, Address: lance.RowAddress(f.GetId(), offset),
				Error: cmp.Or(messages[offset], unknownFailure), Values: map[string]json.RawMessage{},
			}
			for at, field := range fields {
				row.Values[field.Name] = rows.JSON(field, values.Column(at), i)
			}
			err = j.pass.Failed(row)
		}
		return err
	})
}

// ErrSelect marks a column that cannot be listed with the failed rows.
var ErrSelect = errors.New("cannot select")
