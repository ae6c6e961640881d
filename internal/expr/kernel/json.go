package kernel

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/jsonb"
)

var errNoJSONValue = errors.New("no JSON value") // gives a null, not a failure

func unproven(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrUnsupported, err)
}

// buildOptional is build for a compute that may return errNoJSONValue.
func buildOptional[R Value](r *result, compute func(row int) (R, error)) arrow.Array {
	return build(r, func(row int) (R, error) {
		v, err := compute(row)
		if errors.Is(err, errNoJSONValue) {
			r.setNull(row)
			return v, nil
		}
		return v, err
	})
}

// JSONText writes JSONB as compact JSON.
var JSONText = Append1(func(dst []byte, document string) ([]byte, error) {
	v, err := jsonb.Open(document)
	return v.AppendJSON(dst), unproven(err)
})

// JSONGet converts a document's member, or its item if the key is a number. It is null if there is none.
func JSONGet[R Value](convert func(jsonb.Value) (R, error)) Func {
	return func(c *Call) arrow.Array {
		document, key := Read[string](c.Args[0]), Read[string](c.Args[1])
		return buildOptional(c.strict(), func(row int) (none R, _ error) {
			parent, err := jsonb.Open(document(row))
			if err != nil {
				return none, unproven(err)
			}
			v, found := parent.Member(key(row))
			if parent.Kind == jsonb.Array {
				if index, err := strconv.ParseUint(strings.TrimPrefix(key(row), "+"), 10, 31); err == nil {
					v, found = parent.Item(int(index))
				}
			}
			if !found {
				return none, errNoJSONValue
			}
			return convert(v)
		})
	}
}

// notConvertible fails for any value but JSON's null, which becomes SQL's.
func notConvertible(v jsonb.Value, to string) error {
	if v.Kind == jsonb.Null {
		return errNoJSONValue
	}
	return unreadable(string(v.AppendJSON(nil)), to)
}

// JSONToDocument keeps a value as JSONB.
func JSONToDocument(v jsonb.Value) (string, error) { return string(v.AppendDocument(nil)), nil }

// JSONToString writes a scalar without quotes.
func JSONToString(v jsonb.Value) (string, error) {
	switch v.Kind {
	case jsonb.Null, jsonb.Array, jsonb.Object:
		return "", notConvertible(v, "a string")
	case jsonb.String:
		return v.Unquoted(), nil
	}
	return string(v.AppendPlain(nil)), nil
}

// JSONToFloat also reads strings and booleans.
func JSONToFloat(v jsonb.Value) (float64, error) {
	switch v.Kind {
	case jsonb.False:
		return 0, nil
	case jsonb.True:
		return 1, nil
	case jsonb.Number:
		return v.Float(), nil
	case jsonb.String:
		return parseFloat[float64](v.Unquoted())
	}
	return 0, notConvertible(v, "a float")
}

// JSONToInt rounds what JSONToFloat gives, unless the value is an integer already.
func JSONToInt(v jsonb.Value) (int64, error) {
	switch v.Kind {
	case jsonb.Number:
		if n, ok := v.Int(); ok {
			return n, nil
		}
	case jsonb.String:
		if n, err := strconv.ParseInt(v.Unquoted(), 10, 64); err == nil {
			return n, nil
		}
	}
	if f, err := JSONToFloat(v); err == nil && -0x1p63 <= f && f < 0x1p63 {
		return int64(math.Round(f)), nil
	}
	return 0, notConvertible(v, "an integer")
}

// JSONToBool also reads the strings true, false, yes and no.
func JSONToBool(v jsonb.Value) (bool, error) {
	if v.Kind == jsonb.True || v.Kind == jsonb.False {
		return v.Kind == jsonb.True, nil
	}
	if v.Kind == jsonb.String {
		switch word := strings.ToLower(v.Unquoted()); word {
		case "true", "yes", "false", "no":
			return word == "true" || word == "yes", nil
		}
	}
	return false, notConvertible(v, "a boolean")
}

// bySelection computes a row from what the second argument, a path, finds in
// the first. path is that argument if it is constant, and else nil.
func bySelection[R Value](path *jsonb.Path, compute func(c *Call) func(row int, found []jsonb.Value) (R, error)) Func {
	return func(c *Call) arrow.Array {
		document, pathText, ofRow := Read[string](c.Args[0]), Read[string](c.Args[1]), compute(c)
		return buildOptional(c.strict(), func(row int) (none R, _ error) {
			found, err := selectJSON(document(row), path, pathText(row))
			if err != nil {
				return none, unproven(err)
			}
			return ofRow(row, found)
		})
	}
}

func selectJSON(document string, path *jsonb.Path, pathText string) ([]jsonb.Value, error) {
	root, err := jsonb.Open(document)
	if err == nil && path == nil {
		path, err = jsonb.ParsePath(pathText)
	}
	if err != nil {
		return nil, err
	}
	return path.Select(root)
}

// ofFound is bySelection with a null where the path finds nothing.
func ofFound[R Value](path *jsonb.Path, f func(found []jsonb.Value) R) Func {
	return bySelection(path, func(*Call) func(int, []jsonb.Value) (R, error) {
		return func(_ int, found []jsonb.Value) (none R, _ error) {
			if len(found) == 0 {
				return none, errNoJSONValue
			}
			return f(found), nil
		}
	})
}

// JSONExtract writes what a path finds as JSON; several values make an array.
func JSONExtract(path *jsonb.Path) Func {
	return ofFound(path, func(found []jsonb.Value) string { return string(jsonb.Gather(found).AppendJSON(nil)) })
}

// JSONArrayLength counts the items of the first value that a path finds: 0 unless it is an array.
func JSONArrayLength(path *jsonb.Path) Func {
	return ofFound(path, func(found []jsonb.Value) int64 {
		if found[0].Kind != jsonb.Array {
			return 0
		}
		return int64(found[0].Len())
	})
}

// JSONExists reports whether a path finds anything.
func JSONExists(path *jsonb.Path) Func {
	return bySelection(path, func(*Call) func(int, []jsonb.Value) (bool, error) {
		return func(_ int, found []jsonb.Value) (bool, error) { return len(found) > 0, nil }
	})
}

// JSONArrayContains reports whether an array that a path finds has an item
// whose JSON is the third argument, as it is or between quotes.
func JSONArrayContains(path *jsonb.Path) Func {
	return bySelection(path, func(c *Call) func(int, []jsonb.Value) (bool, error) {
		wanted := Read[string](c.Args[2])
		var text []byte
		return func(row int, found []jsonb.Value) (bool, error) {
			for _, v := range found {
				if v.Kind != jsonb.Array {
					continue
				}
				for _, item := range v.All() {
					text = item.AppendJSON(text[:0])
					if string(text) == wanted(row) || item.Kind == jsonb.String && string(text[1:len(text)-1]) == wanted(row) {
						return true, nil
					}
				}
			}
			return false, nil
		}
	})
}

// JSONExtractWithType gives what a path finds as JSONB, with a number for its type. It is never null itself.
func JSONExtractWithType(path *jsonb.Path) Func {
	const integerTag = 2
	tagOf := [...]uint8{jsonb.Null: 0, jsonb.False: 1, jsonb.True: 1, jsonb.Number: 3, jsonb.String: 4, jsonb.Array: 5, jsonb.Object: 6}
	return func(c *Call) arrow.Array {
		tags := make([]uint8, c.Rows)
		documents := bySelection(path, func(*Call) func(int, []jsonb.Value) (string, error) {
			return func(row int, found []jsonb.Value) (string, error) {
				if len(found) == 0 {
					return "", errNoJSONValue
				}
				v := jsonb.Gather(found)
				if tags[row] = tagOf[v.Kind]; v.Kind == jsonb.Number {
					if _, ok := v.Int(); ok {
						tags[row] = integerTag
					}
				}
				return JSONToDocument(v)
			}
		})(&Call{Rows: c.Rows, Args: c.Args, Type: arrow.BinaryTypes.LargeBinary, Fail: c.Fail})
		tagArray := finishFixed(&result{Call: &Call{Rows: c.Rows, Type: arrow.PrimitiveTypes.Uint8}}, tags)
		return c.nullWith().finish([]arrow.ArrayData{documents.Data(), tagArray.Data()})
	}
}
