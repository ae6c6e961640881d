package seed

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/schema"
)

var text = arrow.BinaryTypes.String

func writerOf(t arrow.DataType) file.SeedWriter {
	return NewWriter(lance.ZoneMap{Index: lance.Index{Path: []*schema.Field{{Name: "s"}}}, Type: t, RowsPerZone: 4})
}

func texts(t *testing.T, json string) arrow.Array {
	t.Helper()
	values, _, err := array.FromJSON(memory.DefaultAllocator, text, strings.NewReader(json))
	if err != nil {
		t.Fatal(err)
	}
	return values
}

func plant(t *testing.T, w file.SeedWriter, batches ...arrow.Array) []byte {
	t.Helper()
	for _, batch := range batches {
		w.Observe(batch)
	}
	seed, err := w.Finish()
	if err != nil {
		t.Fatal(err)
	}
	return seed
}

func zoneOf(start, length uint64, nulls, nans uint32, least, greatest bound) zone {
	return zone{start: start, length: length, nulls: nulls, nans: nans, min: least, max: greatest}
}

const tenRows = `["b", "", null, "c", null, null, null, null, "é", "z"]`

func TestWriterNamesItsColumnAndBuffer(t *testing.T) {
	w := writerOf(text)
	if key, value := w.Metadata(3); w.Column() != "s" || key != "lance.seed.s" || value != "3:4" {
		t.Errorf("column %q, %s = %s", w.Column(), key, value)
	}
}

func TestWriterGivesNoSeedForNoRowsAndStartsOver(t *testing.T) {
	w := writerOf(text)
	if seed := plant(t, w, texts(t, `[]`)); seed != nil {
		t.Error("an empty fragment has a seed")
	}
	plant(t, w, texts(t, `[null, "zzz", "a"]`))
	if !bytes.Equal(plant(t, w, texts(t, tenRows)), plant(t, writerOf(text), texts(t, tenRows))) {
		t.Error("one file's rows show in the next one's seed")
	}
	if seed := plant(t, w); seed != nil {
		t.Error("a finished writer still has a seed")
	}
}

func TestSeedDoesNotDependOnTheBatches(t *testing.T) {
	values := texts(t, tenRows)
	for cut := range int64(11) {
		seed := plant(t, writerOf(text), array.NewSlice(values, 0, cut), array.NewSlice(values, cut, 10))
		summary, err := decodeSeed(seed, text, 4, 10)
		if err != nil {
			t.Fatal(err)
		}
		want := []zone{zoneOf(0, 4, 1, 0, bound(""), bound("c")), zoneOf(4, 4, 4, 0, nil, nil), zoneOf(8, 2, 0, 0, bound("z"), bound("é"))}
		if !summary.equal(Summary{want, summary.nulls}) || summary.nulls.String() != "{2,4,5,6,7}" {
			t.Errorf("cut at %d: %v", cut, summary)
		}
	}
}

func TestNaNOfEitherSignIsCountedAndTopsTheZone(t *testing.T) {
	floats, minusZero := arrow.PrimitiveTypes.Float64, math.Copysign(0, -1)
	b := array.NewFloat64Builder(memory.DefaultAllocator)
	b.AppendValues([]float64{0, math.Copysign(math.NaN(), -1), minusZero, math.NaN(), minusZero, 0}, nil)
	summary, err := decodeSeed(plant(t, writerOf(floats), b.NewArray()), floats, 4, 6)
	if err != nil {
		t.Fatal(err)
	}
	got := each(summary.zones, func(z zone) string { return fmt.Sprintf("%d %x %x", z.nans, topAligned(z.min), topAligned(z.max)) })
	if want := "[2 8000000000000000 7ff8000000000000 0 8000000000000000 0]"; fmt.Sprint(got) != want {
		t.Errorf("zones %v, want %s", got, want)
	}
}

func float(v float64) bound { return arrow.GetBytes([]float64{v}) }

func TestZoneAdmitsOnlyTheNaNsThatItCounts(t *testing.T) {
	order := orderingOf(arrow.PrimitiveTypes.Float64)
	for _, c := range []struct {
		zone               zone
		negative, positive bool
	}{
		{zone{}, false, false},
		{zone{nans: 2}, false, true},
		{zone{nans: 2, negativeNaNs: 1}, true, true},
		{zone{nans: 2, negativeNaNs: 2}, true, false},
		{zone{nans: 2, negativeNaNs: 2}.withoutSigns(order), true, true},
	} {
		negative, positive := c.zone.admits(float(math.Copysign(math.NaN(), -1)), order), c.zone.admits(float(math.NaN()), order)
		if negative != c.negative || positive != c.positive {
			t.Errorf("%+v admits a negative NaN: %t, a positive one: %t", c.zone, negative, positive)
		}
	}
}

func TestZonesWithImpossibleNaNsAreRejected(t *testing.T) {
	one, nan := float(1), float(math.NaN())
	for _, z := range []zone{
		{length: 4, nans: 1, negativeNaNs: 2, min: one, max: one},
		{length: 4, nans: 1, min: one, max: nan},
		{length: 4, nans: 1, min: nan, max: nan, lacksSigns: true},
	} {
		if err := z.checkBounds(orderingOf(arrow.PrimitiveTypes.Float64), 0); err == nil {
			t.Errorf("%+v passes", z)
		}
	}
}

func encode(t *testing.T, metadata map[string]string, zones ...zone) []byte {
	t.Helper()
	pairs := arrow.MetadataFrom(metadata)
	fields := arrow.NewSchema(fieldsOf(seedColumns[0], text), &pairs)
	var out bytes.Buffer
	w, err := ipc.NewFileWriter(&out, ipc.WithSchema(fields))
	if err == nil {
		err = errors.Join(w.Write(array.NewRecordBatch(fields, columnsOf(seedColumns[0], text, 0, zones), int64(len(zones)))), w.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestSeedsThatDoNotFitAreRejected(t *testing.T) {
	noNulls, a, b := map[string]string{keyNullRows: ""}, bound("a"), bound("b")
	for want, seed := range map[string][]byte{
		"has 2 zones":     encode(t, noNulls, zoneOf(0, 4, 0, 0, a, b), zoneOf(0, 4, 0, 0, a, b)),
		"has 3 rows":      encode(t, noNulls, zoneOf(0, 3, 0, 0, a, b)),
		"wrong way round": encode(t, noNulls, zoneOf(0, 4, 0, 0, b, a)),
		"no bounds":       encode(t, noNulls, zoneOf(0, 4, 0, 0, nil, b)),
		"counts NaNs":     encode(t, noNulls, zoneOf(0, 4, 0, 1, a, b)),
		"not as many":     encode(t, noNulls, zoneOf(0, 4, 1, 0, a, b)),
		"are unknown":     encode(t, nil, zoneOf(0, 4, 1, 0, a, b)),
		"not utf8":        plant(t, writerOf(arrow.PrimitiveTypes.Uint32), arrays.FromNumbers([]uint32{1, 2, 3, 4})),
	} {
		if _, err := decodeSeed(seed, text, 4, 4); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestNewerSeedIsRefusedByName(t *testing.T) {
	seed := encode(t, map[string]string{keyVersion: "2", keyNullRows: ""}, zoneOf(0, 4, 0, 0, bound("a"), bound("b")))
	if _, err := decodeSeed(seed, text, 4, 4); !errors.Is(err, fault.ErrUnsupported) || !strings.Contains(err.Error(), `version "2"`) {
		t.Errorf("got %v", err)
	}
}

// Seeds have no checksum, so a changed bound may pass, but nothing else may.
func TestDamageToAnyByteIsRejectedOrLeavesTheZonesInPlace(t *testing.T) {
	seed := plant(t, writerOf(text), texts(t, tenRows))
	for at := range seed {
		damaged := bytes.Clone(seed)
		damaged[at] ^= 0x81
		summary, err := decodeSeed(damaged, text, 4, 10)
		if err == nil && (!summary.outside(10).IsEmpty() || summary.nulls.GetCardinality() != 5) {
			t.Errorf("byte %d: %v", at, summary)
		}
	}
}
