package source

import (
	_ "embed"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/judge"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/store"
)

//go:embed testdata/sources.py
var sourcesScript string

func TestFilesOfPyarrowAndPylance(t *testing.T) {
	dir := t.TempDir() + "/"
	judge.Run(t, judge.LanceDB42, sourcesScript, dir)
	for name, check := range map[string]func(*testing.T, string){
		"every type":  checkEveryType,
		"blobs":       checkBlobs,
		"conversions": checkConversions,
		"times":       checkTimes,
		"range index": checkRangeIndex,
		"batches":     checkBatches,
		"cut short":   checkCutShort,
	} {
		t.Run(name, func(t *testing.T) { check(t, dir) })
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func checkEveryType(t *testing.T, dir string) {
	reader, err := ipc.NewFileReader(strings.NewReader(readFile(t, dir+"want.arrow")))
	if err != nil {
		t.Fatal(err)
	}
	want, err := reader.Read()
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"all.parquet", "all.arrow", "all.arrows", "all.lance", "parts"} {
		s := open(t, dir+name)
		for i, column := range want.Columns() {
			switch _, got, err := readColumn(t, s, want.ColumnName(i), ""); {
			case err != nil:
				t.Error(err)
			case !arrays.SameType(got.DataType(), column.DataType()) || got.Len() != column.Len():
				t.Errorf("%s has %d of %s, want %d of %s", name, got.Len(), got.DataType(), column.Len(), column.DataType())
			case arrays.Differing(got, column) != nil:
				t.Errorf("%s of %s differs in the rows %v", want.ColumnName(i), name, arrays.Differing(got, column))
			}
		}
	}
	expect(t, "a part's row", describe(t, dir+"parts", "uint8", "id"), "error: row 257 of part-0.parquet")
}

func checkTimes(t *testing.T, dir string) {
	const far = "[253402214400000000 -62135596800000000 (null)]"
	expect(t, "INT96", describe(t, dir+"int96.parquet", ""), "v timestamp:ns:UTC [1 -1 1]; far timestamp:us:UTC "+far+"; list list ["+far+" [] (null)]")
	expect(t, "INT96 as bytes", describe(t, dir+"int96.parquet", "fixed_size_binary[12]", "v"), "error: cannot become")
	expect(t, "an interval", describe(t, dir+"interval.arrow", "", "days"), "days duration:us [86399999000 (null)]")
	expect(t, "months", describe(t, dir+"interval.arrow", "", "months"), `error: row 2, column "months": the interval has months`)
	expect(t, "a duration as a number", describe(t, dir+"all.parquet", "int64", "span"), "error: cannot become int64")
}

func checkRangeIndex(t *testing.T, dir string) {
	for _, extension := range []string{".parquet", ".arrow", ".arrows"} {
		expect(t, extension, describe(t, dir+"indexed"+extension, ""), "v int64 [0 1 2]; id int64 [9 7 5]")
		expect(t, extension, describe(t, dir+"filtered"+extension, ""), "error: written for another number of rows")
	}
}

func checkBlobs(t *testing.T, dir string) {
	want := fmt.Sprintf("abc,,%s 0 2 3,xxxxx,", store.FileURL(dir+"outside/a b"))
	for _, name := range []string{"blobs.parquet", "blobs.arrow", "blobs.arrows", "blobs.lance"} {
		for _, column := range []string{"blob", "blobs"} {
			field, values, err := readColumn(t, open(t, dir+name), column, "")
			if err != nil {
				t.Error(err)
				continue
			}
			var got string
			_, err = file.MapBlobs(field, values, func(dst []byte, _ *schema.Field, cell []byte) ([]byte, error) {
				if file.IsExternalCell(cell) {
					blob := file.ParseBlob(cell)
					got += fmt.Sprintf("%s %d %d %d,", blob.URI, blob.ID, blob.Position, blob.Size)
				} else {
					got += fmt.Sprintf("%.5s,", cell[1:])
				}
				return dst, nil
			})
			if got != want || err != nil {
				t.Errorf("%s of %s is %s, %v; want %s", column, name, got, err, want)
			}
		}
	}
	expect(t, "a reference as bytes", describe(t, dir+"blobs.lance", "binary", "blob"), `error: row 4, column "blob": a reference`)
}

func checkConversions(t *testing.T, dir string) {
	for _, c := range []struct{ column, typeName, want string }{
		{"address", "uint64", "uint64 [1 1099511627776]"},
		{"address", "int32", `error: row 2, column "address": 1099511627776 does not fit int32`},
		{"address", "string", "error: row 1"},
		{"address", "timestamp", "error: row 1"},
		{"signed", "uint64", "error: row 2"},
		{"signed", "decimal(2,1)", "decimal:128:2:1 [1 -1]"},
		{"odd", "double", "error: row 2"},
		{"whole", "int8", "int8 [3 (null)]"},
		{"real", "int64", "error: row 1"},
		{"real", "float32", "error: row 2"},
		{"list", "list<int8>", "list [[1 2] [3]]"},
		{"list", "vector(2)", "error: row 2"},
		{"ms", "timestamp[us]", "timestamp:us:- [1000000 1500000]"},
		{"ms", "timestamp[s]", "error: row 2"},
		{"ms", "timestamp[ms, UTC]", "error: only one has a time zone"},
		{"price", "double", "double [1.1 2]"},
		{"price", "int8", "error: row 1"},
		{"bytes", "string", "error: row 2"},
		{"bytes", "blob", `struct ["\x00a" "\x00\xff"]`},
		{"struct", "struct<a: string, b: int8>", `struct {["x" (null)] [1 (null)]}`},
		{"struct", "struct<a: string>", `error: no member "b"`},
		{"struct", "struct<a: string, b: int8, c: int8>", `error: lacks the member "c"`},
		{"all_nan", "", "fixed_size_list:float:2 [[1 2] (null)]"},
		{"one_nan", "", `error: row 2, column "one_nan": 1 of the vector's 2 items`},
		{"one_null", "", `error: row 2, column "one_null": 1 of the vector's 2 items`},
		{"nothing", "vector(2)", "fixed_size_list:float:2 [(null) (null)]"},
	} {
		got := describe(t, dir+"convert.parquet", c.typeName, c.column)
		expect(t, c.column+" as "+c.typeName, strings.TrimPrefix(got, c.column+" "), c.want)
	}
	required := statedField(t, "whole", "double")
	required.Nullable = false
	err := open(t, dir+"convert.parquet").Read(t.Context(), []Column{{Name: "whole", As: required}}, 1<<20, func([]arrow.Array) error { return nil })
	expect(t, "a null", fmt.Sprint("error: ", err), `error: row 2, column "whole": the value is missing`)
}

func checkBatches(t *testing.T, dir string) {
	id, wide := Column{Name: "id", As: statedField(t, "id", "int64")}, Column{Name: "wide", As: statedField(t, "wide", "string")}
	for limit, columns := range map[int][]Column{maxBatchRows: {id}, 12_000: {id, wide}} {
		var ids []int64
		var batches [][]int64
		err := open(t, dir+"long.parquet").Read(t.Context(), columns, 1<<20, func(values []arrow.Array) error {
			batches = append(batches, values[0].(*array.Int64).Int64Values())
			return nil
		})
		for _, batch := range batches {
			if ids = append(ids, batch...); len(batch) > limit {
				t.Errorf("a batch has %d rows, over %d", len(batch), limit)
			}
		}
		if err != nil || len(ids) != 200_000 || len(batches) > 30 {
			t.Fatalf("got %d rows in %d batches, %v", len(ids), len(batches), err)
		}
		for i, id := range ids {
			if id != int64(i) {
				t.Fatalf("row %d is %d", i, id)
			}
		}
	}
}

func checkCutShort(t *testing.T, dir string) {
	for _, name := range []string{"all.parquet", "all.arrow", "all.arrows"} {
		whole := readFile(t, dir+name)
		for _, size := range []int{9, len(whole) / 2, len(whole) - 8} {
			expect(t, name, describe(t, writeFile(t, t.TempDir(), "cut", whole[:size]), ""), "error: cannot read it as")
		}
	}
}
