package source

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/arrays"
)

// rangeIndex is a file with one more column: an index of evenly spaced
// integers, which pandas only describes in the file's metadata.
type rangeIndex struct {
	decoder
	Kind, Name        string
	Start, Stop, Step int64
}

// withRangeIndex gives a file that lacks the key the index of that name, if it has one.
func withRangeIndex(d decoder, key string) decoder {
	var pandas struct {
		Indexes []rangeIndex `json:"index_columns"`
	}
	isKey := func(name string) bool { return name != "" && looseName(name) == looseName(key) }
	// Other indexes are columns, and are listed by their names, which fail to decode here.
	if described, _ := d.schema().Metadata().GetValue("pandas"); json.Unmarshal([]byte(described), &pandas) == nil && len(pandas.Indexes) == 1 {
		if r := pandas.Indexes[0]; r.Kind == "range" && r.Step != 0 && isKey(r.Name) && !slices.ContainsFunc(fieldNames(d.schema().Fields()), isKey) {
			r.decoder = d
			return r
		}
	}
	return d
}

func (r rangeIndex) schema() *arrow.Schema {
	return arrow.NewSchema(append(r.decoder.schema().Fields(), arrow.Field{Name: r.Name, Type: arrow.PrimitiveTypes.Int64}), nil)
}

// scan gives either the index or other columns. It checks those against the index's
// length, since tools that filter or split a file copy its metadata unchanged.
func (r rangeIndex) scan(ctx context.Context, columns []int, batchBytes int64, visit func([]rawColumn) error) error {
	left := max((r.Stop-r.Start+r.Step-r.Step/max(r.Step, -r.Step))/r.Step, 0)
	if all := r.schema(); columns[0] == all.NumFields()-1 {
		for next := r.Start; left > 0; left -= maxBatchRows {
			keys := make([]int64, min(left, maxBatchRows))
			for i := range keys {
				keys[i], next = next, next+r.Step
			}
			if err := visit([]rawColumn{{field: all.Field(columns[0]), values: arrays.FromNumbers(keys)}}); err != nil {
				return err
			}
		}
		return nil
	}
	err := r.decoder.scan(ctx, columns, batchBytes, func(raw []rawColumn) error {
		left -= int64(raw[0].values.Len())
		return visit(raw)
	})
	if err == nil && left != 0 {
		return inputErrorf("pandas' index %q was written for another number of rows; write it as a column, with index=True", r.Name)
	}
	return err
}
