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

const parquetMagic = "PAR1"

// parquetDecoder holds a page of each column that it reads, never a row group.
type parquetDecoder struct {
	file    *openFile
	reader  *pqarrow.FileReader
	columns []arrow.Field
}

func openParquet(f *openFile) (decoder, error) {
	d := &parquetDecoder{file: f}
	return d, f.decode("Parquet", func() error {
		properties := parquet.NewReaderProperties(memory.DefaultAllocator)
		properties.BufferedStreamEnabled, properties.BufferSize = true, 256<<10
		// pyarrow ends a page only every 1,024 values, however large they are.
		properties.MaxCompressedPageSize, properties.MaxUncompressedPageSize = f.Size(), math.MaxInt32
		opened, err := parquetfile.NewParquetReader(f.section(), parquetfile.WithReadProps(properties))
		if err != nil {
			return err
		}
		if d.reader, err = pqarrow.NewFileReader(opened, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator); err != nil {
			return err
		}
		for i := range d.reader.Manifest.Fields {
			column := &d.reader.Manifest.Fields[i]
			markJSON(column, opened.MetaData().Schema)
			retypeLeaves(column, withoutDictionary)
			field := *column.Field
			retypeLeaves(column, withoutDuration)
			if origin := d.reader.Manifest.OriginSchema; origin != nil {
				field = withMetadataOf(origin.Field(i), field)
			}
			d.columns = append(d.columns, field)
		}
		return nil
	})
}

// markJSON marks the leaves that Parquet calls JSON, which arrow-go gives as mere bytes.
func markJSON(column *pqarrow.SchemaField, leaves *parquetschema.Schema) {
	for i := range column.Children {
		markJSON(&column.Children[i], leaves)
	}
	if len(column.Children) == 0 && column.IsLeaf() && leaves.Column(column.ColIndex).LogicalType().Equals(parquetschema.JSONLogicalType{}) {
		column.Field.Metadata = arrow.NewMetadata([]string{schema.ExtensionKey}, []string{jsonExtension})
	}
}

// retypeLeaves changes what arrow-go decodes a column's leaves as.
func retypeLeaves(column *pqarrow.SchemaField, retype func(arrow.DataType) arrow.DataType) {
	if len(column.Children) == 0 {
		column.Field.Type = retype(column.Field.Type)
	} else if column.Field.Type.ID() != arrow.EXTENSION {
		children := make([]arrow.Field, len(column.Children))
		for i := range children {
			retypeLeaves(&column.Children[i], retype)
			children[i] = *column.Children[i].Field
		}
		column.Field.Type = schema.WithChildren(column.Field.Type, children)
	}
}

// withoutDictionary spares each batch a copy of the dictionary.
func withoutDictionary(t arrow.DataType) arrow.DataType {
	if dictionary, ok := t.(*arrow.DictionaryType); ok {
		return dictionary.ValueType
	}
	return t
}

// withoutDuration is for arrow-go, which knows durations but cannot decode them.
func withoutDuration(t arrow.DataType) arrow.DataType {
	if t.ID() == arrow.DURATION {
		return arrow.PrimitiveTypes.Int64
	}
	return t
}

// withDurations undoes withoutDuration, by the column's own type.
func withDurations(data arrow.ArrayData, own arrow.DataType) arrow.ArrayData {
	var children []arrow.ArrayData
	if nested, ok := own.(arrow.NestedType); ok && own.ID() == data.DataType().ID() {
		for i, child := range nested.Fields() {
			children = append(children, withDurations(data.Children()[i], child.Type))
		}
	} else if own.ID() != arrow.DURATION {
		return data
	}
	return array.NewData(own, data.Len(), data.Buffers(), children, data.NullN(), data.Offset())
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

func (d *parquetDecoder) fields() []arrow.Field { return d.columns }

func (d *parquetDecoder) scan(ctx context.Context, columns []int, batchBytes int64, visit func([]rawColumn) error) error {
	leaves := map[int]bool{}
	for leaf := range d.reader.Manifest.ColIndexToField {
		leaves[leaf] = true
	}
	n := nextBatchRows(nil, batchBytes)
	for group := range d.reader.ParquetReader().NumRowGroups() {
		readers := make([]*pqarrow.ColumnReader, len(columns))
		for left := d.reader.ParquetReader().MetaData().RowGroups[group].GetNumRows(); left > 0; {
			rows, raw := min(int64(n), left), make([]rawColumn, len(columns))
			for i, column := range columns {
				raw[i].field = d.columns[column]
				err := d.file.decode("Parquet", func() (err error) {
					if readers[i] == nil {
						readers[i], err = d.reader.GetFieldReader(ctx, column, leaves, []int{group})
					}
					if err == nil {
						raw[i].values, err = nextValues(readers[i], rows, raw[i].field.Type)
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

func nextValues(reader *pqarrow.ColumnReader, rows int64, own arrow.DataType) (arrow.Array, error) {
	chunks, err := reader.NextBatch(rows)
	if err != nil {
		return nil, err
	} else if int64(chunks.Len()) != rows {
		return nil, fmt.Errorf("it gave %d rows where %d were due", chunks.Len(), rows)
	}
	values := chunks.Chunk(0)
	if len(chunks.Chunks()) > 1 {
		if values, err = array.Concatenate(chunks.Chunks(), memory.DefaultAllocator); err != nil {
			return nil, err
		}
	}
	return array.MakeFromData(withDurations(values.Data(), own)), nil
}
