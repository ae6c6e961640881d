package derive

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"os"
	"path/filepath"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/state"
)

// summary is what we know of a fragment of either table.
type summary struct {
	// File has the Records of the rows that were not Skipped, as deleted, when it was made.
	File    string     `json:"file"`
	Records int64      `json:"records"`
	Digest  string     `json:"digest"`
	Skipped state.Rows `json:"skipped,omitzero"`
	// Origin is the fragment's first file. A fill keeps that, and an overwrite that uses the id again does not.
	Origin string `json:"origin"`
	// Provisional means that some rows were waiting for a fill.
	Provisional bool              `json:"provisional,omitempty"`
	Unreadable  map[uint32]string `json:"unreadable,omitempty"`

	Deletions string     `json:"deletions,omitempty"`
	Deleted   state.Rows `json:"deleted,omitzero"`

	// Pending rows of the source are yet to be derived, and pending derived rows to be deleted.
	Pending state.Rows `json:"pending,omitzero"`
	// Since is a version of the source after which the pending rows changed.
	Since    mark              `json:"since,omitzero"`
	Failed   state.Rows        `json:"failed,omitzero"`
	Waiting  state.Rows        `json:"waiting,omitzero"`
	Failures map[uint32]string `json:"failures,omitempty"`

	// During a comparison, these take the place of the three sets above.
	pending, failed, waiting *roaring.Bitmap
	path                     string
	keyless                  int64 // provisional rows with a null key
}

const summarySuffix = ".keys"

func (s *summary) read(with func(*os.File) error) error {
	if s.Records == 0 {
		return nil
	}
	f, err := os.Open(s.path)
	if err != nil {
		return errDamaged
	}
	defer f.Close()
	return with(f)
}

// hasLostPending reports whether a pending row has left the fragment by the time of a later summary, which may be nil.
func (s *summary) hasLostPending(later *summary) bool {
	return !s.Pending.IsZero() && (later == nil || later.Origin != s.Origin || s.Pending.Bitmap().Intersects(later.Deleted.Bitmap()))
}

// side is one of the two tables of a comparison.
type side struct {
	table     *lance.Table
	version   *lance.Snapshot
	key       []*schema.Field
	digest    func(*pb.Fragment) string
	summarize func(ctx context.Context, f *pb.Fragment, wanted *roaring.Bitmap, s *summary, emit func(record) error) error

	before, now map[uint64]*summary
}

// carryOver takes the summaries that still hold. It returns the fragments that need a new one.
func (c *comparison) carryOver(ctx context.Context, side *side) (stale map[uint64]bool, _ error) {
	side.now, stale = map[uint64]*summary{}, map[uint64]bool{}
	for _, f := range side.version.Fragments() {
		old, s := side.before[f.GetId()], &summary{Digest: side.digest(f), Deletions: lance.DeletionPath(f)}
		if files := f.GetFiles(); len(files) > 0 {
			s.Origin = files[0].GetPath()
		}
		isSame := old != nil && old.Digest == s.Digest
		if isSame && old.Deletions == s.Deletions {
			s.Deleted = old.Deleted
		} else if deleted, err := side.table.Deleted(ctx, f); err != nil {
			return nil, err
		} else {
			s.Deleted, c.changed = state.RowsOf(deleted), true
		}
		if !isSame || old.Provisional || !old.Skipped.Minus(s.Deleted).IsZero() || c.retries && len(old.Unreadable) > 0 {
			s.pending, s.failed, s.waiting, s.Failures = roaring.New(), roaring.New(), roaring.New(), map[uint32]string{}
			side.now[f.GetId()], stale[f.GetId()] = s, true
			continue
		}
		kept := *old
		kept.Origin, kept.Deletions, kept.Deleted, kept.Failures = s.Origin, s.Deletions, s.Deleted, map[uint32]string{}
		kept.pending, kept.failed, kept.waiting = roaring.New(), old.Failed.Minus(s.Deleted).Bitmap(), old.Waiting.Minus(s.Deleted).Bitmap()
		maps.Copy(kept.Failures, old.Failures)
		maps.DeleteFunc(kept.Failures, func(row uint32, _ string) bool { return s.Deleted.Contains(row) })
		side.now[f.GetId()] = &kept
	}
	return stale, nil
}

// findChanges makes the new summaries, and collects the keys that need a comparison.
func (c *comparison) findChanges(ctx context.Context, side *side, stale map[uint64]bool) error {
	for id, old := range side.before {
		if side.now[id] != nil && !stale[id] {
			continue
		}
		c.changed = true
		if err := old.read(func(f *os.File) error { return readRecords(f, 0, old.Records, c.dirty.addByKey) }); err != nil {
			return err
		}
	}
	for _, f := range side.version.Fragments() {
		old, s := side.before[f.GetId()], side.now[f.GetId()]
		if stale[f.GetId()] {
			if err := c.writeSummary(ctx, side, f, s); err != nil {
				return err
			}
			continue
		}
		again := old.Pending
		if old.Deletions != s.Deletions {
			again = again.Union(state.RowsOf(roaring.Xor(old.Deleted.Bitmap(), s.Deleted.Bitmap())))
		}
		if c.recheckFailed {
			again = again.Union(old.Failed)
		}
		if again.IsZero() {
			continue
		}
		c.changed = true
		if err := gather(ctx, side.table, f, again.Bitmap(), side.key, false, c.pass.Pool.BatchBytes, c.addKeys); err != nil {
			return err
		}
	}
	return nil
}

func (c *comparison) addKeys(offsets []uint32, key []arrow.Array) error {
	var last hash
	for _, h := range hashRows(key, len(offsets)) {
		if h != last {
			if err := c.dirty.addByKey(record{key: h}); err != nil {
				return err
			}
		}
		last = h
	}
	return nil
}

func (c *comparison) writeSummary(ctx context.Context, side *side, f *pb.Fragment, s *summary) error {
	records := c.newSorter()
	defer records.spilled.Close()
	s.Skipped, s.Unreadable = s.Deleted, map[uint32]string{}
	err := side.summarize(ctx, f, roaring.Flip(s.Deleted.Bitmap(), 0, f.GetPhysicalRows()), s, func(r record) error {
		return errors.Join(records.addByKey(r), c.dirty.addByKey(r))
	})
	if err != nil {
		return err
	}
	// Nothing is synced, as each record has a checksum.
	s.File = rand.Text() + summarySuffix
	s.path = filepath.Join(c.folder, s.File)
	out, err := os.OpenFile(s.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return errors.New(err.Error()) // not wrapped, or it could pass for a missing file of a table
	}
	s.Records, err = records.writeTo(out, nil)
	return errors.Join(err, out.Close())
}
