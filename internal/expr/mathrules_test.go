package expr

import (
	"errors"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
)

// These are rules that random expressions seldom reach. Each value is LanceDB 0.40.0's.
func TestMathCryptoAndVectorRules(t *testing.T) {
	const failure, refused = "a failed row", "refused as unsupported"
	batch := batchOf(t, `[{"x":-2, "y":3, "price":"-99.99", "empty":[], "holed":[1,null]}]`,
		arrow.Field{Name: "x", Type: typeFloat64, Nullable: true}, arrow.Field{Name: "y", Type: typeFloat32, Nullable: true},
		arrow.Field{Name: "price", Type: &arrow.Decimal128Type{Precision: 4, Scale: 2}, Nullable: true},
		arrow.Field{Name: "empty", Type: arrow.ListOf(typeFloat64), Nullable: true},
		arrow.Field{Name: "holed", Type: arrow.ListOf(typeFloat64), Nullable: true})
	for text, want := range map[string]string{
		"log(x, x)":                          "1",
		"log(x, CAST(x AS DOUBLE))":          "NaN",
		"log(x, power(x, 3))":                "3",
		"log(x, pow(x, 3))":                  "NaN",
		"power(10, log(10, x))":              "-2",
		"power(10, log(x))":                  "NaN",
		"log(y, 1)":                          refused,
		"log(1, 1)":                          refused,
		"log(abs(x), abs(x))":                refused,
		"log(1000)":                          "2.9999999999999996",
		"log(DECIMAL(4,0) '1000')":           "3",
		"`floor`(price)":                     failure,
		"`floor`(price) < 0":                 "true",
		"power(price, 40)":                   failure,
		"power(price, y)":                    "(null)",
		"decode('QQ=', 'base64')":            "QQ==",
		"decode('QQ===', 'base64')":          failure,
		"decode('QR', 'base64')":             failure,
		"decode('QQ' || chr(10), 'base64')":  failure,
		"array_distance(empty, empty)":       "-0",
		"array_distance(holed, empty)":       "(null)",
		"inner_product(holed, empty)":        failure,
		"cosine_distance(empty, empty)":      "(null)",
		"array_normalize(empty)":             "[]",
		"arrow_typeof(trunc(7, 1))":          "Float32",
		"arrow_typeof(round(price, 1))":      "Decimal128(4, 1)",
		"coalesce(round(price, 1), price)":   refused,
		"coalesce(round(price, 1), 0) || ''": "-100.00",
	} {
		got := refused
		if e, err := Bind(text, batch.Schema()); err == nil {
			values, failures, err := e.Eval(batch)
			if err != nil {
				t.Fatalf("%s: %v", text, err)
			}
			if got = values.ValueStr(0); len(failures) > 0 {
				got = failure
			}
		} else if !errors.Is(err, ErrUnsupported) {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}
