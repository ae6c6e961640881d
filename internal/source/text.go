package source

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/arrays"
)

// addText keeps text as it is, or reads it as the builder's type.
func (b *builder) addText(text string) error {
	switch {
	case b.isText() && !utf8.ValidString(text):
		return errNotUTF8
	case b.id == arrow.FIXED_SIZE_BINARY && b.width == uuidBytes && len(text) != uuidBytes:
		return b.addUUIDText(text)
	case b.holdsBytes():
		return addBytes(b, text)
	case b.isKey && IsMissingKey(text):
		return b.addNull()
	}
	text = strings.TrimSpace(text)
	switch kind, _ := timeKindOf(b.dataType); {
	case b.isJSON:
		return b.addDocument(text)
	case b.isNumeric():
		return b.addNumberText(text)
	case kind != notTime:
		return b.addTimeText(text)
	case b.id == arrow.BOOL:
		switch strings.ToLower(text) {
		case "true", "t", "yes", "y", "1":
			return b.addBool(true)
		case "false", "f", "no", "n", "0":
			return b.addBool(false)
		}
		return fmt.Errorf("%s is neither true nor false", quote(text))
	case b.isBlob && !strings.HasPrefix(text, "{"):
		return fmt.Errorf(`%s could be a blob's content or its address; write {"data": …} or {"uri": …}`, quote(text))
	case b.isBlob || len(b.children) > 0:
		if err := checkJSON(text); err != nil {
			return b.addPrinted(text, err)
		}
		if text[0] != '"' {
			return b.addJSON(text)
		}
	}
	return b.refuse("the text " + quote(text))
}

// numberForm is how text spells a number, with a point as its decimal mark.
type numberForm int

const (
	notNumber numberForm = iota
	integerForm
	fractionForm
	exponentForm
	notFiniteForm
)

func countDigits(text string) (n int) {
	for n < len(text) && text[n]-'0' <= 9 {
		n++
	}
	return n
}

func unsigned(text string) string {
	if text != "" && (text[0] == '-' || text[0] == '+') {
		return text[1:]
	}
	return text
}

// numberFormOf is narrower than strconv, which also takes 0x10 and 1_000.
func numberFormOf(text string) numberForm {
	text = unsigned(text)
	digits := countDigits(text)
	form, rest := integerForm, text[digits:]
	if strings.HasPrefix(rest, ".") {
		n := countDigits(rest[1:])
		form, digits, rest = fractionForm, digits+n, rest[1+n:]
	}
	switch {
	case digits == 0 && (strings.EqualFold(text, "nan") || strings.EqualFold(text, "inf") || strings.EqualFold(text, "infinity")):
		return notFiniteForm
	case digits == 0:
		return notNumber
	case rest == "":
		return form
	}
	if exponent := unsigned(rest[1:]); rest[0]|0x20 == 'e' && exponent != "" && countDigits(exponent) == len(exponent) {
		return exponentForm
	}
	return notNumber
}

func (b *builder) addNumberText(text string) error {
	form := numberFormOf(text)
	switch {
	case form == notNumber:
		return fmt.Errorf("%s is not a number, as %s needs", quote(text), b.typeName())
	case form == exponentForm && arrow.IsInteger(b.id):
		return fmt.Errorf("%s may have lost digits, as spreadsheets shorten long integers; write it in full", text)
	case arrow.IsFloating(b.id):
		bits := max(8*b.width, 32)
		value, err := strconv.ParseFloat(text, bits)
		if form == notFiniteForm && err != nil { // C writes -nan
			value, err = math.NaN(), nil
		}
		if err != nil || form == integerForm && !b.holdsInteger(text, value, bits) {
			return b.misfit(text)
		}
		return b.addFloat(value, b.significantBits())
	case b.isKey && form != integerForm && isPrintedDouble(text, b.dataType):
		return roundedKey(text, doubleBits)
	case form == integerForm:
		if magnitude, err := strconv.ParseUint(unsigned(text), 10, 64); err == nil {
			return b.addInteger(magnitude, text[0] == '-')
		}
	}
	if d, ok := parseDecimal(text); ok {
		return b.addDecimal(d)
	}
	return b.misfit(text)
}

// holdsInteger reports whether an integer is the float nearest to it, or is how
// that float is printed.
func (b *builder) holdsInteger(text string, nearest float64, bits int) bool {
	if b.id == arrow.FLOAT16 {
		return float64(arrays.FromHalf(arrays.ToHalf(nearest))) == nearest
	}
	return len(text) < 8 || isExactly(text, nearest) || strconv.FormatFloat(nearest, 'f', -1, bits) == text
}

func isExactly(integer string, value float64) bool {
	exact, _ := new(big.Int).SetString(integer, 10)
	held, _ := big.NewFloat(value).Int(nil)
	return held != nil && exact.Cmp(held) == 0
}
