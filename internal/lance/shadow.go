package lance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/store"
)

// Shadow is a throwaway table in a local folder, with some fragments and index segments of a
// real one. Like a shallow clone, it reads their files where they are. Lance's own code can
// work on it freely: it sees only what we chose, and neither writes nor commits to the real table.
type Shadow struct {
	Dir    string
	table  *Table // the real one
	before *Snapshot
}

// NewShadow makes a shadow of s in a new folder. It has none of the table's
// config, which could turn on cleanup or other ways to compact.
func (t *Table) NewShadow(ctx context.Context, dir string, s *Snapshot, fragments []*pb.Fragment, segments []*pb.Index) (*Shadow, error) {
	base := &pb.BasePath{Id: 1, IsDatasetRoot: true, Path: t.Store.URL()}
	for _, other := range s.manifest.GetBasePaths() {
		base.Id = max(base.GetId(), other.GetId()+1)
	}
	inBase := func(id **uint32) {
		if *id == nil {
			*id = new(base.GetId())
		}
	}
	m := shallowClone(s.manifest)
	m.ProtoReflect().SetUnknown(nil)
	m.Fragments, m.TransactionFile, m.BasePaths = nil, "", append(slices.Clip(m.GetBasePaths()), base)
	Flags{flagBasePaths, flagBasePaths}.setIn(m)
	for _, f := range fragments {
		f = proto.CloneOf(f)
		for _, file := range f.GetFiles() {
			inBase(&file.BaseId)
		}
		if f.GetDeletionFile() != nil {
			inBase(&f.DeletionFile.BaseId)
		}
		m.Fragments = append(m.Fragments, f)
	}
	segments = slices.Clone(segments)
	for i := range segments {
		segments[i] = proto.CloneOf(segments[i])
		inBase(&segments[i].BaseId)
	}
	transaction, _ := proto.Marshal(&pb.Transaction{Uuid: uuid.NewString(), Operation: &pb.Transaction_Append_{}}) // plain data
	encoded, err := encodeManifest(m, segments, transaction)
	if err != nil {
		return nil, err
	}
	name := filepath.Join(dir, descending.manifestPath(m.GetVersion()))
	// Not MkdirAll, which would bring a dropped table back.
	if err := errors.Join(ctx.Err(), os.Mkdir(dir, 0o777), os.Mkdir(filepath.Dir(name), 0o777), os.WriteFile(name, encoded, 0o666)); err != nil {
		return nil, err
	}
	before, err := newSnapshot(m, segments, descending, encoded)
	return &Shadow{dir, t, before}, err
}

// result reads the shadow's newest version. It refuses feature flags other than the
// allowed ones, since they could lock the table's readers and writers out.
func (s *Shadow) result(ctx context.Context, allowed uint64) (*Snapshot, Flags, error) {
	after, err := NewTable(store.NewLocal(s.Dir)).Head(ctx)
	if err != nil {
		return nil, Flags{}, fmt.Errorf("its result cannot be used: %w", err)
	}
	const derived = flagDeletionFiles | flagConfig
	raised := Flags{
		after.manifest.GetReaderFlags() &^ s.before.manifest.GetReaderFlags() &^ derived,
		after.manifest.GetWriterFlags() &^ s.before.manifest.GetWriterFlags() &^ derived,
	}
	if refused := (raised.Reader | raised.Writer) &^ allowed; refused != 0 {
		return nil, raised, fault.Unsupportedf("its result needs the feature flags %d, which would keep older releases of LanceDB from the table", refused)
	}
	if !after.HasSameColumns(s.before) {
		return nil, raised, errors.New("its result has other columns")
	}
	return after, raised, nil
}

// TakeFragment checks that the shadow's fragments have become one, and imports its file into
// the real table. The caller must commit or remove the file, also after an error.
func (s *Shadow) TakeFragment(ctx context.Context) (*MergeFragments, error) {
	after, flags, err := s.result(ctx, flagNewerSeeds|flagRowAddressIndex)
	if err != nil {
		return nil, err
	}
	// Lance raises this flag for the shadow's zone maps. We take none of them, and the table's own do not cover the result.
	flags.Reader, flags.Writer = flags.Reader&^flagRowAddressIndex, flags.Writer&^flagRowAddressIndex
	merge := &MergeFragments{Flags: flags}
	var rows int64
	for _, old := range s.before.Fragments() {
		merge.Old, rows = append(merge.Old, old.GetId()), rows+LiveRows(old)
	}
	if len(after.Fragments()) != 1 || len(after.Fragments()[0].GetFiles()) != 1 || after.Fragments()[0].GetFiles()[0].BaseId != nil {
		return nil, errors.New("its result is not one fragment of one new file")
	}
	f := proto.CloneOf(after.Fragments()[0])
	switch {
	case int64(f.GetPhysicalRows()) != rows || f.GetDeletionFile() != nil:
		return nil, fmt.Errorf("its result has %d rows in place of %d", LiveRows(f), rows)
	case len(f.ProtoReflect().GetUnknown()) > 0 || after.HasStableRowIDs() && f.RowIds == nil:
		return nil, fault.Unsupportedf("its result keeps row metadata in a way that we do not know")
	}
	file, id := f.GetFiles()[0], uuid.New()
	from := filepath.Join(s.Dir, DataPath(file))
	f.Id, file.Path, merge.New = 0, fmt.Sprintf("%x%s", id[:12], mergedSuffix), f
	if _, err := s.importFolder(ctx, sidecarDir(DataPath(file)), sidecarDir(from)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return merge, err
	}
	return merge, s.table.Store.Import(ctx, DataPath(file), from)
}

// TakeSegment imports the one segment that has been added to the shadow, as TakeFragment does.
// It returns nil if there is none.
func (s *Shadow) TakeSegment(ctx context.Context) (*pb.Index, Flags, error) {
	after, flags, err := s.result(ctx, flagRowAddressIndex)
	if err != nil {
		return nil, flags, err
	}
	if flags != (Flags{}) {
		if isSafe, err := s.table.hasOnlyNewWriters(ctx, s.table.lastSeen()); !isSafe {
			return nil, flags, cmp.Or(err, fault.Unsupportedf("with stable row ids, pylance's index would stop the writes of LanceDB up to 0.40, "+
				"which may have written to this table lately; if it no longer does, create the index or call optimize() once with a newer release"))
		}
	}
	added := slices.DeleteFunc(slices.Clone(after.indices), func(segment *pb.Index) bool {
		return slices.ContainsFunc(s.before.indices, func(old *pb.Index) bool { return SegmentID(old) == SegmentID(segment) })
	})
	if len(added) == 0 {
		return nil, flags, nil
	} else if len(added) > 1 {
		return nil, flags, fmt.Errorf("its result has %d new segments in place of one", len(added))
	}
	segment := proto.CloneOf(added[0])
	segment.BaseId = nil
	segment.Files, err = s.importFolder(ctx, segmentDir(segment), filepath.Join(s.Dir, segmentDir(segment)))
	return segment, flags, err
}

// importFolder returns the files that it has imported or tried to.
func (s *Shadow) importFolder(ctx context.Context, to, from string) (files []*pb.Index_File, _ error) {
	entries, err := os.ReadDir(from)
	for _, e := range entries {
		info, err := e.Info()
		if err != nil {
			return files, err
		} else if e.IsDir() {
			return files, fault.Unsupportedf("its result has a folder %s in %s", e.Name(), to)
		}
		files = append(files, &pb.Index_File{Path: e.Name(), Size: uint64(info.Size())})
		if err := s.table.Store.Import(ctx, to+"/"+e.Name(), filepath.Join(from, e.Name())); err != nil {
			return files, err
		}
	}
	return files, err
}
