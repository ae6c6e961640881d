package source

import (
	"context"
	"encoding/json"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/arrays"
)

// rangeIndex is an index of evenly spaced integers. pandas gives it no column,
// and only describes it in the file's metadata.
type rangeIndex struct {
	Kind, Name        string
	Start, Stop, Step int64
}

// withRangeIndex is a file with its range index as a last column.
type withRangeIndex struct {
	decoder
	index rangeIndex
	file  *openFile
}

// addRangeIndex gives a file that lacks the key the index of that name, if it has one.
func addRangeIndex(d decoder, f *openFile, key string) decoder {
	var pandas struct {
		Indexes []rangeIndex `json:"index_columns"`
	}
	// This fails for the other kinds of index, which are given as the names of columns.
	if json.Unmarshal([]byte(d.metadata("pandas")), &pandas) != nil || len(pandas.Indexes) != 1 {
		return d
	}
	index := pandas.Indexes[0]
	for _, c := range d.columns() {
		if looseName(c.Name) == looseName(key) {
			return d
		}
	}
	if index.Kind != "range" || index.Step == 0 || key == "" || looseName(index.Name) != looseName(key) {
		return d
	}
	return withRangeIndex{d, index, f}
}

func (w withRangeIndex) columns() []typedColumn {
	return append(w.decoder.columns(), typedColumn{Field: arrow.Field{Name: w.index.Name, Type: arrow.PrimitiveTypes.Int64}})
}

// scan reads the index alone, as keys are read.
func (w withRangeIndex) scan(ctx context.Context, columns []int, batchBytes int64, visit func([]rawColumn) error) error {
	all := w.columns()
	if len(columns) > 1 || columns[0] < len(all)-1 {
		return w.decoder.scan(ctx, columns, batchBytes, visit)
	}
	rows, err := w.rows(ctx)
	if err != nil {
		return err
	}
	// Tools that filter or split a file copy its metadata unchanged.
	next, step := w.index.Start, w.index.Step
	if described := max((w.index.Stop-next+step-step/max(step, -step))/step, 0); described != rows {
		return w.file.input.named(inputErrorf("pandas' index %q was written for %d rows, but the file has %d; write it as a column, with index=True", w.index.Name, described, rows))
	}
	for ; rows > 0; rows -= maxBatchRows {
		keys := make([]int64, min(rows, maxBatchRows))
		for i := range keys {
			keys[i], next = next, next+step
		}
		if err := visit([]rawColumn{{field: all[len(all)-1].Field, values: arrays.FromNumbers(keys)}}); err != nil {
			return err
		}
	}
	return nil
}
