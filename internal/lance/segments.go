package lance

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/store"
)

// SegmentID returns a segment's UUID as text.
func SegmentID(segment *pb.Index) string {
	id, _ := uuid.FromBytes(segment.GetUuid().GetUuid()) // a malformed one names no folder
	return id.String()
}

const indicesDir = "_indices"

func segmentDir(segment *pb.Index) string { return indicesDir + "/" + SegmentID(segment) }

// ReadIndexFile opens a Lance file of a segment for as long as read runs.
func (t *Table) ReadIndexFile(ctx context.Context, segment *pb.Index, name string, read func(*file.Reader) error) error {
	// A shallow clone's segments lie in its source, until they are replaced.
	base, path, err := t.under(segment.BaseId, indicesDir, SegmentID(segment)+"/"+name)
	if err != nil {
		return err
	}
	opened, err := base.Open(ctx, path)
	if err != nil {
		return err
	}
	defer func() { _ = opened.Close() }()
	r, err := file.Open(opened, opened.Size())
	if err == nil {
		err = read(r)
	}
	if err != nil {
		return fmt.Errorf("index file %s: %w", path, err)
	}
	return nil
}

// WriteIndexFile adds a Lance file, in the table's format, to a new segment.
func (t *Table) WriteIndexFile(ctx context.Context, head *Snapshot, segment *pb.Index, name string, write func(*file.Writer) error) (err error) {
	version, err := head.FileVersion()
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, t.RemoveSegment(ctx, segment))
		}
	}()
	sink, err := t.Store.Create(ctx, segmentDir(segment)+"/"+name)
	if err != nil {
		return err
	}
	defer sink.Abort()
	buffer := bufio.NewWriter(sink)
	w := file.NewWriter(buffer, version)
	if err := write(w); err != nil {
		return err
	}
	summary, err := w.Close()
	if err = errors.Join(err, buffer.Flush()); err != nil {
		return err
	}
	segment.Files = append(segment.Files, &pb.Index_File{Path: name, Size: uint64(summary.Size)})
	return sink.Finish()
}

// HasSegment reports whether a segment that we wrote, if any, is still there.
func (t *Table) HasSegment(ctx context.Context, segment *pb.Index) (bool, error) {
	if segment == nil {
		return false, nil
	}
	return store.Exists(ctx, t.Store, segmentDir(segment)+"/"+segment.GetFiles()[0].GetPath())
}

// RemoveSegment removes a segment of ours that no version names.
func (t *Table) RemoveSegment(ctx context.Context, segment *pb.Index) (err error) {
	ctx = context.WithoutCancel(ctx)
	for _, f := range segment.GetFiles() {
		err = errors.Join(err, t.Store.Remove(ctx, segmentDir(segment)+"/"+f.GetPath()))
	}
	return errors.Join(err, t.Store.Remove(ctx, segmentDir(segment)))
}

// ReplaceSegments makes each of these the only segment of the index of its name.
type ReplaceSegments []*pb.Index

func (r ReplaceSegments) apply(head *Snapshot, d *draft) error {
	var kept, removed []*pb.Index
	for _, old := range head.indices {
		at := slices.IndexFunc(r, func(segment *pb.Index) bool { return segment.GetName() == old.GetName() })
		switch {
		case at < 0:
			kept = append(kept, old)
		case kindOf(old) != kindOf(r[at]) || !slices.Equal(old.GetFields(), r[at].GetFields()):
			return fault.Unsupportedf("the name %q is taken by another index", old.GetName())
		default:
			removed = append(removed, old)
		}
	}
	d.indices = append(kept, r...)
	d.transaction.Operation = &pb.Transaction_CreateIndex_{CreateIndex: &pb.Transaction_CreateIndex{NewIndices: r, RemovedIndices: removed}}
	return nil
}

func (r ReplaceSegments) showsIn(later *Snapshot) bool {
	return slices.ContainsFunc(later.indices, func(found *pb.Index) bool {
		return slices.ContainsFunc(r, func(segment *pb.Index) bool { return SegmentID(segment) == SegmentID(found) })
	})
}
