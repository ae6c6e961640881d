package source

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestCSVAsPeopleSaveIt(t *testing.T) {
	const clean = "id,v,note\n007,1.5,\"a,b\"\n8,-2,é😀\n"
	const want = `id string ["007" "8"]; v double [1.5 -2]; note string ["a,b" "é😀"]`
	const semicolons = "id;v;note\n007;1,5;a,b\n8;-2;é😀\n"
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy) string {
		text, _ := unicode.UTF16(order, bom).NewEncoder().String(clean)
		return text
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if _, err := w.Write([]byte(clean)); err != nil || w.Close() != nil {
		t.Fatal("cannot compress")
	}
	for name, content := range map[string]string{
		"clean":            clean,
		"BOM":              "\ufeff" + clean,
		"UTF-16":           utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16 unmarked":  utf16(unicode.BigEndian, unicode.IgnoreBOM),
		"gzip":             packed.String(),
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"no last newline":  strings.TrimSpace(clean),
		"semicolons":       semicolons,
		"tabs":             strings.ReplaceAll(semicolons, ";", "\t"),
		"sep line":         "sep=:\n" + strings.ReplaceAll(semicolons, ";", ":"),
		"blank rows":       "\n" + strings.ReplaceAll(clean, "\n", "\n,,\n \n"),
		"title":            "Scores\n" + clean,
		"padded title":     "Scores, final;;\n;;\n" + semicolons,
		"wide note":        "Exported,2024-01-01,by me\n\n" + clean,
		"final delimiters": strings.ReplaceAll(clean, "\n", ",\n"),
		"row labels":       ",id,v,note\n0,007,1.5,\"a,b\"\n1,8,-2,é😀\n",
		"spaces":           "id, v, note\n007, 1.5, \"a,b\"\n8, -2, é😀\n",
		"formula":          strings.Replace(clean, "007", `="007"`, 1),
	} {
		expect(t, name, describe(t, writeFile(t, t.TempDir(), "a.csv", content), ""), want)
	}
	expect(t, "half a gzip", describe(t, writeFile(t, t.TempDir(), "a.gz", packed.String()[:packed.Len()-12]), ""), "error: unexpected EOF")
}

func TestTextFiles(t *testing.T) {
	for content, want := range map[string]string{
		"a,b\n1,\n2,\"\"\n3,\"x\r\n\"\"y\"\n": `a int64 [1 2 3]; b string [(null) "" "x\r\n\"y"]`,
		"a,b\n":                               "a string []; b string []",
		"a,b\nx,y\n\nz,w\n":                   `a string ["x" "z"]; b string ["y" "w"]`,
		"a,b\n1,\n2,\n3,x\n":                  `a int64 [1 2 3]; b string [(null) (null) "x"]`,
		"a,b\n1,x;y;z\n2,p;q;r\n":             `a int64 [1 2]; b string ["x;y;z" "p;q;r"]`,
		"a,2024\nx,1\n":                       `a string ["x"]; 2024 int64 [1]`,
		"a;b\n1.234;0,5\n2,5;1.000,25\n":      "a double [1234 2.5]; b double [0.5 1000.25]",
		"a,b\n1.234,\"1,234\"\n0.5,7.5\n":     "a double [1.234 0.5]; b double [1234 7.5]",
		"a\tb\n1.234\t1,2\n2.500\t4,5,6\n":    `a double [1.234 2.5]; b string ["1,2" "4,5,6"]`,
		"a\tb\n1.234\t1,2\n":                  `error: line 2: "1.234" could be 1.234 or 1234`,
		"a;b\n1.234;1,2\n2.500;4,5,6\n":       `error: line 2: "1.234" could be 1.234 or 1234`,
		"a;b\n1;1,234\n":                      `error: line 2: "1,234" could be 1.234 or 1234`,
		"a;b\n1;1.234\n":                      `error: line 2: "1.234" could be 1.234 or 1234`,
		"a,b\n1,\"1,2\"\n":                    `error: line 2: "1,2" may be a number or text`,
		"a,b\n1,2\n3\n":                       "error: line 3: the row has 1 of the 2 cells",
		"a,b,c\n1,2,\n2,1,5,\n":               "error: line 3: the row has 4 cells",
		"a,b\n1,2,5\n2,1,5\n":                 "error: line 2: the row has 3 cells",
		"a,b\n1,\"x\n2,y\n":                   "error: line 2: a quote is opened and never closed",
		"a,b\n1,\"5\\\"\"\n2,\"\n":            "error: line 2: \"\\\"\" follows a closing quote",
		"a,b\n1,caf\xe9\n":                    "error: line 2: \"1,caf\\xe9\" is not UTF-8",
		"a,b\n1,2\na,b\n":                     "error: line 3: the header appears again",
		"1,2\n3,4\n":                          "error: line 1: the first row holds values",
		"\n \n":                               "error: the file is empty",
		"PK\x03\x04":                          "error: spreadsheet",

		`{"a":1,"b":[1,2.5]}` + "\n\n" + `{"c":{"x":"\u00e9"},"a":NaN}`: `a double [1 NaN]; b list [[1 2.5] (null)]; c struct {[(null) "é"]}`,
		`{"a":"5"}` + "\n" + `{"a":[1, 2]}` + "\n" + `{"a":null}`:       `a string ["5" "[1, 2]" (null)]`,
		`{"a":18446744073709551617}`:                                    `a string ["18446744073709551617"]`,
		`{"a":1}` + "\n" + `{"a":1,"a":2}`:                              `error: line 2: the key "a" appears twice`,
		`{"a":{"x":1,"x":2}}`:                                           `error: line 1, column "a": the member "x" appears twice`,
		`{"a":1}` + "\n" + `{"a":"n/a"}`:                                `error: line 2: "n/a" would make text`,
		`{"a":1}{"a":2}`:                                                "error: line 1: the JSON is malformed",
		`{"a":"\ud83d"}`:                                                "error: half a character",
		`[{"a":1}]`:                                                     "error: one JSON array",
	} {
		expect(t, content, describe(t, writeFile(t, t.TempDir(), "a", content), ""), want)
	}
}

// The cells of each case are split at "|".
func TestCellsOfCSV(t *testing.T) {
	for _, c := range []struct{ cells, typeName, want string }{
		{"1|NA| 3", "", "int64 [1 (null) 3]"},
		{"NA|Nan", "", `string ["NA" "Nan"]`},
		{"+4930123|5", "", `string ["+4930123" "5"]`},
		{"0x10|1", "", `string ["0x10" "1"]`},
		{"9007199254740993|1", "", "int64 [9007199254740993 1]"},
		{"9007199254740993|0.5", "", `string ["9007199254740993" "0.5"]`},
		{"9223372036854775809", "", `string ["9223372036854775809"]`},
		{"1.5|#DIV/0!|2", "", `error: line 3: "#DIV/0!" would make text`},
		{"1.5|(17.75)|2", "string", `string ["1.5" "(17.75)" "2"]`},
		{"007|12|13|A3", "", `string ["007" "12" "13" "A3"]`},
		{"$1.50|12 %", "", `error: line 2: "$1.50" would make text`},
		{"01/02/1970|13/01/1970", "", "date32:day [1970-02-01 1970-01-13]"},
		{"1/2/1970|1/13/1970", "date", "date32:day [1970-01-02 1970-01-13]"},
		{"01.02.1970|13. 1. 1970|1970.02.01", "", "date32:day [1970-02-01 1970-01-13 1970-02-01]"},
		{"1 Feb 1970|01-FEB-1970|February 1st, 1970|Sunday, Feb. 1 1970|1970-Feb-01", "", "date32:day [1970-02-01" + strings.Repeat(" 1970-02-01", 4) + "]"},
		{"1/1/1970 12:01 AM|1/1/1970, 12:00:01 pm|01-01-1970 1:00 PM", "", "timestamp:us:- [60000000 43201000000 46800000000]"},
		{`["01/02/1970"]|["13/01/1970"]`, "list<date>", "list [[1970-02-01] [1970-01-13]]"},
		{"1/1/2024|01/02/2024", "", `error: line 3, column "v": "01/02/2024" may have the day or the month first, and both orders fit every row; state it with --date-order`},
		{"13/01/2024|01/13/2024", "", `error: With the day first: line 3, column "v": "01/13/2024" is no date in the order dmy. With the month first: line 2`},
		{"3/14/26|3/15/26", "", `error: line 2: "3/14/26" has a year of two digits`},
		{"14-Mar-26", "date", "error: has a year of two digits"},
		{"14 Mai 2026", "", "error: only English names"},
		{"30 Feb 2026", "", "error: no day of the calendar"},
		{"1/1/1970 13:00 PM", "timestamp", "error: is not a date"},
		{"2024.1.2|1 2 2024", "", `string ["2024.1.2" "1 2 2024"]`},
		{"1.2.10|1.3.11", "", `string ["1.2.10" "1.3.11"]`},
		{"{a: 1}", "json", "error: cannot become JSON"},
		{"1e999", "", `string ["1e999"]`},
		{"TRUE|false", "", "bool [true false]"},
		{"1970-01-02|2023-02-29", "", `string ["1970-01-02" "2023-02-29"]`},
		{"1970-01-02|1970-01-01 00:00:01.5", "", "timestamp:us:- [86400000000 1500000]"},
		{"1970-01-01T01:00:00.000000001+01:00", "", "timestamp:ns:UTC [1]"},
		{"010|-128|5.0", "int8", "int8 [10 -128 5]"},
		{"1|128", "int8", `error: line 3, column "v": 128 does not fit int8`},
		{"18446744073709551615|-0", "uint64", "uint64 [18446744073709551615 0]"},
		{"-1", "uint64", "error: -1 does not fit"},
		{"1.23457E+11", "int64", "error: may have lost digits"},
		{"1e39", "float32", "error: does not fit"},
		{"16777217", "float32", "error: does not fit"},
		{"12%", "double", "error: is not a number"},
		{"-1.50|1e1", "decimal(3,1)", "decimal:128:3:1 [-1.5 10]"},
		{"1.55", "decimal(3,1)", "error: does not fit"},
		{"100", "decimal(3,1)", "error: does not fit"},
		{"2024-01-01 00:00:01", "date", "error: does not fit"},
		{"1969-12-31 23:59:59.5", "timestamp[ms]", "timestamp:ms:- [-500]"},
		{"9999-01-01", "timestamp[ns]", "error: does not fit"},
		{"2024-01-01T00:00Z", "timestamp", "error: has a time zone"},
		{"2024-01-01 00:00", "timestamp[s, Asia/Tokyo]", "error: needs Z or an offset"},
		{"0:01:02", "time[s]", "time32:s [62]"},
		{"1m30s", "duration[s]", "duration:s [90]"},
		{"[1, 0.5]|NULL", "vector(2)", "fixed_size_list:float:2 [[1 0.5] (null)]"},
		{"[ 1.  -0.5\n  1e-03]|[np.float32(1.0), 2, 3]|[nan nan nan]", "vector(3)", "fixed_size_list:float:3 [[1 -0.5 0.001] [1 2 3] (null)]"},
		{"[1, None]|[NULL, 2]|[3 4]", "list<int8>", "list [[1 (null)] [(null) 2] [3 4]]"},
		{"[ True False]", "list<bool>", "list [[true false]]"},
		{"[1,5 2,5]", "list<double>", "error: is not a number"},
		{"[1,,2]", "list<double>", "error: is not a number"},
		{"[0 1 ... 998 999]", "list<int64>", "error: lacks items"},
		{"['a', 'b']", "list<string>", "error: write the file as Parquet"},
		{"{'a': 1}", "struct<a: int8>", "error: write the file as Parquet"},
		{"[1]", "vector(2)", "error: has 1 items"},
		{"[NaN, null]|[1, 2]", "vector(2)", "fixed_size_list:float:2 [(null) [1 2]]"},
		{"[1, 2]|[1, NaN]", "vector(2)", `error: line 3, column "v": 1 of the vector's 2 items are null or NaN`},
		{"[[1, 2], [null, null]]", "list<vector(2)>", "error: 2 of the vector's 2 items"},
		{"[1, null]", "int8[2]", "fixed_size_list:int8:2 [[1 (null)]]"},
		{`{"k": 1}`, "map<string, int8>", `map [{["k"] [1]}]`},
		{`{"b": 1}`, "struct<a: int8>", `error: no member "b"`},
		{"a.png", "blob", "error: content or its address"},
		{`{"uri": "a.png"}`, "blob", "error: neither an absolute path nor a URL"},
		{`{"uri": "/a", "position": 4}`, "blob", "error: needs a size"},
		{`{"uri": "/a", "data": ""}`, "blob", "error: not both"},
	} {
		content := "k,v\n"
		for cell := range strings.SplitSeq(c.cells, "|") {
			content += fmt.Sprintf("k,\"%s\"\n", strings.ReplaceAll(cell, `"`, `""`))
		}
		got := describe(t, writeFile(t, t.TempDir(), "a.csv", content), c.typeName, "v")
		expect(t, c.cells+" as "+c.typeName, strings.TrimPrefix(got, "v "), c.want)
	}
}

func TestALateCellDecides(t *testing.T) {
	path := writeFile(t, t.TempDir(), "a.csv", "a;b\n"+strings.Repeat("1;1.234\n", 1000)+"007;0,5\n")
	if got := describe(t, path, "", "a"); !strings.HasPrefix(got, `a string ["1" `) {
		t.Errorf("a is %.40s", got)
	}
	if got := describe(t, path, "double", "b"); !strings.HasPrefix(got, "b double [1234 ") {
		t.Errorf("b is %.40s", got)
	}
}
