// Package parquet opens Parquet files with arrow-go, and uses its hooks to read
// the valid files that it would refuse or misread.
package parquet

import (
	"context"
	"fmt"
	"io"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	arrowparquet "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	parquetschema "github.com/apache/arrow-go/v18/parquet/schema"

	"lancekeeper/internal/lance/schema"
)

// File is an open file. Like arrow-go, its functions may panic on a damaged one.
type File struct {
	Columns []Column
	footer  footer
	reader  *pqarrow.FileReader
	leaves  map[int]bool // all of them
}

// Column is a top-level column. Its values have the field's type, except that a
// duration comes as int64, and an INT96 or an INTERVAL as its twelve bytes.
type Column struct {
	arrow.Field
	HasInt96 bool
	// Problem says why the column cannot be read, and how to write it again.
	Problem error
}

// Open reads the footer.
func Open(content *io.SectionReader) (_ *File, err error) {
	f := &File{leaves: map[int]bool{}}
	if f.footer, err = readFooter(content); err != nil {
		return nil, err
	}
	f.footer.modernizeLists()
	problems := f.footer.disarm()
	if err := f.footer.setSchema(); err != nil {
		return nil, err
	}
	properties := arrowparquet.NewReaderProperties(memory.DefaultAllocator)
	properties.BufferedStreamEnabled, properties.BufferSize = true, 256<<10
	// pyarrow ends a page only every 1,024 values, however large they are.
	properties.MaxCompressedPageSize, properties.MaxUncompressedPageSize = content.Size(), math.MaxInt32
	opened, err := file.NewParquetReader(content, file.WithReadProps(properties), file.WithMetadata(f.footer.FileMetaData))
	if err != nil {
		return nil, err
	}
	if f.reader, err = pqarrow.NewFileReader(opened, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator); err != nil {
		return nil, err
	}
	for leaf := range f.reader.Manifest.ColIndexToField {
		f.leaves[leaf] = true
	}
	for i, problem := range problems {
		f.Columns = append(f.Columns, f.prepare(i, problem))
	}
	return f, f.footer.int96AsBytes()
}

// prepare finds a column's own type, and then sets what arrow-go decodes it as.
func (f *File) prepare(index int, problem error) Column {
	c, root := Column{Problem: problem}, &f.reader.Manifest.Fields[index]
	f.editLeaves(root, func(leaf *arrow.Field, stored *parquetschema.Column) {
		switch dictionary, isDictionary := leaf.Type.(*arrow.DictionaryType); {
		case isDictionary: // which each batch would copy
			leaf.Type = dictionary.ValueType
		case stored.ConvertedType() == parquetschema.ConvertedTypes.Interval:
			leaf.Type = arrow.FixedWidthTypes.MonthDayNanoInterval
		}
		if stored.LogicalType().Equals(parquetschema.JSONLogicalType{}) {
			leaf.Metadata = arrow.NewMetadata([]string{schema.ExtensionKey}, []string{"arrow.json"})
		}
	})
	if c.Field = *root.Field; f.reader.Manifest.OriginSchema != nil {
		c.Field = withMetadataOf(f.reader.Manifest.OriginSchema.Field(index), c.Field)
	}
	f.editLeaves(root, func(leaf *arrow.Field, stored *parquetschema.Column) {
		isInt96 := stored.PhysicalType() == arrowparquet.Types.Int96
		if c.HasInt96 = c.HasInt96 || isInt96; isInt96 || leaf.Type.ID() == arrow.INTERVAL_MONTH_DAY_NANO {
			leaf.Type = &arrow.FixedSizeBinaryType{ByteWidth: 12}
		} else if leaf.Type.ID() == arrow.DURATION { // which arrow-go knows but cannot decode
			leaf.Type = arrow.PrimitiveTypes.Int64
		}
	})
	return c
}

// editLeaves visits a column's leaves, and gives their parents the new types.
func (f *File) editLeaves(column *pqarrow.SchemaField, edit func(*arrow.Field, *parquetschema.Column)) {
	if len(column.Children) == 0 {
		edit(column.Field, f.footer.Schema.Column(column.ColIndex))
		return
	} else if column.Field.Type.ID() == arrow.EXTENSION { // whose storage is fixed
		return
	}
	children := make([]arrow.Field, len(column.Children))
	for i := range children {
		f.editLeaves(&column.Children[i], edit)
		children[i] = *column.Children[i].Field
	}
	column.Field.Type = schema.WithChildren(column.Field.Type, children)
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

// Metadata returns the value of one of the file's keys, or "".
func (f *File) Metadata(key string) string {
	if value := f.footer.KeyValueMetadata().FindValue(key); value != nil {
		return *value
	}
	return ""
}

// RowGroups returns the number of rows in each row group.
func (f *File) RowGroups() (rows []int64) {
	for _, group := range f.footer.RowGroups {
		rows = append(rows, group.GetNumRows())
	}
	return rows
}

// Chunk reads one column of one row group. It holds a page at a time.
type Chunk struct{ reader *pqarrow.ColumnReader }

// Chunk starts at the first row of a row group.
func (f *File) Chunk(ctx context.Context, group, column int) (*Chunk, error) {
	reader, err := f.reader.GetFieldReader(ctx, column, f.leaves, []int{group})
	return &Chunk{reader}, err
}

// Next returns exactly the given number of rows.
func (c *Chunk) Next(rows int64) (arrow.Array, error) {
	values, err := c.reader.NextBatch(rows)
	switch {
	case err != nil:
		return nil, err
	case int64(values.Len()) != rows:
		return nil, fmt.Errorf("it gave %d rows where %d were due", values.Len(), rows)
	case len(values.Chunks()) > 1:
		return array.Concatenate(values.Chunks(), memory.DefaultAllocator)
	}
	return values.Chunk(0), nil
}
