package source

import (
	"fmt"
	"math"
	"math/big"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"lancekeeper/internal/arrays"
)

// numberCopier returns nil unless the values are numbers.
func numberCopier(values arrow.Array, b *builder) copyRow {
	switch a := values.(type) {
	case *array.Int8:
		return signedCopier(a.Int8Values(), b)
	case *array.Int16:
		return signedCopier(a.Int16Values(), b)
	case *array.Int32:
		return signedCopier(a.Int32Values(), b)
	case *array.Int64:
		return signedCopier(a.Int64Values(), b)
	case *array.Uint8:
		return unsignedCopier(a.Uint8Values(), b)
	case *array.Uint16:
		return unsignedCopier(a.Uint16Values(), b)
	case *array.Uint32:
		return unsignedCopier(a.Uint32Values(), b)
	case *array.Uint64:
		return unsignedCopier(a.Uint64Values(), b)
	case *array.Float16:
		return func(i int) error { return b.addFloat(float64(arrays.FromHalf(a.Value(i).Uint16())), halfBits) }
	case *array.Float32:
		return func(i int) error { return b.addFloat(float64(a.Value(i)), singleBits) }
	case *array.Float64:
		return func(i int) error { return b.addFloat(a.Value(i), doubleBits) }
	case *array.Decimal32:
		return decimalCopier(a, b, func(i int) *big.Int { return big.NewInt(int64(a.Value(i))) })
	case *array.Decimal64:
		return decimalCopier(a, b, func(i int) *big.Int { return big.NewInt(int64(a.Value(i))) })
	case *array.Decimal128:
		return decimalCopier(a, b, func(i int) *big.Int { return a.Value(i).BigInt() })
	case *array.Decimal256:
		return decimalCopier(a, b, func(i int) *big.Int { return a.Value(i).BigInt() })
	}
	return nil
}

func signedCopier[T int8 | int16 | int32 | int64](values []T, b *builder) copyRow {
	return func(i int) error { return b.addSigned(int64(values[i])) }
}

func unsignedCopier[T uint8 | uint16 | uint32 | uint64](values []T, b *builder) copyRow {
	return func(i int) error { return b.addInteger(uint64(values[i]), false) }
}

func decimalCopier(values arrow.Array, b *builder, unscaled func(int) *big.Int) copyRow {
	scale := int(values.DataType().(arrow.DecimalType).GetScale())
	return func(i int) error { return b.addDecimal(decimal{unscaled(i), scale}) }
}

func (b *builder) isNumeric() bool {
	return arrow.IsInteger(b.id) || arrow.IsFloating(b.id) || arrow.IsDecimal(b.id)
}

func (b *builder) addSigned(value int64) error {
	if value < 0 {
		return b.addInteger(-uint64(value), true)
	}
	return b.addInteger(uint64(value), false)
}

// addInteger takes a magnitude, so that one path serves int64 and uint64.
func (b *builder) addInteger(magnitude uint64, negative bool) error {
	if negative = negative && magnitude != 0; arrow.IsInteger(b.id) {
		limit := uint64(math.MaxUint64) >> (64 - 8*b.width)
		switch signed := arrow.IsSignedInteger(b.id); {
		case negative && signed && magnitude <= limit/2+1:
			b.put(-magnitude)
			return nil
		case !negative && (magnitude <= limit/2 || !signed && magnitude <= limit):
			b.put(magnitude)
			return nil
		}
	} else if arrow.IsFloating(b.id) && bits.Len64(magnitude)-bits.TrailingZeros64(magnitude) <= b.significantBits() {
		if negative {
			return b.putFloat(-float64(magnitude), doubleBits)
		}
		return b.putFloat(float64(magnitude), doubleBits)
	}
	value := decimal{unscaled: new(big.Int).SetUint64(magnitude)}
	if negative {
		value.unscaled.Neg(value.unscaled)
	}
	switch {
	case arrow.IsDecimal(b.id):
		return b.addDecimal(value)
	case b.isNumeric():
		return b.misfit(value)
	case b.isKey && b.isText():
		return addBytes(b, value.String())
	}
	return b.refuse("the integer " + value.String())
}

// The significant bits of each float.
const halfBits, singleBits, doubleBits = 11, 24, 53

func (b *builder) significantBits() int {
	switch b.id {
	case arrow.FLOAT16:
		return halfBits
	case arrow.FLOAT32:
		return singleBits
	}
	return doubleBits
}

// addFloat takes a float that had the given significant bits in the source. They
// say which digits it stands for: the float32 0.1 is the decimal 0.1.
func (b *builder) addFloat(value float64, sourceBits int) error {
	if b.isKey {
		return b.addFloatKey(value, sourceBits)
	} else if math.IsNaN(value) {
		b.missing++
	}
	return b.putFloat(value, sourceBits)
}

// putFloat rounds to a narrower float, but never to infinity.
func (b *builder) putFloat(value float64, sourceBits int) error {
	finite := !math.IsInf(value, 0) && !math.IsNaN(value)
	switch {
	case b.id == arrow.FLOAT64:
		b.put(math.Float64bits(value))
	case b.id == arrow.FLOAT32 && (!finite || !math.IsInf(float64(float32(value)), 0)):
		b.put(uint64(math.Float32bits(float32(value))))
	case b.id == arrow.FLOAT16 && (!finite || math.Abs(value) < arrays.HalfOverflow):
		b.put(uint64(arrays.ToHalf(value)))
	case arrow.IsInteger(b.id) && value == math.Trunc(value) && math.Abs(value) < 1<<64:
		return b.addInteger(uint64(math.Abs(value)), value < 0)
	case arrow.IsDecimal(b.id) && finite:
		size := 32
		if sourceBits == doubleBits {
			size = 64
		}
		digits, _ := parseDecimal(strconv.FormatFloat(value, 'e', -1, size))
		return b.addDecimal(digits)
	case b.isNumeric():
		return b.misfit(value)
	default:
		return b.refuse(fmt.Sprint("the number ", value))
	}
	return nil
}

// decimal is unscaled / 10^scale.
type decimal struct {
	unscaled *big.Int
	scale    int
}

// parseDecimal reads digits with an optional sign, point and exponent.
func parseDecimal(text string) (d decimal, ok bool) {
	if at := strings.IndexAny(text, "eE"); at >= 0 {
		exponent, err := strconv.ParseInt(text[at+1:], 10, 12)
		if err != nil {
			return d, false
		}
		text, d.scale = text[:at], -int(exponent)
	}
	whole, fraction, _ := strings.Cut(text, ".")
	d.scale += len(fraction)
	d.unscaled, ok = new(big.Int).SetString(whole+fraction, 10)
	return d, ok
}

func (d decimal) String() string {
	if d.scale <= 0 {
		return d.unscaled.String() + strings.Repeat("0", -d.scale)
	}
	return new(big.Rat).SetFrac(d.unscaled, powerOfTen(d.scale)).FloatString(d.scale)
}

func powerOfTen(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

// at returns the unscaled value at another scale, if no digit is lost.
func (d decimal) at(scale int) (_ *big.Int, exact bool) {
	if scale >= d.scale {
		return new(big.Int).Mul(d.unscaled, powerOfTen(scale-d.scale)), true
	}
	quotient, rest := new(big.Int).QuoRem(d.unscaled, powerOfTen(d.scale-scale), new(big.Int))
	return quotient, rest.Sign() == 0
}

func (d decimal) equals(other decimal) bool {
	unscaled, exact := d.at(other.scale)
	return exact && unscaled.Cmp(other.unscaled) == 0
}

func (b *builder) addDecimal(d decimal) error {
	switch t, isDecimal := b.dataType.(arrow.DecimalType); {
	case isDecimal:
		unscaled, exact := d.at(int(t.GetScale()))
		if !exact || unscaled.CmpAbs(powerOfTen(int(t.GetPrecision()))) >= 0 {
			return b.misfit(d)
		}
		if unscaled.Sign() < 0 { // two's complement
			unscaled.Add(unscaled, new(big.Int).Lsh(big.NewInt(1), uint(8*b.width)))
		}
		value := unscaled.FillBytes(make([]byte, b.width))
		slices.Reverse(value)
		return addBytes(b, value)
	case b.isKey && b.isText() && d.scale <= 0:
		return addBytes(b, d.String())
	case !b.isNumeric():
		return b.refuse("the decimal " + d.String())
	}
	if whole, exact := d.at(0); exact && whole.BitLen() <= 64 {
		return b.addInteger(new(big.Int).Abs(whole).Uint64(), whole.Sign() < 0)
	}
	// A double stands for the shortest digits that read back as it.
	if value, err := strconv.ParseFloat(d.String(), 64); err == nil && arrow.IsFloating(b.id) {
		if back, _ := parseDecimal(strconv.FormatFloat(value, 'e', -1, 64)); back.equals(d) {
			return b.addFloat(value, doubleBits)
		}
	}
	return b.misfit(d)
}
