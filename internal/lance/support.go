package lance

import (
	"context"
	"time"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/store"
)

// FileVersion is the format that new data files get. Unless the table is flagged
// as having mixed versions, LanceDB does not open it if a file has another.
func (s *Snapshot) FileVersion() (file.Version, error) {
	format := s.manifest.GetDataFormat()
	version := format.GetVersion()
	switch {
	case format == nil && s.manifest.GetWriterFlags()&flagRetired != 0:
		version = "2.0"
	case format == nil:
		version = "0.1"
	case format.GetFileFormat() != "lance":
		return file.Version{}, fault.Unsupportedf("data files of the format %q", format.GetFileFormat())
	}
	for _, v := range []file.Version{file.V20, file.V21, file.V22} {
		if v.String() == version {
			return v, nil
		}
	}
	return file.Version{}, fault.Unsupportedf("file format %s; copy the table with data_storage_version 2.2", version)
}

const (
	memWALIndex = "__lance_mem_wal"
	memWALDir   = "_mem_wal"
)

// CheckWritable refuses a table that we could not change safely.
func (t *Table) CheckWritable(ctx context.Context, s *Snapshot) error {
	if err := t.CheckReadable(ctx, s); err != nil {
		return err
	}
	return s.CheckWriterFlags()
}

// CheckWriterFlags refuses a table with a feature that only its writers must know.
func (s *Snapshot) CheckWriterFlags() error { return checkFlags(s.manifest.GetWriterFlags()) }

// CheckReadable refuses a table whose fragments may not be all of its rows, or
// are not in a format that we read.
func (t *Table) CheckReadable(ctx context.Context, s *Snapshot) error {
	if t.readable.Load() == s {
		return nil
	}
	if _, err := s.FileVersion(); err != nil {
		return err
	}
	if s.manifest.Branch != nil {
		return fault.Unsupportedf("it is the branch %q of another table", s.manifest.GetBranch())
	}
	if s.hasIndex(memWALIndex) {
		return fault.Unsupportedf("it has an LSM write spec (MemWAL), whose newest rows are in no fragment")
	}
	if err := t.checkNoShards(ctx, s); err != nil {
		return err
	}
	t.readable.Store(s)
	return nil
}

// sighting is a version, and the time of the listing that vouches for it.
type sighting struct {
	version uint64
	listed  time.Time
}

// checkNoShards looks for the rows of an LSM write spec, which stay when the spec is unset.
// Setting and unsetting take a version each, so one new version without a spec has added none.
func (t *Table) checkNoShards(ctx context.Context, s *Snapshot) error {
	last := t.shardless.Load()
	if last != nil && s.Version()-last.version <= 1 && time.Since(last.listed) < store.RecheckAfter {
		t.shardless.Store(&sighting{s.Version(), last.listed})
		return nil
	}
	shards, err := t.Store.List(ctx, memWALDir)
	if err != nil {
		return err
	}
	if len(shards) > 0 {
		t.shardless.Store(nil)
		return fault.Unsupportedf("%s is left from an LSM write spec and may hold rows that are in no fragment", memWALDir)
	}
	if t.Store.ObjectStore() != nil {
		t.shardless.Store(&sighting{s.Version(), time.Now()})
	}
	return nil
}
