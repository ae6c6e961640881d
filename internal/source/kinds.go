package source

import (
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
)

// valueKinds is the set of what was seen in a column of text.
type valueKinds uint16

const (
	textKind valueKinds = 1 << iota
	booleanKind
	integerKind
	floatKind
	notFiniteKind
	inexactKind // an int64 that no double holds
	dateKind
	wallClockKind
	instantKind
	nanosecondKind
	listKind
	objectKind

	numericKinds = integerKind | floatKind | notFiniteKind | inexactKind
)

// numberKinds classifies a number with a decimal point. It counts as text if
// parsing would lose its spelling, as for 007 and +4930123456.
func numberKinds(text string) valueKinds {
	form, digits := numberFormOf(text), unsigned(text)
	switch {
	case form == notFiniteForm:
		return notFiniteKind
	case countDigits(digits) > 1 && digits[0] == '0', form == integerForm && text[0] == '+':
		return textKind
	case form == integerForm && len(digits) <= 15:
		return integerKind
	case form == fractionForm && len(digits) < 300:
		return floatKind
	}
	nearest, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return textKind
	} else if form != integerForm {
		return floatKind
	}
	_, err = strconv.ParseInt(text, 10, 64)
	switch exact := isExactly(text, nearest); {
	case err == nil && exact:
		return integerKind
	case err == nil:
		return integerKind | inexactKind
	case exact:
		return floatKind
	}
	return textKind
}

// dataType is the scalar type that holds all the kinds, at worst string.
func (k valueKinds) dataType() arrow.DataType {
	unit := arrow.Microsecond
	if k&nanosecondKind != 0 {
		unit = arrow.Nanosecond
	}
	switch only := func(kinds valueKinds) bool { return k&^kinds == 0 }; {
	case only(notFiniteKind): // nothing, or words such as Nan
	case only(booleanKind):
		return arrow.FixedWidthTypes.Boolean
	case only(integerKind | inexactKind):
		return arrow.PrimitiveTypes.Int64
	case only(integerKind | floatKind | notFiniteKind):
		return arrow.PrimitiveTypes.Float64
	case only(dateKind):
		return arrow.FixedWidthTypes.Date32
	case only(dateKind | wallClockKind | nanosecondKind):
		return &arrow.TimestampType{Unit: unit}
	case only(instantKind | nanosecondKind):
		return &arrow.TimestampType{Unit: unit, TimeZone: "UTC"}
	}
	return arrow.BinaryTypes.String
}
