// Package file reads and writes Lance data files of formats 2.0 to 2.2.
//
//	| page buffers and global buffers, each starting on a multiple of 64 |
//	| column metadata, a message a column                                |
//	| column table, global buffer table: (offset: u64, size: u64) each   |
//	| footer: start of the column metadata, of the column table and of   |
//	|   the global buffer table: u64 each; global buffers, columns: u32  |
//	|   each; major, minor: u16 each; "LANC"                             |
//
// Global buffer 0 holds the schema and the row count. There is a column for
// each leaf of the schema, and in 2.0 for every other field too.
//
// Arrays live on the Go heap: nobody needs to retain or release them.
package file

import (
	"encoding/binary"
	"fmt"

	"lancekeeper/internal/lance/fault"
)

const (
	magic           = "LANC"
	footerBytes     = 40
	tableEntryBytes = 16
	bufferAlignment = 64

	pageLayoutURL     = "/lance.encodings21.PageLayout"
	arrayEncodingURL  = "/lance.encodings.ArrayEncoding"
	columnEncodingURL = "/lance.encodings.ColumnEncoding"
)

var le = binary.LittleEndian

// Version is a version of the file format.
type Version struct{ Major, Minor uint32 }

// The versions that can be read and written.
var (
	V20 = Version{2, 0}
	V21 = Version{2, 1}
	V22 = Version{2, 2}
)

// footer20 is what the footer of a 2.0 file says.
var footer20 = Version{0, 3}

func (v Version) String() string { return fmt.Sprintf("%d.%d", v.Major, v.Minor) }

func (v Version) check() error {
	switch v {
	case V20, V21, V22:
		return nil
	case Version{0, 2}:
		v = Version{0, 1}
	}
	return fault.Unsupportedf("file format %s", v)
}
