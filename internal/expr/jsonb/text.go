package jsonb

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// AppendJSON appends v as LanceDB shows it: without spaces, and with null for NaN and the infinities.
func (v Value) AppendJSON(dst []byte) []byte {
	switch v.Kind {
	case String:
		return appendQuoted(dst, v.payload)
	case Array, Object:
		brackets := "[]"
		if v.Kind == Object {
			brackets = "{}"
		}
		dst = append(dst, brackets[0])
		start := len(dst)
		for key, item := range v.All() {
			if len(dst) > start {
				dst = append(dst, ',')
			}
			if v.Kind == Object {
				dst = append(appendQuoted(dst, key), ':')
			}
			dst = item.AppendJSON(dst)
		}
		return append(dst, brackets[1])
	case Number:
		if f := v.Float(); math.IsNaN(f) || math.IsInf(f, 0) {
			v = Value{}
		}
	}
	return v.AppendPlain(dst)
}

// AppendPlain appends a scalar without quotes.
func (v Value) AppendPlain(dst []byte) []byte {
	switch v.Kind {
	case Null:
		return append(dst, "null"...)
	case String:
		return append(dst, v.payload...)
	case False, True:
		return strconv.AppendBool(dst, v.Kind == True)
	}
	switch bits, negative, ok := v.integer(); {
	case negative:
		return strconv.AppendInt(dst, int64(bits), 10)
	case ok:
		return strconv.AppendUint(dst, bits, 10)
	}
	return appendFloat(dst, v.Float())
}

// appendFloat differs from a cast to text in the plus sign of the exponent.
func appendFloat(dst []byte, f float64) []byte {
	start := len(dst)
	switch size := math.Abs(f); {
	case math.IsInf(f, 0):
		return append(dst, strings.ToLower(strings.TrimPrefix(strconv.FormatFloat(f, 'f', -1, 64), "+"))...)
	case size == 0 || 1e-5 <= size && size < 1e16:
		if dst = strconv.AppendFloat(dst, f, 'f', -1, 64); bytes.IndexByte(dst[start:], '.') < 0 {
			dst = append(dst, ".0"...)
		}
		return dst
	}
	dst = strconv.AppendFloat(dst, f, 'e', -1, 64)
	if end := len(dst); string(dst[end-3:end-1]) == "-0" {
		return append(dst[:end-2], dst[end-1])
	}
	return dst
}

func appendQuoted(dst []byte, s string) []byte {
	const escaped, letters = "\"\\\b\f\n\r\t", `"\bfnrt`
	dst = append(dst, '"')
	for i := range len(s) {
		c := s[i]
		if c >= ' ' && c != '"' && c != '\\' {
			dst = append(dst, c)
		} else if at := strings.IndexByte(escaped, c); at >= 0 {
			dst = append(dst, '\\', letters[at])
		} else {
			dst = fmt.Appendf(dst, `\u%04x`, c)
		}
	}
	return append(dst, '"')
}

// ErrDuplicateKey is the one error of Parse that is LanceDB's too.
var ErrDuplicateKey = errors.New("an object has a key twice")

var (
	errNotStandard = errors.New("text that is not standard JSON, or that nests too deeply")
	// surrogate matches every escape, so that none is read from its middle. It captures half a pair.
	surrogate = regexp.MustCompile(`(?i)\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f])|.)`)
)

// Parse reads standard JSON. LanceDB accepts more, such as keys without quotes.
func Parse(text string) (Value, error) {
	unpaired := func(match []string) bool { return match[1] != "" }
	if !json.Valid([]byte(text)) || !utf8.ValidString(text) || slices.ContainsFunc(surrogate.FindAllStringSubmatch(text, -1), unpaired) {
		return Value{}, errNotStandard
	}
	tokens := json.NewDecoder(strings.NewReader(text))
	tokens.UseNumber()
	return parseValue(tokens, 0)
}

func parseValue(tokens *json.Decoder, depth int) (Value, error) {
	token, err := tokens.Token()
	switch token := token.(type) {
	case bool:
		return boolOf(token), nil
	case string:
		return Value{String, token}, nil
	case json.Number:
		return parseNumber(string(token)), nil
	case json.Delim:
		if depth == MaxDepth {
			return Value{}, errNotStandard
		}
		var items []Value // of an object, keys and values in turn
		for tokens.More() {
			item, err := parseValue(tokens, depth+1)
			if err != nil {
				return Value{}, err
			}
			items = append(items, item)
		}
		if _, err := tokens.Token(); err != nil || token == '[' {
			return arrayOf(items), err
		}
		return objectOf(items)
	}
	return Value{}, err
}

func objectOf(pairs []Value) (Value, error) {
	members := map[string]Value{}
	for pair := range slices.Chunk(pairs, 2) {
		members[pair[0].payload] = pair[1]
	}
	if 2*len(members) < len(pairs) {
		return Value{}, ErrDuplicateKey
	}
	entries := make([]Value, len(pairs))
	for i, key := range slices.Sorted(maps.Keys(members)) {
		entries[i], entries[len(members)+i] = Value{String, key}, members[key]
	}
	return container(objectHeader|uint32(len(members)), entries), nil
}

// parseNumber keeps an integer exact if 64 bits hold it.
func parseNumber(text string) Value {
	for size := 1; size <= 8; size *= 2 {
		if n, err := strconv.ParseUint(text, 10, 8*size); err == nil && n != 0 {
			return numberOf(tagUnsigned, n, size)
		}
		if n, err := strconv.ParseInt(text, 10, 8*size); err == nil && n == 0 {
			return numberOf(tagZero, 0, 0)
		} else if err == nil {
			return numberOf(tagSigned, uint64(n), size)
		}
	}
	f, _ := strconv.ParseFloat(text, 64) // out of range gives an infinity
	switch {
	case math.IsInf(f, 1):
		return numberOf(tagInfinity, 0, 0)
	case math.IsInf(f, -1):
		return numberOf(tagNegativeInfinity, 0, 0)
	}
	return numberOf(tagFloat, math.Float64bits(f), 8)
}
