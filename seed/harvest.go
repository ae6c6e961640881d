package seed

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/schema"
)

// ErrNoSeed marks a seed that is missing, made for another zone size, damaged,
// or without the signs of NaNs that the zone map needs. A scan gives the summary.
var ErrNoSeed = errors.New("no usable seed")

// Harvest returns a fragment's summary from the seed in the file that now serves
// the column, reading none of the column's data. A seed in any other file is
// stale.
func Harvest(ctx context.Context, r *lance.FragmentReader, z lance.ZoneMap) (Summary, error) {
	if len(z.Path) > 1 {
		return Summary{}, fmt.Errorf("%w: the members of a struct get none", ErrNoSeed)
	}
	holder, storedName, err := r.Holder(ctx, z.Column())
	if err != nil {
		return Summary{}, err
	}
	if holder == nil {
		return Summary{}, fmt.Errorf("%w: no one file holds the column", ErrNoSeed)
	}
	pointer := holder.Metadata()[keyPrefix+storedName]
	digits, rowsPerZone, _ := strings.Cut(pointer, ":")
	buffer, err := strconv.Atoi(digits)
	if err != nil || rowsPerZone != strconv.FormatUint(z.RowsPerZone, 10) {
		return Summary{}, fmt.Errorf("%w for %d rows a zone: the file says %q", ErrNoSeed, z.RowsPerZone, pointer)
	}
	data, err := holder.GlobalBuffer(buffer)
	if err != nil && !fault.IsRefusal(err) {
		return Summary{}, err
	}
	var summary Summary
	if err == nil {
		summary, err = decodeSeed(data, z.Type, z.RowsPerZone, uint64(holder.Rows()))
	}
	if err == nil && !summary.fits(z.Version) {
		err = errors.New("it does not tell the signs of its NaNs")
	}
	if err != nil && !errors.Is(err, fault.ErrUnsupported) {
		return Summary{}, fmt.Errorf("%w: %s", ErrNoSeed, err.Error()) // no refusal, so not wrapped
	}
	return summary, err
}

func decodeSeed(data []byte, values arrow.DataType, rowsPerZone, rows uint64) (Summary, error) {
	schema, batches, err := lance.DecodeArrowFile(data)
	if err != nil {
		return Summary{}, err
	}
	names := seedColumns[0]
	if version, ok := schema.Metadata().GetValue(keyVersion); version == "1" {
		names = seedColumns[1]
	} else if ok {
		return Summary{}, fault.Unsupportedf("a seed of version %q", version)
	}
	if len(batches) != 1 {
		return Summary{}, fmt.Errorf("it has %d batches", len(batches))
	}
	columns := map[string]arrow.Array{}
	for i, column := range batches[0].Columns() {
		columns[batches[0].ColumnName(i)] = column
	}
	// Check this before allocating zones, since the batch's length may be false.
	if want := (rows + rowsPerZone - 1) / rowsPerZone; uint64(batches[0].NumRows()) != want {
		return Summary{}, fmt.Errorf("it has %d zones, not %d", batches[0].NumRows(), want)
	}
	var summary Summary
	if summary.zones, _, err = zonesOf(names, values, columns); err != nil {
		return Summary{}, err
	}
	for i := range summary.zones {
		z := &summary.zones[i]
		if z.start = uint64(i) * rowsPerZone; z.length != min(rowsPerZone, rows-z.start) {
			return Summary{}, fmt.Errorf("the zone at row %d has %d rows", z.start, z.length)
		}
	}
	if digits, known := schema.Metadata().GetValue(keyNullRows); known {
		if summary.nulls, err = decodeNullRows(digits); err != nil {
			return Summary{}, err
		}
	}
	err = summary.validate(values, rows, roaring.New())
	return summary, err
}

func decodeNullRows(digits string) (*roaring.Bitmap, error) {
	if digits == "" {
		return roaring.New(), nil
	}
	data, err := hex.DecodeString(digits)
	if err != nil {
		return nil, err
	}
	return lance.DecodeBitmap(data)
}

// MayBeMisled reports whether a summary that Lance made may come from a stale
// seed. Before 14 it takes the seed in a fragment's first file, whether or not
// that serves the column, and any of the files may have been the first then.
func (s Summary) MayBeMisled(ctx context.Context, r *lance.FragmentReader, z lance.ZoneMap) (bool, error) {
	others, err := r.FilesWithout(ctx, z.Column())
	if fault.IsRefusal(err) {
		return true, nil // another column's trouble, which need not stop this one
	}
	if err != nil || !slices.ContainsFunc(others, func(f *file.Reader) bool { return hasSeed(f, z.Column()) }) {
		return false, err
	}
	current, err := Harvest(ctx, r, z)
	if errors.Is(err, ErrNoSeed) {
		return true, nil
	}
	return err == nil && !s.equal(current), err
}

// hasSeed looks under the column's present name, and the one it had in that file.
func hasSeed(f *file.Reader, column *schema.Field) bool {
	return slices.ContainsFunc(f.Fields(), func(stored *schema.Field) bool {
		return (stored.ID == column.ID || stored.Name == column.Name) && f.Metadata()[keyPrefix+stored.Name] != ""
	})
}
