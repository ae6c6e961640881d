package expr

import (
	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/kernel"
	"lancekeeper/internal/expr/syntax"
)

// grammars is a set of the two grammars: Lance's outside a call, DataFusion's inside.
type grammars int

const (
	outside grammars = 1 << iota
	inside
	anywhere = outside | inside
)

// sqlType is a type whose parameters, such as a display width, change nothing.
type sqlType struct {
	typ       arrow.DataType
	known     grammars
	maxParams int
}

var sqlTypes = map[string]sqlType{
	"TINYINT": {signedTypes[0], anywhere, 1}, "TINYINT UNSIGNED": {unsignedTypes[0], anywhere, 1},
	"SMALLINT": {signedTypes[1], anywhere, 1}, "SMALLINT UNSIGNED": {unsignedTypes[1], anywhere, 1},
	"INT": {typeInt32, anywhere, 1}, "INT UNSIGNED": {unsignedTypes[2], anywhere, 1},
	"INTEGER": {typeInt32, anywhere, 1}, "INTEGER UNSIGNED": {unsignedTypes[2], anywhere, 1},
	"BIGINT": {typeInt64, anywhere, 1}, "BIGINT UNSIGNED": {typeUint64, anywhere, 1},
	"INT2": {signedTypes[1], inside, 1}, "INT2 UNSIGNED": {unsignedTypes[1], inside, 1},
	"INT4": {typeInt32, inside, 1}, "INT4 UNSIGNED": {unsignedTypes[2], inside, 1},
	"INT8": {typeInt64, inside, 1}, "INT8 UNSIGNED": {typeUint64, inside, 1},
	"FLOAT": {typeFloat32, anywhere, 2}, "REAL": {typeFloat32, inside, 0}, "FLOAT4": {typeFloat32, inside, 0},
	"DOUBLE": {typeFloat64, anywhere, 2}, "DOUBLE PRECISION": {typeFloat64, inside, 0}, "FLOAT8": {typeFloat64, inside, 0},
	"STRING": {typeText, anywhere, 1}, "VARCHAR": {typeText, inside, 0}, "TEXT": {typeText, inside, 0}, "CHAR": {typeText, inside, 1},
	"BINARY": {typeBinary, outside, 1}, "BYTEA": {typeBinary, inside, 0},
	"BOOLEAN": {typeBool, anywhere, 0}, "BOOL": {typeBool, inside, 0},
	"DATE": {arrow.FixedWidthTypes.Date32, anywhere, 0},
	"TIME": {arrow.FixedWidthTypes.Time64ns, inside, 0}, "TIME WITHOUT TIME ZONE": {arrow.FixedWidthTypes.Time64ns, inside, 0},
	"INTERVAL": {arrow.FixedWidthTypes.MonthDayNanoInterval, inside, 0},
}

// timestampNames all give a type without a zone, since LanceDB's session has none.
var timestampNames = map[string]grammars{
	"TIMESTAMP": anywhere, "DATETIME": outside,
	"TIMESTAMPTZ": inside, "TIMESTAMP WITH TIME ZONE": inside, "TIMESTAMP WITHOUT TIME ZONE": inside,
}

var timeUnits = map[int]arrow.TimeUnit{0: arrow.Second, 3: arrow.Millisecond, 6: arrow.Microsecond, 9: arrow.Nanosecond}

func (b *binder) needGrammar(known grammars, what string) {
	if known == inside {
		b.needInner(what)
	} else if known == outside && b.inner {
		b.invalid("LanceDB allows %s only outside a call", what)
	}
}

func (b *binder) typeNamed(t syntax.TypeName) arrow.DataType {
	defer func(pos int) { b.pos = pos }(b.pos)
	b.pos = t.Pos
	if plain, ok := sqlTypes[t.Name]; ok {
		b.needGrammar(plain.known, "the type "+t.Name)
		if len(t.Params) > plain.maxParams || len(t.Params) > 0 && (t.Params[0] < 0 || t.Name == "DOUBLE" && b.inner) {
			b.invalid("the type %s does not take these parameters here", t.Name)
		}
		return plain.typ
	}
	switch {
	case timestampNames[t.Name] != 0:
		b.needGrammar(timestampNames[t.Name], "the type "+t.Name)
		return b.timestampNamed(t.Params)
	case t.Name == "DECIMAL", t.Name == "NUMERIC":
		if t.Name == "NUMERIC" || len(t.Params) < 2 {
			b.needInner("a decimal not written as DECIMAL(precision, scale)")
		}
		return b.decimalNamed(t.Params)
	case t.Name == "ARRAY" && t.Item != nil:
		b.needInner("the type ARRAY")
		return arrow.ListOf(b.typeNamed(*t.Item))
	}
	b.invalid("LanceDB has no type %s", t.Name)
	return nil
}

func (b *binder) timestampNamed(params []int) arrow.DataType {
	switch {
	case len(params) == 0 && b.inner:
		return &arrow.TimestampType{Unit: arrow.Nanosecond}
	case len(params) == 0:
		return &arrow.TimestampType{Unit: arrow.Microsecond}
	}
	unit, ok := timeUnits[params[0]]
	if !ok || len(params) > 1 {
		b.invalid("the precision of a timestamp is 0, 3, 6 or 9")
	}
	return &arrow.TimestampType{Unit: unit}
}

func (b *binder) decimalNamed(params []int) arrow.DataType {
	precision, scale := kernel.MaxDigits, 10
	if len(params) > 0 {
		precision, scale = params[0], 0
	}
	if len(params) > 1 {
		scale = params[1]
	}
	if len(params) > 2 || precision < 1 || precision > kernel.MaxDigits || scale < 0 || scale > precision {
		b.unsupported("a decimal other than of 1 to %d digits with a scale from 0 to that", kernel.MaxDigits)
	}
	return &arrow.Decimal128Type{Precision: int32(precision), Scale: int32(scale)}
}
