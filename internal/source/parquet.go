package source

import (
	"context"
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	parquetfile "github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	parquetschema "github.com/apache/arrow-go/v18/parquet/schema"

	"lancekeeper/internal/lance/schema"
)

// parquetDecoder holds a page of each column that it reads, never a row group. Values have their
// field's type, except that a duration comes as int64, and an INT96 or an INTERVAL as its twelve bytes.
type parquetDecoder struct {
	file    *openFile
	footer  parquetFooter
	reader  *pqarrow.FileReader
	columns []arrow.Field
}

func openParquet(f *openFile) (decoder, error) {
	d := &parquetDecoder{file: f}
	return d, f.decode("Parquet", func() (err error) {
		if d.footer, err = readFooter(f); err != nil {
			return err
		}
		d.footer.modernizeLists()
		problems := d.footer.disarm()
		if err := d.footer.setSchema(); err != nil {
			return err
		}
		properties := parquet.NewReaderProperties(memory.DefaultAllocator)
		properties.BufferedStreamEnabled, properties.BufferSize = true, 256<<10
		// pyarrow ends a page only every 1,024 values, however large they are.
		properties.MaxCompressedPageSize, properties.MaxUncompressedPageSize = f.Size(), math.MaxInt32
		opened, err := parquetfile.NewParquetReader(f.section(), parquetfile.WithReadProps(properties), parquetfile.WithMetadata(d.footer.FileMetaData))
		if err != nil {
			return err
		}
		if d.reader, err = pqarrow.NewFileReader(opened, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator); err != nil {
			return err
		}
		for i, problem := range problems {
			if d.columns = append(d.columns, d.prepare(i)); problem != nil {
				d.columns[i].Metadata = withKey(d.columns[i].Metadata, problemKey, problem.Error())
			}
		}
		return d.footer.int96AsBytes()
	})
}

// prepare returns a column's own field, and sets what arrow-go decodes it as.
func (d *parquetDecoder) prepare(index int) arrow.Field {
	column := &d.reader.Manifest.Fields[index]
	d.editLeaves(column, func(leaf *arrow.Field, stored *parquetschema.Column) {
		if dictionary, ok := leaf.Type.(*arrow.DictionaryType); ok { // which each batch would copy
			leaf.Type = dictionary.ValueType
		} else if stored.ConvertedType() == parquetschema.ConvertedTypes.Interval {
			leaf.Type = arrow.FixedWidthTypes.MonthDayNanoInterval
		}
		if stored.LogicalType().Equals(parquetschema.JSONLogicalType{}) { // which arrow-go gives as mere bytes
			leaf.Metadata = withKey(leaf.Metadata, schema.ExtensionKey, jsonExtension)
		}
	})
	own := *column.Field
	if origin := d.reader.Manifest.OriginSchema; origin != nil {
		own = withMetadataOf(origin.Field(index), own)
	}
	d.editLeaves(column, func(leaf *arrow.Field, stored *parquetschema.Column) {
		switch {
		case stored.PhysicalType() == parquet.Types.Int96:
			own.Metadata = withKey(own.Metadata, int96Key, "true")
			fallthrough
		case leaf.Type.ID() == arrow.INTERVAL_MONTH_DAY_NANO:
			leaf.Type = &arrow.FixedSizeBinaryType{ByteWidth: 12}
		case leaf.Type.ID() == arrow.DURATION: // which arrow-go knows but cannot decode
			leaf.Type = arrow.PrimitiveTypes.Int64
		}
	})
	return own
}

// editLeaves visits a column's leaves, and gives their parents the new types.
func (d *parquetDecoder) editLeaves(column *pqarrow.SchemaField, edit func(*arrow.Field, *parquetschema.Column)) {
	if len(column.Children) == 0 {
		edit(column.Field, d.footer.Schema.Column(column.ColIndex))
	} else if column.Field.Type.ID() != arrow.EXTENSION {
		children := make([]arrow.Field, len(column.Children))
		for i := range children {
			d.editLeaves(&column.Children[i], edit)
			children[i] = *column.Children[i].Field
		}
		column.Field.Type = schema.WithChildren(column.Field.Type, children)
	}
}

func withKey(metadata arrow.Metadata, key, value string) arrow.Metadata {
	values := metadata.ToMap()
	values[key] = value
	return arrow.MetadataFrom(values)
}

// withMetadataOf restores what arrow-go drops from list items, such as being blobs.
func withMetadataOf(origin, f arrow.Field) arrow.Field {
	if origin.HasMetadata() {
		f.Metadata = origin.Metadata
	}
	originType, wasNested := origin.Type.(arrow.NestedType)
	if t, ok := f.Type.(arrow.NestedType); ok && wasNested && t.NumFields() == originType.NumFields() {
		children := t.Fields()
		for i, child := range originType.Fields() {
			children[i] = withMetadataOf(child, children[i])
		}
		f.Type = schema.WithChildren(t, children)
	}
	return f
}

func (d *parquetDecoder) schema() *arrow.Schema {
	stored := d.footer.KeyValueMetadata()
	return arrow.NewSchema(d.columns, new(arrow.NewMetadata(stored.Keys(), stored.Values())))
}

func (d *parquetDecoder) scan(ctx context.Context, columns []int, batchBytes int64, visit func([]rawColumn) error) error {
	leaves := map[int]bool{}
	for leaf := range d.reader.Manifest.ColIndexToField {
		leaves[leaf] = true
	}
	n := nextBatchRows(nil, batchBytes)
	for group := range d.footer.RowGroups {
		readers := make([]*pqarrow.ColumnReader, len(columns))
		for left := d.footer.RowGroups[group].GetNumRows(); left > 0; {
			rows, raw := min(int64(n), left), make([]rawColumn, len(columns))
			for i, column := range columns {
				raw[i].field = d.columns[column]
				err := d.file.decode("Parquet", func() (err error) {
					if readers[i] == nil {
						readers[i], err = d.reader.GetFieldReader(ctx, column, leaves, []int{group})
					}
					if err == nil {
						raw[i].values, err = nextValues(readers[i], rows)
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

func nextValues(reader *pqarrow.ColumnReader, rows int64) (arrow.Array, error) {
	chunks, err := reader.NextBatch(rows)
	if err != nil {
		return nil, err
	} else if int64(chunks.Len()) != rows {
		return nil, fmt.Errorf("it gave %d rows where %d were due", chunks.Len(), rows)
	} else if len(chunks.Chunks()) > 1 {
		return array.Concatenate(chunks.Chunks(), memory.DefaultAllocator)
	}
	return chunks.Chunk(0), nil
}
