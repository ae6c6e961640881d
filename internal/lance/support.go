package lance

import (
	"context"
	"fmt"
	"math/bits"
	"strings"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/pb"
)

const (
	flagDeletionFiles      = 1 << 0
	flagStableRowIDs       = 1 << 1
	flagRetired            = 1 << 2
	flagConfig             = 1 << 3
	flagBasePaths          = 1 << 4
	flagNoTransactionFiles = 1 << 5
	flagCoveringIndexes    = 1 << 7

	allowedFlags = flagDeletionFiles | flagStableRowIDs | flagRetired | flagConfig |
		flagBasePaths | flagNoTransactionFiles | flagCoveringIndexes
)

var refusedFlagNames = map[uint64]string{
	1 << 6:  "data overlays",
	1 << 8:  "mixed file versions",
	1 << 9:  "fragment reuse with stable row ids",
	1 << 10: "tagged fragment reuse",
	1 << 11: "spilled row lineage",
	1 << 12: "fragment tree",
	1 << 13: "independent covering fields",
}

func checkFlags(m *pb.Manifest) error {
	var refused []string
	for rest := (m.GetReaderFlags() | m.GetWriterFlags()) &^ allowedFlags; rest != 0; rest &= rest - 1 {
		flag := uint64(1) << bits.TrailingZeros64(rest)
		name, known := refusedFlagNames[flag]
		if !known {
			name = "unknown"
		}
		refused = append(refused, fmt.Sprintf("%d (%s)", flag, name))
	}
	if refused != nil {
		return fault.Unsupportedf("feature flag %s", strings.Join(refused, ", "))
	}
	return nil
}

// FileVersion is the format that new data files must have: LanceDB does not
// open a table whose files differ from it.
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
	if t.writable.Load() == s {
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
	// Unsetting the spec removes its index entry, but not the rows.
	shards, err := t.Store.List(ctx, memWALDir)
	if err != nil {
		return err
	}
	if len(shards) > 0 {
		return fault.Unsupportedf("%s is left from an LSM write spec and may hold rows that are in no fragment", memWALDir)
	}
	t.writable.Store(s)
	return nil
}
