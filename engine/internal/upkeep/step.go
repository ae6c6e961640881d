package upkeep

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"google.golang.org/protobuf/proto"

	"lancekeeper/engine/internal/commit"
	"lancekeeper/engine/internal/pool"
	"lancekeeper/engine/internal/report"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/tidy"
)

// step stages the files of a planned step in the background, while passes come and go.
// A later pass commits them. Until done is closed, others may only read the first group of fields.
type step struct {
	tidy.Step
	summary report.UpkeepStep
	rules   tidy.Rules
	indexes map[string]index
	facts   tidy.Table
	read    *lance.Snapshot
	table   *lance.Table // a handle of its own, for a journal of its own
	shared  *Shared
	log     *slog.Logger
	scratch string
	cancel  context.CancelFunc
	done    chan struct{}
	release func()
	// hasLost is for passes alone. A compaction that has lost is left to end, since killing the child would cost the next step its start.
	hasLost bool

	reserver *commit.Committer
	reserved uint64 // a version whose fragment id a failed step has left unused
	merge    *lance.MergeFragments
	indexed  *lance.Snapshot // read, after the merge
	segments []segment
	cleaned  cleaned
	part     string // that was at work last
	err      error
}

// segment is the result of an update.
type segment struct {
	tidy.Update
	*pb.Index
	flags lance.Flags
}

var errSuperseded = errors.New("another process has come between")

// tooFewError is no failure: a vector index waits for more values.
type tooFewError struct{ values, least int64 }

func (e tooFewError) Error() string { return waitsForValues(e.least, e.values) }

func waitsForValues(least, values int64) string {
	return fmt.Sprintf("it waits for %d vectors to train on, and there are %d", least, values)
}

func (s *step) start(ctx context.Context, wake func()) {
	ctx, s.cancel = context.WithCancel(context.WithoutCancel(ctx))
	s.done = make(chan struct{})
	go func() {
		s.err = pool.Guard(s.log, func() error { return s.stage(ctx) })
		if close(s.done); ctx.Err() == nil && wake != nil {
			wake()
		}
	}()
}

func (s *step) isDone() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

// end stops the step, and removes the files that have not been taken from it.
func (s *step) end() {
	s.cancel()
	<-s.done
	ctx := context.Background()
	var err error
	if s.merge != nil {
		err = s.table.RemoveDataFile(ctx, s.merge.New.GetFiles()[0])
	}
	for _, staged := range s.segments {
		err = errors.Join(err, s.table.RemoveSegment(ctx, staged.Index))
	}
	if err != nil {
		s.log.Warn("cannot remove an unused file of ours; a later pass will", "error", err)
	}
	s.release()
}

func (s *step) bytesStaged(ctx context.Context) (bytes int64) {
	if s.merge != nil && s.read.HasBlobs() {
		bytes, _ = s.table.StoredBytes(ctx, s.merge.New.GetFiles()[0]) // only for the report
	} else if s.merge != nil {
		bytes = int64(s.merge.New.GetFiles()[0].GetSize())
	}
	for _, staged := range s.segments {
		for _, f := range staged.GetFiles() {
			bytes += int64(f.GetSize())
		}
	}
	return bytes
}

func (s *step) call(ctx context.Context, r request, bytes int64) (reply, error) {
	r["temp"] = s.scratch
	return s.shared.call(ctx, s.rules.Interpreter, r, bytes, func() bool { return s.summary.Action == cleanAction && !s.mayStillClean(ctx) })
}

func (s *step) stage(ctx context.Context) (err error) {
	if s.summary.Action == cleanAction {
		s.part = cleanAction
		return s.clean(ctx)
	}
	if s.indexed = s.read; s.Rewrite != nil {
		s.part = compactAction
		if err := s.compact(ctx); err != nil {
			return err
		}
		if s.indexed, err = s.read.Preview(s.merge); err != nil {
			return err
		}
	}
	for i, update := range s.Updates {
		s.part = indexPart(update.Index)
		if err := s.build(ctx, fmt.Sprint("index", i), update); err != nil {
			return err
		}
	}
	return nil
}

func (s *step) compact(ctx context.Context) error {
	var sources []*pb.Fragment
	var bytes, rowBytes int64
	for _, f := range s.facts.Fragments {
		if slices.Contains(s.Rewrite, f.ID) {
			sources, bytes, rowBytes = append(sources, s.read.Fragment(f.ID)), bytes+f.Bytes, max(rowBytes, f.Bytes/max(f.Rows, 1))
		}
	}
	// Lance plants seeds for the zone maps that it sees. They cover nothing here, so it leaves them alone.
	var zoneMaps []*pb.Index
	for _, index := range s.read.Indexes() {
		if index.Kind == lance.ZoneMapKind {
			empty := proto.CloneOf(index.Segments[0])
			empty.FragmentBitmap, _ = roaring.New().ToBytes() // into memory
			zoneMaps = append(zoneMaps, empty)
		}
	}
	shadow, err := s.table.NewShadow(ctx, filepath.Join(s.scratch, "data"), s.read, sources, zoneMaps)
	if err != nil {
		return err
	}
	const batchBytes, mostBatchRows = 8 << 20, 8192
	batch := min(max(batchBytes/max(rowBytes, 1), 1), mostBatchRows)
	if _, err := s.call(ctx, request{"action": compactAction, "uri": shadow.Dir, "batch_size": batch}, bytes); err != nil {
		return err
	}
	if s.merge, err = shadow.TakeFragment(ctx); err != nil || s.Updates == nil {
		return err
	}
	// An index addresses rows by their fragment's id, so that must be known now.
	var reserve lance.ReserveFragment
	_, err = s.reserver.Commit(ctx, commit.Func(func(head *lance.Snapshot) (lance.Change, error) {
		if !s.sourcesAreIn(head) {
			return nil, errSuperseded
		}
		// Or an index that keeps failing would cost an idle table a version with each try.
		if head.Version() == s.reserved && head.IsReserved(head.MaxFragmentID()) {
			if info, err := s.table.CommitInfo(ctx, head, s.reserved); err == nil && info.Operation == lance.ReserveFragments {
				reserve.ID = head.MaxFragmentID()
				return nil, nil
			}
		}
		return &reserve, nil
	}))
	s.merge.New.Id = reserve.ID
	return err
}

func (s *step) build(ctx context.Context, folder string, u tidy.Update) error {
	index := s.indexes[u.Index]
	wanted := roaring.New()
	for _, id := range u.Add {
		wanted.Add(uint32(id))
	}
	if s.merge != nil {
		wanted.Add(uint32(s.merge.ID))
	}
	segments := slices.DeleteFunc(slices.Clone(index.Segments), func(old *pb.Index) bool { return !slices.Contains(u.Merge, lance.SegmentID(old)) })
	for _, old := range segments {
		wanted.Or(coveredIn(s.indexed, old))
	}
	var fragments []*pb.Fragment
	var bytes int64
	for _, f := range s.facts.Fragments {
		if wanted.Contains(uint32(f.ID)) || slices.Contains(s.Rewrite, f.ID) {
			bytes += f.Bytes
		}
	}
	for id := range roaring.Values(wanted) {
		fragments = append(fragments, s.indexed.Fragment(uint64(id)))
	}
	r := request{"action": u.Action, "column": index.column}
	switch u.Action {
	case tidy.Create:
		r["name"], r["kind"], r["options"], r["least_values"] = index.Name, index.declared.Kind, index.declared.Options, index.leastRows
	case tidy.Retrain:
		r["least_values"] = index.leastRows
	case tidy.Extend:
		if r["merge"] = len(segments); len(segments) == 0 {
			model, covered := s.model(index)
			segments, fragments = []*pb.Index{model}, append(fragments, covered...)
			slices.SortFunc(fragments, func(a, b *pb.Fragment) int { return int(a.GetId()) - int(b.GetId()) })
		}
	}
	shadow, err := s.table.NewShadow(ctx, filepath.Join(s.scratch, folder), s.indexed, fragments, segments)
	if err != nil {
		return err
	}
	r["uri"] = shadow.Dir
	if answer, err := s.call(ctx, r, bytes); err != nil {
		return err
	} else if answer.TooFew != 0 {
		return tooFewError{answer.Values, index.leastRows}
	}
	built, flags, err := shadow.TakeSegment(ctx)
	if err == nil && built != nil && s.mixesFormats(index, u, built) {
		if err := s.table.RemoveSegment(ctx, built); err != nil {
			return err
		}
		u.Merge = nil
		for _, old := range index.Segments {
			u.Merge = append(u.Merge, lance.SegmentID(old))
		}
		return s.build(ctx, folder+"-whole", u)
	}
	if built != nil {
		s.segments = append(s.segments, segment{u, built, flags})
	}
	switch {
	case err != nil:
		return err
	case built == nil:
		return errors.New("pylance left the index as it was; if a newer release built it, install a newer pylance")
	case built.GetName() != index.Name || !coveredIn(s.indexed, built).Equals(wanted):
		return errors.New("pylance built a segment for other fragments than it was given")
	}
	return nil
}

// mixesFormats reports whether a new segment has another format than one that it does not replace. With stable row
// ids, an older format holds those ids and a newer one addresses, and Lance fails each query of an index with both.
func (s *step) mixesFormats(index index, u tidy.Update, built *pb.Index) bool {
	return s.read.HasStableRowIDs() && slices.ContainsFunc(index.Segments, func(old *pb.Index) bool {
		return old.GetIndexVersion() != built.GetIndexVersion() && !slices.Contains(u.Merge, lance.SegmentID(old))
	})
}

// model returns a segment from which a new one takes its settings and its trained model,
// and a fragment that it covers. Without one in the shadow, Lance would train a vector index anew.
func (s *step) model(index index) (*pb.Index, []*pb.Fragment) {
	for _, version := range []*lance.Snapshot{s.indexed, s.read} {
		for _, old := range slices.Backward(index.Segments) {
			if covered := coveredIn(version, old); !covered.IsEmpty() {
				return old, []*pb.Fragment{version.Fragment(uint64(covered.Minimum()))}
			}
		}
	}
	return index.Segments[len(index.Segments)-1], nil
}

// coveredIn returns the fragments of a version that a segment covers.
func coveredIn(version *lance.Snapshot, segment *pb.Index) *roaring.Bitmap {
	live := roaring.New()
	if covered, err := lance.Covered(segment); err == nil {
		for _, f := range version.Fragments() {
			if covered.Contains(uint32(f.GetId())) {
				live.Add(uint32(f.GetId()))
			}
		}
	}
	return live
}

// wasSuperseded reports whether a step has failed only because of another writer, or
// because a cleanup has taken the version that it read, and perhaps a file with it.
func (s *step) wasSuperseded(ctx context.Context) bool {
	_, err := s.table.Earlier(ctx, s.read, s.read.Version())
	return errors.Is(s.err, errSuperseded) || errors.Is(err, fs.ErrNotExist)
}
