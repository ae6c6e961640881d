package source

import (
	"context"
	"fmt"

	"lancekeeper/internal/source/parquet"
)

// parquetDecoder holds a page of each column that it reads, never a row group.
type parquetDecoder struct {
	file   *openFile
	opened *parquet.File
}

func openParquet(f *openFile) (decoder, error) {
	d := &parquetDecoder{file: f}
	return d, f.decode("Parquet", func() (err error) {
		d.opened, err = parquet.Open(f.section())
		return err
	})
}

func (d *parquetDecoder) columns() (columns []typedColumn) {
	for _, c := range d.opened.Columns {
		columns = append(columns, typedColumn(c))
	}
	return columns
}

func (d *parquetDecoder) metadata(key string) string { return d.opened.Metadata(key) }

func (d *parquetDecoder) scan(ctx context.Context, columns []int, batchBytes int64, visit func([]rawColumn) error) error {
	n := nextBatchRows(nil, batchBytes)
	for group, left := range d.opened.RowGroups() {
		chunks := make([]*parquet.Chunk, len(columns))
		for left > 0 {
			rows, raw := min(int64(n), left), make([]rawColumn, len(columns))
			for i, column := range columns {
				raw[i].field = d.opened.Columns[column].Field
				err := d.file.decode("Parquet", func() (err error) {
					if chunks[i] == nil {
						chunks[i], err = d.opened.Chunk(ctx, group, column)
					}
					if err == nil {
						raw[i].values, err = chunks[i].Next(rows)
					}
					return err
				})
				if err != nil {
					return fmt.Errorf("row group %d, column %q: %w", group+1, raw[i].field.Name, err)
				}
			}
			if err := visit(raw); err != nil {
				return err
			}
			left, n = left-rows, nextBatchRows(raw, batchBytes)
		}
	}
	return nil
}

func (d *parquetDecoder) rows(context.Context) (total int64, _ error) {
	for _, rows := range d.opened.RowGroups() {
		total += rows
	}
	return total, nil
}
