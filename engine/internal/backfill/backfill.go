// Package backfill adds or updates columns from outside data.
package backfill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"lancekeeper/engine/internal/commit"
	"lancekeeper/engine/internal/job"
	"lancekeeper/engine/internal/report"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/source"
)

// ErrRefused marks a backfill that cannot be done as asked: the request, the
// source and the table do not fit together.
var ErrRefused = errors.New("cannot backfill")

func cannot(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrRefused, fmt.Errorf(format, args...))
}

// Options are those of engine.Backfill, which documents them.
type Options struct {
	From, Key, TempDir  string
	Encoding, DateOrder string
	AtVersion           uint64
	Update, DryRun      bool
	Types               map[string]string
	NotNull             []string
}

// BackfillReport is what a backfill did, or in a dry run would.
type BackfillReport struct {
	Table   string           `json:"table"`
	Version uint64           `json:"version"`
	Columns []BackfillColumn `json:"columns"`
	// Untyped are the source's columns that were left out: they hold only nulls, and no type was stated.
	Untyped []string `json:"untyped,omitempty"`
	// RowsMatched are the table's; several may share a key.
	RowsMatched      int64 `json:"rows_matched"`
	FragmentsWritten int   `json:"fragments_written"`
	SourceRows       int64 `json:"source_rows"`
	// SourceRowsUnmatched match no row, and Unmatched says where the first are.
	SourceRowsUnmatched int64    `json:"source_rows_unmatched"`
	Unmatched           []string `json:"unmatched,omitempty"`
	Conflicts           int      `json:"conflicts"`
	// Followers are the computed columns that follow the updated ones.
	Followers []string `json:"followers,omitempty"`
}

// BackfillColumn is a column that a backfill adds or updates.
type BackfillColumn struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

// backfill is one of them under way.
type backfill struct {
	Options
	*targets
	pass       *job.Pass
	snapshot   *lance.Snapshot // the version last matched
	from       *source.Source
	keys       *sourceKeys
	parts      map[uint64]*part // by fragment
	deletions  commit.Deletions
	batchBytes int64
	restarts   int
}

// part is a fragment as it was matched, with its new file if it needs one.
type part struct {
	file        *pb.DataFile
	isCommitted bool   // its file
	read        string // the files of its key and of the updated columns
	deletions   string
	rows        int64
	sourceRows  *roaring64.Bitmap
}

// errSuperseded ends a commit whose parts no longer cover the newest version.
var errSuperseded = errors.New("writers kept changing the matched rows; nothing was changed: try again when the table is quieter")

// Run commits a whole backfill in one version, or nothing. The pass's Only picks
// among the source's columns.
func Run(ctx context.Context, p *job.Pass, o Options) (result BackfillReport, err error) {
	b := &backfill{pass: p, Options: o, parts: map[uint64]*part{}, deletions: commit.Deletions{Table: p.Table}}
	// A backfill has one goroutine, so its batches can be larger than a fill's.
	b.batchBytes = max(p.Pool.BatchBytes, min(p.Pool.BatchBytes*int64(p.Pool.Workers)/2, 4<<20))
	reading := source.Options{Key: cmp.Or(o.Key, rowAddressColumn), Encoding: o.Encoding, DateOrder: o.DateOrder}
	if b.from, err = source.Open(ctx, o.From, reading); err == nil {
		defer b.close(ctx)
		result, err = b.run(ctx)
	}
	if errors.Is(err, source.ErrInput) {
		err = cannot("%w", err)
	}
	return result, err
}

func (b *backfill) close(ctx context.Context) {
	b.drop(ctx, slices.Collect(maps.Keys(b.parts))...)
	b.keys.close()
}

func (b *backfill) drop(ctx context.Context, fragments ...uint64) {
	for _, id := range fragments {
		b.pass.Committer.Discard(ctx, b.parts[id].file)
		delete(b.parts, id)
	}
}

func (b *backfill) run(ctx context.Context) (BackfillReport, error) {
	const leastRounds, patience = 10, time.Minute
	for round, started := 1, time.Now(); ; round++ {
		err := b.matchNewest(ctx)
		if err == nil && !b.DryRun {
			var outcome lance.Outcome
			if outcome, err = b.pass.Committer.Commit(ctx, b); err == nil {
				b.snapshot = outcome.Head
			}
		}
		if err == nil {
			return b.summary(), nil
		}
		if errors.Is(err, fs.ErrNotExist) && b.snapshot != nil { // cleanup may take an older version's files
			if head, _ := b.pass.Table.HeadVersion(ctx); head > b.snapshot.Version() {
				err = errSuperseded
			}
		}
		if !errors.Is(err, errSuperseded) || round >= leastRounds && time.Since(started) > patience {
			return BackfillReport{}, err
		}
		b.restarts++
	}
}

// matchNewest gives every fragment of the newest version a part that holds.
func (b *backfill) matchNewest(ctx context.Context) error {
	head, err := b.pass.Table.Head(ctx)
	if err == nil {
		err = b.pass.Table.CheckWritable(ctx, head)
	}
	if err != nil {
		return err
	}
	b.snapshot = head
	targets, err := b.findTargets(ctx, head)
	if err != nil {
		return err
	}
	if b.targets == nil || targets.identity != b.identity {
		b.drop(ctx, slices.Collect(maps.Keys(b.parts))...)
		b.keys.close()
		b.targets = targets
		if b.keys, err = b.readSourceKeys(ctx); err != nil {
			return err
		}
	}
	if err := b.keys.checkAddresses(head); err != nil {
		return err
	}
	stale, err := b.staleParts(ctx, head)
	if err != nil {
		return err
	}
	b.drop(ctx, stale...)
	return b.stage(ctx, b.unmatchedFragments(head))
}

func (b *backfill) unmatchedFragments(head *lance.Snapshot) []*pb.Fragment {
	return slices.DeleteFunc(slices.Clone(head.Fragments()), func(f *pb.Fragment) bool { return b.parts[f.GetId()] != nil })
}

// staleParts returns the fragments whose parts do not hold in head. Rows that
// were appended meanwhile count as appended after the backfill; but a matched
// row that is gone from its fragment may have moved into a new one.
func (b *backfill) staleParts(ctx context.Context, head *lance.Snapshot) (stale []uint64, err error) {
	mayHaveMoved := len(b.unmatchedFragments(head)) > 0
	var files []*pb.DataFile
	for _, p := range b.parts {
		files = append(files, p.file)
	}
	missing, err := commit.MissingFiles(ctx, b.pass.Table, files)
	if err != nil {
		return nil, err
	}
	for id, p := range b.parts {
		f := head.Fragment(id)
		holds := f != nil && b.filesRead(f) == p.read && b.deletions.NoneRestored(ctx, p.deletions, f) &&
			(lance.DeletionPath(f) == p.deletions || !mayHaveMoved || p.rows == 0)
		if !holds || missing[p.file] {
			stale = append(stale, id)
		}
	}
	return stale, nil
}

// Change implements commit.Staged.
func (b *backfill) Change(ctx context.Context, head *lance.Snapshot) (lance.Change, error) {
	files := lance.ReplaceData{}
	for id, p := range b.parts {
		if p.file != nil {
			files[id] = p.file
		}
	}
	now, err := b.findTargets(ctx, head)
	if err != nil {
		return nil, err
	}
	switch stale, err := b.staleParts(ctx, head); {
	case err != nil:
		return nil, err
	case now.identity != b.identity || stale != nil || b.everyRow != "" && len(b.unmatchedFragments(head)) > 0:
		return nil, errSuperseded
	case !b.Update:
		return lance.AddColumns{Fields: b.fields, Files: files}, nil
	case len(files) == 0:
		return nil, nil
	}
	return files, nil
}

// Finish implements commit.Staged. It gives up the files that the table has now.
// The others stay for the next round, and close removes what is left.
func (b *backfill) Finish(_ context.Context, versions []*lance.Snapshot) {
	for id, p := range b.parts {
		if p.file != nil && commit.IsNamed(versions, id, p.file) {
			p.file, p.isCommitted = nil, true
		}
	}
}

func (b *backfill) summary() BackfillReport {
	r := BackfillReport{Table: b.pass.Location, Version: b.snapshot.Version(), SourceRows: b.keys.rows, Conflicts: b.restarts + b.pass.Committer.Conflicts}
	r.Untyped = b.untyped
	for _, field := range b.fields {
		r.Columns = append(r.Columns, BackfillColumn{field.Name, report.TypeName(field)})
	}
	unmatched := roaring64.New()
	unmatched.AddRange(0, uint64(b.keys.rows))
	for _, p := range b.parts {
		unmatched.AndNot(p.sourceRows)
		if r.RowsMatched += p.rows; p.isCommitted || b.DryRun && p.rows > 0 {
			r.FragmentsWritten++
		}
	}
	r.SourceRowsUnmatched = int64(unmatched.GetCardinality())
	const mostNamed = 5
	for rows := unmatched.Iterator(); rows.HasNext() && len(r.Unmatched) < mostNamed; {
		r.Unmatched = append(r.Unmatched, b.from.Place(int64(rows.Next())))
	}
	if b.Update && r.FragmentsWritten > 0 {
		r.Followers = b.followers()
	}
	return r
}

func (b *backfill) followers() (names []string) {
	changing := map[int32]bool{}
	for _, field := range b.fields {
		changing[field.ID] = true
	}
	for _, c := range computed.Bind(b.snapshot) {
		reads := slices.ContainsFunc(c.Reads, func(read *schema.Field) bool { return changing[read.ID] })
		if reads && b.pass.Rules.Column(c.Name()).Follows(c) {
			names, changing[c.Field.ID] = append(names, c.Name()), true
		}
	}
	return names
}
