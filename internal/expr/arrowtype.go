package expr

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/kernel"
	"lancekeeper/internal/expr/syntax"
)

// This file reads and writes types as Arrow's Rust library spells them, such as List(Timestamp(ms, "UTC")).

var simpleArrowTypes = map[string]arrow.DataType{
	"Null": arrow.Null, "Boolean": typeBool,
	"Int8": signedTypes[0], "Int16": signedTypes[1], "Int32": typeInt32, "Int64": typeInt64,
	"UInt8": unsignedTypes[0], "UInt16": unsignedTypes[1], "UInt32": unsignedTypes[2], "UInt64": typeUint64,
	"Float16": typeFloat16, "Float32": typeFloat32, "Float64": typeFloat64,
	"Utf8": typeText, "LargeUtf8": typeLargeText, "Utf8View": typeView,
	"Binary": typeBinary, "LargeBinary": arrow.BinaryTypes.LargeBinary,
	"Date32": arrow.FixedWidthTypes.Date32, "Date64": arrow.FixedWidthTypes.Date64,
}

// unitNames has the spellings of each arrow.TimeUnit, first the one that is written.
var unitNames = [][]string{{"s", "Second"}, {"ms", "Millisecond"}, {"µs", "us", "Microsecond"}, {"ns", "Nanosecond"}}

// These keep a null of a written type from taking much memory.
const maxFixedSize, maxFixedBytes = 1 << 16, 1 << 19

var arrowTypeToken = regexp.MustCompile(`"[^"\\]+"|'[^'\\]+'|[(),:]|[^(),: ]+`)

type arrowTypeReader struct {
	*binder
	text   string
	tokens []string
	depth  int
}

func (b *binder) readArrowType(text string) arrow.DataType {
	r := &arrowTypeReader{binder: b, text: text, tokens: arrowTypeToken.FindAllString(text, -1)}
	t := r.dataType()
	if len(r.tokens) > 0 {
		r.refuse()
	}
	return t
}

func (r *arrowTypeReader) refuse() { r.unsupported("the type %.100q", r.text) }

func (r *arrowTypeReader) next() string {
	if len(r.tokens) == 0 {
		r.refuse()
	}
	token := r.tokens[0]
	r.tokens = r.tokens[1:]
	return token
}

func (r *arrowTypeReader) accept(token string) bool {
	found := len(r.tokens) > 0 && r.tokens[0] == token
	if found {
		r.next()
	}
	return found
}

func (r *arrowTypeReader) expect(tokens ...string) {
	for _, token := range tokens {
		if !r.accept(token) {
			r.refuse()
		}
	}
}

func (r *arrowTypeReader) quoted(quote byte) string {
	token := r.next()
	if len(token) < 3 || token[0] != quote || token[len(token)-1] != quote || strings.Contains(token, `\`) {
		r.refuse()
	}
	return token[1 : len(token)-1]
}

func (r *arrowTypeReader) integer(least, greatest int) int {
	token := r.next()
	v, err := strconv.Atoi(token)
	if err != nil || token[0] == '+' || v < least || v > greatest {
		r.refuse()
	}
	return v
}

func (r *arrowTypeReader) unit(least, greatest arrow.TimeUnit) arrow.TimeUnit {
	token := r.next()
	unit := arrow.TimeUnit(slices.IndexFunc(unitNames, func(names []string) bool { return slices.Contains(names, token) }))
	if unit < least || unit > greatest {
		r.refuse()
	}
	return unit
}

func (r *arrowTypeReader) dataType() arrow.DataType {
	name := r.next()
	if t, ok := simpleArrowTypes[name]; ok {
		return t
	}
	if r.depth++; r.depth > syntax.MaxNesting {
		r.refuse()
	}
	r.expect("(")
	t := r.parameters(name)
	r.expect(")")
	if r.depth--; kernel.FixedBytes(stored(t)) > maxFixedBytes {
		r.refuse()
	}
	return t
}

func (r *arrowTypeReader) parameters(name string) arrow.DataType {
	switch name {
	case "Timestamp":
		return &arrow.TimestampType{Unit: r.unit(arrow.Second, arrow.Nanosecond), TimeZone: r.zone()}
	case "Time32":
		return &arrow.Time32Type{Unit: r.unit(arrow.Second, arrow.Millisecond)}
	case "Time64":
		return &arrow.Time64Type{Unit: r.unit(arrow.Microsecond, arrow.Nanosecond)}
	case "Duration":
		return &arrow.DurationType{Unit: r.unit(arrow.Second, arrow.Nanosecond)}
	case "Interval":
		r.expect("MonthDayNano")
		return arrow.FixedWidthTypes.MonthDayNanoInterval
	case "FixedSizeBinary":
		return &arrow.FixedSizeBinaryType{ByteWidth: r.integer(1, maxFixedSize)}
	case "Decimal128":
		precision := r.integer(0, maxFixedSize)
		r.expect(",")
		return r.decimalNamed([]int{precision, r.integer(0, precision)})
	case "Dictionary":
		return r.dictionary()
	case "List":
		return arrow.ListOfField(r.item())
	case "LargeList":
		return arrow.LargeListOfField(r.item())
	case "FixedSizeList":
		return r.fixedSizeList()
	case "Struct":
		return r.structure()
	}
	r.refuse()
	return nil
}

func (r *arrowTypeReader) zone() string {
	switch {
	case !r.accept(","), r.accept("None"):
		return ""
	case r.accept("Some"):
		r.expect("(")
		zone := r.quoted('"')
		r.expect(")")
		return zone
	}
	return r.quoted('"')
}

func (r *arrowTypeReader) dictionary() arrow.DataType {
	index := r.dataType()
	r.expect(",")
	values := r.dataType()
	if !isInteger(index) || !isNumeric(values) && !isBinary(values) && !is(values, arrow.STRING, arrow.LARGE_STRING) {
		r.refuse()
	}
	return &arrow.DictionaryType{IndexType: index, ValueType: values}
}

func (r *arrowTypeReader) field(name string) arrow.Field {
	nullable := r.accept("nullable") || !r.accept("non-null")
	return arrow.Field{Name: name, Nullable: nullable, Type: r.dataType()}
}

func (r *arrowTypeReader) item() arrow.Field {
	item := r.field("item")
	if r.accept(",") {
		r.expect("field", ":")
		item.Name = r.quoted('\'')
	}
	return item
}

func (r *arrowTypeReader) fixedSizeList() arrow.DataType {
	size := r.integer(1, maxFixedSize)
	if r.accept(",") {
		return arrow.FixedSizeListOf(int32(size), r.dataType())
	}
	r.expect("x")
	return arrow.FixedSizeListOfField(int32(size), r.item())
}

func (r *arrowTypeReader) structure() arrow.DataType {
	var fields []arrow.Field
	for more := true; more; more = r.accept(",") {
		name := r.quoted('"')
		r.expect(":")
		if slices.ContainsFunc(fields, func(f arrow.Field) bool { return f.Name == name }) {
			r.refuse()
		}
		fields = append(fields, r.field(name))
	}
	return arrow.StructOf(fields...)
}

// arrowTypeName writes t.
func (b *binder) arrowTypeName(t arrow.DataType) string {
	for name, simple := range simpleArrowTypes {
		if simple.ID() == t.ID() {
			return name
		}
	}
	switch t := t.(type) {
	case *arrow.TimestampType:
		if t.TimeZone == "" {
			return "Timestamp(" + unitNames[t.Unit][0] + ")"
		}
		return "Timestamp(" + unitNames[t.Unit][0] + ", " + b.rustQuoted(t.TimeZone) + ")"
	case *arrow.Time32Type:
		return "Time32(" + unitNames[t.Unit][0] + ")"
	case *arrow.Time64Type:
		return "Time64(" + unitNames[t.Unit][0] + ")"
	case *arrow.DurationType:
		return "Duration(" + unitNames[t.Unit][0] + ")"
	case *arrow.MonthDayNanoIntervalType:
		return "Interval(MonthDayNano)"
	case *arrow.FixedSizeBinaryType:
		return fmt.Sprintf("FixedSizeBinary(%d)", t.ByteWidth)
	case arrow.DecimalType:
		return fmt.Sprintf("Decimal%d(%d, %d)", t.BitWidth(), t.GetPrecision(), t.GetScale())
	case *arrow.DictionaryType:
		return "Dictionary(" + b.arrowTypeName(t.IndexType) + ", " + b.arrowTypeName(t.ValueType) + ")"
	case *arrow.ListType:
		return "List(" + b.itemName(t.ElemField()) + ")"
	case *arrow.LargeListType:
		return "LargeList(" + b.itemName(t.ElemField()) + ")"
	case *arrow.FixedSizeListType:
		return fmt.Sprintf("FixedSizeList(%d x %s)", t.Len(), b.itemName(t.ElemField()))
	case *arrow.StructType:
		var fields []string
		for _, f := range t.Fields() {
			fields = append(fields, b.rustQuoted(f.Name)+": "+b.fieldTypeName(f))
		}
		return "Struct(" + strings.Join(fields, ", ") + ")"
	}
	b.unsupported("naming the type %s", t)
	return ""
}

func (b *binder) fieldTypeName(f arrow.Field) string {
	if f.Metadata.Len() > 0 {
		b.unsupported("naming the type of %q, which has metadata", f.Name)
	}
	if f.Nullable {
		return b.arrowTypeName(f.Type)
	}
	return "non-null " + b.arrowTypeName(f.Type)
}

func (b *binder) itemName(item arrow.Field) string {
	if item.Name == "item" {
		return b.fieldTypeName(item)
	}
	return b.fieldTypeName(item) + ", field: '" + item.Name + "'"
}

// rustQuoted quotes the names that Rust and Go quote alike.
func (b *binder) rustQuoted(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r > '~' }) {
		b.unsupported("writing the name %q in a type", name)
	}
	return strconv.Quote(name)
}
