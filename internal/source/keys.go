package source

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"
)

// A key differs from a value in three ways. A float too large to tell whole numbers
// apart is refused. A whole number may become text. And whatever stands for
// a missing value is null.

// IsMissingKey reports whether text is how some program writes a missing key. A key
// of type string keeps such text all the same: NA is also Namibia.
func IsMissingKey(text string) bool {
	text = strings.TrimSpace(text)
	return isNullWord(text) || strings.EqualFold(text, "nan")
}

// addFloatKey takes a float that had the given significant bits in the source.
func (b *builder) addFloatKey(value float64, sourceBits int) error {
	bits := min(sourceBits, b.significantBits())
	switch {
	case math.IsNaN(value):
		return b.addNull()
	case math.Abs(value) >= math.Ldexp(1, bits) && (bits < sourceBits || !arrow.IsFloating(b.id)):
		return roundedKey(strconv.FormatFloat(value, 'f', 1, 64), bits)
	case b.isText() && value == math.Trunc(value):
		return b.addSigned(int64(value))
	}
	return b.putFloat(value, sourceBits)
}

// isPrintedDouble spots a key such as 9007199254740992.0, as pandas writes integers once one is missing.
func isPrintedDouble(text string, key arrow.DataType) bool {
	if decimal, ok := key.(arrow.DecimalType); ok && decimal.GetScale() > 0 {
		return false // its own digits have a point
	}
	value, _ := strconv.ParseFloat(text, 64)
	return math.Abs(value) >= 1<<doubleBits
}

func roundedKey(text string, bits int) error {
	return fmt.Errorf("the key %s is a float of 2^%d or more, so it may be a rounded neighbour of the true key; "+
		"write keys as integers or text (in pandas, the type Int64 keeps integers beside missing values)", text, bits)
}

const (
	uuidExtension = "arrow.uuid"
	uuidBytes     = len(uuid.UUID{})
)

// addUUIDText is for a column of 16 bytes, which is how Arrow holds a UUID.
func (b *builder) addUUIDText(text string) error {
	if IsMissingKey(text) {
		return b.addNull()
	}
	if text = strings.TrimSpace(text); uuid.Validate(text) != nil {
		return fmt.Errorf("%s is not a UUID, as %s needs", quote(text), b.typeName())
	}
	id := uuid.MustParse(text)
	return addBytes(b, id[:])
}
