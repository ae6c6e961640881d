package kernel

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// unreadable quotes no more of s than a message needs.
func unreadable(s, as string) error { return fmt.Errorf("cannot read %.60q as %s", s, as) }

func cutSign(s string) (rest string, negative bool) {
	if s != "" && (s[0] == '-' || s[0] == '+') {
		return s[1:], s[0] == '-'
	}
	return s, false
}

func allDigits(s string) bool { return strings.Trim(s, "0123456789") == "" }

func appendInteger[T Integer](dst []byte, v T) ([]byte, error) {
	if v < 0 {
		return strconv.AppendInt(dst, int64(v), 10), nil
	}
	return strconv.AppendUint(dst, uint64(v), 10), nil
}

// withSign returns the integer of a size and a sign, if T holds it.
func withSign[T Integer](size uint64, negative bool) (v T, fits bool) {
	if v = T(size); negative && size != 0 {
		return -v, -v < 0 && -uint64(-v) == size
	}
	return v, v >= 0 && uint64(v) == size
}

func parseInteger[T Integer](s string) (T, error) {
	digits, negative := cutSign(s)
	size, err := strconv.ParseUint(digits, 10, 64)
	v, fits := withSign[T](size, negative)
	if err != nil || !fits {
		return 0, unreadable(s, fmt.Sprintf("%T", v))
	}
	return v, nil
}

// appendFloat writes the shortest digits that identify v.
func appendFloat[T Float](dst []byte, v T) ([]byte, error) {
	f := float64(v)
	switch {
	case math.IsNaN(f):
		return append(dst, "NaN"...), nil
	case math.IsInf(f, 1):
		return append(dst, "inf"...), nil
	case math.IsInf(f, -1):
		return append(dst, "-inf"...), nil
	}
	plainFrom, plainBelow := T(1e-5), T(1e16)
	if bitsOf[T]() == 32 {
		plainFrom, plainBelow = 1e-6, 1e13
	}
	start := len(dst)
	if size := max(v, -v); v == 0 || plainFrom <= size && size < plainBelow {
		dst = strconv.AppendFloat(dst, f, 'f', -1, bitsOf[T]())
		if bytes.IndexByte(dst[start:], '.') < 0 {
			dst = append(dst, ".0"...)
		}
		return dst, nil
	}
	dst = strconv.AppendFloat(dst, f, 'e', -1, bitsOf[T]())
	exponentAt := start + bytes.IndexByte(dst[start:], 'e') + 1
	exponent, err := strconv.Atoi(string(dst[exponentAt:]))
	return strconv.AppendInt(dst[:exponentAt], int64(exponent), 10), err
}

func parseFloat[T Float](s string) (T, error) {
	const quietNaN = 0x7ff8 << 48 // math.NaN has a payload
	if unsigned, negative := cutSign(s); strings.EqualFold(unsigned, "nan") {
		v := T(math.Float64frombits(quietNaN))
		if negative {
			v = -v
		}
		return v, nil
	}
	f, err := strconv.ParseFloat(s, bitsOf[T]())
	if err != nil && !errors.Is(err, strconv.ErrRange) || strings.ContainsAny(s, "xX_") {
		return 0, unreadable(s, "a float")
	}
	return T(f), nil
}

var boolWords = map[string]bool{
	"t": true, "tr": true, "tru": true, "true": true, "y": true, "ye": true, "yes": true, "on": true, "1": true,
	"f": false, "fa": false, "fal": false, "fals": false, "false": false, "n": false, "no": false,
	"of": false, "off": false, "0": false,
}

func parseBool(s string) (bool, error) {
	word := strings.TrimSpace(s)
	if v, ok := boolWords[strings.ToLower(word)]; ok && isASCII(word) {
		return v, nil
	}
	return false, unreadable(s, "a boolean")
}
