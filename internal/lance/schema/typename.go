package schema

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // zone names must not depend on the host

	"github.com/apache/arrow-go/v18/arrow"
)

// namedTypes are the types that a user can name without parameters.
var namedTypes = func() map[string]arrow.DataType {
	types := map[string]arrow.DataType{}
	for names, t := range map[string]arrow.DataType{
		"bool boolean":                 arrow.FixedWidthTypes.Boolean,
		"int8 tinyint":                 arrow.PrimitiveTypes.Int8,
		"int16 smallint short":         arrow.PrimitiveTypes.Int16,
		"int32 int integer":            arrow.PrimitiveTypes.Int32,
		"int64 bigint long":            arrow.PrimitiveTypes.Int64,
		"uint8 utinyint":               arrow.PrimitiveTypes.Uint8,
		"uint16 usmallint":             arrow.PrimitiveTypes.Uint16,
		"uint32 uinteger":              arrow.PrimitiveTypes.Uint32,
		"uint64 ubigint":               arrow.PrimitiveTypes.Uint64,
		"float16 halffloat half":       arrow.FixedWidthTypes.Float16,
		"float32 float real":           arrow.PrimitiveTypes.Float32,
		"float64 double":               arrow.PrimitiveTypes.Float64,
		"string str text utf8 varchar": arrow.BinaryTypes.String,
		"large_string large_utf8":      arrow.BinaryTypes.LargeString,
		"binary bytes varbinary":       arrow.BinaryTypes.Binary,
		"large_binary":                 arrow.BinaryTypes.LargeBinary,
		"date date32 date32[day]":      arrow.FixedWidthTypes.Date32,
		"date64 date64[ms]":            arrow.FixedWidthTypes.Date64,
		"time[s] time32[s]":            arrow.FixedWidthTypes.Time32s,
		"time[ms] time32[ms]":          arrow.FixedWidthTypes.Time32ms,
		"time time[us] time64[us]":     arrow.FixedWidthTypes.Time64us,
		"time[ns] time64[ns]":          arrow.FixedWidthTypes.Time64ns,
		"duration[s]":                  arrow.FixedWidthTypes.Duration_s,
		"duration[ms]":                 arrow.FixedWidthTypes.Duration_ms,
		"duration[us]":                 arrow.FixedWidthTypes.Duration_us,
		"duration[ns]":                 arrow.FixedWidthTypes.Duration_ns,
		"timestamp datetime":           &arrow.TimestampType{Unit: arrow.Microsecond},
		"timestamptz":                  &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "UTC"},
	} {
		for name := range strings.FieldsSeq(names) {
			types[name] = t
		}
	}
	return types
}()

// ParseType reads a stated type, such as int32, timestamp[us, UTC] or
// list<blob>, as a nullable field without a name.
func ParseType(text string) (arrow.Field, error) {
	f, err := parseField("", text)
	if err == nil {
		_, err = FieldOf(f, new(int32))
	}
	if err != nil {
		return arrow.Field{}, fmt.Errorf("type %q: %w", text, err)
	}
	return f, nil
}

func parseField(name, text string) (f arrow.Field, err error) {
	f = arrow.Field{Name: name, Nullable: true}
	if text = strings.TrimSpace(text); strings.EqualFold(text, "blob") {
		f.Type, f.Metadata = BlobStorage, arrow.MetadataFrom(BlobMetadata(nil))
	} else if strings.EqualFold(text, "json") {
		f = JSONField(name)
	} else if f.Type = namedTypes[strings.ToLower(text)]; f.Type == nil {
		f.Type, err = parseParameterized(text)
	}
	return f, err
}

var errTypeName = errors.New("expected a type such as int64, float32, string, bool, date, timestamp[us, UTC], " +
	"decimal(10,2), list<string>, fixed_size_list<float32, 384>, struct<a: int32>, json or blob")

func parseParameterized(text string) (arrow.DataType, error) {
	kind, arguments := splitArguments(text)
	switch n := len(arguments); {
	case kind == "timestamp" && (n == 1 || n == 2):
		return parseTimestampType(arguments)
	case (kind == "decimal" || kind == "numeric" || kind == "decimal128" || kind == "decimal256") && (n == 1 || n == 2):
		return parseDecimalType(kind, append(arguments, "0"))
	case kind == "fixed_size_binary" && n == 1:
		size, err := parseStatedSize(arguments[0])
		return &arrow.FixedSizeBinaryType{ByteWidth: int(size)}, err
	case (kind == "list" || kind == "array") && n == 1:
		item, err := parseItem(arguments[0])
		return listOrError(arrow.ListOfField, item, err)
	case kind == "large_list" && n == 1:
		item, err := parseItem(arguments[0])
		return listOrError(arrow.LargeListOfField, item, err)
	case kind == "vector" && n == 1:
		return parseVectorType("float32", arguments[0])
	case (kind == "fixed_size_list" || kind == "vector") && n == 2:
		return parseVectorType(arguments[0], arguments[1])
	case kind == "map" && n == 2:
		key, keyErr := parseField("key", arguments[0])
		value, err := parseField("value", arguments[1])
		if key.Nullable = false; keyErr != nil || err != nil {
			return nil, errTypeName
		}
		return arrow.MapOfFields(key, value), nil
	case kind == "struct" && n > 0:
		return parseStructType(arguments)
	}
	return parseSuffixed(text)
}

// parseSuffixed reads DuckDB's float[] and float[384], and pyarrow's
// fixed_size_list<item: float>[384].
func parseSuffixed(text string) (arrow.DataType, error) {
	open := strings.LastIndexByte(text, '[')
	if open <= 0 || !strings.HasSuffix(text, "]") {
		return nil, errTypeName
	}
	itemText, size := text[:open], text[open+1:len(text)-1]
	if kind, arguments := splitArguments(itemText); kind == "fixed_size_list" && len(arguments) == 1 {
		itemText = arguments[0]
	}
	if size != "" {
		return parseVectorType(itemText, size)
	}
	item, err := parseItem(itemText)
	return listOrError(arrow.ListOfField, item, err)
}

func listOrError[T arrow.DataType](listOf func(arrow.Field) T, item arrow.Field, err error) (arrow.DataType, error) {
	if err != nil {
		return nil, err
	}
	return listOf(item), nil
}

// splitArguments reads kind<a, b>, with brackets of any shape.
func splitArguments(text string) (kind string, arguments []string) {
	depth, start := 0, 0
	for i, c := range text {
		switch {
		case strings.ContainsRune("<([", c):
			if depth++; depth == 1 {
				kind, start = strings.ToLower(strings.TrimSpace(text[:i])), i+1
			}
		case c == ',' && depth == 1:
			arguments, start = append(arguments, strings.TrimSpace(text[start:i])), i+1
		case strings.ContainsRune(">)]", c):
			if depth--; depth == 0 && i == len(text)-1 {
				return kind, append(arguments, strings.TrimSpace(text[start:i]))
			} else if depth <= 0 {
				return "", nil
			}
		}
	}
	return "", nil
}

func parseItem(text string) (arrow.Field, error) {
	return parseField("item", strings.TrimPrefix(text, "item:"))
}

func parseStatedSize(text string) (int32, error) {
	size, err := strconv.ParseInt(strings.TrimSpace(text), 10, 32)
	if err != nil || size < 1 {
		return 0, fmt.Errorf("%q is not a size", text)
	}
	return int32(size), nil
}

func parseVectorType(itemText, sizeText string) (arrow.DataType, error) {
	item, err := parseItem(itemText)
	if err != nil {
		return nil, err
	}
	size, err := parseStatedSize(sizeText)
	if err != nil {
		return nil, err
	}
	return arrow.FixedSizeListOfField(size, item), nil
}

func parseTimestampType(arguments []string) (arrow.DataType, error) {
	unit, ok := timeUnits[strings.ToLower(arguments[0])]
	if !ok {
		return nil, fmt.Errorf("%q is not s, ms, us or ns", arguments[0])
	}
	t := &arrow.TimestampType{Unit: unit}
	if len(arguments) == 1 {
		return t, nil
	}
	if t.TimeZone = strings.TrimPrefix(arguments[1], "tz="); strings.EqualFold(t.TimeZone, "UTC") {
		t.TimeZone = "UTC"
	}
	_, nameErr := time.LoadLocation(t.TimeZone)
	if _, offsetErr := time.Parse("-07:00", t.TimeZone); nameErr != nil && offsetErr != nil || t.TimeZone == "Local" {
		return nil, fmt.Errorf("%q is not a time zone such as UTC, Europe/Paris or +02:00", t.TimeZone)
	}
	return t, nil
}

func parseDecimalType(kind string, arguments []string) (arrow.DataType, error) {
	precision, err := parseStatedSize(arguments[0])
	scale, scaleErr := strconv.ParseInt(arguments[1], 10, 8)
	switch {
	case err != nil || scaleErr != nil || precision > 76 || int32(scale) > precision:
		return nil, errors.New("a decimal has 1 to 76 digits, and no more than those after the point")
	case kind == "decimal256" || precision > 38:
		return &arrow.Decimal256Type{Precision: precision, Scale: int32(scale)}, nil
	}
	return &arrow.Decimal128Type{Precision: precision, Scale: int32(scale)}, nil
}

func parseStructType(arguments []string) (arrow.DataType, error) {
	members, seen := make([]arrow.Field, len(arguments)), map[string]bool{}
	for i, argument := range arguments {
		cut := strings.IndexAny(argument, ": ")
		if cut <= 0 || seen[argument[:cut]] {
			return nil, errors.New("each member of a struct needs a name of its own, as in struct<a: int32, b: string>")
		}
		seen[argument[:cut]] = true
		var err error
		if members[i], err = parseField(argument[:cut], strings.TrimLeft(argument[cut:], ": ")); err != nil {
			return nil, err
		}
	}
	return arrow.StructOf(members...), nil
}
