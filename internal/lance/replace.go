package lance

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"google.golang.org/protobuf/proto"

	"lancekeeper/internal/lance/pb"
)

// tombstone takes a field's place in a file that no longer serves it.
const tombstone = -2

// ReplaceData gives fragments, by id, a new file each. Lance requires that all
// the files of one commit hold the same fields.
type ReplaceData map[uint64]*pb.DataFile

// Fields returns the field ids that each of the files holds.
func (r ReplaceData) Fields() []int32 {
	for _, f := range r {
		return f.GetFields()
	}
	return nil
}

func (r ReplaceData) apply(head *Snapshot, d *draft) error {
	var replacements []*pb.Transaction_Replacement
	ids := roaring.New()
	for id, f := range r {
		if head.Fragment(id) == nil {
			return fmt.Errorf("fragment %d is not in version %d", id, head.Version())
		}
		if len(replacements) > 0 && !slices.Equal(f.GetFields(), replacements[0].GetNewFile().GetFields()) {
			return errors.New("the files of one replacement hold different fields")
		}
		replacements = append(replacements, &pb.Transaction_Replacement{FragmentId: id, NewFile: f})
		ids.Add(uint32(id))
	}
	if len(replacements) == 0 {
		return errors.New("a replacement without files")
	}
	slices.SortFunc(replacements, func(a, b *pb.Transaction_Replacement) int {
		return cmp.Compare(a.GetFragmentId(), b.GetFragmentId())
	})
	d.transaction.Operation = &pb.Transaction_DataReplacement_{
		DataReplacement: &pb.Transaction_DataReplacement{Replacements: replacements},
	}

	replaced := head.WholeColumns(replacements[0].GetNewFile().GetFields())
	var err error
	if d.indices, err = head.indicesWithout(replaced, ids); err != nil {
		return err
	}

	// This includes a zone map that we cannot maintain, as Lance may look for a seed for it.
	hasZoneMap := slices.ContainsFunc(head.indices, func(index *pb.Index) bool {
		return kindOf(index) == ZoneMapKind && dependsOn(index, replaced)
	})

	live := FieldIDs(head.Fields()...)
	d.manifest.Fragments = slices.Clone(head.Fragments())
	for i, fragment := range d.manifest.GetFragments() {
		f := r[fragment.GetId()]
		if f == nil {
			continue
		}
		files := filesWith(fragment.GetFiles(), f, replaced, live)
		if hasZoneMap {
			files = withoutStaleSeedsFirst(files, f, live)
		}
		if d.manifest.Fragments[i], err = head.withFiles(fragment, files); err != nil {
			return err
		}
	}
	return nil
}

// withFiles returns a fragment as the next version has it, with other files.
func (s *Snapshot) withFiles(fragment *pb.Fragment, files []*pb.DataFile) (_ *pb.Fragment, err error) {
	fragment = shallowClone(fragment)
	fragment.Files = files
	if s.HasStableRowIDs() {
		// Consumers of changed rows would otherwise never see these.
		fragment.LastUpdatedVersions, err = allRowsAt(fragment, s.Version()+1)
	}
	return fragment, err
}

// filesWith returns a fragment's files with added as the only one that serves
// the replaced fields.
func filesWith(files []*pb.DataFile, added *pb.DataFile, replaced, live []int32) (kept []*pb.DataFile) {
	for i, f := range files {
		if slices.Equal(f.GetFields(), added.GetFields()) {
			return slices.Concat(filesWithout(files[:i], replaced, live), []*pb.DataFile{added}, filesWithout(files[i+1:], replaced, live))
		}
	}
	return append(filesWithout(files, replaced, live), added)
}

// filesWithout returns a fragment's files so that none serves the removed fields.
func filesWithout(files []*pb.DataFile, removed, live []int32) (kept []*pb.DataFile) {
	for _, f := range files {
		if overlaps(f.GetFields(), removed) {
			f = proto.CloneOf(f)
			for i, id := range f.GetFields() {
				if slices.Contains(removed, id) {
					f.Fields[i] = tombstone
				}
			}
		}
		// Lance calls a fragment damaged if one of its files serves nothing.
		if overlaps(f.GetFields(), live) {
			kept = append(kept, f)
		}
	}
	return kept
}

// withoutStaleSeedsFirst moves added to the front if any file holds a column
// that it no longer serves. Lance before 14 takes zone map seeds from the first
// file alone, and would index the old values. Any file can become the first,
// when the columns of those before it are dropped.
func withoutStaleSeedsFirst(files []*pb.DataFile, added *pb.DataFile, live []int32) []*pb.DataFile {
	isDead := func(id int32) bool { return !slices.Contains(live, id) }
	if !slices.ContainsFunc(files, func(f *pb.DataFile) bool { return slices.ContainsFunc(f.GetFields(), isDead) }) {
		return files
	}
	others := slices.DeleteFunc(files, func(f *pb.DataFile) bool { return f == added })
	return append([]*pb.DataFile{added}, others...)
}

func overlaps(a, b []int32) bool {
	return slices.ContainsFunc(a, func(id int32) bool { return slices.Contains(b, id) })
}

func allRowsAt(f *pb.Fragment, version uint64) ([]byte, error) {
	span := &pb.RowSegment{Range: &pb.RowSegment_Range{End: f.GetPhysicalRows()}}
	return proto.Marshal(&pb.RowVersions{Runs: []*pb.RowVersions_Run{{Span: span, Version: version}}})
}

func (r ReplaceData) showsIn(later *Snapshot) bool {
	for id, f := range r {
		if later.Names(id, f) {
			return true
		}
	}
	return false
}

// Names reports whether a fragment has this file.
func (s *Snapshot) Names(fragment uint64, f *pb.DataFile) bool {
	return slices.ContainsFunc(s.Fragment(fragment).GetFiles(), func(listed *pb.DataFile) bool {
		return listed.GetPath() == f.GetPath()
	})
}
