package seed

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
)

// A segment is one Lance file of indexColumns. Its metadata names the global
// buffer with the null rows, which is little-endian:
//
//	u32 count, then for each fragment: u32 id, u32 size, portable Roaring
//
// A size of 0 stands for every row, so a fragment without nulls is left out.
const (
	indexFile      = "zonemap.lance"
	keyRowsPerZone = "rows_per_zone"
	keyNullBuffer  = "null_bitmap"
)

// Summaries are a zone map's contents, by fragment id.
type Summaries map[uint64]Summary

// readSegment returns all that a segment's file holds, covered or not.
func readSegment(ctx context.Context, t *lance.Table, segment *pb.Index, values arrow.DataType) (summaries Summaries, err error) {
	err = t.ReadIndexFile(ctx, segment, indexFile, func(r *file.Reader) error {
		summaries, err = decodeSegment(r, indexColumns[segment.GetIndexVersion()], values)
		return err
	})
	return summaries, err
}

func decodeSegment(r *file.Reader, names []string, values arrow.DataType) (Summaries, error) {
	summaries := Summaries{}
	// A few bytes can claim any number of equal zones, but no real writer makes such a file.
	const zoneBytes, fixedRoom, roomPerByte = 100, 1 << 20, 1 << 10
	room := fixedRoom + roomPerByte*r.Size()
	err := eachBatch(r, names, room/zoneBytes, func(columns map[string]arrow.Array) error {
		zones, fragments, err := zonesOf(names, values, columns)
		if err != nil {
			return fault.Corruptf("%w", err)
		}
		for i, z := range zones {
			if room -= int64(zoneBytes + len(z.min) + len(z.max)); room < 0 {
				return fault.Unsupportedf("zones of over %d times the size of their file", roomPerByte)
			}
			summaries[fragments[i]] = Summary{zones: append(summaries[fragments[i]].zones, z)}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	nullRows, err := readNullRows(r)
	for id, s := range summaries {
		slices.SortStableFunc(s.zones, func(a, b zone) int { return cmp.Compare(a.start, b.start) })
		if nullRows != nil {
			summaries[id] = Summary{s.zones, cmp.Or(nullRows[id], roaring.New())}
		}
	}
	return summaries, err
}

// eachBatch visits the rows of an index file, and an empty file once.
func eachBatch(r *file.Reader, names []string, mostRows int64, visit func(columns map[string]arrow.Array) error) (err error) {
	if r.Rows() > mostRows {
		return fault.Corruptf("%d zones in %d bytes", r.Rows(), r.Size())
	}
	cursors, rowBytes := map[string]*file.Cursor{}, int64(1)
	for _, field := range r.Fields() {
		if slices.Contains(names, field.Name) && cursors[field.Name] == nil {
			if cursors[field.Name], err = file.NewCursor(field, r.Rows(), r.Locate); err != nil {
				return err
			}
			rowBytes += cursors[field.Name].RowBytes()
		}
	}
	const batchBytes = 1 << 20
	for start, step := int64(0), max(1, batchBytes/rowBytes); start == 0 || start < r.Rows(); start += step {
		columns := map[string]arrow.Array{}
		for name, cursor := range cursors {
			if columns[name], err = cursor.Read(start, int(min(step, r.Rows()-start))); err != nil {
				return err
			}
		}
		if err := visit(columns); err != nil {
			return err
		}
	}
	return nil
}

// everyRow is shared, as it takes megabytes. Nobody changes a summary's null rows.
var everyRow = sync.OnceValue(func() *roaring.Bitmap { return roaring.Flip(roaring.New(), 0, math.MaxUint32+1) })

// readNullRows returns nil for a file that does not record them.
func readNullRows(r *file.Reader) (map[uint64]*roaring.Bitmap, error) {
	digits, ok := r.Metadata()[keyNullBuffer]
	if !ok {
		return nil, nil
	}
	malformed := fault.Corruptf("its list of null rows is malformed")
	buffer, err := strconv.Atoi(digits)
	if err != nil {
		return nil, malformed
	}
	data, err := r.GlobalBuffer(buffer)
	if err != nil {
		return nil, err
	}
	if len(data) < 4 {
		return nil, malformed
	}
	nullRows := map[uint64]*roaring.Bitmap{}
	count, data := binary.LittleEndian.Uint32(data), data[4:]
	for range count {
		if len(data) < 8 || uint64(binary.LittleEndian.Uint32(data[4:])) > uint64(len(data)-8) {
			return nil, malformed
		}
		id, size := uint64(binary.LittleEndian.Uint32(data)), int(binary.LittleEndian.Uint32(data[4:]))
		if size == 0 {
			nullRows[id] = everyRow()
		} else if nullRows[id], err = lance.DecodeBitmap(data[8 : 8+size]); err != nil {
			return nil, malformed
		}
		data = data[8+size:]
	}
	return nullRows, nil
}

// WriteSegment stores summaries as a segment that covers just their fragments.
// No version names it yet.
func WriteSegment(ctx context.Context, t *lance.Table, head *lance.Snapshot, z lance.ZoneMap, summaries Summaries) (*pb.Index, error) {
	ids := slices.Sorted(maps.Keys(summaries))
	segment, err := z.NewSegment(head, ids)
	if err != nil {
		return nil, err
	}
	err = t.WriteIndexFile(ctx, head, segment, indexFile, func(w *file.Writer) error {
		var writers []*file.ColumnWriter
		var nextID int32
		for _, f := range fieldsOf(indexColumns[z.Version], z.Type) {
			field, err := schema.FromArrow(f, &nextID)
			if err != nil {
				return err
			}
			writer, err := w.AddColumn(field)
			if err != nil {
				return err
			}
			writer.SkipDictionaries()
			writers = append(writers, writer)
		}
		for _, id := range ids {
			if !summaries[id].fits(z.Version) {
				return fmt.Errorf("the signs of the NaNs in fragment %d are unknown", id)
			}
			for i, column := range columnsOf(indexColumns[z.Version], z.Type, id, summaries[id].zones) {
				if err := writers[i].Append(column); err != nil {
					return err
				}
			}
		}
		nullRows, err := encodeNullRows(ids, summaries)
		if err != nil {
			return err
		}
		buffer, err := w.AddGlobalBuffer(nullRows)
		w.SetMetadata(keyNullBuffer, strconv.Itoa(buffer))
		w.SetMetadata(keyRowsPerZone, strconv.FormatUint(z.RowsPerZone, 10))
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("writing zone map %q: %w", z.Name, err)
	}
	return segment, nil
}

func encodeNullRows(ids []uint64, summaries Summaries) ([]byte, error) {
	data, count := binary.LittleEndian.AppendUint32(nil, 0), uint32(0)
	for _, id := range ids {
		nulls := summaries[id].nulls
		if nulls == nil {
			return nil, errors.New("a fragment's null rows are unknown")
		}
		if nulls.IsEmpty() {
			continue
		}
		bitmap, err := nulls.ToBytes()
		if err != nil {
			return nil, err
		}
		data = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(data, uint32(id)), uint32(len(bitmap)))
		data, count = append(data, bitmap...), count+1
	}
	binary.LittleEndian.PutUint32(data, count)
	return data, nil
}
