package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/source"
)

// ErrBackfill marks a backfill that cannot be done as asked: the request, the
// source and the table do not fit together.
var ErrBackfill = errors.New("cannot backfill")

func cannot(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrBackfill, fmt.Errorf(format, args...))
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

// BackfillReport is what a backfill did, or in a dry run would.
type BackfillReport struct {
	Table   string           `json:"table"`
	Version uint64           `json:"version"`
	Columns []BackfillColumn `json:"columns"`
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

// backfill is one of them under way. It works on the pass's snapshot.
type backfill struct {
	*pass
	Backfill
	from *source.Source
	*targets
	keys  *sourceKeys
	parts map[uint64]*part // by fragment
	// batchBytes hides the engine's, which shares the budget among all cores.
	batchBytes int64
}

// part is a fragment as it was matched, with its new file if it needs one.
type part struct {
	staged
	read       string // the files of its key and of the updated columns
	deletions  string
	rows       int64
	sourceRows *roaring64.Bitmap
}

// errOutrun ends a commit whose parts no longer cover the newest version.
var errOutrun = errors.New("writers kept changing the matched rows; nothing was changed: try again when the table is quieter")

// Backfill commits all of it in one version, or nothing.
func (e *Engine) Backfill(ctx context.Context, request Backfill) (BackfillReport, error) {
	var report BackfillReport
	passReport := e.withPass(ctx, request.Request, func(p *pass) (err error) {
		b := &backfill{pass: p, Backfill: request, parts: map[uint64]*part{}}
		b.batchBytes = max(p.batchBytes, min(p.batchBytes*int64(p.workers)/2, 4<<20))
		if b.from, err = source.Open(ctx, request.From); err != nil {
			return err
		}
		defer b.close(ctx)
		if !request.DryRun {
			p.beginWriting(ctx)
		}
		report, err = b.run(ctx)
		return err
	})
	if errors.Is(passReport.Err, source.ErrInput) {
		return report, cannot("%w", passReport.Err)
	}
	return report, passReport.Err
}

func (b *backfill) close(ctx context.Context) {
	b.drop(ctx, slices.Collect(maps.Keys(b.parts))...)
	b.keys.close()
	_ = b.from.Close() // read only
}

func (b *backfill) drop(ctx context.Context, fragments ...uint64) {
	for _, id := range fragments {
		if p := b.parts[id]; p != nil {
			b.discard(ctx, &p.staged)
			delete(b.parts, id)
		}
	}
}

func (b *backfill) run(ctx context.Context) (BackfillReport, error) {
	const leastRounds, patience = 10, time.Minute
	for round, started := 1, time.Now(); ; round++ {
		err := b.matchNewest(ctx)
		if err == nil && !b.DryRun {
			err = b.commit(ctx)
		}
		if err == nil {
			report := b.summary()
			clear(b.parts) // the table has their files now
			return report, nil
		}
		if errors.Is(err, fs.ErrNotExist) && b.snapshot != nil { // cleanup may take an older version's files
			if head, _ := b.table.HeadVersion(ctx); head > b.snapshot.Version() {
				err = errOutrun
			}
		}
		if !errors.Is(err, errOutrun) || round >= leastRounds && time.Since(started) > patience {
			return BackfillReport{}, err
		}
		b.report.Conflicts++
	}
}

// matchNewest gives every fragment of the newest version a part that holds.
func (b *backfill) matchNewest(ctx context.Context) error {
	head, err := b.table.Head(ctx)
	if err == nil {
		err = b.table.CheckWritable(ctx, head)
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
	var files []*staged
	for _, p := range b.parts {
		files = append(files, &p.staged)
	}
	lost, err := b.lostFiles(ctx, files)
	if err != nil {
		return nil, err
	}
	for id, p := range b.parts {
		f := head.Fragment(id)
		holds := f != nil && b.filesRead(f) == p.read && b.deletions.noneRestored(ctx, p.deletions, f) &&
			(lance.DeletionPath(f) == p.deletions || !mayHaveMoved || p.rows == 0)
		if !holds || lost[&p.staged] {
			stale = append(stale, id)
		}
	}
	return stale, nil
}

func (b *backfill) commit(ctx context.Context) error {
	var files []*staged
	change := lance.ReplaceData{}
	for _, id := range slices.Sorted(maps.Keys(b.parts)) {
		if p := b.parts[id]; p.file != nil {
			files, change[id] = append(files, &p.staged), p.file
		}
	}
	turn := &commitTurn{pass: b.pass}
	defer turn.end()
	if err := turn.begin(ctx); err != nil {
		return err
	}
	outcome, _, err := b.commitPastZoneMaps(ctx, func(head *lance.Snapshot) (lance.Change, []*staged, error) {
		now, err := b.findTargets(ctx, head)
		if err != nil {
			return nil, nil, err
		}
		stale, err := b.staleParts(ctx, head)
		switch {
		case err != nil:
			return nil, nil, err
		case now.identity != b.identity || stale != nil || b.everyRow != "" && len(b.unmatchedFragments(head)) > 0:
			return nil, nil, errOutrun
		case !b.Update:
			return lance.AddColumns{Fields: b.fields, Files: change}, nil, nil
		case len(change) == 0:
			return nil, nil, nil
		}
		return change, files, nil
	})
	if errors.Is(err, lance.ErrUnknownOutcome) {
		clear(b.parts)
	}
	if err == nil {
		b.snapshot = outcome.Head
	}
	return err
}

func (b *backfill) summary() BackfillReport {
	r := BackfillReport{Table: b.pass.Table, Version: b.snapshot.Version(), SourceRows: b.keys.rows, Conflicts: b.report.Conflicts}
	for _, field := range b.fields {
		r.Columns = append(r.Columns, BackfillColumn{field.Name, typeName(field)})
	}
	unmatched := roaring64.New()
	unmatched.AddRange(0, uint64(b.keys.rows))
	for _, p := range b.parts {
		unmatched.AndNot(p.sourceRows)
		if r.RowsMatched += p.rows; p.file != nil || b.DryRun && p.rows > 0 {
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
