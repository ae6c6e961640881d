package seed

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/lance"
)

// Seeds and index files store zones as a table, whose columns depend on their
// version. A seed leaves out where each zone lies, since that follows from its
// position.
var (
	seedColumns = [...][]string{
		{"min", "max", "null_count", "nan_count", "zone_length"},
		{"min", "max", "null_count", "nan_count", negativeNaNCount, "zone_length"},
	}
	indexColumns = [lance.NewestZoneMapVersion + 1][]string{
		{"min", "max", "null_count", "nan_count", "fragment_id", "zone_start", "zone_length"},
		{"min", "max", "null_count", "nan_count", negativeNaNCount, "fragment_id", "zone_start", "zone_length"},
	}
)

const negativeNaNCount = "negative_nan_count"

func fieldsOf(names []string, values arrow.DataType) []arrow.Field {
	fields := make([]arrow.Field, len(names))
	for i, name := range names {
		switch fields[i] = (arrow.Field{Name: name, Type: arrow.PrimitiveTypes.Uint64}); name {
		case "min", "max":
			fields[i].Type, fields[i].Nullable = values, true
		case "null_count", "nan_count", negativeNaNCount:
			fields[i].Type = arrow.PrimitiveTypes.Uint32
		}
	}
	return fields
}

func columnsOf(names []string, values arrow.DataType, fragment uint64, zones []zone) []arrow.Array {
	if !slices.Contains(names, negativeNaNCount) {
		order := orderingOf(values)
		zones = each(zones, func(z zone) zone { return z.withoutSigns(order) })
	}
	all := map[string]arrow.Array{
		"min":            arrayOf(values, each(zones, func(z zone) bound { return z.min })),
		"max":            arrayOf(values, each(zones, func(z zone) bound { return z.max })),
		"null_count":     arrays.FromNumbers(each(zones, func(z zone) uint32 { return z.nulls })),
		"nan_count":      arrays.FromNumbers(each(zones, func(z zone) uint32 { return z.nans })),
		negativeNaNCount: arrays.FromNumbers(each(zones, func(z zone) uint32 { return z.negativeNaNs })),
		"fragment_id":    arrays.FromNumbers(slices.Repeat([]uint64{fragment}, len(zones))),
		"zone_start":     arrays.FromNumbers(each(zones, func(z zone) uint64 { return z.start })),
		"zone_length":    arrays.FromNumbers(each(zones, func(z zone) uint64 { return z.length })),
	}
	return each(names, func(name string) arrow.Array { return all[name] })
}

func each[T, U any](items []T, f func(T) U) []U {
	results := make([]U, len(items))
	for i, item := range items {
		results[i] = f(item)
	}
	return results
}

// zonesOf reverses columnsOf. Columns that names leaves out give zeros.
func zonesOf(names []string, values arrow.DataType, columns map[string]arrow.Array) (zones []zone, fragments []uint64, err error) {
	for _, want := range fieldsOf(names, values) {
		got := columns[want.Name]
		switch {
		case got == nil:
			return nil, nil, fmt.Errorf("it has no column %s", want.Name)
		case !arrays.SameType(got.DataType(), want.Type):
			return nil, nil, fmt.Errorf("its column %s is %s, not %s", want.Name, got.DataType(), want.Type)
		case !want.Nullable && want.Name != negativeNaNCount && got.NullN() > 0 || got.Len() != columns["min"].Len():
			return nil, nil, fmt.Errorf("its column %s lacks values", want.Name)
		}
	}
	least, greatest := boundsOf(columns["min"]), boundsOf(columns["max"])
	nulls, nans := columns["null_count"].(*array.Uint32), columns["nan_count"].(*array.Uint32)
	uint64s := func(name string) []uint64 {
		if !slices.Contains(names, name) {
			return make([]uint64, len(least))
		}
		return columns[name].(*array.Uint64).Uint64Values()
	}
	starts, lengths := uint64s("zone_start"), uint64s("zone_length")
	var negatives *array.Uint32
	if slices.Contains(names, negativeNaNCount) {
		negatives = columns[negativeNaNCount].(*array.Uint32)
	}
	for i := range least {
		z := zone{start: starts[i], length: lengths[i], nulls: nulls.Value(i), nans: nans.Value(i), min: least[i], max: greatest[i]}
		if negatives != nil && negatives.IsValid(i) {
			z.negativeNaNs = negatives.Value(i)
		} else {
			z.lacksSigns = z.nans > 0
		}
		zones = append(zones, z)
	}
	return zones, uint64s("fragment_id"), nil
}
