package source

import (
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/google/uuid"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/lance/schema"
)

// valueError is the failure of one row of a batch.
type valueError struct {
	row   int
	cause error
}

func (e valueError) Error() string { return e.cause.Error() }

// convert returns a batch as the values of a field.
func convert(column rawColumn, to Column) (arrow.Array, error) {
	t, err := to.As.ValueType()
	if err != nil {
		return nil, err
	}
	values := column.values
	if column.isReady(t, to) {
		data := values.Data()
		return array.MakeFromData(array.NewData(t, data.Len(), data.Buffers(), data.Children(), values.NullN(), data.Offset())), nil
	}
	b := newBuilder(to.As, t)
	b.isKey = to.IsKey
	b.setDateOrder(to.dateOrder)
	b.data = make([]byte, 0, b.width*values.Len()+8)
	add := copier(column.field, values, b)
	if column.addText != nil {
		texts := values.(*array.LargeString)
		add = orNull(texts, b, func(i int) error { return column.addText(b, texts.Value(i)) })
	}
	for i := range values.Len() {
		if err := add(i); err != nil {
			return nil, valueError{i, err}
		}
	}
	data, err := b.finish()
	if err != nil {
		return nil, err
	}
	return array.MakeFromData(data), nil
}

// isReady reports whether a batch can be taken as it is.
func (c rawColumn) isReady(t arrow.DataType, to Column) bool {
	if !needsNoCheck(t) || !arrow.TypeEqual(t, c.values.DataType()) || !to.As.Nullable && c.values.NullN() > 0 {
		return false
	} else if own := c.field.Type; own.ID() != arrow.EXTENSION && !arrays.SameType(t, own) { // Parquet's times come as other types
		return false
	}
	return !to.IsKey && t.ID() != arrow.FIXED_SIZE_LIST || !arrays.HasMissingFloat(c.values)
}

// needsNoCheck reports whether every bit pattern is a valid value of t.
func needsNoCheck(t arrow.DataType) bool {
	if vector, ok := t.(*arrow.FixedSizeListType); ok {
		return needsNoCheck(vector.Elem())
	}
	_, fixed := t.(arrow.FixedWidthDataType)
	return fixed && !arrow.IsDecimal(t.ID())
}

// copyRow adds one row of an array to a builder.
type copyRow func(row int) error

func failing(err error) copyRow { return func(int) error { return err } }

func orNull(values arrow.Array, b *builder, add copyRow) copyRow {
	if values.NullN() == 0 {
		return add
	}
	return func(i int) error {
		if values.IsNull(i) {
			return b.addNull()
		}
		return add(i)
	}
}

// copier chooses the conversion once for a batch. Types that do not go together
// fail at the first value, as a null of any type is a null of any other.
func copier(from arrow.Field, values arrow.Array, b *builder) copyRow {
	switch a := values.(type) {
	case *array.Null:
		return func(int) error { return b.addNull() }
	case array.ExtensionArray:
		return copier(from, a.Storage(), b)
	case *array.Dictionary:
		add := copier(from, a.Dictionary(), b)
		return orNull(a, b, func(i int) error { return add(a.GetValueIndex(i)) })
	case *array.RunEndEncoded:
		add := copier(from, a.Values(), b)
		return func(i int) error { return add(a.GetPhysicalIndex(i)) }
	}
	return orNull(values, b, valueCopier(from, values, b))
}

func valueCopier(from arrow.Field, values arrow.Array, b *builder) copyRow {
	switch a := values.(type) {
	case *array.Boolean:
		return func(i int) error { return b.addBool(a.Value(i)) }
	case interface{ Value(int) string }:
		return func(i int) error { return b.addText(a.Value(i)) }
	case interface{ Value(int) []byte }:
		return binaryCopier(from, a.Value, b)
	case *array.MonthDayNanoInterval:
		return func(i int) error {
			v := a.Value(i)
			return b.addInterval(int64(v.Months), int64(v.Days), time.Duration(v.Nanoseconds))
		}
	case *array.Struct:
		if b.isBlob {
			return blobCopier(a, b)
		}
		return structCopier(from, a, b, false)
	case array.ListLike:
		return listCopier(from, a, b)
	}
	if data := values.Data(); from.Type.ID() == arrow.DURATION { // which Parquet gives as int64
		values = array.MakeFromData(array.NewData(from.Type, data.Len(), data.Buffers(), nil, data.NullN(), data.Offset()))
	}
	if add := numberCopier(values, b); add != nil {
		return add
	}
	if add := timeCopier(values, b); add != nil {
		return add
	}
	return failing(b.refuse(values.DataType().String()))
}

func binaryCopier(from arrow.Field, value func(int) []byte, b *builder) copyRow {
	switch isJSON := schema.ExtensionOf(from) == schema.JSONExtension; {
	case from.Type.ID() == arrow.TIMESTAMP:
		return func(i int) error { return b.addInt96(value(i)) }
	case from.Type.ID() == arrow.INTERVAL_MONTH_DAY_NANO:
		return func(i int) error { return b.addParquetInterval(value(i)) }
	case isJSON && !b.isJSON:
		return failing(b.refuse("Lance's binary JSON"))
	case from.Metadata.FindKey(cellsKey) >= 0:
		return func(i int) error { return b.addCell(value(i)) }
	case isJSON:
		return func(i int) error { return addBytes(b, value(i)) }
	case schema.ExtensionOf(from) == jsonExtension:
		return func(i int) error { return b.addText(string(value(i))) }
	case schema.ExtensionOf(from) == uuidExtension && b.isText():
		return func(i int) error { return addBytes(b, uuid.UUID(value(i)).String()) }
	}
	return func(i int) error { return b.addBinary(value(i)) }
}

func (b *builder) addBinary(value []byte) error {
	switch {
	case b.isBlob:
		return b.addPayload(value)
	case !b.holdsBytes():
		return b.refuse("binary")
	case b.isText() && !utf8.Valid(value):
		return errNotUTF8
	}
	return addBytes(b, value)
}

var errNotUTF8 = errors.New("the value is not UTF-8 text")

func addBytes[T string | []byte](b *builder, value T) error {
	if b.width > 0 && len(value) != b.width {
		return b.misfit(fmt.Sprintf("a value of %d bytes", len(value)))
	}
	b.data = append(b.data, value...)
	b.endRow(true)
	return nil
}

// childFields prefers the field's own children, which carry the metadata that
// an array's type may have lost.
func childFields(from arrow.Field, values arrow.Array) []arrow.Field {
	if from.Type.ID() == values.DataType().ID() {
		return from.Type.(arrow.NestedType).Fields()
	}
	return values.DataType().(arrow.NestedType).Fields()
}

// structCopier pairs members by name, or by position for the entries of maps.
func structCopier(from arrow.Field, values *array.Struct, b *builder, byPosition bool) copyRow {
	if b.id != arrow.STRUCT {
		return failing(b.refuse("a struct"))
	}
	fields := childFields(from, values)
	// A null for a member that the source lacks would erase it in an update.
	for _, member := range b.children {
		if !byPosition && !slices.Contains(fieldNames(fields), member.name) {
			return failing(fmt.Errorf("the struct lacks the member %q", member.name))
		}
	}
	adds := make([]copyRow, len(fields))
	for i, f := range fields {
		member, err := b.member(f.Name)
		if byPosition {
			member = b.children[i]
		} else if err != nil {
			return failing(err)
		}
		adds[i] = copier(f, values.Field(i), member)
	}
	return func(i int) error {
		for _, add := range adds {
			if err := add(i); err != nil {
				return err
			}
		}
		return b.endStruct()
	}
}

func listCopier(from arrow.Field, values array.ListLike, b *builder) copyRow {
	if !arrow.IsListLike(b.id) {
		return failing(b.refuse("a list"))
	}
	item := childFields(from, values)[0]
	add := copier(item, values.ListValues(), b.children[0])
	if b.id == arrow.MAP && values.DataType().ID() == arrow.MAP {
		add = structCopier(item, values.ListValues().(*array.Struct), b.children[0], true)
	}
	return func(i int) error {
		start, end := values.ValueOffsets(i)
		for at := start; at < end; at++ {
			if err := add(int(at)); err != nil {
				return err
			}
		}
		return b.endList(int(end - start))
	}
}
