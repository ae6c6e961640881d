package lance

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
)

// A manifest has one word of feature flags for readers and one for writers.
const (
	flagDeletionFiles      = 1 << 0
	flagStableRowIDs       = 1 << 1
	flagRetired            = 1 << 2
	flagConfig             = 1 << 3
	flagBasePaths          = 1 << 4
	flagNoTransactionFiles = 1 << 5
	flagCoveringIndexes    = 1 << 7
	flagMixedFileVersions  = 1 << 8
	flagNewerSeeds         = 1 << 16 // data files may hold seeds of version 1, beside those of 0
	// flagRowAddressIndex keeps out writers that would count a compacted fragment
	// as covered by such an index. Our compaction counts it as covered by none.
	flagRowAddressIndex = 1 << 18

	allowedFlags = flagDeletionFiles | flagStableRowIDs | flagRetired | flagConfig | flagBasePaths |
		flagNoTransactionFiles | flagCoveringIndexes | flagMixedFileVersions | flagNewerSeeds | flagRowAddressIndex
)

const copyAdvice = "copy the rows into a new table that does not use it"

var refusedFlags = map[uint64]struct{ name, remedy string }{
	1 << 6:  {"data overlays", "compact the table with max_overlays_per_fragment=0, which merges them"},
	1 << 9:  {"fragment reuse with stable row ids", copyAdvice},
	1 << 10: {"tagged fragment reuse", copyAdvice},
	1 << 11: {"spilled row lineage", copyAdvice},
	1 << 12: {"fragment tree", copyAdvice},
	1 << 13: {"independent covering fields", copyAdvice},
	1 << 14: {"managed blobs", copyAdvice},
	1 << 15: {"non-reusable field ids", copyAdvice},
	1 << 17: {"clustering and object metadata", copyAdvice},
}

// checkFlags refuses a word of flags that has any which we do not implement.
func checkFlags(flags uint64) error {
	var refused []string
	for rest := flags &^ allowedFlags; rest != 0; rest &= rest - 1 {
		flag := uint64(1) << bits.TrailingZeros64(rest)
		feature, known := refusedFlags[flag]
		if !known {
			feature.name, feature.remedy = "unknown", "a later lancekeeper may know it"
		}
		refused = append(refused, fmt.Sprintf("feature flag %d (%s): %s", flag, feature.name, feature.remedy))
	}
	if refused != nil {
		return fault.Unsupportedf("%s", strings.Join(refused, "; "))
	}
	return nil
}

// setFlags adds what Lance would derive from our change. A zone map of version 0
// sets nothing, or the table's older writers could no longer write to it.
func (d *draft) setFlags() {
	isNewerZoneMap := func(segment *pb.Index) bool { return kindOf(segment) == ZoneMapKind && segment.GetIndexVersion() > 0 }
	if d.manifest.GetReaderFlags()&flagStableRowIDs != 0 && slices.ContainsFunc(d.transaction.GetCreateIndex().GetNewIndices(), isNewerZoneMap) {
		d.manifest.WriterFlags |= flagRowAddressIndex
	}
}
