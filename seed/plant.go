package seed

import (
	"bytes"
	"encoding/hex"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/file"
)

// A seed is a global buffer of a data file: an Arrow IPC file with one batch
// of seedColumns, whose row i is the zone at row i x rows per zone. The data
// file's metadata points to it:
//
//	lance.seed.<column> = <buffer index>:<rows per zone>
const (
	keyPrefix = "lance.seed."
	// In the seed's own metadata: portable Roaring in hex, empty for no nulls.
	keyNullRows = "seed_null_bitmap"
	// Seeds of version 0 lack it. We plant those for a zone map of any version,
	// as Lance does: version 1 needs a feature flag that shuts older Lances out.
	keyVersion = "version"
)

type planter struct {
	zoneMap    lance.ZoneMap
	summarizer *summarizer
}

// NewWriter returns the writer of seeds for a zone map on a top-level column.
func NewWriter(z lance.ZoneMap) file.SeedWriter {
	return &planter{z, newSummarizer(z.Type, z.RowsPerZone)}
}

func (p *planter) Column() string { return p.zoneMap.Column().Name }

func (p *planter) Observe(values arrow.Array) { p.summarizer.observe(values) }

func (p *planter) Metadata(buffer int) (key, value string) {
	return keyPrefix + p.Column(), fmt.Sprintf("%d:%d", buffer, p.zoneMap.RowsPerZone)
}

func (p *planter) Finish() ([]byte, error) {
	summary := p.summarizer.finish()
	if len(summary.zones) == 0 {
		return nil, nil
	}
	var nullRows []byte
	if !summary.nulls.IsEmpty() {
		var err error
		if nullRows, err = summary.nulls.ToBytes(); err != nil {
			return nil, err
		}
	}
	metadata := arrow.MetadataFrom(map[string]string{keyNullRows: hex.EncodeToString(nullRows)})
	schema := arrow.NewSchema(fieldsOf(seedColumns[0], p.zoneMap.Type), &metadata)
	var out bytes.Buffer
	w, err := ipc.NewFileWriter(&out, ipc.WithSchema(schema))
	if err != nil {
		return nil, err
	}
	columns := columnsOf(seedColumns[0], p.zoneMap.Type, 0, summary.zones)
	if err := w.Write(array.NewRecordBatch(schema, columns, int64(len(summary.zones)))); err != nil {
		return nil, err
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	return out.Bytes(), nil
}
