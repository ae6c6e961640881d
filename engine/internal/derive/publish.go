package derive

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/engine/internal/commit"
	"lancekeeper/engine/internal/job"
	"lancekeeper/engine/internal/report"
	"lancekeeper/engine/internal/rows"
	"lancekeeper/internal/arrays"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/state"
)

// A commit adds one fragment of at most about this size, and notes about so many calls without rows.
const (
	mostRows    = 1 << 20
	mostBytes   = 1 << 30
	mostRowless = 1 << 16
)

var errSuperseded = errors.New("another writer has changed the rows since they were compared")

// publisher writes batches, and commits them in groups. A key's old and new rows are always in one group.
type publisher struct {
	*comparison
	others   []other
	work     *report.Work
	messages map[uint64]string
	history  *state.History

	committed    progress
	left         map[uint64]int64 // pending rows, by fragment of the source
	done, failed int64

	// These are of the group.
	writer      *lance.DataFileWriter
	columns     map[*schema.Field]*file.ColumnWriter
	rows, bytes int64
	deleted     map[uint64]*roaring.Bitmap
	rowless     []record
}

func newPublisher(c *comparison, after *memo, others []other, work *report.Work) *publisher {
	p := &publisher{
		comparison: c, others: others, work: work, messages: after.Messages, history: &after.History,
		committed: c.derived.progress, left: map[uint64]int64{}, deleted: map[uint64]*roaring.Bitmap{}, rowless: c.forgotten,
	}
	for id, s := range after.Source {
		p.left[id], p.failed = s.Pending.Count(), p.failed+s.Failed.Count()
	}
	if c.knowsNoKeys() {
		return p
	}
	for id, s := range after.Derived {
		if !s.Pending.IsZero() {
			p.deleted[id] = s.Pending.Bitmap()
		}
	}
	return p
}

func (p *publisher) add(ctx context.Context, b *batch) error {
	if err := p.pass.Pool.OnCore(ctx, func() error { return p.write(ctx, b) }); err != nil {
		return err
	}
	for _, o := range b.outcomes {
		p.left[o.fragment()]--
		for _, run := range o.runs {
			addRunIn(p.deleted, run)
		}
		if o.failure != nil {
			if p.failed++; len(p.messages) < mostMessages {
				p.messages[o.input] = rows.Clip(o.failure.Error())
			}
			p.rowless = append(p.rowless, record{key: o.key, input: o.input, kind: callFailed})
		} else if o.end == o.start {
			p.rowless = append(p.rowless, record{key: o.key, input: o.input, kind: gaveNoRows})
		}
	}
	p.done += int64(len(b.outcomes))
	p.pass.Progress(0, int64(len(b.outcomes)))
	if p.rows < mostRows && p.bytes < mostBytes && len(p.rowless) < mostRowless {
		return nil
	}
	return p.commit(ctx)
}

func (p *publisher) write(ctx context.Context, b *batch) error {
	if b.rows() == 0 {
		return nil
	}
	if p.writer == nil {
		format, err := p.derived.version.FileVersion()
		if err != nil {
			return err
		}
		if p.writer, err = p.pass.Table.CreateDataFile(ctx, format); err != nil {
			return err
		}
		p.columns = map[*schema.Field]*file.ColumnWriter{}
	}
	for i, column := range b.copied {
		if err := b.repeat(column, p.budget(), func(values arrow.Array) error { return p.append(b.own[i], values) }); err != nil {
			return err
		}
	}
	for i, column := range b.made {
		if err := p.append(b.own[len(b.copied)+i], column); err != nil {
			return err
		}
	}
	// A column joins the file at its first value, so that a new table's vectors are written once, by their fill.
	for i, o := range p.others {
		var err error
		if b.others != nil && b.others[i].NullN() < b.rows() {
			err = p.append(o.field, b.others[i])
		} else if p.columns[o.field] != nil {
			err = p.appendNulls(o.field, int64(b.rows()))
		}
		if err != nil {
			return err
		}
	}
	p.rows += int64(b.rows())
	return nil
}

func (p *publisher) append(field *schema.Field, values arrow.Array) (err error) {
	if p.columns[field] == nil {
		if p.columns[field], err = p.writer.AddColumn(field); err != nil {
			return err
		}
		p.columns[field].TakeCells()
		if err := p.appendNulls(field, p.rows); err != nil {
			return err
		}
	}
	p.bytes += bytesOf(values)
	return p.columns[field].Append(values)
}

func (p *publisher) appendNulls(field *schema.Field, count int64) error {
	t, err := field.ValueType()
	for ; count > 0 && err == nil; count -= rows.InFirstBatch {
		err = p.columns[field].Append(arrays.Nulls(t, int(min(count, rows.InFirstBatch))))
	}
	return err
}

func (p *publisher) abort() {
	if p.writer != nil {
		p.writer.Abort()
	}
}

// nextProgress returns what will hold once the group is committed.
func (p *publisher) nextProgress() progress {
	next := progress{Serial: p.committed.Serial + 1, Through: markOf(p.source.version), Failed: p.failed, Rowless: p.committed.Rowless}
	isComplete := true
	for id, s := range p.sources.now {
		if next.Waiting += s.Waiting.Count(); p.left[id] > 0 {
			next.Through, isComplete = earlier(next.Through, s.Since), false
		}
	}
	if isComplete {
		next.Source = p.source.digest()
	}
	return next
}

// commit ends a group. It commits even without rows if `wait` would learn something from that.
func (p *publisher) commit(ctx context.Context) (err error) {
	next := p.nextProgress()
	isNews := next.Source != "" && next.Source != p.committed.Source ||
		next.Source == "" && p.decided > 0 && !p.committed.Through.reaches(next.Through)
	if p.writer == nil && len(p.deleted) == 0 && len(p.rowless) == 0 && !isNews {
		return nil
	}
	if len(p.rowless) > 0 {
		if next.Rowless, err = p.writeRowless(ctx, next.Rowless, p.rowless, next.Serial); err != nil {
			return err
		}
	}
	work := &replacement{pass: p.pass, read: p.derived, before: p.committed, progress: next, rows: uint64(p.rows), deleted: p.deleted}
	work.deleting = p.pass.Committer.Deleting(p.derived.version)
	if p.writer != nil {
		if work.file, err = p.writer.Finish(); err != nil {
			return err
		}
	}
	outcome, err := p.pass.Committer.Commit(ctx, work)
	if !outcome.Committed {
		if err == nil {
			err = errSuperseded
		}
		return err
	}
	if len(p.rowless) > 0 {
		p.removeOldRowless(ctx, next)
	}
	if work.file != nil {
		p.work.RowsWritten, p.work.FragmentsWritten = p.work.RowsWritten+p.rows, p.work.FragmentsWritten+1
		p.history.LastFill = time.Now().UTC().Truncate(time.Millisecond)
	}
	p.pass.Log.Debug("derived", "version", outcome.Head.Version(), "rows", p.rows, "source version", p.source.version.Version())
	p.committed, p.writer, p.rows, p.bytes, p.deleted, p.rowless = next, nil, 0, 0, map[uint64]*roaring.Bitmap{}, nil
	return nil
}

// replacement is a group as staged work. It holds whole or not at all.
type replacement struct {
	pass *job.Pass
	read layout
	// All of before must still hold, since a restore or a drop has serials used again.
	before, progress progress
	file             *pb.DataFile
	rows             uint64
	deleted          map[uint64]*roaring.Bitmap
	deleting         *commit.Deleting
}

// Change implements commit.Staged.
func (r *replacement) Change(ctx context.Context, head *lance.Snapshot) (lance.Change, error) {
	now, err := storedIn(head)
	if err != nil || now.holder == nil || asJSON(now.progress) != asJSON(r.before) || schemaDigest(head) != schemaDigest(r.read.version) {
		return nil, err
	}
	if missing, err := commit.MissingFiles(ctx, r.pass.Table, []*pb.DataFile{r.file}); err != nil || missing[r.file] {
		return nil, err
	}
	change := lance.ChangeRows{File: r.file, Rows: r.rows}
	for _, id := range slices.Sorted(maps.Keys(r.deleted)) {
		if holds, err := r.deleting.Add(ctx, head, id, r.deleted[id], &change); !holds {
			return nil, err
		}
	}
	metadata := lance.SetFieldMetadata{now.holder.ID: {keyProgress: asJSON(r.progress)}}
	if r.file == nil && len(r.deleted) == 0 {
		return metadata, nil
	}
	return lance.WithMetadata{Change: change, Metadata: metadata}, nil
}

// Finish implements commit.Staged.
func (r *replacement) Finish(ctx context.Context, versions []*lance.Snapshot) {
	for _, f := range r.progress.Rowless {
		isNamed := func(s *lance.Snapshot) bool {
			found, _ := storedIn(s)
			return slices.Contains(found.progress.Rowless, f)
		}
		if !slices.Contains(r.before.Rowless, f) && !slices.ContainsFunc(versions, isNamed) {
			r.pass.Committer.WarnIfLeft(r.pass.Table.Store.Remove(ctx, f.path()))
		}
	}
	r.pass.Committer.DiscardUnlessIn(ctx, versions, r.file)
	r.deleting.Finish(ctx, versions)
}

// schemaDigest changes with all that a new data file must agree with.
func schemaDigest(s *lance.Snapshot) string {
	format, _ := s.FileVersion() // the committer has checked it
	parts := []any{format}
	for _, f := range s.Fields() {
		parts = append(parts, lance.FieldIDs(f), f.Name, f.LogicalType, f.Nullable)
	}
	for _, c := range computed.Bind(s) {
		parts = append(parts, c.Definition())
	}
	return job.Digest(parts...)
}
