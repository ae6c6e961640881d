package fill

import (
	"context"
	"slices"

	"lancekeeper/engine/internal/commit"
	"lancekeeper/engine/internal/job"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/pb"
)

// move commits the moved rows of several fragments as one new fragment.
type move struct {
	job      *Job
	read     *lance.Snapshot
	work     []*Staged
	deleting *commit.Deleting

	// file has the rows of written, which is the part of the work that held at the last attempt.
	file    *pb.DataFile
	written []*Staged
}

// commitMoves returns the work that it has committed, with entries for the rows that stayed.
func (j *Job) commitMoves(ctx context.Context, series *commit.Series, plan *job.Plan, work []*Staged) ([]*Staged, error) {
	m := &move{job: j, read: plan.Snapshot, work: work, deleting: j.pass.Committer.Deleting(plan.Snapshot)}
	outcome, err := series.Commit(ctx, m)
	if !outcome.Committed {
		return nil, err
	}
	for _, s := range m.written {
		f := outcome.Head.Fragment(s.Fragment)
		var settled []StagedColumn
		for _, c := range s.Columns {
			j.countWritten(c)
			for _, e := range c.Entry.Errors {
				j.messages[e.Fingerprint] = e.Message
			}
			// The entry must name the new deletion file, or a restore could bring the old values back unseen.
			// A fragment that has lost all its rows has no such file, and so gets no entry.
			if deleted, ok := j.deletions.StillDeleted(ctx, c.Entry.Deletions, f); ok && f != nil {
				if c.Entry, ok = c.Entry.AfterDeleting(lance.DeletionPath(f), deleted); ok {
					settled = append(settled, c)
				}
			}
		}
		s.Columns = settled
	}
	j.pass.Log.Debug("moved rows", "version", outcome.Head.Version(), "fragments", len(m.written))
	return m.written, nil
}

// Change implements commit.Staged.
func (m *move) Change(ctx context.Context, head *lance.Snapshot) (lance.Change, error) {
	j, columns := m.job, computed.Bind(head)
	valid, _, err := j.splitValid(ctx, head, columns, m.work)
	if err != nil || !mayMoveRows(head) {
		return nil, err
	}
	var change lance.ChangeRows
	var holding []*Staged
	var fields []int32
	for _, s := range valid {
		if holds, err := m.deleting.Add(ctx, head, s.Fragment, s.moved.offsets, &change); err != nil {
			return nil, err
		} else if holds {
			holding, change.Rows = append(holding, s), change.Rows+s.moved.offsets.GetCardinality()
			for _, c := range s.Columns {
				fields = append(fields, c.Field)
			}
		}
	}
	missing, err := commit.MissingFiles(ctx, j.pass.Table, []*pb.DataFile{m.file})
	if err != nil || holding == nil {
		return nil, err
	}
	if missing[m.file] || !slices.Equal(holding, m.written) {
		j.pass.Committer.Discard(ctx, m.file)
		if m.file, err = m.write(ctx, holding); err != nil {
			// Rows of several fragments may not fit one file, as with a dictionary's keys.
			j.pass.Log.Debug("writing the columns instead of moving rows", "error", err)
			j.state.moveFailed = true
			return nil, ctx.Err()
		}
	}
	m.written, change.File = holding, m.file
	return j.recordingInputs(change, columns, fields), nil
}

func (m *move) write(ctx context.Context, work []*Staged) (*pb.DataFile, error) {
	format, err := m.read.FileVersion()
	if err != nil {
		return nil, err
	}
	w, err := m.job.pass.Table.CreateDataFile(ctx, format)
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	columns := computed.Bind(m.read)
	for i, field := range m.read.Fields() {
		column, err := w.AddColumn(field)
		if err != nil {
			return nil, err
		}
		if columns.ByID(field.ID) == nil { // as readHeldRows has read it
			column.TakeCells()
		}
		for _, s := range work {
			if err := column.Append(s.moved.columns[i]); err != nil {
				return nil, err
			}
		}
	}
	return w.Finish()
}

// Finish implements commit.Staged.
func (m *move) Finish(ctx context.Context, versions []*lance.Snapshot) {
	m.deleting.Finish(ctx, versions)
	m.job.pass.Committer.DiscardUnlessIn(ctx, versions, m.file)
}
