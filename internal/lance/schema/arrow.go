package schema

import (
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/lance/fault"
)

const (
	// JSONExtension marks Lance's binary JSON.
	JSONExtension = "lance.json"
	// maxFixedSize keeps the size in bits of any fixed-size value far from overflow.
	maxFixedSize = 1 << 28
)

// plainTypes are the logical types that take no parameters.
var plainTypes = map[string]arrow.DataType{
	"null":         arrow.Null,
	"bool":         arrow.FixedWidthTypes.Boolean,
	"int8":         arrow.PrimitiveTypes.Int8,
	"int16":        arrow.PrimitiveTypes.Int16,
	"int32":        arrow.PrimitiveTypes.Int32,
	"int64":        arrow.PrimitiveTypes.Int64,
	"uint8":        arrow.PrimitiveTypes.Uint8,
	"uint16":       arrow.PrimitiveTypes.Uint16,
	"uint32":       arrow.PrimitiveTypes.Uint32,
	"uint64":       arrow.PrimitiveTypes.Uint64,
	"halffloat":    arrow.FixedWidthTypes.Float16,
	"float":        arrow.PrimitiveTypes.Float32,
	"double":       arrow.PrimitiveTypes.Float64,
	"string":       arrow.BinaryTypes.String,
	"binary":       arrow.BinaryTypes.Binary,
	"large_string": arrow.BinaryTypes.LargeString,
	"large_binary": arrow.BinaryTypes.LargeBinary,
	"date32:day":   arrow.FixedWidthTypes.Date32,
	"date64:ms":    arrow.FixedWidthTypes.Date64,
	"time32:s":     arrow.FixedWidthTypes.Time32s,
	"time32:ms":    arrow.FixedWidthTypes.Time32ms,
	"time64:us":    arrow.FixedWidthTypes.Time64us,
	"time64:ns":    arrow.FixedWidthTypes.Time64ns,
	"duration:s":   arrow.FixedWidthTypes.Duration_s,
	"duration:ms":  arrow.FixedWidthTypes.Duration_ms,
	"duration:us":  arrow.FixedWidthTypes.Duration_us,
	"duration:ns":  arrow.FixedWidthTypes.Duration_ns,
}

var timeUnits = map[string]arrow.TimeUnit{
	"s": arrow.Second, "ms": arrow.Millisecond, "us": arrow.Microsecond, "ns": arrow.Nanosecond,
}

// Arrow returns f with its metadata. A blob is large binary, as it is to an
// expression. So is JSON, which the extension name in the metadata tells apart.
func (f *Field) Arrow() (arrow.Field, error) { return f.toArrow(false) }

// ValueType is the type of the arrays that hold f's values: its Arrow type,
// with every dictionary decoded.
func (f *Field) ValueType() (arrow.DataType, error) { return f.dataType(true) }

func (f *Field) toArrow(decoded bool) (arrow.Field, error) {
	dataType, err := f.dataType(decoded)
	if err != nil {
		return arrow.Field{}, err
	}
	metadata := f.Metadata
	if f.IsBlob() {
		metadata = nil
	}
	if f.LogicalType == "json" && metadata[ExtensionKey] == "" {
		metadata = map[string]string{}
		maps.Copy(metadata, f.Metadata)
		metadata[ExtensionKey] = JSONExtension
	}
	field := arrow.Field{Name: f.Name, Type: dataType, Nullable: f.Nullable}
	if len(metadata) > 0 {
		field.Metadata = arrow.MetadataFrom(metadata)
	}
	return field, nil
}

func (f *Field) dataType(decoded bool) (arrow.DataType, error) {
	if f.IsBlob() {
		return arrow.BinaryTypes.LargeBinary, nil
	}
	if dictionary := f.Dictionary(); dictionary != nil && decoded {
		return dictionary.ValueType, nil
	} else if dictionary != nil {
		return dictionary, nil
	}
	if !f.IsStruct() && !f.IsList() && f.StructVectorSize() == 0 {
		if t := parseLeafType(f.LogicalType); t != nil {
			return t, nil
		}
		return nil, fault.Unsupportedf("type %q of field %q", f.LogicalType, f.Name)
	}
	children := make([]arrow.Field, len(f.Children))
	for i, child := range f.Children {
		var err error
		if children[i], err = child.toArrow(decoded); err != nil {
			return nil, err
		}
	}
	switch {
	case f.IsStruct():
		return arrow.StructOf(children...), nil
	case len(children) != 1:
		return nil, fault.Corruptf("list %q has %d item fields", f.Name, len(children))
	case f.StructVectorSize() > 0:
		return arrow.FixedSizeListOfField(int32(f.StructVectorSize()), children[0]), nil
	case f.IsMap():
		entry, ok := children[0].Type.(*arrow.StructType)
		if !ok || entry.NumFields() != 2 || entry.Field(0).Nullable {
			return nil, fault.Corruptf("the entries of map %q are not a non-null key and a value", f.Name)
		}
		return arrow.MapOfFields(entry.Field(0), entry.Field(1)), nil
	case strings.HasPrefix(f.LogicalType, "large_"):
		return arrow.LargeListOfField(children[0]), nil
	}
	return arrow.ListOfField(children[0]), nil
}

// Dictionary returns f's type if it is a dictionary of a type that we know.
func (f *Field) Dictionary() *arrow.DictionaryType {
	parts := strings.Split(f.LogicalType, ":")
	if len(parts) != 4 || parts[0] != "dict" {
		return nil
	}
	values, keys := plainTypes[parts[1]], plainTypes[parts[2]]
	if values == nil || keys == nil || !arrow.IsInteger(keys.ID()) {
		return nil
	}
	return &arrow.DictionaryType{IndexType: keys, ValueType: values}
}

// parseLeafType returns nil for a type that it does not know.
func parseLeafType(logical string) arrow.DataType {
	if t, ok := plainTypes[logical]; ok {
		return t
	}
	switch kind, rest, _ := strings.Cut(logical, ":"); kind {
	case "json":
		return arrow.BinaryTypes.LargeBinary
	case "timestamp":
		name, zone, _ := strings.Cut(rest, ":")
		if unit, ok := timeUnits[name]; ok {
			if zone == "-" {
				zone = ""
			}
			return &arrow.TimestampType{Unit: unit, TimeZone: zone}
		}
	case "decimal":
		return parseDecimal(rest)
	case "fixed_size_binary":
		if size, ok := parseSize(rest); ok {
			return &arrow.FixedSizeBinaryType{ByteWidth: size}
		}
	case "fixed_size_list":
		cut := strings.LastIndexByte(rest, ':')
		size, ok := parseSize(rest[cut+1:])
		if cut < 0 || !ok || strings.Count(rest, ":") > maxDepth {
			return nil
		}
		if item := parseLeafType(rest[:cut]); item != nil {
			return arrow.FixedSizeListOf(int32(size), item)
		}
	}
	return nil
}

func parseSize(text string) (int, bool) {
	size, err := strconv.Atoi(text)
	return size, err == nil && size > 0 && size <= maxFixedSize
}

func parseDecimal(parameters string) arrow.DataType {
	var bits, precision int32
	var scale int8
	if _, err := fmt.Sscanf(parameters, "%d:%d:%d", &bits, &precision, &scale); err != nil || precision < 1 {
		return nil
	}
	switch {
	case bits == 128 && precision <= 38:
		return &arrow.Decimal128Type{Precision: precision, Scale: int32(scale)}
	case bits == 256 && precision <= 76:
		return &arrow.Decimal256Type{Precision: precision, Scale: int32(scale)}
	}
	return nil
}

// FromArrow numbers f and its children depth first from *nextID, which it
// advances.
func FromArrow(f arrow.Field, nextID *int32) (*Field, error) {
	field := &Field{ID: *nextID, Name: f.Name, Nullable: f.Nullable}
	*nextID++
	if f.Metadata.Len() > 0 {
		field.Metadata = f.Metadata.ToMap()
	}
	var children []arrow.Field
	switch t := f.Type.(type) {
	case *arrow.StructType:
		field.LogicalType, children = "struct", t.Fields()
	case *arrow.ListType:
		field.LogicalType, children = listType("list", t.Elem()), t.Fields()
	case *arrow.LargeListType:
		field.LogicalType, children = listType("large_list", t.Elem()), t.Fields()
	case *arrow.MapType:
		field.LogicalType, children = "map", t.Fields()
	case *arrow.DictionaryType:
		field.LogicalType = fmt.Sprintf("dict:%s:%s:false", leafTypeName(t.ValueType), leafTypeName(t.IndexType))
		if field.Dictionary() == nil {
			return nil, fault.Unsupportedf("type %s of field %q", t, f.Name)
		}
	default:
		if field.LogicalType = leafTypeName(t); field.LogicalType == "" {
			return nil, fault.Unsupportedf("type %s of field %q", t, f.Name)
		}
		if t.ID() == arrow.LARGE_BINARY && field.Metadata[ExtensionKey] == JSONExtension {
			field.LogicalType = "json"
		}
	}
	for _, c := range children {
		child, err := FromArrow(c, nextID)
		if err != nil {
			return nil, err
		}
		field.Children = append(field.Children, child)
	}
	return field, nil
}

func listType(kind string, item arrow.DataType) string {
	if item.ID() == arrow.STRUCT {
		return kind + ".struct"
	}
	return kind
}

// leafTypeName returns "" for a type that it cannot spell.
func leafTypeName(dataType arrow.DataType) string {
	switch t := dataType.(type) {
	case *arrow.TimestampType:
		if t.TimeZone == "" {
			return fmt.Sprintf("timestamp:%s:-", t.Unit)
		}
		return fmt.Sprintf("timestamp:%s:%s", t.Unit, t.TimeZone)
	case arrow.DecimalType:
		if t.BitWidth() >= 128 {
			return fmt.Sprintf("decimal:%d:%d:%d", t.BitWidth(), t.GetPrecision(), t.GetScale())
		}
	case *arrow.FixedSizeBinaryType:
		return fmt.Sprintf("fixed_size_binary:%d", t.ByteWidth)
	case *arrow.FixedSizeListType:
		if item := leafTypeName(t.Elem()); item != "" {
			return fmt.Sprintf("fixed_size_list:%s:%d", item, t.Len())
		}
	case *arrow.StringViewType:
		return "string"
	case *arrow.BinaryViewType:
		return "binary"
	}
	for name, t := range plainTypes {
		if arrow.TypeEqual(t, dataType) {
			return name
		}
	}
	return ""
}
